"""What a shader reads, writes and needs."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

from nirsat._setup import Settings, Setup
from nirsat._shader import ShaderLike, input_of, settings_for
from nirsat._warnings import issue_warnings
from nirsat.engine.link.info import Info, describe
from nirsat.engine.read.inputs import read_program
from nirsat.engine.support.collector import collecting_rarely


@collecting_rarely()
def info(shader: ShaderLike, /, **settings: Unpack[Settings]) -> Info:
    """The slots that a shader touches, which of them cross invocations, and the sizes of its memories."""
    found, warnings = described(shader, settings)
    issue_warnings(warnings)
    return found


def described(shader: ShaderLike, settings: Settings) -> tuple[Info, list[str]]:
    """With the warnings from reading it."""
    setup = Setup(**settings_for(shader, settings))
    program = read_program(
        input_of(shader, setup.reading), setup.library, setup.target, replace(setup.reading, lenient=True)
    )
    return describe(program, setup.lowerer), program.warnings

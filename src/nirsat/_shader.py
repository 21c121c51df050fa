"""Shaders as users hold them, and lowering them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias, Unpack, cast

from nirsat._setup import Settings, Setup, reading_of
from nirsat._vetting import refuse_wrong_rules
from nirsat.engine.ir.counting import count_branches, count_instructions
from nirsat.engine.ir.program import Program
from nirsat.engine.read.inputs import Input, Reading, open_input
from nirsat.engine.support.collector import collecting_rarely

_TO_READ_A_SOURCE = (
    "rules",
    "formats",
    "entry",
    "spec",
    "layout",
    "shader",
    "defines",
    "includes",
    "compiler_options",
)
_TO_READ_A_LOWERING = ("rules", "target", "parameters")


class Shader:
    """A program, from `read`, `parse` or `lower`. `str()` gives its NIR text."""

    def __init__(self, program: Program, setup: Setup, origin: Input | None) -> None:
        self._program, self._setup = program, setup
        self._origin = origin  # None for a lowered one

    @property
    def stage(self) -> str:
        return self._program.stage

    @property
    def instructions(self) -> int:
        """How many it has, leaving out constants, moves, derefs, phis and jumps."""
        return count_instructions(self._program)

    @property
    def branches(self) -> int:
        return count_branches(self._program)

    @property
    def warnings(self) -> list[str]:
        return list(self._program.warnings)

    @property
    def launch(self) -> dict[str, Any] | None:
        """What a host needs to know to launch a lowered shader, as JSON data, if its target describes that."""
        return None if self._origin else self._setup.launch(self._program)

    def __str__(self) -> str:
        return self._setup.text(self._program)

    def __bytes__(self) -> bytes:
        """What `nirsat lower` would write: a lowered shader in its target's form, any other as NIR text."""
        return str(self).encode() if self._origin else self._setup.emit(self._program)

    def __repr__(self) -> str:
        return f"<Shader {self._program.source.name}: {self.stage}, {self.instructions} instructions>"

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"


ShaderLike: TypeAlias = Shader | str | os.PathLike[str]


def input_of(shader: ShaderLike, reading: Reading) -> Input:
    """A shader is read anew under each call's settings, because SPIR-V takes its formats from them."""
    if not isinstance(shader, Shader):
        return open_input(Path(shader), reading)
    if shader._origin:
        return shader._origin.suited_to(reading)
    return Input(f"{shader._program.source.name} (lowered)", str(shader).encode())


def listed_shaders(shaders: ShaderLike | Iterable[ShaderLike]) -> list[ShaderLike]:
    return [shaders] if isinstance(shaders, Shader | str | os.PathLike) else list(shaders)


def settings_for(shader: ShaderLike, later: Settings) -> Settings:
    """Those that a shader needs in order to be read again hold until a later call gives others."""
    if not isinstance(shader, Shader):
        return later
    needed = _TO_READ_A_SOURCE if shader._origin else _TO_READ_A_LOWERING
    return cast(
        Settings, {name: value for name, value in shader._setup.settings.items() if name in needed} | later
    )


def prepare(shader: ShaderLike, settings: Settings) -> tuple[Setup, Program]:
    setup = Setup(**settings_for(shader, settings))
    return setup, setup.read(input_of(shader, setup.reading))


@collecting_rarely()
def read(path: str | os.PathLike[str], **settings: Unpack[Settings]) -> Shader:
    """Reads and validates NIR text, SPIR-V or its assembly, or GLSL, HLSL or OpenCL C source."""
    return opened(open_input(Path(path), reading_of(settings)), settings)


@collecting_rarely()
def parse(content: str | bytes, name: str = "<text>", **settings: Unpack[Settings]) -> Shader:
    """As `read`, for NIR text or SPIR-V in memory. `name` appears in messages."""
    return opened(Input(name, content.encode() if isinstance(content, str) else content), settings)


@collecting_rarely()
def lower(shader: ShaderLike, /, *, prove: bool = True, **settings: Unpack[Settings]) -> Shader:
    """Lowers a shader, or the file at a path. With `prove`, raises WrongRule if a refuted rule fires on it."""
    setup, program = prepare(shader, settings)
    lowering = setup.lowerer.lower(program)
    if prove:
        refuse_wrong_rules(lowering, setup)
    return Shader(lowering.program, setup, None)


def opened(given: Input, settings: Settings) -> Shader:
    setup = Setup(**settings)
    return Shader(setup.read(given, addressed=False), setup, given)

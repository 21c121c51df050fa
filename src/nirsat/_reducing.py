"""Shrinking a shader that fails to a bug report."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from nirsat._failures import Failure, Form, SameStatus, Test, WrongLowering, WrongTool, for_candidates
from nirsat._setup import Settings, Setup, guard_outputs
from nirsat._shader import Shader, ShaderLike, input_of, settings_for
from nirsat.engine.check.report import DEFAULT_INPUTS
from nirsat.engine.ir.counting import count_instructions
from nirsat.engine.ir.program import Block, Program
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.commands import DEFAULT_SECONDS, Command
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import is_replaceable, name_of, write_whole

_UNNAMED = "reduced.nir"  # in the replay command of a result that goes to no file
# Candidates are tested below as many empty lines as the comment has, so that the places in a reason are right.
_MARGIN = "\n" * 3


@dataclass(frozen=True)
class Reduction:
    """The result of `reduce`. `str()` gives its text."""

    text: str  # NIR, below a comment that says how it fails
    source_instructions: int
    instructions: int
    reason: str
    rules: dict[str, str]  # those at fault, with their places
    replay: str  # a line for a shell

    def __str__(self) -> str:
        return self.text


@collecting_rarely()
def reduce(
    shader: ShaderLike,
    /,
    output: str | os.PathLike[str] | None = None,
    *,
    against: str | None = None,
    while_: str | None = None,
    timeout: float = DEFAULT_SECONDS,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    **settings: Unpack[Settings],
) -> Reduction:
    """Shrinks a shader while its lowering fails `check` in the same way. Raises NirsatError if it does not fail.

    With `against`, it is that tool's result that fails. With `while_`, that command keeps its exit status.
    The file `output` holds the smallest result at all times.
    """
    path = None if output is None else Path(output)
    return Reducer(shader, path, against, while_, timeout, inputs, seed, settings).run()


class Reducer:
    def __init__(
        self,
        shader: ShaderLike,
        output: Path | None,
        against: str | None,
        while_: str | None,
        timeout: float,
        inputs: int,
        seed: int,
        settings: Settings,
    ) -> None:
        if against is not None and while_ is not None:
            raise NirsatError("a shader is reduced against a tool or while a command holds, not both")
        settings = settings_for(shader, settings)
        guard_outputs([output], [] if isinstance(shader, Shader) else [Path(shader)], settings)
        self.output, self.setup = output, Setup(**settings)
        given = input_of(shader, self.setup.reading)
        self.is_kept_current = output is not None and is_replaceable(output)
        name = name_of(output) if output and self.is_kept_current else _UNNAMED
        self.form = Form(
            f"./{name}" if name[0] == "-" else name, for_candidates(settings), name.endswith(".spv")
        )
        # Somebody else's command gets no layouts and formats that the text did not have.
        self.source = self.setup.read(given, addressed=against is None and while_ is None)
        self.test: Test
        if against is not None:
            form = replace(self.form, is_spirv=self.form.is_spirv or given.is_spirv)
            self.test = WrongTool(form, inputs, seed, against, timeout)
        elif while_ is not None:
            self.test = SameStatus(
                self.form, Command(while_, timeout), self.setup.text(_emptied(self.source))
            )
        elif self.form.is_spirv:
            raise NirsatError(f"{name} would be lowered already, and so not fail; write NIR text instead")
        else:
            self.test = WrongLowering(self.form, inputs, seed)
        self.best: Reduction | None = None

    def run(self, progress: Callable[[Reduction], None] = lambda _: None) -> Reduction:
        from nirsat.engine.reduce.search import Search

        def still_fails(program: Program, text: str) -> bool:
            if failure := self.test.again(_MARGIN + text):
                progress(self._keep(program, failure))
            return failure is not None

        try:
            first = self.test.first(_MARGIN + self.setup.text(self.source))
        except NirsatError as error:
            raise NirsatError(
                f"{self.source.source.name} has no failure to reduce: {error.message}"
            ) from None
        search = Search(self.source, self.setup.lowerer.passes, still_fails)
        try:
            progress(self._keep(self.source, first))
            search.run()
            if failure := self.test.last(_MARGIN + self.setup.text(search.best)):
                self._keep(search.best, failure)
        finally:
            if self.best and self.output and not self.is_kept_current:
                self._write(self.best)
        assert self.best
        return self.best

    def _keep(self, program: Program, failure: Failure) -> Reduction:
        before, after = count_instructions(self.source), count_instructions(program)
        blamed = ", ".join(f"{name} ({place})" for name, place in failure.rules.items())
        comment = (
            f"Reduced from {self.source.source.name}: {after} of {before} instructions are left.",
            f"It fails{f' by the rule {blamed}' if blamed else ''}: {failure.reason}",
            f"Replay it with: {failure.replay}",
        )
        text = "".join(f"// {' '.join(line.splitlines())}\n" for line in comment) + self.setup.text(program)
        found = Reduction(text, before, after, failure.reason, failure.rules, failure.replay)
        if self.is_kept_current:  # Ctrl-C may end the process without a chance to write
            self._write(found)
        self.best = found
        return found

    def _write(self, found: Reduction) -> None:
        write_whole(self.output, self.form.data(found.text))


def _emptied(program: Program) -> Program:
    return replace(program, variables=[], functions=[replace(program.entry, body=[Block()], locals=[])])

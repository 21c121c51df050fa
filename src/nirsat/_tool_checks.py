"""Testing another compiler: it runs on each shader, and its result must refine that shader."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from nirsat._batches import WORKER_DIED, Call, Terms, work_through
from nirsat._setup import Settings, reading_of
from nirsat._shader import Shader, ShaderLike, input_of, listed_shaders, opened, parse, settings_for
from nirsat._warnings import issue_warnings
from nirsat.engine.check.comparisons import ToolRun
from nirsat.engine.check.report import DEFAULT_INPUTS, Requirement, Rigour
from nirsat.engine.read.inputs import Input
from nirsat.engine.support.collector import collecting_rarely
from nirsat.engine.support.commands import DEFAULT_SECONDS, Command, CommandFailed
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.files import name_of
from nirsat.engine.support.workers import NoAnswer


@collecting_rarely()
def check_against(
    shaders: ShaderLike | Iterable[ShaderLike],
    command: str,
    /,
    *,
    inputs: int = DEFAULT_INPUTS,
    seed: int = 0,
    effort: float = 1,
    require: Requirement = "tested",
    timeout: float = DEFAULT_SECONDS,
    jobs: int | None = 1,
    **settings: Unpack[Settings],
) -> list[ToolRun]:
    """Runs a command such as `spirv-opt -O {in} -o {out}` on a copy of each shader, and checks what it writes.

    A shader that cannot be read, or on which the command fails, has that for its verdict.
    """
    listed = listed_shaders(shaders)
    runs = list(
        tool_runs(
            listed,
            Command(command, timeout),
            Terms(settings, {}, Rigour(inputs, seed, effort, require)),
            jobs,
        )
    )
    issue_warnings(warning for run in runs for warning in run.warnings)
    return runs


def tool_runs(
    shaders: Sequence[ShaderLike], command: Command, terms: Terms, jobs: int | None
) -> Generator[ToolRun]:
    return work_through([partial(_run, each, command, terms) for each in shaders], terms, jobs, command.close)


def ending_of(given: Input) -> str:
    return ".spv" if given.is_spirv else ".nir"


def _run(shader: ShaderLike, command: Command, terms: Terms, call: Call) -> ToolRun:
    name = shader._program.source.name if isinstance(shader, Shader) else name_of(Path(shader))
    settings = settings_for(shader, terms.settings)
    try:
        given = input_of(shader, reading_of(settings))
        try:
            result: bytes | CommandFailed = command.transform(given.data, ending_of(given))
        except CommandFailed as failure:
            result = failure
        run: ToolRun = call(_judged, given, result, settings, terms)
    except NirsatError as error:
        return ToolRun(name, "error", str(error))
    except NoAnswer:
        return ToolRun(name, "error", WORKER_DIED)
    return run


def _judged(given: Input, result: bytes | CommandFailed, settings: Settings, terms: Terms) -> ToolRun:
    """Raises NirsatError where the shader is at fault, which excuses the tool."""
    source = opened(given, settings)
    if isinstance(result, CommandFailed):
        return ToolRun(given.name, "failed", str(result))
    if result == given.data:
        return ToolRun(given.name, "yes", unchanged=True)
    run, written = ToolRun(given.name, "failed", result=result), Input(f"{given.name} (result)", result)
    if not written.is_spirv and b"MESA_SHADER_" not in result:
        run.reason = "the result is neither SPIR-V nor NIR text"
        return run
    of_result = settings | terms.of_b
    if not written.is_spirv:  # they pick a part of the module, and the text is that part
        of_result |= {"spec": {}, "entry": None}
    try:
        second = parse(result, written.name, **of_result)
    except NirsatError as error:
        run.reason = f"the result cannot be read: {error}"
        return run
    try:
        terms.judge(run, source, second)
    except NirsatError as error:
        if error.place is None or error.place.source.name != written.name:
            raise
        run.reason = f"the result cannot be compared: {error}"
    run.result = None if run else result
    return run

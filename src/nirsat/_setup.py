"""What every function and command starts from: options made into a reader and a lowerer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, TypedDict, Unpack

from nirsat.engine.ir.formats import parse_formats
from nirsat.engine.ir.freedoms import EXACT, FLOAT_SETTINGS
from nirsat.engine.ir.layout import parse_layouts
from nirsat.engine.ir.program import Program
from nirsat.engine.lower.emitting import backend_of
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pass_lists import SATURATE, parse_strategy, split_passes
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.rounds import EXTRACTORS
from nirsat.engine.read.inputs import Input, Reading, files_of, open_input, read_program, refuse_shader
from nirsat.engine.support.errors import NirsatError, unknown
from nirsat.engine.support.files import read_bytes
from nirsat.engine.support.outputs import spare_inputs
from nirsat.engine.support.progress import activity
from nirsat.engine.target.backend import Backend
from nirsat.engine.target.description import load_target
from nirsat.engine.target.optional import split_rules

_REMEMBERED = 8  # lowerers, the least recently used of which is dropped


class Settings(TypedDict, total=False):
    """The keyword arguments that the public functions share. docs/python.md describes them."""

    target: str | os.PathLike[str]
    formats: str | Mapping[str, str]
    rules: Iterable[str | os.PathLike[str]]
    without: Iterable[str]
    parameters: Mapping[str, int | str]
    passes: Iterable[str] | None
    optimise: bool
    floats: str
    extract: str
    budget: int | None
    strategy: str
    entry: str | None
    spec: Mapping[int, int | float | str]
    layout: str | None
    shader: int | str | None
    defines: Mapping[str, int | float | str] | Iterable[str]
    includes: Iterable[str | os.PathLike[str]]
    compiler_options: Iterable[str]


class Setup:
    def __init__(self, **settings: Unpack[Settings]) -> None:
        for name in settings.keys() - Settings.__annotations__.keys():
            raise TypeError(unknown("keyword", name, Settings.__annotations__).message)
        self.settings = settings
        self.reading, self.options = reading_of(settings), options_of(settings)
        self.lowerer = _lowerer(self.options)
        self.library, self.target = self.lowerer.library, self.lowerer.target

    def read(self, given: Input, *, addressed: bool = True) -> Program:
        return read_program(given, self.library, self.target, self.reading, addressed=addressed)

    @activity("reading")
    def open(self, path: Path, *, addressed: bool = True) -> Program:
        return self.read(open_input(path, self.reading), addressed=addressed)

    def text(self, program: Program) -> str:
        from nirsat.engine.read.text import print_nir

        return print_nir(program, self.library.ops)

    def emit(self, program: Program) -> bytes:
        """A lowered program in the target's own form."""
        return self.backend(program).emit() if self.target.emitter else self.text(program).encode()

    def launch(self, program: Program) -> dict[str, Any] | None:
        """How a host launches a lowered program, if the target's emitter says."""
        return self.backend(program).launch() if self.target.emitter else None

    def backend(self, lowered: Program) -> Backend:
        return backend_of(self.lowerer, lowered)


def guard_outputs(outputs: Iterable[Path | None], shaders: Iterable[Path], settings: Settings) -> None:
    """Call this before any work with the paths that will be written. None and `-` are standard output.

    Raises NirsatError if one is a shader, a file that a shader includes, a rule file or a file of the target.
    For a file whose name the user did not give, see `engine.support.outputs`.
    """

    def inputs() -> Iterator[Path]:
        for shader in shaders:
            yield from files_of(shader, reading_of(settings))
        yield from map(Path, several(settings.get("rules", ())))
        yield from load_target(os.fspath(settings.get("target", "nir"))).files
        yield from Path(str(files("nirsat.rules"))).rglob("*.rules")

    spare_inputs(outputs, inputs())


def reading_of(settings: Settings) -> Reading:
    formats, shader = settings.get("formats", ""), settings.get("shader")
    parse_layouts(settings.get("layout"))  # for its errors, whatever is read
    defines = settings.get("defines", ())
    if isinstance(defines, Mapping):
        defines = map("=".join, parameter_texts(defines).items())
    return Reading(
        parse_formats(formats if isinstance(formats, str) else ",".join(map("=".join, formats.items()))),
        settings.get("entry"),
        {number: str(value) for number, value in settings.get("spec", {}).items()},
        settings.get("layout"),
        None if shader is None else str(shader),
        defines=several(defines),
        includes=several(settings.get("includes", ())),
        compiler_options=several(settings.get("compiler_options", ())),
    )


def options_of(settings: Settings) -> Options:
    passes = settings.get("passes")
    sets, rule_files = split_rules(several(settings.get("rules", ())))
    for file in rule_files:
        refuse_shader(file)
    options = Options(
        target=os.fspath(settings.get("target", "nir")),
        rules=rule_files,
        sets=sets,
        without=several(settings.get("without", ())),
        settings=parameter_texts(settings.get("parameters", {})),
        passes=None if passes is None else steps_of(passes),
        optimise=settings.get("optimise", True),
        floats=settings.get("floats", EXACT),
        extractor=settings.get("extract", "greedy"),
        node_budget=settings.get("budget"),
        strategy=settings.get("strategy", SATURATE),
    )
    parse_strategy(options.strategy)  # for its errors
    if options.floats not in FLOAT_SETTINGS:
        raise unknown("setting of floats", options.floats, FLOAT_SETTINGS)
    if options.extractor not in EXTRACTORS:
        raise unknown("way to extract", options.extractor, EXTRACTORS)
    if options.node_budget is not None and options.node_budget < 1:
        raise NirsatError(f"the budget is a number of nodes, at least 1, not {options.node_budget}")
    return options


def parameter_texts(parameters: Mapping[str, int | float | str]) -> dict[str, str]:
    """As --set would give them."""
    return {name: str(int(value) if isinstance(value, bool) else value) for name, value in parameters.items()}


def steps_of(passes: Iterable[str]) -> tuple[str, ...]:
    return split_passes(",".join(several(passes)))


def several(values: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    """A keyword that takes a list also takes one item alone."""
    return tuple(
        os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)
    )


_lowerers: dict[str, Lowerer] = {}


def _lowerer(options: Options) -> Lowerer:
    """Compiled rules are kept for as long as the files that they came from are unchanged."""
    texts = [read_bytes(path) for path in options.rules if isinstance(path, Path)]
    key = repr((options, isinstance(options.target, str) and load_target(options.target), texts))
    _lowerers[key] = lowerer = _lowerers.pop(key, None) or Lowerer(options)
    if len(_lowerers) > _REMEMBERED:
        del _lowerers[next(iter(_lowerers))]
    return lowerer

"""Any input, NIR text or SPIR-V or source for a compiler, as a valid program with formats and layouts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.formats import choose_formats, pointer_bits
from nirsat.engine.ir.interface import record_limits
from nirsat.engine.ir.memories import complete_layouts
from nirsat.engine.ir.modes import require_ieee
from nirsat.engine.ir.open_interface import require_distinct_handles, require_stated_outputs, state_streams
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.rays import state_payloads
from nirsat.engine.ir.slot_use import record_sampling
from nirsat.engine.ir.validate import validate
from nirsat.engine.language.library import Library
from nirsat.engine.read.sources.build import GLSL_STAGES, Build
from nirsat.engine.read.sources.includes import included_by
from nirsat.engine.support.errors import NirsatError, Source
from nirsat.engine.support.files import decode, is_stream, name_of, read_bytes
from nirsat.engine.target.description import Target

_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")
_COMPILED = (".cl", *GLSL_STAGES.values(), ".glsl", ".hlsl", ".spvasm")


@dataclass(frozen=True)
class Compilation:
    """How a module was made of a source file."""

    path: Path
    build: Build
    entry: str | None
    is_whole: bool  # or else the module serves only that entry point
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Input:
    """A file's bytes. SPIR-V is only read once the address formats are known."""

    name: str
    data: bytes
    stand_ins: Mapping[str, Mapping[str, str]] | None = None  # for the structs that a text does not declare
    compilation: Compilation | None = None

    def suited_to(self, reading: Reading) -> Input:
        """A source file is compiled again for other defines, or for an entry point that its module lacks."""
        made = self.compilation
        if made is None or (made.build == reading.build and (made.is_whole or made.entry == reading.entry)):
            return self
        return replace(open_input(made.path, reading), name=self.name)

    @property
    def is_spirv(self) -> bool:
        return self.data.startswith(_SPIRV_MAGIC) or self.name.endswith(".spv")

    def as_text(self) -> Source:
        """Round its shaders, a log holds whatever the application printed, in any encoding."""
        is_log = b"MESA_SHADER_" in self.data
        return decode(self.data.decode(errors="replace").encode() if is_log else self.data, self.name)


@dataclass(frozen=True)
class Reading:
    formats: Mapping[str, str] = field(default_factory=dict)
    entry: str | None = None
    spec: Mapping[int, str] = field(default_factory=dict)
    layout: str | None = None  # as for --layout
    shader: str | None = None  # which of a log's shaders: a position or a stage
    lenient: bool = False  # for whoever asks nothing that depends on what the text leaves open
    keeps_latitude: bool = False  # of SPIR-V, for a module that is compared and not lowered
    defines: tuple[str, ...] = ()
    includes: tuple[str, ...] = ()
    compiler_options: tuple[str, ...] = ()

    @property
    def build(self) -> Build:
        return Build(self.defines, self.includes, self.compiler_options)


def open_input(path: Path, reading: Reading) -> Input:
    data = read_bytes(path)
    refuse_rule_file(path)
    if path.suffix.lower() not in _COMPILED or data.startswith(_SPIRV_MAGIC):
        return Input(name_of(path), data)
    from nirsat.engine.read.sources.languages import compile_file

    module, warnings, is_whole = compile_file(path, reading.build, reading.entry)
    made = Compilation(path.absolute(), reading.build, reading.entry, is_whole, warnings)
    return Input(name_of(path), module, compilation=made)


def refuse_rule_file(shader: Path) -> None:
    if shader.suffix == ".rules":
        raise NirsatError(f"{name_of(shader)} is a rule file, not a shader; give it with --rules")


def refuse_shader(rule_file: Path) -> None:
    if rule_file.suffix.lower() in (*_COMPILED, ".spv", ".nir"):
        raise NirsatError(f"{name_of(rule_file)} is a shader, not a rule file")


def files_of(shader: Path, reading: Reading) -> Iterator[Path]:
    """Those that `open_input` may read."""
    yield shader
    if shader.suffix.lower() in _COMPILED and not is_stream(shader):
        yield from included_by(shader, reading.build)


def read_program(
    given: Input,
    library: Library,
    target: Target,
    reading: Reading,
    *,
    addressed: bool = True,
    new_builder: Callable[..., Builder] = Builder,
) -> Program:
    """Without `addressed`, text is only read and validated: it gets no formats and no layouts."""
    if given.is_spirv:
        program = _read_binary(given, library, target, reading, new_builder)
    else:
        program = _read_text(given, library, target, reading, addressed=addressed)
    if addressed and not reading.lenient:
        require_ieee(program, library.ops)
        record_sampling(program)
        record_limits(program, library.settings)
    return program


def _read_binary(
    given: Input, library: Library, target: Target, reading: Reading, new_builder: Callable[..., Builder]
) -> Program:
    from nirsat.engine.read.spirv import read_spirv

    program = read_spirv(
        given.data,
        Source(given.name),
        library,
        entry=reading.entry,
        formats=reading.formats,
        preferred=target.formats.__getitem__,
        spec=reading.spec,
        accept=target.require_stage,
        new_builder=new_builder,
        keeps_latitude=reading.keeps_latitude,
    )
    target.require_address_bits(program)
    state_streams(program)
    program.warnings += given.compilation.warnings if given.compilation else ()
    return program


def _read_text(
    given: Input, library: Library, target: Target, reading: Reading, *, addressed: bool
) -> Program:
    from nirsat.engine.read.text import parse_nir

    if reading.spec:
        raise NirsatError(f"{given.name} is NIR text, which has no specialisation constants")
    program = parse_nir(given.as_text(), library.ops, reading.shader, given.stand_ins)
    validate(program, library.ops)
    target.require_stage(program)
    target.require_address_bits(program)
    if addressed or reading.formats:
        choose_formats(program, reading.formats, library.formats, target.formats[pointer_bits(program)])
    strict = addressed and not reading.lenient
    if addressed or reading.layout:
        complete_layouts(program, reading.layout, strict=strict)
        state_payloads(program)
    if reading.entry and not _names_entry(reading.entry, program):
        message = f"{given.name} has only the entry point {program.entry.name}, not {reading.entry}"
        if strict:
            raise NirsatError(message)
        program.warnings.append(message)
    if strict:
        require_stated_outputs(program)
        require_distinct_handles(program)
    return program


def _names_entry(entry: str, program: Program) -> bool:
    """Mesa calls a kernel from a function that it names after it."""
    name = entry.partition(":")[0]
    return program.entry.name in (name, f"__wrapped_{name}") or name == (program.header.name or None)

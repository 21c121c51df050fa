"""Types as text: GLSL's names, with Mesa's suffixes for vectors' and matrices' layouts."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TypeAlias

from nirsat.engine.ir.ops import COUNTS
from nirsat.engine.ir.types import Array, Field, Matrix, Opaque, Struct, Type, Vector, without_arrays
from nirsat.engine.read.text.syntax import ParsedShader
from nirsat.engine.read.text.usage import TypeUsage
from nirsat.engine.read.text.words import UniqueNames, name_text, quoted, read_name, read_unsigned
from nirsat.engine.support.errors import NirsatError, unknown

MAX_TYPE_DEPTH = 64
MAX_STRUCT_MEMBERS = 100_000  # counting those of the structs inside it

# Stand-ins for undeclared structs: by a struct's name without its `#N`, the text of each field's type.
StandIns: TypeAlias = Mapping[str, Mapping[str, str]]

_SCALARS = [
    ("float", "", "float", 32), ("double", "d", "float", 64), ("float16_t", "f16", "float", 16),
    ("int", "i", "int", 32), ("uint", "u", "uint", 32), ("bool", "b", "bool", 1),
    *((f"{base}{bits}_t", f"{base[0]}{bits}", base, bits)
      for base in ("int", "uint") for bits in (8, 16, 64)),
]  # fmt: skip
_NUMERIC: dict[str, Vector | Matrix] = {
    f"{prefix}vec{count}" if count > 1 else scalar: Vector(base, bits, count)
    for scalar, prefix, base, bits in _SCALARS
    for count in COUNTS
} | {
    f"{prefix}mat{columns}{ending}": Matrix(bits, columns, rows)
    for _, prefix, _, bits in _SCALARS[:3]
    for columns in (2, 3, 4)
    for rows in (2, 3, 4)
    for ending in [f"x{rows}", *[""] * (rows == columns)]
}
_NAMES = {type_: name for name, type_ in _NUMERIC.items()}
_LAID_OUT = re.compile(r"(\w+)x([0-9]{1,9})(?:a([0-9]{1,9}))?B(RM)?")
_OPAQUE = re.compile(
    r"void|atomic_uint|vbuffer|accelerationStructure\w*|rayQuery\w*|(?:[iuv]|[iu]64|f16)?(?:sampler|texture|image|subpassInput)"
    r"(?:[123]D|Cube|Buffer|External|OES|Rect|MS|Array|Shadow)*"
)
_PARTS = re.compile(r'("(?:[^"\\]|\\.)*"|[^"\[]+)((?:\[[^\]]*\])*)(?:#[0-9]+)?')
_NUMBERED = re.compile(r"(.*)#[0-9]+")
_DIMENSION = re.compile(r"\s*([0-9]*)\s*(?:,?\s*stride\s*=\s*([0-9]+)\s*)?")


@lru_cache(maxsize=1 << 10)
def _built_in(name: str) -> Type | None:
    name = name.partition("#")[0]
    if name in _NUMERIC:
        return _NUMERIC[name]
    if (match := _LAID_OUT.fullmatch(name)) and (bare := _NUMERIC.get(match[1])):
        stride, alignment = int(match[2]), int(match[3] or 0)
        if isinstance(bare, Matrix):
            return Matrix(bare.bits, bare.columns, bare.rows, stride, alignment, bool(match[4]))
        return Vector(bare.base, bare.bits, bare.components, stride, alignment)
    return Opaque(name) if _OPAQUE.fullmatch(name) else None


def unnumbered(text: str) -> str:
    """Without the `#N` by which one dump tells apart types of one name."""
    return re.sub("#[0-9]+", "", text)


class TypeReader:
    def __init__(self, shader: ParsedShader, stand_ins: StandIns | None = None) -> None:
        self.structs: dict[str, Struct] = {}
        self._shader, self._stand_ins = shader, stand_ins or {}
        self._known: dict[str, Type] = {}
        self._extent: dict[Type, tuple[int, int]] = {}  # a struct's depth and members

    @cached_property
    def _usage(self) -> TypeUsage:
        return TypeUsage(self._shader)

    def read_declared(self, text: str) -> Type:
        type_ = self.read(text)
        if isinstance(inner := without_arrays(type_), Struct) and inner.partial:
            declared = [name for name, struct in self.structs.items() if not struct.partial]
            raise unknown("type", inner.name, [*declared, *_NUMERIC])
        return type_

    def read(self, text: str, depth: int = 0) -> Type:
        """An undeclared name is taken for a struct with the fields that the shader uses."""
        if known := self._known.get(text):
            return known
        parts = _PARTS.fullmatch(text)
        if parts is None:
            raise NirsatError(f"'{text}' is not a type")
        dimensions = parts[2][1:-1].split("][") if parts[2] else []
        self._check_depth(depth + len(dimensions))
        written = parts[1] if _built_in(parts[1]) else self._innermost(text, parts[1], len(dimensions))
        name = read_name(written)
        result = self.structs.get(name) or _built_in(name)
        if result is None:
            stand_in = self._stand_ins.get(unnumbered(name))
            used = {**(stand_in or {}), **self._usage.fields[written]}.items()
            fields = [Field(field, self.read(type_, depth + 1)) for field, type_ in used]
            self.declare(result := Struct(name, tuple(fields), partial=stand_in is None))
        self._check_depth(self._extent.get(result, (0, 0))[0] + len(dimensions))
        for dimension in reversed(dimensions):
            match = _DIMENSION.fullmatch(dimension)
            if match is None:
                raise NirsatError(f"expected [LENGTH] or [LENGTH, stride=BYTES], found [{dimension}]")
            result = Array(result, read_unsigned(match[1] or "0"), read_unsigned(match[2] or "0"))
        self._known[text] = result
        return result

    def declare(self, struct: Struct) -> None:
        if struct.name in self.structs:
            raise NirsatError(f"struct '{struct.name}' is declared twice, or after its first use")
        depth, members = 0, len(struct.fields)
        for field in struct.fields:
            type_, levels = field.type, 1
            while isinstance(type_, Array):
                type_, levels = type_.element, levels + 1
            inner_depth, inner_members = self._extent.get(type_, (0, 0))
            depth, members = max(depth, inner_depth + levels), members + inner_members
        self._check_depth(depth)
        if members > MAX_STRUCT_MEMBERS:
            raise NirsatError(f"struct '{struct.name}' has more than {MAX_STRUCT_MEMBERS:,} members in all")
        self.structs[struct.name] = struct
        self._extent[struct] = depth, members

    def _innermost(self, text: str, written: str, dimensions: int) -> str:
        for _ in range(0 if "stride" in text else dimensions):
            text = self._usage.elements.get(text, "")
        numbered = _NUMBERED.fullmatch(text)
        return text if numbered and numbered[1] == written else written

    @staticmethod
    def _check_depth(depth: int) -> None:
        if depth > MAX_TYPE_DEPTH:
            raise NirsatError(f"types may be nested at most {MAX_TYPE_DEPTH} deep")


class TypePrinter:
    """Names types, and collects the declarations of the structs that it has named."""

    def __init__(self) -> None:
        self.declarations: list[str] = []
        self._structs: UniqueNames[Struct] = UniqueNames()
        self._texts: dict[Type, str] = {}
        self._fields: dict[Struct, list[str]] = {}

    def text(self, type_: Type) -> str:
        if (text := self._texts.get(type_)) is None:
            text = self._texts[type_] = self._text(type_)
        return text

    def field_names(self, struct: Struct) -> list[str]:
        """As they are printed, no two alike."""
        if struct not in self._fields:
            unique: UniqueNames[int] = UniqueNames()
            self._fields[struct] = [
                name_text(unique.add(k, field.name)) for k, field in enumerate(struct.fields)
            ]
        return self._fields[struct]

    def _text(self, type_: Type) -> str:
        if isinstance(type_, Array):
            text = self.text(without_arrays(type_))
            while isinstance(type_, Array):
                parts = [str(type_.length or ""), f"stride={type_.stride}" if type_.stride else ""]
                text += f"[{', '.join(filter(None, parts))}]"
                type_ = type_.element
            return text
        if isinstance(type_, Struct):
            return self._declare(type_)
        if isinstance(type_, Opaque):
            return _type_name(type_.name)
        if isinstance(type_, Vector):
            name, order = _NAMES[Vector(type_.base, type_.bits, type_.components)], ""
        else:
            name, order = _NAMES[Matrix(type_.bits, type_.columns, type_.rows)], "RM" * type_.row_major
        stated = type_.stride or type_.alignment or order
        return f"{name}x{type_.stride}a{type_.alignment}B{order}" if stated else name

    def _declare(self, struct: Struct) -> str:
        lines = []
        for field, name in zip(struct.fields, self.field_names(struct), strict=True):
            offset = "" if field.offset is None else f" (offset={field.offset})"
            lines.append(f"   {self.text(field.type)} {name}{offset};")
        wanted = f"struct.{struct.name}" if _built_in(struct.name) else struct.name or "struct"
        name = _type_name(self._structs.add(struct, wanted))
        settings = [f"alignment={struct.alignment}"] * bool(struct.alignment) + ["packed"] * struct.packed
        stated = f" ({', '.join(settings)})" if settings else ""
        if not struct.partial:
            self.declarations += [f"struct {name}{stated} {{", *lines, "}"]
        return name


def _type_name(name: str) -> str:
    return quoted(name) if "[" in name else name_text(name)

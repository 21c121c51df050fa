"""The operation table's entries. Rule files declare them; every other part reads them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import TypeAlias

from nirsat.engine.ir.program import Index, Kind
from nirsat.engine.ir.summary import Summary
from nirsat.engine.support.errors import Place

WIDTHS = (1, 8, 16, 32, 64)
NAMESPACE = "::"  # in the name of an operation, after that of its instruction set
COUNTS = (1, 2, 3, 4, 5, 8, 16)
# They give their operand as it is. language/markers.py says what they are for.
UP_TO_NAN, ONE_WAY, ONE_WAY_DEREF, RELAXED_FLOAT = MARKERS = (
    "up_to_nan",
    "one_way",
    "one_way_deref",
    "relaxed_float",
)
USED_BITS = "bits::used"  # see language/used_bits.py
OPEN_UNLESS = "open::unless"
NARROW_FLOAT, NARROW_INTEGER = NARROWED = "spirv::narrow_float", "spirv::narrow_integer"
FIELD_OPS = ("ubitfield_extract", "ibitfield_extract", "bitfield_insert")
PARTIAL_OPS = (OPEN_UNLESS, *FIELD_OPS)  # the built-in ones whose result may be any value
# A texture operation's node has values for all its operands: the first for one that is absent, the second for a deref.
NO_OPERAND, AS_OPERAND = STAND_INS = "no_operand", "as_operand"
EITHER, COUNTER, STEPPED = PHI_NOTES = "phi_either", "phi_counter", "phi_stepped"  # see rules/ops/phis.rules
MERGING_IF, BARE_IF = MATCHED_IFS = "matched_if_value", "matched_if"  # see rules/ops/branches.rules
GROUPS = {count: f"statements{count}" for count in (2, 3, 4)}  # see rules/ops/groups.rules
GROUP_OPS, GIVES = frozenset(GROUPS.values()), "statement_result"
COPIES = ("copy_deref", "copy_var")
CASTS = ("deref_cast", "deref_at")
STEPS = ("deref_struct", "deref_array", "deref_ptr_as_array", "deref_array_wildcard")  # they keep the modes


def dimensions(bits: int, components: int) -> str:
    """A shape as NIR writes it: `32`, or `32x4`."""
    return str(bits) if components == 1 else f"{bits}x{components}"


def widths_of(variable: str) -> tuple[int, ...]:
    """The widths that a width variable stands for: I and J are integers, F and G floats."""
    return WIDTHS[1:] if variable in "IJ" else WIDTHS[2:] if variable in "FG" else WIDTHS


class Effect(Enum):
    PURE = "pure"  # a function of its operands and the invocation; may be computed anywhere
    INVARIANT = "invariant"  # as REORDERABLE, but cannot fault where its operands are constants
    REORDERABLE = "reorderable"  # reads what never changes, and stays under the branches that guard it
    READS = "reads"  # keeps its place, and goes if nothing uses its result
    WRITES = "writes"  # keeps its place


PURE, INVARIANT, REORDERABLE, READS, WRITES = Effect  # quicker to find than `Effect.PURE`


@dataclass(frozen=True, slots=True)
class Signature:
    """The shape of an operand or result. A letter is a variable, shared within the operation."""

    bits: int | str
    components: int | str
    is_float: bool = False
    is_deref: bool = False


@dataclass(frozen=True, slots=True)
class Operand:
    name: str  # `arrayed` is the vertex, primitive or view index
    shape: Signature


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    kind: Kind  # ALU, INTRINSIC, DEREF or TEX
    operands: tuple[Operand, ...]
    result: Signature | None
    indices: Mapping[str, Index]  # in printing order, with their defaults
    effect: Effect
    commutative: bool  # in its first two operands
    has_meaning: bool  # its declaration defines it by other operations
    doc: str
    place: Place
    summarise: Callable[[Op], Summary] = field(repr=False)
    # A texture operation's operands as declared. An instruction has some, by name. `operands` are those of its node.
    optional: Mapping[str, Signature]

    @cached_property
    def summary(self) -> Summary:
        """Worked out on first use, since that means expanding its meaning."""
        return self.summarise(self)

    @property
    def is_extended(self) -> bool:
        """Whether it belongs to an instruction set other than NIR's, as `cl::atan2` does."""
        return NAMESPACE in self.name

    @property
    def gives_float(self) -> bool:
        return bool(self.result and self.result.is_float)

    @property
    def asks_about_deref(self) -> bool:
        """As `addr` does. No program holds one, but lowering an access may."""
        return self.kind is Kind.ALU and bool(self.deref_sources) and not self.has_meaning

    @property
    def is_about_floats(self) -> bool:
        """Whether it is arithmetic that carries float controls."""
        return self.kind is Kind.ALU and bool(self.gives_float or self.float_sources)

    @cached_property
    def lanewise(self) -> bool:
        shapes = [self.result, *(operand.shape for operand in self.operands)]
        return self.kind is Kind.ALU and all(shape and shape.components == "N" for shape in shapes)

    @cached_property
    def arrayed_source(self) -> int | None:
        return self._position("arrayed")

    @cached_property
    def value_source(self) -> int | None:
        """The position of what it stores."""
        return self._position("value")

    @cached_property
    def has_unsigned_base(self) -> bool:
        """Whether it is a shipped operation whose `base` is added to an offset, and not to an address."""
        is_plain = "base" in self.indices and "location" not in self.indices and self.place.source.shipped
        return is_plain and self.effect is not PURE and self._position("address") is None

    @cached_property
    def deref_sources(self) -> tuple[int, ...]:
        return tuple(k for k, operand in enumerate(self.operands) if operand.shape.is_deref)

    @cached_property
    def declared_shapes(self) -> tuple[Signature, ...]:
        """Of its operands, in the order that its node has them."""
        return tuple(self.optional.values()) or tuple(operand.shape for operand in self.operands)

    @cached_property
    def float_sources(self) -> tuple[int, ...]:
        return tuple(k for k, operand in enumerate(self.operands) if operand.shape.is_float)

    @cached_property
    def open_sizes(self) -> tuple[tuple[int, str], ...]:
        """What the result's shape leaves open about the operands': positions, with `bits` or `components`."""
        result = self.result
        known = {result.bits, result.components} if result and not result.is_deref else set()
        found = []
        for position, operand in enumerate(self.operands):
            for axis in () if operand.shape.is_deref else ("bits", "components"):
                if isinstance(size := getattr(operand.shape, axis), str) and size not in known:
                    known.add(size)
                    found.append((position, axis))
        return tuple(found)

    def _position(self, name: str) -> int | None:
        return next((k for k, operand in enumerate(self.operands) if operand.name == name), None)


@dataclass(frozen=True, slots=True)
class Format:
    """An address format. rules/ops/formats.rules explains the kinds."""

    name: str
    kind: str  # flat, based, bounded, indexed, offset, tagged or opaque
    bits: int
    components: int
    step: int  # the width of offset arithmetic
    null: int  # every component of the null pointer, unsigned

    @property
    def is_global(self) -> bool:
        """Whether all its pointers are into global memory."""
        return self.kind in ("flat", "based", "bounded")

    @property
    def is_numeric(self) -> bool:
        """Whether a pointer is one address, so that it can be into any memory."""
        return self.kind in ("flat", "tagged")

    @property
    def has_buffers(self) -> bool:
        return self.kind in ("indexed", "based", "bounded")


OpTable: TypeAlias = Mapping[str, Op]

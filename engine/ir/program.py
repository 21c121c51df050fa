"""A NIR program: SSA instructions in blocks, under structured control flow."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from enum import Enum
from itertools import chain
from operator import attrgetter
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.header import Header
from nirsat.engine.ir.linkage import Linkage
from nirsat.engine.ir.types import Array, Type
from nirsat.engine.support.errors import Place, Source

# Numbers and bit sets (access, modes, mem_modes, wrmask) are integers. Names are text, as Mesa prints them.
Index: TypeAlias = int | str

# The bit patterns of a scalar or vector, or one entry for each element, column or field.
Constant: TypeAlias = tuple[int, ...] | tuple["Constant", ...]

# Where the outermost array of an input or output is one of vertices or primitives.
ARRAYED_STAGES = {SHADER_IN: ("TESS_CTRL", "TESS_EVAL", "GEOMETRY"), SHADER_OUT: ("TESS_CTRL", "MESH")}


class Kind(Enum):
    ALU = "alu"
    CONST = "const"
    UNDEF = "undef"
    DEREF = "deref"
    INTRINSIC = "intrinsic"
    TEX = "texture"
    PHI = "phi"
    JUMP = "jump"
    CALL = "call"

    __hash__ = object.__hash__  # Enum's own is written in Python, and kinds are looked up in hot loops


# For hot loops: Python 3.11 takes eight times as long to find `Kind.ALU`.
ALU, CONST, DEREF, PHI, JUMP, TEX = Kind.ALU, Kind.CONST, Kind.DEREF, Kind.PHI, Kind.JUMP, Kind.TEX


class Address(NamedTuple):
    """A pointer in an initializer. The number there is an offset among the variables of `memory`."""

    at: int  # in bytes
    memory: int


@dataclass(eq=False, slots=True)
class Variable:
    name: str  # unique in the program
    mode: int
    type: Type
    location: int | None = None  # the I/O slot, or a kernel argument's position
    component: int = 0  # Mesa's location_frac
    driver_location: int | None = None  # in memory: the byte offset
    binding: int = 0
    descriptor: tuple[int, int] | None = None  # SPIR-V's set and binding; `binding` may have moved up
    stream: int = 0  # a geometry output's vertex stream
    states_stream: bool = False  # also if it is 0
    dual_src: int = 0  # a fragment output's blend index
    attachment: int | None = None  # an input attachment's index in its subpass
    access: int = 0
    format: str = "none"
    interpolation: str = "INTERP_MODE_NONE"
    qualifiers: frozenset[str] = frozenset()  # patch, compact, per_primitive, per_view, centroid, ...
    initializer: Constant | None = None
    addresses: tuple[Address, ...] = ()  # in the initializer
    sampler: tuple[str, bool, str] | None = None  # an inline one's addressing, normalisation and filter
    alignment: int = 1  # its address is a multiple of this
    line: int = 0


@dataclass(eq=False, slots=True)
class Instr:
    """An instruction, which is also the SSA value that it defines.

    A source has no swizzle of its own. `%1.yx` is an ALU instruction `swizzle`, with its lanes in
    `values`, that the printer folds into its users. Otherwise every ALU source has exactly as many
    components as the operation reads.

    Derefs have the index `modes`, a `type`, and:
      deref_var: `var`
      deref_struct(parent): field
      deref_array(parent, index), deref_ptr_as_array(parent, index): in_bounds
      deref_array_wildcard(parent)
      deref_cast(parent or any value): ptr_stride, align_mul, align_offset
    A call has the index callee.
    """

    kind: Kind
    op: str
    srcs: list[Instr]
    bits: int = 0  # 0: no result
    components: int = 0
    indices: dict[str, Index] = field(default_factory=dict)
    line: int = 0
    values: tuple[int, ...] = ()  # load_const: unsigned bit patterns; swizzle: lanes
    flags: frozenset[str] = frozenset()  # nsw, nuw, sat, exact, no-reassoc, sz, inf, nan, div, con; a scope
    type: Type | None = None
    var: Variable | None = None
    preds: list[Block] | None = None  # phi: where each source comes from
    note: str = ""  # printed as a comment
    names: tuple[str, ...] = ()  # texture instruction: which of its operation's operands each source is

    def __copy__(self) -> Instr:
        """Ten times as quick as what `copy` does by itself."""
        return Instr(*_fields_of(self))

    @property
    def named(self) -> dict[str, Instr]:
        return dict(zip(self.names, self.srcs, strict=True))

    def number(self, index: str) -> int:
        """A numeric index, or 0 if the instruction does not state it."""
        return int(self.indices.get(index, 0))


_fields_of = attrgetter(*(each.name for each in fields(Instr)))


@dataclass(eq=False, slots=True)
class Block:
    """Phis come first. A jump (break, continue, return, halt) can only come last."""

    instrs: list[Instr] = field(default_factory=list)

    @property
    def phis(self) -> list[Instr]:
        return [instr for instr in self.instrs if instr.kind is PHI]


@dataclass(eq=False, slots=True)
class If:
    condition: Instr
    then: Body
    otherwise: Body
    hint: str = ""
    line: int = 0


@dataclass(eq=False, slots=True)
class Loop:
    body: Body
    continuing: Body = field(default_factory=list)  # Mesa's continue construct; usually empty
    hint: str = ""


# Starts and ends with a block, and has one between any two other nodes.
Body: TypeAlias = list[Block | If | Loop]


@dataclass(eq=False, slots=True)
class Function:
    name: str
    body: Body | None  # None: only declared
    locals: list[Variable] = field(default_factory=list)
    signature: str = "()"  # the parameter list, as printed
    attributes: tuple[str, ...] = ()  # entrypoint, exported, ...
    parameters: tuple[tuple[int, int], ...] | None = ()  # their shapes, which older dumps do not give


@dataclass(eq=False)
class Program:
    stage: str  # Mesa's name after MESA_SHADER_: VERTEX, TESS_CTRL, COMPUTE, KERNEL, ...
    source: Source
    header: Header = field(default_factory=Header)
    variables: list[Variable] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    formats: dict[str, str] = field(default_factory=dict)  # as for --format
    warnings: list[str] = field(default_factory=list)
    linkage: Linkage | None = None  # only SPIR-V states it, and NIR text does not keep it

    @property
    def entry(self) -> Function:
        defined = [function for function in self.functions if function.body is not None]
        return next((f for f in defined if "entrypoint" in f.attributes), defined[0])

    @property
    def workgroup_size(self) -> tuple[int, ...] | None:
        """None if it is only known at dispatch."""
        return None if self.header.workgroup_size.is_variable else self.header.workgroup_size.size

    def all_variables(self) -> list[Variable]:
        return self.variables + [variable for function in self.functions for variable in function.locals]

    def bodies(self) -> list[Body]:
        return [function.body for function in self.functions if function.body]

    def instrs(self) -> Iterator[Instr]:
        return chain.from_iterable(block.instrs for body in self.bodies() for block in blocks(body))

    def place(self, at: Instr | Variable | If) -> Place:
        return self.source.at(at.line)

    def is_arrayed(self, variable: Variable) -> bool:
        """Whether the variable's outermost index picks a vertex, a primitive or a view."""
        if "patch" in variable.qualifiers or not isinstance(variable.type, Array):
            return False
        if variable.mode == SHADER_IN:
            return "per_vertex" in variable.qualifiers or self.stage in ARRAYED_STAGES[SHADER_IN]
        if variable.mode == SHADER_OUT:
            return "per_view" in variable.qualifiers or self.stage in ARRAYED_STAGES[SHADER_OUT]
        return False


def nodes(body: Body) -> Body:
    """Every control-flow node in program order, each before what it contains."""
    found: Body = []
    _gather(body, found)
    return found


def _gather(body: Body, found: Body) -> None:
    for node in body:
        found.append(node)
        if not isinstance(node, Block):
            _gather(
                node.then + node.otherwise if isinstance(node, If) else node.body + node.continuing, found
            )


def blocks(body: Body) -> list[Block]:
    return [node for node in nodes(body) if isinstance(node, Block)]


def constant(bits: int, *values: int) -> Instr:
    mask = (1 << bits) - 1
    return Instr(Kind.CONST, "load_const", [], bits, len(values), values=tuple(v & mask for v in values))


def undefined(bits: int, components: int) -> Instr:
    return Instr(Kind.UNDEF, "undefined", [], bits, components)


def known_lanes(value: Instr) -> tuple[int, ...]:
    """The numbers of a constant or of a vector of constants. Any other value has none."""
    if value.op.startswith("vec") and is_vector(value) and all(src.kind is CONST for src in value.srcs):
        return tuple(src.values[0] for src in value.srcs)
    return value.values if value.kind is CONST else ()


def is_vector(value: Instr) -> bool:
    """Whether its sources are its lanes."""
    return value.kind is ALU and value.op == f"vec{value.components}" and "sat" not in value.flags


def swizzle(value: Instr, *lanes: int) -> Instr:
    return Instr(Kind.ALU, "swizzle", [value], value.bits, len(lanes), line=value.line, values=lanes)

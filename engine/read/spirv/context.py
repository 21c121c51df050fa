"""What the translation of every instruction shares: the module, the values so far, and the builder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeAlias, TypeVar

from nirsat.engine.ir import derefs, flags
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.formats import format_keys
from nirsat.engine.ir.freedoms import LOW_PRECISION
from nirsat.engine.ir.layout import default_layout, size_and_alignment
from nirsat.engine.ir.ops import Format
from nirsat.engine.ir.program import Index, Instr, Kind, Program, Variable
from nirsat.engine.ir.refusal import Refusal, unsupported
from nirsat.engine.ir.types import Matrix, Type, Vector, without_arrays
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.limits import MAX_ALIGNMENT, MAX_VALUE_PARTS
from nirsat.engine.read.spirv.module import Decorations, Module, literal
from nirsat.engine.read.spirv.specialise import OpenConstants
from nirsat.engine.read.spirv.types import BARE, EXPLICIT, SpirvType, Types
from nirsat.engine.support.errors import NirsatError

MODES = {
    "Function": flags.FUNCTION_TEMP, "Private": flags.FUNCTION_TEMP, "Workgroup": flags.SHARED,
    "CrossWorkgroup": flags.GLOBAL, "PhysicalStorageBuffer": flags.GLOBAL, "Generic": flags.GENERIC,
    "UniformConstant": flags.CONSTANT, "Uniform": flags.UBO, "StorageBuffer": flags.SSBO,
    "PushConstant": flags.PUSH_CONST, "TaskPayloadWorkgroupEXT": flags.TASK_PAYLOAD,
    "Input": flags.SHADER_IN, "Output": flags.SHADER_OUT, "Image": flags.IMAGE,
    "RayPayloadKHR": flags.SHADER_TEMP, "IncomingRayPayloadKHR": flags.CALL_DATA, "HitAttributeKHR": flags.HIT_ATTRIB,
    "CallableDataKHR": flags.SHADER_TEMP, "IncomingCallableDataKHR": flags.CALL_DATA,
    "ShaderRecordBufferKHR": flags.CONSTANT,
}  # fmt: skip
ACCESS_DECORATIONS = {
    "Coherent": "coherent", "Restrict": "restrict", "Volatile": "volatile", "NonWritable": "readonly",
    "NonReadable": "writeonly", "NonUniform": "non-uniform",
}  # fmt: skip
NON_UNIFORM = flags.ACCESS["non-uniform"]
ORDERING = flags.ACCESS["coherent"] | flags.VOLATILE
EXPLICITLY_LAID_OUT = (
    "Uniform",
    "StorageBuffer",
    "PushConstant",
    "PhysicalStorageBuffer",
    "ShaderRecordBufferKHR",
)


class Root(Protocol):
    """A variable of the module. Which NIR variable or descriptor it is may depend on the first indices."""

    def __call__(self, path: tuple[Instr, ...], /) -> tuple[Instr, tuple[Instr, ...]]:
        """A deref, and the indices that remain. A system value gives its value."""


@dataclass(frozen=True, slots=True)
class Pointer:
    """A root and the indices applied to it so far. Its derefs are built where it is used."""

    root: Instr | Root
    pointee: SpirvType
    storage: str
    path: tuple[Instr, ...] = ()
    access: int = 0
    whole: SpirvType | None = None  # what the last index was applied to
    is_narrow: bool = False  # what it points to has RelaxedPrecision

    def with_access(self, access: int) -> Pointer:
        return replace(self, access=self.access | access)

    def moved_to(self, deref: Instr) -> Pointer:
        """A pointer of the same type and flags."""
        return Pointer(deref, self.pointee, self.storage, access=self.access, is_narrow=self.is_narrow)


@dataclass(frozen=True, slots=True)
class Texel:
    """The result of OpImageTexelPointer."""

    image: Pointer
    coordinate: Instr
    sample: Instr


Value: TypeAlias = Instr | Pointer | Texel | list["Value"]
Handler: TypeAlias = Callable[["Context", Instruction], Value | None]
Entry = TypeVar("Entry")


class Table(dict[str, Entry]):
    """`@table("A", "B")` enters a function under each name."""

    def __call__(self, *names: str) -> Callable[[Entry], Entry]:
        def enter(function: Entry) -> Entry:
            self.update(dict.fromkeys(names, function))
            return function

        return enter


@dataclass(eq=False)
class Context:
    module: Module
    program: Program
    builder: Builder
    formats: Mapping[str, Format]  # by the modes' names in --format
    pointer_bits: int
    foreign: set[int]  # the variables of other entry points
    settings: Mapping[str, Index]  # the target's parameters
    constants: OpenConstants
    keeps_latitude: bool  # marks what SPIR-V leaves to a device, and NIR does not
    refused: dict[int, NirsatError] = field(default_factory=dict)  # declarations; raised if they are used
    globals: dict[int, tuple[Value, SpirvType]] = field(default_factory=dict)
    locals: dict[int, tuple[Value, SpirvType]] = field(default_factory=dict)  # of the call being inlined
    variables: dict[Variable, None] = field(default_factory=dict)
    carried: dict[Instr, int] = field(default_factory=dict)  # access flags of handles and pointers as values
    orderings: dict[int, int] = field(default_factory=dict)  # by mode: the flags that any pointer may need
    beyond: dict[Instr, int] = field(default_factory=dict)  # what a built-in gives past its last dimension
    captured: dict[Variable, Decorations] = field(default_factory=dict)  # outputs with transform feedback
    growth: dict[int, Instr] = field(default_factory=dict)  # by mode: see growing.py
    shifts: dict[Variable, Instr] = field(default_factory=dict)  # the growth before each of those arrays
    pointed_at: dict[Variable, list[Variable]] = field(default_factory=dict)  # by a variable's initialiser
    once_placed: list[Callable[[], None]] = field(default_factory=list)  # what needs the variables' offsets
    print_formats: dict[str, int] = field(default_factory=dict)
    float_flags: frozenset[str] = frozenset()  # of every float operation

    def __post_init__(self) -> None:
        self.types = Types(
            self.module, self.pointer_bits, self._pointer_value_shape, self._undefined, self.constants.use
        )
        self.is_kernel = self.program.stage == "KERNEL"

    # Operands.

    def _undefined(self, id_: int) -> Exception:
        return self.refused.get(id_) or Refusal(f"%{id_} is not defined here, or is of the wrong kind")

    def lookup(self, id_: int) -> tuple[Value, SpirvType]:
        found = self.locals.get(id_) or self.globals.get(id_)
        if found is None:
            raise self._undefined(id_)
        self.constants.use(id_)
        if self.is_non_uniform(id_):
            return self._made_non_uniform(*found), found[1]
        return found

    def is_non_uniform(self, id_: int) -> bool:
        return "NonUniform" in self.module.decorations.get(id_, ())

    def _made_non_uniform(self, value: Value, type_: SpirvType) -> Value:
        if isinstance(value, Pointer):
            return value.with_access(NON_UNIFORM)
        if isinstance(value, Texel):
            return replace(value, image=value.image.with_access(NON_UNIFORM))
        if type_.is_handle or type_.kind == "Pointer":
            for part in value if isinstance(value, list) else [value]:
                self.carry(as_ssa(part), NON_UNIFORM)
        return value

    def carry(self, value: Instr, access: int) -> None:
        if access:
            self.carried[value] = self.carried.get(value, 0) | access

    def may_need(self, mode: int, access: int) -> None:
        """A pointer or handle that is chosen at run time gets the ordering of all that it may point at."""
        self.orderings[mode] = self.orderings.get(mode, 0) | access & ORDERING

    def type_of(self, id_: int) -> SpirvType:
        return self.lookup(id_)[1]

    def value(self, id_: int) -> Value:
        """A value that can be stored, merged or put in a composite."""
        value = self.lookup(id_)[0]
        return self.address(value) if isinstance(value, Pointer) else value

    def ssa(self, id_: int) -> Instr:
        return as_ssa(self.value(id_))

    def first_ssas(self, instruction: Instruction, count: int) -> list[Instr]:
        return [self.ssa(instruction[position]) for position in range(count)]

    def known(self, value: Instr) -> Instr:
        """Where only a constant will do, specialisation constants get their defaults."""
        return self.constants.assume(self.builder, value)

    def number(self, id_: int) -> int:
        value = self.known(self.ssa(id_))
        if value.kind is not Kind.CONST:
            raise Refusal(f"%{id_} must be an integer constant")
        return value.values[0]

    def decorations(self, instruction: Instruction) -> Decorations:
        return self.module.decorations.get(instruction.result, {})

    def member_decorations(self, type_: SpirvType) -> list[Decorations]:
        count = type_.length if type_.kind == "Struct" else 0
        return [self.module.member_decorations[type_.id, index] for index in range(count)]

    def name_of(self, instruction: Instruction) -> str:
        return self.module.names.get(instruction.result, "")

    def alignment(self, instruction: Instruction) -> int:
        decorations = self.decorations(instruction)
        id_ = literal(decorations, "AlignmentId")
        return self.number(id_) if id_ else literal(decorations, "Alignment")

    def result(self, instruction: Instruction) -> SpirvType:
        return self.types[instruction.type]

    def result_bits(self, instruction: Instruction) -> int:
        bits, _ = self.result(instruction).shape
        return bits

    def build(self, type_: SpirvType, leaf: Callable[[SpirvType], Value]) -> Value:
        """A value of the type, from one for each scalar, vector or pointer in it."""
        self.check_size(type_)
        if not type_.is_composite:
            return leaf(type_)
        if len(type_.members) == 1:
            return [self.build(type_.members[0], leaf)] * type_.length
        return [self.build(member, leaf) for member in type_.members]

    def check_size(self, type_: SpirvType) -> None:
        self.builder.spend(1)
        self.constants.use(type_.id)
        if type_.parts > MAX_VALUE_PARTS:
            raise Refusal(f"a value has more parts than the limit of {MAX_VALUE_PARTS}")

    def null(self, type_: SpirvType) -> Value:
        def zero(leaf: SpirvType) -> Instr:
            # For a kernel, see null_pointers.py.
            format_ = None if self.is_kernel else self.format_of(MODES.get(leaf.storage, 0))
            return self.builder.shaped(format_.null if format_ else 0, *leaf.shape)

        return self.build(type_, zero)

    def undefined(self, type_: SpirvType) -> Value:
        return self.build(type_, lambda leaf: self.builder.undefined(*leaf.shape))

    # Pointers.

    def mode_of(self, storage: str) -> int:
        if storage not in MODES:
            raise unsupported(f"the storage class {storage}")
        return MODES[storage]

    def format_of(self, modes: int) -> Format | None:
        return next((self.formats[name] for name in format_keys(modes) if name in self.formats), None)

    def deref_shape(self, modes: int) -> tuple[int, int]:
        format_ = self.format_of(modes)
        return (format_.bits, format_.components) if format_ else (self.pointer_bits, 1)

    def _pointer_value_shape(self, storage: str) -> tuple[int, int]:
        return (64, 1) if storage == "PhysicalStorageBuffer" else self.deref_shape(MODES.get(storage, 0))

    def layout_of(self, storage: str) -> str:
        if storage in EXPLICITLY_LAID_OUT or (
            storage == "Workgroup" and self.program.header.shared_memory_explicit_layout
        ):
            return EXPLICIT
        if storage in ("Input", "Output"):
            return BARE
        return default_layout(self.program.stage, self.mode_of(storage))

    def in_memory(self, type_: SpirvType, storage: str) -> Type:
        return self.types.nir(type_, self.layout_of(storage))

    def declare(self, variable: Variable, alignment: int = 0) -> Variable:
        variable.line = variable.line or self.builder.line
        self.variables[variable] = None
        if variable.mode & (flags.GENERIC | flags.CONSTANT):
            _, natural = size_and_alignment(variable.type, default_layout(self.program.stage, variable.mode))
            stated = min(derefs.lowest_bit(alignment), MAX_ALIGNMENT)
            variable.alignment = max(natural, stated)
        return variable

    def deref_of(self, variable: Variable) -> Instr:
        return derefs.of_variable(self.builder, variable, self.deref_shape(variable.mode))

    def root_of(self, variable: Variable) -> Root:
        return lambda path: (self.deref_of(variable), path)

    def pointer(self, id_: int) -> Pointer:
        value, type_ = self.lookup(id_)
        pointer = value if isinstance(value, Pointer) else self.pointer_at(as_ssa(value), type_)
        return (
            replace(pointer, is_narrow=True)
            if self.is_narrow(self.module.decorations.get(id_, {}))
            else pointer
        )

    def is_narrow(self, decorations: Decorations) -> bool:
        return self.keeps_latitude and LOW_PRECISION in decorations

    def pointer_at(self, address: Instr, type_: SpirvType) -> Pointer:
        pointee, modes = self.types.pointee(type_), self.mode_of(type_.storage)
        if not self.is_kernel and not modes & (flags.GLOBAL | flags.SSBO | flags.SHARED | flags.TEMP):
            raise unsupported(f"a pointer to {type_.storage} memory that is chosen at run time")
        nir_type = self.in_memory(pointee, type_.storage)
        if isinstance(matrix := without_arrays(nir_type), Matrix) and not matrix.stride:
            raise unsupported("a pointer to a matrix in a buffer that is chosen at run time")
        access = self.orderings.get(modes, 0) | self.carried.get(address, 0)
        address = self.builder.bitcast(self.builder.shaped(address, *type_.shape), self.deref_shape(modes)[0])
        return Pointer(
            derefs.cast(self.builder, address, modes, nir_type), pointee, type_.storage, access=access
        )

    def locate(self, pointer: Pointer) -> tuple[Instr, tuple[Instr, ...]]:
        root = pointer.root
        return (root, pointer.path) if isinstance(root, Instr) else root(pointer.path)

    def deref(self, pointer: Pointer) -> Instr:
        deref, path = self.locate(pointer)
        if deref.kind is not Kind.DEREF:
            raise unsupported("this use of a built-in variable")
        for index in path:
            deref = derefs.part(self.builder, deref, index)
        return deref

    def address(self, pointer: Pointer) -> Instr:
        deref = self.deref(pointer)
        if isinstance(deref.type, Vector) and deref.type.stride:
            raise unsupported("a pointer to a column of a row-major matrix that is kept as a value")
        if not self.is_kernel:  # a kernel says so at each access
            self.may_need(deref.number("modes"), pointer.access)
        return self.builder.bitcast(deref, 64) if pointer.storage == "PhysicalStorageBuffer" else deref


def as_ssa(value: Value) -> Instr:
    if not isinstance(value, Instr):
        raise Refusal("an operand must be a scalar or a vector")
    return value


def as_list(value: Value, length: int | None = None) -> list[Value]:
    if not isinstance(value, list) or length not in (None, len(value)):
        raise Refusal("an operand is not the composite that is needed")
    return value


def access_named(names: Iterable[str], words: Mapping[str, str]) -> int:
    """The flags for those of SPIR-V's names that `words` translates."""
    return sum({flags.ACCESS[words[name]] for name in names if name in words})


def access_of(decorations: Decorations) -> int:
    return access_named(decorations, ACCESS_DECORATIONS)

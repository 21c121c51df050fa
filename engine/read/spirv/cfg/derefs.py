"""Builds derefs."""

from __future__ import annotations

from nirsat.engine.ir import integers
from nirsat.engine.ir.flags import CONSTANT, PUSH_CONST, SHADER_IN, UBO, UNIFORM
from nirsat.engine.ir.program import Index, Instr, Kind, Variable
from nirsat.engine.ir.types import Struct, Type, element_of, stride_of
from nirsat.engine.read.spirv.cfg.builder import Alignment, Builder
from nirsat.engine.read.spirv.refusal import Refusal

READ_ONLY = SHADER_IN | UNIFORM | UBO | PUSH_CONST | CONSTANT


def signed(value: Instr, lane: int = 0) -> int:
    return integers.signed(value.values[lane], value.bits)


def lowest_bit(number: int) -> int:
    """The largest power of two that divides the number."""
    return number & -number


def type_of(deref: Instr) -> Type:
    assert deref.type is not None
    return deref.type


def of_variable(builder: Builder, variable: Variable, shape: tuple[int, int]) -> Instr:
    indices: dict[str, Index] = {"modes": variable.mode}
    return builder.emit(Instr(Kind.DEREF, "deref_var", [], *shape, indices, type=variable.type, var=variable))


def cast(
    builder: Builder, pointer: Instr, modes: int, type_: Type, stride: int = 0, alignment: int = 0
) -> Instr:
    indices: dict[str, Index] = {
        "modes": modes,
        "ptr_stride": stride,
        "align_mul": alignment,
        "align_offset": 0,
    }
    return _derive(builder, "deref_cast", [pointer], type_, indices)


def aligned(builder: Builder, deref: Instr, alignment: int) -> Instr:
    if alignment & (alignment - 1):
        raise Refusal(f"the alignment {alignment} is not a power of two")
    return cast(builder, deref, deref.number("modes"), type_of(deref), 0, alignment) if alignment else deref


def part(builder: Builder, parent: Instr, index: Instr) -> Instr:
    """A field, element, column or component."""
    whole = type_of(parent)
    if isinstance(whole, Struct) and index.kind is Kind.CONST and index.values[0] < len(whole.fields):
        field = index.values[0]
        return _derive(builder, "deref_struct", [parent], whole.fields[field].type, {"field": field})
    element = element_of(whole)
    if element is None:
        raise Refusal("an index does not fit the type that it is applied to")
    srcs = [parent, _index(builder, index)]
    return _derive(builder, "deref_array", srcs, element, {"in_bounds": 0})


def step(builder: Builder, deref: Instr, index: Instr, stride: int) -> Instr:
    """Pointer arithmetic."""
    parent = cast(builder, deref, deref.number("modes"), type_of(deref), stride)
    srcs = [parent, _index(builder, index)]
    return _derive(builder, "deref_ptr_as_array", srcs, type_of(deref), {"in_bounds": 0})


def _index(builder: Builder, index: Instr) -> Instr:
    if index.bits == 1 or index.components > 1:
        raise Refusal("an index must be an integer")
    return builder.resize(index, max(index.bits, 32), signed=True)


def _derive(builder: Builder, op: str, srcs: list[Instr], type_: Type, indices: dict[str, Index]) -> Instr:
    indices = {"modes": srcs[0].number("modes"), **indices}
    return builder.emit(Instr(Kind.DEREF, op, srcs, srcs[0].bits, srcs[0].components, indices, type=type_))


def displacement(deref: Instr) -> tuple[int, int]:
    """The constant bytes from the deref's parent to it, and the stride of its index if that varies."""
    if deref.op == "deref_cast":
        return 0, 0
    whole = type_of(deref.srcs[0])
    if isinstance(whole, Struct) and deref.op == "deref_struct":
        return whole.fields[deref.number("field")].offset or 0, 0
    stride = stride_of(whole) if deref.op == "deref_array" else deref.srcs[0].number("ptr_stride")
    return (signed(deref.srcs[1]) * stride, 0) if deref.srcs[1].kind is Kind.CONST else (0, stride)


def known_alignment(builder: Builder, deref: Instr) -> Alignment:
    return builder.deref_alignments.get(deref, Alignment())

"""Derefs: building them, and what a chain of them says about a type and an address."""

from __future__ import annotations

import math
from collections.abc import Iterator

from nirsat.engine.ir import integers
from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Index, Instr, Kind, Variable
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.types import Struct, Type, element_of, stride_of

_MAX_CHAIN = 32  # of derefs followed in search of a variable or an alignment


def derived_type(deref: Instr) -> Type | None:
    """What a deref points to, going by its variable or parent. None if it cannot apply to them."""
    if deref.op in ("deref_var", "deref_cast"):
        return deref.var.type if deref.var else deref.type
    parent = deref.srcs[0].type
    if parent is None or deref.op == "deref_ptr_as_array":
        return parent
    if deref.op != "deref_struct":
        return element_of(parent)
    fields = parent.fields if isinstance(parent, Struct) else ()
    position = deref.number("field")
    return fields[position].type if 0 <= position < len(fields) else None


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
    if isinstance(whole := deref.srcs[0].type, Struct) and deref.op == "deref_struct":
        return whole.fields[deref.number("field")].offset or 0, 0
    index, first = deref.srcs[-1], deref
    while first.op == "deref_ptr_as_array":
        first = first.srcs[0]
    stride = first.number("ptr_stride") if first.op == "deref_cast" else stride_of(type_of(first.srcs[0]))
    return (signed(index) * stride, 0) if index.kind is Kind.CONST else (0, stride)


def ancestry(deref: Instr) -> Iterator[tuple[Instr, int, int]]:
    """The deref and those above it. It lies `offset`, plus some multiple of `stride`, past each."""
    offset = stride = 0
    for _ in range(_MAX_CHAIN):
        yield deref, offset, stride
        if not deref.srcs or not is_inside(deref):
            return
        bytes_, varying = displacement(deref)
        deref, offset, stride = deref.srcs[0], offset + bytes_, math.gcd(stride, varying)


def chain_of(deref: Instr) -> list[Instr]:
    """From its variable, or the cast of a value, down to the deref itself."""
    chain = [deref]
    while chain[-1].srcs and chain[-1].srcs[0].kind is Kind.DEREF:
        chain.append(chain[-1].srcs[0])
    return chain[::-1]


def is_inside(deref: Instr) -> bool:
    """Whether it is a deref that stays in its parent's memory. Into another, a cast only carries the bits."""
    if deref.kind is not Kind.DEREF or deref.srcs[0].kind is not Kind.DEREF:
        return False
    return bool(deref.number("modes") & deref.srcs[0].number("modes"))


def known_alignment(deref: Instr) -> tuple[int, int]:
    """A power of two, and how far the address lies past a multiple of it."""
    for above, offset, stride in ancestry(deref):
        if mul := above.var.alignment if above.var else above.number("align_mul"):
            mul = math.gcd(mul, stride)
            return mul, (offset + above.number("align_offset")) % mul
    return 1, 0

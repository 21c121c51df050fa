"""The operations that make or take a deref, whether it points into memory, at stage I/O or at a resource."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.interpreter.derefs import indexed
from nirsat.engine.ir.derefs import type_of
from nirsat.engine.ir.flags import IMAGE, TEMP
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.types import Matrix, Opaque, Struct, Vector, length_of, without_arrays
from nirsat.engine.smt.formulas import Formula, lift
from nirsat.engine.smt.logic import every, negated, some
from nirsat.engine.whole import pointers, resources, slots
from nirsat.engine.whole.call import Call, CodecOf, Deref, Operand, as_value
from nirsat.engine.whole.pointers import Pointer
from nirsat.engine.whole.resources import Resource
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.slots import Slot
from nirsat.engine.whole.values import NOTHING, Lane, Value, value_of

_MOST_COPIED = 1024  # bytes of one memcpy
_STEPS_PER_PART = 1_000  # of a copy


def of_variable(run: Run, codec_of: CodecOf, instr: Instr) -> Deref:
    variable = instr.var
    assert variable is not None
    if codec := codec_of(variable.mode, variable.type):
        return pointers.of_variable(run, codec, variable)
    if variable.mode & IMAGE or isinstance(without_arrays(variable.type), Opaque):
        return resources.of_variable(run, variable)
    return slots.of_variable(variable)


def cast(run: Run, codec_of: CodecOf, instr: Instr, source: Operand) -> Deref:
    modes, type_ = instr.number("modes"), type_of(instr)
    multiple, stride = instr.number("align_mul"), instr.number("ptr_stride")
    if isinstance(source, Slot | Resource):
        return replace(source, type=type_)
    if (codec := codec_of(modes, type_)) is None:
        return Resource(None, type_, run.used(as_value(run, source))[0])
    if isinstance(source, Pointer) and source.modes & modes:
        pointer = replace(source, codec=codec, type=type_, stride=stride)
    else:
        is_aligned = isinstance(source, Pointer) and source.states_alignment
        bits = as_value(run, source)
        wrapped = some(*(lane.has_wrapped for lane in bits.lanes))
        pointer = Pointer(codec, type_, bits.numbers, stride=stride, states_alignment=is_aligned)
        pointer = replace(pointer, is_sound=negated(wrapped), has_wrapped=wrapped)
    if isinstance(source, Value) and isinstance(type_, Vector | Matrix | Struct):
        multiple = multiple or type_.alignment
    return pointers.with_alignment(pointer, multiple, instr.number("align_offset")) if multiple else pointer


def on_deref(call: Call, deref: Deref) -> Operand:
    run, (_, *rest), access = call.run, call.operands, call.number("access")
    match call.op, deref, rest:
        case "deref_struct", _, _:
            return _field(deref, call.number("field"))
        case "deref_array", _, [Value(bits, (index,))]:
            return _by(index, _element(run, deref, index.number, bits, bool(call.number("in_bounds"))))
        case "deref_ptr_as_array", Pointer(), [Value(bits, (index,))]:
            return _by(index, pointers.neighbour(deref, index.number, bits))
        case "load_deref", _, _:
            return _load(run, deref, call.bits, call.components, access)
        case "store_deref", Pointer() | Slot(), [Value() as value]:
            return _store(run, deref, value, call.number("wrmask"), access)
        case "copy_deref", Pointer() | Slot(), [Pointer() | Slot() as source]:
            return _copy(call, deref, source)
        case "memcpy_deref", Pointer(), [Pointer() as source, _]:
            return _memcpy(call, deref, source)
        case "deref_atomic" | "deref_atomic_swap", Pointer(), _ if call.components == 1:
            return pointers.update(
                run, deref, call.bits, str(call.indices["atomic_op"]), call.lanes_from(1), access
            )
        case "deref_mode_is", Pointer(), _:
            return value_of(1, [pointers.mode_is(run, deref, call.number("mem_modes"))])
        case "deref_buffer_array_length", Pointer(), _:
            return value_of(32, [pointers.array_length(deref)])
        case "addr", _, _:
            return call.value(0)
        case "flat_index", Resource(), _:
            return value_of(32, [deref.flat_index])
        case name, Slot(), _ if name.startswith("interp_deref_"):
            place = name.removeprefix("interp_deref_").replace("at_centroid", "centroid")
            return slots.load(run, deref, call.bits, call.components, place, call.lanes_from(1))
        case name, Pointer(), _ if name.startswith(
            "interp_deref_"
        ):  # only an input has anything to interpolate
            return _load(run, deref, call.bits, call.components, 0)
    raise run.unmodelled(call.op)


def _by(index: Lane, deref: Deref) -> Deref:
    """An index that broke its promise not to wrap does no harm until the deref is used."""
    if isinstance(deref, Pointer):
        deref = replace(deref, has_wrapped=some(deref.has_wrapped, index.has_wrapped))
    return replace(deref, is_sound=every(deref.is_sound, negated(index.has_wrapped)))


def _field(parent: Deref, position: int) -> Deref:
    whole = parent.type
    assert isinstance(whole, Struct)
    if isinstance(parent, Pointer):
        return pointers.field(parent, whole.fields[position].type, whole.fields[position].offset or 0)
    if isinstance(parent, Slot):
        return slots.field(parent, whole, position)
    return resources.field(parent, whole, position)


def _element(run: Run, parent: Deref, index: Formula, bits: int, in_bounds: bool = False) -> Deref:
    type_ = indexed(parent.type)
    if isinstance(parent, Pointer):
        return pointers.element(run, parent, type_, index, bits, in_bounds)
    if isinstance(parent, Slot):
        return slots.element(run, parent, type_, index, bits)
    return resources.element(parent, type_, index, bits)


def _load(run: Run, deref: Deref, bits: int, count: int, access: int) -> Value:
    if isinstance(deref, Resource):
        return value_of(bits, [resources.number_of(run, deref), *[0] * (count - 1)])
    if isinstance(deref, Slot):
        return slots.load(run, deref, bits, count)
    return pointers.load(run, deref, bits, count, access)


def _store(run: Run, deref: Deref, value: Value, wrmask: int, access: int) -> Value:
    if isinstance(deref, Pointer):
        is_hidden = run.is_source and deref.modes & TEMP  # A need never look at it again
        return pointers.store(
            run, deref, value.bits, run.used(value, 0 if is_hidden else wrmask), wrmask, access
        )
    assert isinstance(deref, Slot)
    run.require(deref.is_sound, "index out of bounds")
    slots.write(run, deref.variable.mode, deref.arrayed, deref.cell, value, wrmask)
    return NOTHING


def _copy(call: Call, to: Deref, source: Deref) -> Value:
    run, type_ = call.run, to.type
    if isinstance(type_, Vector):
        value = _load(run, source, type_.bits, type_.components, call.number("src_access"))
        return _store(run, to, value, mask(type_.components), call.number("dst_access"))
    for k in range(length_of(type_)):
        run.facts.spend(_STEPS_PER_PART)
        _copy(
            call,
            *(
                _field(x, k) if isinstance(type_, Struct) else _element(run, x, lift(k), 32)
                for x in (to, source)
            ),
        )
    return NOTHING


def _memcpy(call: Call, to: Pointer, source: Pointer) -> Value:
    """Only A's, since B would have to show that the two sides do not overlap."""
    size, byte = call.scalar(2).value, Vector("uint", 8)
    if size is None or size > _MOST_COPIED or not call.run.is_source:
        raise call.run.unmodelled("this memcpy_deref")
    value = _load(call.run, replace(source, type=byte), 8, size, call.number("src_access"))
    return _store(call.run, replace(to, type=byte), value, mask(size), call.number("dst_access"))

"""What each built-in operation does: one that no rule file gives a meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol, TypeAlias

from nirsat.engine.interpreter.alu import LANEWISE
from nirsat.engine.ir import flags
from nirsat.engine.ir.flags import ORDERED
from nirsat.engine.ir.ops import AS_OPERAND, COUNTS, OPEN_UNLESS, Op
from nirsat.engine.prove import accesses, descriptors, opaque, placed, slots
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import WORD, Case, Unsupported, Vector, name, vector_of
from nirsat.engine.prove.chains import STARTS
from nirsat.engine.prove.copies import assume_alike, parts_of
from nirsat.engine.prove.derefs import Deref, Formats
from nirsat.engine.prove.gathering import GATHERED, gathered_atomic
from nirsat.engine.prove.latitude import moved, where_defined
from nirsat.engine.prove.lookup import is_modelled
from nirsat.engine.prove.memory import Access, Trace
from nirsat.engine.prove.others import Subgroup
from nirsat.engine.prove.pointers import Codec, lies_in, memory_of
from nirsat.engine.prove.subgroups import COLLECTIVES
from nirsat.engine.prove.system import SYSTEM_VALUES
from nirsat.engine.prove.textures import Textures
from nirsat.engine.smt import alu
from nirsat.engine.smt.formulas import FALSE, Formula, lift, wrap
from nirsat.engine.smt.logic import differs, equal, every, negated, select, some


class World(Formats, placed.Places, Protocol):
    ops: dict[str, Op]
    left: Trace
    textures: Textures
    derefs_are_opaque: bool
    splits_copies: bool  # the rule is about copy_deref itself

    @property
    def subgroup(self) -> Subgroup: ...

    def has_address(self, modes: Formula) -> bool: ...

    def descriptor_codec(self, call: Call) -> Codec | None: ...


Handler: TypeAlias = Callable[[World, Trace, Call], Vector | None]
Locator: TypeAlias = Callable[[Trace, Call, Formula, Formula], Access]  # also takes the width and count


_BLENDS = ("interp_deref_at_centroid", "interp_deref_at_sample", "interp_deref_at_offset")
_INTERPOLATIONS = (*_BLENDS, "interp_deref_at_vertex")
# All that matters of these is that each runs, in its order and on the same operands.
_OUTLINED = (
    "read_counter",
    "update_counter",
    "print_argument",
    "print_formatted",
    "set_vertex_and_primitive_count",
)
_WITH_HELPERS = ("ddx", "ddy", "quad_")  # a helper invocation must take part in these
_THROUGH_DEREFS = {"load_deref", "store_deref", "deref_atomic", "deref_atomic_swap", *_INTERPOLATIONS}


def run_builtin(world: World, trace: Trace, call: Call) -> Vector | None:
    op = call.op.name
    if op in _BLENDS and trace.case.concrete(call.deref().modes) != flags.SHADER_IN:
        op = "load_deref"  # only an input has anything to interpolate
        call = Call(world.ops[op], {"src0": call.deref()}, {"access": FALSE}, call.shape, call.caller)
    if world.derefs_are_opaque and op in _THROUGH_DEREFS:
        return opaque.through_any_deref(trace, call)
    if is_modelled(call.op):
        return world.textures.run(trace, call)
    if op in _FUNCTIONS:
        return _FUNCTIONS[op](trace.case, call)
    if op in _HANDLERS:
        return _HANDLERS[op](world, trace, call)
    if op in COLLECTIVES:
        if not op.startswith(_WITH_HELPERS) and any(event.op == "demote" for event in trace.events):
            raise Unsupported(f"the device chooses whether a demoted invocation takes part in {op}")
        return COLLECTIVES[op](world.subgroup, trace, call)
    if op in LANEWISE:
        return _lanewise(trace.case, call)
    if op in alu.HORIZONTAL:
        bits, lanes = trace.case.concrete(call.vectors()[0].bits), map(trace.case.all_lanes, call.numbers())
        return vector_of(call.result[0], *alu.HORIZONTAL[op](bits, *lanes))
    if op in SYSTEM_VALUES:
        bits = trace.case.concrete(call.result[0])
        return vector_of(bits, *(wrap(lane, bits) for lane in SYSTEM_VALUES[op](trace.case)))
    if call.op.place.source.shipped and "image_dim" in call.indices:
        return opaque.image_access(trace, call)
    if op not in STARTS.values():  # chains.py says where variables lie from these
        (trace.outlined if op in _OUTLINED else trace.meaningless).add(op)
    return opaque.any_operation(trace, call)


def _lanewise(case: Case, call: Call) -> Vector:
    op, operands = call.op.name, call.numbers()
    if op == "bcsel":
        return moved(lambda *given: Vector(*call.result, lambda k: select(*(v[k] for v in given))), *operands)
    bits, result_bits = case.concrete(operands[0].bits), case.concrete(call.result[0])

    def lanes(k: Formula) -> list[Formula]:
        return [operand[k] for operand in operands]

    result = Vector(*call.result, lambda k: alu.lane(op, bits, result_bits, *lanes(k)))
    if op not in alu.DOMAINS:
        return result
    # What a meaning leaves open may depend on all that its operation takes.
    user = call.caller if op == OPEN_UNLESS and call.caller else call

    def key(k: Formula) -> list[Formula]:
        if user.op.lanewise:
            return [operand[k] for operand in user.vectors()]
        return [k, *(lane for operand in user.vectors() for lane in case.all_lanes(operand))]

    return where_defined(user.op.name, result, lambda k: alu.DOMAINS[op](bits, *lanes(k)), key)


def _through_deref(world: World, trace: Trace, call: Call, bits: Formula, count: Formula) -> Access:
    locate = accesses.deref_access if world.has_address(call.deref().modes) else slots.deref_slot
    return locate(trace, call, bits, count)


def _load_deref(world: World, trace: Trace, call: Call) -> Vector | None:
    if world.has_address(call.deref().modes):
        return trace.read(accesses.deref_access(trace, call, *call.result))
    return slots.load_through_deref(world, trace, call)


def _store(world: World, trace: Trace, access: Access, value: Vector, mask: Formula) -> None:
    accesses.require_fitting_mask(trace, access, mask)
    placed.write(world, trace, access, value, mask)


def _store_deref(world: World, trace: Trace, call: Call) -> None:
    value, deref = call.value("value"), call.deref()
    access = _through_deref(world, trace, call, value.bits, value.count)
    true = accesses.true_in(deref) if world.has_address(deref.modes) else lift(WORD)
    _store(world, trace, access, accesses.stored_booleans(value, true), call.indices["wrmask"])


def _copy_deref(world: World, trace: Trace, call: Call) -> None:
    is_split = world.splits_copies and call.caller is None
    whole = call.deref(0), call.deref(1)
    if is_split and trace.is_left:
        assume_alike(*whole)
    if whole[0] is whole[1] and not trace.case.decide(
        (call.indices["dst_access"] | call.indices["src_access"]) & ORDERED
    ):
        return
    for to, source in parts_of(*whole) if is_split else [whole]:
        is_vector = is_split and type(source) is Deref and trace.case.decide(source.of_type("components"))
        if not is_vector:
            trace.happen(call.op.name, {"dst": to.identity, "src": source.identity, **call.indices})
            continue
        shape = source.of_type("bits"), source.of_type("components")
        load = Call(world.ops["load_deref"], {"src0": source}, {"access": call.indices["src_access"]}, shape)
        value = run_builtin(world, trace, load)
        assert value is not None
        indices = {"wrmask": (lift(1) << shape[1]) - 1, "access": call.indices["dst_access"]}
        run_builtin(world, trace, Call(world.ops["store_deref"], {"src0": to, "value": value}, indices, None))


def _write(locate: Locator) -> Handler:
    def run(world: World, trace: Trace, call: Call) -> None:
        value = call.value("value")
        _store(world, trace, locate(trace, call, value.bits, value.count), value, call.indices["wrmask"])

    return run


def _read(locate: Locator) -> Handler:
    return lambda world, trace, call: placed.read(world, trace, locate(trace, call, *call.result))


def _atomic(locate: Locator) -> Handler:
    def run(world: World, trace: Trace, call: Call) -> Vector:
        access = locate(trace, call, *call.result)
        if trace.is_left and GATHERED in trace.case.choices:
            return gathered_atomic(world.subgroup, trace, call, access, world.ops)
        return accesses.atomic(trace, call, access)

    return run


def _interpolated_input(world: World, trace: Trace, call: Call) -> Vector:
    access = slots.lowered_slot(trace, call, *call.result)
    return slots.interpolated(access, trace.read(access), trace.case.all_lanes(call.value("barycentric")))


def _binding_of(resource: Deref) -> Formula:
    return wrap(resource.flat_index + resource.of_var("binding"), 32)


def _pointer(world: World, trace: Trace, call: Call) -> Vector:
    deref, case = call.deref(), trace.case
    is_loose_uniform = deref.modes.value == flags.UNIFORM and not world.known_codec(deref.modes)
    if is_loose_uniform and case.decide(deref.of_type("is_opaque")):
        trace.require("a texture's index is one number", equal(call.result[1], 1))
        index = wrap(_binding_of(deref), case.concrete(call.result[0]))
        return Vector(*call.result, lambda k: index)
    pointer = deref.pointer if call.op.name == "addr" else deref.origin
    bits, count = call.result
    fits = every(equal(bits, pointer.bits), equal(count, pointer.count))
    trace.require(
        f"{call.op.name} is taken at a shape that the pointer does not have", fits, ("pointer", pointer)
    )
    return Vector(bits, count, lambda k: wrap(pointer[k], bits.high))


def _buffer_size(world: World, trace: Trace, call: Call) -> Vector:
    memory = flags.SSBO if call.op.name == "get_ssbo_size" else flags.UBO
    return vector_of(32, accesses.buffer_size(trace, call, memory, trace.case.joined(call.value("index"))))


def _launch(world: World, trace: Trace, call: Call) -> None:
    payload = call.deref(1)
    place = {"base": payload.place_in_memory, "range": payload.of_type("size")}
    trace.require("the payload must be in task_payload", equal(payload.modes, flags.TASK_PAYLOAD))
    trace.happen("launch_mesh_workgroups", {"groups": call.value("groups"), **place}, is_convergent=True)


def _discard(world: World, trace: Trace, call: Call) -> None:
    outer, condition = trace.path, every(*(vector[0] for vector in call.vectors()))
    action = call.op.name.removesuffix("_if")
    is_repeat = some(*(event.happens for event in trace.events if event.op == "demote" == action))
    trace.path = every(outer, condition, negated(is_repeat))
    trace.happen(action, {})
    trace.path = outer
    if action == "terminate":
        trace.end(condition)


def _event(world: World, trace: Trace, call: Call) -> Vector | None:
    return opaque.any_operation(trace, call)


def _barrier(world: World, trace: Trace, call: Call) -> None:
    """One that waits for nobody and orders nothing is no event, and to order more is harmless."""
    outer, indices = trace.path, call.indices
    waits, orders = (differs(indices[f"{scope}_scope"], name("NONE")) for scope in ("execution", "memory"))
    theirs = [event for event in world.left.events if event.op == "barrier"]
    is_kept = trace.is_left or (trace.is_group and any(event.operands == indices for event in theirs))
    is_needed = is_kept or some(*(event.happens for event in theirs))
    trace.path = every(outer, some(waits, every(orders, indices["mem_modes"], is_needed)))
    opaque.any_operation(trace, call)
    trace.path = outer


def _descriptor(world: World, trace: Trace, call: Call) -> Vector:
    return descriptors.descriptor(trace.case, call, world.descriptor_codec(call))


def _addr_mode_is(case: Case, call: Call) -> Vector:
    return vector_of(1, some(lies_in(case, call.value("address")) & memory_of(call.indices["mem_modes"])))


def _lane(case: Case, call: Call) -> Vector:
    return moved(
        lambda whole: Vector(*call.result, lambda k: whole[call.indices["component"]]), *call.vectors()
    )


def _vector(case: Case, call: Call) -> Vector:
    return moved(lambda *lanes: vector_of(call.result[0], *(lane[0] for lane in lanes)), *call.vectors())


# These touch no memory, and are defined for all operands.
_FUNCTIONS: dict[str, Callable[[Case, Call], Vector]] = {
    "lane": _lane,
    **{f"vec{count}": _vector for count in COUNTS[1:]},
    "io_offset": lambda case, call: vector_of(32, wrap(call.deref().slot, 32)),
    "io_arrayed": lambda case, call: vector_of(32, call.deref().arrayed),
    "flat_index": lambda case, call: vector_of(32, call.deref().flat_index),
    AS_OPERAND: lambda case, call: vector_of(32, _binding_of(call.deref())),
    "addr_mode_is": _addr_mode_is,
    **{
        f"load_barycentric_{at}": slots.load_barycentric
        for at in ("pixel", "centroid", "sample", "at_sample", "at_offset")
    },
    "vulkan_resource_index": descriptors.resource_index,
    "vulkan_resource_reindex": descriptors.resource_reindex,
}

_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(("addr", "origin"), _pointer),
    **dict.fromkeys(("load_deref", *_INTERPOLATIONS), _load_deref),
    "store_deref": _store_deref,
    "copy_deref": _copy_deref,
    **dict.fromkeys(("deref_atomic", "deref_atomic_swap"), _atomic(accesses.deref_access)),
    "deref_buffer_array_length": lambda world, trace, call: accesses.array_length(trace, call),
    "deref_mode_is": lambda world, trace, call: accesses.mode_is(trace, call),
    **dict.fromkeys(("get_ssbo_size", "get_ubo_size"), _buffer_size),
    "read": _read(accesses.lowered_access),
    "write": _write(accesses.lowered_access),
    **dict.fromkeys(("atomic", "atomic_swap"), _atomic(accesses.lowered_access)),
    **dict.fromkeys(("read_slot", "load_uniform"), _read(slots.lowered_slot)),
    "write_slot": _write(slots.lowered_slot),
    "load_interpolated_input": _interpolated_input,
    "barrier": _barrier,
    "load_vulkan_descriptor": _descriptor,
    "launch_mesh_workgroups_with_payload_deref": _launch,
    **dict.fromkeys(("terminate", "terminate_if", "demote", "demote_if"), _discard),
    **dict.fromkeys(("launch_mesh_workgroups", "emit_vertex", "end_primitive"), _event),
    **dict.fromkeys(("emit_vertex_with_counter", "end_primitive_with_counter"), _event),
}

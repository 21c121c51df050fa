"""Stage inputs, outputs and loose uniforms: cells of 32 bits, four to a slot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from nirsat.engine.ir import flags
from nirsat.engine.prove import placed
from nirsat.engine.prove.accesses import require_fitting_type
from nirsat.engine.prove.attributes import MAX_SLOTS, attribute, unit_of
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import WORD, Case, Vector, name, vector_of
from nirsat.engine.prove.chains import ElementDeref
from nirsat.engine.prove.memory import HARMLESS, HAS_ACCESS, NEVER_CHANGES, Access, Slot, Spot, Trace
from nirsat.engine.smt import alu
from nirsat.engine.smt.arithmetic import maximum
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown
from nirsat.engine.smt.logic import at_most, differs, equal, every, implies, less, negated, select, some

_SECOND_SOURCE = 4 * MAX_SLOTS  # the slots from a fragment output to its dual-source twin
_UNIFORMS = flags.UNIFORM | flags.SHADER_IN  # a memory of their own, apart from a kernel's arguments
_KINDS_OF_VARIABLE = {
    **dict.fromkeys(
        ("load_input", "load_interpolated_input", "load_input_vertex", "load_output", "store_output"), "plain"
    ),
    **dict.fromkeys(("load_per_vertex_input", "load_per_vertex_output", "store_per_vertex_output"), "plain"),
    **dict.fromkeys(
        ("load_per_primitive_input", "load_per_primitive_output", "store_per_primitive_output"),
        "per_primitive",
    ),
    **dict.fromkeys(("load_per_view_output", "store_per_view_output"), "per_view"),
}


def slot_access(at: Slot, bits: Formula, count: Formula, labels: Mapping[str, Formula]) -> Access:
    def locate(lane: Formula, enabled: Formula) -> Spot:
        address = 16 * at.slot + 4 * at.component + lane * maximum(unit_of(bits), 4)
        return Spot(at.memory, at.arrayed, address, at.present)

    def stream(lane: Formula) -> dict[str, Formula]:
        return {"stream": labels["gs_streams"] >> 2 * lane & 3} if "gs_streams" in labels else {}

    kept = {label: value for label, value in labels.items() if label != "gs_streams"}
    return Access(bits, count, locate, {**kept, HARMLESS: TRUE}, is_aligned=True, lane_labels=stream, slot=at)


def _slots_past(component: Formula, bits: Formula, count: Formula) -> Formula:
    """From an access's first slot to its last."""
    return component + select(equal(bits, 64), 2 * count, count) - 1 >> 2


def lowered_slot(trace: Trace, call: Call, bits: Formula, count: Formula) -> Access:
    """Of `read_slot`, `write_slot`, `load_interpolated_input` or `load_uniform`."""
    indices, offset, written = call.indices, call.value("offset")[0], call.written
    labels = call.labels() | {HAS_ACCESS: FALSE}
    if {"base", "location"} <= written.indices.keys():
        labels["base less the location"] = written.indices["base"] - written.indices["location"]
    for index in ("dest_type", "src_type", "gs_streams", "xfb", "io_flags"):
        if index in written.indices:
            labels["type" if index.endswith("type") else index] = written.indices[index]
    if stage_io := next((use.op for use in call.chain() if use.op.name in _KINDS_OF_VARIABLE), None):
        labels["kind of variable"] = name(_KINDS_OF_VARIABLE[stage_io.name])
        labels["use of an arrayed index"] = lift(
            any(o.name in ("arrayed", "vertex") for o in stage_io.operands)
        )
    end = indices["range" if call.op.name == "load_uniform" else "slots"]
    trace.require(
        "the right side's slot may lie past those that it states", less(offset, end), ("offset", offset)
    )
    if call.op.name == "load_uniform":
        return slot_access(Slot(lift(_UNIFORMS), FALSE, indices["base"] + offset, FALSE), bits, count, labels)
    component = indices["component"]
    trace.require(
        "a component is 0 to 3", every(at_most(0, component), less(component, 4)), ("component", component)
    )
    last = offset + _slots_past(component, bits, count)
    trace.require("the right side's last cell may lie past the slots that it states", less(last, end))
    memory = indices.get("memory", lift(flags.SHADER_OUT if "value" in call.operands else flags.SHADER_IN))
    if trace.is_left:
        labels[NEVER_CHANGES] = some(labels[NEVER_CHANGES], equal(memory, flags.SHADER_IN))
    if "value" not in call.operands and "dual_src" in indices:
        is_fragment = equal(attribute(trace.case, "shader.stage"), name("FRAGMENT"))
        trace.given(implies(indices["dual_src"], every(is_fragment, equal(memory, flags.SHADER_OUT))))
    arrayed = call.value("arrayed")[0] if "arrayed" in call.operands else FALSE
    slot = indices["location"] + offset + indices.get("dual_src", FALSE) * _SECOND_SOURCE
    return slot_access(
        Slot(memory, arrayed, slot, component, offset=offset, offsets=end), bits, count, labels
    )


def deref_slot(trace: Trace, call: Call, bits: Formula, count: Formula) -> Access:
    case, deref = trace.case, call.deref()
    modes, is_arrayed = case.concrete(deref.modes), deref.of_var("arrayed")
    stage = attribute(case, "shader.stage")
    is_store, present = "value" in call.operands, negated(deref.absent)
    require_fitting_type(trace, deref, bits, count, or_opaque=modes == flags.UNIFORM)
    trace.require("the right side indexes past the end of an array", implies(present, deref.inside))
    trace.require("only an output can be stored to", lift(modes == flags.SHADER_OUT or not is_store))
    trace.given(at_most(count, 4))
    offset, component = deref.cell
    last = offset + _slots_past(component, bits, count)
    trace.given(implies(present, every(at_most(0, offset), less(last, deref.of_var("slots")))))
    is_second = deref.of_var("dual_src")
    is_per_view, is_per_primitive = deref.of_var("per_view"), deref.of_var("per_primitive")
    case.assume(
        implies(
            is_second, every(modes == flags.SHADER_OUT, equal(stage, name("FRAGMENT")), negated(is_arrayed))
        ),
        implies(is_per_view, every(modes == flags.SHADER_OUT, is_arrayed)),
        implies(is_per_primitive, equal(is_arrayed, modes == flags.SHADER_OUT)),
    )
    if "vertex" in call.operands:
        trace.require("the right side reads a per-primitive input at a vertex", negated(is_per_primitive))
    labels = call.labels() | {
        NEVER_CHANGES: lift(modes != flags.SHADER_OUT),
        "base less the location": deref.of_var("driver_location") - deref.of_var("location"),
        "type": deref.of_type("alu_type"),
        "kind of variable": select(
            is_per_view, name("per_view"), select(is_per_primitive, name("per_primitive"), name("plain"))
        ),
        "use of an arrayed index": some(is_arrayed, "vertex" in call.operands),
    }
    if is_store:
        labels["stream"] = deref.of_var("stream")
    if modes == flags.UNIFORM:
        case.assume(
            negated(is_arrayed), equal(deref.of_var("component"), 0), negated(deref.of_var("compact"))
        )
        at = Slot(lift(_UNIFORMS), FALSE, deref.of_var("driver_location") + offset, component, present)
        return slot_access(at, bits, count, labels)
    arrayed = call.value("vertex")[0] if "vertex" in call.operands else select(is_arrayed, deref.arrayed, 0)
    slot = deref.of_var("location") + offset + is_second * _SECOND_SOURCE
    return slot_access(Slot(deref.modes, arrayed, slot, component, present), bits, count, labels)


def barycentric(kind: Formula, mode: Formula, *operands: Formula) -> list[Formula]:
    mode = select(equal(mode, name("INTERP_MODE_NONE")), name("INTERP_MODE_SMOOTH"), mode)
    kind = select(every(equal(kind, name("at_offset")), *map(negated, operands)), name("pixel"), kind)
    return [unknown("?barycentric", 0, WORD, k, kind, mode, *[*operands, FALSE, FALSE][:2]) for k in range(2)]


def interpolated(access: Access, value: Vector, weights: list[Formula], applies: Formula = TRUE) -> Vector:
    """Any function of the cell and the weights."""

    def lane(k: Formula) -> Formula:
        blend = unknown(
            "?interpolated", 0, (1 << value.bits.high) - 1, access.locate(k, FALSE).address, *weights
        )
        return select(applies, blend, value[k])

    return Vector(value.bits, value.count, lane)


def load_through_deref(world: placed.Places, trace: Trace, call: Call) -> Vector:
    """Of `load_deref` or an `interp_deref_at_*`."""
    case, deref = trace.case, call.deref()
    if trace.is_left and isinstance(deref, ElementDeref) and deref.parent.of_type("components").low > 1:
        return _load_component(world, trace, call, deref)
    access = deref_slot(trace, call, *call.result)
    value = placed.read(world, trace, access)
    if case.concrete(deref.modes) != flags.SHADER_IN or "vertex" in call.operands:
        return value
    mode = deref.of_var("interpolation")
    applies = every(
        equal(attribute(case, "shader.stage"), name("FRAGMENT")),
        *(differs(mode, name(f"INTERP_MODE_{flat}")) for flat in ("FLAT", "EXPLICIT")),
        *(negated(other) for other in (deref.of_var("per_primitive"), deref.of_var("arrayed"), deref.absent)),
    )
    case.assume(implies(applies, differs(deref.of_type("bits"), 1)))  # a boolean is always flat
    return interpolated(
        access, value, barycentric(_sampled_at(call), mode, *_operand_lanes(case, call)), applies
    )


def _load_component(world: placed.Places, trace: Trace, call: Call, deref: ElementDeref) -> Vector:
    """A component of a vector is that lane of the whole. Said so, it spares the solver the addresses."""
    bits, count = call.result
    require_fitting_type(trace, deref, bits, count)
    trace.given(some(deref.absent, deref.inside))
    operands = {**call.operands, next(iter(call.operands)): deref.parent}
    shape = bits, deref.parent.of_type("components")
    whole = load_through_deref(world, trace, replace(call, operands=operands, shape=shape))
    lanes = vector_of(bits, *trace.case.all_lanes(whole))
    return Vector(bits, count, lambda k: select(deref.absent, 0, lanes[deref.unsigned]))


def _sampled_at(call: Call) -> Formula:
    if call.op.name == "load_deref":
        rest = select(call.deref().of_var("centroid"), name("centroid"), name("pixel"))
        return select(call.deref().of_var("sample"), name("sample"), rest)
    kind = call.op.name.removeprefix("interp_deref_")
    return name("centroid" if kind == "at_centroid" else kind)


def _operand_lanes(case: Case, call: Call) -> list[Formula]:
    """A sample's number, or an offset as floats of 32 bits."""
    lanes = []
    for operand, vector in zip(call.op.operands, call.operands.values(), strict=True):
        if isinstance(vector, Vector):
            bits = case.concrete(vector.bits)
            is_converted = operand.shape.is_float and bits != 32
            numbers = case.all_lanes(vector.as_numbers if operand.shape.is_float else vector)
            lanes += [alu.lane("f2f32", bits, 32, x) if is_converted else x for x in numbers]
    return lanes


def load_barycentric(case: Case, call: Call) -> Vector:
    kind = name(call.op.name.removeprefix("load_barycentric_"))
    return vector_of(32, *barycentric(kind, call.indices["interp_mode"], *_operand_lanes(case, call)))

"""Operations that are known only by their name, operands and indices."""

from __future__ import annotations

from itertools import chain

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import COUNTS, Effect
from nirsat.engine.prove import accesses
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import Vector, name, vector_of
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.memory import NEVER_CHANGES, Event, Trace
from nirsat.engine.prove.others import is_same_for_all
from nirsat.engine.smt.arithmetic import maximum, minimum
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, Unknown, lift, total, unknown, wrap
from nirsat.engine.smt.logic import differs, equal, every, implies, less, negated, select, some

STAGE_IO = flags.SHADER_IN | flags.SHADER_OUT


def any_operation(trace: Trace, call: Call) -> Vector | None:
    return _any(trace, call, call.op.name, _operands_of(call))


def _operands_of(call: Call) -> dict[str, Formula | Vector]:
    operands = {key: v.identity if isinstance(v, Deref) else v for key, v in call.operands.items()}
    return {**operands, **call.indices}


def _any(trace: Trace, call: Call, op: str, operands: dict[str, Formula | Vector]) -> Vector | None:
    """Any function of its operands and indices, or any effect that depends on nothing else."""
    case, effect, summary = trace.case, call.op.effect, call.op.summary
    if effect in (Effect.READS, Effect.WRITES):
        if call.shape:
            operands = {**operands, "width": call.shape[0]}
        if call.shape and op != "image_load":  # of a texel, fewer components are the first ones
            operands["component count"] = call.shape[1]
        if effect is Effect.READS:
            operands[NEVER_CHANGES] = _never_changes(trace, call, operands.get("access", FALSE))
        position = trace.happen(op, operands, is_convergent=summary.convergent)
        if summary.may_end:
            trace.end(unknown(f"?{op} ends", 0, 1, position))
        return case.any_vector(op, *call.shape, position) if call.shape else None
    if effect is not Effect.PURE:
        trace.questions.append(Event(op, trace.path, operands, is_convergent=False))
    return _function(
        trace,
        call,
        op,
        {key: x for key, x in operands.items() if key != "access" or not call.op.place.source.shipped},
    )


def _never_changes(trace: Trace, call: Call, access: Formula | Vector) -> Formula:
    is_promised = (
        access & flags.ACCESS["reorderable"] if trace.is_left and isinstance(access, Formula) else FALSE
    )
    return some(call.labels()[NEVER_CHANGES], is_promised)


def _function(trace: Trace, call: Call, op: str, operands: dict[str, Formula | Vector]) -> Vector:
    case, (bits, count) = trace.case, call.result
    vectors = [operand for operand in operands.values() if isinstance(operand, Vector)]
    numbers = [operand for operand in operands.values() if isinstance(operand, Formula)]
    label = " ".join([op, *(str(case.concrete(vector.bits)) for vector in vectors)])
    trace.unexplained_results.add(Unknown(f"?{label}", 0, (1 << bits.high) - 1))

    def arguments(parts: list[list[Formula]]) -> list[Formula]:
        if call.op.commutative:  # the pair then counts in the order of its values
            first, second = (total(x << 64 * k for k, x in enumerate(part)) for part in parts[:2])
            parts = [[minimum(first, second), maximum(first, second)], *parts[2:]]
        return [*chain(*parts), *numbers]

    if call.op.lanewise:
        return Vector(
            bits,
            count,
            lambda k: case.any_vector(label, bits, TRUE, *arguments([[v[k]] for v in vectors]))[0],
        )
    lanes = [case.all_lanes(vector) for vector in vectors]
    counts = [] if call.op.place.source.shipped else [count]
    padded = (lanes + [FALSE] * (COUNTS[-1] - len(lanes)) + [lift(len(lanes))] for lanes in lanes)
    return case.any_vector(label, bits, count, *counts, *arguments(list(padded)))


def image_access(trace: Trace, call: Call) -> Vector | None:
    """An image is known by its number, whether that is a variable's binding, an index or a handle."""
    operands, image, access = _operands_of(call), call.operands["image"], call.indices["access"]
    if isinstance(image, Deref):
        own = call.indices["format"]
        operands["image"] = number = wrap(image.flat_index + image.of_var("binding"), 32)
        operands["format"] = select(equal(own, name("none")), image.of_var("format"), own)
        operands["access"] = access = access | image.of_var("access")
    else:
        operands["image"] = number = trace.case.joined(image) + call.indices.get("range_base", FALSE)
        operands.pop("range_base", None)
    if not trace.is_left:  # where all name one image, the flag makes no difference
        is_one = is_same_for_all(trace.case, number, trace.path)
        operands["access"] = access | select(is_one, flags.ACCESS["non-uniform"], 0)
    op = call.op.name.removeprefix("bindless_").replace("_deref", "")
    if "coord" in call.operands:
        operands |= _texel(call)
    (trace.outlined if "coord" in call.operands else trace.meaningless).add(op)
    return _any(trace, call, op, operands)


def _texel(call: Call) -> dict[str, Vector]:
    """The coordinate and the sample, without what an image of this kind ignores."""

    def is_one_of(*dimensions: str) -> Formula:
        return some(*(equal(call.indices["image_dim"], name(each)) for each in dimensions))

    layers = differs(call.indices["image_array"], name("false"))
    count = select(
        is_one_of("1D", "Buf"), 1 + layers, select(is_one_of("2D", "Rect", "2D-MSAA"), 2 + layers, 3)
    )
    has_one_sample = is_one_of("1D", "Buf", "2D", "Rect", "3D", "Cube")
    coord, sample = call.value("coord"), call.value("sample")

    def extended(lane: Formula) -> Formula:
        return wrap(lane - (lane >> coord.bits - 1 << coord.bits), 64)

    return {
        "coord": Vector(lift(64), coord.count, lambda k: select(less(k, count), extended(coord[k]), 0)),
        "lod": vector_of(64, call.value("lod")[0] if "lod" in call.operands else FALSE),
        "sample": vector_of(32, select(has_one_sample, 0, sample[0])),
    }


def through_any_deref(trace: Trace, call: Call) -> Vector | None:
    """In any memory and format, a load or store of a vector is that of its components."""
    deref, stored, outer = call.deref(), call.operands.get("value"), trace.path
    if call.op.name not in ("load_deref", "store_deref"):
        return any_operation(trace, call)
    bits, count = (stored.bits, stored.count) if isinstance(stored, Vector) else call.result
    accesses.require_fitting_type(trace, deref, bits, count, or_opaque=True)
    is_slot = every(negated(deref.modes & ~STAGE_IO), negated(deref.absent))
    is_strict = some(
        negated(deref.modes & ~flags.TEMP), is_slot
    )  # in every format, an index there keeps to its array
    trace.given(implies(every(is_strict, call.indices.get("wrmask", TRUE)), deref.inside))
    if count.op != "const":
        return any_operation(trace, call)
    deref, first = accesses.as_lanes(trace, deref, bits, count)
    lanes = []
    for k in range(count.low):
        trace.path = every(outer, call.indices.get("wrmask", lift(-1)) >> k & 1)
        operands = {
            "deref": deref.identity,
            "lane": first + k,
            "width": bits,
            "access": call.indices["access"],
            NEVER_CHANGES: _never_changes(trace, call, call.indices["access"]),
        }
        position = trace.happen(
            call.op.name, operands | ({"value": stored[k]} if isinstance(stored, Vector) else {})
        )
        lanes.append(trace.case.any_vector("loaded", bits, TRUE, position)[0] if call.shape else FALSE)
    trace.path = outer
    return vector_of(bits, *lanes) if call.shape else None

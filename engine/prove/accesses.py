"""Loads, stores and atomics in memory that has addresses: through derefs, and the four lowered ones."""

from __future__ import annotations

from dataclasses import replace

from nirsat.engine.egraph.schema import decode
from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import COUNTS, widths_of
from nirsat.engine.ir.well_typed import ATOMIC_OPS, SWAP_OPS
from nirsat.engine.language.choices import is_generic
from nirsat.engine.prove.attributes import attribute, unit_of
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import WORD, Case, Unsupported, Vector, name, vector_of
from nirsat.engine.prove.chains import ElementDeref
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.memory import (
    ACCESS,
    ATOMIC_SIZE,
    BUFFER,
    HARMLESS,
    NEVER_CHANGES,
    PADDED,
    SIZE_ADDRESS,
    Access,
    Cell,
    Scalar,
    Spot,
    Trace,
)
from nirsat.engine.prove.pointers import Codec, memory_of
from nirsat.engine.prove.refinement import is_read_only
from nirsat.engine.smt.alu import atomic_update
from nirsat.engine.smt.arithmetic import maximum, quotient
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown
from nirsat.engine.smt.logic import (
    at_most,
    differs,
    equal,
    every,
    implies,
    is_power_of_two,
    less,
    negated,
    one_of,
    select,
    some,
    truth,
)

_ALL_LANES = (1 << max(COUNTS)) - 1
_SIZES = {
    flags.PUSH_CONST: "shader.push_const_size",
    flags.UNIFORM: "shader.uniform_size",
    flags.CONSTANT: "shader.constant_size",
    flags.TASK_PAYLOAD: "shader.task_payload_size",
}


def require_alignment_indices(trace: Trace, multiple: Formula, remainder: Formula, *, optional: bool) -> None:
    is_stated = every(is_power_of_two(multiple), at_most(0, remainder), less(remainder, multiple))
    is_absent = every(optional, equal(multiple, 0), equal(remainder, 0))
    failure = "align_mul must be a power of two, and align_offset below it"
    if trace.is_left:  # the validator sees to it, also in a branch that is not taken
        trace.case.assume(some(is_stated, is_absent))
    trace.require(failure, some(is_stated, is_absent), ("align_mul", multiple), ("align_offset", remainder))


def require_fitting_type(
    trace: Trace, deref: Deref, bits: Formula, count: Formula, *, or_opaque: bool = False
) -> None:
    own_bits, own_count = deref.of_type("bits"), deref.of_type("components")
    fits = every(
        equal(count, own_count), some(equal(bits, own_bits), every(equal(own_bits, 1), equal(bits, 32)))
    )
    trace.require(
        "the right side accesses a deref with a shape that its type does not have",
        some(fits, every(or_opaque, negated(own_count))),
        ("bits", bits),
        ("components", count),
    )


def lowered_access(trace: Trace, call: Call, bits: Formula, count: Formula) -> Access:
    """Of `read`, `write`, `atomic` or `atomic_swap`."""
    indices, unit, start = call.indices, unit_of(bits), call.value("offset")[0]
    memory = memory_of(indices["memory"])
    is_buffer = one_of(memory, (flags.UBO, flags.SSBO))
    end = select(equal(memory, flags.GLOBAL), 1 << _address_bits(call), 1 << 32)
    end -= (
        trace.is_group
    )  # no object holds the last byte of its memory, so no two accesses meet round the end
    end = select(is_buffer, _size_of(memory, call.value("buffer")[0]), end)
    lies_aligned = is_stated_aligned = negated(start & unit - 1)
    if "align_mul" in indices:
        multiple, remainder = indices["align_mul"], indices["align_offset"]
        require_alignment_indices(trace, multiple, remainder, optional=False)
        is_stated_aligned = every(at_most(unit, multiple), negated(remainder & unit - 1))
        trace.require(
            "the right side promises an alignment that its address may not have",
            implies(indices.get("wrmask", TRUE), negated(start - remainder & multiple - 1)),
            ("address", start),
            ("align_mul", multiple),
            ("align_offset", remainder),
        )

    near, buffer = trace.neighbours, call.value("buffer")[0]
    if near and trace.is_left:
        near.note(start, memory, buffer, unit, trace.path)
    first = near.moved.get(start, start) if near else start

    def locate(lane: Formula, enabled: Formula) -> Spot:
        address = start + lane * unit
        trace.given(implies(enabled, at_most(address + unit, end)))
        if "range" in indices:
            low, extent = indices["range_base"], indices["range"]
            within = every(at_most(low, address), at_most(address + unit, low + extent))
            trace.require(
                "the right side promises a range that its bytes may not lie in",
                implies(enabled, some(equal(extent, WORD), within)),
                ("address", address),
                ("range_base", low),
                ("range", extent),
            )
        return Spot(memory, buffer, first + lane * unit)

    labels = _labels(trace, call, memory) | {PADDED: truth(indices["padded"]), BUFFER: buffer}
    is_in_step = bool(near and near.is_in_step and trace.is_left)
    return Access(
        bits,
        count,
        locate,
        labels,
        is_in_step,
        lies_aligned=lies_aligned,
        is_stated_aligned=is_stated_aligned,
    )


def _address_bits(call: Call) -> int:
    """A narrow global address, if it is all of the address, reaches only the start of memory."""
    address = call.caller and call.caller.operands.get("address")
    if (
        not isinstance(address, Vector)
        or address.count is not TRUE
        or address[0] is not call.value("offset")[0]
    ):
        return 64
    return min(address.bits.high, 64)


def _labels(trace: Trace, call: Call, modes: Formula) -> dict[str, Formula]:
    labels = call.labels()
    if trace.is_left:
        is_promised = labels[ACCESS] & flags.ACCESS["reorderable"]
        labels[NEVER_CHANGES] = some(labels[NEVER_CHANGES], is_read_only(modes), is_promised)
    return labels


def as_lanes(trace: Trace, deref: Deref, bits: Formula, count: Formula) -> tuple[Deref, Formula]:
    """The vector that an access moves lanes of, and the first of those."""
    if trace.is_left:
        deref.accessed_as = bits, count
    elif isinstance(deref, ElementDeref) and deref.is_lane_of_accessed(bits):
        return deref.parent, deref.index
    return deref, FALSE


def deref_access(trace: Trace, call: Call, bits: Formula, count: Formula) -> Access:
    deref, unit, touches = call.deref(), unit_of(bits), call.indices.get("wrmask", TRUE)
    require_fitting_type(trace, deref, bits, count)
    deref, first_lane = as_lanes(trace, deref, bits, count)
    codec = deref.formats.codec(deref.modes)
    is_bounded, is_strided = codec.format.kind == "bounded", deref.of_type("is_strided")
    stride = unit if is_strided is FALSE else select(is_strided, deref.of_type("stride"), unit)
    is_strict = (
        FALSE
        if is_bounded and codec.modes & ~flags.TEMP
        else _keeps_to_its_arrays(trace.case, deref, codec.modes)
    )
    is_aligned = negated((deref.low_address | select(is_strided, stride, 0)) & unit - 1)
    for failure, condition in (
        ("makes a false promise in a deref", deref.is_honest),
        ("indexes past the end of an array", implies(is_strict, deref.inside)),
        ("accesses a generic pointer in the wrong memory", deref.keeps_its_tag),
        (
            "accesses a scalar that may be misaligned, and states no alignment",
            some(deref.states_alignment, is_aligned),
        ),
    ):
        trace.require(f"the right side {failure}", implies(touches, condition))
    first = codec.locate(deref.pointer, unit)

    def locate(lane: Formula, enabled: Formula) -> Spot:
        distance = (first_lane + lane) * stride
        if is_bounded:
            return codec.locate(codec.moved(deref.pointer, distance), unit)
        address = first.address + distance
        if enabled is not FALSE and trace.is_left:
            trace.given(implies(enabled, at_most(address + unit, _end_of(trace.case, codec, first))))
        return first._replace(address=address)

    labels = _labels(trace, call, deref.modes)
    return Access(bits, count, locate, labels, lies_aligned=is_aligned, is_stated_aligned=is_aligned)


def _keeps_to_its_arrays(case: Case, deref: Deref, modes: int) -> Formula:
    """A kernel may step from one member into the next. In private memory, the pass free-indices sees to that."""
    if not modes & ~(flags.UBO | flags.SSBO | flags.PUSH_CONST | flags.TEMP):
        return TRUE
    is_shader = differs(attribute(case, "shader.stage"), name("KERNEL"))
    return some(is_shader, equal(deref.memory, flags.TEMP) if modes & flags.TEMP else FALSE)


def _end_of(case: Case, codec: Codec, spot: Spot) -> Formula:
    """Where the memory ends at the latest. No defined access wraps round."""
    if codec.format.kind == "offset" and codec.modes in _SIZES:
        return attribute(case, _SIZES[codec.modes])
    if codec.format.kind == "indexed":
        return _size_of(spot.memory, spot.buffer)
    if codec.format.has_buffers and codec.is_global:
        return lift(1 << 64)
    return lift(1 << spot.address.high.bit_length())


def stored_booleans(value: Vector, true: Formula) -> Vector:
    return Vector(
        value.bits, value.count, lambda k: select(equal(value.bits, 1), select(value[k], true, 0), value[k])
    )


def true_in(deref: Deref) -> Formula:
    """True is stored as 1 where the host can see it, and as all ones elsewhere."""
    codec = deref.formats.codec(deref.modes)
    modes = deref.modes
    if is_generic(codec.modes) and codec.modes & flags.GLOBAL:
        modes = codec.tagged_memory(deref.pointer)[0] if codec.format.kind == "tagged" else deref.memory
    return select(modes & ~(flags.TEMP | flags.SHARED), 1, WORD)


def require_fitting_mask(trace: Trace, access: Access, mask: Formula) -> None:
    failure = "the write mask names components that the value does not have"
    trace.require(failure, every(at_most(0, mask), less(mask, lift(1) << access.count)), ("wrmask", mask))


def atomic(trace: Trace, call: Call, access: Access) -> Vector:
    case, op = trace.case, call.indices["atomic_op"]
    data = [call.value(operand) for operand in ("compare", "data") if operand in call.operands]
    access = replace(access, labels={**access.labels, ATOMIC_SIZE: access.bits})
    trace.require("the right side's atomic may be misaligned", access.lies_aligned)
    old = trace.read(access)

    def updated(lane: Formula) -> Formula:
        operands = [old[lane], *(vector[lane] for vector in data)]
        if op.op != "const":
            case.open_shapes[op] = None
            return unknown(f"?update {len(data)}", 0, (1 << access.bits.high) - 1, op, *operands)
        return _update(trace, str(decode(op.low)), access.bits, operands)

    trace.write(access, Vector(access.bits, access.count, updated), lift(_ALL_LANES), before=old)
    return old


def _update(trace: Trace, op: str, bits: Formula, operands: list[Formula]) -> Formula:
    if op not in (ATOMIC_OPS if len(operands) == 2 else SWAP_OPS):
        raise Unsupported(f"'{op}' is not an atomic_op of this operation")
    width = trace.case.concrete(bits)
    if op.startswith("f") and width not in widths_of("F"):
        trace.require(f"the right side runs the atomic {op} at a width that no float has", FALSE)
        return operands[0]
    return atomic_update(op, width, *operands)


def _size_of(memory: Formula, buffer: Formula) -> Formula:
    return unknown("size of buffer {1}", 0, WORD, memory, buffer)


def buffer_size(trace: Trace, call: Call, memory: int, index: Formula) -> Formula:
    """It counts as a read, so that its access flags are kept."""
    spot = Spot(lift(memory), index, lift(SIZE_ADDRESS), trace.path)
    trace.reads.append(
        Cell(
            spot,
            {**call.labels(), HARMLESS: TRUE, BUFFER: index},
            Scalar(trace.next_turn(), TRUE, TRUE, TRUE),
        )
    )
    return _size_of(lift(memory), index)


def array_length(trace: Trace, call: Call) -> Vector:
    deref = call.deref()
    codec, stride = deref.formats.codec(deref.modes), deref.of_type("stride")
    is_indexed = codec.format.kind == "indexed"
    has_size = codec.format.has_buffers and (codec.modes == flags.SSBO or not is_indexed)
    trace.require("this format knows no buffer's size", every(has_size, stride))
    if not has_size:
        return vector_of(32, FALSE)
    if is_indexed:
        size = buffer_size(trace, call, codec.modes, codec.get("index", deref.pointer))
    else:
        size = codec.get("size", deref.pointer)
    return vector_of(32, quotient(maximum(size - codec.get("offset", deref.pointer), 0), stride))


def mode_is(trace: Trace, call: Call) -> Vector:
    deref, asked = call.deref(), memory_of(call.indices["mem_modes"])
    if not trace.case.concrete(deref.modes) & flags.GENERIC:
        return vector_of(1, some(deref.modes & asked))
    deref.formats.codec(deref.modes)
    if deref.accessed_as:
        trace.case.assume(deref.is_in_its_modes)
    trace.require("the right side tests a pointer that may lie outside its modes", deref.is_in_its_modes)
    return vector_of(1, some(deref.memory & asked))

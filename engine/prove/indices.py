"""The values that an index can have. A pattern is proved for all of them, so a result must stay among them."""

from __future__ import annotations

from nirsat.engine.egraph.schema import encode
from nirsat.engine.ir.flags import ALL_MODES
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Kind
from nirsat.engine.ir.textures import DIMENSIONS, NON_UNIFORM, RESOURCES
from nirsat.engine.ir.well_typed import ATOMIC_OPS, SWAP_OPS
from nirsat.engine.language.choices import MODE_SETS
from nirsat.engine.prove.attributes import MAX_ALIGNMENT, MAX_SLOTS, any_alignment
from nirsat.engine.prove.case import IDENTITIES, NAMES, WORD, Case
from nirsat.engine.prove.subgroups import REDUCTIONS
from nirsat.engine.smt.formulas import TRUE, Formula
from nirsat.engine.smt.logic import at_most, every, one_of

_ANY = -NAMES[0], NAMES[1]
_RANGES = {
    **dict.fromkeys(("type", "var", "field", "wrmask"), IDENTITIES),
    **dict.fromkeys(("access", "src_access", "dst_access", "range", "range_base", "ptr_stride"), (0, WORD)),
    **dict.fromkeys(("align_mul", "align_offset"), (0, MAX_ALIGNMENT)),
    **dict.fromkeys(("location", "slots"), (0, MAX_SLOTS)),
    **dict.fromkeys(("in_bounds", "dual_src"), (0, 1)),
    "mem_modes": (0, ALL_MODES),
    "offset_shift": (0, 31),
}
_OF_TEXTURES = {
    **dict.fromkeys(RESOURCES, (0, WORD)),
    **dict.fromkeys((*NON_UNIFORM, "sparse"), (0, 1)),
    "gather_component": (0, 3),
}
_OF_SLOTS = {"base": (0, MAX_SLOTS), "component": (0, 3)}
_AS_LARGE_AS_THE_PROGRAMS = ("location", "slots", "base", "field", "range", "range_base")


def _options(op: Op, index: str) -> tuple[int, ...]:
    default = op.indices[index]
    if index == "atomic_op" and default in (*ATOMIC_OPS, *SWAP_OPS):
        return tuple(map(encode, SWAP_OPS if default in SWAP_OPS else ATOMIC_OPS))
    if index == "sampler_dim" and op.optional:
        return tuple(map(encode, DIMENSIONS))
    if index == "reduction_op" and encode(default) in REDUCTIONS:
        return REDUCTIONS
    return MODE_SETS if index in ("modes", "memory") and op.place.source.shipped else ()


def _range(op: Op, index: str) -> tuple[int, int]:
    """A user's index may hold names and numbers alike, whatever its default is."""
    if "location" in op.indices and index in _OF_SLOTS:
        return _OF_SLOTS[index]
    if op.optional and index in _OF_TEXTURES:
        return _OF_TEXTURES[index]
    if isinstance(op.indices[index], str):
        return NAMES if op.place.source.shipped else _ANY
    return (0, WORD) if index == "base" and op.has_unsigned_base else _RANGES.get(index, _ANY)


def any_index(case: Case, op: Op, index: str, label: str) -> Formula:
    if options := _options(op, index):
        return case.choice(label, options)
    if index == "align_mul" and op.kind is not Kind.DEREF:
        case.shown[label] = multiple = any_alignment(case, label)
        return multiple
    if index.endswith("access"):
        case.flags.add(label)
    return case.number(label, *_range(op, index))


def is_possible(op: Op, index: str, value: Formula) -> Formula:
    if index in ("modes", "memory"):
        return TRUE  # what they may be follows from the memory that the left side touches
    if options := _options(op, index):
        return one_of(value, options)
    low, high = _range(op, index)
    if (low, high) == _ANY or (index == "base" and op.has_unsigned_base):
        return TRUE  # no rule fires that would leave the first range, or on a base that has left the second
    is_open = index in _AS_LARGE_AS_THE_PROGRAMS and low == 0  # the limits on slots and sizes are documented
    return every(at_most(low, value), TRUE if is_open else at_most(value, high))

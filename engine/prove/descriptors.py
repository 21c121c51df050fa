"""Vulkan's descriptors. A resource is known by its set, its binding and its element, whatever its bits are."""

from __future__ import annotations

from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import NAMES, WORD, Case, Vector
from nirsat.engine.prove.pointers import Codec, position_of
from nirsat.engine.smt.formulas import FALSE, Formula, lift, wrap
from nirsat.engine.smt.logic import equal


class _Resource(Vector):
    def __init__(self, case: Case, call: Call, *identity: Formula) -> None:
        super().__init__(*call.result, case.common_vector("resource", *call.result, *identity).__getitem__)
        self.identity = identity


def _identity(case: Case, resource: Vector) -> tuple[Formula, ...]:
    if isinstance(resource, _Resource):
        return resource.identity
    bits = case.joined(resource)
    parts = ("type", "set", "binding", "element")
    return tuple(
        case.number(f"?{part} of a resource", 0, NAMES[1] if part == "type" else WORD, bits) for part in parts
    )


def resource_index(case: Case, call: Call) -> Vector:
    indices = (call.indices[name] for name in ("desc_type", "desc_set", "binding"))
    return _Resource(case, call, *indices, call.value("array_index")[0])


def resource_reindex(case: Case, call: Call) -> Vector:
    """It stays a resource of the type that it was, whatever it says."""
    first, delta = call.value("index"), call.value("delta")[0]
    *binding, element = _identity(case, first)
    if delta is FALSE:
        return first
    return _Resource(case, call, *binding, wrap(element + delta, 32))


def descriptor(case: Case, call: Call, codec: Codec | None) -> Vector:
    """A pointer to a buffer's first byte. `codec` is its format, where the target fixes that."""
    bits, count = call.result
    pointer = case.common_vector(
        "descriptor",
        lift(case.concrete(bits)),
        count,
        *_identity(case, call.value("index")),
        call.indices["desc_type"],
    )
    case.assume(equal(position_of(pointer), 0))
    if codec and codec.format.has_buffers:
        case.assume(equal(codec.get("offset", pointer), 0))
    return pointer

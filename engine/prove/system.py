"""The system values that depend on one another. Any other has no meaning here."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from nirsat.engine.ir.interface import MAX_EXTENT, MAX_SUBGROUP
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.case import WORD, Case, name
from nirsat.engine.smt.formulas import Formula, unknown
from nirsat.engine.smt.grid import DERIVED, flattened
from nirsat.engine.smt.logic import at_most, equal, implies, is_power_of_two, less


def _axes(case: Case, label: str, low: int, high: int, *, varies: bool = False) -> list[Formula]:
    return [case.number(f"load_{label}().{axis}", low, high, varies=varies) for axis in "xyz"]


def _size(case: Case) -> list[Formula]:
    sizes = _axes(case, "workgroup_size", 1, MAX_EXTENT)
    for axis, size in zip("xyz", sizes, strict=True):
        most = attribute(case, f"shader.max_{axis}")
        case.assume(
            at_most(size, most), implies(attribute(case, "shader.fixed_workgroup"), equal(size, most))
        )
    return sizes


def _local_id(case: Case) -> list[Formula]:
    ids = _axes(case, "local_invocation_id", 0, MAX_EXTENT - 1, varies=True)
    case.assume_everywhere(*map(less, ids, _size(case)))
    _relate(case, "id")
    return ids


def _local_index(case: Case) -> list[Formula]:
    index = unknown("load_local_invocation_index()", 0, WORD)
    case.assume_everywhere(less(index, attribute(case, "shader.max_invocations")))
    _relate(case, "index")
    return [index]


def _relate(case: Case, used: str) -> None:
    """The index follows from the id. The product is hard, so it is stated only if a rule uses both."""
    if case.is_first("local", used) and not case.is_first("local"):
        case.assume_everywhere(equal(_local_index(case)[0], flattened(_local_id(case), _size(case))))


def _groups(case: Case) -> list[Formula]:
    return _axes(case, "num_workgroups", 1, WORD)


def _group(case: Case) -> list[Formula]:
    ids = _axes(case, "workgroup_id", 0, WORD)
    is_kernel = equal(
        attribute(case, "shader.stage"), name("KERNEL")
    )  # Vulkan can start a dispatch at any id
    case.assume(*(implies(is_kernel, below) for below in map(less, ids, _groups(case))))
    return ids


def subgroup_size(case: Case) -> Formula:
    size = case.number("load_subgroup_size()", 1, MAX_SUBGROUP)
    least, most = (attribute(case, f"shader.{end}_subgroup_size") for end in ("min", "max"))
    case.assume(is_power_of_two(size), at_most(least, size), at_most(size, most))
    return size


def subgroup_lane(case: Case) -> Formula:
    lane = unknown("load_subgroup_invocation()", 0, MAX_SUBGROUP - 1)
    case.assume(less(lane, subgroup_size(case)))
    return lane


def _free(label: str, case: Case) -> list[Formula]:
    """Of a value that says nothing about any other, and may be any number."""
    return [unknown(f"load_{label}()", 0, WORD)]


def _derived(op: str, case: Case) -> list[Formula]:
    return DERIVED[op](lambda other: SYSTEM_VALUES[other](case))


# The caller wraps each lane to the result's width.
SYSTEM_VALUES: dict[str, Callable[[Case], list[Formula]]] = {
    "load_workgroup_size": _size,
    "load_local_invocation_id": _local_id,
    "load_local_invocation_index": _local_index,
    "load_num_workgroups": _groups,
    "load_workgroup_id": _group,
    "load_subgroup_size": lambda case: [subgroup_size(case)],
    "load_subgroup_invocation": lambda case: [subgroup_lane(case)],
    **{
        f"load_{label}": partial(_free, label)
        for label in (
            "instance_id",
            "base_instance",
            "draw_id",
            "primitive_id",
            "front_face",
            "first_vertex",
            "vertex_id_zero_base",
        )
    },
    **{op: partial(_derived, op) for op in DERIVED},
}

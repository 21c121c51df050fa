"""System values: an invocation's place in the dispatch, and what a case says of the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.stages import steady_if
from nirsat.engine.ir.integers import divide_up, mask
from nirsat.engine.support.errors import NirsatError, unknown


def _global_id(m: Machine) -> list[int]:
    """Without the dispatch's offset, which NIR adds as load_base_global_invocation_id."""
    (x, y, z), (width, height, depth), (i, j, k) = m.group, m.grid.size, m.invocation.local_id
    return [x * width + i, y * height + j, z * depth + k]


def _global_size(m: Machine) -> list[int]:
    return [groups * size for groups, size in zip(m.grid.groups, m.grid.size, strict=True)]


def _global_index(m: Machine) -> list[int]:
    (x, y, z), (width, height, _) = _global_id(m), _global_size(m)
    return [(z * height + y) * width + x]


def lane_of(m: Machine) -> int:
    return m.invocation.index % m.grid.subgroup_size


_OF_DISPATCH: dict[str, Callable[[Machine], Sequence[int]]] = {
    "workgroup_size": lambda m: m.grid.size,
    "num_workgroups": lambda m: m.grid.groups,
    "global_size": _global_size,
    "base_global_invocation_id": lambda m: m.grid.offset,
    "base_workgroup_id": lambda m: [0, 0, 0],
    "work_dim": lambda m: [m.grid.dimensions],
    "subgroup_size": lambda m: [m.grid.subgroup_size],
    "num_subgroups": lambda m: [divide_up(math.prod(m.grid.size), m.grid.subgroup_size)],
}
_COMPUTED: dict[str, Callable[[Machine], Sequence[int]]] = {
    **_OF_DISPATCH,
    "local_invocation_id": attrgetter("invocation.local_id"),
    "local_invocation_index": lambda m: [m.invocation.index + m.system.get("first_lane", (0,))[0]],
    "workgroup_id": attrgetter("group"),
    "global_invocation_id": _global_id,
    "global_invocation_index": _global_index,
    "subgroup_id": lambda m: [m.invocation.index // m.grid.subgroup_size],
    "subgroup_invocation": lambda m: [lane_of(m)],
}

_MASKS: dict[str, Callable[[int], int]] = {
    "subgroup_eq_mask": lambda lane: 1 << lane,
    "subgroup_lt_mask": mask,
    "subgroup_le_mask": lambda lane: mask(lane + 1),
    "subgroup_ge_mask": lambda lane: ~mask(lane),
    "subgroup_gt_mask": lambda lane: ~mask(lane + 1),
}

# A case may state these, and any other operation `load_NAME` that has no operands. Each has its default.
STATED = {
    "vertex_id": 0, "vertex_id_zero_base": 0, "first_vertex": 0, "base_vertex": 0, "instance_id": 0,
    "base_instance": 0, "draw_id": 0, "primitive_id": 0, "patch_vertices_in": 3, "view_index": 0,
    "sample_id": 0, "sample_mask_in": 1, "frag_shading_rate": 0, "front_face": 1, "helper_invocation": 0,
    "point_coord": 0, "sample_pos": 0, "tess_level_inner": 0, "tess_level_outer": 0, "tess_coord": 0,
    "frag_coord": 0, "layer_id": 0,
}  # fmt: skip
_VERTEX_IDS = ("vertex_id", "vertex_id_zero_base", "first_vertex")


def require_statable(names: Iterable[str], ops: Callable[[], Iterable[str]]) -> None:
    """`ops` gives the operations that exist."""
    for name in names:
        if name in _COMPUTED or name in _MASKS:
            raise NirsatError(f"the system value '{name}' follows from the dispatch, so it cannot be stated")
        if name not in STATED and name != "first_lane" and f"load_{name}" not in ops():
            loaded = (op.removeprefix("load_") for op in ops() if op.startswith("load_"))
            raise unknown("system value", name, {*STATED, "first_lane", *loaded})


def _vertex_ids(stated: Mapping[str, Lanes]) -> dict[str, int]:
    """The first is the sum of the other two, so one that is not stated follows from the rest."""
    whole, own, first = (stated[name][0] if stated.get(name) else None for name in _VERTEX_IDS)
    if first is None:
        first = 0 if whole is None or own is None else whole - own
    own = own if own is not None else 0 if whole is None else whole - first
    return dict(zip(_VERTEX_IDS, (own + first, own, first), strict=True))


def split(number: int, bits: int, components: int) -> Lanes:
    return tuple(number >> k * bits & mask(bits) for k in range(components))


def system_value(machine: Machine, site: Site, otherwise: Callable[[], Lanes]) -> Callable[[], Lanes]:
    name, limit, count = site.op.removeprefix("load_"), mask(site.bits), site.components
    if name in _COMPUTED:
        compute = _COMPUTED[name]

        def along_axes() -> Lanes:
            x, y, z = compute(machine)
            return x & limit, y & limit, z & limit

        return steady_if(
            name in _OF_DISPATCH, along_axes if count == 3 else lambda: (compute(machine)[0] & limit,)
        )
    if name in _MASKS:
        return lambda: split(
            _MASKS[name](lane_of(machine)) & mask(machine.grid.subgroup_size), site.bits, count
        )

    zeros = (0,) * count

    def stated() -> Lanes:
        if name in machine.system:
            return tuple([number & limit for number in (*machine.system[name], *zeros)[:count]])
        if name == "invocation_id":
            return (machine.invocation.index,)
        if name in _VERTEX_IDS:
            return (_vertex_ids(machine.system)[name] & limit,)
        return (STATED[name],) * count if name in STATED else otherwise()

    return steady_if(name in STATED, stated)

"""The system values that follow from an invocation's ids and the sizes of its dispatch."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nirsat.engine.smt.formulas import FALSE, Formula

Ask = Callable[[str], Sequence[Formula]]  # gives another system value, by its operation


def flattened(position: Sequence[Formula], size: Sequence[Formula]) -> Formula:
    return (position[2] * size[1] + position[1]) * size[0] + position[0]


def _global_id(ask: Ask) -> list[Formula]:
    parts = map(ask, ("load_workgroup_id", "load_workgroup_size", "load_local_invocation_id"))
    return [group * size + local for group, size, local in zip(*parts, strict=True)]


def _global_size(ask: Ask) -> list[Formula]:
    return list(map(Formula.__mul__, ask("load_num_workgroups"), ask("load_workgroup_size")))


DERIVED: dict[str, Callable[[Ask], list[Formula]]] = {
    # A dispatch's offset is in load_base_global_invocation_id.
    "load_base_workgroup_id": lambda ask: [FALSE] * 3,
    "load_global_invocation_id": _global_id,
    "load_global_size": _global_size,
    "load_global_invocation_index": lambda ask: [flattened(_global_id(ask), _global_size(ask))],
    "load_vertex_id": lambda ask: [ask("load_first_vertex")[0] + ask("load_vertex_id_zero_base")[0]],
}

"""Where the one invocation that a proof is about stands in its dispatch: anywhere that the program allows."""

from __future__ import annotations

import math
from functools import reduce

from nirsat.engine.cases.grid import fixed_workgroup, nearest_subgroup_size
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import MAX_SUBGROUP, WORKGROUP_STAGES, most_invocations
from nirsat.engine.ir.program import Program
from nirsat.engine.smt.formulas import Formula, lift, unknown
from nirsat.engine.smt.grid import DERIVED, flattened
from nirsat.engine.smt.logic import at_most, every, is_power_of_two, less
from nirsat.engine.whole.facts import Facts
from nirsat.engine.whole.paths import Path

_WORD = mask(32)
_VERTEX_IDS = ("vertex_id_zero_base", "first_vertex")


def _axes(name: str, low: int, highs: list[int]) -> list[Formula]:
    return [unknown(f"{name} {axis}", low, high) for axis, high in enumerate(highs)]


class Dispatch:
    def __init__(self, program: Program, facts: Facts) -> None:
        self.has_grid = program.stage in WORKGROUP_STAGES
        fixed = fixed_workgroup(program) if self.has_grid else None
        self.most = math.prod(fixed) if fixed else most_invocations(program)
        self.size = [*map(lift, (*fixed, 1, 1)[:3])] if fixed else _axes("size", 1, [self.most] * 3)
        self.local = _axes("local", 0, [size.high - 1 for size in self.size])
        self.group, self.groups = _axes("group", 0, [_WORD] * 3), _axes("groups", 1, [_WORD] * 3)
        self.offset = _axes("offset", 0, [mask(64)] * 3)
        sizes = (nearest_subgroup_size(program, wanted) for wanted in (1, MAX_SUBGROUP))
        self.subgroup_size = unknown("subgroup size", *sizes)
        self.lane = unknown("subgroup lane", 0, self.subgroup_size.high - 1)
        named = {
            "local": self.local,
            "size": self.size,
            "group": self.group,
            "groups": self.groups,
            "offset": self.offset,
        }
        # What a case can choose, by name and axis.
        self.chosen = {(name, axis): x for name, axes in named.items() for axis, x in enumerate(axes)}
        self.chosen |= {(name, 0): unknown(name, 0, _WORD) for name in _VERTEX_IDS}
        known = [*map(less, self.local, self.size), at_most(reduce(Formula.__mul__, self.size), self.most)]
        if program.stage == "KERNEL":  # Vulkan can start a dispatch at any id
            known += map(less, self.group, self.groups)
        known += is_power_of_two(self.subgroup_size), less(self.lane, self.subgroup_size)
        index = flattened(self.local, self.size)
        facts.add(every(*known, less(index, self.most)), Path())
        self._values = {"load_subgroup_size": [self.subgroup_size], "load_subgroup_invocation": [self.lane]}
        self._values |= {f"load_{name}": [self.chosen[name, 0]] for name in _VERTEX_IDS}
        if self.has_grid:
            self._values |= {
                "load_workgroup_size": self.size,
                "load_local_invocation_id": self.local,
                "load_local_invocation_index": [index],
                "load_workgroup_id": self.group,
                "load_num_workgroups": self.groups,
                "load_base_global_invocation_id": self.offset,
            }

    def value(self, op: str) -> list[Formula] | None:
        """None for a system value that says nothing about any other."""
        if op in DERIVED and (self.has_grid or op == "load_vertex_id"):
            return DERIVED[op](self._values.__getitem__)
        return self._values.get(op)

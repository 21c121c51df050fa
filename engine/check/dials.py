"""The numbers of a scene that an input can be steered by: ids, sizes, offsets and other system values."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from nirsat.engine.cases.grid import Grid, Triple, fixed_workgroup, grid_of, position_in, workgroups
from nirsat.engine.check.expressions import Expressions, Term, value_of
from nirsat.engine.check.scenes import Scenes
from nirsat.engine.interpreter import Case
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.ir.interface import WORKGROUP_STAGES

Who: TypeAlias = tuple[Triple, int]  # a workgroup, and an invocation's index in it

_OWN_VERTEX, _FIRST_VERTEX = "vertex_id_zero_base", "first_vertex"


class Dial(NamedTuple):
    name: str  # local, group, size, groups, offset, or a system value
    axis: int = 0
    owner: int | Triple | None = None  # the invocation or the workgroup whose id it is


class Dials:
    """Of one scene."""

    def __init__(self, scenes: Scenes, scene: Case, expressions: Expressions) -> None:
        self.scenes, self.scene, self.expressions = scenes, scene, expressions
        self.grid = grid_of(scenes.program, scene)
        self.is_kernel = scenes.program.stage == "KERNEL"
        has_grid = scenes.program.stage in WORKGROUP_STAGES and scenes.is_movable
        self.axes = 3 if has_grid else 0
        self.is_sized = bool(fixed_workgroup(scenes.program))

    def value(self, site: Site, found: Sequence[int], machine: Machine) -> list[Term]:
        """A system value as expressions, or as the numbers that it was found to be."""
        name, terms = site.op.removeprefix("load_"), []
        for axis, number in enumerate(found):
            term, bits = self._on_grid(name, axis, machine), 64
            if term is None:
                term, bits = self._stated(name, axis, number, site.bits, machine), site.bits
            term = self.expressions.resized(term, bits, site.bits)
            terms.append(term if value_of(term) == number else number)
        return terms

    def _dial(self, dial: Dial, value: int, bounds: range) -> Term:
        is_free = dial.axis < self.axes and len(bounds) > 1
        return self.expressions.leaf(dial, value, 64, bounds) if is_free else value

    def _size(self, axis: int) -> Term:
        size = self.grid.size[axis]
        return size if self.is_sized else self._dial(Dial("size", axis), size, range(1, self._room(axis) + 1))

    def _room(self, axis: int) -> int:
        """For invocations along an axis."""
        return self.grid.size[axis] if self.is_sized else self.scenes.most_invocations

    def _local(self, axis: int, machine: Machine) -> Term:
        invocation = machine.invocation
        bounds = range(0 if self.scenes.runs_whole else self._room(axis))
        return self._dial(Dial("local", axis, invocation.index), invocation.local_id[axis], bounds)

    def _group(self, axis: int, machine: Machine) -> Term:
        most = self.scenes.most_groups(axis, self.grid.size[axis])
        return self._dial(Dial("group", axis, machine.group), machine.group[axis], range(most))

    def _groups(self, axis: int) -> Term:
        most = self.scenes.most_groups(axis, self.grid.size[axis])
        return self._dial(Dial("groups", axis), self.grid.groups[axis], range(1, most + 1))

    def _plus_product(self, addend: Term, x: Term, y: Term) -> Term:
        product = (
            x if y == 1 else y if x == 1 else 0 if 0 in (x, y) else self.expressions.apply("imul", 64, x, y)
        )
        return (
            addend
            if product == 0
            else product
            if addend == 0
            else self.expressions.apply("iadd", 64, product, addend)
        )

    def _on_grid(self, name: str, axis: int, machine: Machine) -> Term | None:
        plus_product, apply = self._plus_product, self.expressions.apply
        match name if self.axes and axis < 3 else "":
            case "local_invocation_id":
                return self._local(axis, machine)
            case "workgroup_id":
                return self._group(axis, machine)
            case "workgroup_size":
                return self._size(axis)
            case "num_workgroups":
                return self._groups(axis)
            case "global_size":
                return plus_product(0, self._groups(axis), self._size(axis))
            case "global_invocation_id":
                return plus_product(self._local(axis, machine), self._group(axis, machine), self._size(axis))
            case "base_global_invocation_id" if self.is_kernel:
                return self._dial(
                    Dial("offset", axis), self.grid.offset[axis], range(self.scenes.most_offset)
                )
            case "local_invocation_index":
                x, y, z = (self._local(k, machine) for k in range(3))
                return plus_product(x, self._size(0), plus_product(y, self._size(1), z))
            case "global_invocation_index":
                x, y, z = (self._on_grid("global_invocation_id", k, machine) or 0 for k in range(3))
                width, height = (self._on_grid("global_size", k, machine) or 0 for k in range(2))
                return plus_product(x, width, plus_product(y, height, z))
            case "subgroup_id" | "subgroup_invocation":
                index = self._on_grid("local_invocation_index", 0, machine) or 0
                return apply("udiv" if name == "subgroup_id" else "umod", 64, index, self.grid.subgroup_size)
            case "num_subgroups":
                total = plus_product(0, plus_product(0, self._size(0), self._size(1)), self._size(2))
                return apply(
                    "udiv", 64, apply("iadd", 64, total, self.grid.subgroup_size - 1), self.grid.subgroup_size
                )
        return None

    def _stated(self, name: str, axis: int, value: int, bits: int, machine: Machine) -> Term:
        if name == "vertex_id" and bits == 32 and self.scenes.splits_vertex_id:
            first = machine.system.get(_FIRST_VERTEX, (0,))[0]
            own = self._stated(_OWN_VERTEX, 0, value - first, bits, machine)
            return self.expressions.apply(
                "iadd", bits, own, self._stated(_FIRST_VERTEX, 0, first, bits, machine)
            )
        bounds = self.scenes.bounds_of(name, axis) if self.scenes.is_movable else None
        return (
            self.expressions.leaf(Dial(name, axis), value, bits, bounds) if bounds and bits <= 32 else value
        )

    def turned(self, values: Mapping[Dial, int], only: set[Who] | None) -> Case:
        """The scene with these values. With `only`, no other invocation runs."""
        scene = replace(self.scene, system=self._system(values))
        if not self.axes:
            return scene
        indices = scene.only_invocations or range(math.prod(self.grid.size))
        ran = only or {(group, index) for group in workgroups(self.grid, scene) for index in indices}

        def triple(name: str, old: Sequence[int], owner: int | Triple | None = None) -> Triple:
            x, y, z = (values.get(Dial(name, axis, owner), old[axis]) for axis in range(3))
            return x, y, z

        local_ids = {triple("local", position_in(self.grid.size, k), k) for _, k in ran}
        groups = {triple("group", group, group) for group, _ in ran}
        size, counts = triple("size", self.grid.size), triple("groups", self.grid.groups)
        size, counts = _holding(size, local_ids), _holding(counts, groups)
        if not self.is_sized and math.prod(size) > self.scenes.most_invocations:
            size = _holding(triple("size", (1, 1, 1)), local_ids)
        if math.prod(size) > max(self.scenes.most_invocations, math.prod(self.grid.size)):
            return scene
        if any(counts[k] > max(self.scenes.most_groups(k, size[k]), self.grid.groups[k]) for k in range(3)):
            return scene
        grid = Grid(size, counts, triple("offset", self.grid.offset))
        used = [k + 1 for k in range(3) if (size[k], counts[k], grid.offset[k]) != (1, 1, 0)]
        grid.dimensions = max(self.grid.dimensions, *used, 1)
        scene.only_groups = [group[: grid.dimensions] for group in sorted(groups)]
        scene.only_invocations = sorted((z * size[1] + y) * size[0] + x for x, y, z in local_ids)
        return self._with_grid(scene, grid)

    def _with_grid(self, scene: Case, grid: Grid) -> Case:
        scene.local_size = grid.size[: grid.dimensions] if self.is_kernel or not self.is_sized else ()
        if self.is_kernel:
            scene.global_size = tuple(map(operator.mul, grid.groups, scene.local_size))
            scene.global_offset = grid.offset[: grid.dimensions]
        else:
            scene.groups = grid.groups
        return scene

    def _system(self, values: Mapping[Dial, int]) -> dict[str, tuple[int, ...]]:
        system = dict(self.scene.system)
        for dial, value in values.items():
            if self.scenes.bounds_of(dial.name, dial.axis):
                if dial.name in (_OWN_VERTEX, _FIRST_VERTEX) and "vertex_id" in system:
                    first = system.get(_FIRST_VERTEX, (0,))[0]
                    system[_OWN_VERTEX] = (system.pop("vertex_id")[0] - first,)
                lanes = [*system.get(dial.name, ()), 0, 0, 0, 0]
                lanes[dial.axis] = value
                system[dial.name] = tuple(lanes[: max(dial.axis + 1, len(system.get(dial.name, ())))])
        return system


def _holding(counts: Triple, ids: set[Triple]) -> Triple:
    x, y, z = (max(count, *(each[axis] + 1 for each in ids)) for axis, count in enumerate(counts))
    return x, y, z

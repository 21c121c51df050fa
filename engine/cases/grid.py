"""A dispatch's workgroups and invocations, from the program's header and the case."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

from nirsat.engine.cases.case import Case
from nirsat.engine.ir.interface import MAX_SUBGROUP, WORKGROUP_STAGES, most_invocations
from nirsat.engine.ir.modes import unspecialised_workgroup
from nirsat.engine.ir.program import Program
from nirsat.engine.support.errors import NirsatError

MAX_WORKGROUP = 1 << 20  # the interpreter's own limit; a target may have a lower one
DEFAULT_SUBGROUP = 32

Triple: TypeAlias = tuple[int, int, int]


@dataclass(slots=True)
class Grid:
    size: Triple = (1, 1, 1)  # of a workgroup
    groups: Triple = (1, 1, 1)
    offset: Triple = (0, 0, 0)
    dimensions: int = 3
    subgroup_size: int = DEFAULT_SUBGROUP


def _triple(axes: tuple[int, ...], rest: int) -> Triple:
    return axes if len(axes) == 3 else (*axes, rest, rest, rest)[:3]  # type: ignore[return-value]


def grid_of(program: Program, case: Case) -> Grid:
    declared = fixed_workgroup(program)
    size = _triple(case.local_size or declared or (), 1)
    if declared and size != _triple(declared, 1):
        raise NirsatError(f"the program's workgroup size is {declared}, and local_size is {case.local_size}")
    if (count := math.prod(size)) > (most := MAX_WORKGROUP if declared else most_invocations(program)):
        raise NirsatError(f"a workgroup can have at most {most} invocations, not {count}")
    if case.global_size:
        x, y, z = total = _triple(case.global_size, 1)
        if x % size[0] or y % size[1] or z % size[2]:
            raise NirsatError(f"global_size {total} is not a multiple of the workgroup size {size}")
        groups = x // size[0], y // size[1], z // size[2]
    else:
        groups = _triple(case.groups, 1)
    if case.only_invocations and max(case.only_invocations) >= count:
        raise NirsatError(f"only_invocations reaches past the workgroup's {count}")
    for group in case.only_groups or ():
        if any(map(operator.ge, group, groups)):
            raise NirsatError(f"only_groups reaches past the dispatch's {groups}")
    subgroup_size = nearest_subgroup_size(program, case.subgroup_size or DEFAULT_SUBGROUP)
    if case.subgroup_size and case.subgroup_size != subgroup_size:
        raise NirsatError(
            f"the program allows no subgroup of {case.subgroup_size} invocations; the nearest size is {subgroup_size}"
        )
    return Grid(size, groups, _triple(case.global_offset, 0), len(case.global_size) or 3, subgroup_size)


def fixed_workgroup(program: Program) -> tuple[int, ...] | None:
    """The invocations that run together: a workgroup, a patch's control points, or a single one."""
    if program.stage == "TESS_CTRL":
        return (control_points(program),)
    if program.stage not in WORKGROUP_STAGES:
        return (1,)
    size = unspecialised_workgroup(program)
    return size if size and all(size) else None


def control_points(program: Program) -> int:
    return program.header.tcs_vertices_out or 1


def nearest_subgroup_size(program: Program, wanted: int) -> int:
    """Of those that the program allows."""
    smallest, largest = program.header.min_subgroup_size, program.header.max_subgroup_size
    return max(smallest, min(largest or MAX_SUBGROUP, wanted))


def workgroups(grid: Grid, case: Case) -> Iterator[Triple]:
    """Those that run, in their order. There may be far too many to list."""
    if case.only_groups is not None:
        return (_triple(group, 0) for group in case.only_groups)
    return (position_in(grid.groups, index) for index in range(math.prod(grid.groups)))


def position_in(size: Triple, index: int) -> Triple:
    width, height, _ = size
    return index % width, index // width % height, index // (width * height)

"""The one order in which a workgroup's invocations run.

Each runs alone, lowest index first, until it ends or must wait. Nothing here depends on how
branches are arranged, so a program and its lowering interleave in the same way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import TypeAlias

from nirsat.engine.cases.grid import position_in
from nirsat.engine.interpreter.compiler import BARRIER, TURN, Thread, Wait
from nirsat.engine.interpreter.machine import Invocation, Machine

_Waiting: TypeAlias = dict[Invocation, Wait]  # in the order in which they started


def run_workgroup(machine: Machine, start: Callable[[], Thread], indices: Iterable[int]) -> None:
    for each in machine.per_group:
        each.pages = {}
    threads: dict[Invocation, Thread] = {}
    waiting: _Waiting = {}
    for index in indices:
        invocation, thread = Invocation(machine.group, index, position_in(machine.grid.size, index)), start()
        if machine.private:
            invocation.pages = [(each, {}) for each in machine.private]
        if wait := _resume(machine, invocation, thread):
            threads[invocation], waiting[invocation] = thread, wait
    while waiting:
        for invocation in _release(waiting, machine.grid.subgroup_size, machine.is_in_step):
            if wait := _resume(machine, invocation, threads[invocation]):
                waiting[invocation] = wait
            else:
                del waiting[invocation]


def _resume(machine: Machine, invocation: Invocation, thread: Thread) -> Wait | None:
    """None once the invocation has ended."""
    machine.invocation, machine.polled = invocation, 0
    machine.turns.append((invocation.who, len(machine.effects)))
    for private, pages in invocation.pages:
        private.pages = pages
    wait = next(thread, None)
    if wait is None:
        machine.effects.append(invocation.who)
    return wait


def _release(waiting: _Waiting, subgroup_size: int, one_subgroup: bool) -> list[Invocation]:
    """Who runs next. A subgroup operation waits for those behind it, which is how lanes reconverge."""
    if all(wait.reason is BARRIER for wait in waiting.values()):
        return list(waiting)
    ready = []
    for _, members in groupby(waiting, lambda each: each.index // subgroup_size):
        moving = {each: waiting[each] for each in members if waiting[each].reason is not BARRIER}
        if not moving:
            continue
        hindmost = min(moving.values(), key=lambda wait: wait.progress)
        if isinstance(hindmost.reason, str):
            ready += [each for each, wait in moving.items() if wait.reason == TURN]
            continue
        together = {
            x.index % subgroup_size: x for x, wait in moving.items() if wait.progress == hindmost.progress
        }
        active = {lane: moving[each].operands for lane, each in together.items()}
        for lane, each in together.items():
            each.answer = hindmost.reason(active, lane)
        ready += together.values()
        if one_subgroup:  # so that the order of subgroups does not depend on how often each waits
            break
    return ready

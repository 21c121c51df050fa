"""Proves that B refines A for any one invocation: by induction over loops if it can, and else by unrolling them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from nirsat.engine.ir.program import Loop, Program, nodes
from nirsat.engine.language.library import Library
from nirsat.engine.smt import formulas
from nirsat.engine.smt.formulas import FALSE
from nirsat.engine.whole.events import require_all_had, visible_memory
from nirsat.engine.whole.facts import Facts, OutOfSteps, Unmodelled, Unproved, first_of
from nirsat.engine.whole.flow import Flow
from nirsat.engine.whole.induction import FollowingFlow, SourceFlow
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.unrolling import Unrolling
from nirsat.engine.whole.values import Lanes
from nirsat.engine.whole.world import World

STEPS = 12_000_000  # of z3's, for one attempt, with the work round it counted alike
_STEPS_FOR_EXAMPLES = 2_000_000
PASSES = 2


@dataclass
class Attempt:
    """Without an `obstacle` it is a proof. With `passes`, only where no loop of A's repeats more often."""

    world: World | None = None
    obstacle: str = ""
    passes: int | None = None
    suspects: list[formulas.Formula] = field(default_factory=list)
    steps: int = 0


def attempts(a: Program, b: Program, library: Library, effort: float) -> Iterator[Attempt]:
    """The caller stops at the first that satisfies it. An attempt's formulas last until the next begins."""
    has_loops = any(isinstance(node, Loop) for each in (a, b) for node in nodes(each.entry.body or []))
    for passes in (None, PASSES) if has_loops else (None,):
        formulas.forget()
        facts, attempt = Facts(round(STEPS * effort / (1 if passes is None else 3))), Attempt()
        is_last = False
        try:
            attempt.world = World(a, b, library, facts)
            attempt.passes = _prove(attempt.world, passes)
        except Unproved as failure:
            attempt.obstacle, attempt.suspects = (
                f"it could not rule out that {failure.reason}",
                list(failure.suspects),
            )
        except Unmodelled as failure:
            attempt.obstacle, is_last = str(failure), True
        except OutOfSteps:
            attempt.obstacle = "the solver ran out of steps; --effort gives it more"
        attempt.steps = facts.steps
        facts.allowed = facts.steps + round(_STEPS_FOR_EXAMPLES * effort)
        try:
            yield attempt
        finally:
            facts.solver.close()
        if is_last:
            return


def _prove(world: World, passes: int | None) -> int | None:
    source, result = Run(world, is_source=True), Run(world, is_source=False)
    flows: list[Flow] = [SourceFlow(source), FollowingFlow(result)]
    if passes is not None:
        flows = [Unrolling(source, passes), Unrolling(result, passes)]
    flows[0].walk_all()
    expected = visible_memory(source)
    if world.facts.holds(FALSE, source.path):
        raise Unproved("A never ends within the passes that were unrolled")
    world.matcher.ahead = sum(loop.bit for loop in world.record.loops)
    try:
        flows[1].walk_all()
        _require_same_end(result, source.path, expected)
    except Unproved as failure:
        result.doubts.append(failure)
    except OutOfSteps:
        if not result.doubts:
            raise
    if result.doubts:
        raise first_of([*result.setbacks[:1], *result.doubts, *result.setbacks[:1]])
    return passes if isinstance(flows[0], Unrolling) and flows[0].is_cut else None


def _require_same_end(result: Run, path: Path, memory: Lanes) -> None:
    require_all_had(result, range(len(result.record.events)))
    result.matcher.suspects.clear()
    if not result.facts.holds(result.path.formula, path):
        raise Unproved("B does not end where A does")
    if not result.matcher.all_same(visible_memory(result), memory, path):
        raise Unproved("B leaves other bytes in memory than A", result.matcher.suspects[-2:])

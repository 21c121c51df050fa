"""What others can watch or take part in. B must have A's events in A's order, and gets the same answers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nirsat.engine.ir import scopes
from nirsat.engine.smt.formulas import FALSE, Formula
from nirsat.engine.smt.logic import differs, every, negated, some
from nirsat.engine.whole.facts import Need
from nirsat.engine.whole.memory import Unknown
from nirsat.engine.whole.paths import Path
from nirsat.engine.whole.record import Event, Question
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import Lanes, token

_CANDIDATES = 3


def visible_memory(run: Run) -> Lanes:
    return tuple(run.memory[space].token for space in run.world.visible)


def happen(run: Run, name: str, operands: Sequence[Formula], *, shares_memory: bool) -> Formula:
    """Gives the event's mark. If it `shares_memory`, others see all stores so far and may change anything."""
    if not run.is_live:
        return token("no event")
    memory = visible_memory(run) if shares_memory else ()
    if run.is_source:
        mark = token("event", run.fresh(0, 1 << 64))
        place, scope = run.program.place(run.instr), scopes.demanded_reach(run.instr, run.program.stage)
        run.record.events.append(
            Event(name, place, run.path, run.loops, tuple(operands), memory, mark, scope)
        )
    else:
        mark = _paired(run, name, operands, memory)
    if shares_memory:
        run.memory = {**run.memory, **{x: Unknown(token(f"{x} after", mark)) for x in run.world.visible}}
    return mark


def _paired(run: Run, name: str, operands: Sequence[Formula], memory: Lanes) -> Formula:
    """With A's next event, leaving out those on other paths."""
    run.matcher.suspects.clear()
    for position, event in enumerate(run.record.events):
        if position in run.paired or run.path.decides(reach := _reach(run, event).formula) is False:
            continue
        is_alike = event.name == name and event.loops == run.loops
        if is_alike and is_same_path(run, event.path, Need.WISH):
            break
        if run.facts.holds(negated(reach), run.path, Need.WISH):
            continue
        if is_alike and is_same_path(run, event.path, Need.MUST):
            break
        suspect = differs(reach, run.path.formula) if is_alike else every(reach, run.path.formula)
        raise run.unproved(f"have its {run.instr.op} out of step with A's at {event.place}", suspect)
    else:
        run.require(FALSE, f"have a {run.instr.op} that A lacks")
        return token("no event")
    if not run.matcher.all_same(operands, event.operands, run.path):
        raise run.unproved(f"give {run.instr.op} other operands than A")
    if not run.matcher.all_same(memory, event.memory, run.path):
        raise run.unproved(f"have left other bytes in memory than A before its {run.instr.op}")
    if scopes.reach(run.instr) < event.scope:
        raise run.unproved(f"give {run.instr.op} a narrower scope than A")
    run.paired.add(position)
    return event.mark


def is_same_path(run: Run, theirs: Path, need: Need) -> bool:
    ours, holds = run.path, run.facts.holds
    return ours.formula is theirs.formula or (
        holds(theirs.formula, ours, need) and holds(ours.formula, theirs, need)
    )


def _reach(run: Run, event: Event) -> Path:
    """The path to the event, or to a loop round it, on any of whose passes it may happen."""
    return next((loop.entry for loop in event.loops if loop not in run.loops), event.path)


def require_all_had(run: Run, positions: Iterable[int]) -> None:
    for position in positions:
        event = run.record.events[position]
        if position not in run.paired and not run.facts.holds(FALSE, reach := _reach(run, event)):
            raise run.unproved(f"lack what A does at {event.place}", reach.formula)
        run.paired.add(position)


def ask(run: Run, name: str, operands: Sequence[Formula]) -> Formula:
    """Gives the mark of a question that changes nothing. It may fault, so B may only ask where A does."""
    mark, asked = token(name, *operands), run.record.questions[name, len(operands)]
    if run.is_source:
        mark = run.matcher.merged(mark, run.path)
        asked.append(Question(run.record.tick(), run.path.formula, mark))
        return mark
    run.matcher.suspects.clear()
    seen = [
        (path, other) for clock, path, other in asked if run.sees(clock) and run.matcher.is_at_hand(other)
    ]
    marks = sorted(dict.fromkeys(other for _, other in seen), key=lambda x: -run.matcher.likeness(mark, x))
    for other in marks[:_CANDIDATES]:
        if run.matcher.same(mark, other, run.path):
            run.require(
                some(*(path for path, x in seen if x is other)), f"run {run.instr.op} where A does not"
            )
            return other
    run.require(FALSE, f"have a {run.instr.op} that A lacks")
    return mark

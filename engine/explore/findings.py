"""What the rows say: the spread over orders, which pass belongs before which, and each rule's worth."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median_low

from nirsat.engine.explore.experiment import SATURATE, Method
from nirsat.engine.explore.rows import Key, Row, as_text, matches_of, setting_of
from nirsat.engine.lower.pass_lists import split_passes


@dataclass(frozen=True)
class Score:
    instructions: int
    cost: float
    seconds: float
    executed: int

    def __add__(self, other: Score) -> Score:
        return Score(
            self.instructions + other.instructions,
            self.cost + other.cost,
            self.seconds + other.seconds,
            self.executed + other.executed,
        )

    @property
    def rank(self) -> tuple[int, float]:
        return self.instructions, round(self.cost, 4)


_NOTHING = Score(0, 0, 0, 0)


@dataclass
class Outcome:
    """One program at one point of the sweeps. A run that failed or is not equivalent has no score."""

    program: str
    point: str  # in words; empty without sweeps
    saturated: Score | None = None
    orders: dict[str, Score] = field(default_factory=dict)  # those of the passes
    named: dict[str, Score] = field(default_factory=dict)
    left_out: dict[str, Score] = field(default_factory=dict)
    needed: list[str] = field(default_factory=list)  # it cannot be lowered without these
    matches: dict[str, int] = field(default_factory=dict)

    def ranked(self) -> list[tuple[str, Score]]:
        return sorted(self.orders.items(), key=lambda item: item[1].rank)


@dataclass(frozen=True)
class Line:
    """A total over programs."""

    label: str
    order: str
    score: Score


@dataclass(frozen=True)
class Worth:
    name: str
    instructions: int  # that are added without it
    programs: int  # whose count changes
    needed: int  # programs that cannot be lowered without it


def outcomes_of(rows: Sequence[Row], method: Method) -> list[Outcome]:
    keys = list(dict.fromkeys(map(setting_of, rows)))
    swept = [column for column in Key._fields[1:] if len({getattr(key, column) for key in keys}) > 1]
    found = {
        key: Outcome(key.program, ", ".join(f"{name} {getattr(key, name) or 'default'}" for name in swept))
        for key in keys
    }
    named = {as_text(",".join(order)) for order in method.orders}
    # A named order that only rearranges the passes is one of their orders too.
    foreign = {as_text(",".join(order)) for order in method.orders if sorted(order) != sorted(method.passes)}
    for row in rows:
        outcome, order = found[setting_of(row)], row["order"]
        if row["left_out"] and row["stopped"] == "refused":
            outcome.needed.append(row["left_out"])
        if row["instructions"] is None or row["equivalent"] == "false":
            continue
        score = Score(row["instructions"], row["cost"] or 0, row["seconds"] or 0, row["executed"] or 0)
        if row["left_out"]:
            outcome.left_out[row["left_out"]] = score
        elif order == SATURATE:
            outcome.saturated, outcome.matches = score, matches_of(row)
        else:
            if order in named:
                outcome.named[order] = score
            if order not in foreign:
                outcome.orders[order] = score
    return list(found.values())


def by_point(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    """Those that have a saturated run to compare with."""
    points = defaultdict[str, list[Outcome]](list)
    for outcome in outcomes:
        if outcome.saturated:
            points[outcome.point].append(outcome)
    return dict(points)


def common_totals(scores: Sequence[dict[str, Score]]) -> dict[str, Score]:
    """Of the orders that have a score on every program, the best first."""
    common = [order for order in scores[0] if all(order in each for each in scores)]
    totals = {order: sum((each[order] for each in scores), _NOTHING) for order in common}
    return dict(sorted(totals.items(), key=lambda item: item[1].rank))


def summary(outcomes: Sequence[Outcome]) -> list[Line]:
    """Totals over one point's programs."""
    lines = [Line("saturation", SATURATE, sum((each.saturated or _NOTHING for each in outcomes), _NOTHING))]
    if ranked := list(common_totals([each.orders for each in outcomes]).items()):
        picks = {"best": ranked[0], "median": ranked[median_low(range(len(ranked)))], "worst": ranked[-1]}
        lines += [Line(f"{name} order", *pick) for name, pick in picks.items()]
    if len(outcomes) > 1 and all(each.orders for each in outcomes):
        lines.append(
            Line("each program's best", "", sum((each.ranked()[0][1] for each in outcomes), _NOTHING))
        )
    return lines + [Line("named order", *item) for item in common_totals([x.named for x in outcomes]).items()]


def precedence(outcomes: Iterable[Outcome], passes: Sequence[str]) -> dict[tuple[str, str], float]:
    """For a pair, the share of instructions saved by running the first before the second: the mean of the
    orders that do against the mean of those that do not, summed over programs."""
    sums = defaultdict[tuple[str, str], float](float)
    pairs: dict[str, list[tuple[str, str]]] = {}
    for outcome in outcomes:
        counts = defaultdict[tuple[str, str], list[int]](list)
        for order, score in outcome.orders.items():
            if order not in pairs:
                pairs[order] = list(itertools.combinations(dict.fromkeys(split_passes(order)), 2))
            for pair in pairs[order]:
                counts[pair].append(score.instructions)
        for a, b in itertools.permutations(passes, 2):
            if counts[a, b] and counts[b, a]:
                sums[a, b] += fmean(counts[a, b])
    return {(a, b): (sums[b, a] - total) / (max(total, sums[b, a]) or 1) for (a, b), total in sums.items()}


def worths(outcomes: Iterable[Outcome]) -> list[Worth]:
    added, changed, needed = Counter[str](), Counter[str](), Counter[str]()
    for outcome in outcomes:
        needed.update(outcome.needed)
        for name, score in outcome.left_out.items():
            more = score.instructions - (outcome.saturated or score).instructions
            added[name] += more
            changed[name] += more != 0
    found = (Worth(name, added[name], changed[name], needed[name]) for name in {*added, *needed})
    return sorted(found, key=lambda worth: (-worth.instructions, -worth.needed, worth.name))


def problems_in(rows: Sequence[Row]) -> list[Row]:
    """The worst first. Being refused without a rule is a result, and no problem."""
    found = (
        r for r in rows if r["equivalent"] != "true" and not (r["left_out"] and r["stopped"] == "refused")
    )
    return sorted(found, key=lambda row: (row["equivalent"] != "false", bool(row["result"])))

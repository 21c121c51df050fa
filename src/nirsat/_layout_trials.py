"""Checking two programs under each layout that a text leaves open."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TypeAlias

from nirsat.engine.check.report import Report
from nirsat.engine.ir.open_layouts import OpenLayouts

_MOST_TRIALS = 27

Trial: TypeAlias = Callable[[str, str], Report]  # given more layouts for A and for B, as for --layout


def under_open_layouts(trial: Trial, refusal: OpenLayouts) -> Report:
    """Raises the refusal where the layouts do not settle the verdict."""
    memories = refusal.memories
    choices = [
        ",".join(map("=".join, zip(memories, layouts, strict=True)))
        for layouts in itertools.product(*(memory.layouts for memory in memories.values()))
    ]
    if len(choices) > _MOST_TRIALS:
        raise refusal
    try:
        reports = {choice: trial(choice, "") for choice in choices}
    except OpenLayouts:  # B states none either, so it is no evidence for one
        reports = {choice: trial(choice, choice) for choice in choices}
        if len({report.verdict for report in reports.values()}) > 1:
            raise refusal from None
        return _noted(
            reports[choices[0]], f"the text states no layout; it is so with each of {_listed(choices)}"
        )
    if fitting := [choice for choice in choices if reports[choice]]:
        return _noted(reports[fitting[0]], f"A states no layout; B fits {_listed(fitting)}")
    if any(memory.types > 1 for memory in memories.values()):  # B may fit a mixture
        raise refusal
    shown = next((choice for choice in choices if reports[choice].verdict == "undecided"), choices[0])
    return _noted(reports[shown], f"A states no layout, and B fits none; this is with --layout {shown}")


def _listed(choices: list[str]) -> str:
    return " or ".join(f"--layout {choice}" for choice in choices)


def _noted(report: Report, note: str) -> Report:
    report.notes.insert(0, note)
    return report

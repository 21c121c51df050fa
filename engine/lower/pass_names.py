"""What a name in --passes stands for: rules, or a pass over the skeleton."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library
from nirsat.engine.lower.pass_lists import parse_passes, sets_in
from nirsat.engine.lower.schedule import Schedule
from nirsat.engine.passes.table import PASSES
from nirsat.engine.support.errors import NirsatError, unknown

ALL = "all"
HOIST = "hoist"  # takes effect when the values are placed, wherever it stands
NUMBER = "number"

# These run in every lowering or in a reader, so there is nothing to learn from ordering them.
_FIXED = (
    "free-indices",
    "expand-memcpys",
    "spell-wildcards",
    NUMBER,
    "restrict",
    "fold-pointers",
    "negations",
)
_PLACING = ("place", "sink")  # no pass can follow one
SKELETON = (*(name for name in PASSES if name not in _PLACING), HOIST)
_BEFORE_RULES = ("ssa", "promote", "unroll", "fold")


class PassNames:
    """A rule set hides a pass over the skeleton of the same name, and that hides a rule."""

    def __init__(self, schedule: Schedule, library: Library) -> None:
        self.schedule, self.library = schedule, library

    def sections(self) -> list[str]:
        """Each as SET.SECTION."""
        sets = self.library.rulesets().items()
        return [*dict.fromkeys(f"{name}.{x}" for name, rules in sets for x in map(_section_of, rules) if x)]

    def is_skeleton(self, name: str) -> bool:
        return name in SKELETON and name not in self.schedule.sets

    def rules(self, name: str) -> tuple[Rule, ...]:
        sets = self.schedule.sets
        if name in sets:
            return sets[name]
        ruleset, _, section = name.rpartition(".")
        if section and (found := tuple(r for r in sets.get(ruleset, ()) if _section_of(r) == section)):
            return found
        if (rule := self.library.rules.get(name)) and rule.kind != "fact":
            return (rule,) * (rule in sets[rule.ruleset])
        if name in self.sections():  # all its rules were dropped
            return ()
        if name == ALL:
            raise NirsatError(f"'{ALL}' stands for a list of passes, so it can only stand between commas")
        error = unknown("pass", name, [*sets, *SKELETON, *self.sections(), *self.library.rules])
        raise NirsatError(f"{error.message} (see nirsat list passes)")

    def spelt_out(self, steps: Iterable[str], *, relaxed: bool) -> tuple[str, ...]:
        """With `all` replaced by its passes. Raises NirsatError for a step that cannot run."""
        is_list = ALL not in self.schedule.sets
        found = tuple(
            x for step in steps for x in (self.everything(relaxed) if step == ALL and is_list else [step])
        )
        pending = [step for text in found for step in parse_passes(text)]
        for step in pending:  # it grows
            if step.steps is not None:
                pending += step.steps
            elif not (over_skeleton := [name for name in step.sets if self.is_skeleton(name)]):
                for name in step.sets:
                    self.rules(name)
            elif step.text != over_skeleton[0]:
                raise NirsatError(f"{over_skeleton[0]} has no rules, so it cannot take part in {step.text}")
        return found

    def names_skeleton(self, steps: Iterable[str]) -> bool:
        return any(self.is_skeleton(name) for step in steps for name in sets_in(step))

    def everything(self, relaxed: bool) -> list[str]:
        """Each pass that the usual lowering has, in about its order. A set with sections goes by those."""
        schedule, over_skeleton = self.schedule, [x for x in SKELETON if x not in _FIXED]
        stages = (
            schedule.relax * relaxed,
            schedule.first,
            *schedule.early,
            schedule.lower,
            schedule.midway,
            schedule.amid,
            schedule.branches,
            schedule.optimise,
        )
        names = [name for name in _BEFORE_RULES if name in over_skeleton]
        for ruleset in dict.fromkeys(_first(rule).ruleset for stage in stages for rule in stage):
            sections = dict.fromkeys(map(_section_of, schedule.sets[ruleset]))
            names += [f"{ruleset}.{section}" for section in sections] if all(sections) else [ruleset]
        return list(dict.fromkeys((*names, *over_skeleton)))


def _first(rule: Rule) -> Rule:
    """An override runs where the rule that it replaces would."""
    return _first(rule.replaces) if rule.replaces else rule


def _section_of(rule: Rule) -> str:
    return _first(rule).section

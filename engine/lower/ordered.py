"""Runs rule sets in order, as a classic compiler runs passes: each saturates alone, and its rewrites take
effect whatever they cost."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.egraph.contents import Contents, asks_for_address
from nirsat.engine.egraph.select import Request
from nirsat.engine.language.declarations import Rule
from nirsat.engine.lower.pass_lists import Pass, parse_passes
from nirsat.engine.lower.relaxing import relax_once
from nirsat.engine.lower.rounds import Rounds
from nirsat.engine.lower.schedule import Schedule
from nirsat.engine.lower.used_bits import UsedBits
from nirsat.engine.passes.fingerprint import fingerprint
from nirsat.engine.passes.floating import everything

MOST_REPEATS = 16  # of a group of passes


class PassRunner:
    def __init__(self, rounds: Rounds, schedule: Schedule, used_bits: UsedBits) -> None:
        self.rounds, self.schedule, self.used_bits = rounds, schedule, used_bits
        self.lowering, self.library = rounds.lowering, rounds.saturator.library

    def run(self, passes: str) -> None:
        for step in parse_passes(passes):
            self._run(step)

    def _run(self, step: Pass) -> None:
        if step.steps is None:
            self._run_sets(step)
            return
        lowering, seen = self.lowering, set[object]()
        while (state := (fingerprint(lowering.program), lowering.addressing)) not in seen:
            if len(seen) == MOST_REPEATS:
                lowering.program.warnings.append(
                    f"{step.text} still changes the program after {len(seen)} repeats"
                )
                break
            seen.add(state)
            for inner in step.steps:
                self._run(inner)
            if not step.repeats:
                break

    def _run_sets(self, step: Pass) -> None:
        lowering = self.lowering
        rules = [rule for name in step.sets for rule in self.schedule.of_pass(name)]
        relax_once(self.rounds, step.text, rules, forced=True)
        rules = [rule for rule in rules if not rule.assumes]
        # A program holds an address only once something has asked for it, so these rules stay in force.
        lowering.addressing |= {rule for rule in rules if rule.kind == "lower" and "addr" in rule.mentions}
        rules = [rule for rule in rules if rule not in lowering.addressing]
        if lowering.addressing and self._needs_addresses(rules):
            rules += (rule for rule in self.library.rules.values() if rule in lowering.addressing)
        if rules:
            self._force(step.text, rules)
        self.used_bits.run(
            self.rounds, [rule for rule in rules if rule in self.schedule.on_used_bits], forced=True
        )

    def _needs_addresses(self, rules: Sequence[Rule]) -> bool:
        program, selector = self.lowering.program, self.rounds.saturator.selector
        return any(
            any(asks_for_address(instr, program, self.library.ops) for instr in everything(body))
            or "addr"
            in selector.select(Request((tuple(rules),)), Contents(program, body, self.library.ops)).made
            for body in program.bodies()
        )

    def _force(self, name: str, rules: Sequence[Rule]) -> None:
        """Shipped passes count on their constants being folded. A user's pass could be undone by that."""
        folds = all(rule.context.source.shipped for rule in rules)
        tidy = (rule for rule in self.schedule.lower if folds and rule in self.schedule.tidy)
        followers = dict.fromkeys(rule for rule in tidy if rule not in rules)
        optimising = bool(set(rules).difference(self.schedule.lower, *self.schedule.early))
        self.rounds.run(name, [[*rules, *followers]], followers=followers, forced=True, optimising=optimising)
        self.rounds.join(name, rules, forced=True)

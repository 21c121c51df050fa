"""Runs the rules that assume something of floats.

A class must then stand for one instruction, whose flags say what is allowed. So these rules run alone and take one
step in a round. Their results carry the root's number, so no two classes ever merge and nothing leaks between them.
"""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.egraph.extract import Choice, Costs
from nirsat.engine.egraph.handles import Handles
from nirsat.engine.egraph.rebuild import Rebuilder
from nirsat.engine.egraph.snapshot import Snapshot
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.freedoms import CONTRACT, flags_allowing, from_mask
from nirsat.engine.ir.ops import RELAXED_FLOAT
from nirsat.engine.ir.program import ALU
from nirsat.engine.language.declarations import Rule
from nirsat.engine.lower.rounds import Rounds
from nirsat.engine.passes.fingerprint import fingerprint
from nirsat.engine.passes.table import Passes

ROUND = "relax"
_MOST_STEPS = 8


class _Step(Rounds):
    def costs(self, snapshot: Snapshot) -> Costs:
        """What has only constant operands will be folded."""
        ops, constant, count = self.prices.ops, set[int](), -1
        foldable = [n for n in snapshot.nodes if n.op == "Const" or (n.op in ops and ops[n.op].kind is ALU)]
        while count < (count := len(constant)):
            constant.update([node.eclass for node in foldable if constant.issuperset(node.children)])
        folded = {
            n for n in foldable if n.op != RELAXED_FLOAT and n.children and constant.issuperset(n.children)
        }
        return lambda node, first: 0 if node in folded else self.prices.of_node(node, first)

    def rebuilder(self, handles: Handles, choice: Choice) -> Rebuilder:
        """What a rule has made gets the freedoms that its marker lists."""
        rebuilder, loaded = Rebuilder(handles, choice), set(handles.snapshot.values.values())

        def made_operands(eclass: int) -> list[int]:
            node = choice.node[eclass]
            return [child for child in node.children if child not in loaded] if node else []

        for eclass in loaded:
            if (marker := choice.node[eclass]) and marker.op == RELAXED_FLOAT:
                for made in closure(made_operands(eclass), made_operands):
                    rebuilder.flags[made] |= flags_allowing(from_mask(marker.indices[1]))
                    rebuilder.spelt_out.add(made)
        return rebuilder


def relax_once(rounds: Rounds, name: str, rules: Iterable[Rule], *, forced: bool = False) -> None:
    """Runs those of the rules that assume something, if the lowering may use them."""
    if rounds.lowering.may_relax and (assuming := [rule for rule in rules if rule.assumes]):
        _Step(**vars(rounds)).run(name, [assuming], forced=forced, optimising=True)


def relax(rounds: Rounds, rules: Iterable[Rule], passes: Passes, folding: Iterable[str]) -> None:
    """Contraction comes last, since it hides sums and products from the other rules."""
    program, everything = rounds.lowering.program, list(rules)
    for stage in [rule for rule in everything if rule.assumes != {CONTRACT}], everything:
        for _ in range(_MOST_STEPS if stage else 0):
            before = fingerprint(program)
            relax_once(rounds, ROUND, stage)
            passes.run(program, *folding)
            if fingerprint(program) == before:
                break

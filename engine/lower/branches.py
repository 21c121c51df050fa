"""Which short branches are offered to the rules about branches, and what it costs to keep each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence

from nirsat.engine.ir.program import Body, Instr
from nirsat.engine.language.declarations import Rule
from nirsat.engine.passes.floating import everything, operands_of_skeleton, pinned
from nirsat.engine.passes.short_branches import ShortBranch, short_branches
from nirsat.engine.target.legality import PRICE_UNIT, Prices


def offered_branches(
    body: Body, rules: Sequence[Rule], prices: Prices, *, at_any_price: bool = False
) -> dict[ShortBranch, int]:
    """A branch costs an `if`, and an invocation is taken to run each arm half of the time."""
    known = {name for rule in rules for name in rule.mentions}
    found = [
        short
        for short in (short_branches(body) if rules else ())
        if all(statement is None or statement.op in known for statement in short.held)
    ]
    if not found:
        return {}
    fixed, uses = set(pinned(body)), Counter(operands_of_skeleton(body))
    uses.update(src for instr in everything(body) if instr not in fixed for src in instr.srcs)
    at_any_price = at_any_price or any(rule.kind == "lower" for rule in rules)
    offered = {}
    for short in found:
        # The graph charges in full for the values that an arm needs, and nothing for its statement.
        run, saved = _cost(filter(None, short.held), prices), _cost(short.skipped_values(uses, fixed), prices)
        price = max(0, prices.of_branch + ((run if run < math.inf else 0) - saved) / 2)
        if price or at_any_price:
            offered[short] = round(price * PRICE_UNIT)
    return offered


def _cost(instrs: Iterable[Instr], prices: Prices) -> float:
    """What has yet to be lowered may come to any number of instructions."""
    return sum(math.inf if cost is None else cost for cost in map(prices.of_instr, instrs))

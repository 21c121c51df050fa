"""Says a rule's guards in Mesa's conditions. A condition is used only where it expands to the very guards."""

from __future__ import annotations

from collections.abc import Iterable

from nirsat.engine.ir.ops import Op
from nirsat.engine.language.declarations import Declarations
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.state import State
from nirsat.engine.language.statics import arith, conjuncts
from nirsat.engine.language.terms import Arith, Const, Node, Query, Static, Term
from nirsat.engine.language.used_bits import MASK
from nirsat.engine.language.values import Scope
from nirsat.engine.mesa import conditions
from nirsat.engine.support.errors import Place


class Guards:
    """`left` has those that no condition has taken yet, with their places."""

    def __init__(self, guards: Iterable[tuple[Static, Place]], declarations: Declarations) -> None:
        self.left, self.declarations = dict(guards), declarations
        self._all = set(self.left)

    def of_expression(self, node: Node, *, at_root: bool) -> str:
        tests = {conditions.USED_ONCE: arith("<=", Query("use_count", (node,)), 1)}
        if at_root:
            tests = {name: arith("<=", MASK, bits) for name, bits in conditions.USED_BITS.items()} | tests
        return self._taken({name: {test} for name, test in tests.items()})

    def of_variable(self, term: Term, user: Op, position: int) -> str:
        if not self.left:
            return ""
        options = {}
        for name in conditions.known_conditions(self.declarations):
            helper = conditions.helper_for(name, user, position, self.declarations)
            if helper and (
                isinstance(term, Const) or not conditions.is_of_constants(helper, self.declarations)
            ):
                options[name] = self._expanded(helper, term)
        return self._taken(options)

    def _taken(self, options: dict[str, set[Static]]) -> str:
        """The condition that says most of what is left. It may also rule out the sign bit, since Mesa's often do."""
        fitting = [name for name, tests in options.items() if tests - _at_most_signed(tests) <= self._all]
        best = max(fitting, key=lambda name: len(options[name] & self.left.keys()), default=None)
        if best is None or options[best].isdisjoint(self.left):
            return ""
        self.left = {guard: place for guard, place in self.left.items() if guard not in options[best]}
        return best

    def _expanded(self, name: str, term: Term) -> set[Static]:
        helper, expander = self.declarations.helpers[name][0], Expander(self.declarations, State({}))
        expander.matched.append(term)
        scope = Scope(helper.context, dict.fromkeys(helper.parameters or (), term))
        return set(conjuncts(expander.number(helper.body, scope))) - {1}


def _at_most_signed(tests: set[Static]) -> set[Static]:
    tops = [1 << bits - 1 for bits in (8, 16, 32, 64)]
    return {test for test in tests if isinstance(test, Arith) and test.op == "<" and test.args[1] in tops}

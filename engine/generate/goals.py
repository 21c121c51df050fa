"""What a program must hold for a rule to fire: one instance's pattern and guards."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.ops import GROUP_OPS, Op
from nirsat.engine.language.builder import Shapes
from nirsat.engine.language.instances import Domains, Instance
from nirsat.engine.language.state import Answers, State
from nirsat.engine.language.terms import (
    Arith,
    Const,
    Node,
    Query,
    Sequence,
    Static,
    Sym,
    Term,
    Var,
    is_term,
    subterms,
    terms_in,
)


class Unfit(Exception):
    """The choices so far lead to no program."""


class Unsolved(Unfit):
    """A long search found no numbers for which the guards hold."""


@dataclass(frozen=True, eq=False)
class Goal:
    pattern: Term
    domains: Domains
    guards: tuple[Static, ...] = ()
    answers: Answers = field(default_factory=dict)
    beside: tuple[Term, ...] = ()  # values that the program must compute too
    computed: tuple[Static, ...] = ()  # the numbers of the result, which may ask about the program as well
    made: frozenset[str] = frozenset()  # the operations of the result

    @cached_property
    def terms(self) -> list[Term]:
        return list(dict.fromkeys(term for root in (self.pattern, *self.beside) for term in subterms(root)))

    @cached_property
    def nodes(self) -> list[Node]:
        return [term for term in self.terms if isinstance(term, Node) and term.op not in GROUP_OPS]

    @cached_property
    def parts(self) -> list[Static]:
        """Everything that the guards and the result's numbers are made of."""
        roots = reversed((*self.guards, *self.computed))
        return list(walk(roots, lambda part: part.args if isinstance(part, Arith) else ()))

    @cached_property
    def numbers(self) -> list[int]:
        """Those that the rule names. It is likely to change its mind at them."""
        return sorted(part for part in self.parts if isinstance(part, int))

    def answer(self, name: str) -> int | str | None:
        return next((x for asked, x in self.answers.items() if getattr(asked, "name", "") == name), None)


def goal_of(instance: Instance) -> Goal:
    result = instance.result
    if isinstance(result, Sequence):
        computed = tuple(static for term in terms_in(result) for static in _statics(term))
    elif is_term(result):
        computed = tuple(static for term in subterms(result) for static in _statics(term))
    else:
        assert not isinstance(result, Var | Const | Node)
        computed = (result,)
    guards = tuple(guard for guard, _ in instance.guards)
    return Goal(
        instance.pattern,
        instance.domains,
        guards,
        instance.answers,
        instance.wanted,
        computed,
        instance.makes,
    )


def any_use(op: Op) -> Goal:
    state = State({})
    shapes = Shapes(op, state)
    operands = tuple(Var(f"operand.{k}", shape) for k, shape in enumerate(shapes.operands))
    indices = tuple((name, Sym(name)) for name in op.indices)
    return Goal(Node(op.name, operands, indices, shapes.result), state.open_domains())


def _statics(term: Term) -> list[Static]:
    if isinstance(term, Node):
        return [value for _, value in term.indices if isinstance(value, Arith | Query)]
    return [term.value] if isinstance(term, Const) and isinstance(term.value, Arith | Query) else []

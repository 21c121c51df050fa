"""Typed terms: what a rule, a fact or a meaning is once helpers and loops are expanded.

egglog, the prover and the interpreter all start from these. *Statics* are known while rewriting:
unbounded integers, or names. *Terms* are the program's values and derefs.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, TypeGuard

from nirsat.engine.ir.ops import STEPS


@dataclass(frozen=True, slots=True)
class Sym:
    """A static that the pattern binds."""

    name: str


@dataclass(frozen=True, slots=True)
class Arith:
    """An operation of `statics.OPERATIONS`. Truth values are 0 and 1."""

    op: str
    args: tuple[Static, ...]


@dataclass(frozen=True, slots=True)
class Query:
    """A question from `vocabulary`: an analysis (`highest`), an option (`stage`) or an attribute.

    Attributes are named `deref.`, `type.`, `field.`, `var.` or `shader.` plus their key in its tables.
    Types and variables are numbers that only attributes can look into.
    """

    name: str
    args: tuple[Static | Term, ...]


Static: TypeAlias = int | str | Sym | Arith | Query


@dataclass(frozen=True, slots=True)
class Shape:
    bits: Static
    components: Static


@dataclass(frozen=True, slots=True)
class Var:
    """A pattern variable, an operand of a meaning, or the result of a step. A deref has no shape."""

    name: str
    shape: Shape | None


@dataclass(frozen=True, slots=True)
class Const:
    """The same number in every component, modulo the width."""

    value: Static
    shape: Shape


@dataclass(frozen=True, slots=True)
class Node:
    """An operation of the table, with all its indices in the table's order."""

    op: str
    operands: tuple[Term, ...]
    indices: tuple[tuple[str, Static], ...]
    shape: Shape | None  # None: a deref, or no result
    turn: int = 0  # among the statements of a pattern, from 1. Two of them may be spelt alike
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Hashing anew would walk a shared operand once for each path to it.
        object.__setattr__(self, "_hash", hash((self.op, self.operands, self.indices, self.shape)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Node], tuple[object, ...]]:
        return Node, (self.op, self.operands, self.indices, self.shape, self.turn)


Term: TypeAlias = Var | Const | Node


@dataclass(frozen=True, slots=True)
class Branch:
    condition: Term
    then: Sequence
    otherwise: Sequence

    @property
    def arms(self) -> tuple[Sequence, ...]:
        return self.then, self.otherwise

    @property
    def inputs(self) -> tuple[Term, ...]:
        return (self.condition,)


@dataclass(frozen=True, slots=True)
class Carried:
    """A value that each trip of a loop hands on to the next."""

    var: Var
    start: Term
    following: Term


@dataclass(frozen=True, slots=True)
class Loop:
    """After `setup`, each trip runs `head`, leaves if that gives true, and runs `tail`.

    Later terms can name what is carried and the results of the head's steps, as they were in the last trip.
    """

    form: Literal["counted", "retry", "each"]
    setup: Sequence
    carried: tuple[Carried, ...]
    head: Sequence
    tail: Sequence

    @property
    def arms(self) -> tuple[Sequence, ...]:
        return self.setup, self.head, self.tail

    @property
    def inputs(self) -> tuple[Term, ...]:
        return tuple(term for each in self.carried for term in (each.start, each.following))


@dataclass(frozen=True, slots=True)
class Step:
    """An operation that is not pure, a branch or a loop. Later terms name its result by `result`."""

    action: Node | Branch | Loop
    result: Var | None


@dataclass(frozen=True, slots=True)
class Sequence:
    steps: tuple[Step, ...]
    result: Term | None


def is_term(value: object) -> TypeGuard[Term]:
    return isinstance(value, Term)


def subterms(term: Term) -> Iterator[Term]:
    """The term and all below it, each parent first. A shared term comes once."""
    seen: set[int] = set()
    pending = [term]
    while pending:
        term = pending.pop()
        if id(term) not in seen:
            seen.add(id(term))
            yield term
            if isinstance(term, Node):
                pending += reversed(term.operands)


def terms_in(sequence: Sequence) -> Iterator[Term]:
    """Every term of a sequence and its branches, the steps' own nodes included."""
    for step in sequence.steps:
        if isinstance(step.action, Node):
            yield from subterms(step.action)
            continue
        for term in step.action.inputs:
            yield from subterms(term)
        for arm in step.action.arms:
            yield from terms_in(arm)
    if sequence.result:
        yield from subterms(sequence.result)


def loops_in(sequence: Sequence) -> Iterator[Loop]:
    for action in (step.action for step in sequence.steps):
        if isinstance(action, Loop):
            yield action
        for arm in () if isinstance(action, Node) else action.arms:
            yield from loops_in(arm)


def before_steps(deref: Term) -> Term:
    """The deref from which steps lead to this one."""
    while isinstance(deref, Node) and deref.op in STEPS:
        deref = deref.operands[0]
    return deref


def known(static: Static) -> int:
    """Where every number has been settled, as in a meaning at given shapes."""
    assert isinstance(static, int)
    return static


def known_shape(shape: Shape | None) -> tuple[int, int]:
    return (known(shape.bits), known(shape.components)) if shape else (0, 0)


def known_indices(node: Node) -> dict[str, int | str]:
    return {name: static for name, static in node.indices if isinstance(static, int | str)}


def nodes_in(whole: Sequence | Term) -> list[Node]:
    terms = terms_in(whole) if isinstance(whole, Sequence) else subterms(whole)
    return [term for term in terms if isinstance(term, Node)]

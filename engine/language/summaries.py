"""Derives an operation's summary from its meaning, in every case that the meaning has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from nirsat.engine.ir.flags import ALL_MODES
from nirsat.engine.ir.ops import CASTS, Op
from nirsat.engine.ir.program import Kind
from nirsat.engine.ir.summary import ANYTHING, Summary, Touch
from nirsat.engine.language.built_in import built_in_summary
from nirsat.engine.language.declarations import Declarations
from nirsat.engine.language.meanings import every_meaning
from nirsat.engine.language.statics import evaluate, unknowns
from nirsat.engine.language.terms import (
    Loop,
    Node,
    Sequence,
    Static,
    Sym,
    Term,
    Var,
    nodes_in,
    subterms,
)
from nirsat.engine.support.errors import NirsatError

_QUALITIES = ("may_end", "convergent", "acts", "changes", "varies", "is_partial")
_ALL_FLAGS = (1 << 32) - 1


def summary_of(declarations: Declarations, op: Op) -> Summary:
    if not op.has_meaning:
        return built_in_summary(op)
    try:
        meanings = list(every_meaning(op, declarations))
    except NirsatError:  # it unrolls over an index, say
        return Summary(varies=True) if op.kind is Kind.ALU else ANYTHING
    touches: dict[Touch, None] = {}
    used: list[Summary] = []
    for meaning in meanings:
        operands = _Operands(op, meaning)
        for node in nodes_in(meaning):
            used.append(declarations.ops[node.op].summary)
            touches |= {_seen_from_outside(touch, node, operands): None for touch in used[-1].touches}
    return Summary(tuple(touches), **{name: any(getattr(s, name) for s in used) for name in _QUALITIES})


class _Operands:
    """Which of an operation's operands each term of its meaning comes from."""

    def __init__(self, op: Op, meaning: Sequence) -> None:
        self.own = {operand.name: k for k, operand in enumerate(op.operands)}
        self._behind = {name: {k} for name, k in self.own.items()}
        self._follow(meaning)

    def _follow(self, sequence: Sequence) -> None:
        for step in sequence.steps:
            action = step.action
            sources: list[Term | None] = [action] if isinstance(action, Node) else [*action.inputs]
            for each in action.carried if isinstance(action, Loop) else ():
                self._behind[each.var.name] = set(self.own.values())
            for arm in () if isinstance(action, Node) else action.arms:
                self._follow(arm)
                sources.append(arm.result)
            if step.result:
                self._behind[step.result.name] = {k for term in sources if term for k in self.of(term)}

    def of(self, term: Term) -> Iterator[int]:
        for part in subterms(term):
            if isinstance(part, Var):
                yield from self._behind.get(part.name, ())

    def start_of(self, deref: Term) -> int | None:
        """The operand from which steps lead to the deref, and so whose modes it has."""
        while isinstance(deref, Node) and deref.operands and deref.op not in CASTS:
            deref = deref.operands[0]
        return self.own.get(deref.name) if isinstance(deref, Var) else None


def _seen_from_outside(touch: Touch, node: Node, operands: _Operands) -> Touch:
    indices = dict(node.indices)
    place = tuple(sorted({k for position in touch.place for k in operands.of(node.operands[position])}))
    deref = None if touch.deref is None else operands.start_of(node.operands[touch.deref])
    memory = indices.get(touch.index)
    given = [
        value for name, value in indices.items() if touch.takes_flags and name.rpartition("_")[2] == "access"
    ]
    flags = touch.flags
    for value in given:
        flags |= _hidden_flags(value)
    return replace(
        touch,
        modes=(memory & ALL_MODES or touch.modes) if isinstance(memory, int) else touch.modes,
        deref=deref,
        index=memory.name if isinstance(memory, Sym) else "",
        place=place,
        flags=flags,
        takes_flags=any(not isinstance(value, int) for value in given),
    )


def _hidden_flags(access: Static) -> int:
    """Those that it may have where the operation's own `access` has none."""
    if any(part != Sym("access") for part in unknowns(access)):
        return _ALL_FLAGS
    found = evaluate(access, lambda _: 0)
    return found if isinstance(found, int) else _ALL_FLAGS

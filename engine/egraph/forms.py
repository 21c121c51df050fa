"""Operations in outline, by which a rule is seen to have nothing to match in a function."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from nirsat.engine.ir.ops import CASTS, STEPS
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.terms import Arith, Node, Query, Term, before_steps, nodes_in

# An operation, its width and component count, and the modes of the deref that it is or takes first.
# None stands for any.
Form: TypeAlias = tuple[str, int | None, int | None, int | None]


def needs_and_makes(instance: Instance) -> tuple[frozenset[Form], frozenset[Form]]:
    matched = [node for term in (instance.pattern, *instance.wanted) for node in nodes_in(term)]
    modes = {} if instance.rule.kind == "fact" else _required_modes(instance)
    needs, makes = (frozenset(_form(node, modes) for node in nodes) for nodes in (matched, instance.built))
    return needs, makes


def _required_modes(instance: Instance) -> dict[Term, int]:
    """By the start of each chain whose modes a guard fixes."""
    found = {}
    for guard, _ in instance.guards:
        match guard:
            case Arith("==", (Query("deref.modes", (deref,)), int(modes))) if isinstance(deref, Term):
                found[before_steps(deref)] = modes
    return found


def _form(node: Node, required: Mapping[Term, int]) -> Form:
    is_deref = node.op in (*CASTS, *STEPS, "deref_var")
    shape = node.shape if node.shape or is_deref or not node.operands else node.operands[-1].shape
    bits, count = (shape.bits, shape.components) if shape else (None, None)
    start = before_steps(node if is_deref or not node.operands else node.operands[0])
    stated = dict(start.indices)["modes"] if isinstance(start, Node) and start.op in CASTS else None
    return node.op, _known(bits), _known(count), required.get(start, _known(stated))


def _known(static: object) -> int | None:
    return static if isinstance(static, int) else None


class Present:
    """The forms that a graph has or may come to have."""

    def __init__(self, *, by_modes: bool) -> None:
        self.forms: set[Form] = set()
        self.by_op: dict[str, list[Form]] = {}
        self._by_modes = by_modes

    def add(self, forms: Iterable[Form]) -> set[Form]:
        """Gives those that are new."""
        new = set(forms) - self.forms
        self.forms |= new
        for form in new:
            self.by_op.setdefault(form[0], []).append(form)
        return new

    def lacks(self, ops: Iterable[str]) -> str | None:
        for op in ops:
            if op not in self.by_op:
                return op
        return None

    def misfit(self, needs: Iterable[Form]) -> str | None:
        """The operation of a form that does not occur."""
        for op, bits, count, modes in needs:
            for _, b, c, m in self.by_op.get(op, ()):
                if (
                    (not bits or b == bits or b is None)
                    and (not count or c == count or c is None)
                    and (not modes or m == modes or m is None or not self._by_modes)
                ):
                    break
            else:
                return op
        return None

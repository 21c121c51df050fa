"""An `if` as a pattern. It is one node, whose operands are the condition and what each arm holds."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.ops import BARE_IF, MATCHED_IFS, MERGING_IF, PURE, OpTable
from nirsat.engine.language.state import State
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.terms import Branch, Node, Sequence, Shape, Step, Sym, Term, Var
from nirsat.engine.language.values import Scope, shape_of
from nirsat.engine.support.errors import NirsatError

_BOOLEAN = Shape(1, 1)
_RUNS = ("runs_then", "runs_otherwise")


def read_branch(
    node: Syntax, read: Callable[[Syntax, bool], Term], scope: Scope, state: State, ops: OpTable
) -> Node:
    """`read` takes a pattern, and whether that may be a statement."""
    test, place = read(node.parts[0], False), scope.place(node)
    if test.shape is None:
        raise NirsatError("a condition must be a value", scope.place(node.parts[0]))
    state.unify_shapes(test.shape, _BOOLEAN, "a condition", scope.place(node.parts[0]))
    arms = [read(part, True) if part else None for part in (_content(arm, scope) for arm in node.parts[1:])]
    if any(isinstance(arm, Node) and arm.op in MATCHED_IFS for arm in arms):
        raise NirsatError("a branch can only be a pattern's root", place)
    runs = [int(isinstance(arm, Node) and ops[arm.op].effect is not PURE) for arm in arms]
    then, otherwise = (arm or Var(state.name("_"), _BOOLEAN) for arm in arms)
    merges = all(arm and arm.shape for arm in arms)
    if merges:
        state.unify_shapes(shape_of(otherwise), shape_of(then), "the second arm", place)
    elif any(arm and not is_statement for arm, is_statement in zip(arms, runs, strict=True)):
        raise NirsatError("both arms of this branch must give a value, or else neither", place)
    op = ops[MERGING_IF if merges else BARE_IF]
    indices = {name: Sym(state.name(name)) for name in op.indices} | dict(zip(_RUNS, runs, strict=True))
    return Node(op.name, (test, then, otherwise), tuple(indices.items()), then.shape if merges else None)


def _content(arm: Syntax, scope: Scope) -> Syntax | None:
    parts = [part for part in arm.parts if part.present]
    if arm.kind == "conditional" or len(parts) > 1 or any(part.kind == "let" for part in parts):
        raise NirsatError("an arm of a pattern holds one value, one statement or nothing", scope.place(arm))
    return parts[0] if parts else None


def statements_in_arms(pattern: Term) -> list[Node]:
    """Any other pattern than a branch has none."""
    if not isinstance(pattern, Node) or pattern.op not in MATCHED_IFS:
        return []
    return [
        step.action for arm in as_branch(pattern).arms for step in arm.steps if isinstance(step.action, Node)
    ]


def as_branch(pattern: Node) -> Branch:
    """What the matched node does."""

    def arm(term: Term, runs: str) -> Sequence:
        merges = pattern.op == MERGING_IF
        if not (isinstance(term, Node) and dict(pattern.indices)[runs]):
            return Sequence((), term if merges else None)
        result = Var(f"{runs}.result", term.shape) if merges else None
        return Sequence((Step(term, result),), result)

    return Branch(pattern.operands[0], *map(arm, pattern.operands[1:], _RUNS))

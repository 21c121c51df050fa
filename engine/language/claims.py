"""Holds the effect that an operation declares against its meaning. Code moves on the strength of that word.

`commutative` takes a solver, so the prover sees to it.
"""

from __future__ import annotations

from nirsat.engine.errors import NirsatError
from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import Effect, Op, OpTable
from nirsat.engine.language.declarations import Declarations
from nirsat.engine.language.meanings import any_meaning, every_meaning
from nirsat.engine.language.terms import Node, Term, Var, subterms, terms_in

_ALWAYS_THERE = (flags.PUSH_CONST, flags.UNIFORM)  # no branch can be what makes a fixed place in these exist
_WRITTEN_IN_THE_SHADER = (flags.TEMP, flags.SHADER_TEMP, flags.FUNCTION_TEMP, flags.SHARED, flags.SHADER_OUT)


def check_effect(op: Op, declarations: Declarations) -> None:
    any_meaning(op, declarations, {})  # its mistakes come first
    if op.effect is Effect.WRITES:
        return
    place = declarations.meanings[op.name].place
    claim = f"{op.name} is declared " + ("'reads'" if op.effect is Effect.READS else op.effect.value)
    for meaning in every_meaning(op, declarations):
        for node in (term for term in terms_in(meaning) if isinstance(term, Node)):
            if reason := _objection(op, node, declarations.ops):
                raise NirsatError(f"{claim}, but {node.op} in its meaning {reason}", place)
    if op.summary.flags & flags.VOLATILE:
        raise NirsatError(
            f"{claim}, so it goes where nothing uses it, but its meaning may be volatile; "
            "pass on an index named access, or state no effect",
            place,
        )


def _objection(op: Op, node: Node, ops: OpTable) -> str | None:
    used = ops[node.op]
    if used.effect is Effect.WRITES:
        return "may write"
    if op.effect is Effect.READS or used.effect is Effect.PURE:
        return None
    if used.summary.convergent:
        return "depends on other invocations"
    if used.summary.changes:
        return "depends on when it runs"
    indices = dict(node.indices)
    if op.effect is Effect.REORDERABLE:
        # That any other memory never changes is a promise, which each rule that makes the operation must keep.
        access = indices.get("access")
        is_promised = isinstance(access, int) and access & flags.ACCESS["reorderable"]
        memories = (indices.get(touch.index, touch.modes) for touch in used.summary.touches)
        is_written = not is_promised and any(memory in _WRITTEN_IN_THE_SHADER for memory in memories)
        return "reads memory that the shader may write" if is_written else None
    if used.effect is not Effect.INVARIANT and (node.op != "read" or indices["memory"] not in _ALWAYS_THERE):
        return "reads" if used.effect is Effect.READS and op.effect is Effect.PURE else "may fault"
    fixed = [operand.name for operand in op.operands] if op.effect is Effect.INVARIANT else []
    is_fixed = all(_is_fixed(part, fixed, ops) for operand in node.operands for part in subterms(operand))
    return None if is_fixed else "may fault, since its operands are not fixed"


def _is_fixed(term: Term, names: list[str], ops: OpTable) -> bool:
    if isinstance(term, Var):
        return term.name in names
    return not isinstance(term, Node) or not ops[term.op].summary.varies

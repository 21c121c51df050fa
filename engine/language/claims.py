"""Holds the effect that an operation declares against its meaning. Code moves on the strength of that word.

`commutative` takes a solver, so here it only becomes a rule for the prover.
"""

from __future__ import annotations

from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import Effect, Op, OpTable
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.calls import FUNCTIONS
from nirsat.engine.language.declarations import Declarations, Rule
from nirsat.engine.language.declare import declare
from nirsat.engine.language.meanings import any_meaning, every_meaning
from nirsat.engine.language.summaries import summary_of
from nirsat.engine.language.terms import Node, Term, Var, nodes_in, subterms
from nirsat.engine.support.errors import NirsatError, Source

_ALWAYS_THERE = (flags.PUSH_CONST, flags.UNIFORM)  # no branch can be what makes a fixed place in these exist
_WRITTEN_IN_THE_SHADER = (flags.TEMP, flags.SHADER_TEMP, flags.FUNCTION_TEMP, flags.SHARED, flags.SHADER_OUT)


def check_effect(op: Op, declarations: Declarations) -> None:
    any_meaning(op, declarations, {})  # its mistakes come first
    if op.effect is Effect.WRITES or op.kind is Kind.ALU:  # the meaning of the latter can have no steps
        return
    place = declarations.meanings[op.name].place
    claim = f"{op.name} is declared " + ("'reads'" if op.effect is Effect.READS else op.effect.value)
    try:
        meanings = list(every_meaning(op, declarations))
    except NirsatError:  # it unrolls over an index, say
        names = {
            name for helper in declarations.behind(op.name) for name in helper.context.callees(helper.body)
        }
        effects = {
            declarations.ops[name].effect if name in declarations.ops else None
            for name in names - {*declarations.helpers, *FUNCTIONS}
        }
        if op.effect is Effect.READS and effects.isdisjoint((Effect.WRITES, None)):
            return
        raise NirsatError(
            f"{claim}, which cannot be checked: its meaning takes another form for each index", place
        ) from None
    for meaning in meanings:
        for node in nodes_in(meaning):
            if reason := _objection(op, node, declarations.ops):
                raise NirsatError(f"{claim}, but {node.op} in its meaning {reason}", place)
    if op.summary.flags & flags.VOLATILE:
        raise NirsatError(
            f"{claim}, so it goes where nothing uses it, but its meaning may be volatile; "
            "pass on an index named access, or state no effect",
            place,
        )


def swapping(op: Op) -> Rule:
    """The rule that `commutative` stands for. It has the operation's name."""
    names = [
        f"{operand.name}_" if operand.name in ("true", "false", "_") else operand.name
        for operand in op.operands
    ]
    sides = (
        f"{op.name}({', '.join(operands)}, ...)" for operands in (names, [names[1], names[0], *names[2:]])
    )
    text = "\n" * (op.place.line - 1) + f"rule {op.name}: {' => '.join(sides)}"
    declarations = Declarations(summary_of)
    declare(Source(op.place.source.name, text), declarations)
    return declarations.rules[op.name]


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

"""The floats of a pattern that `no_nan` and `no_inf` speak of."""

from __future__ import annotations

from collections.abc import Container, Iterator

from nirsat.engine.language.terms import Node, Term
from nirsat.engine.prove.execution import Frame
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift


def moved_lane(frame: Frame, node: Node, lane: Formula) -> tuple[Term, Formula] | None:
    """Where a lane comes from, if the node only picks or gathers lanes."""
    if node.op == "lane":
        return node.operands[0], frame.static(node.indices[0][1])
    if node.op == f"vec{len(node.operands)}":
        return node.operands[frame.case.concrete(lane)], FALSE
    return None


def exposed(
    frame: Frame, term: Term, lane: Formula, among: Container[Node]
) -> Iterator[tuple[Term, Formula]]:
    """The lanes in which a special value leaves this one wholly open, at the operations `among`.

    A float operation hands that on, since its open operand may be special again. A select or a mask
    does not: it may be there to drop just that value.
    """
    if not isinstance(term, Node):
        return
    op = frame.world.ops[term.op]
    if source := moved_lane(frame, term, lane):
        yield from exposed(frame, *source, among)
    if term.op in ("inot", "mov"):
        yield from exposed(frame, term.operands[0], lane, among)
    if not op.is_about_floats:
        return
    if op.gives_float and term in among:
        yield term, lane
    for operand in (term.operands[k] for k in op.float_sources):
        if op.lanewise:
            lanes = [lane]
        else:
            is_whole = frame.value(term).count is TRUE
            lanes = [*map(lift, range(frame.case.concrete(frame.value(operand).count)))] * is_whole
        for each in lanes:
            if term in among:
                yield operand, each
            yield from exposed(frame, operand, each, among)

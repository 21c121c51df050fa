"""`place` declarations: where in memory a target keeps the cells of a stage's inputs or outputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from nirsat.engine.ir.flags import MODES, SHADER_IN, SHADER_OUT, SHARED
from nirsat.engine.language.declarations import Declarations, Placement
from nirsat.engine.language.expressions import Expander
from nirsat.engine.language.state import Question, State, parameter_answers
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Query, Shape, Static, Sym, Term, Var
from nirsat.engine.language.values import Scope, as_value, shape_of
from nirsat.engine.support.errors import NirsatError

ARRAYED = Var("arrayed", Shape(32, 1))
SLOT_NUMBER, COMPONENT = Sym("slot"), Sym("component")
ADDRESS_LIMIT = 1 << 32  # a cell at or past it, or off a multiple of four, is undefined


@dataclass(frozen=True, slots=True, eq=False)
class SlotPlace:
    """A cell is written to every place that holds it, and read from the first. Without one it reads as 0.

    `holds` and `address` are over SLOT_NUMBER, COMPONENT and `shader`; the address also over ARRAYED.
    """

    name: str
    mode: int
    memory: int  # shared or system
    buffer: int
    holds: Static
    address: Term  # 64 bits


def places_in(declarations: Declarations, stage: str, settings: Mapping[str, int | str]) -> list[SlotPlace]:
    answers = {**parameter_answers(settings), Query("stage", ()): stage}
    try:
        found = [_expanded(each, declarations, State(answers)) for each in declarations.places.values()]
    except Question as question:
        raise NirsatError(
            "in a place, only the stage and parameters can choose between values; 'where' can test the rest",
            question.place,
        ) from None
    return [place for place in found if place]


def _expanded(placement: Placement, declarations: Declarations, state: State) -> SlotPlace | None:
    _, mode_node, memory_node, buffer_node, address_node, clauses = placement.node.parts
    scope = Scope(placement.context, {"arrayed": ARRAYED, "slot": SLOT_NUMBER, "component": COMPONENT})
    expander = Expander(declarations, state)
    holds: Static = 1
    for clause in clauses.parts:
        if clause.kind != "where":
            raise NirsatError("a place has no widths and no assumptions", scope.place(clause))
        for guard in clause.parts:
            holds = arith("&&", holds, expander.number(guard, scope))
            if holds == 0:
                return None
    mode, memory = expander.number(mode_node, scope), expander.number(memory_node, scope)
    buffer = expander.number(buffer_node, scope) if buffer_node.present else 0
    if not isinstance(mode, int) or mode not in (SHADER_IN, SHADER_OUT):
        raise NirsatError("a place is for shader_in or shader_out", scope.place(mode_node))
    if not isinstance(memory, int) or not isinstance(buffer, int) or not _exists(memory, buffer):
        raise NirsatError("a place lies in shared, or in system[NUMBER]", scope.place(memory_node))
    here = scope.place(address_node)
    address = as_value(expander.expand(address_node, scope), state, here)
    if expander.builder.steps:
        raise NirsatError("an address must be a pure value", here)
    state.unify_shapes(shape_of(address), Shape(64, 1), "an address", here)
    settled = state.settle()
    return SlotPlace(placement.name, mode, memory, buffer, settled.static(holds), settled.term(address))


def _exists(memory: int, buffer: int) -> bool:
    return buffer >= 0 if memory == MODES["system"] else (memory, buffer) == (SHARED, 0)

"""A floating function as rules see it: the operations, types and variables that it holds."""

from __future__ import annotations

from nirsat.engine.egraph.forms import Form
from nirsat.engine.ir import types
from nirsat.engine.ir.closure import walk
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.ops import AS_OPERAND, NO_OPERAND, PHI_NOTES, OpTable
from nirsat.engine.ir.program import ALU, DEREF, PHI, TEX, Body, Instr, Kind, Program, Variable
from nirsat.engine.passes.floating import everything


def op_name(instr: Instr) -> str:
    """The instruction's name in rules."""
    if instr.op == "swizzle":
        return "lane"
    if instr.op == "deref_cast":
        source = instr.srcs[0]
        same_shape = (source.bits, source.components) == (instr.bits, instr.components)
        return "deref_cast" if source.kind is DEREF and same_shape else "deref_at"
    return instr.op


def wants_deref(user: Instr, position: int, program: Program, ops: OpTable) -> bool:
    """Whether an operand that is a deref stays one, or stands for its address."""
    if user.kind is Kind.CALL:
        deref = user.srcs[position]
        return format_name(program, deref.number("modes"), deref.type) is None
    if user.kind is TEX:
        return program.formats.get("texture") != "index"
    op = ops.get(op_name(user))
    return op.operands[position].shape.is_deref if op else user.kind is not PHI and user.kind is not ALU


def asks_for_address(user: Instr, program: Program, ops: OpTable) -> bool:
    """Whether it has a deref where a value belongs."""
    for position, src in enumerate(user.srcs):
        if src.kind is DEREF and not wants_deref(user, position, program, ops):
            return True
    return False


class Contents:
    """What a function holds, which decides the rules worth running on it."""

    def __init__(self, program: Program, body: Body, ops: OpTable) -> None:
        self.program, self.body, self.ops = program, body, ops
        self.instrs = everything(body)
        self.forms: set[Form] = set()
        self.derefs: list[Instr] = []
        self.aggregates: list[types.Type] = []  # those that an intrinsic takes whole, as a copy does
        for instr in self.instrs:
            self._add_form(instr)
        self.variables: dict[Variable, int] = {}
        self.types: dict[types.Type, int] = {}
        for deref in self.derefs:
            if deref.var and deref.var not in self.variables:
                self.variables[deref.var] = len(self.variables)
                self._add_type(deref.var.type)
            if deref.type and deref.type not in self.types:
                self._add_type(deref.type)

    def pointer_shape(self, variable: Variable) -> tuple[int, int]:
        return next((deref.bits, deref.components) for deref in self.derefs if deref.var is variable)

    def _add_form(self, instr: Instr) -> None:
        srcs, modes = instr.srcs, None
        if instr.kind is DEREF:
            self.derefs.append(instr)
            modes = instr.number("modes")
            self.forms.add(("addr", instr.bits, instr.components, modes))
        elif srcs and instr.kind is not ALU:
            modes = srcs[0].number("modes") if srcs[0].kind is DEREF else None
            if len(srcs) > 1 and instr.kind is Kind.INTRINSIC:
                self.aggregates += [s.type for s in srcs if s.type and not isinstance(s.type, types.Vector)]
        if instr.kind is TEX:
            self.forms.update(((NO_OPERAND, 1, 1, None), (AS_OPERAND, 32, 1, None)))
        if instr.kind is PHI:
            self.forms.update((note, instr.bits, instr.components, None) for note in PHI_NOTES)
        like = instr if instr.bits or not srcs else srcs[-1]  # with no result, it goes by its last operand
        self.forms.add((op_name(instr), like.bits, like.components, modes))

    def _add_type(self, root: types.Type) -> None:
        if root not in self.types:
            for type_ in walk([root], types.parts_of):
                self.types.setdefault(type_, len(self.types))

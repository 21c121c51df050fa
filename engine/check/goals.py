"""Address arithmetic, whose mistakes only show once it has had telling operands."""

from __future__ import annotations

from nirsat.engine.check.roles import Roles
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.ir.cfg import FlowGraph
from nirsat.engine.ir.program import Instr, Kind

# The operand values that would hide a wrong operation.
_BLAND = {
    **dict.fromkeys(("iadd", "isub", "ior", "ixor", "iand", "ishl", "ushr", "ishr"), (0,)),
    **dict.fromkeys(("deref_array", "deref_ptr_as_array"), (0,)),
    **dict.fromkeys(("imul", "amul", "udiv", "idiv", "umod", "imod", "irem"), (0, 1)),
}


class Goals:
    def __init__(self, graph: FlowGraph, roles: Roles) -> None:
        self.arithmetic = _address_arithmetic(graph, roles)

    def telling(self, outcome: Outcome) -> set[Instr]:
        """The arithmetic whose last operands would have shown a mistake, in a run that used its result."""
        return {
            instr
            for instr in outcome.probes
            if instr in self.arithmetic
            and outcome.hits[self.arithmetic[instr]]
            and not any(
                x in _BLAND[instr.op] and _varies(src)
                for x, src in zip(last_operands(outcome, instr), instr.srcs, strict=True)
            )
        }


def last_operands(outcome: Outcome, instr: Instr) -> Lanes:
    """By their first lanes."""
    return tuple(operand[0] for operand in outcome.probes[instr][-1])


def _address_arithmetic(graph: FlowGraph, roles: Roles) -> dict[Instr, int]:
    """Each with the block of the first access that depends on it."""
    found: dict[Instr, int] = {}
    seen: set[Instr] = set()
    for position, block in enumerate(graph.blocks):
        accesses = [instr for instr in block.instrs if instr.kind is Kind.INTRINSIC]
        pending = [address for access in reversed(accesses) for address in roles.addresses(access)]
        while pending:
            if (instr := pending.pop()) not in seen:
                seen.add(instr)
                pending += instr.srcs
                if instr.op in _BLAND and any(map(_varies, instr.srcs)):
                    found[instr] = position
    return found


def _varies(value: Instr) -> bool:
    return value.kind not in (Kind.CONST, Kind.DEREF)

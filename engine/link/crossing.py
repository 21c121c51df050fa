"""Finds the accesses to another invocation's vertex or primitive, by letting the rules simplify each index."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr, Kind, Program, blocks, constant, swizzle
from nirsat.engine.ir.slot_use import SlotAccess
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.passes.floating import everything

_PROBE = "probe"  # no rule knows it, so it stays while its operand is simplified
_RULES = "tidy+arith+widths+identities"


def crossing_accesses(program: Program, accesses: list[SlotAccess], lowerer: Lowerer) -> list[SlotAccess]:
    """Those whose arrayed index the e-graph cannot show to be the invocation's own. It changes `program`."""
    arrayed = [access for access in accesses if access.arrayed]
    if program.stage not in ("TESS_CTRL", "MESH") or not arrayed:
        return []
    probes: dict[Instr, list[Instr]] = {}
    for number, access in enumerate(arrayed):
        index = access.arrayed
        if index and index.kind is not Kind.DEREF:
            tests = [_alu("ieq", _alu("i2i32", index), own, bits=1) for own in _own_indices(program)]
            probe = Instr(Kind.INTRINSIC, _PROBE, tests, indices={"base": number})
            probes.setdefault(access.instr, []).append(probe)
    for block in (block for body in program.bodies() for block in blocks(body)):
        block.instrs = [each for instr in block.instrs for each in (*probes.get(instr, ()), instr)]
    _state_ranges(program)
    lowering = lowerer.start(program)
    lowerer.run_pass(lowering, _RULES)
    own = {
        instr.number("base")
        for instr in lowering.program.instrs()
        if instr.op == _PROBE and any(test.values == (1,) and test.kind is Kind.CONST for test in instr.srcs)
    }
    return [access for number, access in enumerate(arrayed) if number not in own]


def _alu(op: str, *operands: Instr, bits: int = 32) -> Instr:
    return Instr(Kind.ALU, op, list(operands), bits, 1)


def _system(name: str, components: int = 1) -> Instr:
    return Instr(Kind.INTRINSIC, f"load_{name}", [], 32, components)


def _own_indices(program: Program) -> list[Instr]:
    """The ways in which the invocation can name itself."""
    if program.stage == "TESS_CTRL":
        return [_system("invocation_id")]
    found, size = [_system("local_invocation_index")], program.workgroup_size
    if size and len(size) == 3 and all(size):
        x, y, z = (swizzle(_system("local_invocation_id", 3), axis) for axis in range(3))
        row, plane = constant(32, size[0]), constant(32, size[0] * size[1])
        found.append(_alu("iadd", _alu("iadd", _alu("imul", z, plane), _alu("imul", y, row)), x))
        found.append(_alu("iadd", _alu("iadd", x, _alu("imul", y, row)), _alu("imul", z, plane)))
    return found


def _state_ranges(program: Program) -> None:
    """Clamps the invocation id to what it can be anyway, which tells the range analysis."""
    size = program.header.tcs_vertices_out
    if program.stage != "TESS_CTRL" or not size:
        return
    for instr in (instr for body in program.bodies() for instr in everything(body)):
        if instr.op == "load_invocation_id":
            instr.kind, instr.op = Kind.ALU, "umin"
            instr.srcs = [_system("invocation_id"), constant(32, size - 1)]

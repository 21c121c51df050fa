"""Finds the accesses to another invocation's vertex or primitive, by letting the rules simplify each index."""

from __future__ import annotations

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.program import Instr, Kind, Program, blocks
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
    b = Builder(lowerer.library.ops)  # what it makes floats
    own_indices = _own_indices(b, program)
    probes: dict[Instr, list[Instr]] = {}
    for number, access in enumerate(arrayed):
        index = access.arrayed
        if index and index.kind is not Kind.DEREF:
            tests = [b.ieq(b.i2i32(index), own) for own in own_indices]
            probe = Instr(Kind.INTRINSIC, _PROBE, tests, indices={"base": number})
            probes.setdefault(access.instr, []).append(probe)
    for block in (block for body in program.bodies() for block in blocks(body)):
        block.instrs = [each for instr in block.instrs for each in (*probes.get(instr, ()), instr)]
    _state_ranges(b, program)
    lowering = lowerer.start(program)
    lowerer.run_pass(lowering, _RULES)
    own = {
        instr.number("base")
        for instr in lowering.program.instrs()
        if instr.op == _PROBE and any(test.values == (1,) and test.kind is Kind.CONST for test in instr.srcs)
    }
    return [access for number, access in enumerate(arrayed) if number not in own]


def _own_indices(b: Builder, program: Program) -> list[Instr]:
    """The ways in which the invocation can name itself."""
    if program.stage == "TESS_CTRL":
        return [b.intrinsic("load_invocation_id", shape=(32, 1))]
    found, size = [b.intrinsic("load_local_invocation_index", shape=(32, 1))], program.workgroup_size
    if size and len(size) == 3 and all(size):
        x, y, z = b.lanes(b.intrinsic("load_local_invocation_id", shape=(32, 3)))
        rows, planes = b.imul(y, size[0]), b.imul(z, size[0] * size[1])
        found += b.iadd(b.iadd(planes, rows), x), b.iadd(b.iadd(x, rows), planes)
    return found


def _state_ranges(b: Builder, program: Program) -> None:
    """Clamps the invocation id to what it can be anyway, which tells the range analysis."""
    size = program.header.tcs_vertices_out
    if program.stage != "TESS_CTRL" or not size:
        return
    for instr in (instr for body in program.bodies() for instr in everything(body)):
        if instr.op == "load_invocation_id":
            instr.kind, instr.op = Kind.ALU, "umin"
            instr.srcs = [b.intrinsic("load_invocation_id", shape=(32, 1)), b.constant(32, size - 1)]

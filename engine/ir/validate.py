"""Checks that a program is well formed: its control flow here, and each instruction in `well_typed`."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.ir.cfg import flow_graph
from nirsat.engine.ir.flags import CONSTANT, GLOBAL
from nirsat.engine.ir.formats import pointer_bits
from nirsat.engine.ir.layout import has_layout
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Block, Body, If, Instr, Kind, Loop, Program, Variable
from nirsat.engine.ir.types import size_of
from nirsat.engine.ir.well_typed import TypeChecker, shape_text
from nirsat.engine.support.errors import NirsatError, Place

_POSITIONED = frozenset([Kind.PHI, Kind.JUMP])  # these cannot stand just anywhere in a block


def validate(program: Program, ops: OpTable) -> None:
    """Raises an error at the first instruction that is wrong. Unknown operations may have any shape."""
    for variable in program.all_variables():
        _check_addresses(program, variable)
    for function in program.functions:
        if function.body is not None:
            _check_structure(program, function.body)
            _FlowChecker(program, function.body, TypeChecker(program, function, ops)).check()


def _check_addresses(program: Program, variable: Variable) -> None:
    if not variable.addresses:
        return
    if program.stage != "KERNEL" or not variable.mode & (CONSTANT | GLOBAL) or variable.initializer is None:
        problem = "only the initializer of a kernel's constant or global variable can hold addresses"
    elif not has_layout(variable.type) or variable.driver_location is None:
        problem = "a variable that holds addresses must state its layout and its offset"
    elif max(variable.addresses).at + pointer_bits(program) // 8 > size_of(variable.type):
        problem = f"the address at byte {max(variable.addresses).at} lies past the variable's end"
    else:
        return
    raise NirsatError(problem, program.place(variable))


def _check_structure(program: Program, body: Body) -> None:
    pending = [body]
    while pending:
        inner = pending.pop()
        constructs = inner[1::2]
        if len(inner) % 2 == 0 or set(map(type, inner[::2])) != {Block} or Block in map(type, constructs):
            raise NirsatError("every 'if' and 'loop' must stand between two blocks", program.source.at(0))
        for node in constructs:
            if isinstance(node, If):
                pending += [node.then, node.otherwise]
            elif isinstance(node, Loop):
                pending += [node.body, node.continuing] if node.continuing else [node.body]


class _FlowChecker:
    def __init__(self, program: Program, body: Body, types: TypeChecker) -> None:
        self.program, self.types = program, types
        self.graph = flow_graph(body)
        self.homes: dict[Instr, Block] = {}  # of the instructions met so far
        self.phis: list[Instr] = []  # their sources may stand further down

    def check(self) -> None:
        for block in self.graph.blocks:
            self._check_block(block)
            if branch := self.graph.branch.get(block):
                self._check_condition(branch, block)
        for phi in self.phis:
            self._check_phi(phi, self.homes[phi])

    def _check_block(self, block: Block) -> None:
        homes, type_problem = self.homes, self.types.problem
        previous, follows_positioned = None, False
        for instr in block.instrs:
            is_positioned = instr.kind in _POSITIONED
            if is_positioned and instr.kind is Kind.PHI:
                self.phis.append(instr)
            else:
                for source in instr.srcs:
                    if homes.get(source) is not block or not source.bits:
                        self._check_use(source, block, instr)
            is_suspect = is_positioned or follows_positioned or instr in homes
            if problem := (is_suspect and self._misplaced(instr, previous, block)) or type_problem(instr):
                raise NirsatError(problem, self.program.place(instr))
            homes[instr], previous, follows_positioned = block, instr, is_positioned

    def _misplaced(self, instr: Instr, previous: Instr | None, block: Block) -> str | None:
        if instr in self.homes:
            return f"this {instr.op} stands in the program twice"
        if previous and previous.kind is Kind.JUMP:
            return f"nothing can follow '{previous.op}' in its block"
        if instr.kind is Kind.PHI and previous and previous.kind is not Kind.PHI:
            return "a phi must come before the other instructions of its block"
        if instr.kind is Kind.JUMP and instr.op in ("break", "continue") and not self.graph.loops[block]:
            return f"'{instr.op}' is not inside a loop"
        return None

    def _check_use(self, value: Instr, block: Block, user: Instr | If) -> None:
        home = self.homes.get(value)
        if not value.bits:
            problem = "has no result"
        elif home is None:
            problem = "is not defined before it"
        elif not self.graph.dominates(home, block) and block in self.graph.reachable:
            problem = "does not dominate it: some path gets here without passing it"
        else:
            return
        unit = "word" if self.program.source.text is None else "line"
        raise NirsatError(
            f"this uses the {value.op} of {unit} {value.line}, which {problem}", self.program.place(user)
        )

    def _check_condition(self, branch: If, block: Block) -> None:
        self._check_use(branch.condition, block, branch)
        if branch.condition.components != 1 or branch.condition.bits not in (1, 32):  # drivers widen theirs
            message = f"a condition must be one boolean, not {shape_text(branch.condition)}"
            raise NirsatError(message, self.program.place(branch))

    def _check_phi(self, phi: Instr, block: Block) -> None:
        graph, place = self.graph, self.program.place(phi)
        require_phi_edges(phi, graph.preds[block], lambda pred: f"b{graph.order[pred]}", place)
        for source, pred in zip(phi.srcs, phi.preds or (), strict=True):
            self._check_use(source, pred, phi)
            require_phi_shape(phi, source, place)


def require_phi_edges(phi: Instr, preds: list[Block], label: Callable[[Block], str], place: Place) -> None:
    if not len(phi.srcs) == len(phi.preds or ()) == len(preds) or set(phi.preds or ()) != set(preds):
        names = ", ".join(map(label, preds)) or "it has none"
        raise NirsatError(f"a phi needs one source for each predecessor of its block ({names})", place)


def require_phi_shape(phi: Instr, source: Instr, place: Place) -> None:
    if (source.bits, source.components) != (phi.bits, phi.components):
        message = f"this phi is {shape_text(phi)}, but one of its sources is {shape_text(source)}"
        raise NirsatError(message, place)

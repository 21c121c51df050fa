"""Random control flow, and the program as a whole."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from random import Random

from nirsat.engine.generate.accesses import IN_MEMORY, Accesses
from nirsat.engine.generate.declarations import Declarations
from nirsat.engine.generate.table import arithmetic_of
from nirsat.engine.generate.types import chance
from nirsat.engine.generate.values import ValueBuilder
from nirsat.engine.ir.cfg import phi_after
from nirsat.engine.ir.derefs import cast
from nirsat.engine.ir.flags import GENERIC, GLOBAL, SHARED, SSBO
from nirsat.engine.ir.program import Block, If, Instr, Kind, Loop, Program
from nirsat.engine.ir.types import Vector
from nirsat.engine.language.library import Library
from nirsat.engine.support.errors import Source

_MAX_DEPTH = 2


def draw_program(
    random: Random, stage: str, formats: Mapping[str, str], library: Library, is_wide: bool
) -> Program:
    """In deref form, with every layout stated. With `is_wide`, it computes with any ALU operation."""
    program = Program(stage, Source("generated"), formats=dict(formats))
    builder = ValueBuilder(random, program, library)
    _Statements(builder, Accesses(builder, Declarations(builder)), is_wide).sequence(0)
    return builder.finish()


class _Statements:
    def __init__(self, builder: ValueBuilder, accesses: Accesses, is_wide: bool) -> None:
        self.is_wide = is_wide
        self.builder, self.random, self.accesses = builder, builder.random, accesses
        self.loops: list[dict[Instr, Instr]] = []  # each one's phis, with their next values

    def sequence(self, depth: int) -> None:
        """A choice that is listed several times is that much more likely."""
        accesses = self.accesses
        choices: list[Callable[[], None]] = [accesses.load, accesses.store] * 4
        choices += [accesses.atomic, accesses.copy, accesses.query, accesses.stored_pointer]
        choices += (
            [accesses.atomic] if accesses.declared.in_kernel else [accesses.image, accesses.interpolate]
        )
        choices += (
            [self.compute] * 5 + [self.select, self.across] + [self.any_arithmetic] * (6 * self.is_wide)
        )
        choices += [self.fence] if depth == 0 else [self.jump] * (2 if self.loops else 1)
        if depth < _MAX_DEPTH:
            choices += [partial(self.branch, depth + 1), partial(self.loop, depth + 1)] * 2
        for count in range(3 if depth else 8):
            if count and not chance(self.random, 50 if depth else 80):
                break
            self.random.choice(choices)()
        if depth == 0:
            accesses.load()

    def compute(self) -> None:
        bits = self.random.choice((32, 32, 64, 64, 1, 16, 8))
        self.accesses.observe(self.builder.number(bits, 3, 85))

    def any_arithmetic(self) -> None:
        self.accesses.observe(
            self.builder.any_operation(self.random.choice(arithmetic_of(self.builder.library)))
        )

    def across(self) -> None:
        """A subgroup operation, whose result changes if it moves to another branch."""
        op = self.random.choice(("reduce", "inclusive_scan", "read_first_invocation"))
        self.accesses.observe(self.builder.intrinsic(op, self.builder.known(32), shape=(32, 1)))

    def jump(self) -> None:
        builder = self.builder
        op = self.random.choice(("break", "continue")) if self.loops else "return"
        if op == "return" and builder.program.stage == "FRAGMENT":
            builder.intrinsic(self.random.choice(("terminate_if", "demote_if")), builder.condition())
        else:
            self._jump_if(builder.condition(), op)

    def _jump_if(self, condition: Instr, op: str, holds: bool = True) -> None:
        leave = Block([Instr(Kind.JUMP, op, [])])
        then, otherwise = (leave, Block()) if holds else (Block(), leave)
        self.builder.add_construct(If(condition, [then], [otherwise]))
        if op == "continue":
            self._go_round(leave)

    def _go_round(self, latch: Block) -> None:
        for phi, value in self.loops[-1].items():
            phi.srcs, phi.preds = [*phi.srcs, value], [*(phi.preds or ()), latch]

    def fence(self) -> None:
        stage = self.builder.program.stage
        if stage == "GEOMETRY":
            self.builder.intrinsic("emit_vertex")
        elif stage in ("COMPUTE", "KERNEL", "MESH", "TASK", "TESS_CTRL"):
            self.builder.intrinsic(
                "barrier", execution_scope="WORKGROUP", memory_scope="WORKGROUP", mem_semantics="ACQ|REL",
                mem_modes=SHARED | SSBO | GLOBAL,
            )  # fmt: skip

    def _pointer(self, like: Instr | None = None) -> Instr | None:
        """A deref of a scalar that can be merged with `like`, or `like` itself."""
        modes = like.number("modes") if like else self.accesses.writable & IN_MEMORY
        for _ in range(3):
            if found := self.accesses.leaf(modes, scalar=True):
                deref = self.accesses.widened(found.deref) if not like or modes == GENERIC else found.deref
                if like is None or (isinstance(like.type, Vector) and found.type.bits == like.type.bits):
                    return deref
        return like

    def _follow(self, merged: Instr, like: Instr) -> Instr:
        assert isinstance(like.type, Vector)
        deref = cast(
            self.builder, merged, like.number("modes"), like.type, like.type.scalar_size, alignment=1
        )
        self.builder.pointers.append(deref)
        self.accesses.observe(self.builder.load(deref))
        return deref

    def select(self) -> None:
        if (first := self._pointer()) and (second := self._pointer(first)):
            condition = self.builder.vector([self.builder.condition()] * first.components)
            self._follow(self.builder.alu("bcsel", condition, first, second), first)

    def branch(self, depth: int) -> None:
        builder = self.builder
        first = self._pointer() if chance(self.random, 50) else None
        node = If(builder.condition(), [Block()], [Block()])
        numbers, pointers = [], []
        for arm in node.then, node.otherwise:
            with builder.inside(arm):
                if arm is node.then or chance(self.random, 50):
                    self.sequence(depth)
                numbers.append(builder.number(32))
                pointers += [self._pointer(first) or first] if first else []
        builder.add_construct(node)
        builder.values.append(builder.emit(phi_after(node, *numbers)))
        if first:
            self._follow(builder.emit(phi_after(node, *pointers)), first)

    def _leave_unless_below(self, value: Instr, limit: Instr) -> None:
        op = self.random.choice(("ult", "ilt", "uge", "ige"))
        if chance(self.random, 25):  # go on while value <= limit
            self._jump_if(self.builder.alu(op, limit, value), "break", op.endswith("lt"))
        else:
            self._jump_if(self.builder.alu(op, value, limit), "break", op.endswith("ge"))

    def loop(self, depth: int) -> None:
        builder, random = self.builder, self.random
        first = self._pointer() if chance(random, 40) else None
        start = builder.number(32, 1) if chance(random, 30) else builder.constant(32, random.randrange(2))
        limit = builder.index(6, 32)
        if start.kind is not Kind.CONST and chance(random, 70):
            limit = builder.alu("iadd", start, limit)
        node, before, tests_first = Loop([Block()]), builder.block, not chance(random, 40)
        with builder.inside(node.body):
            phis = [builder.loop_phi(initial, before) for initial in (start, first) if initial]
            counter = phis[0]
            following = [builder.alu("iadd", counter, builder.constant(32, random.choice((1, 1, 2, 3))))]
            builder.values.append(counter)
            lasting = builder.number(32, 1)
            self._leave_unless_below(counter if tests_first else following[0], limit)
            if first:
                current = self._follow(phis[1], first)
                if chance(random, 50) and first.number("modes") in (SSBO, GLOBAL):
                    one = builder.constant(first.bits, 1)
                    following.append(builder.step("deref_ptr_as_array", current, one))
                else:
                    following.append(self._pointer(first) or first)
            self.loops.append(dict(zip(phis, following, strict=True)))
            self.sequence(depth)
            self._go_round(builder.block)
            self.loops.pop()
        builder.add_construct(node)
        builder.values.append(lasting)

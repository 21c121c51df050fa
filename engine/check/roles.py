"""What a program does with each value that it loads, so that inputs can be made to suit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeAlias

from nirsat.engine.interpreter import registers
from nirsat.engine.interpreter.footprints import touched_modes
from nirsat.engine.interpreter.machine import memory_of
from nirsat.engine.ir.closure import closure, walk
from nirsat.engine.ir.derefs import chain_of
from nirsat.engine.ir.flags import GLOBAL, SHARED, SSBO, TEMP, UBO
from nirsat.engine.ir.formats import pointer_bits
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.ops import NARROWED, OpTable
from nirsat.engine.ir.program import If, Instr, Kind, Program, nodes
from nirsat.engine.ir.restrict import restrict_argument
from nirsat.engine.ir.types import Vector

Lane: TypeAlias = tuple[Instr, int]

INTEGER_TESTS = ("ieq", "ine", "ilt", "ige", "ult", "uge")
_RESIZES = {f"{kind}{bits}" for kind in ("u2u", "i2i") for bits in (8, 16, 32, 64)}
_MAX_TERMS = 32
_PAYLOADS = ("value", "data")
_SIZES = {"get_ssbo_size": SSBO, "get_ubo_size": UBO}


class Roles:
    def __init__(self, program: Program, ops: OpTable) -> None:
        self.ops = ops
        self.instrs = list(program.instrs())
        self._homes = {instr: _home(instr, ops) for instr in self.instrs}
        self._stored: dict[object, list[Instr]] = {}  # the values that go into each variable or memory
        for instr in self.instrs:
            if (value := self._operand(instr, "value")) and (home := self._homes[instr]):
                self._stored.setdefault(home, []).append(value)
        self.pointers: dict[Lane, int] = {}  # the modes that each may point into; by its lowest lane
        # In a lowered kernel, a loaded value this wide that is added to an offset unscaled is a pointer.
        is_plain = pointer_bits(program) == 64 or not variables_in(program, SHARED | TEMP)
        self._offset_bits = pointer_bits(program) if program.stage == "KERNEL" and is_plain else 0
        self._offsets: dict[Lane, int] = {}  # the memories that such a value is an offset into
        self.floats: set[Lane] = set()
        self.compared: dict[Lane, list[int]] = {}  # the constants that it is compared with
        steering = [node.condition for node in nodes(program.entry.body or []) if isinstance(node, If)]
        self.branching = self.slice(steering)
        for instr in self.instrs:
            self._note_uses(instr)
            if instr.kind in (Kind.DEREF, Kind.INTRINSIC, Kind.TEX):
                steering += self.addresses(instr)
        for lane, modes in self._offsets.items():  # a lowered generic pointer is also a global address
            self.pointers[lane] = self.pointers.get(lane, 0) | modes
        self.allows_odd_addresses = any(instr.number("align_mul") in (1, 2) for instr in self.instrs)
        self.restricted = {lane for lane in self.pointers if restrict_argument(program, *lane)}
        self.steering = self.slice(steering)  # what an address or a branch depends on

    def addresses(self, instr: Instr) -> list[Instr]:
        """Its operands, less the data that it stores."""
        payloads = [self._operand(instr, name) for name in _PAYLOADS]
        return [source for source in instr.srcs if source not in payloads]

    def buffer_index(self, instr: Instr) -> tuple[int, Instr] | None:
        """The memory and the index of the buffer that a lowered access names, or that is measured."""
        memory = _SIZES.get(instr.op) or touched_modes(instr, self.ops)
        index = self._operand(instr, "index") if memory in (UBO, SSBO) else None
        return (memory, index) if index else None

    def slice(self, results: Iterable[Instr]) -> set[Instr]:
        """Everything that these values are computed from, also through private and shared memory."""
        return closure(results, self._sources)

    def _sources(self, instr: Instr) -> list[Instr]:
        return instr.srcs + self._stored.get(self._homes[instr], []) if instr.bits else instr.srcs

    def is_float(self, lane: Lane) -> bool:
        instr, _ = lane
        type_ = instr.srcs[0].type if instr.srcs and instr.srcs[0].kind is Kind.DEREF else None
        if isinstance(type_, Vector) and type_.base == "float":
            return True
        return lane in self.floats or str(instr.indices.get("dest_type")).startswith("float")

    def _operand(self, instr: Instr, name: str) -> Instr | None:
        if instr.op in registers.STORES:
            return instr.srcs[0] if name == "value" else None
        op = self.ops.get(instr.op) if instr.kind is Kind.INTRINSIC else None
        pairs = zip(op.operands, instr.srcs, strict=False) if op else ()
        return next((source for operand, source in pairs if operand.name == name), None)

    def _note_uses(self, instr: Instr) -> None:
        if instr.op == "deref_cast" and instr.srcs[0].kind is not Kind.DEREF:
            self._note_pointer(instr.srcs[0], instr.number("modes"))
        elif address := self._operand(instr, "address"):
            self._note_pointer(address, GLOBAL)
        elif (memory := _own_memory(instr, self.ops)) and (offset := self._operand(instr, "offset")):
            for load, lane in self._origins((offset, 0), _through_narrowing):
                if load.bits == self._offset_bits and load.srcs:
                    self._offsets[load, lane] = self._offsets.get((load, lane), 0) | memory
        elif instr.op in INTEGER_TESTS:
            for value, other in (instr.srcs, instr.srcs[::-1]):
                for lane, constant in enumerate(other.values if other.kind is Kind.CONST else ()):
                    for origin in self._origins((value, lane), _through_resizes):
                        self.compared.setdefault(origin, []).append(constant)
        elif instr.kind in (Kind.ALU, Kind.TEX) and (op := self.ops.get(instr.op)):
            named = (
                x
                for name, x in zip(instr.names, instr.srcs, strict=False)
                if name in op.optional and op.optional[name].is_float
            )
            for source in named if instr.names else (instr.srcs[k] for k in op.float_sources):
                for lane in range(source.components):
                    self.floats.update(self._origins((source, lane)))

    def _note_pointer(self, value: Instr, modes: int) -> None:
        for origin in self._origins((value, 0), _through_address_arithmetic):
            known = self.pointers.get(origin, modes)
            self.pointers[origin] = known & modes or known | modes  # what suits every use, else any

    def _origins(self, start: Lane, further: Callable[[Lane], list[Lane]] | None = None) -> Iterator[Lane]:
        """The loaded lanes that can arrive here through copies, and through what `further` follows."""

        def before(here: Lane) -> list[Lane]:
            instr, lane = here
            if instr.kind not in (Kind.INTRINSIC, Kind.TEX):
                return _copied_from(here) or (further(here) if further else [])
            stored = self._stored.get(self._homes[instr], ())
            return [(x, lane) for x in stored if (x.bits, x.components) == (instr.bits, instr.components)]

        return (here for here in walk([start], before) if here[0].kind in (Kind.INTRINSIC, Kind.TEX))


def _home(access: Instr, ops: OpTable) -> object:
    """The register or the private or shared variable that is accessed, or that memory if no variable is known."""
    if access.kind is not Kind.INTRINSIC:
        return None
    if access.op in registers.LOADS + registers.STORES:
        return access.srcs[access.op in registers.STORES]
    if not access.srcs or access.srcs[0].kind is not Kind.DEREF:
        return _own_memory(access, ops)
    deref = chain_of(access.srcs[0])[0]
    modes = deref.number("modes")
    return deref.var or memory_of(modes) if modes & (TEMP | SHARED) else None


def _own_memory(access: Instr, ops: OpTable) -> int | None:
    """Private or shared memory, if it reaches only that."""
    modes = touched_modes(access, ops)
    return next((memory for memory in (TEMP, SHARED) if modes and not modes & ~memory), None)


def _copied_from(here: Lane) -> list[Lane]:
    instr, lane = here
    if instr.op == "swizzle":
        return [(instr.srcs[0], instr.values[lane])]
    if instr.op == f"vec{instr.components}":
        return [(instr.srcs[lane], 0)]
    if instr.kind is Kind.PHI or instr.op in ("mov", *NARROWED):
        return [(source, lane) for source in instr.srcs]
    return [(source, lane) for source in instr.srcs[1:]] if instr.op == "bcsel" else []


def _through_resizes(here: Lane) -> list[Lane]:
    instr, lane = here
    return [(source, lane) for source in instr.srcs] if instr.op in _RESIZES or instr.op == "iand" else []


def _through_narrowing(here: Lane) -> list[Lane]:
    instr, lane = here
    passes = instr.op in ("iadd", "u2u32", "u2u64", "unpack_64_2x32_split_x")
    return [(source, lane) for source in instr.srcs] if passes else []


def _through_address_arithmetic(here: Lane) -> list[Lane]:
    instr, lane = here
    if instr.op == "iadd":
        # Of two loaded addends only one can be the pointer, and compilers put it first.
        addends = [source for source in instr.srcs if _may_be_pointer(source)]
        return [(source, lane) for source in addends[:1]]
    if instr.op in ("isub", "iand", "ior", "pack_64_2x32_split", "unpack_64_2x32_split_x"):
        return [(instr.srcs[0], lane)]
    return [(instr.srcs[0], 0)] if instr.op in ("pack_64_2x32", "unpack_64_2x32") and not lane else []


def _may_be_pointer(value: Instr) -> bool:
    """Not if it is only made of constants, system values, products and widened numbers."""
    terms = [value]
    for term in islice(terms, _MAX_TERMS):
        if term.op in ("iadd", "mov", "swizzle"):
            terms += term.srcs
        elif _is_pointer_like(term):
            return True
    return len(terms) > _MAX_TERMS


def _is_pointer_like(term: Instr) -> bool:
    if term.op == "pack_64_2x32_split":
        return term.srcs[1].kind is not Kind.CONST
    if term.kind is Kind.ALU:
        return term.op in ("bcsel", "iand", "pack_64_2x32", "isub")
    return term.kind is Kind.DEREF or bool(term.srcs)

"""The derefs of a pattern, with variables or pointers for them to start at."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from nirsat.engine.generate.frames import Frame
from nirsat.engine.generate.goals import Goal, Unfit
from nirsat.engine.generate.types import Types, chance, counting
from nirsat.engine.generate.unknowns import Unknowns
from nirsat.engine.generate.varyings import VERTICES, Varyings
from nirsat.engine.ir import flags
from nirsat.engine.ir.derefs import cast, type_of
from nirsat.engine.ir.flags import CONSTANT, GENERIC, GLOBAL, SHADER_IN, SHADER_OUT, SSBO, TEMP, UBO, UNIFORM
from nirsat.engine.ir.integers import round_up
from nirsat.engine.ir.layout import size_and_alignment, with_layout
from nirsat.engine.ir.program import Instr, Variable
from nirsat.engine.ir.types import (
    COUNTER,
    Array,
    Matrix,
    Opaque,
    Struct,
    Type,
    Vector,
    length_of,
    without_arrays,
)
from nirsat.engine.language.terms import Const, Node, Query, Sym, Term, Var, before_steps

_IN_SLOTS = SHADER_IN | SHADER_OUT
_LONGEST = 64  # array, of the lengths that a rule names


class Chains:
    def __init__(
        self,
        frame: Frame,
        goal: Goal,
        unknowns: Unknowns,
        modes: dict[Term, int],
        value: Callable[[Term], Instr],
    ) -> None:
        self.frame, self.random, self.unknowns = frame, frame.random, unknowns
        self.modes, self._value = modes, value
        self.built: dict[Term, Instr] = {}
        self.handles: dict[Sym, object] = {}  # what the indices of variables and casts have come to be
        self.types = Types(self.random, frame.in_kernel)
        named = (n + more for n in goal.numbers for more in (0, 1))
        self._lengths = [4, 2, 3, 1, 5, *(n for n in named if 1 < n <= _LONGEST)]
        self._asked = {part.name for part in goal.parts if isinstance(part, Query)}
        self._varyings = Varyings(frame.program.stage, self.types, frame.declare, by_vertex=True)

    def any_type(self, term: Term) -> Type:
        modes = self.modes[before_steps(term)]
        if modes == flags.IMAGE:
            return Opaque("uimage2D")
        if "var.compact" in self._asked and chance(self.random, 50):
            return Vector("uint", 32)
        return (
            self.types.in_slots(1) if self._has_slots(modes) else self.types.in_memory(self.frame.layout, 1)
        )

    def deref(self, term: Term, type_: Type, is_whole: bool = False) -> Instr:
        """One that matches the term and points at such a type. With `is_whole`, at a variable if it may."""
        if is_whole and isinstance(term, Var):
            return self.built.setdefault(term, self._root(self.modes[term], type_, as_variable=True))
        if term not in self.built:
            self.built[term] = self._free(term, type_) if isinstance(term, Var) else self._step(term, type_)
        return self.built[term]

    def leaf(self, deref: Instr) -> Instr:
        while not isinstance(deref.type, Vector | Opaque):
            deref = self._deeper(deref, self.random.randrange(length_of(type_of(deref)) or 1))
        return deref

    def _has_slots(self, modes: int) -> bool:
        return bool(modes & _IN_SLOTS) or (modes == UNIFORM and not self.frame.in_kernel)

    def _free(self, term: Var, type_: Type) -> Instr:
        modes = self.modes[term]
        places: list[int] = []
        while len(places) < 2 and chance(self.random, 35):
            is_field = not isinstance(without_arrays(type_), Opaque) and chance(self.random, 40)
            type_ = self._holding(type_, 1) if is_field else self._array_of(type_, modes)
            may_overrun = "out_of_range" in self._asked and self._has_slots(modes)
            places.append(1 if is_field else self.random.randrange(length_of(type_) + may_overrun))
        deref = self._root(modes, type_, as_variable=False)
        if deref.var and self.frame.program.is_arrayed(deref.var) and deref.type is not type_:
            places.append(self.random.randrange(VERTICES))
        for place in reversed(places):
            deref = self._deeper(deref, place)
        return deref

    def _deeper(self, deref: Instr, place: int) -> Instr:
        frame = self.frame
        if isinstance(deref.type, Struct):
            return frame.step("deref_struct", deref, field=place)
        index = (
            frame.input("index", deref.bits) if chance(self.random, 50) else frame.constant(deref.bits, place)
        )
        return frame.step("deref_array", deref, index, in_bounds=0)

    def _holding(self, type_: Type, position: int) -> Struct:
        before: Sequence[Type] = [Vector("float", 32, self.random.randint(1, 4)) for _ in range(position)]
        return self.types.struct([*before, type_])

    def _array_of(self, type_: Type, modes: int, least: int = 1) -> Type:
        length = max(least, self.random.choice(self._lengths))
        if isinstance(type_, Vector) and 1 < length <= 4 and chance(self.random, 30):
            if type_.components == 1:
                return replace(type_, components=length)
            if type_.bits > 8 and type_.components <= 4 and not self.frame.in_kernel:
                is_row_major = not self._has_slots(modes) and chance(self.random, 50)
                return Matrix(type_.bits, length, type_.components, row_major=is_row_major)
        return Array(type_, length)

    def _step(self, term: Term, type_: Type) -> Instr:
        assert isinstance(term, Node)
        frame, modes, indices = self.frame, self.modes[before_steps(term)], dict(term.indices)

        def number(name: str) -> int:
            return int(self.unknowns.of(indices[name]))

        if term.op == "deref_var":
            deref = self._root(modes, type_, as_variable=True)
        elif term.op == "deref_struct":
            parent = self.deref(term.operands[0], self._holding(type_, number("field")))
            deref = frame.step(term.op, parent, field=number("field"))
        elif term.op in ("deref_array", "deref_ptr_as_array"):
            deref = self._element(term, type_, modes, number("in_bounds"))
        elif term.op in ("deref_cast", "deref_at") and modes & flags.ADDRESSED:
            (source,) = term.operands
            if term.op == "deref_cast":
                parent = self.deref(source, type_)
            elif modes & (SSBO | UBO):
                parent = frame.descriptor(modes)
            elif isinstance(source, Var):
                parent = self._pointer(modes, type_)
            else:
                parent = self._value(source)
            self.built.setdefault(source, parent)
            deref = self._cast(parent, modes, type_, number("align_mul"))
            deref.indices["align_offset"] = number("align_offset")
        else:
            raise Unfit(f"no program is generated with this {term.op}")
        found = {
            "type": deref.type,
            "var": deref.var,
            "modes": modes,
            "ptr_stride": deref.number("ptr_stride"),
        }
        self.handles |= {x: found[name] for name, x in term.indices if name in found and isinstance(x, Sym)}
        return deref

    def _element(self, term: Node, type_: Type, modes: int, in_bounds: int) -> Instr:
        source, index = term.operands
        fixed = int(self.unknowns.of(index.value)) if isinstance(index, Const) else 0
        if term.op == "deref_array":
            least = fixed + 1 if fixed < _LONGEST and not chance(self.random, 15) else 1
            parent = self.deref(source, self._array_of(type_, modes, least))
        elif isinstance(source, Var) and source not in self.built and modes & flags.ADDRESSED:
            first = self._deeper(self._root(modes, Array(type_, 8), as_variable=False), 2)
            parent = self.built[source] = self._cast(first, modes, type_of(first), 0)
        else:
            parent = self.deref(source, type_)
        if isinstance(parent.type, Struct | Opaque) and term.op == "deref_array":
            raise Unfit("one deref would need two types")
        return self.frame.step(term.op, parent, self._value(index), in_bounds=in_bounds)

    def _cast(self, pointer: Instr, modes: int, type_: Type, alignment: int) -> Instr:
        type_ = with_layout(type_, self.frame.layout)
        stride = round_up(*size_and_alignment(type_, self.frame.layout))
        return cast(self.frame, pointer, modes, type_, stride, alignment)

    def _pointer(self, modes: int, type_: Type) -> Instr:
        if modes & ~GENERIC or not (modes & GLOBAL or self.frame.in_kernel) or not modes & ~TEMP:
            return self._root(modes, type_, as_variable=True)
        return self.frame.input("pointer", *self.frame.pointer_shape(modes))

    def _root(self, modes: int, type_: Type, as_variable: bool) -> Instr:
        frame, inner = self.frame, without_arrays(type_)
        if isinstance(inner, Opaque):
            variable = frame.declare(flags.IMAGE if "image" in inner.name else UNIFORM, type_)
            variable.binding = 0 if inner == COUNTER else self.random.choice((0, 3))
            variable.driver_location = 0
            return frame.variable(variable)
        if self._has_slots(modes):
            return frame.variable(self._varying(modes, type_, may_wrap=not as_variable))
        is_pointer = modes.bit_count() > 1 or (modes == GLOBAL and not as_variable)
        if is_pointer and (as_variable or modes == TEMP):
            raise Unfit("a variable has one mode")
        if is_pointer:
            return self._cast(self._pointer(modes, type_), modes, type_, 0)
        if modes & (SSBO | UBO) and not as_variable:
            return self._cast(frame.descriptor(modes), modes, type_, 16)
        variable = frame.declare(modes, with_layout(type_, frame.layout))
        if modes & (SSBO | UBO):
            variable.binding = frame.binding()
        elif modes & (CONSTANT | GLOBAL):
            variable.initializer = counting(variable.type)
        deref = frame.variable(variable)
        if modes & TEMP:
            frame.intrinsic("copy_deref", deref, frame.field("before", type_))
            frame.afterwards.append(lambda: frame.intrinsic("copy_deref", frame.field("after", type_), deref))
        return deref

    def _varying(self, mode: int, type_: Type, may_wrap: bool) -> Variable:
        inner = without_arrays(type_)
        if isinstance(inner, Vector) and (inner.components > 4 or inner.bits == 8):
            raise Unfit("no slot holds this type")
        is_scalars = isinstance(type_, Array) and type_.element == Vector("uint", 32) and type_.length <= 8
        is_compact = is_scalars and self._varyings.may_be_compact(mode) and chance(self.random, 70)
        is_smooth = isinstance(inner, Vector) and inner.bits in (16, 32)
        return self._varyings.add(mode, type_, is_compact=is_compact, is_smooth=is_smooth, may_wrap=may_wrap)

"""A random shader's inputs and outputs."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.generate.types import Types, chance
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.program import ARRAYED_STAGES, Variable
from nirsat.engine.ir.slots import PATCH0, SLOTS, VAR0, first_slot
from nirsat.engine.ir.types import Array, Matrix, Type, Vector, slots_of, without_arrays

VERTICES = 3  # of a patch or a primitive


class Varyings:
    def __init__(self, stage: str, types: Types, declare: Callable[[int, Type], Variable]) -> None:
        self.stage, self.types, self.random, self._declare = stage, types, types.random, declare
        self._slots = dict.fromkeys((SHADER_IN, SHADER_OUT), 0)

    def draw(self) -> None:
        stage = self.stage
        if stage not in ("COMPUTE", "MESH", "TASK"):
            for _ in range(self.random.randint(1, 3)):
                self._varying(SHADER_IN, arrayed=stage in ARRAYED_STAGES[SHADER_IN])
        if stage not in ("COMPUTE", "TASK"):
            for _ in range(self.random.randint(1, 3)):
                self._varying(SHADER_OUT, arrayed=stage in ARRAYED_STAGES[SHADER_OUT])

    def _varying(self, mode: int, arrayed: bool) -> None:
        random, stage, used = self.random, self.stage, self._slots[mode]
        first = first_slot(stage, mode)
        type_ = self.types.in_slots() if first == VAR0 else Vector("float", 32, random.randint(1, 4))
        location, qualifiers = first + used, set()
        if first == VAR0 and not used and chance(random, 25):
            type_ = Array(Vector("float", 32), random.randint(1, 8))
            location = SLOTS["VARYING_SLOT_CLIP_DIST0"]
            qualifiers.add("compact")
        elif (stage, mode) in (("TESS_CTRL", SHADER_OUT), ("TESS_EVAL", SHADER_IN)) and chance(random, 30):
            arrayed, location = False, PATCH0 + used
            qualifiers.add("patch")
        elif (stage, mode) in (("MESH", SHADER_OUT), ("FRAGMENT", SHADER_IN)) and chance(random, 25):
            qualifiers.add("per_primitive")
        elif (stage, mode) == ("VERTEX", SHADER_OUT) and chance(random, 15):
            arrayed = True
            qualifiers.add("per_view")
        variable = self._declare(mode, Array(type_, VERTICES) if arrayed else type_)
        if isinstance(type_, Vector) and type_.bits == 32:
            variable.component = random.randint(0, 4 - type_.components)
        if (stage, mode) == ("FRAGMENT", SHADER_IN):
            variable.interpolation = "INTERP_MODE_FLAT"
            if _can_be_interpolated(type_) and not qualifiers:
                variable.interpolation = f"INTERP_MODE_{random.choice(('NONE', 'NOPERSPECTIVE', 'FLAT'))}"
                qualifiers |= random.choice((set(), {"centroid"}, {"sample"}))
        variable.location, variable.driver_location = location, used
        variable.qualifiers = frozenset(qualifiers)
        self._slots[mode] += slots_of(type_)


def _can_be_interpolated(type_: Type) -> bool:
    inner = without_arrays(type_)
    if isinstance(inner, Vector):
        return inner.base == "float" and inner.bits < 64
    return isinstance(inner, Matrix)

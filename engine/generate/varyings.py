"""A random shader's inputs and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from nirsat.engine.generate.goals import Unfit
from nirsat.engine.generate.types import Types, chance
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT, UNIFORM
from nirsat.engine.ir.program import ARRAYED_STAGES, Variable
from nirsat.engine.ir.slots import SLOTS, VAR0, first_slot
from nirsat.engine.ir.types import Array, Matrix, Type, Vector, slots_of, without_arrays

VERTICES = 3  # of a patch or a primitive


class Varyings:
    """With `by_vertex`, a fragment shader may also get inputs that hold each vertex's value."""

    def __init__(
        self, stage: str, types: Types, declare: Callable[[int, Type], Variable], *, by_vertex: bool = False
    ) -> None:
        self.stage, self.types, self.random, self._declare = stage, types, types.random, declare
        self.by_vertex = by_vertex
        self._slots = Counter[int]()  # that are taken, by mode

    def draw(self) -> None:
        modes = {"COMPUTE": (), "TASK": (), "MESH": (SHADER_OUT,)}.get(self.stage, (SHADER_IN, SHADER_OUT))
        for mode in modes:
            for _ in range(self.random.randint(1, 3)):
                self._draw_one(mode)

    def _draw_one(self, mode: int) -> None:
        random, is_varying = self.random, first_slot(self.stage, mode) == VAR0
        type_ = self.types.in_slots() if is_varying else Vector("float", 32, random.randint(1, 4))
        if self.may_be_compact(mode) and chance(random, 25):
            self.add(mode, Array(Vector("float", 32), random.randint(1, 8)), is_compact=True)
        else:
            self.add(mode, type_, is_smooth=_can_be_interpolated(type_))

    def may_be_compact(self, mode: int) -> bool:
        return mode != UNIFORM and first_slot(self.stage, mode) == VAR0 and not self._slots[mode]

    def add(
        self,
        mode: int,
        type_: Type,
        *,
        is_compact: bool = False,
        is_smooth: bool = False,
        may_wrap: bool = True,
    ) -> Variable:
        """Without `may_wrap`, the type's own outermost array must serve as that of the vertices."""
        random, stage, used = self.random, self.stage, self._slots[mode]
        qualifiers = {"compact"} if is_compact else self._arrangement(mode)
        is_arrayed = bool(qualifiers & {"per_view", "per_vertex"}) or (
            stage in ARRAYED_STAGES.get(mode, ()) and "patch" not in qualifiers
        )
        if is_arrayed and not may_wrap and not isinstance(type_, Array):
            raise Unfit("this stage's variables are arrays")
        variable = self._declare(mode, Array(type_, VERTICES) if is_arrayed and may_wrap else type_)
        if isinstance(type_, Vector) and type_.bits == 32 and mode != UNIFORM:
            variable.component = random.randint(0, 4 - type_.components)
        if (stage, mode) == ("FRAGMENT", SHADER_IN):
            variable.interpolation = "INTERP_MODE_EXPLICIT" if is_arrayed else "INTERP_MODE_FLAT"
            if is_smooth and not qualifiers - {"compact"}:
                variable.interpolation = f"INTERP_MODE_{random.choice(('NONE', 'FLAT', 'NOPERSPECTIVE'))}"
                qualifiers |= random.choice((set(), {"centroid"}, {"sample"}))
        first = 0 if mode == UNIFORM else first_slot(stage, mode, is_patch="patch" in qualifiers)
        variable.location = SLOTS["VARYING_SLOT_CLIP_DIST0"] if is_compact else first + used
        variable.driver_location, variable.qualifiers = used, frozenset(qualifiers)
        self._slots[mode] += slots_of(type_)
        return variable

    def _arrangement(self, mode: int) -> set[str]:
        """What it has one value for, if that is not the stage's usual."""
        random, side = self.random, (self.stage, mode)
        if side in (("TESS_CTRL", SHADER_OUT), ("TESS_EVAL", SHADER_IN)) and chance(random, 30):
            return {"patch"}
        if side in (("MESH", SHADER_OUT), ("FRAGMENT", SHADER_IN)) and chance(random, 20):
            return {"per_primitive"}
        if side == ("VERTEX", SHADER_OUT) and chance(random, 20):
            return {"per_view"}
        if side == ("FRAGMENT", SHADER_IN) and self.by_vertex and chance(random, 20):
            return {"per_vertex"}
        return set()


def _can_be_interpolated(type_: Type) -> bool:
    inner = without_arrays(type_)
    if isinstance(inner, Vector):
        return inner.base == "float" and inner.bits < 64
    return isinstance(inner, Matrix)

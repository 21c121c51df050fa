"""A texture instruction that a pattern matches, with a texture for it and with operands for its `...`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial, reduce

from nirsat.engine.generate.frames import Frame
from nirsat.engine.generate.types import chance
from nirsat.engine.ir.flags import UNIFORM
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Index, Instr
from nirsat.engine.ir.textures import axes_of, needed_operands, uses_sampler
from nirsat.engine.ir.types import Opaque
from nirsat.engine.language.statics import arith
from nirsat.engine.language.terms import Node, Static
from nirsat.engine.language.textures import ABSENT, is_carried
from nirsat.engine.language.values import shape_of

DIMENSIONS = ("2D", "1D", "3D", "Cube", "Rect")
_LAYERED = ("2D", "1D", "Cube")
_PER_AXIS = ("offset", "ddx", "ddy")
_SOMETIMES = ("comparator", "projector", "offset", "min_lod", "lod")


def fitting_counts(node: Node, op: Op) -> Iterator[Static]:
    """Guards under which the operands that the pattern names suit its dimension."""
    dimension = dict(node.indices).get("sampler_dim", "2D")

    def is_among(names: tuple[str, ...]) -> Static:
        return reduce(partial(arith, "||"), (arith("==", dimension, name) for name in names))

    axes = arith("if", is_among(("1D", "Buf")), 1, arith("if", is_among(("3D", "Cube")), 3, 2))
    for name, term in zip(op.optional, node.operands, strict=True):
        if term != ABSENT and not is_carried(term) and name in ("coord", *_PER_AXIS):
            layers = arith("-", shape_of(term).components, axes)
            yield arith("<=", 0, layers)
            yield arith("<=", layers, is_among(_LAYERED) if name == "coord" and op.name != "lod" else 0)
            if name == "offset":
                yield arith("!=", dimension, "Cube")


class TextureOperands:
    def __init__(self, frame: Frame, node: Node, op: Op, indices: dict[str, Index]) -> None:
        self.frame, self.op, self.indices = frame, op, indices
        self.terms = dict(zip(op.optional, node.operands, strict=True))
        self.dimension = str(indices.get("sampler_dim", "2D"))
        self.axes = axes_of(self.dimension)

    def sampler_type(self, is_array: bool) -> Opaque:
        prefix = {"uint32": "u", "int32": "i"}.get(str(self.indices.get("dest_type")), "")
        name = {"Rect": "2DRect", "Buf": "Buffer", "2D-MSAA": "2DMS"}.get(self.dimension, self.dimension)
        return Opaque(f"{prefix}sampler{name}{'Array' * is_array}")

    def sources(
        self, value: Callable[[str], Instr], deref: Callable[[str, Opaque], Instr]
    ) -> dict[str, Instr]:
        """`value` and `deref` build an operand that the pattern names."""
        written = [name for name, term in self.terms.items() if term != ABSENT and not is_carried(term)]
        found = {name: value(name) for name in written if not self.op.optional[name].is_deref}
        may_be_array = self.dimension in _LAYERED and self.op.name not in ("lod", "txs")
        is_array = (
            found["coord"].components > self.axes
            if "coord" in found
            else may_be_array and chance(self.frame.random, 30)
        )
        found |= {name: deref(name, self.sampler_type(is_array)) for name in written if name not in found}
        variable = self.frame.declare(UNIFORM, self.sampler_type(is_array))
        variable.binding = self.frame.binding()
        for name in (name for name, term in self.terms.items() if is_carried(term)):
            if name.endswith("_deref"):
                if self._lacks_resource(name.removesuffix("_deref"), found):
                    found[name] = self.frame.variable(variable)
            elif self._is_wanted(name):
                count = self.axes + is_array if name == "coord" else self.axes if name in _PER_AXIS else 1
                found[name] = self.frame.input(name, 32, count, is_float=self.op.optional[name].is_float)
        return found

    def _lacks_resource(self, which: str, found: dict[str, Instr]) -> bool:
        return (which == "texture" or uses_sampler(self.op)) and not any(
            name.startswith(which) for name in found
        )

    def _is_wanted(self, name: str) -> bool:
        if name in needed_operands(self.op):
            return True
        return (
            name in _SOMETIMES
            and (name, self.dimension) != ("offset", "Cube")
            and chance(self.frame.random, 35)
        )

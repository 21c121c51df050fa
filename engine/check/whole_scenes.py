"""Scenes for a device. It runs every invocation and needs all of each buffer, so both are kept small."""

from __future__ import annotations

import math
import operator
import re
from random import Random

from nirsat.engine.cases.grid import fixed_workgroup
from nirsat.engine.check.roles import Roles
from nirsat.engine.check.scenes import Scenes
from nirsat.engine.interpreter import Argument, Case
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.subgroups import COLLECTIVES
from nirsat.engine.ir.program import Program, Variable

_LINEAR_SIZES = ((1,), (1,), (1,), (4,), (16,))  # few, since a driver compiles for each
_MOST_BYTES = {
    "storage": 1 << 16,
    "uniform": 1 << 14,
    "buffer": 1 << 18,
    "constant": 1 << 18,
    "local": 1 << 13,
}
_LONGEST_SIDE = 24
_SUFFIXES = {"float": "f", "sint": "i", "uint": "ui", "unorm": "", "snorm": "_snorm"}


class WholeScenes(Scenes):
    def __init__(self, program: Program, roles: Roles, codecs: Codecs, subgroup_size: int) -> None:
        super().__init__(program, roles, codecs)
        self.subgroup_size = subgroup_size
        self.is_movable, self.runs_whole, self.is_tame = False, True, True

    def draw(self, random: Random, invocations: int, far: bool = False) -> Case:
        case = super().draw(random, invocations, far)
        sizes = _LINEAR_SIZES if has_subgroups(self.program) else (*_LINEAR_SIZES, (2, 2, 2))
        size = fixed_workgroup(self.program) or random.choice(sizes)
        groups = tuple(random.choice((1, 1, 1, 2)) if math.prod(size) <= 32 else 1 for _ in size)
        case.only_groups = case.only_invocations = None
        case.system, case.subgroup_size = {}, self.subgroup_size
        if self.program.stage == "KERNEL":
            case.local_size, case.global_size = size, tuple(map(operator.mul, groups, size))
            case.global_offset = tuple(random.choice((0, 0, 5)) for _ in size)
        else:
            case.groups = groups
        for argument in case.args:
            argument.count = min(argument.count, _MOST_BYTES.get(argument.kind, argument.count))
            if argument.kind == "sampler" and argument.addressing == "none":  # undefined outside the image
                argument.addressing = "clamp_to_edge"
        return case

    def _image(self, variable: Variable, index: int, random: Random) -> Argument:
        image = super()._image(variable, index, random)
        image.extent = tuple(min(side, _LONGEST_SIDE) for side in image.extent)
        if stated := re.fullmatch(r"r(\d+)(?:[gba]\1)*_([a-z]+)", variable.format):
            bits, encoding = stated.groups()
            image.channels = variable.format.count(bits)
            image.type = {"float": "f", "sint": "i", "snorm": "i"}.get(encoding, "u") + bits
            image.format = "rgba"[: image.channels] + bits + _SUFFIXES.get(encoding, "")
        image.count = image.image_elements
        return image


def has_subgroups(program: Program) -> bool:
    return any(instr.op in COLLECTIVES or "subgroup" in instr.op for instr in program.instrs())

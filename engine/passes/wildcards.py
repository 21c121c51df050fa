"""Spells a copy through wildcards, such as `to[*].f = from[*].g[i]`, as one copy for each element.

It is not a rule, because a pattern has a fixed depth and a wildcard may stand anywhere on a chain.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from nirsat.engine.ir.derefs import chain_of
from nirsat.engine.ir.ops import COPIES
from nirsat.engine.ir.program import Body, Instr, Program, blocks, constant
from nirsat.engine.ir.types import Struct, Type, Vector, element_of, length_of
from nirsat.engine.passes.floating import pinned
from nirsat.engine.support.errors import NirsatError

MAX_COPIED = 1 << 14  # scalars and vectors


def spell_wildcards(program: Program, body: Body) -> None:
    wild = dict.fromkeys(i for i in pinned(body) if i.op in COPIES and any(map(_wildcards, i.srcs)))
    count_copied(program, wild)  # the round that splits the other copies counts those
    for block in blocks(body) if wild else ():
        block.instrs = [
            part for instr in block.instrs for part in (_spelt(program, instr) if instr in wild else [instr])
        ]


def _spelt(program: Program, copy: Instr) -> Iterator[Instr]:
    to, source = map(_wildcards, copy.srcs)
    if list(to.values()) != list(source.values()) or 0 in to.values():
        message = "the wildcards of a copy must pair up, over arrays of one known length"
        raise NirsatError(message, program.place(copy))
    for elements in itertools.product(*map(range, to.values())):
        sides = [
            list(_picked(deref, dict(zip(wildcards, elements, strict=True))))
            for deref, wildcards in zip(copy.srcs, (to, source), strict=True)
        ]
        yield from itertools.chain(*sides)
        yield replace(copy, srcs=[side[-1] for side in sides], indices=dict(copy.indices))


def _wildcards(deref: Instr) -> dict[Instr, int]:
    """Each with the length of its array."""
    steps = (step for step in chain_of(deref) if step.op == "deref_array_wildcard")
    return {step: length_of(array) if (array := step.srcs[0].type) else 0 for step in steps}


def _picked(deref: Instr, elements: Mapping[Instr, int]) -> Iterator[Instr]:
    """The chain again from its first wildcard on, with a constant index for each."""
    steps = list(itertools.dropwhile(lambda step: step not in elements, chain_of(deref)))
    parent = steps[0].srcs[0]
    for step in steps:
        parent = replace(step, srcs=[parent, *step.srcs[1:]], indices=dict(step.indices))
        if step in elements:
            yield (index := constant(step.bits, elements[step]))
            parent.op, parent.srcs[1:], parent.indices["in_bounds"] = "deref_array", [index], 0
        yield parent


def count_copied(program: Program, instrs: Iterable[Instr]) -> int:
    """Refuses a function that is past the limit."""
    total = 0
    for instr in instrs:
        if instr.op in COPIES:
            total += _leaves(instr.srcs[0].type) * math.prod(_wildcards(instr.srcs[0]).values())
            if total > MAX_COPIED:
                message = f"copies are unrolled, and may move {MAX_COPIED:,} scalars and vectors in all: copy in a loop"
                raise NirsatError(message, program.place(instr))
    return total


def _leaves(type_: Type | None) -> int:
    if isinstance(type_, Struct):
        return sum(_leaves(field.type) for field in type_.fields)
    if type_ is None or isinstance(type_, Vector) or not (element := element_of(type_)):
        return 1
    return length_of(type_) * _leaves(element)

"""Finds the accesses whose addresses rest on a layout that the text does not state and that others can see."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from nirsat.engine.ir.flags import GLOBAL, PUSH_CONST, SHARED, SSBO, UBO
from nirsat.engine.ir.formats import format_keys
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.layout import default_layout, has_layout, laid_out
from nirsat.engine.ir.ops import COPIES, STEPS
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.ir.types import Struct, Type, Vector, element_of, length_of, stride_of
from nirsat.engine.support.errors import NirsatError, Place

# Vulkan allows each of these in each kind of buffer. A kernel has only OpenCL's.
_LEGAL = ("std140", "std430", "scalar")


@dataclass(frozen=True, slots=True)
class _Path:
    """Where a deref points under one layout, counted from its variable or cast."""

    type: Type
    offset: int = 0
    strides: tuple[int, ...] = ()  # of the indices that are not constant
    stride: int = 0  # of the array that it is an element of


@dataclass(frozen=True)
class OpenMemory:
    """A memory in which the legal layouts disagree."""

    access: Instr  # the first that shows it
    disagreement: str
    layouts: tuple[str, ...]  # no two of which agree; the usual one first
    types: int  # that they disagree on, each of which could have its own


class OpenLayouts(NirsatError):
    def __init__(self, memories: Mapping[str, OpenMemory], place: Place | None = None) -> None:
        name, first = next(iter(memories.items()))
        usual = ",".join(f"{key}={memory.layouts[0]}" for key, memory in memories.items())
        super().__init__(
            f"the text states no layout for this {name} access, and {first.disagreement}. State the offsets "
            "and strides, as in `vec3 b (offset=16);` and `float[4, stride=4]`, or name the layout: GLSL's "
            f"default would be --layout {usual}",
            place,
        )
        self.memories = memories

    def __reduce__(self) -> tuple[type[NirsatError], tuple[str, Place | None]]:
        return NirsatError, (self.message, self.place)


_Facts: TypeAlias = tuple[int, tuple[int, ...], tuple[int, ...]]  # an offset, strides, and a type's insides


def open_memories(program: Program, named: Mapping[str, str]) -> dict[str, OpenMemory]:
    """By the memory's name, leaving out those that `named` gives a layout."""
    found = {}
    for memory in _visible_memories(program):
        if (name := format_keys(memory)[0]) not in named and (each := _open_memory(program, memory)):
            found[name] = each
    return found


def _visible_memories(program: Program) -> list[int]:
    if program.stage == "KERNEL":
        return []
    # Blocks that lie on top of each other see each other's layouts, as a host would.
    overlaid = program.header.shared_memory_explicit_layout and len(variables_in(program, SHARED)) > 1
    return [UBO, SSBO, PUSH_CONST, GLOBAL, *[SHARED] * overlaid]


def _open_memory(program: Program, memory: int) -> OpenMemory | None:
    derefs = [i for i in program.instrs() if i.kind is Kind.DEREF and i.number("modes") == memory]
    if all(deref.type is None or has_layout(deref.type) for deref in derefs):
        return None
    usual = default_layout(program.stage, SSBO if memory == SHARED else memory)
    paths = {layout: _paths(derefs, layout) for layout in dict.fromkeys((usual, *_LEGAL))}
    disputed: list[tuple[Instr, Instr, dict[str, _Facts]]] = []
    for user, deref in _uses(program):
        if deref in paths[usual]:
            facts = {layout: _facts(each[deref], user) for layout, each in paths.items()}
            if len(set(facts.values())) > 1:
                disputed.append((user, deref, facts))
    if not disputed:
        return None
    outcomes: dict[tuple[_Facts, ...], str] = {}
    for layout in paths:
        outcomes.setdefault(tuple(facts[layout] for _, _, facts in disputed), layout)
    types = {_root(deref).type for _, deref, _ in disputed}
    return OpenMemory(disputed[0][0], _disagreement(disputed[0][2]), tuple(outcomes.values()), len(types))


def _paths(derefs: list[Instr], layout: str) -> dict[Instr, _Path]:
    paths: dict[Instr, _Path] = {}
    for deref in derefs:
        if deref.op not in STEPS:
            if deref.type:
                are_buffers = deref.var is not None and deref.var.mode in (UBO, SSBO)
                paths[deref] = _Path(laid_out(deref.type, layout, are_buffers=are_buffers))
        elif parent := paths.get(deref.srcs[0]):
            paths[deref] = _stepped(parent, deref)
    return paths


def _stepped(parent: _Path, step: Instr) -> _Path:
    if isinstance(parent.type, Struct) and step.op == "deref_struct":
        field = parent.type.fields[step.number("field")]
        return _Path(field.type, parent.offset + (field.offset or 0), parent.strides)
    if (
        step.op == "deref_ptr_as_array"
    ):  # after an array's element it has the array's stride, and else a stated one
        return replace(parent, strides=(*parent.strides, parent.stride))
    element, stride = element_of(parent.type) or parent.type, stride_of(parent.type)
    if step.op == "deref_array" and step.srcs[1].kind is Kind.CONST:
        return _Path(element, parent.offset + stride * step.srcs[1].values[0], parent.strides, stride)
    return _Path(element, parent.offset, (*parent.strides, stride), stride)


def _uses(program: Program) -> Iterator[tuple[Instr, Instr]]:
    for instr in program.instrs():
        if instr.op not in STEPS:
            yield from ((instr, source) for source in instr.srcs if source.kind is Kind.DEREF)


def _facts(path: _Path, user: Instr) -> _Facts:
    inside = tuple(_insides(path.type)) if user.op in COPIES else ()
    if user.op == "deref_buffer_array_length" or isinstance(path.type, Vector):
        inside = (stride_of(path.type),)
    return path.offset, path.strides, inside


def _insides(type_: Type) -> Iterator[int]:
    if isinstance(type_, Struct):
        for field in type_.fields:
            yield field.offset or 0
            yield from _insides(field.type)
    elif element := element_of(type_):
        yield stride_of(type_) if length_of(type_) != 1 else 0
        yield from _insides(element)


def _root(deref: Instr) -> Instr:
    while deref.op in STEPS:
        deref = deref.srcs[0]
    return deref


def _disagreement(facts: dict[str, _Facts]) -> str:
    def listed(numbers: list[int]) -> str:
        return ", ".join(f"{number} in {layout}" for layout, number in zip(facts, numbers, strict=True))

    offsets, strides, _ = zip(*facts.values(), strict=True)
    if len(set(offsets)) > 1:
        return f"its offset is {listed([*offsets])}"
    for each in zip(*strides, strict=True):
        if len(set(each)) > 1:
            return f"its stride is {listed([*each])}"
    return "what it points to is not laid out alike in std140, std430 and scalar"

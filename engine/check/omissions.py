"""What a driver knows and its dumps leave out, and when a difference between two dumps may come from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from nirsat.engine.ir.flags import (
    GLOBAL,
    IMAGE,
    PUSH_CONST,
    SHADER_IN,
    SHADER_OUT,
    SHARED,
    SSBO,
    TEMP,
    UBO,
    UNIFORM,
)
from nirsat.engine.ir.formats import format_keys
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.layout import has_layout
from nirsat.engine.ir.ops import STEPS
from nirsat.engine.ir.program import Instr, Kind, Program
from nirsat.engine.ir.types import Opaque, Struct, without_arrays

# The word for each memory in lowered accesses.
_WORDS = {
    UBO: "ubo", SSBO: "ssbo", PUSH_CONST: "push_constant", GLOBAL: "global", UNIFORM: "uniform",
    SHARED: "shared", TEMP: "scratch",
}  # fmt: skip
_OF_THE_HOST = (UBO, SSBO, PUSH_CONST, GLOBAL, UNIFORM)


def unstated_layout(a: Program, b: Program, named: Container[str]) -> str | None:
    """The memory in which the step works with byte offsets that the dumps do not state, if there is one."""
    for memory in _WORDS:
        name = format_keys(memory)[0]
        types = [i.type for x in (a, b) for i in x.instrs() if i.type and i.number("modes") & memory]
        inner = map(without_arrays, types)
        is_undeclared = any(isinstance(type_, Struct) and type_.partial for type_ in inner)
        is_open = memory in _OF_THE_HOST and name not in named and not all(map(has_layout, types))
        if (is_undeclared or is_open) and _by_bytes(a, memory) != _by_bytes(b, memory):
            return name
    return None


def _by_bytes(program: Program, memory: int) -> int:
    """How many instructions see the memory as bytes, and not through its types."""

    def does(instr: Instr) -> bool:
        if instr.op in ("deref_cast", "deref_ptr_as_array", "memcpy_deref"):
            return any(source.kind is Kind.DEREF and source.number("modes") & memory for source in instr.srcs)
        return _is_lowered(instr, memory)

    return sum(map(does, program.instrs()))


def _is_lowered(instr: Instr, memory: int) -> bool:
    is_id = "invocation" in instr.op or instr.op.endswith(("global_size", "global_offset"))
    return instr.kind is Kind.INTRINSIC and f"_{_WORDS[memory]}_" in f"_{instr.op}_" and not is_id


def other_binding(a: Program, b: Program) -> str | None:
    """How the step changes the way in which the shader gets its data or gives its results, if it does."""
    before, after = _accesses(a), _accesses(b)
    left = [format_keys(memory)[0] for memory in before - after]
    if left and (entered := after - before):
        return f"it moves accesses from {left[0]} to {format_keys(next(iter(entered)))[0]}"
    for what, (was_named, _), (is_named, is_used) in zip(
        ("buffers", "images and textures"), _naming(a), _naming(b), strict=True
    ):
        if is_used and is_named < was_named:
            return f"it gives {what} the driver's own numbers"
    places = {(x.mode, x.name): (x.location, x.component) for x in variables_in(b, SHADER_IN | SHADER_OUT)}
    for variable in variables_in(a, SHADER_IN | SHADER_OUT):
        place = places.get((variable.mode, variable.name))
        if place not in (None, (variable.location, variable.component)):
            return f"it moves {variable.name} to another location, as linking does"
        if place is None and any(x.name == variable.name and x.mode & TEMP for x in b.all_variables()):
            return f"it makes {variable.name} private, as linking does"
    return None


def _accesses(program: Program) -> Counter[int]:
    found = Counter[int]()
    for instr in program.instrs():
        pointers = [x for x in instr.srcs if x.type and not isinstance(without_arrays(x.type), Opaque)]
        is_access = instr.op not in (*STEPS, "deref_cast")
        found.update(
            memory
            for memory in _OF_THE_HOST
            if _is_lowered(instr, memory)
            or (is_access and any(x.number("modes") == memory for x in pointers))
        )
    return found


def _naming(program: Program) -> Iterator[tuple[int, bool]]:
    """For buffers, then for images and textures: how often the source's names occur, and whether numbers do."""
    instrs = list(program.instrs())
    variables = [instr.var for instr in instrs if instr.var]
    buffers = {variable.name for variable in variables if variable.mode in (UBO, SSBO)}
    has_descriptors = any(instr.op == "vulkan_resource_index" for instr in instrs)
    yield (
        len(buffers) + has_descriptors,
        any(_is_lowered(instr, UBO) or _is_lowered(instr, SSBO) for instr in instrs)
        or (not buffers and any(instr.type and instr.number("modes") in (UBO, SSBO) for instr in instrs)),
    )
    handles = {
        x.name for x in variables if x.mode in (IMAGE, UNIFORM) and isinstance(without_arrays(x.type), Opaque)
    }
    yield (
        len(handles),
        any(
            (instr.kind is Kind.TEX or "image_" in instr.op)
            and not any(x.kind is Kind.DEREF for x in instr.srcs)
            for instr in instrs
        ),
    )

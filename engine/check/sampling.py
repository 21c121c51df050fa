"""What it takes to compare two programs that write their texture instructions in different ways."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterator

from nirsat.engine.interpreter.samples import Samples
from nirsat.engine.ir.cfg import first_block
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.derefs import chain_of
from nirsat.engine.ir.flags import SHADER_IN
from nirsat.engine.ir.program import Block, If, Instr, Kind, Program, blocks, nodes
from nirsat.engine.ir.textures import IMPLICIT, has_derivatives

_ROUNDED = "the two sample at the same places only up to float rounding"
_BY_LEVEL = (
    "B samples at a level that it asks for, which is the same only for samplers with no anisotropy or bias"
)
_PER_PIXEL = ("load_interpolated_input", "load_frag_coord", "load_point_coord")


def _left_to_the_device(program: Program) -> Counter[tuple[str, bool, bool, bool]]:
    """The texture instructions that compute with their coordinates, in a precision that nobody states."""
    kinds = (
        (x.op, x.indices.get("sampler_dim") == "Rect", "projector" in x.names, "offset" in x.names)
        for x in program.instrs()
        if x.kind is Kind.TEX
    )
    return Counter(
        (op, is_rectangle, projects, shifts)
        for op, is_rectangle, projects, shifts in kinds
        if is_rectangle or projects or (shifts and op == "tg4")
    )


def shared_samples(a: Program, b: Program) -> Samples:
    return Samples(rounds=_left_to_the_device(a) != _left_to_the_device(b))


def caveats(a: Program, b: Program, samples: Samples) -> list[str]:
    """What a yes takes for granted."""
    in_a, in_b = (Counter(instr.op for instr in program.instrs()) for program in (a, b))
    is_by_level = in_b["lod"] > in_a["lod"] and in_b["txl"] > in_a["txl"]
    return [_ROUNDED] * samples.has_rounded + [_BY_LEVEL] * is_by_level


def moved_derivative(a: Program, b: Program, reached: Container[Block]) -> str | None:
    """A run has no quads. But a branch on a pixel's own inputs that went both ways can part one."""
    if not has_derivatives(b) or any(_derivatives_in_branches(a)):
        return None
    for branch, instr in _derivatives_in_branches(b):
        if first_block(branch.then) in reached and first_block(branch.otherwise) in reached:
            return (
                f"B takes a derivative in {instr.op} at {b.place(instr)}, under a branch that may part a quad. "
                "A takes none in such a branch"
            )
    return None


def _derivatives_in_branches(program: Program) -> Iterator[tuple[If, Instr]]:
    for branch in (node for node in nodes(program.entry.body or []) if isinstance(node, If)):
        inside = (instr for block in blocks(branch.then + branch.otherwise) for instr in block.instrs)
        taker = next((x for x in inside if x.op in IMPLICIT or x.op.startswith(("ddx", "ddy"))), None)
        if taker and any(map(_differs_by_pixel, closure([branch.condition], lambda value: value.srcs))):
            yield branch, taker


def _differs_by_pixel(instr: Instr) -> bool:
    if instr.op != "load_deref" or instr.srcs[0].number("modes") != SHADER_IN:
        return instr.op in _PER_PIXEL
    variable = chain_of(instr.srcs[0])[0].var
    return bool(
        variable
        and variable.interpolation != "INTERP_MODE_FLAT"
        and "per_primitive" not in variable.qualifiers
    )

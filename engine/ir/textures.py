"""Texture instructions: what they name, and how rules see them. rules/ops/textures.rules has the operations."""

from __future__ import annotations

from nirsat.engine.ir.interface import coordinate_count
from nirsat.engine.ir.ops import NO_OPERAND, Op, dimensions
from nirsat.engine.ir.program import Index, Instr, Kind, Program

RESOURCES = ("texture", "sampler")
NON_UNIFORM = ("texture_non_uniform", "sampler_non_uniform", "offset_non_uniform")
DIMENSIONS = ("2D", "1D", "3D", "Cube", "Rect", "Buf", "External", "2D-MSAA", "Subpass", "Subpass-MSAA")
IMPLICIT = ("tex", "tex_prefetch", "txb", "lod")  # they take the derivatives of their coordinates
FILTERING = ("tex", "tex_prefetch", "txb", "txl", "txd")  # they differ only in how they come by a level
LARGEST = 1 << 16  # texels along an axis of a texture that is sampled
_NEEDED = {"txb": ("bias",), "txl": ("lod",), "txd": ("ddx", "ddy"), "txf_ms": ("ms_index",)}
QUAD_STAGES = ("FRAGMENT", "COMPUTE", "TASK", "MESH")  # those that may have derivatives


def name_indices(instr: Instr) -> None:
    """Where rules made a deref into an index, states that as NIR does."""
    sources, indices = instr.named, dict(instr.indices)
    for resource in RESOURCES:
        if (index := sources.get(f"{resource}_deref")) and index.kind is not Kind.DEREF:
            del sources[f"{resource}_deref"]
            indices[resource] = index.values[0] if index.kind is Kind.CONST else 0
            sources |= {} if index.kind is Kind.CONST else {f"{resource}_offset": index}
    if tuple(sources) != instr.names:
        instr.names, instr.srcs = tuple(sources), list(sources.values())
        instr.indices = {
            resource: indices[resource] for resource in RESOURCES if resource in indices
        } | indices


def axes_of(dimension: str) -> int:
    """The components of a coordinate, less an array's layer."""
    return coordinate_count(dimension, arrayed=False)


def has_derivatives(program: Program) -> bool:
    return program.stage == "FRAGMENT" or (
        program.stage in QUAD_STAGES and bool(program.header.derivative_group)
    )


def uses_sampler(op: Op) -> bool:
    return "coord" in op.optional and op.optional["coord"].is_float


def needed_operands(op: Op) -> tuple[str, ...]:
    return ("coord",) * ("coord" in op.optional) + _NEEDED.get(op.name, ())


def operand_widths(op: Op, name: str) -> tuple[int, ...]:
    """Those at which rules see the operand."""
    bits = op.optional[name].bits
    return (
        (bits,) if isinstance(bits, int) else (32, 64) if name.endswith(("_deref", "_handle")) else (16, 32)
    )


def hidden_from_rules(instr: Instr, op: Op) -> str:
    """Why a node of the operation cannot stand for the instruction, if it cannot."""
    if "sampler_dim" in op.indices and "sampler_dim" not in instr.indices:
        return "it does not state its dimension"
    for name, source in instr.named.items():
        if name not in op.optional:
            return f"rules cannot carry its {name}"
        count = op.optional[name].components
        fits = source.bits in operand_widths(op, name) and (
            isinstance(count, str) or count == source.components
        )
        if not fits and source.kind is not Kind.DEREF:
            return f"rules cannot carry its {name} at {dimensions(source.bits, source.components)} bits"
    return ""


def texture_instr(
    op: Op, given: dict[str, Instr], shape: tuple[int, int], indices: dict[str, Index]
) -> Instr:
    """A node has every operand and index. An instruction states only those that it needs."""
    sources = {name: given[name] for name in op.optional if name in given and given[name].op != NO_OPERAND}
    needed = {"dest_type", "sampler_dim", "gather_component"}
    for resource in RESOURCES[: 1 + uses_sampler(op)]:
        if sources.keys().isdisjoint((f"{resource}_deref", f"{resource}_handle")):
            needed.add(resource)
    stated = {name: value for name, value in indices.items() if name in needed or value != op.indices[name]}
    return Instr(Kind.TEX, op.name, [*sources.values()], *shape, stated, names=tuple(sources))

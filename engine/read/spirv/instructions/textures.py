"""Sampling, fetching and gathering, and the queries of any image."""

from __future__ import annotations

from nirsat.engine.ir import derefs
from nirsat.engine.ir.program import Index, Instr, Kind
from nirsat.engine.ir.refusal import unsupported
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import NON_UNIFORM, Context, Handler, Table, Value, as_list, as_ssa
from nirsat.engine.read.spirv.instructions import images
from nirsat.engine.read.spirv.instructions.texels import (
    Handle,
    Operands,
    as_result,
    handle_of,
    image_operands,
    leading,
    texel_result,
    texel_type,
)
from nirsat.engine.read.spirv.types import DIMENSIONS, Image

HANDLERS: Table[Handler] = Table()

SOURCES = {
    "Bias": ["bias"], "Lod": ["lod"], "Grad": ["ddx", "ddy"], "ConstOffset": ["offset"], "Offset": ["offset"],
    "Sample": ["ms_index"], "MinLod": ["min_lod"],
}  # fmt: skip
SAMPLES = [
    "Fetch", "Gather", "DrefGather",
    *(f"Sample{projective}{compares}{lod}Lod"
      for projective in ("", "Proj") for compares in ("", "Dref") for lod in ("Implicit", "Explicit")),
]  # fmt: skip

LEVEL_OPERANDS = {"Lod": "txl", "Grad": "txd", "Bias": "txb"}


def _texture(
    context: Context,
    op: str,
    handle: Handle,
    sources: dict[str, Instr],
    shape: tuple[int, int],
    **indices: Index,
) -> Instr:
    derefs_ = {"texture": handle.deref} | ({"sampler": handle.sampler} if handle.sampler else {})
    indices |= {
        f"{role}_non_uniform": 1 for role, x in derefs_.items() if context.carried.get(x, 0) & NON_UNIFORM
    }
    indices["sampler_dim"] = handle.dim
    sources = {f"{role}_deref": deref for role, deref in derefs_.items()} | sources
    return context.builder.emit(
        Instr(Kind.TEX, op, [*sources.values()], *shape, indices, names=tuple(sources))
    )


@HANDLERS("OpImage")
def _image_of(context: Context, instruction: Instruction) -> Value:
    return as_list(context.value(instruction[0]), 2)[0]


@HANDLERS(*(f"OpImage{sparse}{name}" for sparse in ("", "Sparse") for name in SAMPLES))
def _sample(context: Context, instruction: Instruction) -> Value:
    name, result = instruction.name, texel_result(context, instruction)
    handle = handle_of(context, *context.lookup(instruction[0]))
    operands = image_operands(instruction, 3 if "Dref" in name or "Gather" in name else 2)
    for operand in ("VolatileTexel", "MakeTexelVisible"):  # NIR's texture instructions have no access flags
        if operand in operands:
            raise unsupported(f"the image operand {operand} on a sampled image")
    sources = _sources(context, instruction, handle.image, operands)
    indices: dict[str, Index] = {"dest_type": texel_type(handle.image, result, operands)}
    if "Gather" in name:
        op, indices["gather_component"] = "tg4", 0 if "Dref" in name else context.number(instruction[2])
        for id_ in operands.get("ConstOffsets") or operands.get("Offsets") or ():
            indices["offsets"] = _gather_offsets(context, id_)
    elif "Fetch" in name:
        op = "txf_ms" if "Sample" in operands else "txf"
        handle = Handle(handle.image, handle.deref)
    else:
        op = next((op for operand, op in LEVEL_OPERANDS.items() if operand in operands), "tex")
    components = 1 if "Dref" in name and "Gather" not in name else 4
    if "Sparse" in name:
        components, indices["sparse"] = components + 1, 1
    texel = _texture(context, op, handle, sources, (result.bits, components), **indices)
    return as_result(context, instruction, texel)


def _sources(
    context: Context, instruction: Instruction, image: Image, operands: Operands
) -> dict[str, Instr]:
    name, coordinate = instruction.name, context.ssa(instruction[1])
    count = DIMENSIONS[image.dim] + image.is_array
    sources = {"coord": leading(context, coordinate, count)}
    if "Fetch" not in name and context.type_of(instruction[1]).base != "float":
        sources["coord"] = _texel_centres(context, image, sources["coord"])
    if "Proj" in name:
        sources["projector"] = context.builder.swizzle(coordinate, count)
    if "Dref" in name:
        sources["comparator"] = context.ssa(instruction[2])
    for operand, ids in operands.items():
        sources |= {role: context.ssa(id_) for role, id_ in zip(SOURCES.get(operand, ()), ids, strict=False)}
    if "ConstOffset" in operands:
        sources["offset"] = context.known(sources["offset"])
    return sources


def _texel_centres(context: Context, image: Image, coordinate: Instr) -> Instr:
    """OpenCL may sample at integer coordinates. A layer has no centre."""
    b = context.builder
    halves = b.constant(32, *[0.5] * DIMENSIONS[image.dim], *[0.0] * image.is_array)
    return b.fadd(b.i2f32(coordinate), halves)


def _gather_offsets(context: Context, id_: int) -> str:
    offsets = [context.known(as_ssa(offset)) for offset in as_list(context.value(id_), 4)]
    if any(offset.kind is not Kind.CONST or offset.components != 2 for offset in offsets):
        raise unsupported("a gather whose offsets are not four constant pairs")
    pairs = (f"({derefs.signed(offset, 0)}, {derefs.signed(offset, 1)})" for offset in offsets)
    return f"{{ {', '.join(pairs)} }}"


@HANDLERS("OpImageQueryLod")
def _query_lod(context: Context, instruction: Instruction) -> Value:
    handle = handle_of(context, *context.lookup(instruction[0]))
    coordinate = leading(context, context.ssa(instruction[1]), DIMENSIONS[handle.image.dim])
    lod = _texture(context, "lod", handle, {"coord": coordinate}, (32, 2), dest_type="float32")
    return context.builder.resize_float(lod, context.result_bits(instruction))


# For each query, its name for a storage image and for a texture.
QUERIES = {
    "OpImageQuerySize": ("size", "txs"), "OpImageQuerySizeLod": ("size", "txs"),
    "OpImageQueryLevels": ("levels", "query_levels"), "OpImageQuerySamples": ("samples", "texture_samples"),
    "OpImageQueryFormat": ("format", ""), "OpImageQueryOrder": ("order", ""),
}  # fmt: skip


@HANDLERS(*QUERIES)
def _query(context: Context, instruction: Instruction) -> Value:
    b, handle = context.builder, handle_of(context, *context.lookup(instruction[0]))
    image_op, texture_op = QUERIES[instruction.name]
    bits, components = context.result(instruction).shape
    lod = context.ssa(instruction[1]) if instruction.name.endswith("Lod") else b.constant(32, 0)
    if handle.image.is_texture and texture_op:
        sources = {"lod": lod} if instruction.name.endswith("Lod") else {}
        texture = Handle(handle.image, handle.deref)
        answer = _texture(context, texture_op, texture, sources, (32, components), dest_type="int32")
    else:
        answer = images.intrinsic(
            context, image_op, handle, [lod] if image_op == "size" else [], (32, components)
        )
    return b.resize(answer, bits)


@HANDLERS("OpImageSparseTexelsResident")
def _is_resident(context: Context, instruction: Instruction) -> Value:
    return context.builder.intrinsic("is_sparse_texels_resident", context.ssa(instruction[0]), shape=(1, 1))

"""What storage images and textures share: handles, image operands and the types of results."""

from __future__ import annotations

from dataclasses import dataclass

from nirsat.engine.ir import derefs, flags
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.ir.types import Opaque
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Value, as_list, as_ssa
from nirsat.engine.read.spirv.enumerants import supported_bits
from nirsat.engine.read.spirv.types import Image, SpirvType, opaque_type

# The ids that follow each image operand.
OPERAND_COUNTS = {
    "Bias": 1, "Lod": 1, "Grad": 2, "ConstOffset": 1, "Offset": 1, "ConstOffsets": 1, "Offsets": 1, "Sample": 1,
    "MinLod": 1, "MakeTexelAvailable": 1, "MakeTexelVisible": 1, "NonPrivateTexel": 0, "VolatileTexel": 0,
    "SignExtend": 0, "ZeroExtend": 0, "Nontemporal": 0,
}  # fmt: skip

Operands = dict[str, tuple[int, ...]]


@dataclass(frozen=True, slots=True)
class Handle:
    image: Image
    deref: Instr
    sampler: Instr | None = None

    @property
    def dim(self) -> str:
        name = {"Buffer": "Buf", "SubpassData": "Subpass"}.get(self.image.dim, self.image.dim)
        return f"{name}-MSAA" if self.image.is_multisampled else name


def _deref(context: Context, value: Value, type_: SpirvType) -> Instr:
    """A handle that went through a local variable is a deref again once that variable is gone."""
    modes = flags.IMAGE | flags.UNIFORM
    handle = as_ssa(value)
    if isinstance(handle.type, Opaque):
        return handle
    deref = derefs.cast(context.builder, handle, modes, opaque_type(type_))
    context.carry(
        deref, context.carried.get(handle, 0) | context.orderings.get(flags.IMAGE, 0) & flags.VOLATILE
    )
    return deref


def handle_of(context: Context, value: Value, type_: SpirvType) -> Handle:
    if type_.image is None:
        raise Refusal("an operand must be an image")
    if type_.kind == "Image":
        return Handle(type_.image, _deref(context, value, type_))
    image, sampler = (_deref(context, *pair) for pair in zip(as_list(value, 2), type_.members, strict=True))
    return Handle(type_.image, image, sampler)


def image_operands(instruction: Instruction, start: int) -> Operands:
    found: Operands = {}
    names = supported_bits("ImageOperands", instruction[start]) if len(instruction.operands) > start else []
    for name in names:
        found[name] = tuple(instruction[start + 1 + k] for k in range(OPERAND_COUNTS[name]))
        start += OPERAND_COUNTS[name]
    return found


def texel_type(image: Image, value: SpirvType, operands: Operands) -> str:
    if "SignExtend" in operands:
        base = "int"
    elif "ZeroExtend" in operands:
        base = "uint"
    else:  # a kernel's images have no type of their own
        base = value.base if value.base == "float" or not image.texel.base else image.texel.base
    return f"{base}{value.shape[0]}"


def leading(context: Context, value: Instr, count: int) -> Instr:
    return context.builder.swizzle(value, *range(count))


def texel_result(context: Context, instruction: Instruction) -> SpirvType:
    result = context.result(instruction)
    return result.member(1) if "Sparse" in instruction.name else result


def as_result(context: Context, instruction: Instruction, texel: Instr) -> Value:
    """NIR gives the residency code as one more component, and SPIR-V as a struct's first member."""
    b, color = context.builder, leading(context, texel, texel_result(context, instruction).components)
    if "Sparse" not in instruction.name:
        return color
    return [b.resize(b.swizzle(texel, texel.components - 1), 32), color]

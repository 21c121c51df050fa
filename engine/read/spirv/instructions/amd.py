"""AMD's extended instruction sets."""

from __future__ import annotations

from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Value
from nirsat.engine.read.spirv.instructions.formulas import handlers
from nirsat.engine.read.spirv.instructions.glsl import interpolate
from nirsat.engine.read.spirv.instructions.system_values import own_lane

BALLOT: Table[Handler] = Table()
KINDS = {"F": "f", "U": "u", "S": "i"}  # AMD's prefixes, and NIR's

# The bits of a lane's number that a swizzle chooses.
WITHIN_QUAD, WITHIN_32 = 3, 31

MIN_MAX = handlers(
    {
        f"{letter}{which}3AMD": f"glsl::{kind}{which.lower()}3"
        for letter, kind in KINDS.items()
        for which in ("Min", "Mid", "Max")
    }
)
VERTEX_PARAMETER: dict[str, Handler] = {"InterpolateAtVertexAMD": interpolate}


@BALLOT("SwizzleInvocationsAMD", "SwizzleInvocationsMaskedAMD")
def _swizzle_invocations(context: Context, instruction: Instruction) -> Value:
    """An invocation that is not active gives zero."""
    b, value, pattern = context.builder, context.ssa(instruction[0]), context.ssa(instruction[1])
    own = own_lane(context)
    if "Masked" in instruction.name:
        kept, set_, flipped = (b.swizzle(pattern, k) for k in range(3))
        source = b.bitfield_select(WITHIN_32, b.ixor(b.ior(b.iand(own, kept), set_), flipped), own)
    else:
        source = b.bitfield_select(WITHIN_QUAD, b.extract(pattern, b.iand(own, WITHIN_QUAD)), own)
    active = b.intrinsic("ballot", b.constant(1, 1), shape=(32, 4))
    theirs = b.intrinsic_on("shuffle", value, source)
    return b.bcsel(b.intrinsic("ballot_bitfield_extract", active, source, shape=(1, 1)), theirs, 0)


@BALLOT("WriteInvocationAMD")
def _write_invocation(context: Context, instruction: Instruction) -> Value:
    b, own = context.builder, own_lane(context)
    value, written, index = context.first_ssas(instruction, 3)
    return b.bcsel(b.ieq(own, index), written, value)


@BALLOT("MbcntAMD")
def _count_below(context: Context, instruction: Instruction) -> Value:
    b = context.builder
    mask = b.vector([b.bitcast(b.resize(context.ssa(instruction[0]), 64), 32), b.constant(32, 0, 0)])
    return b.intrinsic("ballot_bit_count_exclusive", mask, shape=(32, 1))

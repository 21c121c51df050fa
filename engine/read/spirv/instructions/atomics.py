"""Atomic operations, with barriers for their memory semantics."""

from __future__ import annotations

from functools import partial

from nirsat.engine.ir import derefs, flags, scopes
from nirsat.engine.ir.program import Instr, Kind
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import Context, Handler, Table, Texel, Value
from nirsat.engine.read.spirv.instructions import images, memory
from nirsat.engine.read.spirv.instructions.sync import barrier, ordering, scope, semantics_named

HANDLERS: Table[Handler] = Table()

ATOMICS = {
    "OpAtomicExchange": "xchg", "OpAtomicIAdd": "iadd", "OpAtomicISub": "iadd", "OpAtomicIIncrement": "iadd",
    "OpAtomicIDecrement": "iadd", "OpAtomicSMin": "imin", "OpAtomicUMin": "umin", "OpAtomicSMax": "imax",
    "OpAtomicUMax": "umax", "OpAtomicAnd": "iand", "OpAtomicOr": "ior", "OpAtomicXor": "ixor",
    "OpAtomicFAddEXT": "fadd", "OpAtomicFMinEXT": "fmin", "OpAtomicFMaxEXT": "fmax",
    "OpAtomicCompareExchange": "cmpxchg", "OpAtomicCompareExchangeWeak": "cmpxchg",
    "OpAtomicFlagTestAndSet": "xchg", "OpAtomicLoad": "load", "OpAtomicStore": "store",
    "OpAtomicFlagClear": "store",
}  # fmt: skip
IMPLIED_DATA = {
    "OpAtomicIIncrement": 1,
    "OpAtomicIDecrement": -1,
    "OpAtomicFlagTestAndSet": 1,
    "OpAtomicFlagClear": 0,
}
BEFORE, AFTER = ("REL", "AVAILABLE"), ("ACQ", "VISIBLE")  # the orderings of the barriers around one


def _data(context: Context, instruction: Instruction, bits: int) -> list[Instr]:
    name = instruction.name
    if name in IMPLIED_DATA:
        return [context.builder.constant(bits, IMPLIED_DATA[name])]
    if ATOMICS[name] == "cmpxchg":
        value, comparator = context.ssa(instruction[4]), context.ssa(instruction[5])
        return [comparator, value]
    data = [] if name == "OpAtomicLoad" else [context.ssa(instruction[3])]
    return [context.builder.ineg(data[0])] if name == "OpAtomicISub" else data


@HANDLERS(*ATOMICS)
def _atomic(context: Context, instruction: Instruction) -> Value | None:
    op, (target, type_) = ATOMICS[instruction.name], context.lookup(instruction[0])
    bits, _ = context.types.pointee(type_).shape
    data = [context.builder.shaped(value, bits) for value in _data(context, instruction, bits)]
    memory_scope = scope(context, instruction[1])
    names = semantics_named(context, instruction[2])
    if op == "cmpxchg":  # the barriers serve both outcomes
        names += semantics_named(context, instruction[3])
    order, modes = ordering(names)
    access = flags.VOLATILE * ("Volatile" in names) | flags.ATOMIC * (op in ("load", "store"))
    if isinstance(target, Texel):
        modes |= flags.IMAGE
        perform = partial(images.texel_access, context, target, access)
    else:
        pointer = context.pointer(instruction[0])
        deref = context.deref(pointer)
        modes |= deref.number("modes") & ~flags.TEMP
        perform = partial(_memory_access, context, deref, access | pointer.access)
        if (
            op not in ("load", "store")
            and (access | pointer.access * (not context.is_kernel)) & flags.VOLATILE
        ):
            context.program.header.volatile_atomics = True
    before = [word for word in order if word in BEFORE]
    if "SequentiallyConsistent" in names:
        # One order holds for all memories, and only a barrier of both kinds keeps a load behind a store.
        everywhere = modes | (flags.SHARED | flags.GLOBAL) * context.is_kernel
        barrier(context, "NONE", memory_scope, ["ACQ", *before], modes and everywhere)
    else:
        barrier(context, "NONE", memory_scope, before, modes)
    emitted = context.builder.block.instrs
    start = len(emitted)
    result = perform(op, data, bits)
    for instr in emitted[start:]:
        if instr.kind is Kind.INTRINSIC:
            scopes.state(instr, memory_scope)
    if result is None:
        return None
    barrier(context, "NONE", memory_scope, [word for word in order if word in AFTER], modes)
    return context.builder.ine(result, 0) if instruction.name == "OpAtomicFlagTestAndSet" else result


def _memory_access(
    context: Context, deref: Instr, access: int, op: str, data: list[Instr], bits: int
) -> Instr | None:
    access &= ~memory.RESTRICT
    if deref.number("modes") != flags.SHARED:
        access |= flags.ACCESS["coherent"]
    if op in ("load", "store") and deref.number("modes") == flags.SSBO:
        deref = derefs.aligned(context.builder, deref, bits // 8)  # its buffer may promise less
    if op == "load":
        return memory.load_deref(context, deref, access)
    if op == "store":
        memory.store_deref(context, deref, data[0], access)
        return None
    name = "deref_atomic_swap" if op == "cmpxchg" else "deref_atomic"
    return context.builder.intrinsic(name, deref, *data, shape=(bits, 1), access=access, atomic_op=op)

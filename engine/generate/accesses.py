"""Random accesses. Whatever one loads is also stored to a buffer of results, so that a check sees it."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from nirsat.engine.generate.declarations import Declarations
from nirsat.engine.generate.types import chance
from nirsat.engine.generate.values import ValueBuilder
from nirsat.engine.ir import flags
from nirsat.engine.ir.derefs import cast
from nirsat.engine.ir.flags import ACCESS, GENERIC, GLOBAL, SHADER_IN, SHADER_OUT, SHARED, SSBO, TEMP
from nirsat.engine.ir.program import Instr
from nirsat.engine.ir.types import Array, Opaque, Struct, Type, Vector, image_dim, length_of, same_shape

ANYWHERE = -1
IN_MEMORY = ~(SHADER_IN | SHADER_OUT)

_ATOMICS = ("iadd", "umin", "imax", "iand", "ior", "ixor", "xchg", "imin", "umax", "fadd", "fmin", "fmax")
_ACCESS_FLAGS = (0, 0, 0, ACCESS["coherent"], ACCESS["volatile"])
_INTERPOLATIONS = {"centroid": 0, "sample": 1, "offset": 2}  # with the components of their operand
_RESULT_SIZE = 128  # the bytes of the widest value


class Leaf(NamedTuple):
    deref: Instr
    type: Vector


class Accesses:
    def __init__(self, builder: ValueBuilder, declared: Declarations) -> None:
        self.builder, self.random, self.declared = builder, builder.random, declared
        self.writable = SSBO | GENERIC | SHADER_OUT
        if builder.program.stage == "TASK":
            self.writable |= flags.TASK_PAYLOAD
        self._results = 0

    def observe(self, value: Instr) -> None:
        self.builder.values.append(value)
        if value.bits == 1:
            value = self.builder.alu("b2i32", value)
        self.builder.store(self._next_result(Vector("uint", value.bits, value.components)), value)

    def _next_result(self, type_: Vector) -> Instr:
        builder, results = self.builder, self.declared.results
        slots = cast(builder, results, results.number("modes"), type_, _RESULT_SIZE)
        slot = builder.step("deref_ptr_as_array", slots, builder.constant(slots.bits, self._results))
        self._results += 1
        return slot

    def start(self, modes: int) -> Instr | None:
        """A root or an earlier deref that lies wholly in these modes."""
        earlier = [deref for deref in self.builder.pointers if not deref.number("modes") & ~modes]
        if earlier and chance(self.random, 40):
            return self.random.choice(earlier)
        roots = [root for root in self.declared.roots if not root.modes & ~modes]
        if not roots:
            return None
        deref = self.random.choice(roots).deref()
        if deref.number("ptr_stride") and chance(self.random, 70):
            deref = self.builder.step("deref_ptr_as_array", deref, self.builder.index(0, deref.bits))
        return self.widened(deref) if modes & GENERIC == GENERIC and chance(self.random, 25) else deref

    def widened(self, deref: Instr) -> Instr:
        """The deref as a generic one, where the formats allow that."""
        if not self.declared.has_generic or deref.number("modes") & ~GENERIC or deref.type is None:
            return deref
        return cast(self.builder, deref, GENERIC, deref.type)

    def deeper(self, deref: Instr) -> Instr:
        builder, type_ = self.builder, deref.type
        assert type_ is not None
        if isinstance(type_, Struct):
            return builder.step("deref_struct", deref, field=self.random.randrange(len(type_.fields)))
        if deref.number("modes") & ~IN_MEMORY and isinstance(type_, Array) and chance(self.random, 4):
            return builder.step("deref_array", deref, builder.constant(deref.bits, type_.length))
        in_bounds = int(self.declared.in_kernel and chance(self.random, 50))
        index = builder.index(length_of(type_), deref.bits)
        return builder.step("deref_array", deref, index, in_bounds=in_bounds)

    def leaf(self, modes: int, scalar: bool = False) -> Leaf | None:
        deref = self.start(modes)
        if deref is None:
            return None
        while not isinstance(deref.type, Vector):
            self.builder.pointers.append(deref)
            deref = self.deeper(deref)
        if deref.type.components > 1 and (scalar or chance(self.random, 15)):
            deref = self.deeper(deref)
        assert isinstance(deref.type, Vector)
        return Leaf(deref, deref.type)

    def _access(self, deref: Instr) -> int:
        if deref.number("modes") & ~(SSBO | GLOBAL | SHARED):
            return 0
        return self.random.choice(_ACCESS_FLAGS)

    def load(self) -> None:
        if found := self.leaf(ANYWHERE):
            self.observe(self.builder.load(found.deref, access=self._access(found.deref)))

    def store(self) -> None:
        if found := self.leaf(self.writable):
            deref, type_ = found
            value, every = self.builder.value(type_.bits, type_.components), (1 << type_.components) - 1
            wrmask = self.random.randint(1, every) if chance(self.random, 30) else every
            self.builder.intrinsic("store_deref", deref, value, wrmask=wrmask, access=self._access(deref))
            if deref.number("modes") & TEMP:
                self.observe(self.builder.load(deref))

    def atomic(self) -> None:
        found = self.leaf(self.writable & IN_MEMORY, scalar=True)
        if not found or found.type.bits < 32:
            return
        builder, shape = self.builder, (found.type.bits, 1)
        operands = [builder.value(*shape) for _ in range(self.random.randint(1, 2))]
        if len(operands) == 2:
            self.observe(builder.intrinsic("deref_atomic_swap", found.deref, *operands, shape=shape))
        else:
            op = self.random.choice(_ATOMICS)
            self.observe(builder.intrinsic("deref_atomic", found.deref, *operands, shape=shape, atomic_op=op))

    def _aggregate(self, modes: int) -> Instr | None:
        deref = self.start(modes)
        while deref and deref.type and not isinstance(deref.type, Vector):
            if not _is_unsized(deref.type) and not chance(self.random, 50):
                break
            deref = self.deeper(deref)
        return deref

    def copy(self) -> None:
        """The same type is rare, so several pairs are tried."""
        target = self._aggregate(self.writable)
        if not target or not target.type:
            return
        for _ in range(4):
            source = self._aggregate(ANYWHERE)
            if source and source.type and same_shape(target.type, source.type):
                self.builder.intrinsic("copy_deref", target, source)
                return

    def stored_pointer(self) -> None:
        """Follows a pointer that memory holds, or stores one."""
        builder, holder = self.builder, self._next_result(self.declared.address_type)
        modes = GENERIC if self.declared.has_generic and chance(self.random, 60) else GLOBAL
        if chance(self.random, 40) and (found := self.leaf(modes)):
            builder.store(holder, self.widened(found.deref))
        else:
            loaded = builder.load(holder)
            type_ = self.declared.types.in_memory(self.declared.types.layout(), 1)
            builder.pointers.append(cast(builder, loaded, modes, type_, alignment=16))

    def query(self) -> None:
        """An array's length, or the memory that a generic pointer lies in."""
        builder = self.builder
        if self.declared.has_generic and (found := self.leaf(GENERIC)):
            asked = self.random.choice((SHARED, GLOBAL, TEMP, SHARED | GLOBAL))
            deref = self.widened(found.deref)
            self.observe(builder.intrinsic("deref_mode_is", deref, shape=(1, 1), mem_modes=asked))
        elif builder.library.formats[builder.program.formats["ssbo"]].has_buffers:
            block = self.start(SSBO)
            if block and isinstance(block.type, Struct) and _is_unsized(block.type):
                array = builder.step("deref_struct", block, field=len(block.type.fields) - 1)
                self.observe(builder.intrinsic("deref_buffer_array_length", array, shape=(32, 1)))

    def interpolate(self) -> None:
        found = self.leaf(SHADER_IN) if self.builder.program.stage == "FRAGMENT" else None
        if found and found.type.base == "float":
            at, components = self.random.choice(list(_INTERPOLATIONS.items()))
            operands = [self.builder.value(32, components)] if components else []
            shape = found.type.bits, found.type.components
            self.observe(self.builder.intrinsic(f"interp_deref_at_{at}", found.deref, *operands, shape=shape))

    def image(self) -> None:
        if not self.declared.images:
            return
        builder = self.builder
        image = builder.variable(self.random.choice(self.declared.images))
        while not isinstance(image.type, Opaque):
            image = self.deeper(image)
        dim, texel, zero = image_dim(image.type), image.type.texel, builder.constant(32, 0)
        is_array = "true" if image.type.is_array else "false"
        access = partial(builder.intrinsic, image_dim=dim, image_array=is_array)
        where = image, builder.vector([builder.index(5, 32) for _ in range(3)] + [zero]), zero
        match self.random.choice(("load", "store", "size", "load" if texel == "float32" else "atomic")):
            case "store":
                access("image_deref_store", *where, builder.value(32, 4), zero, src_type=texel)
            case "load":
                self.observe(access("image_deref_load", *where, zero, shape=(32, 4), dest_type=texel))
            case "size":
                self.observe(access("image_deref_size", image, zero, shape=(32, 1)))
            case "atomic":
                self.observe(access("image_deref_atomic", *where, builder.value(32, 1), shape=(32, 1)))


def _is_unsized(type_: Type) -> bool:
    if isinstance(type_, Struct):
        return _is_unsized(type_.fields[-1].type)
    return isinstance(type_, Array) and not type_.length

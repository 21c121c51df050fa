"""Code for each operation that needs the machine: derefs, and the intrinsics without a declared meaning."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from nirsat.engine.interpreter.accesses import ACCESSES
from nirsat.engine.interpreter.addressed import Addressed
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.code import Code, Operand
from nirsat.engine.interpreter.derefs import Addressing, Deref, Subscript, copier, indexed
from nirsat.engine.interpreter.effects import Origin
from nirsat.engine.interpreter.images import image_operation
from nirsat.engine.interpreter.invented import Invented, one_nan
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.printing import Printer
from nirsat.engine.interpreter.rays import Rays
from nirsat.engine.interpreter.registers import register_operation
from nirsat.engine.interpreter.resources import Resource, descriptor_operation
from nirsat.engine.interpreter.stage_io import Slots, slot_operation
from nirsat.engine.interpreter.stages import Pure, Steady
from nirsat.engine.interpreter.subgroups import ballot_operation
from nirsat.engine.interpreter.system import system_value
from nirsat.engine.interpreter.textures import Texture
from nirsat.engine.interpreter.values import NOTHING, Value, literal
from nirsat.engine.ir.flags import CONSTANT, GLOBAL, IMAGE, SHADER_IN, SHADER_OUT, SHARED, TEMP, UNIFORM
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.ops import STEPS, Effect
from nirsat.engine.ir.program import Index, Instr, Program, Variable
from nirsat.engine.ir.textures import has_derivatives
from nirsat.engine.ir.types import Matrix, Opaque, Struct, Type, Vector, length_of, stride_of, without_arrays
from nirsat.engine.language.library import Library
from nirsat.engine.language.vocabulary import VARIABLE
from nirsat.engine.support.errors import NirsatError

BASE_POINTERS = {
    "load_scratch_base_ptr": TEMP,
    "load_shared_base_ptr": SHARED,
    "load_constant_base_ptr": CONSTANT,
    "load_global_base_ptr": GLOBAL,
}


class Operations(Code):
    def __init__(self, program: Program, library: Library, machine: Machine, codecs: Codecs) -> None:
        super().__init__(library)
        self.program = program
        self.machine = machine
        self.codecs = codecs
        self.in_kernel = program.stage == "KERNEL"
        self._registers, self._rays = itertools.count(), Rays(machine, program, codecs)

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        if operand.wild:
            raise NirsatError("only copy_deref takes a wildcard")
        encode = operand.addressing.encode(operand.width)
        return operand.cast_from or self.assign(*operand.width, self.call(encode, operand.local))

    def variable(self, instr: Instr) -> Deref:
        variable = instr.var
        assert variable is not None
        addressing = self._addressing(variable.mode, variable.type, variable, aligned=True)
        return Deref(
            self._pointer(addressing.root()), addressing, variable.type, (instr.bits, instr.components)
        )

    def of_variable(self, deref: Operand, attribute: str) -> int:
        variable = deref.addressing.variable if isinstance(deref, Deref) else None
        number = variable and VARIABLE[attribute].read(self.program, variable)
        if not isinstance(number, int):
            raise NirsatError(f"this needs the {attribute} of a variable, as a number")
        return number

    def cast(self, site: Site, source: Operand) -> Deref:
        modes, type_, width = site.number("modes"), site.instr.type, (site.bits, site.components)
        if type_ is None or site.instr.op != "deref_cast":
            raise NirsatError("a meaning cannot cast a pointer")
        align_mul, align_offset = site.number("align_mul"), site.number("align_offset")
        above = source if isinstance(source, Deref) else None
        if above is None:
            align_mul = align_mul or (type_.alignment if isinstance(type_, Vector | Matrix | Struct) else 0)
            aligned = bool(align_mul)
        elif isinstance(above.addressing, Addressed):
            aligned = bool(align_mul) or above.addressing.aligned
        else:
            return replace(above, type=type_)
        addressing = self._addressing(modes, type_, None, aligned)
        if not isinstance(addressing, Addressed):
            number = self.value(source).lanes[0]
            return Deref(self._pointer(lambda first: (first, 0, None), number), addressing, type_, width)
        if above and above.addressing.modes & modes:
            local, cast_from = above.local, above.cast_from
        else:
            cast_from = self.value(source)
            local = self._pointer(Steady(addressing.decode()), cast_from.packed)
        if align_mul > 1:
            local = self._pointer(Pure(addressing.promise(align_mul, align_offset)), local)
        stride = site.number("ptr_stride")
        alignment = math.gcd(align_mul, align_offset) or (above.alignment if above else 1 << 32)
        return Deref(local, addressing, type_, width, stride, False, cast_from, above, alignment)

    def _addressing(self, modes: int, type_: Type, variable: Variable | None, aligned: bool) -> Addressing:
        if format_name(self.program, modes, type_):
            return Addressed(self.machine, modes, variable, self.codecs, aligned, strict=not self.in_kernel)
        if modes & IMAGE or isinstance(without_arrays(type_), Opaque):
            return Resource(self.machine, modes, variable, self.in_kernel)
        if variable and modes & (SHADER_IN | SHADER_OUT | UNIFORM):
            return Slots(self.machine, variable, self.program)
        raise NirsatError("the interpreter has no memory for a deref of this mode")

    def _pointer(self, function: object, *arguments: str) -> str:
        return self.named(self.call(function, *arguments))

    def _step(self, site: Site, parent: Deref, index: Value) -> Deref:
        """From a deref to a field, an element, a neighbour or every element."""
        addressing, type_, stride = parent.addressing, parent.type, 0
        move: Callable[..., object]
        distance = 0
        if site.op == "deref_struct":
            assert isinstance(type_, Struct)
            position = site.number("field")
            distance = type_.fields[position].offset or 0
            move, type_ = addressing.field(type_, position), type_.fields[position].type
        elif site.op == "deref_ptr_as_array":
            move, stride = self._addressed(parent).neighbour(parent.stride, index.bits), parent.stride
        else:
            subscript = Subscript(index.bits or 32, index.is_constant, bool(site.number("in_bounds")))
            move, stride, type_ = addressing.element(type_, subscript), stride_of(type_), indexed(type_)
        alignment = math.gcd(parent.alignment, distance, stride)
        is_wildcard = site.op == "deref_array_wildcard"
        parents = parent.local if parent.wild else f"[{parent.local}]"
        if is_wildcard:
            every = f"for p in {parents} for k in range({int(length_of(parent.type))})"
            pointer = f"[{self.call(move, 'p', 'k')} {every}]"
        elif parent.wild:
            pointer = f"[{self.call(move, 'p', *index.lanes)} for p in {parents}]"
        else:
            pointer = self.call(Pure(move), parent.local, *index.lanes)
        is_wild = is_wildcard or parent.wild
        return Deref(
            self.named(pointer), addressing, type_, parent.width, stride, is_wild, None, parent, alignment
        )

    def _addressed(self, deref: Operand) -> Addressed:
        if not isinstance(deref, Deref) or not isinstance(deref.addressing, Addressed):
            raise NirsatError("this needs a pointer into memory")
        return deref.addressing

    def builtin(self, site: Site, operands: Sequence[Operand]) -> Operand:
        if operands and isinstance(deref := operands[0], Deref):
            if site.op in STEPS:
                return self._step(site, deref, self.value(operands[1]) if operands[1:] else NOTHING)
            if site.op in ("addr", "origin"):
                while site.op == "origin" and deref.parent:
                    deref = deref.parent
                return self.value(deref)
            if function := self._on_deref(site, deref, operands[-1]):
                arguments = [x.local if isinstance(x, Deref) else x.packed for x in operands]
                return self.assign(site.bits, site.components, self.call(function, *arguments))
            if (image := deref.addressing.variable) and image.mode == IMAGE:
                site = _as_declared(site, image)
        if site.op == "load_spec_constant":  # as a host that sets none
            return operands[0]
        if site.op == "decl_reg":
            return literal(site.bits, [next(self._registers)])
        if site.op in BASE_POINTERS:
            codec = self.codecs.of(memory := BASE_POINTERS[site.op])
            return literal(site.bits, codec.pointer(memory, codec.window(memory), 0))
        if send := self._rays.sending(site):
            self.site = replace(site, op="copy_deref")  # so that a tracer follows each byte
            self.line(self.call(send, self.value(operands[-1]).packed))
            self.site = site
        return self.on_values(self._on_values(site), site, operands)

    def texture(self, site: Site, operands: Sequence[Operand]) -> Value:
        is_image = self.in_kernel or any(
            isinstance(x, Deref) and x.addressing.modes & IMAGE for x in operands
        )
        return self.on_values(
            Texture(
                self.machine, site, self.library.ops.get(site.op), is_image, has_derivatives(self.program)
            ),
            site,
            operands,
        )

    def _on_deref(self, site: Site, deref: Deref, last: Operand) -> Callable[..., object] | None:
        addressing, width, manner = deref.addressing, (site.bits, site.components), deref.side(site).manner
        if deref.wild and site.op != "copy_deref":
            raise NirsatError("only copy_deref takes a wildcard")
        match site.op:
            case "load_deref":
                return addressing.load(deref.type, width, manner, site)
            case "store_deref":
                return addressing.store(deref.type, site.width(1), site.number("wrmask"), manner)
            case "copy_deref" if isinstance(last, Deref):
                copy = copier(deref.side(site, "dst_access"), last.side(site, "src_access"), site)
                return (lambda targets, sources: list(map(copy, targets, sources))) if deref.wild else copy
            case "deref_atomic" | "deref_atomic_swap":
                return self._addressed(deref).atomic(site)
            case "deref_mode_is":
                return self._addressed(deref).mode_is(site.number("mem_modes"))
            case "deref_buffer_array_length":
                return self._addressed(deref).array_length(deref.type)
            case "flat_index":
                return lambda pointer: (pointer[1],)
            case "io_arrayed":
                return lambda pointer: (pointer[0],)
            case "io_offset" if isinstance(addressing, Slots):
                return addressing.offset
            case name if name.startswith("interp_deref_"):
                if not isinstance(addressing, Slots):
                    load = addressing.load(deref.type, width, manner, site)
                    return lambda pointer, *unused: load(pointer)
                kind = name.removeprefix("interp_deref_")
                return addressing.interpolate("centroid" if kind == "at_centroid" else kind, width, site)
        return None

    def memcpy(self, site: Site, target: Operand, source: Operand, size: Operand) -> None:
        memcpy = self._addressed(target).memcpy(self._addressed(source), site)
        assert isinstance(target, Deref) and isinstance(source, Deref)
        self.line(self.call(memcpy, target.local, source.local, self.value(size).packed))

    def _on_values(self, site: Site) -> Callable[..., object]:
        machine, op = self.machine, self.library.ops.get(site.op)
        if site.op in ACCESSES:
            return ACCESSES[site.op](machine, site)
        if known := register_operation(machine, site):
            return known
        if op and (
            known := descriptor_operation(machine, site, self.codecs)
            or slot_operation(machine, site)
            or image_operation(machine, site)
            or ballot_operation(machine, site)
            or self._rays.operation(site, op)
        ):
            return known
        if site.op in ("print_argument", "print_formatted"):
            return Printer(machine, self.program, self.codecs).operation(site, self._unmodelled(site))
        if site.op in ("is_helper_invocation", "load_helper_invocation"):
            return lambda: (
                int(machine.invocation.helper or any(machine.system.get("helper_invocation", ()))),
            )
        return self._unmodelled(site)

    def _unmodelled(self, site: Site) -> Callable[..., Lanes]:
        """Its result is invented, unless it is a system value. If it may have an effect, it is an event."""
        machine, op = self.machine, self.library.ops.get(site.op)
        is_float = bool(op and op.gives_float)
        is_shipped = op is not None and op.place.source.shipped
        result: Callable[..., Lanes] = Invented(
            machine, site, is_float, Origin.UNMODELLED if is_shipped else Origin.UNKNOWN
        )
        if op and op.float_sources == (0,) and len(op.operands) == 1:
            invented, (bits, _) = result, site.width(0)
            result = lambda lanes: invented(one_nan(lanes, bits))  # noqa: E731
        if site.op in ("ddx", "ddy"):
            return _noted(machine, site, result)
        if site.bits and not site.operands and site.op.startswith("load_"):
            return system_value(machine, site, result)
        if site.bits and (op is None or op.effect is not Effect.WRITES):
            return result
        indices = sorted(site.indices.items())

        def visible(*operands: Lanes) -> Lanes:
            machine.event(site.op, *indices, *operands)
            return () if is_shipped and not site.bits else result(*operands)

        return visible


def _noted(machine: Machine, site: Site, derivative: Callable[..., Lanes]) -> Callable[..., Lanes]:
    """So that a `txd` can be seen to have the derivatives of its own coordinates."""

    def noted(lanes: Lanes) -> Lanes:
        result = derivative(lanes)
        pairs = zip(one_nan(lanes, site.bits), one_nan(result, site.bits), strict=True)
        machine.samples.derivatives.update((site.op, x, slope) for x, slope in pairs)
        return result

    return noted


def _as_declared(site: Site, image: Variable) -> Site:
    """An image's variable has flags and a format that hold for every access to it."""
    stated = str(site.indices.get("format", "none"))
    declared: dict[str, Index] = {
        "access": site.number("access") | image.access,
        "format": image.format if stated == "none" else stated,
    }
    return replace(site, indices={**site.indices, **declared}) if site.op.startswith("image_") else site

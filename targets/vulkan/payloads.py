"""Encodes accesses to what one stage hands to another in memory. A driver lays that out by its type, so derefs stay."""

from __future__ import annotations

from functools import cache, partial

from nirsat.engine.ir import flags
from nirsat.engine.ir.derefs import type_of
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.program import Instr, Program, Variable
from nirsat.engine.ir.types import Vector
from nirsat.targets.declared import Unencodable
from nirsat.targets.vulkan.atomics import Atomics
from nirsat.targets.vulkan.ray_memory import RECORD, declare_record, ray_storages
from nirsat.targets.vulkan.typed import Types, base_of
from nirsat.targets.vulkan.values import Encoder, Typed, Values


class Payloads:
    def __init__(self, values: Values, types: Types, program: Program) -> None:
        self.values, self.module, self.types = values, values.module, types
        self._variables: dict[Variable, int] = {}
        self._storages = ray_storages(program)
        self._storages |= dict.fromkeys(variables_in(program, flags.TASK_PAYLOAD), "TaskPayloadWorkgroupEXT")
        self._record = cache(partial(declare_record, types))

    def encoders(self) -> dict[str, Encoder]:
        return {
            "spv_load_payload": self._load,
            "spv_store_payload": self._store,
            **dict.fromkeys(("spv_atomic_payload", "spv_atomic_swap_payload"), self._atomic),
        }

    def variable(self, variable: Variable) -> int:
        if variable not in self._variables:
            if variable not in self._storages:
                raise Unencodable(
                    f"this stage cannot have '{variable.name}' in {flags.mode_names(variable.mode)}"
                )
            type_ = self.types.of(variable.type)
            self._variables[variable] = self.module.variable(self._storages[variable], type_, variable.name)
            if variable.location is not None and self._storages[variable] != "Private":
                self.module.decorate(self._variables[variable], "Location", variable.location)
        return self._variables[variable]

    def _pointer(self, deref: Instr, pointee: Vector, *last: int) -> int:
        indices = list(last)
        while deref.var is None and deref.srcs[0].op != "load_shader_record_ptr":
            if deref.op == "deref_struct":
                indices.insert(0, self.module.number(deref.number("field")))
            elif deref.op == "deref_array":
                indices.insert(0, self.values.get(deref.srcs[1]))
            else:
                raise Unencodable("a payload can only be reached through its variable")
            deref = deref.srcs[0]
        variable = self.variable(deref.var) if deref.var else self._record(type_of(deref))
        storage = self._storages[deref.var] if deref.var else RECORD
        return self.module.access_chain(storage, self.types.of(pointee), variable, *indices)

    def _load(self, instr: Instr) -> Typed:
        vector = _vector(instr.srcs[0])
        loaded = self.module.compute("OpLoad", self.types.of(vector), self._pointer(instr.srcs[0], vector))
        return self.types.as_value(loaded, vector, instr.bits)

    def _store(self, instr: Instr) -> None:
        module, (deref, value) = self.module, instr.srcs
        vector = _vector(deref)
        whole = self.values.typed(value, base_of(vector))
        written = [k for k in range(value.components) if instr.number("wrmask") >> k & 1]
        if len(written) == vector.components:
            module.do(
                "OpStore", self._pointer(deref, vector), self.types.as_stored(whole, value.bits, vector)
            )
            return
        scalar = Vector(vector.base, vector.bits)
        for k in written:
            lane = self.types.as_stored(self.values.lane(whole, value.bits, k), value.bits, scalar)
            module.do("OpStore", self._pointer(deref, scalar, module.number(k)), lane)

    def _atomic(self, instr: Instr) -> Typed:
        deref, *data = instr.srcs
        vector, op = _vector(deref), str(instr.indices["atomic_op"])
        if vector.bits != 32 or vector.base == "float":
            raise Unencodable("a payload has only atomics on integers of 32 bits")
        operands, pointer = (
            [self.values.get(src, base_of(vector)) for src in data],
            self._pointer(deref, vector),
        )
        old = Atomics(self.values).single(instr, op, pointer, "Workgroup", self.types.of(vector), operands)
        return self.types.as_value(old, vector, instr.bits)


def _vector(deref: Instr) -> Vector:
    if not isinstance(deref.type, Vector):
        raise Unencodable("it takes a scalar or a vector")
    return deref.type

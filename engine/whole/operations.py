"""Runs one instruction on formulas: through its declared meaning, or as one of the built-in operations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from nirsat.engine.interpreter.code import meaning_of
from nirsat.engine.interpreter.derefs import indexed
from nirsat.engine.interpreter.images import action_of
from nirsat.engine.interpreter.machine import memory_of
from nirsat.engine.interpreter.operations import BASE_POINTERS
from nirsat.engine.interpreter.stage_io import SECOND_SOURCE
from nirsat.engine.ir import flags
from nirsat.engine.ir.formats import format_name
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import STEPS, Effect
from nirsat.engine.ir.program import Index, Instr, Kind
from nirsat.engine.ir.types import Matrix, Opaque, Struct, Type, Vector, length_of, without_arrays
from nirsat.engine.language import terms
from nirsat.engine.language.vocabulary import VARIABLE
from nirsat.engine.passes.effects import effect_of, summary_of
from nirsat.engine.prove import case
from nirsat.engine.prove.pointers import Codec
from nirsat.engine.smt.formulas import FALSE, Formula, lift, total, wrap
from nirsat.engine.smt.logic import at_most, every, less, negated
from nirsat.engine.whole import accesses, derefs, resources, slots
from nirsat.engine.whole.derefs import Pointer
from nirsat.engine.whole.events import ask, happen, visible_memory
from nirsat.engine.whole.resources import Resource
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.slots import Slot
from nirsat.engine.whole.values import (
    NOTHING,
    Lanes,
    Value,
    any_value,
    as_promised,
    computed,
    value_of,
)

Deref: TypeAlias = Pointer | Slot | Resource
Operand: TypeAlias = Value | Deref

_MOST_COPIED = 1024  # scalars of one copy
_STEPS_PER_LANE = 150


class Call(NamedTuple):
    """An instruction, or a step in an instruction's meaning."""

    op: str
    operands: Sequence[Operand]
    bits: int
    components: int
    indices: Mapping[str, Index]

    def number(self, index: str) -> int:
        return int(self.indices.get(index, 0))


class Operations:
    def __init__(self, run: Run) -> None:
        self.run, self.library = run, run.world.library
        self._codecs: dict[tuple[str, int], Codec] = {}
        self._members: dict[object, case.Vector] = {}

    def result_of(self, instr: Instr, operands: Sequence[Operand]) -> Operand:
        run = self.run
        if instr.kind is Kind.CALL:
            raise run.unmodelled("calls")
        if instr.kind is Kind.TEX:
            return resources.texture(run, instr, list(map(self.used, operands)))
        if instr.op == "swizzle":
            return Value(instr.bits, tuple(self.value(operands[0]).lanes[k] for k in instr.values))
        if instr.op == "deref_var":
            return self._variable(instr)
        if instr.op == "deref_cast":
            return self._cast(instr, operands[0])
        result = self.apply(Call(instr.op, operands, instr.bits, instr.components, instr.indices))
        if instr.kind is Kind.ALU and run.world.minds_wraps:
            result = as_promised(instr, list(map(self.value, operands)), self.value(result))
        if "sat" in instr.flags:
            result = self.apply(Call("fsat", [result], instr.bits, instr.components, {}))
        return result

    def value(self, operand: Operand) -> Value:
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, Slot):
            raise self.run.unmodelled("a stage variable's address")
        if isinstance(operand, Resource):
            return value_of(32, [resources.number_of(self.run, operand)])
        return derefs.as_value(self.run, operand)

    def used(self, operand: Operand) -> Lanes:
        return self.run.used(self.value(operand))

    # Meanings

    def apply(self, call: Call) -> Operand:
        self.run.facts.spend(_STEPS_PER_LANE * (call.components or 1))
        op = self.library.ops.get(call.op)
        kept = op.deref_sources if op else ()
        operands = [x if k in kept else self.value(x) for k, x in enumerate(call.operands)]
        call = call._replace(
            operands=operands, indices={**op.indices, **call.indices} if op else call.indices
        )
        if op and op.has_meaning:
            shapes = tuple((x.bits, len(x.lanes)) if isinstance(x, Value) else None for x in operands)
            meaning = meaning_of(
                self.library, op.name, shapes, (call.bits, call.components), tuple(call.indices.items())
            )
            return self._sequence(meaning, dict(zip((x.name for x in op.operands), operands, strict=True)))
        values = [x for x in operands if isinstance(x, Value)]
        if call.op == "lane":
            return Value(call.bits, (values[0].lanes[call.number("component")],))
        return computed(call.op, call.bits, call.components, values) or self._built_in(call)

    def _sequence(self, sequence: terms.Sequence, names: Mapping[str, Operand]) -> Value:
        scope, done = dict(names), dict[int, Operand]()
        for step in sequence.steps:
            result: Operand
            if isinstance(step.action, terms.Branch):
                arms = (
                    partial(self._sequence, arm, scope) for arm in (step.action.then, step.action.otherwise)
                )
                result = self.run.branch(self.used(self._term(step.action.condition, scope, done))[0], *arms)
            elif isinstance(step.action, terms.Node):
                result = self._term(step.action, scope, {})
            else:
                raise self.run.unmodelled("a loop in an operation's meaning")
            if step.result:
                scope[step.result.name] = result
        return self.value(self._term(sequence.result, scope, done)) if sequence.result else NOTHING

    def _term(self, term: terms.Term, scope: Mapping[str, Operand], done: dict[int, Operand]) -> Operand:
        if isinstance(term, terms.Var):
            return scope[term.name]
        bits, count = terms.known_shape(term.shape)
        if isinstance(term, terms.Const):
            return value_of(bits, [self._static(term.value, scope) & mask(bits)] * count)
        if id(term) not in done:
            operands = [self._term(operand, scope, done) for operand in term.operands]
            indices = {name: static for name, static in term.indices if isinstance(static, int | str)}
            done[id(term)] = self.apply(Call(term.op, operands, bits, count, indices))
        return done[id(term)]

    def _static(self, static: terms.Static, scope: Mapping[str, Operand]) -> int:
        match static:
            case int():
                return static
            case terms.Query(name, (terms.Query("deref.var", (terms.Var(operand, _),)),)):
                variable = getattr(scope[operand], "variable", None)
                if variable and isinstance(
                    found := VARIABLE[name.removeprefix("var.")].read(self.run.program, variable), int
                ):
                    return found
        raise self.run.unmodelled("this operation's meaning")

    # Derefs

    def codec(self, modes: int, type_: Type | None = None) -> Codec | None:
        """B takes its address formats from A."""
        name = format_name(self.run.world.a, modes, type_)
        if name is None:
            return None
        if self.library.formats[name].kind == "opaque":
            raise self.run.unmodelled(f"pointers in the format {name}")
        if (name, modes) not in self._codecs:
            member = partial(self._member, name)
            self._codecs[name, modes] = Codec(case.Case({}, {}), self.library.formats[name], modes, member)
        return self._codecs[name, modes]

    def _member(self, format_: str, member: str, mode: int, given: Mapping[str, case.Vector]) -> case.Vector:
        scope = {name: value_of(vector.bits.low, derefs.lanes_of(vector)) for name, vector in given.items()}
        key = format_, member, mode, *scope.values()
        if key not in self._members:
            result = self.value(self._term(self.library.format_member(format_, member, mode), scope, {}))
            self._members[key] = case.vector_of(result.bits, *result.numbers)
        return self._members[key]

    def _variable(self, instr: Instr) -> Deref:
        variable = instr.var
        assert variable is not None
        if codec := self.codec(variable.mode, variable.type):
            return derefs.of_variable(self.run, codec, variable)
        if variable.mode & flags.IMAGE or isinstance(without_arrays(variable.type), Opaque):
            return resources.of_variable(self.run, variable)
        return slots.of_variable(variable)

    def _cast(self, instr: Instr, source: Operand) -> Deref:
        modes, type_ = instr.number("modes"), instr.type
        assert type_ is not None
        if isinstance(source, Slot | Resource):
            return replace(source, type=type_)
        if (codec := self.codec(modes, type_)) is None:
            return Resource(None, type_, self.used(source)[0])
        multiple, stride = instr.number("align_mul"), instr.number("ptr_stride")
        if isinstance(source, Pointer) and source.modes & modes:
            pointer = replace(source, codec=codec, type=type_, stride=stride)
        else:
            is_aligned = isinstance(source, Pointer) and source.states_alignment
            pointer = Pointer(codec, type_, self.used(source), stride=stride, states_alignment=is_aligned)
        if isinstance(source, Value) and isinstance(type_, Vector | Matrix | Struct):
            multiple = multiple or type_.alignment
        return derefs.with_alignment(pointer, multiple, instr.number("align_offset")) if multiple else pointer

    def _field(self, parent: Deref, position: int) -> Deref:
        whole = parent.type
        assert isinstance(whole, Struct)
        if isinstance(parent, Pointer):
            return derefs.field(parent, whole.fields[position].type, whole.fields[position].offset or 0)
        return (
            slots.field(parent, whole, position)
            if isinstance(parent, Slot)
            else resources.field(parent, whole, position)
        )

    def _element(self, parent: Deref, index: Formula, bits: int, in_bounds: bool = False) -> Deref:
        type_ = indexed(parent.type)
        if isinstance(parent, Pointer):
            return derefs.element(self.run, parent, type_, index, bits, in_bounds)
        if isinstance(parent, Slot):
            return slots.element(self.run, parent, type_, index, bits)
        return resources.element(parent, type_, index, bits)

    def _step(self, call: Call, parent: Deref) -> Deref:
        if call.op == "deref_struct":
            return self._field(parent, call.number("field"))
        if call.op == "deref_array_wildcard":
            raise self.run.unmodelled("wildcards")
        index = self.value(call.operands[1])
        if call.op == "deref_ptr_as_array" and isinstance(parent, Pointer):
            return derefs.neighbour(parent, self.used(index)[0], index.bits)
        return self._element(parent, self.used(index)[0], index.bits, bool(call.number("in_bounds")))

    def _load(self, deref: Deref, bits: int, count: int, access: int) -> Value:
        if isinstance(deref, Resource):
            return value_of(bits, [resources.number_of(self.run, deref), *[0] * (count - 1)])
        if isinstance(deref, Slot):
            return slots.load(self.run, deref, bits, count)
        return derefs.load(self.run, deref, bits, count, access)

    def _store(self, deref: Deref, value: Value, wrmask: int, access: int) -> Value:
        if isinstance(deref, Pointer):
            return derefs.store(self.run, deref, value.bits, self.used(value), wrmask, access)
        assert isinstance(deref, Slot)
        self.run.require(deref.is_sound, "index out of bounds")
        slots.write(
            self.run, deref.variable.mode, deref.arrayed, deref.cell, value.bits, self.used(value), wrmask
        )
        return NOTHING

    def _copy(self, call: Call, to: Deref, source: Deref) -> Value:
        if isinstance(type_ := to.type, Vector):
            value = self._load(source, type_.bits, type_.components, call.number("src_access"))
            return self._store(to, value, mask(type_.components), call.number("dst_access"))
        for k in range(length_of(type_)):
            self.run.facts.spend(_STEPS_PER_LANE)
            is_field = isinstance(type_, Struct)
            self._copy(
                call,
                *(self._field(x, k) if is_field else self._element(x, lift(k), 32) for x in (to, source)),
            )
        return NOTHING

    def _memcpy(self, call: Call, to: Pointer, source: Pointer) -> Value:
        """Its two sides may not overlap, so the order in which it goes is of no account."""
        size = self.used(call.operands[2])[0].value
        if size is None or size > _MOST_COPIED or not self.run.is_source:
            raise self.run.unmodelled("this memcpy_deref")
        bytes_ = Vector("uint", 8)
        value = derefs.load(self.run, replace(source, type=bytes_), 8, size, call.number("src_access"))
        return self._store(replace(to, type=bytes_), value, mask(size), call.number("dst_access"))

    def _on_deref(self, call: Call, deref: Deref) -> Operand:
        run, (_, *rest), access = self.run, call.operands, call.number("access")
        if call.op in STEPS:
            return self._step(call, deref)
        match call.op, deref, rest:
            case "load_deref", _, _:
                return self._load(deref, call.bits, call.components, access)
            case "store_deref", _, [Value() as value]:
                return self._store(deref, value, call.number("wrmask"), access)
            case "copy_deref", _, [Pointer() | Slot() as source]:
                return self._copy(call, deref, source)
            case "memcpy_deref", Pointer(), [Pointer() as source, _]:
                return self._memcpy(call, deref, source)
            case "deref_atomic" | "deref_atomic_swap", Pointer(), _ if call.components == 1:
                data = tuple(self.used(operand)[0] for operand in rest)
                return derefs.update(run, deref, call.bits, str(call.indices["atomic_op"]), data, access)
            case "deref_mode_is", Pointer(), _:
                return value_of(1, [derefs.mode_is(run, deref, call.number("mem_modes"))])
            case "deref_buffer_array_length", Pointer(), _:
                return value_of(32, [derefs.array_length(deref)])
            case "addr", _, _:
                return self.value(deref)
            case "flat_index", Resource(), _:
                return value_of(32, [deref.flat_index])
            case name, Slot(), _ if name.startswith("interp_deref_"):
                place = name.removeprefix("interp_deref_").replace("at_centroid", "centroid")
                return slots.load(run, deref, call.bits, call.components, place, self._all_used(rest))
            case "launch_mesh_workgroups_with_payload_deref", _, _:
                pass
        raise run.unmodelled(call.op)

    # Everything else

    def _all_used(self, operands: Sequence[Operand]) -> Lanes:
        return tuple(number for operand in operands for number in self.used(operand))

    def _built_in(self, call: Call) -> Operand:
        op = self.library.ops.get(call.op)
        first = call.operands[0] if call.operands else None
        if op and op.place.source.shipped and action_of(call.op):
            declared = first.variable if isinstance(first, Resource) else None
            operands, like = list(map(self.used, call.operands)), value_of(call.bits, [0] * call.components)
            return resources.image(self.run, op, operands, call.indices, declared, like)
        if first is not None and not isinstance(first, Value):
            return self._on_deref(call, first)
        if call.op in _HANDLERS:
            return _HANDLERS[call.op](self, call)
        if call.op in BASE_POINTERS and (codec := self.codec(BASE_POINTERS[call.op])):
            return value_of(call.bits, derefs.base_pointer(codec))
        if call.op.startswith("load_barycentric_") and (call.bits, call.components) == (32, 2) and op:
            place = call.op.removeprefix("load_barycentric_")
            return slots.weights(place, str(call.indices.get("interp_mode")), self._all_used(call.operands))
        if numbers := self.run.world.dispatch.value(call.op) if not call.operands else None:
            return value_of(call.bits, (wrap(number, call.bits) for number in numbers))
        return self._by_summary(call)

    def _by_summary(self, call: Call) -> Value:
        """Its result is any function of all that it may depend on."""
        run, op = self.run, self.library.ops.get(call.op)
        if call.op.endswith(("_reg", "_reg_indirect")):
            raise run.unmodelled("registers")
        like = Instr(op.kind if op else run.instr.kind, call.op, [], indices=dict(call.indices))
        summary, effect = summary_of(like, self.library.ops), effect_of(like, self.library.ops)
        if any(touch.modes & flags.TEMP for touch in summary.touches) and run.world.has_private_memory:
            raise run.unmodelled(f"{call.op}, which may reach private memory")
        shapes = [(value.bits, len(value.lanes)) for value in map(self.value, call.operands)]
        name, operands = f"{call.op} {sorted(call.indices.items())} {shapes}", self._all_used(call.operands)
        if effect is Effect.PURE:
            value = any_value(name, call.bits, call.components, *operands)
            if not operands:
                own = call.op.removeprefix("load_")
                run.world.dispatch.chosen |= {(own, axis): x for axis, x in enumerate(value.numbers)}
            return value
        if effect is Effect.WRITES or summary.convergent or summary.changes or summary.touches:
            mark = happen(run, name, operands, shares_memory=summary.acts or bool(summary.touches))
        else:
            mark = ask(run, name, [*operands, *visible_memory(run) * bool(summary.touches)])
        return any_value("result", call.bits, call.components, mark)

    def _spots(self, call: Call, buffer: Operand, offset: Operand, like: Value) -> list[accesses.Spot]:
        """Of a lowered access, whose promises must hold."""
        run, (index,), (start,) = self.run, self.used(buffer), self.used(offset)
        memory = memory_of(call.number("memory")) or call.number("memory")
        unit, multiple = like.bits // 8, call.number("align_mul") or 1
        if call.number("padded"):
            raise run.unmodelled("accesses to whole words of a padded memory")
        spots = [derefs.located(run, memory, index, start + k * unit, unit) for k in range(len(like.lanes))]
        if not call.indices.get("wrmask", 1):
            return spots
        is_aligned = negated(wrap(start - call.number("align_offset"), multiple.bit_length() - 1))
        run.require(is_aligned, "promise a false alignment")
        run.require(less(start, 1 << spots[0].bits), "add past the end of memory")
        if (extent := int(call.indices.get("range", mask(32)))) != mask(32):
            low = call.number("range_base") + (
                derefs.buffer_start(run, memory, index) if memory == flags.UBO else FALSE
            )
            run.require(
                every(at_most(low, start), at_most(start + unit * len(spots), low + extent)),
                "promise a false range",
            )
        return spots

    def _read(self, call: Call) -> Value:
        access = call.number("access")
        if effect_of(self.run.instr, self.library.ops) in (Effect.REORDERABLE, Effect.INVARIANT):
            access |= accesses.UNCHANGING
        spots = self._spots(call, *call.operands, value_of(call.bits, [0] * call.components))  # type: ignore[call-arg, arg-type]
        return value_of(call.bits, [accesses.load(self.run, spot, access, k) for k, spot in enumerate(spots)])

    def _write(self, call: Call) -> Value:
        value, buffer, offset = map(self.value, call.operands)
        for k, (spot, number) in enumerate(
            zip(self._spots(call, buffer, offset, value), self.used(value), strict=True)
        ):
            if call.number("wrmask") >> k & 1:
                accesses.store(self.run, spot, call.number("access"), number)
        return NOTHING

    def _update(self, call: Call) -> Value:
        buffer, offset, *data = map(self.value, call.operands)
        if call.components != 1:
            raise self.run.unmodelled("atomics on vectors")
        (spot,), op = self._spots(call, buffer, offset, data[0]), str(call.indices["atomic_op"])
        return value_of(
            call.bits, [accesses.update(self.run, spot, call.number("access"), op, self._all_used(data))]
        )

    def _cell(self, call: Call, offset: Operand) -> Formula:
        (slot,) = self.used(offset)
        self.run.require(less(slot, call.number("slots")), "leave the slots that it names")
        return 4 * (slot + call.number("location") + call.number("dual_src") * SECOND_SOURCE) + call.number(
            "component"
        )

    def _read_slot(self, call: Call) -> Value:
        (arrayed,), cell = self.used(call.operands[0]), self._cell(call, call.operands[1])
        return slots.read(self.run, call.number("memory"), arrayed, cell, call.bits, call.components)

    def _write_slot(self, call: Call) -> Value:
        value, (arrayed,), cell = (
            self.value(call.operands[0]),
            self.used(call.operands[1]),
            self._cell(call, call.operands[2]),
        )
        slots.write(
            self.run, flags.SHADER_OUT, arrayed, cell, value.bits, self.used(value), call.number("wrmask")
        )
        return NOTHING

    def _interpolated_input(self, call: Call) -> Value:
        value = slots.read(
            self.run, flags.SHADER_IN, FALSE, self._cell(call, call.operands[1]), call.bits, call.components
        )
        return slots.interpolated(value, self.used(call.operands[0]))

    def _uniform(self, call: Call) -> Value:
        cell = 4 * (self.used(call.operands[0])[0] + call.number("base"))
        return slots.read(self.run, flags.UNIFORM, FALSE, cell, call.bits, call.components)

    def _descriptor(self, call: Call) -> Value:
        codec = self.codec(flags.descriptor_memory(call.indices["desc_type"]))
        assert codec is not None
        return value_of(call.bits, derefs.descriptor(self.run, codec, self.used(call.operands[0])))

    def _buffer_size(self, call: Call) -> Value:
        index = total(lane << 32 * k for k, lane in enumerate(self.used(call.operands[0])))
        return value_of(
            32, [derefs.buffer_size(flags.SSBO if call.op == "get_ssbo_size" else flags.UBO, index)]
        )

    def _addr_mode_is(self, call: Call) -> Value:
        return value_of(1, [derefs.address_is_in(call.number("mem_modes"), self.used(call.operands[0]))])

    def _discard(self, call: Call) -> Value:
        name = call.op.removesuffix("_if")

        def discard() -> Value:
            happen(self.run, name, [], shares_memory=True)
            if name == "terminate":
                self.run.end()
            return NOTHING

        return self.run.branch(every(*self._all_used(call.operands)), discard, lambda: NOTHING)

    def _launch(self, call: Call) -> Value:
        """Whichever way it names the payload, that starts the task's memory."""
        happen(self.run, "launch", self.used(call.operands[0]), shares_memory=True)
        return NOTHING


_HANDLERS: dict[str, Callable[[Operations, Call], Value]] = {
    "read": Operations._read,
    "write": Operations._write,
    **dict.fromkeys(("atomic", "atomic_swap"), Operations._update),
    "read_slot": Operations._read_slot,
    "write_slot": Operations._write_slot,
    "load_interpolated_input": Operations._interpolated_input,
    "load_uniform": Operations._uniform,
    "load_vulkan_descriptor": Operations._descriptor,
    **dict.fromkeys(("get_ssbo_size", "get_ubo_size"), Operations._buffer_size),
    "addr_mode_is": Operations._addr_mode_is,
    **dict.fromkeys(("terminate", "terminate_if", "demote", "demote_if"), Operations._discard),
    **dict.fromkeys(
        ("launch_mesh_workgroups", "launch_mesh_workgroups_with_payload_deref"), Operations._launch
    ),
}

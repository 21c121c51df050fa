"""Translates a function's blocks, with every call inlined."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, TypeAlias

from nirsat.engine.ir.builder import FLEETING, Builder
from nirsat.engine.ir.graph import reverse_postorder
from nirsat.engine.ir.layout import size_and_alignment
from nirsat.engine.ir.program import Block, Instr, Kind
from nirsat.engine.ir.refusal import Refusal
from nirsat.engine.read.spirv import imported
from nirsat.engine.read.spirv.arguments import is_by_value
from nirsat.engine.read.spirv.binary import Instruction
from nirsat.engine.read.spirv.context import ORDERING, Context, Value, access_of, as_list, as_ssa
from nirsat.engine.read.spirv.growing import is_open_array
from nirsat.engine.read.spirv.instructions import copies, memory, pointers
from nirsat.engine.read.spirv.limits import MAX_CALL_DEPTH
from nirsat.engine.read.spirv.low_precision import with_precision_of
from nirsat.engine.read.spirv.module import BasicBlock, SpirvFunction, check_decorations
from nirsat.engine.read.spirv.translate import translate, typed
from nirsat.engine.read.spirv.types import SpirvType

# A switch with more targets than this is first halved by comparing.
MAX_CHAINED_CASES = 16

Slots: TypeAlias = Instr | list["Slots"]  # a register for each scalar or vector in a value


class Phi(NamedTuple):
    slots: Slots
    incoming: dict[int, int]  # the value for each predecessor's label


@dataclass(frozen=True, slots=True)
class Caller:
    after: Block
    result: Slots


class Call:
    """One inlined copy of a function."""

    def __init__(
        self, context: Context, function: SpirvFunction, caller: Caller | None, stack: list[int]
    ) -> None:
        self.context, self.builder = context, context.builder
        self.function, self.caller, self.stack = function, caller, stack
        self.blocks: dict[int, Block] = {}  # for the labels that a branch has reached so far
        self.loops: dict[int, tuple[int, ...]] = {}  # around the blocks that follow declared loops
        self.phis: dict[int, Phi] = {}

    def run(self, arguments: list[Value]) -> None:
        context, function = self.context, self.function
        if len(arguments) != len(function.parameters):
            raise Refusal(f"the function takes {len(function.parameters)} arguments, not {len(arguments)}")
        outer, context.locals = context.locals, {}
        check_decorations(context.decorations(function.header))
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            self._bind(parameter, argument)
        for variable in function.variables:
            self._translate(variable)
        first = next(iter(function.blocks))
        self.builder.jump(self._target(first))
        for label in reverse_postorder(first, self._successors):
            if label in self.blocks:
                self._block(label, function.blocks[label])
        context.locals = outer

    def _bind(self, parameter: Instruction, argument: Value) -> None:
        context, type_ = self.context, self.context.result(parameter)
        check_decorations(decorations := context.decorations(parameter))
        context.locals[parameter.result] = typed(with_precision_of(context, parameter, argument), type_)
        if (ordering := access_of(decorations) & ORDERING) and type_.kind == "Pointer":
            context.locals[parameter.result] = context.pointer(parameter.result).with_access(ordering), type_
        if type_.kind != "Pointer" or not context.is_kernel:
            return
        alignment = context.alignment(parameter)
        pointer = pointers.aligned(context, context.pointer(parameter.result), alignment)
        if is_by_value(context, parameter) and self.caller:
            copy = memory.local_variable(context, "", pointer.pointee, alignment)
            size, _ = size_and_alignment(context.in_memory(pointer.pointee, "Function"), "opencl")
            copies.copy_bytes(context, copy, pointer, self.builder.constant(32, size), alignment)
            pointer = copy
        context.locals[parameter.result] = pointer, type_

    def _successors(self, label: int) -> list[int]:
        block = self.function.blocks[label]
        last = block.body[-1]
        self.builder.line = last.position
        labels: Sequence[int] = ()
        if last.name == "OpBranch":
            labels = last.operands[:1]
        elif last.name == "OpBranchConditional":
            labels = last.operands[1:3]
        elif last.name == "OpSwitch":
            labels = [last[1], *self._cases(last).values()]
        if missing := [label for label in labels if label not in self.function.blocks]:
            raise Refusal(f"%{missing[0]} is not a block of this function")
        return list(labels)

    def _cases(self, switch: Instruction) -> dict[int, int]:
        """The label for each number. A 64-bit selector's numbers take two words."""
        words, selector = switch.operands[2:], self.context.module.definitions.get(switch[0])
        if selector is None or self.context.types[selector.type].bits <= 32:
            return dict(zip(words[::2], words[1::2], strict=False))
        triples = zip(words[::3], words[1::3], words[2::3], strict=False)
        return {low | high << 32: label for low, high, label in triples}

    def _target(self, label: int) -> Block:
        if label not in self.blocks:
            builder, merge = self.builder, self.function.blocks[label].loop_merge
            around = self.loops.get(label, builder.graph.declared_loops[builder.block])
            if merge and not self.context.is_kernel:  # a kernel's are only hints, and often misplaced
                self.loops[merge], around = around, (*around, len(builder.graph.succs))
            self.blocks[label] = builder.new_block(around)
        return self.blocks[label]

    def _block(self, label: int, block: BasicBlock) -> None:
        context, builder = self.context, self.builder
        builder.block = self.blocks[label]
        builder.graph.loop_hints[builder.block] = block.loop_hint
        for phi in block.phis:
            value, type_ = self._read(self._phi(phi).slots), context.result(phi)
            context.locals[phi.result] = with_precision_of(context, phi, value), type_
        *body, last = block.body
        for instruction in self._with_copies(body) if context.constants.ids else body:
            self._translate(instruction)
        self._leave(label, last)

    def _with_copies(self, body: list[Instruction]) -> list[Instruction]:
        """A load and a store of an array whose length is open become one copy. Such a value cannot be held."""
        found: list[Instruction] = []
        for each in body:
            load = found[-1] if found and found[-1].name == "OpLoad" and not found[-1].operands[1:] else None
            is_pair = load and each.name == "OpStore" and each.operands[1:] == (load.result,)
            if load and is_pair and is_open_array(self.context, self.context.result(load)):
                found[-1] = replace(each, name="OpCopyMemory", operands=(each[0], load[0]))
            else:
                found.append(each)
        return found

    def _leave(self, label: int, last: Instruction) -> None:
        context, builder = self.context, self.builder
        builder.line = last.position
        match last.name:
            case "OpBranch":
                builder.jump(self._edge(label, last[0]))
            case "OpBranchConditional":
                condition = context.ssa(last[0])
                if condition.kind is Kind.CONST:
                    builder.jump(self._edge(label, last[1 if condition.values[0] else 2]))
                else:
                    arms = self._edge(label, last[1]), self._edge(label, last[2])
                    builder.branch(condition, *arms, hint=self.function.blocks[label].branch_hint)
            case "OpSwitch":
                self._switch(label, last)
            case "OpReturn" | "OpReturnValue" if self.caller:
                if last.operands:
                    self._write(self.caller.result, context.value(last[0]))
                builder.jump(self.caller.after)
            case "OpReturn" | "OpReturnValue" | "OpUnreachable":
                pass
            case _:
                self._translate(last)

    def _translate(self, instruction: Instruction) -> None:
        self.builder.spend(1)
        is_call = instruction.name == "OpFunctionCall"
        if result := self._call(instruction) if is_call else translate(self.context, instruction):
            self.context.locals[instruction.result] = result

    def _call(self, instruction: Instruction) -> tuple[Value, SpirvType] | None:
        context, builder = self.context, self.builder
        builder.line = instruction.position
        check_decorations(context.decorations(instruction))
        callee, name = context.module.functions.get(instruction[0]), context.module.label(instruction[0])
        if callee and not callee.blocks and (built_in := imported.call(context, instruction)):
            return built_in
        if callee is None or not callee.blocks:
            raise Refusal(f"the function {name} is not defined in this module")
        if instruction[0] in self.stack:
            raise Refusal(f"the function {name} is recursive, so it cannot be inlined")
        if len(self.stack) > MAX_CALL_DEPTH:
            raise Refusal(f"calls are nested deeper than the limit of {MAX_CALL_DEPTH}")
        type_ = context.result(instruction)
        caller = Caller(builder.new_block(), [] if type_.kind == "Void" else self._slots(type_))
        arguments = [context.lookup(id_)[0] for id_ in instruction.operands[1:]]
        Call(context, callee, caller, [*self.stack, instruction[0]]).run(arguments)
        builder.block, builder.line = caller.after, instruction.position
        return None if type_.kind == "Void" else (self._read(caller.result), type_)

    def _edge(self, source: int, label: int) -> Block:
        """The block to branch to, after the values for its phis are written."""
        line = self.builder.line
        for phi in self.function.blocks[label].phis:
            self.builder.line = phi.position
            slots, incoming = self._phi(phi)
            if source in incoming:
                self._write(slots, self.context.value(incoming[source]))
        self.builder.line = line
        return self._target(label)

    def _switch(self, source: int, switch: Instruction) -> None:
        builder, selector = self.builder, self.context.ssa(switch[0])
        default, mask = switch[1], (1 << selector.bits) - 1
        cases = {number & mask: label for number, label in self._cases(switch).items() if label != default}
        if selector.kind is Kind.CONST:
            builder.jump(self._edge(source, cases.get(selector.values[0], default)))
            return
        blocks = {label: self._edge(source, label) for label in dict.fromkeys([default, *cases.values()])}
        _dispatch(
            builder, selector, {number: blocks[label] for number, label in cases.items()}, blocks[default]
        )

    def _phi(self, phi: Instruction) -> Phi:
        if phi.result not in self.phis:
            check_decorations(self.context.decorations(phi))
            incoming = dict(zip(phi.operands[1::2], phi.operands[::2], strict=False))
            self.phis[phi.result] = Phi(self._slots(self.context.result(phi)), incoming)
        return self.phis[phi.result]

    def _slots(self, type_: SpirvType) -> Slots:
        self.context.check_size(type_)
        if type_.is_composite:
            return [self._slots(type_.member(index)) for index in range(type_.length)]
        return self.builder.register(*type_.shape, FLEETING)

    def _read(self, slots: Slots) -> Value:
        return [self._read(slot) for slot in slots] if isinstance(slots, list) else self.builder.read(slots)

    def _write(self, slots: Slots, value: Value) -> None:
        if isinstance(slots, list):
            for slot, member in zip(slots, as_list(value, len(slots)), strict=True):
                self._write(slot, member)
        else:
            self.builder.write(slots, as_ssa(value))


def _dispatch(builder: Builder, selector: Instr, cases: dict[int, Block], default: Block) -> None:
    numbers: dict[Block, list[int]] = {}
    for number, target in cases.items():
        numbers.setdefault(target, []).append(number)
    if len(numbers) > MAX_CHAINED_CASES:
        ordered = sorted(cases)
        middle = len(ordered) // 2
        below, above = builder.new_block(), builder.new_block()
        builder.branch(builder.ult(selector, ordered[middle]), below, above)
        for block, half in ((below, ordered[:middle]), (above, ordered[middle:])):
            builder.block = block
            _dispatch(builder, selector, {number: cases[number] for number in half}, default)
        return
    for target, matching in numbers.items():
        otherwise = builder.new_block()
        builder.branch(reduce(builder.ior, (builder.ieq(selector, n) for n in matching)), target, otherwise)
        builder.block = otherwise
    builder.jump(default)

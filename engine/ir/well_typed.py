"""Checks one instruction: its shapes against the operation table, its indices, and its derefs' types."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from operator import attrgetter
from typing import TypeAlias

from nirsat.engine.ir.derefs import derived_type
from nirsat.engine.ir.flags import mode_names
from nirsat.engine.ir.ops import COPIES, COUNTS, WIDTHS, Op, OpTable, dimensions, widths_of
from nirsat.engine.ir.program import Function, Instr, Kind, Program
from nirsat.engine.ir.types import COUNTER, Array, Opaque, Vector, same_shape

ATOMIC_OPS = (
    "iadd", "isub", "imin", "umin", "imax", "umax", "iand", "ior", "ixor", "xchg", "fadd", "fmin", "fmax",
    "inc_wrap", "dec_wrap", "ordered_add",
)  # fmt: skip
SWAP_OPS = ("cmpxchg", "fcmpxchg")

_ONLY_IN_RULES = ("deref_at", "lane")
_MOVES = (
    "load_deref", "store_deref", "deref_atomic", "interp_deref_",
    "load_var", "store_var", "var_atomic", "interp_var_",
)  # fmt: skip
_DEREF_SOURCES = {
    "deref_var": 0, "deref_cast": 1, "deref_struct": 1, "deref_array_wildcard": 1, "deref_array": 2,
    "deref_ptr_as_array": 2,
}  # fmt: skip
_SHAPES = {(bits, count) for bits in WIDTHS for count in COUNTS}
_MAY_LACK_RESULT = (Kind.INTRINSIC, Kind.JUMP, Kind.CALL)

_Shape: TypeAlias = tuple[int, int]
_shape: Callable[[Instr], _Shape] = attrgetter("bits", "components")


def shape_text(value: Instr) -> str:
    return dimensions(value.bits, value.components)


class TypeChecker:
    """Instructions must come in program order. Each check returns what is wrong, or None."""

    def __init__(self, program: Program, function: Function, ops: OpTable) -> None:
        self.ops = ops
        self.variables = {*program.variables, *function.locals}
        self.functions = {other.name: other for other in program.functions}
        self.wildcards: set[Instr] = set()  # derefs with [*] on their path

    def problem(self, instr: Instr) -> str | None:
        if (instr.bits, instr.components) not in _SHAPES and (
            instr.bits or instr.kind not in _MAY_LACK_RESULT
        ):
            return f"{instr.op} cannot have a result of shape {shape_text(instr)}"
        if self.wildcards and not self.wildcards.isdisjoint(instr.srcs) and not _takes_wildcards(instr):
            return "only a copy can take a deref with [*] on its path"
        check = _CHECKS.get(instr.kind)
        return check(self, instr) if check else None

    def _alu_problem(self, alu: Instr) -> str | None:
        if alu.op == "swizzle":
            return _swizzle_problem(alu)
        op = self.ops.get(alu.op)
        return _signature_problem(alu, op) if op else None

    def _intrinsic_problem(self, instr: Instr) -> str | None:
        op = self.ops.get(instr.op)
        if op is None:
            return None
        return _signature_problem(instr, op) or _index_problem(instr, op) or _access_problem(instr, op)

    def _constant_problem(self, instr: Instr) -> str | None:
        values = instr.values
        if len(values) == instr.components and min(values) >= 0 and not max(values) >> instr.bits:
            return None
        return f"the values {values} do not fit the shape {shape_text(instr)}"

    def _deref_problem(self, deref: Instr) -> str | None:
        if len(deref.srcs) != _DEREF_SOURCES.get(deref.op):
            return f"there is no {deref.op} with {len(deref.srcs)} sources"
        modes = deref.number("modes")
        if not modes or deref.type is None:
            return "a deref needs modes and a type"
        if deref.op == "deref_var":
            if deref.var is None or deref.var not in self.variables:
                return "this deref's variable is not declared"
            if modes != deref.var.mode:
                declared = mode_names(deref.var.mode)
                return f"'{deref.var.name}' is in {declared}, not {mode_names(modes)}"
        elif problem := _parent_problem(deref, deref.srcs[0], modes):
            return problem
        derived = derived_type(deref)
        if derived is None or (derived is not deref.type and not same_shape(derived, deref.type)):
            return f"the type of this {deref.op} does not follow from what it applies to"
        if deref.op == "deref_array_wildcard" or (deref.srcs and deref.srcs[0] in self.wildcards):
            self.wildcards.add(deref)
        return None

    def _call_problem(self, call: Instr) -> str | None:
        callee = str(call.indices.get("callee"))
        if (function := self.functions.get(callee)) is None:
            return f"there is no function '{callee}'"
        if function.parameters in (None, tuple(map(_shape, call.srcs))):
            return None
        return f"{callee} takes {function.signature}, not ({', '.join(map(shape_text, call.srcs))})"

    def _texture_problem(self, instr: Instr) -> str | None:
        if not len(set(instr.names)) == len(instr.names) == len(instr.srcs):
            return f"each source of {instr.op} needs a name of its own"
        declared = self.ops[instr.op].optional if instr.op in self.ops else {}
        for name, source in instr.named.items():
            if name in declared and declared[name].is_deref and source.kind is not Kind.DEREF:
                return f"the {name} of {instr.op} must be a deref"
        return None


_CHECKS: dict[Kind, Callable[[TypeChecker, Instr], str | None]] = {
    Kind.ALU: TypeChecker._alu_problem,
    Kind.INTRINSIC: TypeChecker._intrinsic_problem,
    Kind.CONST: TypeChecker._constant_problem,
    Kind.DEREF: TypeChecker._deref_problem,
    Kind.CALL: TypeChecker._call_problem,
    Kind.TEX: TypeChecker._texture_problem,
}


def _takes_wildcards(instr: Instr) -> bool:
    return instr.kind is Kind.DEREF or instr.op in COPIES


def _swizzle_problem(instr: Instr) -> str | None:
    if (
        len(instr.srcs) == 1
        and (instr.bits, instr.components) == (instr.srcs[0].bits, len(instr.values))
        and 0 <= min(instr.values) <= max(instr.values) < instr.srcs[0].components
    ):
        return None
    return f"the swizzle {instr.values} does not fit its source or its shape {shape_text(instr)}"


def _signature_problem(instr: Instr, op: Op) -> str | None:
    uncast = None
    for position in op.deref_sources:
        if position < len(instr.srcs) and instr.srcs[position].kind is not Kind.DEREF:
            uncast = position
            break
    return _shapes_problem(op, instr.kind, uncast, _shape(instr), *map(_shape, instr.srcs))


@lru_cache(maxsize=1 << 12)  # programs repeat few combinations of shapes
def _shapes_problem(op: Op, kind: Kind, uncast: int | None, result: _Shape, *sources: _Shape) -> str | None:
    """`uncast` is the position of the first source that should be a deref and is not."""
    if op.asks_about_deref or op.name in _ONLY_IN_RULES:
        return f"{op.name} exists only in rules"
    if op.kind is not kind:
        return f"{op.name} is written {'with' if op.kind is Kind.INTRINSIC else 'without'} '@'"
    if len(sources) != len(op.operands):
        return f"{op.name} takes {len(op.operands)} sources, not {len(sources)}"
    if bool(result[0]) != bool(op.result):
        return f"{op.name} has {'a' if op.result else 'no'} result"
    values = [(f"source {k + 1}", sources[k], operand.shape) for k, operand in enumerate(op.operands)]
    if op.result:
        values.append(("the result", result, op.result))
    bound: dict[str, int] = {}
    for position, (role, (bits, components), declared) in enumerate(values):
        if position == uncast or (declared.is_deref and position == len(sources)):
            return f"{role} of {op.name} must be a deref; cast the value first"
        if declared.is_deref:
            continue
        if isinstance(declared.bits, str) and bits not in widths_of(declared.bits):
            return f"{role} of {op.name} is {bits} bits wide, but must be one of {widths_of(declared.bits)}"
        wanted = [
            bound.setdefault(part, actual) if isinstance(part, str) else part
            for part, actual in ((declared.bits, bits), (declared.components, components))
        ]
        if wanted != [bits, components]:
            return f"{role} of {op.name} must be {dimensions(*wanted)}, not {dimensions(bits, components)}"
    return None


def _alignment_problem(instr: Instr) -> str | None:
    multiple, offset = instr.number("align_mul"), instr.number("align_offset")
    if multiple & multiple - 1 or (multiple == 0 and instr.kind is not Kind.DEREF):
        return f"align_mul must be a power of two, not {multiple}"
    if not 0 <= offset < (multiple or 1):
        return f"align_offset={offset} must be below align_mul={multiple}"
    return None


def _index_problem(instr: Instr, op: Op) -> str | None:
    indices = instr.indices
    if "align_mul" in indices and (problem := _alignment_problem(instr)):
        return problem
    if "wrmask" in op.indices:
        stored = max(COUNTS) if op.value_source is None else instr.srcs[op.value_source].components
        if not 0 < instr.number("wrmask") < 1 << stored:
            return f"wrmask must name some of the {stored} components that {op.name} stores, and no others"
    if "atomic_op" in indices:
        known = SWAP_OPS if op.indices.get("atomic_op") in SWAP_OPS else ATOMIC_OPS
        if indices["atomic_op"] not in known:
            return f"the atomic_op of {op.name} is one of {', '.join(known)}, not '{indices['atomic_op']}'"
    if "location" in op.indices and not 0 <= instr.number("component") < 4:
        return f"component must be from 0 to 3, not {instr.number('component')}"
    return None


def _access_problem(instr: Instr, declared: Op) -> str | None:
    """What the operation table cannot say: how an access relates to the type that its deref points to."""
    if not declared.deref_sources or (type_ := instr.srcs[declared.deref_sources[0]].type) is None:
        return None
    op = declared.name
    if op.startswith(_MOVES):
        if isinstance(type_, Opaque) and type_.name != "void":  # a bindless handle
            return None
        if not isinstance(type_, Vector):
            return f"{op} needs a deref of a scalar or a vector"
        value = instr if declared.value_source is None else instr.srcs[declared.value_source]
        if value.components != type_.components or value.bits not in (type_.bits, type_.scalar_size * 8):
            held = dimensions(type_.bits, type_.components)
            return f"{op} moves {shape_text(value)}, but its deref points to {held}"
    elif op in COPIES and not same_shape(type_, instr.srcs[1].type or type_):
        return "the two sides of a copy must have the same type, layouts aside"
    elif op == "deref_buffer_array_length" and not isinstance(type_, Array):
        return f"{op} needs a deref of an array"
    elif op.startswith(("image_deref_", "image_var_")) and not isinstance(type_, Opaque):
        return f"{op} needs a deref of an image"
    elif op.startswith("atomic_counter_") and type_ != COUNTER:
        return f"{op} needs a deref of an atomic_uint"
    return None


def _parent_problem(deref: Instr, parent: Instr, modes: int) -> str | None:
    if _shape(deref) != _shape(parent):
        return f"this deref is {shape_text(deref)}, but its parent is {shape_text(parent)}"
    if deref.op == "deref_cast":
        return _alignment_problem(deref)
    if parent.kind is not Kind.DEREF:
        return f"the parent of a {deref.op} must be a deref; cast the value first"
    if not modes & parent.number("modes"):
        return f"only a cast can leave its parent's modes ({mode_names(parent.number('modes'))})"
    if deref.op == "deref_ptr_as_array" and parent.op not in ("deref_cast", "deref_array", deref.op):
        return f"a {parent.op} has no stride for deref_ptr_as_array to step by; cast it first"
    if len(deref.srcs) == 2 and (deref.srcs[1].components != 1 or deref.srcs[1].bits == 1):
        return f"an index must be one integer, not {shape_text(deref.srcs[1])}"
    return None

"""Prints a function's blocks and instructions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache

from nirsat.engine.ir.cfg import Edges
from nirsat.engine.ir.flags import mode_names
from nirsat.engine.ir.integers import signed
from nirsat.engine.ir.ops import OpTable, dimensions
from nirsat.engine.ir.program import Block, Body, If, Instr, Kind, Loop, Variable, nodes
from nirsat.engine.ir.types import Struct
from nirsat.engine.read.text.constants import definition_text, use_text
from nirsat.engine.read.text.forms import CAST_SETTINGS
from nirsat.engine.read.text.indices import indices_text, option_text
from nirsat.engine.read.text.type_names import TypePrinter
from nirsat.engine.read.text.words import lanes_text, name_text, one_line

INDENT = "    "

_MARKS = frozenset(["div", "con"])


class _Uses(dict[Instr, str]):
    """How each value is written where it is a source."""

    def __missing__(self, value: Instr) -> str:
        return "%missing"  # only in a program that the validator would refuse


class BodyPrinter:
    def __init__(
        self, body: Body, ops: OpTable, stage: str, types: TypePrinter, variables: Mapping[Variable, str]
    ) -> None:
        self.body, self.ops, self.stage, self.types, self.variables = body, ops, stage, types, variables
        self.edges = Edges(body)
        self.labels = {block: f" b{number}" for block, number in self.edges.order.items()}
        self.end_label = f" b{len(self.labels)}"  # Mesa ends a function with an empty block
        self.floats: set[Instr] = set()  # what a float operation reads
        self.names = {instr: f"%{number}" for number, instr in enumerate(self._survey())}
        uses = _Uses(self.names)
        for instr, name in self.names.items():
            if instr.op == "load_const" and instr.kind is Kind.CONST:
                uses[instr] = f"{name} {use_text(instr.values, instr.bits, is_float=instr in self.floats)}"
        self.use = uses.__getitem__
        self.name_width = len(f"%{len(self.names)}")
        self.has_marks = not all(_MARKS.isdisjoint(flags) for flags in {instr.flags for instr in self.names})
        self.margin = " " * (
            len(_shape_column(1, 1, frozenset(), self.has_marks)) + self.name_width + len(" = ")
        )
        self.printed: list[str] = []

    def lines(self) -> list[str]:
        self._body(self.body, INDENT)
        return [*self.printed, f"{INDENT}block{self.end_label}:"]

    def _survey(self) -> list[Instr]:
        """The values that get a line. A swizzle needs none if only ALU instructions read it."""
        instrs = [instr for block in self.edges.blocks for instr in block.instrs]
        unfolded = {node.condition for node in nodes(self.body) if isinstance(node, If)}
        alu = Kind.ALU
        for instr in instrs:
            if instr.kind is not alu:
                unfolded.update(instr.srcs)
            elif (op := self.ops.get(instr.op)) and op.float_sources:
                for position, source in enumerate(instr.srcs):
                    if position in op.float_sources:
                        self.floats.add(_unswizzled(source)[0] if source.op == "swizzle" else source)
        return [i for i in instrs if i.bits and (i.op != "swizzle" or i.kind is not alu or i in unfolded)]

    # Control flow

    def _body(self, body: Body, indent: str) -> None:
        for node in body:
            if isinstance(node, Block):
                self._block(node, indent)
            elif isinstance(node, If):
                self._construct(node, f"if {self.use(node.condition)}", node.then, indent)
                self._second_part("else", node.otherwise, indent)
            else:
                self._construct(node, "loop", node.body, indent)
                self._second_part("continue", node.continuing, indent)

    def _construct(self, node: If | Loop, opening: str, body: Body, indent: str) -> None:
        hint = f"  // {one_line(node.hint)}" if node.hint else ""
        self.printed.append(f"{indent}{opening}{hint} {{")
        self._body(body, indent + INDENT)

    def _second_part(self, word: str, body: Body, indent: str) -> None:
        if body:
            self.printed.append(f"{indent}}} {word} {{")
            self._body(body, indent + INDENT)
        self.printed.append(f"{indent}}}")

    def _block(self, block: Block, indent: str) -> None:
        names, printed, label_of = self.names, self.printed, self.labels.__getitem__
        label = f"block{label_of(block)}:  "
        preds = "".join(map(label_of, self.edges.preds[block]))
        succs = "".join(map(label_of, self.edges.succs[block])) or self.end_label
        instrs = [instr for instr in block.instrs if instr in names or not instr.bits]
        if not instrs:
            printed.append(f"{indent}{label}// preds:{preds}, succs:{succs}")
            return
        margin = "" if names.keys().isdisjoint(instrs) else self.margin
        printed.append(f"{indent}{label.ljust(len(margin))}// preds:{preds}")
        for instr in instrs:
            operation = _OPERATIONS[instr.kind](self, instr)
            if instr.note:
                operation += f"  // {one_line(instr.note)}"
            if instr.bits:
                shape = _shape_column(instr.bits, instr.components, instr.flags, self.has_marks)
                printed.append(f"{indent}{shape}{names[instr].rjust(self.name_width)} = {operation}")
            else:
                printed.append(f"{indent}{margin}{operation}")
        printed.append(f"{indent}{margin}// succs:{succs}")

    # What stands after the '=', for each kind of instruction

    def _alu(self, instr: Instr) -> str:
        if instr.op == "swizzle":
            return f"mov {self._swizzled(instr)}"
        sources = ", ".join([self._swizzled(x) if x.op == "swizzle" else self.use(x) for x in instr.srcs])
        suffixes, controls = _flags_text(instr.flags)
        return f"{instr.op}{suffixes} {sources}{controls}"

    def _swizzled(self, source: Instr) -> str:
        value, lanes = _unswizzled(source)
        return self.use(value) + _swizzle_text(lanes, value.components)

    def _constant(self, instr: Instr) -> str:
        return f"load_const {definition_text(instr.values, instr.bits, is_float=instr in self.floats)}"

    def _intrinsic(self, instr: Instr) -> str:
        sources = f" ({', '.join(map(self.use, instr.srcs))})" if instr.srcs else ""
        op = self.ops.get(instr.op)
        return f"@{instr.op}{sources}{indices_text(instr, op, self.stage)}"

    def _phi(self, phi: Instr) -> str:
        numbers = [self.edges.order.get(pred, -1) for pred in phi.preds or []]
        incoming = sorted(zip(numbers, map(self.use, phi.srcs), strict=True))
        return f"phi {', '.join([f'b{number}: {value}' for number, value in incoming])}".rstrip()

    def _texture(self, instr: Instr) -> str:
        sources = ", ".join(f"{self.use(source)} ({name})" for name, source in instr.named.items())
        options = "".join(
            f", {option_text(*index)}" for index in instr.indices.items() if index[0] != "dest_type"
        )
        return f"({instr.indices['dest_type']}){instr.op} {sources}{options}"

    def _call(self, call: Instr) -> str:
        return f"call {name_text(str(call.indices['callee']))} {', '.join(map(self.use, call.srcs))}".rstrip()

    def _deref(self, deref: Instr) -> str:
        assert deref.type is not None
        type_ = self.types.text(deref.type)
        pointee = f"({mode_names(deref.number('modes'))} {type_})"
        if deref.var is not None:
            return f"deref_var &{name_text(self.variables.get(deref.var, deref.var.name))} {pointee}"
        parent = self.use(deref.srcs[0])
        if deref.op == "deref_cast":
            settings = ", ".join(f"{key}={deref.number(key)}" for key in CAST_SETTINGS)
            return f"deref_cast ({type_} *){parent} {pointee}  ({settings})"
        if deref.op == "deref_struct":
            struct = deref.srcs[0].type
            assert isinstance(struct, Struct)
            return (
                f"deref_struct &{parent}->{self.types.field_names(struct)[deref.number('field')]} {pointee}"
            )
        if deref.op == "deref_array_wildcard":
            return f"deref_array &(*{parent})[*] {pointee}"
        index = deref.srcs[1]
        # A bare number is read back at the deref's own width.
        is_plain = index.kind is Kind.CONST and (index.bits, index.components) == (deref.bits, 1)
        subscript = signed(index.values[0], index.bits) if is_plain else self.use(index)
        bounds = "  (in bounds)" if deref.number("in_bounds") else ""
        return f"{deref.op} &(*{parent})[{subscript}] {pointee}{bounds}"


_OPERATIONS: dict[Kind, Callable[[BodyPrinter, Instr], str]] = {
    Kind.ALU: BodyPrinter._alu,
    Kind.CONST: BodyPrinter._constant,
    Kind.INTRINSIC: BodyPrinter._intrinsic,
    Kind.DEREF: BodyPrinter._deref,
    Kind.PHI: BodyPrinter._phi,
    Kind.TEX: BodyPrinter._texture,
    Kind.CALL: BodyPrinter._call,
    Kind.UNDEF: lambda printer, undefined: "undefined",
    Kind.JUMP: lambda printer, jump: jump.op,
}


def _unswizzled(value: Instr) -> tuple[Instr, tuple[int, ...]]:
    """What a chain of swizzles reads, and which of its lanes. No lanes if `value` is not a swizzle."""
    lanes: tuple[int, ...] = ()
    while value.op == "swizzle" and value.kind is Kind.ALU:
        lanes = tuple(value.values[lane] for lane in lanes) if lanes else value.values
        value = value.srcs[0]
    return value, lanes


@lru_cache(maxsize=1 << 10)
def _swizzle_text(lanes: tuple[int, ...], components: int) -> str:
    return "" if lanes in ((), tuple(range(components))) else f".{lanes_text(lanes, components)}"


@lru_cache(maxsize=1 << 10)
def _shape_column(bits: int, components: int, flags: frozenset[str], has_marks: bool) -> str:
    mark = "div " if "div" in flags else "con " if "con" in flags else "    "
    return f"{mark if has_marks else ''}{dimensions(bits, components):5} "


@lru_cache(maxsize=1 << 10)
def _flags_text(flags: frozenset[str]) -> tuple[str, str]:
    """What follows an ALU operation's name, and the comment in which Mesa keeps its float controls."""
    suffixes = "".join(f".{flag}" for flag in ("nsw", "nuw", "sat") if flag in flags)
    controls = ["exact"] if "exact" in flags else ["no-reassoc"] * ("no-reassoc" in flags)
    if preserved := ",".join(flag for flag in ("sz", "inf", "nan") if flag in flags):
        controls.append(f"preserve:{preserved}")
    return suffixes, f" // {', '.join(controls)}" if controls else ""

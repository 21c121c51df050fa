"""Builds a function's blocks and instructions from its tree."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from lark import Token

from nirsat.engine.ir.cfg import FlowGraph, first_block
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.ir.program import Block, Body, If, Index, Instr, Kind, Loop, Variable, constant, swizzle
from nirsat.engine.ir.types import Opaque, Struct, Type, element_of, same_shape
from nirsat.engine.read.text.constants import read_scalar
from nirsat.engine.read.text.forms import BLANK, Form
from nirsat.engine.read.text.implied import image_indices, slot_indices
from nirsat.engine.read.text.indices import read_indices
from nirsat.engine.read.text.syntax import VALUE, Node, ParsedShader
from nirsat.engine.read.text.type_names import TypePrinter, TypeReader
from nirsat.engine.read.text.usage import chain_root
from nirsat.engine.read.text.words import lanes_text, one_line
from nirsat.engine.support.errors import NirsatError, unknown

MAX_NESTING = 128

_CHAIN_LINK = re.compile(r"\[(?:([0-9]+)\+)?(%_|[0-9]+|\*)\]|\.([^.\[%]+)")
# Mesa prints only the first of its three, so no-contract may hide the other two.
_STRICTNESS = {
    "exact": "exact",
    "no-contract": "exact",
    "no-reassoc": "no-reassoc",
    "no-transform": "no-reassoc",
}
_FLOAT_CONTROLS = re.compile(
    r"(?:(exact|no-contract|no-reassoc|no-transform)|preserve:((?:sz|inf|nan|,(?! ))+))(?:, |\s*$|\s*//)"
)


class BodyReader:
    def __init__(
        self, shader: ParsedShader, ops: OpTable, types: TypeReader, variables: Mapping[str, Variable]
    ) -> None:
        self.shader, self.ops, self.types, self.variables = shader, ops, types, variables
        self.values: dict[str, Instr] = {}
        self.labels: dict[str, Block] = {}
        self.block = Block()
        self.line = 0
        self.phis: list[tuple[Instr, Form, list[str]]] = []
        self.constants: dict[tuple[int, int], list[tuple[Instr, Block]]] = {}
        # A deref whose index is written as a number, with how many equal constants stand above it.
        self.subscripts: list[tuple[Instr, Block, tuple[int, int], int]] = []
        # An intrinsic's indices, and whether it takes or gives a boolean.
        self.intrinsics: dict[Form, tuple[dict[str, Index], bool]] = {}

    def read(self, tree: Node) -> Body:
        try:
            return self._function(tree)
        except NirsatError as error:
            raise NirsatError(error.message, error.place or self.shader.source.at(self.line)) from None

    # Control flow

    def _function(self, tree: Node) -> Body:
        body = self._body(tree, 0)
        self._link_phis()
        if self.subscripts:
            self._link_subscripts(body)
        return body

    def _body(self, tree: Node, depth: int) -> Body:
        if depth > MAX_NESTING:
            raise NirsatError(f"control flow may be nested at most {MAX_NESTING} deep")
        self.block = Block()
        body: Body = [self.block]
        for item in tree.children:
            if isinstance(item, Token):
                self._code(item, ends_function=not depth and item is tree.children[-1])
            else:
                node = self._construct(item.data, item.children, depth + 1)
                self.block = Block()
                body += [node, self.block]
        return body

    def _code(self, code: Token, *, ends_function: bool) -> None:
        lines, is_labelled = self.shader.lines(code), False
        for self.line, form, names, comment in lines:
            if form.production == "goto":
                raise NirsatError("a function that has an 'if' or a 'loop' cannot have a 'goto'")
            if form.production != "label":
                self._instruction(form, names, comment)
            elif is_labelled or self.block.instrs:
                if next(lines, None) or not ends_function:  # Mesa ends a function with an empty block
                    raise NirsatError("a new block can only start after an 'if' or a 'loop'")
            else:
                self._label(form.word)
                is_labelled = True

    def _label(self, label: str) -> None:
        if self.labels.setdefault(label, self.block) is not self.block:
            raise NirsatError(f"there are two blocks called {label}")

    def _labelled(self, label: str) -> Block:
        if label not in self.labels:
            raise NirsatError(f"there is no block called {label}")
        return self.labels[label]

    def _instruction(self, form: Form, names: list[str], comment: str) -> None:
        kind, complete = _PRODUCTIONS[form.production]
        name, values, indices = names.pop(0) if form.bits else "", self.values, form.indices.copy()
        instr = Instr(
            kind, form.op, [], form.bits, form.components, indices, self.line, form.values, form.flags
        )
        if form.production != "phi":
            try:
                for source in names:
                    instr.srcs.append(values[source])
            except KeyError:
                raise _undefined(source) from None
        if complete:
            complete(self, instr, form, names)
        if name and values.setdefault(name, instr) is not instr:
            raise NirsatError(f"{name} is already defined, at line {values[name].line}")
        if comment and not (kind is Kind.DEREF and comment.lstrip().startswith("&")):  # its whole path
            _read_comment(instr, comment.strip())
        self.block.instrs.append(instr)

    def _construct(self, kind: str, parts: list[Any], depth: int) -> If | Loop:
        self.line = line = self.shader.line_of(parts[0])
        conditions = [self._value(name) for name in VALUE.findall(parts[0])]
        hint = one_line(parts[1][2:]) if isinstance(parts[1], Token) else ""
        first, *second = [self._body(part, depth) for part in parts if not isinstance(part, Token)]
        if kind == "loop":
            return Loop(first, second[0] if second else [], hint)
        return If(conditions[0], first, second[0] if second else [Block()], hint, line)

    def _link_phis(self) -> None:
        for phi, form, names in self.phis:
            self.line = phi.line
            phi.preds = [self._labelled(label) for label in form.labels]
            phi.srcs = [self._value(name) for name in names]

    def _link_subscripts(self, body: Body) -> None:
        """Mesa prints the number in place of the constant that holds it, so look for that constant."""
        graph = FlowGraph(body)
        added: dict[tuple[int, int], Instr] = {}
        latest: dict[tuple[int, int], tuple[Instr, Block]] = {}
        for deref, block, key, above in self.subscripts:
            found = latest.get(key)
            if key not in added and not (found and graph.dominates(found[1], block)):
                earlier = (self.constants[key][k] for k in reversed(range(above)))
                found = next((pair for pair in earlier if graph.dominates(pair[1], block)), None)
                if found:
                    latest[key] = found
                else:
                    added[key] = constant(*key)
                    added[key].line = deref.line
            deref.srcs.append(found[0] if found and key not in added else added[key])
        first_block(body).instrs[:0] = added.values()

    def _value(self, name: str) -> Instr:
        if name not in self.values:
            raise _undefined(name)
        return self.values[name]

    def _before(self, instr: Instr) -> Instr:
        """Adds an instruction that the text only implies."""
        instr.line = self.line
        self.block.instrs.append(instr)
        return instr

    # Each of these completes an instruction that has its form's parts and the sources that its line names.

    def _alu(self, instr: Instr, form: Form, names: list[str]) -> None:
        for position, lanes in enumerate(form.swizzles):
            value = instr.srcs[position]
            if lanes and lanes != tuple(range(value.components)):
                if max(lanes) >= value.components:
                    name, letters = names[position], lanes_text(lanes, max(lanes) + 1)
                    raise NirsatError(
                        f"{name}.{letters} reads past the {value.components} components of {name}"
                    )
                instr.srcs[position] = self._before(swizzle(value, *lanes))
        if form.op.startswith(("b2f", "b2i")) and form.op in self.ops:
            self._narrow_booleans(instr)
        elif form.op == "ifind_msb" and instr.srcs and (value := instr.srcs[0]).bits in (8, 16, 64):
            shape = value.bits, value.components
            top = self._before(constant(32, *[value.bits - 1] * value.components))
            sign = self._before(Instr(Kind.ALU, "ishr", [value, top], *shape))
            instr.op, instr.srcs[0] = (
                "ufind_msb",
                self._before(Instr(Kind.ALU, "ixor", [value, sign], *shape)),
            )

    def _constant(self, instr: Instr, form: Form, names: list[str]) -> None:
        if form.components == 1:
            self.constants.setdefault((form.bits, form.values[0]), []).append((instr, self.block))

    def _phi(self, instr: Instr, form: Form, names: list[str]) -> None:
        self.phis.append((instr, form, names))

    def _intrinsic(self, instr: Instr, form: Form, names: list[str]) -> None:
        if form.operands:
            self._operands(instr, form, names)
        if form not in self.intrinsics:
            self.intrinsics[form] = self._declared(form)
        indices, has_boolean = self.intrinsics[form]
        instr.indices = indices.copy()
        if "image_dim" in indices and "image_dim=" not in form.word:
            image = next((source.type for source in instr.srcs if source.type), None)
            implied = image_indices(image) if isinstance(image, Opaque) else {}
            instr.indices |= {k: v for k, v in implied.items() if k in indices and f"{k}=" not in form.word}
        if has_boolean:
            self._narrow_booleans(instr)

    def _declared(self, form: Form) -> tuple[dict[str, Index], bool]:
        op = self.ops.get(form.op)
        indices = dict(read_indices(form.word, op))
        if op is None:
            return indices, False
        if "location" in indices and "base" in op.indices and "location=" not in form.word:
            indices |= slot_indices(op, indices, self.variables.values())
        return indices, any(
            shape and shape.bits == 1 for shape in (op.result, *(o.shape for o in op.operands))
        )

    def _narrow_booleans(self, instr: Instr) -> None:
        """Old NIR and some drivers hold booleans in 32 bits. Here that takes a conversion."""
        op = self.ops[instr.op]
        for position, (wide, operand) in enumerate(zip(instr.srcs, op.operands, strict=False)):
            if operand.shape.bits == 1 and wide.bits == 32:
                instr.srcs[position] = self._before(Instr(Kind.ALU, "b2b1", [wide], 1, wide.components))
        if op.result and op.result.bits == 1 and instr.bits == 32:
            narrow = self._before(Instr(instr.kind, instr.op, instr.srcs, 1, instr.components, instr.indices))
            instr.kind, instr.op, instr.srcs, instr.indices = Kind.ALU, "b2b32", [narrow], {}

    def _operands(self, instr: Instr, form: Form, names: list[str]) -> None:
        named, instr.names = iter(instr.srcs), form.labels
        instr.srcs = [
            next(named) if text == BLANK else self._chain(text[1:], named) for text in form.operands
        ]

    def _deref_var(self, deref: Instr, form: Form, names: list[str]) -> None:
        deref.var = self._variable(form.word)
        self._points_to(deref, deref.var.type, form)

    def _deref_struct(self, deref: Instr, form: Form, names: list[str]) -> None:
        self._points_to(deref, self._pick_field(deref, form.word), form)

    def _deref_array(self, deref: Instr, form: Form, names: list[str]) -> None:
        self._points_to(deref, self._pick_element(deref, form.word), form)

    def _deref_cast(self, deref: Instr, form: Form, names: list[str]) -> None:
        self._points_to(deref, self.types.read(form.word), form)

    # The types of derefs

    def _variable(self, name: str) -> Variable:
        if name not in self.variables:
            raise unknown("variable", name, self.variables)
        return self.variables[name]

    def _points_to(self, deref: Instr, type_: Type, form: Form) -> None:
        stated = self.types.read(form.pointee)
        if stated is not type_ and not same_shape(stated, type_):
            raise NirsatError(f"this deref points to {TypePrinter().text(type_)}, not to {form.pointee}")
        deref.type = type_

    def _parent_type(self, deref: Instr) -> Type:
        if deref.srcs[0].type is None:
            raise NirsatError(f"the parent of a {deref.op} must be a deref; cast the value first")
        return deref.srcs[0].type

    def _pick_field(self, deref: Instr, name: str) -> Type:
        struct = self._parent_type(deref)
        if not isinstance(struct, Struct):
            raise NirsatError(f"{TypePrinter().text(struct)} is not a struct, so it has no field '{name}'")
        for position, field in enumerate(struct.fields):
            if field.name == name:
                deref.indices["field"] = position
                return field.type
        if struct.partial:
            raise NirsatError(f"struct '{struct.name}' is not declared, so the type of '{name}' is unknown")
        raise unknown("field", name, [field.name for field in struct.fields])

    def _pick_element(self, deref: Instr, index: str) -> Type:
        parent = self._parent_type(deref)
        element = parent if deref.op == "deref_ptr_as_array" else element_of(parent)
        if element is None:
            raise NirsatError(f"{TypePrinter().text(parent)} has no elements")
        if index not in ("*", BLANK):
            key = deref.bits, read_scalar(index, deref.bits)
            self.subscripts.append((deref, self.block, key, len(self.constants.get(key, ()))))
        return element

    def _chain(self, text: str, named: Iterator[Instr]) -> Instr:
        """Spells out a whole path such as `lights[%1].color`, which was one operand in 2018."""
        variable = self._variable(chain_root(text, self.variables))
        modes: dict[str, Index] = {"modes": variable.mode}
        deref = self._before(
            Instr(Kind.DEREF, "deref_var", [], 32, 1, {**modes}, type=variable.type, var=variable)
        )
        position = len(variable.name)
        while position < len(text):
            link = _CHAIN_LINK.match(text, position)
            if link is None:
                raise NirsatError(f"expected '[INDEX]' or '.FIELD', found '{text[position:]}'")
            (base, index, field), position = link.groups(), link.end()
            op = "deref_struct" if field else "deref_array_wildcard" if index == "*" else "deref_array"
            deref = Instr(
                Kind.DEREF, op, [deref], 32, 1, modes | {"in_bounds": 0} if op == "deref_array" else {**modes}
            )
            if index == BLANK:
                deref.srcs.append(next(named))
            if base and index != BLANK:
                raise NirsatError(f"expected a value after '{base}+', found '{index}'")
            if base:
                offset = self._before(constant(32, read_scalar(base, 32)))
                deref.srcs[1] = self._before(Instr(Kind.ALU, "iadd", [offset, deref.srcs[1]], 32, 1))
            deref.type = self._pick_field(deref, field) if field else self._pick_element(deref, index)
            self._before(deref)
        return deref


def _undefined(name: str) -> NirsatError:
    return NirsatError(f"{name} is used before it is defined")


def _read_comment(instr: Instr, comment: str) -> None:
    if instr.kind is Kind.ALU:
        controls, comment = _float_controls(comment)
        instr.flags |= controls
    instr.note = one_line(comment)


@lru_cache(maxsize=1 << 8)
def _float_controls(comment: str) -> tuple[frozenset[str], str]:
    """Mesa keeps them at the start of an ALU instruction's comment. Gives them, and the rest of it."""
    flags: set[str] = set()
    while control := _FLOAT_CONTROLS.match(comment):
        flags.update([_STRICTNESS[control[1]]] if control[1] else filter(None, control[2].split(",")))
        comment = comment[control.end() :]
    return frozenset(flags), comment


_PRODUCTIONS: dict[str, tuple[Kind, Callable[[BodyReader, Instr, Form, list[str]], None] | None]] = {
    "alu": (Kind.ALU, BodyReader._alu),
    "constant": (Kind.CONST, BodyReader._constant),
    "undefined": (Kind.UNDEF, None),
    "phi": (Kind.PHI, BodyReader._phi),
    "jump": (Kind.JUMP, None),
    "goto": (Kind.JUMP, lambda _, goto, form, names: setattr(goto, "names", form.labels)),
    "call": (Kind.CALL, None),
    "intrinsic": (Kind.INTRINSIC, BodyReader._intrinsic),
    "texture": (Kind.TEX, BodyReader._operands),
    "deref_var": (Kind.DEREF, BodyReader._deref_var),
    "deref_struct": (Kind.DEREF, BodyReader._deref_struct),
    "deref_array": (Kind.DEREF, BodyReader._deref_array),
    "deref_cast": (Kind.DEREF, BodyReader._deref_cast),
}

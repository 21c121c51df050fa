"""What a shader's derefs show about types that its text leaves unclear."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container

from lark import Token

from nirsat.engine.read.text.forms import Form
from nirsat.engine.read.text.syntax import Node, ParsedShader
from nirsat.engine.read.text.words import split_words

_FLOATS = {16: ("float16_t", "f16vec"), 64: ("double", "dvec")}
_MAX_LINKS = 64


def chain_root(chain: str, variables: Container[str]) -> str:
    """The variable's name in a path such as `lights[%1].color`. The name itself may hold dots."""
    ends = [mark.start() for mark in re.finditer(r"[.\[]", chain)][:_MAX_LINKS]
    names = [chain[:end] for end in (len(chain), *reversed(ends))]
    return next((name for name in names if name in variables), names[-1])


class TypeUsage:
    """Types are as they are written."""

    def __init__(self, shader: ParsedShader) -> None:
        # Mesa calls an array of `S#0` plain `S[4]`. Only a deref into it shows which `S` it holds.
        self.elements: dict[str, str] = {}
        # Mesa declares only the structs of variables, and only if it is asked to.
        self.fields: dict[str, dict[str, str]] = defaultdict(dict)
        self._variables: dict[str, str] = {}
        self._values: dict[str, Form] = {}
        pending: list[Node | Token] = [shader.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, Token):
                for _, form, names, _ in shader.lines(node) if node.type == "CODE" else ():
                    self._note_line(form, names)
            elif node.data == "variable":
                words = split_words(str(node.children[0]))
                self._variables[words[-1]] = words[-2:][0]
            else:
                pending += reversed(node.children)

    def _note_line(self, form: Form, names: list[str]) -> None:
        if form.bits:
            self._values[names[0]] = form
        parent = self._values.get(names[1]) if len(names) > 1 else None
        if parent and form.op == "deref_struct":
            self.fields[parent.pointee].setdefault(form.word, form.pointee)
        elif parent and form.production == "deref_array" and form.op != "deref_ptr_as_array":
            self.elements.setdefault(parent.pointee, form.pointee)
        elif form.production == "intrinsic" and form.operands and names and names[0] in self._values:
            self._note_chain(form.operands[-1][1:], self._values[names[0]])

    def _note_chain(self, chain: str, moved: Form) -> None:
        """A variable chain of 2018 shows only the shape of its last field, which is taken for a float."""
        scalar, vector = _FLOATS.get(moved.bits, ("float", "vec"))
        last = f"{vector}{moved.components}" if moved.components > 1 else scalar
        root = chain_root(chain, self._variables)
        # Each field, with the number of subscripts after it.
        steps = [(step.partition("[")[0], step.count("[")) for step in chain[len(root) :].split(".")[1:]]
        struct = self._variables.get(root, "").partition("[")[0]
        for position, (field, subscripts) in enumerate(steps[:_MAX_LINKS], 1):
            inner = last if position == len(steps) else f"{struct}.{field}"
            struct = self.fields[struct].setdefault(field, inner + "[]" * subscripts).partition("[")[0]

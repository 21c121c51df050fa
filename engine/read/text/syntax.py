"""Parses a shader into a tree, and the lines of its blocks into forms."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, TypeAlias

import lark

from nirsat import grammar
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.read.text.forms import BLANK, Form, make_form
from nirsat.engine.read.text.logs import cut_out_shader
from nirsat.engine.read.text.older import is_older, modernised
from nirsat.engine.read.text.words import escaped, one_line
from nirsat.engine.support.cache import cached
from nirsat.engine.support.errors import NirsatError, Place, Source

Node: TypeAlias = lark.Tree[lark.Token]

# A line's number, its form, the names in the form's blanks, and its comment.
Line: TypeAlias = tuple[int, Form, list[str], str]

# After a constant's name Mesa repeats its value.
VALUE = re.compile(r"(%\w+)(?:[ \t]*\((?:[-+0-9]|true|false|inf|nan)[-+0-9a-zA-Z., \t]*\))?")

_ZEROS = str.maketrans("123456789", "0" * 9)  # the grammar of a line cannot tell digits apart
_QUOTED_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"|//.*')
_TOKEN_NAMES = {
    "DEF": "an instruction", "CODE": "an instruction", "_DECL_VAR": "a declaration",
    "INFO": "a line of the header", "END": "the end of the line", "_OPEN": "'{' to end the line",
    "_CLOSE": "'}' alone on its line", "OTHERWISE": "'else' and a block",
    "_SEMICOLON": "';' to end the line", "OPCODE": "an operation", "SOURCES": "sources such as '%1, %2.xy'",
    "OPERANDS": "sources such as '(%1, %2)'",
    "INDICES": "indices such as '(base=0)'", "POINTEE": "modes and a type such as '(shared uint)'",
    "NAME": "a name", "TYPE": "a type", "WORDS": "a type and a name", "CAST_SOURCE": "'*)' and a source",
    "NOTES": "'(...)'", "TEXTURE_SOURCES": "sources such as '%1 (coord)'",
}  # fmt: skip


class ParsedShader:
    def __init__(self, source: Source, ops: OpTable, shader: int | str | None) -> None:
        self.source = source
        text = cut_out_shader(source, shader)
        self._text, self._origins = modernised(text, ops, source) if is_older(text) else (text, [])
        try:
            self.tree: Node = _parser().parse(self._text, "start")
        except lark.UnexpectedInput as error:
            if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
                last = self._text.rstrip().count("\n") + 1
                raise NirsatError("the shader ends before a '}'", self._place(last, 0)) from None
            raise NirsatError(
                _expectation(error, self._text), self._place(error.line, error.column)
            ) from None

    def line_of(self, token: lark.Token) -> int:
        return self._place(token.line or 0, 0).line if self._origins else token.line or 0

    def lines(self, code: lark.Token) -> Iterator[Line]:
        """The labels and instructions of a CODE token."""
        origins, split = self._origins, VALUE.split
        for number, line in enumerate(code.split("\n"), code.line or 0):
            text, _, comment = (_escape_quotations(line) if '"' in line else line).partition("//")
            if text := text.strip():
                pieces = split(text)
                try:
                    form = _form(BLANK.join(pieces[::2]))
                except lark.UnexpectedInput as error:
                    raise self._line_error(error, one_line(BLANK.join(pieces[::2])), number) from None
                except NirsatError as error:
                    raise NirsatError(error.message, self._place(number, 0)) from None
                yield origins[number - 1] if origins else number, form, pieces[1::2], comment

    def _place(self, line: int, column: int) -> Place:
        return self.source.at(self._origins[line - 1]) if self._origins else self.source.at(line, column)

    def _line_error(self, error: lark.UnexpectedInput, form: str, number: int) -> NirsatError:
        """Parses the line as it was written, to find the column."""
        line = self._text.split("\n")[number - 1]
        try:
            _parser().parse(line.lstrip() + "\n", "line")
        except lark.UnexpectedInput as own:
            column = own.column + len(line) - len(line.lstrip())
            return NirsatError(_expectation(own, line.lstrip()), self._place(number, column))
        return NirsatError(_expectation(error, form), self._place(number, 0))


@cache
def _parser() -> lark.Lark:
    return grammar.parser("nir", cached, start=["start", "line"], maybe_placeholders=False)


@lru_cache(maxsize=1 << 15)
def _form(text: str) -> Form:
    if (tidied := one_line(text)) != text:
        return _form(tidied)
    production, spans = _token_spans(text.translate(_ZEROS))
    return make_form(production, {kind: text[span] for kind, span in spans})


@lru_cache(maxsize=1 << 15)
def _token_spans(line: str) -> tuple[str, list[tuple[str, slice]]]:
    """The line's production, and the kind and place of each token, without the spaces after it."""
    tree: Any = _parser().parse(line + "\n", "line")
    return tree.data, [
        (token.type, slice(token.start_pos, token.start_pos + len(token.rstrip()))) for token in tree.children
    ]


def _escape_quotations(line: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda found: escaped(found[0]) if found[0][0] == '"' else found[0], line)


def _expectation(error: Any, text: str) -> str:
    rest = text[error.pos_in_stream :].partition("\n")[0].strip()
    accepted = error.interactive_parser.accepts()
    expected = " or ".join(name for token, name in _TOKEN_NAMES.items() if token in accepted)
    return f"expected {expected}, found " + (f"'{rest[:40]}'" if rest else "the end of the line")

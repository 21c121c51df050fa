"""The child process that runs a pattern script: `python recorder.py SCRIPT REPORT`, in a scratch folder.

It stands in for `nir_algebraic`, so the script needs neither Mesa nor Mako. It imports nothing of nirsat.
"""

from __future__ import annotations

import argparse
import ast
import enum
import json
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

_NOTE = "_nirsat_tuple"

TestStatus = enum.Enum("TestStatus", "PASS XFAIL UNSUPPORTED")

_lines: dict[int, tuple[object, int]] = {}  # by identity. Holding each object keeps its id unique
_patterns: list[dict[str, object]] = []


class AlgebraicPass:
    def __init__(self, pass_name: str, transforms: Iterable[Any], *_: object, **__: object) -> None:
        called_at = sys._getframe(1).f_lineno
        _patterns.extend({"line": _line_of(each) or called_at, "parts": each} for each in transforms)

    def render(self) -> str:
        return ""

    render_tests = render


def type_sizes(name: str) -> list[int]:
    base = name.rstrip("0123456789")
    every = {"bool": [1, 8, 16, 32], "float": [16, 32, 64]}.get(base, [1, 8, 16, 32, 64])
    return every if base == name else [int(name.removeprefix(base))]


class _NoteTuples(ast.NodeTransformer):
    def visit_Tuple(self, node: ast.Tuple) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            return node
        arguments = [ast.Constant(node.lineno), ast.List(node.elts, ast.Load())]
        return ast.copy_location(ast.Call(ast.Name(_NOTE, ast.Load()), arguments, []), node)


def _noted(line: int, parts: list[Any]) -> tuple[Any, ...]:
    """An opcode gets a string of its own, which still tells the line after a function has rebuilt the tuple."""
    if parts and type(parts[0]) is str and len(parts[0]) > 1 and id(parts[0]) not in _lines:
        parts[0] = parts[0][0] + parts[0][1:]
        _lines[id(parts[0])] = parts[0], line
    made = tuple(parts)
    _lines[id(made)] = made, line
    return made


def _line_of(value: Any) -> int | None:
    while id(value) not in _lines:
        if not isinstance(value, tuple | list) or not value:
            return None
        value = value[0]
    return _lines[id(value)][1]


def _with_scratch_paths(parser: argparse.ArgumentParser, *_: object, **__: object) -> argparse.Namespace:
    """What a script requires are the paths of its output and of Mesa's modules."""
    words = []
    for action in parser._actions:
        if action.required:
            words += [*action.option_strings[:1], str(next(iter(action.choices or [action.dest])))]
    return parser.parse_known_args(words)[0]


def _run(script: Path) -> None:
    stand_in = sys.modules["nir_algebraic"] = ModuleType("nir_algebraic")
    vars(stand_in).update(AlgebraicPass=AlgebraicPass, TestStatus=TestStatus, type_sizes=type_sizes)
    Path("nir_opcodes.py").write_text("from nir_algebraic import type_sizes\n")
    sys.path[:] = [str(script.parent), *sys.path, str(Path.cwd())]
    sys.argv[:] = [str(script), "first", "second"]
    argparse.ArgumentParser.parse_args = _with_scratch_paths  # type: ignore[assignment,method-assign]
    tree = ast.fix_missing_locations(_NoteTuples().visit(ast.parse(script.read_bytes(), str(script))))
    try:
        exec(compile(tree, script, "exec"), {"__name__": "__main__", "__file__": str(script), _NOTE: _noted})
    except SystemExit as leaving:
        if leaving.code:
            raise


def _plain(value: object) -> object:
    if isinstance(value, TestStatus):
        return value.name
    return value.decode() if isinstance(value, bytes) else None


def main(script: Path, report: Path) -> None:
    try:
        _run(script)
        text = json.dumps({"patterns": _patterns}, default=_plain)
    except BaseException as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(script)
        ]
        line = lines[-1] if lines else getattr(error, "lineno", 0)
        text = json.dumps({"error": f"{type(error).__name__}: {error}", "line": line or 0})
    report.write_text(text)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

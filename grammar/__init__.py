"""The lark grammars of NIR text, rule files and lists of passes."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import lark


def text(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lark").read_text(encoding="utf-8")


def parser(name: str, cached: Callable[[str, str, Callable[[], bytes]], bytes], **options: Any) -> lark.Lark:
    """An LALR parser for NAME.lark. `cached` keeps its tables, since lark's own cache trusts what it reads."""

    def tables() -> bytes:
        lark.Lark(text(name), parser="lalr", **options).save(saved := io.BytesIO())
        return saved.getvalue()

    key = repr((text(name), options, lark.__version__, sys.implementation.cache_tag))
    return lark.Lark.load(io.BytesIO(cached("grammars", key, tables)))

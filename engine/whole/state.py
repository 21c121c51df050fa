"""What an invocation takes along from one block to another."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

from nirsat.engine.ir.program import Instr
from nirsat.engine.whole.memory import Content, Space
from nirsat.engine.whole.paths import Path


class State(NamedTuple):
    memory: Mapping[Space, Content]
    values: Mapping[Instr, Any]  # those of the block's phis, and those that outlast a loop


Way: TypeAlias = tuple[Path, State]

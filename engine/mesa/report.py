"""What became of each pattern of a script, or of each rule of a file."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Translated:
    """`line` is in the file that was read. `reason` says why it is skipped, or why an exported rule has no proof."""

    line: int
    rule: str
    status: Literal["imported", "exported", "skipped"]
    reason: str = ""


@dataclass(frozen=True)
class Translation:
    """`text` is the rule file or the script."""

    text: str
    items: tuple[Translated, ...]

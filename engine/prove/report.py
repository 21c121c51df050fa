"""What became of a rule's proof."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["proved", "refuted", "tested", "unchecked"]


@dataclass(frozen=True)
class Proof:
    """`reason` says what is wrong with a refuted rule, and why any other is not simply proved.

    `counterexample` holds the inputs of a refuted rule, and `sides` what they lead to, both as bits.
    `floats` has those of them that are floats again, as numbers.
    `parameters` are those that it was examined at one value of.
    """

    rule: str
    status: Status
    file: str = ""
    line: int = 0
    target: str = ""
    reason: str = ""
    cases: int = 0
    counterexample: Mapping[str, str] = field(default_factory=dict)
    sides: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, int | str] = field(default_factory=dict)
    never_applies: bool = False
    floats: Mapping[str, str] = field(default_factory=dict)
    excerpt: str = field(default="", repr=False)

    def __str__(self) -> str:
        verdict = "can never apply" if self.never_applies else f"is {self.status}"
        lines = [f"{self.file}:{self.line}: {self.rule} {verdict}{': ' * bool(self.reason)}{self.reason}"]
        if self.status == "refuted" or self.never_applies:
            lines.append(self.excerpt)
        for title, values in (("with", self.counterexample), ("then", self.sides)):
            width = max(map(len, values), default=0)
            lines += [
                f"  {title if k == 0 else '':4} {name:{width}} = {value}"
                + (f" = {self.floats[name]}" if name in self.floats else "")
                for k, (name, value) in enumerate(values.items())
            ]
        return "\n".join(lines)

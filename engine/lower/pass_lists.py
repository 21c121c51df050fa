"""The notation of --passes: `a,b` in turn, `a+b` together, `a*` and `(a,b)*` until nothing changes."""

from __future__ import annotations

import re

from nirsat.engine.support.errors import NirsatError

_DEEPEST = 3  # each level multiplies the work


def split_passes(text: str) -> tuple[str, ...]:
    """The steps of a schedule, without spaces round their punctuation. A group is one step."""
    steps, depth = [""], 0
    for character in re.sub(r"(?<=[,+(])\s+|\s+(?=[,+*)])", "", text.strip()):
        depth += (character == "(") - (character == ")")
        if depth > _DEEPEST:
            raise NirsatError(f"groups of passes nest at most {_DEEPEST} deep")
        if depth < 0:
            break
        if character == "," and not depth:
            steps.append("")
        else:
            steps[-1] += character
    if depth:
        raise NirsatError(f"the parentheses in the passes '{text}' do not match")
    return tuple(filter(None, steps))


def group_of(step: str) -> tuple[tuple[str, ...], bool] | None:
    """A group's own steps and whether they repeat. None for a single pass, such as `mine (1)`."""
    inner = step.removesuffix("*")
    if inner.startswith("(") and inner.endswith(")"):
        return split_passes(inner[1:-1]), inner != step
    if not inner or inner.endswith("*"):
        raise NirsatError(f"'{step}' is not a pass; write a, a+b, a* or (a,b)*")
    return ((inner,), True) if inner != step else None


def sets_in(step: str) -> list[str]:
    group = group_of(step)
    return [name for inner in group[0] for name in sets_in(inner)] if group else step.split("+")

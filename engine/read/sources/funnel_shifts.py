"""Spells out LLVM's funnel shifts, which clang makes of rotations and of shifts across two words.

llvm-spirv's own expansion shifts by the whole width where the count is 0, which SPIR-V leaves undefined.
"""

from __future__ import annotations

import re
from typing import NamedTuple

INTRINSIC = "llvm.fsh"

# SPIR-V has no other widths. The arguments end at the last bracket of the line, since a constant may hold some.
_CALL = re.compile(
    r"^( +%\S+ = [a-z ]*call [^@\n]*)@llvm\.fsh([lr])\.(?:v(\d+))?i(8|16|32|64)\((.*)\)", re.MULTILINE
)
_SAME_WORDS = re.compile(r"([^,]* %[-\w$.]+), \1, ")
_CONSTANT_COUNT = re.compile(r", (?:i\d+ -?\d+|<\d+ x i\d+> <i\d+ -?\d+(?:, i\d+ -?\d+)*>)$")


class _Shift(NamedTuple):
    direction: str  # l or r
    lanes: int  # 0 for a scalar
    bits: int
    rotates: bool

    @property
    def name(self) -> str:
        return f"@nirsat.{'rot' if self.rotates else 'fsh'}{self.direction}.{self.lanes}.{self.bits}"

    def constant(self, number: int) -> str:
        return f"<{', '.join([f'i{self.bits} {number}'] * self.lanes)}>" if self.lanes else str(number)

    def definition(self) -> str:
        """The other word moves by the width less the count. In two steps, none of it is left at a count of 0."""
        type_ = f"<{self.lanes} x i{self.bits}>" if self.lanes else f"i{self.bits}"
        mask = self.constant(self.bits - 1)
        forth, back = ("shl", "lshr") if self.direction == "l" else ("lshr", "shl")
        own, other = ("%high", "%low") if self.direction == "l" else ("%low", "%high")
        if self.rotates:
            rest = [
                f"%negated = sub {type_} {self.constant(0)}, %count",
                f"%rest = and {type_} %negated, {mask}",
                f"%entering = {back} {type_} {other}, %rest",
            ]
        else:
            rest = [
                f"%rest = xor {type_} %by, {mask}",
                f"%stepped = {back} {type_} {other}, {self.constant(1)}",
                f"%entering = {back} {type_} %stepped, %rest",
            ]
        lines = [
            f"define internal {type_} {self.name}({type_} %high, {type_} %low, {type_} %count) alwaysinline {{",
            f"%by = and {type_} %count, {mask}",
            f"%staying = {forth} {type_} {own}, %by",
            *rest,
            f"%both = or {type_} %staying, %entering",
            f"ret {type_} %both",
        ]
        return "\n" + "\n  ".join(lines) + "\n}\n"


def with_defined_shifts(text: str) -> str:
    """LLVM's text, in which each funnel shift whose count may be 0 calls a function that is right for it."""
    needed: set[_Shift] = set()

    def redirected(call: re.Match[str]) -> str:
        start, direction, lanes, bits, arguments = call.groups()
        if _is_never_zero(arguments, int(bits)):
            return call[0]
        shift = _Shift(direction, int(lanes or 0), int(bits), bool(_SAME_WORDS.match(arguments)))
        needed.add(shift)
        return f"{start}{shift.name}({arguments})"

    text = _CALL.sub(redirected, text)
    return text + "".join(shift.definition() for shift in sorted(needed))


def _is_never_zero(arguments: str, bits: int) -> bool:
    """llvm-spirv's expansion is then right, and the shortest."""
    count = _CONSTANT_COUNT.search(arguments)
    return count is not None and all(int(lane) % bits for lane in re.findall(r"i\d+ (-?\d+)", count[0]))

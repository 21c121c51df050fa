"""Respells an older intrinsic: `intrinsic store_var (ssa_1) (colour) (15) /* wrmask=xyzw */`."""

from __future__ import annotations

import re
from collections.abc import Callable

from nirsat.engine.ir.ops import OpTable
from nirsat.engine.support.errors import NirsatError

_GROUP = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)")
_INTERPOLATIONS = ("NONE", "SMOOTH", "FLAT", "NOPERSPECTIVE", "EXPLICIT", "COLOR")
_ACCESS_BITS = (
    "coherent", "restrict", "volatile", "writeonly", "readonly", "non-uniform", "reorderable", "non-temporal",
    "include-helpers",
)  # fmt: skip
_LATER_OPERANDS = ("lod", "decomposed")  # added at the end of an intrinsic that kept its name


def respell_intrinsic(text: str, comments: list[str], ops: OpTable, zero: Callable[[], str]) -> str:
    """Sources, then in 2018 variable chains, then indices. Until 2022 only comments named the indices."""
    op, _, rest = text.removeprefix("intrinsic ").strip().partition(" ")
    groups = _GROUP.findall(rest)
    if len(groups) not in (2, 3) or _GROUP.sub("", rest).strip():
        return text
    sources = [source.strip() for source in groups[0].split(",") if source.strip()]
    sources += [f"&{chain.replace(' ', '')}" for chain in groups[1].split(",") if chain and len(groups) == 3]
    named = groups[-1] if "=" in groups[-1] else ", ".join(comment for comment in comments if "=" in comment)
    if not named and groups[-1].strip():
        named = _by_position(op, groups[-1], ops)
    if op == "barrier" and not named:
        op = "control_barrier"
    operands = ops[op].operands if op in ops else ()
    if len(sources) == len(operands) - 1 and operands[-1].name in _LATER_OPERANDS:
        sources.append(zero())
    return f"@{op} ({', '.join(sources)})" + (f" ({_indices(op, named)})" if named else "")


def _by_position(op: str, numbers: str, ops: OpTable) -> str:
    """Without the comments, only a lone index is certain."""
    first, *others = map(str.strip, numbers.split(","))
    declared = ops[op].indices if op in ops else {}
    if not others and "base" in declared:
        return f"base={first}"
    if not others and list(declared)[:1] == ["wrmask"] and first.isdecimal() and len(first) < 3:
        return "wrmask=" + "".join(lane for bit, lane in enumerate("xyzw") if int(first) >> bit & 1)
    if any(number.strip("0") for number in (first, *others)):
        raise NirsatError(
            f"the indices ({numbers}) have no names; keep the comments that Mesa printed after them"
        )
    return ""


def _indices(op: str, named: str) -> str:
    named = re.sub(r"(?<![\w-])(\w+)-(\w+)=", r"\1_\2=", named.replace("xfb2()", ""))
    named = re.sub(r"(?<!io )\blocation=", "io location=", named)
    named = re.sub(r"\btype=", "src_type=" if "store" in op else "dest_type=", named)
    named = re.sub(r"access=([0-9]{1,9})\b", lambda bits: f"access={_access(int(bits[1]))}", named)
    named = re.sub(
        r"interp_mode=([0-5])\b", lambda k: f"interp_mode=INTERP_MODE_{_INTERPOLATIONS[int(k[1])]}", named
    )
    return named.replace("align_mul=0,", "align_mul=1,")  # not stated


def _access(bits: int) -> str:
    if bits >> len(_ACCESS_BITS):
        return str(bits)
    return "|".join(name for bit, name in enumerate(_ACCESS_BITS) if bits >> bit & 1) or "none"

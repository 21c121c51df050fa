"""Indices as text: an intrinsic's `(base=0, wrmask=xy)`, and a texture instruction's `1 (sampler), 2D`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from nirsat.engine.ir.flags import ACCESS, MODES, SHADER_IN, SHADER_OUT, flag_names, mode_names
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Index, Instr, Kind
from nirsat.engine.ir.slots import SLOTS, slot_name
from nirsat.engine.ir.textures import NON_UNIFORM
from nirsat.engine.read.text.words import (
    is_integer,
    lanes_text,
    read_flags,
    read_integer,
    read_lanes,
    read_unsigned,
)
from nirsat.engine.support.errors import NirsatError, unknown

_ACCESSES = ("access", "dst_access", "src_access")
_MODE_SETS = ("mem_modes", "modes", "memory")
_IO_SEMANTICS = ("slots", "dual_src", "gs_streams", "io_flags")  # printed with the location
_SEPARATOR = re.compile(r"[()]|,(?=\s|\w+=)")
_IO = re.compile(r"io\s+location\s*=\s*(\w+)(?:\s+slots\s*=\s*(\w+))?((?:\s.*)?)")
_FLOAT_CONTROLS = "fp_math_ctrl"  # an index whose words Mesa prints without its name
_FLOAT_CONTROL = re.compile(r"fp-fast-math|exact|no-(contract|reassoc|transform)|preserve:[a-z,]+")
_STREAMS = re.compile(r"gs_streams\(([^()]*)\)")
_FEEDBACK = re.compile(r"(xfb2?)\((.*)\)")
_OPTION = re.compile(
    r"([0-9]{1,10}) \((texture|sampler|gather_component)\)|(\{.*?\}) \(offsets\)|([^, ][^,]*)"
)
_SWITCHES = {name: name.replace("_non_", " non-") for name in (*NON_UNIFORM, "sparse")}
_SAMPLER_DIM = re.compile("[123]D|Cube|Rect|Buf|External|2D-MSAA|Subpass(-MSAA)?")


def read_options(text: str) -> dict[str, Index]:
    """An option that is not understood becomes an index that holds its text."""
    indices: dict[str, Index] = {}
    for number, name, offsets, word in _OPTION.findall(text):
        if name or offsets:
            indices[name or "offsets"] = offsets or int(number)
        elif switch := next((name for name, spelt in _SWITCHES.items() if spelt == word.strip()), None):
            indices[switch] = 1
        else:
            indices["sampler_dim" if _SAMPLER_DIM.fullmatch(word.strip()) else f"({word})"] = word.strip()
    return indices


def option_text(name: str, value: Index) -> str:
    return _SWITCHES.get(name) or (
        f"{value} ({name})" if isinstance(value, int) or name == "offsets" else value
    )


@lru_cache(maxsize=1 << 12)
def read_indices(text: str, op: Op | None) -> Mapping[str, Index]:
    """Every declared index, with its default if the text has none, and then the text's others."""
    declared = op.indices if op else {}
    indices = dict(declared)
    for item in _items(text.strip()[1:-1]):
        if io := _IO.fullmatch(item):
            indices |= _read_io_semantics(*io.groups("1"))
        elif feedback := _FEEDBACK.fullmatch(item):
            indices[feedback[1]] = feedback[2]
        elif _FLOAT_CONTROLS in declared and _FLOAT_CONTROL.fullmatch(item):
            indices[_FLOAT_CONTROLS] = f"{indices[_FLOAT_CONTROLS]}, {item}".removeprefix(", ")
        else:
            key, _, value = map(str.strip, item.partition("="))
            indices[key] = _read_index(key, value, declared.get(key))
    return indices


def read_slot(text: str) -> int:
    if text in SLOTS:
        return SLOTS[text]
    if is_integer(text):
        return read_unsigned(text)
    raise unknown("slot", text, SLOTS)


def indices_text(instr: Instr, op: Op | None, stage: str) -> str:
    """`op` is its declaration, if it has one."""
    lanes = 0  # which decide the letters of a write mask
    if "wrmask" in instr.indices:
        lanes = max([source.components for source in instr.srcs if source.kind is not Kind.DEREF], default=0)
    return _indices_text(instr.op, op, lanes, stage, *instr.indices.items())


@lru_cache(maxsize=1 << 12)
def _indices_text(name: str, op: Op | None, lanes: int, stage: str, *stated: tuple[str, Index]) -> str:
    declared = op.indices if op else {}
    indices = {**declared, **dict(stated)}
    has_io = "location" in indices and "slots" in indices
    items = []
    for key, value in indices.items():
        if has_io and key == "location":
            items.append(_io_semantics_text(name, indices, stage))
        elif key in ("xfb", "xfb2"):
            items.append(f"{key}({value})")
        elif has_io and key in _IO_SEMANTICS:
            continue
        elif key == _FLOAT_CONTROLS and value:
            items.append(str(value))
        elif value != "":
            items.append(f"{key}={_index_text(key, value, lanes)}")
        elif declared.get(key) != "":
            items.append(key)
    return f" ({', '.join(items)})" if items else ""


def _items(text: str) -> Iterator[str]:
    depth = start = 0
    for mark in _SEPARATOR.finditer(text + ", "):
        depth += {"(": 1, ")": -1}.get(mark[0], 0)
        if mark[0] == "," and not depth:
            if item := text[start : mark.start()].strip():
                yield item
            start = mark.end()


def _read_index(key: str, value: str, default: Index | None) -> Index:
    if not key:
        raise NirsatError(f"the index '={value}' has no name")
    if key.split()[0] == "io":
        raise NirsatError(f"expected 'io location=SLOT slots=NUMBER', found '{key}={value}'")
    if key in _ACCESSES:
        return read_flags(value, ACCESS, "access flag")
    if key in _MODE_SETS:
        return read_flags(value, MODES, "mode")
    if key == "wrmask":
        return sum({1 << lane for lane in read_lanes(value)})
    if key == "location":
        return read_slot(value)
    if key in ("range", "range_base"):  # Mesa prints them as signed
        return read_integer(value.replace("~0", "-1")) & 0xFFFFFFFF
    if key in ("slots", "dual_src", "gs_streams", "component", "align_mul", "align_offset", "ptr_stride"):
        return read_unsigned(value)
    if isinstance(default, int) or (default is None and is_integer(value)):
        return read_integer(value)
    return value


def _index_text(key: str, value: Index, lanes: int) -> str:
    if isinstance(value, str):
        return value
    if key in _ACCESSES:
        return flag_names(value, ACCESS) or "none"
    if key in _MODE_SETS:
        return mode_names(value) or "0"
    if key == "wrmask":
        return lanes_text((lane for lane in range(16) if value >> lane & 1), max(lanes, value.bit_length()))
    return str(value)


def _read_io_semantics(location: str, slots: str, rest: str) -> dict[str, Index]:
    indices: dict[str, Index] = {"location": read_slot(location), "slots": read_unsigned(slots)}
    if streams := _STREAMS.search(rest):
        pairs = re.findall(r"([xyzw])=([0-3])", streams[1])
        if packed := sum(int(stream) << 2 * read_lanes(lane)[0] for lane, stream in pairs):
            indices["gs_streams"] = packed
    words = _STREAMS.sub("", rest).split()
    if "dualsrc" in words:
        indices["dual_src"] = 1
    if others := " ".join(word for word in words if word != "dualsrc"):
        indices["io_flags"] = others
    return indices


def _io_semantics_text(op: str, indices: Mapping[str, Index], stage: str) -> str:
    mode = SHADER_OUT if "output" in op else SHADER_IN if "input" in op else 0
    words = [f"io location={slot_name(int(indices['location']), stage, mode)} slots={indices['slots']}"]
    words += ["dualsrc" if indices.get("dual_src") else "", str(indices.get("io_flags", ""))]
    streams = int(indices.get("gs_streams", 0))
    if streams or (stage == "GEOMETRY" and op == "store_output"):
        words.append(f"gs_streams({' '.join(f'{c}={streams >> 2 * k & 3}' for k, c in enumerate('xyzw'))})")
    return " ".join(filter(None, words))

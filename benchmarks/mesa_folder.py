"""Mesa's constant folder, built from a source tree with the C compiler and called through ctypes.

Mesa's generators need Mako and PyYAML. Nothing is written into the tree, and nothing that is built is kept.

    folder = MesaFolder(Path("mesa-26.1.6"))
    folder.fold("iadd", 8, [[200, 1], [100, 2]])  # [44, 3]
"""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_NIR = "compiler/nir"
_TO_OUTPUT = {
    "nir_opcodes.h": [f"{_NIR}/nir_opcodes_h.py"],
    "nir_builder_opcodes.h": [f"{_NIR}/nir_builder_opcodes_h.py"],
    "folder.c": [f"{_NIR}/nir_constant_expressions.py"],
    "util/format/u_format_gen.h": ["util/format/u_format_table.py", "util/format/u_format.yaml", "--enums"],
}
_TO_NAMED_FILE = {
    "nir_intrinsics.h": [f"{_NIR}/nir_intrinsics_h.py", "--out"],
    "nir_intrinsics_indices.h": [f"{_NIR}/nir_intrinsics_indices_h.py", "--out"],
    "builtin_types.h": ["compiler/builtin_types_h.py"],
}
_HELPERS = (f"{_NIR}/nir.c", "util/half_float.c", "util/softfloat.c", "util/double.c", "util/float8.c")
_DEFINES = ("NDEBUG", "_GNU_SOURCE", "HAVE_PTHREAD", "HAVE_STRUCT_TIMESPEC", "HAVE_ENDIAN_H")
# The linker keeps only what the folder calls, so the rest of Mesa need not be built.
_FLAGS = ("-shared", "-fPIC", "-w", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_EXPORTS = "{ global: nir_eval_const_opcode; local: *; };"
# On a processor without features, Mesa converts halves by its portable code.
_PLAIN_PROCESSOR = """#include "util/u_cpu_detect.h"
struct _util_cpu_caps_state_t _util_cpu_caps_state;
void _util_cpu_detect_once(void) {}
"""
_LIST_OPCODES = """
import json, nir_opcodes
print(json.dumps({name: [*zip(op.input_types, op.input_sizes), (op.output_type, op.output_size)]
                  for name, op in nir_opcodes.opcodes.items()}))
"""
_Vector = ctypes.c_uint64 * 16


class Type(NamedTuple):
    base: str  # int, uint, float or bool
    bits: int  # 0: the operation's own width
    components: int  # 0: it goes lane by lane


class Opcode(NamedTuple):
    number: int
    operands: tuple[Type, ...]
    result: Type

    @property
    def widths(self) -> list[int]:
        """Those that it can be folded at."""
        bases = {type_.base for type_ in (*self.operands, self.result) if not type_.bits}
        if "float" in bases:
            return [16, 32, 64]
        return [1, 8, 16, 32] if "bool" in bases else [1, 8, 16, 32, 64] if bases else [32]


class MesaFolder:
    def __init__(self, tree: Path) -> None:
        source = tree.resolve() / "src"
        self.opcodes = _opcodes(source)
        with tempfile.TemporaryDirectory() as folder:
            self._evaluate = ctypes.CDLL(str(_build(source, Path(folder)))).nir_eval_const_opcode

    def fold(self, name: str, bits: int, operands: Sequence[Sequence[int]]) -> list[int | None]:
        """The result's lanes as bit patterns, with None for one that Mesa calls undefined.

        `bits` is the width of the types that state none. Floats round to nearest and keep subnormal numbers.
        """
        opcode = self.opcodes[name]
        lanewise = (
            len(lanes) for lanes, type_ in zip(operands, opcode.operands, strict=True) if not type_.components
        )
        count = opcode.result.components or next(lanewise, 1)
        vectors = [_Vector(*lanes) for lanes in operands]
        pointers = (ctypes.c_void_p * len(vectors))(*map(ctypes.addressof, vectors))
        result, poison = _Vector(), ctypes.c_uint16()
        self._evaluate(opcode.number, result, ctypes.byref(poison), count, bits, pointers, 0)
        return [None if poison.value >> k & 1 else result[k] for k in range(count)]


def _python(folder: Path, *arguments: str) -> str:
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def _opcodes(source: Path) -> dict[str, Opcode]:
    """Mesa numbers them in the order of their names."""
    listed = json.loads(_python(source / _NIR, "-c", _LIST_OPCODES))
    opcodes = {}
    for number, name in enumerate(sorted(listed)):
        *operands, result = (_type(*each) for each in listed[name])
        opcodes[name] = Opcode(number, tuple(operands), result)
    return opcodes


def _type(name: str, components: int) -> Type:
    base = name.rstrip("0123456789")
    return Type(base, int(name.removeprefix(base) or 0), components)


def _build(source: Path, folder: Path) -> Path:
    (folder / "util/format").mkdir(parents=True)
    for name, arguments in _TO_OUTPUT.items():
        (folder / name).write_text(_python(source, *arguments))
    for name, arguments in _TO_NAMED_FILE.items():
        _python(source, *arguments, str(folder / name))
    (folder / "exports").write_text(_EXPORTS)
    (folder / "processor.c").write_text(_PLAIN_PROCESSOR)
    includes = (folder, source, source / "../include", source / "compiler", source / _NIR, source / "util")
    command = [
        os.environ.get("CC", "cc"),
        *_FLAGS,
        *(f"-D{name}" for name in _DEFINES),
        *(f"-I{path}" for path in includes),
        *("folder.c", "processor.c"),
        *(str(source / name) for name in _HELPERS),
        *("-Wl,--version-script=exports,--no-undefined", "-lm", "-o", "folder.so"),
    ]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "folder.so"

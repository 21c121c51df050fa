"""Writes engine/read/spirv/tables.json from Khronos's machine-readable grammar (the package spirv-headers).

Usage: python tools/spirv_tables.py FOLDER_OF_GRAMMARS

The folder is include/spirv/unified1, of release 1.4.350 or later.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

OUTPUT = Path(__file__).parent.parent / "engine" / "read" / "spirv" / "tables.json"
EXTENDED_SETS = {
    "GLSL.std.450": "extinst.glsl.std.450.grammar.json",
    "OpenCL.std": "extinst.opencl.std.100.grammar.json",
    "NonSemantic.Shader.DebugInfo.100": "extinst.nonsemantic.shader.debuginfo.100.grammar.json",
    "SPV_AMD_shader_ballot": "extinst.spv-amd-shader-ballot.grammar.json",
    "SPV_AMD_shader_explicit_vertex_parameter": "extinst.spv-amd-shader-explicit-vertex-parameter.grammar.json",
    "SPV_AMD_shader_trinary_minmax": "extinst.spv-amd-shader-trinary-minmax.grammar.json",
}
LETTERS = {"IdResultType": "t", "IdResult": "r"}


def operand_letters(instruction: dict[str, Any]) -> str:
    """A letter for each operand that must be present: t result type, r result, o any other."""
    operands = instruction.get("operands", [])
    return "".join(LETTERS.get(operand["kind"], "o") for operand in operands if "quantifier" not in operand)


def numbers(entries: list[dict[str, Any]], name: str, number: str) -> dict[str, int]:
    """Each entry's own name comes before its older ones."""
    return {
        alias: int(str(each[number]), 0)
        for each in entries
        for alias in (each[name], *each.get("aliases", ()))
    }


def tables(folder: Path) -> str:
    core = json.loads((folder / "spirv.core.grammar.json").read_bytes())
    found: dict[str, dict[str, Any]] = {
        "Op": numbers(core["instructions"], "opname", "opcode"),
        "operands": {each["opname"]: operand_letters(each) for each in core["instructions"]},
    }
    for kind in core["operand_kinds"]:
        if "enumerants" in kind:
            found[kind["kind"]] = numbers(kind["enumerants"], "enumerant", "value")
    for name, file in EXTENDED_SETS.items():
        instructions = json.loads((folder / file).read_bytes())["instructions"]
        found[name] = numbers(instructions, "opname", "opcode")
    lines = [f'"{name}":{json.dumps(table, separators=(",", ":"))}' for name, table in found.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    OUTPUT.write_text(tables(Path(sys.argv[1])), encoding="utf-8")

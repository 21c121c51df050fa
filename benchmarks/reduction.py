"""Reduces large shaders of the corpus under wrong rules, and checks each result anew.

Exits with 1 unless each still fails by its rule, with at most 15 instructions left after a minute of CPU.
"""

from __future__ import annotations

import sys
import tempfile
import time
from pathlib import Path

import click
from corpus import CORPUS

import nirsat

MOST_INSTRUCTIONS, MOST_SECONDS = 15, 60

CARRY = "iadd(a: 32, b) => ior(a, b) where varies(a), varies(b)"
FUSED = "fadd(fmul(a, b), c) => ffma(a, b, c)"
TRIALS = (
    ("vk-ggml/ggml_vk_mul_mat_vec_q4_k.spv", CARRY),
    ("vk-ggml/ggml_vk_mul_mat_vec_q4_k.nir", "ushr(a: 32, 4) => ishr(a, 5)"),
    ("cl64/opencv_polynomialexpansion_64.before.nir", "fmul(a, b) => fadd(a, b) where varies(a), varies(b)"),
    ("cl64/opencv_fast_findkeypoints_64.spv", "ilt(a: 32, b) => ige(b, a)"),
    ("cl64/clblast_triplematmul16part1lower_64.spv", "ishl(a: 32, 4) => ishl(a, 3)"),
    ("vk-bda/mesa_bvh_ploc_internal.spv", "fmin(a, b) => fmax(a, b)"),
    ("vk-ggml/ggml_vk_wkv6.spv", FUSED),
    ("vk-hlsl/glslang_debuginfo_hlsl_tesc.spv", "fdiv(a, b) => fmul(a, b)"),
    ("vk-godot/godot_octmap_filter_raster_frag.spv", FUSED),
)


def is_reduced(shader: Path, rule: str, folder: Path) -> bool:
    rules, small = folder / "wrong.rules", folder / f"{shader.stem}.nir"
    rules.write_text(f"lower wrong: {rule}\n", encoding="utf-8")
    start = time.process_time()
    try:
        found = nirsat.reduce(shader, small, rules=rules)
    except nirsat.NirsatError as error:
        click.echo(error)
        return False
    seconds = time.process_time() - start
    fails = list(nirsat.check(small, rules=rules).rules) == ["wrong"]
    counts = f"{found.source_instructions:5} to {found.instructions:2}"
    click.echo(f"{shader.name:48} {counts} in {seconds:4.1f} s  {rule}{'' if fails else '  DOES NOT FAIL'}")
    return fails and found.instructions <= MOST_INSTRUCTIONS and seconds <= MOST_SECONDS


@click.command(help=__doc__)
@click.option("--only", default="", help="Part of a shader's name.")
def main(only: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        results = [is_reduced(CORPUS / name, rule, Path(folder)) for name, rule in TRIALS if only in name]
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

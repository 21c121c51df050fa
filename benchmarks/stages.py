"""Lowers shaders for Vulkan, and judges each module in three ways.

    python benchmarks/stages.py                  every Vulkan shader of $NIRSAT_DATA/corpus
    python benchmarks/stages.py --text           the same from Mesa's NIR text, which has no blocks to keep
    python benchmarks/stages.py a.frag b.spv     these
    python benchmarks/stages.py --draw           draws with the pipelines of the corpus and of the tests instead

spirv-val must pass it. Its interface must be the source's, as spirv-dis shows both. Read back, it must check against
the source. The corpus needs SPIRV-Tools of 2024 or later. Exits with 1 if any module fails.
"""

from __future__ import annotations

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import click
from corpus import CORPUS, ROOT, file_of, manifest
from disassembly import interface_differences, invalidity

import nirsat
from nirsat.engine.check.report import DEFAULT_INPUTS
from nirsat.engine.read.inputs import Reading, open_input

OWN, TESTS = CORPUS / "vk-own", ROOT / "tests" / "vulkan" / "stages"
PIPELINES = [
    *([OWN / f"own_set_{name}_{stage}.spv" for stage in ("vert", "geom")] for name in "ab"),
    *([OWN / f"own_set_{name}_{stage}.spv" for stage in ("vert", "tesc", "tese")] for name in "cd"),
    [OWN / "own_terrain_task.spv", OWN / "own_terrain_mesh.spv"],
    *(
        [TESTS / name for name in names.split()]
        for names in (
            "lit.vert", "lit.vert lit.frag", "plain.vert blend.frag", "plain.vert streams.geom",
            "plain.vert quads.tesc quads.tese", "sprite.vert.hlsl sprite.frag.hlsl", "tiles.task tiles.mesh",
        )
    ),
]  # fmt: skip


def draws_the_same(stages: list[Path], inputs: int) -> bool:
    try:
        report = nirsat.check_link(stages, on="vulkan", inputs=inputs)
    except nirsat.NirsatError as error:
        report = nirsat.Report(reason=f"refused: {error}")
    names = " ".join(path.name for path in stages)
    print(f"{names}: {report.verdict}, {report.defined} of {report.inputs} draws {report.reason}", flush=True)
    return bool(report)


def faults(path: Path, inputs: int) -> list[str]:
    try:
        source = open_input(path, Reading())
        module = bytes(nirsat.lower(path, target="vulkan", parameters={"specialisable": 0}))
        found = [f"spirv-val: {complaint}" for complaint in filter(None, [invalidity(module)])]
        if source.is_spirv:
            found += interface_differences(source.data, module)
        # Mesa puts the cull distances right behind the shader's own clip distances.
        clip = re.search(rb"clip_distance_array_size: (\d)", source.data)
        parameters = {"clip_distances": int(clip[1])} if clip else {}
        if inputs and not (
            report := nirsat.check(path, nirsat.parse(module), inputs=inputs, parameters=parameters)
        ):
            found.append(f"read back: {report.verdict}: {report.reason}")
    except nirsat.NirsatError as error:
        return [f"refused: {error}"]
    except subprocess.CalledProcessError:
        return ["spirv-dis cannot read it, and may be too old"]
    return found


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--text", is_flag=True, help="Start from the corpus's .nir files.")
@click.option("--draw", is_flag=True, help="Mesh pipelines need a device that has them.")
@click.option("--only", default="", help="Only those with this in their stage or name.")
@click.option("--inputs", default=DEFAULT_INPUTS, help="For each check. 0 leaves the checks out.")
def main(paths: tuple[Path, ...], text: bool, draw: bool, only: str, inputs: int) -> None:
    if draw:
        chosen = (stages for stages in PIPELINES if only in str(stages))
        sys.exit(sum(not draws_the_same(stages, inputs) for stages in chosen) > 0)
    rows = [row for row in manifest() if row["stage"] != "kernel"] if not paths else []
    shaders = [(path.suffix, path) for path in paths] + [
        (row["stage"], file_of(row, ".nir" if text else ".spv"))
        for row in rows
        if only in row["stage"] + row["name"]
    ]
    tried, passed = Counter[str](), Counter[str]()
    for stage, path in shaders:
        found = faults(path, inputs)
        tried[stage] += 1
        passed[stage] += not found
        for fault in found:
            print(f"{path.name}: {fault}", flush=True)
    for stage, count in sorted(tried.items()):
        print(f"{stage:10} {passed[stage]:3} of {count}")
    sys.exit(passed.total() < tried.total())


if __name__ == "__main__":
    main()

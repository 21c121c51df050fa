"""Tests the flat, AMD and Intel targets on $NIRSAT_DATA/corpus.

    python benchmarks/driver_targets.py corpus    each program lowers and checks on each target with its stage
    python benchmarks/driver_targets.py mesa      ours against Mesa's .amd_opt.nir, with instruction counts
    python benchmarks/driver_targets.py link      the own_set pipelines pass, and fail with a stride changed
    python benchmarks/driver_targets.py info      `nirsat info` against the headers of Mesa's dumps

Exits with 1 if anything is not as expected.
"""

from __future__ import annotations

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from corpus import CORPUS, manifest

import nirsat
from nirsat.engine.ir.slot_use import recorded
from nirsat.engine.ir.slots import SLOTS

AMD = ("amd-gfx8", "amd-gfx9")
GLSL_LAYOUTS = "ubo=std140,ssbo=std430,push_const=std430"  # those of the dumps in amd/, which state none
NEXT_STAGES = {"vertex": ("geometry", "tess_ctrl"), "tess_eval": ("geometry",)}
PIPELINES = {"a": ("vert", "geom"), "b": ("vert", "geom"), "c": ("vert", "tesc", "tese")}
PIPELINES["d"] = PIPELINES["c"]
HEADER_LINES = {
    "inputs_read": "inputs_read",
    "outputs_written": "outputs_written",
    "outputs_read": "outputs_read",
    "cross_invocation_inputs_read": "tcs_cross_invocation_inputs_read",
    "cross_invocation_outputs_read": "tcs_cross_invocation_outputs_read",
}

Results = Iterator[tuple[str, str, bool, object]]  # a group, a name, whether it is as expected, and details


def rows(table: str, only: str) -> list[dict[str, str]]:
    return [row for row in manifest(table) if re.search(only, row["name"])]


@dataclass(frozen=True)
class Suite:
    only: str
    targets: tuple[str, ...]
    ending: str
    inputs: int

    def verdict(self, *files: Any, expected: str = "yes", **settings: Any) -> tuple[bool, object]:
        check: Any = nirsat.check_link if isinstance(files[0], list) else nirsat.check
        try:
            report = check(*files, inputs=self.inputs, **settings)
        except nirsat.NirsatError as error:
            return False, error
        return report.verdict == expected, report

    def corpus(self) -> Results:
        for target in self.targets:
            for row in rows("manifest.tsv", self.only):
                if target == "flat" and row["stage"] != "kernel":
                    continue
                path = CORPUS / row["family"] / f"{row['name']}.{self.ending}"
                formats = "" if target == "flat" else row["options"]
                later = NEXT_STAGES.get(row["stage"], ()) if target in AMD else ()
                for parameters in [{}, *({"next_stage": stage} for stage in later)]:
                    found = self.verdict(path, target=target, formats=formats, parameters=parameters)
                    yield target, f"{row['name']} {parameters or ''}", *found

    def mesa(self) -> Results:
        counts: Counter[tuple[str, str]] = Counter()
        for row in rows("amd/manifest.tsv", self.only):
            name, target = f"{row['name']}.{row['hw_stage']}_{row['gfx']}", f"amd-{row['gfx']}"
            source, mesa = (CORPUS / "amd" / f"{name}.amd_{step}.nir" for step in ("in", "opt"))
            later = {"es": "geometry", "ls": "tess_ctrl"}.get(row["hw_stage"], "fragment")
            settings: dict[str, Any] = {
                "target": target,
                "parameters": {"next_stage": later},
                "layout": GLSL_LAYOUTS,
            }
            ours = nirsat.lower(source, **settings)
            yield "ours refines the source", name, *self.verdict(source, ours, **settings)
            yield "Mesa's refines ours", name, *self.verdict(ours, mesa, **settings)
            if row["hw_stage"] != "hs":
                yield "ours refines Mesa's", name, *self.verdict(mesa, ours, **settings)
                counts.update({(target, "ours"): ours.instructions, (target, "mesa"): int(row["opt_instrs"])})
        for target in AMD:
            own, theirs = counts[target, "ours"], counts[target, "mesa"]
            yield f"{target} has {own} instructions against Mesa's {theirs}", "", own <= theirs, "more"

    def link(self) -> Results:
        for letter, stages in PIPELINES.items():
            files = [CORPUS / "vk-own" / f"own_set_{letter}_{stage}.{self.ending}" for stage in stages]
            for target in (target for target in self.targets if target != "flat"):
                name = f"own_set_{letter} on {target}"
                yield "pipelines pass", name, *self.verdict(files, target=target)
                if change := changed_stride(files, target):
                    found = self.verdict(files, expected="no", target=target, parameters=change)
                    yield "fail with a stride changed", name, *found
                if target in AMD:
                    roles = ("es", "gs") if len(stages) == 2 else ("ls", "hs", "tes")
                    names = (
                        f"own_set_{letter}_{s}.{r}_{target[4:]}" for s, r in zip(stages, roles, strict=True)
                    )
                    mesa = [CORPUS / "amd" / f"{each}.amd_opt.nir" for each in names]
                    yield (
                        "Mesa's lowered stages pass",
                        name,
                        *self.verdict(files, mesa, target=target, layout=GLSL_LAYOUTS),
                    )

    def info(self) -> Results:
        for row in rows("manifest.tsv", self.only):
            if row["stage"] not in ("kernel", "compute"):
                stem = CORPUS / row["family"] / row["name"]
                found = nirsat.info(f"{stem}.{self.ending}", formats=row["options"])
                header = nirsat.read(f"{stem}.lowered.nir")._program
                differences = {
                    field: f"ours {ours:#x}, Mesa's {recorded(header, line):#x}"
                    for field, line in HEADER_LINES.items()
                    if row["stage"] != "mesh" or "cross" not in field
                    if (ours := sum(1 << SLOTS[slot] for slot in getattr(found, field)))
                    != recorded(header, line)
                }
                yield "slots equal Mesa's", row["name"], not differences, differences


def changed_stride(files: list[Path], target: str) -> dict[str, int]:
    """One stage alone takes a vertex to be larger than it is."""
    if target in AMD:
        return {"vertex.esgs_itemsize": 160} if len(files) == 2 else {"vertex.lshs_vertex_stride": 1200}
    return {"tess_eval.input_slots": nirsat.info(files[2]).input_slots | 1 << 63} if files[2:] else {}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, required=True, type=click.Choice(["corpus", "mesa", "link", "info"]))
@click.option("-t", "--target", "targets", multiple=True, default=("flat", *AMD, "intel"))
@click.option("--only", default="", metavar="REGEX", help="Only the programs whose names match.")
@click.option("--spirv", is_flag=True, help="Read each program's SPIR-V, not its NIR text.")
@click.option("--inputs", default=40)
def main(parts: tuple[str, ...], targets: tuple[str, ...], only: str, spirv: bool, inputs: int) -> None:
    suite, failed = Suite(only, targets, "spv" if spirv else "nir", inputs), False
    for part in parts:
        groups: dict[str, list[bool]] = {}
        began = time.process_time()
        for group, name, expected, details in getattr(suite, part)():
            groups.setdefault(group, []).append(expected)
            if not expected:
                failed = True
                click.echo(f"{group}: {name}: {details}".replace("\n", " | "))
        for group, results in groups.items():
            click.echo(f"{part}: {group}: {sum(results)} of {len(results)}")
        click.echo(f"{part}: {time.process_time() - began:.0f} s of CPU")
    sys.exit(failed)


if __name__ == "__main__":
    main()

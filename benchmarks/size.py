"""Compares the size of our lowering with Mesa's on the corpus, and checks every result for equivalence.

Exits with 1 if a result differs from its source, or a figure misses its bound.
"""

from __future__ import annotations

import statistics
import sys
from collections import Counter, defaultdict
from pathlib import Path

import click
from corpus import file_of, manifest

import nirsat

INPUTS = 30
MEMORY_SETS = ("forward", "vectorise")


def measure(row: dict[str, str], extract: str, check: bool, without: tuple[str, ...]) -> Counter[str]:
    found = Counter(programs=1, **{key: int(row[key]) for key in ("opt_instrs", "gcm_instrs", "opt_ifs")})
    for kind in ("nir", "spv"):
        entry = row["entry"] or None if kind == "spv" else None
        source = nirsat.read(file_of(row, f".{kind}"), formats=row["options"], entry=entry)
        ours = nirsat.lower(source, extract=extract, without=without)
        found[kind], found[f"{kind}_ifs"] = ours.instructions, ours.branches
        if not check:
            continue
        inputs = INPUTS
        if (report := nirsat.check(source, ours, inputs=inputs)).verdict == "undecided":
            report = nirsat.check(source, ours, inputs=(inputs := 10 * INPUTS))
        found[report.verdict] += 1
        if not report:
            click.echo(f"{row['name']}.{kind}: {report}")
        elif kind == "nir":
            mesa = nirsat.check(source, file_of(row, ".opt.nir"), inputs=inputs)
            if mesa and mesa.executed[0] == report.executed[0]:
                found.update(executed=report.executed[1], mesa_executed=mesa.executed[1], compared=1)
    found["longer"] = found["nir"] > max(1.02 * found["opt_instrs"], found["opt_instrs"] + 1)
    if found["longer"]:
        click.echo(f"{row['name']}: {found['nir']} instructions, and Mesa has {found['opt_instrs']}")
    return found


def share(total: Counter[str], ours: str, mesa: str) -> float:
    return total[ours] / (total[mesa] or 1)


def plot(by_family: dict[str, list[Counter[str]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for position, programs in enumerate(by_family.values()):
        ratios = [share(program, "nir", "gcm_instrs") for program in programs]
        dots = axes.scatter(ratios, [position] * len(ratios), s=22, alpha=0.5, color="tab:blue", lw=0)
        total = share(sum(programs, Counter()), "nir", "gcm_instrs")
        mark = axes.scatter([total], [position], marker="|", s=260, color="black")
    axes.axvline(1, color="grey", lw=1)
    axes.set_yticks(range(len(by_family)), list(by_family))
    axes.set_xlabel("nirsat's instructions over Mesa's after code motion (less is better)")
    axes.invert_yaxis()
    axes.legend([dots, mark], ["one program", "the family's total"], loc="lower left")
    figure.savefig(path, dpi=110)


@click.command(help=__doc__)
@click.option("--extract", type=click.Choice(["tree", "greedy", "exact"]), default="greedy")
@click.option("--check/--no-check", default=True, help="Without checks there are no executed counts.")
@click.option(
    "--memory/--no-memory", default=False, help="Forward and vectorise accesses, as Mesa's run did not."
)
@click.option("--plot", "picture", type=click.Path(path_type=Path), help="Draw the ratios into this file.")
def main(extract: str, check: bool, memory: bool, picture: Path | None) -> None:
    by_family: dict[str, list[Counter[str]]] = defaultdict(list)
    for row in manifest():
        by_family[row["family"]].append(measure(row, extract, check, () if memory else MEMORY_SETS))
    programs = [program for members in by_family.values() for program in members]
    totals = {name: sum(members, Counter()) for name, members in (*by_family.items(), ("all", programs))}

    click.echo(
        "| family | programs | from NIR | Mesa | with code motion | ratio | ifs | Mesa's | executed | from SPIR-V |"
    )
    click.echo("|-" + "|-:" * 9 + "|")
    for name, total in totals.items():
        cells = [f"{total[key]:,}" for key in ("programs", "nir", "opt_instrs", "gcm_instrs")]
        cells += [
            f"{share(total, 'nir', 'gcm_instrs'):.3f}",
            f"{total['nir_ifs']:,}",
            f"{total['opt_ifs']:,}",
        ]
        cells += [f"{share(total, 'executed', 'mesa_executed'):.3f}", f"{total['spv']:,}"]
        click.echo(f"| {name} | {' | '.join(cells)} |")
    whole = totals["all"]
    bounded = {
        "instructions from NIR over Mesa's with code motion": (share(whole, "nir", "gcm_instrs"), 0.9),
        "programs longer than Mesa's": (whole["longer"], 0),
        "ifs of cl-generic over Mesa's": (share(totals["cl-generic"], "nir_ifs", "opt_ifs"), 0.7),
        "instructions from SPIR-V over Mesa's": (share(whole, "spv", "opt_instrs"), 1.05),
    }
    if check:
        bounded["executed instructions over Mesa's"] = (share(whole, "executed", "mesa_executed"), 1)
        bounded["results that differ from their source"] = (whole["no"], 0)
        ratios = [share(p, "executed", "mesa_executed") for p in programs if p["mesa_executed"]]
        click.echo(f"checked: {whole['yes']} yes, {whole['no']} no, {whole['undecided']} undecided")
        click.echo(f"executed, geometric mean of {len(ratios)}: {statistics.geometric_mean(ratios):.3f}")
    for name, (figure, bound) in bounded.items():
        click.echo(f"{name}: {figure:.3g} (at most {bound})")
    if picture:
        plot(by_family, picture)
    sys.exit(any(figure > bound for figure, bound in bounded.values()))


if __name__ == "__main__":
    main()

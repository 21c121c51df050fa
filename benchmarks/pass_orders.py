"""The study in docs/study.md, on the families cl64 and vk-ggml of $NIRSAT_DATA/corpus.

Runs or resumes each part in a folder of its own under FOLDER, and prints its tables. The part `mesa` needs the
file that `nirsat import nir_opt_algebraic.py --proved` writes. Exits with 1 if a run fails or differs from its source.
"""

from __future__ import annotations

import itertools
import math
import re
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import click
from corpus import file_of, manifest

import nirsat
from nirsat.engine.explore import findings
from nirsat.engine.explore.estimates import estimate, percent
from nirsat.engine.explore.findings import Line, Outcome, Scale
from nirsat.engine.explore.folder import Record, read_folder
from nirsat.engine.explore.objectives import OBJECTIVES
from nirsat.engine.explore.precedence import precedence
from nirsat.engine.explore.verdicts import tally

FAMILIES = ("cl64", "vk-ggml")
INSTRUCTIONS = Scale(OBJECTIVES["instructions"])
COLUMNS = [Scale(OBJECTIVES[name]) for name in ("instructions", "executed", "registers")]
SMALL = 200  # instructions in the source
SPLITS = 200
# These only offer another form, and count on cost to refuse it. Greedy rewriting has no way to.
OFFERS = ("division", *(f"lane_of_{op}" for op in ("iadd", "imul", "ishl", "u2u32", "u2u64", "i2i64")))
OUR_ALGEBRA = ("arith", "widths", "identities", "division", "unused")
# For each part: its keywords, and the step with which it samples the small programs. 0: it takes all programs.
PARTS: dict[str, tuple[dict[str, Any], int]] = {
    "orders": (
        {
            "passes": "all",
            "runs": 40,
            "orders": "all",
            "against": "-O0",
            "objective": "instructions,registers",
        },
        0,
    ),
    "searches": (
        {
            "passes": "arith,dead-code,derefs+access,fold,identities,unused,vectorise,widths",
            "length": 8,
            "search": "random,greedy,beam,climb,evolve",
            "width": 2,
            "runs": 40,
            "seeds": 3,
            "objective": "instructions",
        },
        4,
    ),
    "strategies": (
        {"sweep": {"strategy": ["saturate", "greedy", "iterations=2", "iterations=4", "backoff=8"]}},
        0,
    ),
    "no-offers": ({"sweep": {"strategy": ["saturate", "greedy"]}, "without": OFFERS}, 0),
    "mesa": ({"sweep": {"strategy": ["saturate", "greedy"]}}, 2),
}


def programs(step: int, largest: float) -> list[nirsat.Shader]:
    rows = [row for row in manifest() if row["family"] in FAMILIES and int(row["before_instrs"]) <= largest]
    rows = [row for row in rows if int(row["before_instrs"]) <= SMALL][::step] if step else rows
    rows.sort(key=lambda row: int(row["before_instrs"]))  # so that a run that is cut short has covered most
    return [nirsat.read(file_of(row, ".nir"), formats=row["options"]) for row in rows]


def of_mesa(rules: Path, end: int) -> dict[str, Any]:
    """The keywords for its main list alone. The script's later passes undo that one's work, so Mesa runs them apart."""
    found = re.findall(r"^rule (mesa_(\d+)\w*)", rules.read_text(encoding="utf-8"), re.MULTILINE)
    later = [name for name, _ in itertools.dropwhile(lambda rule: int(rule[1]) < end, found)]
    click.echo(f"{len(found) - len(later):,} of Mesa's rules take part")
    return {"rules": [rules], "without": [*OUR_ALGEBRA, *later]}


def table(lines: Sequence[tuple[str, Line]]) -> None:
    click.echo(f"| | {' | '.join(scale.objective.noun for scale in COLUMNS)} | CPU s |\n|-|{'-:|' * 4}")
    for label, line in lines:
        cells = []
        for scale in COLUMNS:
            runs = [(each, row) for each, row in line.runs if scale.has(row) and scale.has(each.reference)]
            cells.append(str(scale.change(line._replace(runs=runs))))
        click.echo(f"| {label} | {' | '.join(cells)} | {Scale(OBJECTIVES['seconds']).total(line):.1f} |")


def contest(label: str, line: Line) -> None:
    ratios = [INSTRUCTIONS.ratio(row, outcome.reference) for outcome, row in line.runs]
    fewer, more = sum(x < 1 for x in ratios), sum(x > 1 for x in ratios)
    click.echo(f"{label}: fewer on {fewer}, more on {more}, of {len(ratios)}; at most {percent(max(ratios))}")


def tell_orders(outcomes: Sequence[Outcome]) -> None:
    distinct = sorted(len({row["result"] for row in each.drawn.values()}) for each in outcomes)
    counts = [len({row["instructions"] for row in each.drawn.values()}) for each in outcomes]
    click.echo(
        f"distinct results: median {statistics.median(distinct)}, from {distinct[0]} to {distinct[-1]}"
    )
    click.echo(f"distinct counts of instructions: median {statistics.median(counts)}")
    lines = findings.summary(outcomes, INSTRUCTIONS)
    table(
        [
            (line.order if line.label in (findings.NAMED, findings.BASELINE) else line.label, line)
            for line in lines
        ]
    )
    contest(lines[1].label, lines[1])
    for scale in COLUMNS:
        ranked = [(x.program, scale.ranked(filter(scale.has, x.drawn.values()))) for x in outcomes]
        spread = estimate((program, scale.ratio(rows[-1], rows[0])) for program, rows in ranked if rows)
        click.echo(
            f"each program's worst against its best, in {scale.objective.noun}: {spread}, {spread.programs} programs"
        )
    orders = findings.common_orders(outcomes, INSTRUCTIONS)
    for (a, b), ratio in precedence(orders, INSTRUCTIONS, is_sample=True).items():
        click.echo(f"{a} before {b}: {percent(ratio)}")
    tell_transfer(outcomes)


def tell_transfer(outcomes: Sequence[Outcome]) -> None:
    """Each program's figure is its mean over the splits in which it is held back."""
    runs = []
    for seed in range(SPLITS):
        shuffled, half = Random(seed).sample(outcomes, len(outcomes)), len(outcomes) // 2
        if line := findings.tuned(shuffled[:half], shuffled[half:], INSTRUCTIONS):
            runs += line.runs
    bases = {
        "its median order": lambda each: INSTRUCTIONS.median(each.drawn.values()),
        "its own best order": lambda each: INSTRUCTIONS.ranked(each.drawn.values())[0],
        "--passes all": lambda each: each.named["all"],
        "saturation": lambda each: each.saturated,
    }
    for name, base in bases.items():
        click.echo(
            f"an order tuned on the other half, against {name}: {INSTRUCTIONS.change(Line('', '', runs), base)}"
        )


def tell_searches(outcomes: Sequence[Outcome]) -> None:
    click.echo("| | after 10 runs | after 20 | after 40 | against random, after 40 |\n|-|-:|-:|-:|-:|")
    columns = [findings.searches(outcomes, INSTRUCTIONS, steps) for steps in (10, 20, 40)]
    by_chance = next(line for line in columns[-1] if line.label == "random search")
    for lines in zip(*columns, strict=True):
        paired = INSTRUCTIONS.between(lines[-1], by_chance)
        click.echo(
            f"| {lines[0].label} | {' | '.join(str(INSTRUCTIONS.change(x)) for x in lines)} | {paired} |"
        )


def tell_strategies(outcomes: Sequence[Outcome]) -> None:
    lines = [
        (point, findings.summary(each, INSTRUCTIONS)[0])
        for point, each in findings.by_point(outcomes).items()
    ]
    table(lines)
    for point, line in lines:
        contest(f"{point} ({sum(row['stopped'] != 'saturated' for _, row in line.runs)} met a limit)", line)


def tell(part: str, record: Record) -> bool:
    outcomes, verdicts = findings.outcomes_of(record.rows, record.method, INSTRUCTIONS), tally(record.rows)
    results = len({(row["program"], row["result"]) for row in record.rows})
    click.echo(
        f"\n## {part}: {len({each.program for each in outcomes})} programs, {results:,} distinct results"
    )
    click.echo("; ".join(verdicts.values()))
    {"orders": tell_orders, "searches": tell_searches}.get(part, tell_strategies)(outcomes)
    return verdicts.keys() <= {"true", "undecided"}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--mesa", type=click.Path(exists=True, path_type=Path), help="Mesa's patterns, as a rule file.")
@click.option(
    "--mesa-end", default=3528, metavar="LINE", help="Where its main list ends. Default: as in Mesa 26.1."
)
@click.option("--part", "parts", multiple=True, type=click.Choice(list(PARTS)), help="Only this. Repeatable.")
@click.option("--every", default=1, metavar="N", help="Only every Nth program of each part.")
@click.option(
    "--largest", default=1000, metavar="N", help="The most instructions in a program of the part orders."
)
@click.option("--stored", is_flag=True, help="Run nothing, and print the tables of what FOLDER holds.")
@click.option("-j", "--jobs", type=int)
def main(
    folder: Path,
    mesa: Path | None,
    mesa_end: int,
    parts: tuple[str, ...],
    every: int,
    largest: int,
    stored: bool,
    jobs: int | None,
) -> None:
    if "mesa" in parts and not (mesa or stored):
        raise click.UsageError("the part mesa needs --mesa")
    is_right = True
    for part in parts or [name for name in PARTS if mesa or name != "mesa"]:
        if not stored:
            keywords, step = PARTS[part]
            keywords = keywords | (of_mesa(mesa, mesa_end) if mesa and part == "mesa" else {})
            nirsat.explore(
                programs(step, largest if part == "orders" else math.inf)[::every],
                folder / part,
                inputs=4,
                jobs=jobs,
                **keywords,
            )
        is_right &= tell(part, read_folder(folder / part))
    sys.exit(not is_right)


if __name__ == "__main__":
    main()

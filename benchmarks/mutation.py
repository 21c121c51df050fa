"""Gives the prover wrong rules: a seeded sample of mutants of the rules that ship.

    python benchmarks/mutation.py
    python benchmarks/mutation.py --count 200 --only access --verbose

A mutant that is proved is equivalent, unless the prover is wrong. So each is also put in place of its rule
on a program of $NIRSAT_DATA/corpus where that rule fires, and the interpreter checks the lowering.
A mutant that is only tested is equivalent if all that was left to testing is, formula for formula, what its
rule leaves to testing, or if the solver proves it with more effort. Any other may be equivalent too, and
counts as a survivor all the same.
Exits with 1 if fewer than 98% of the mutants that are not equivalent are caught.
"""

from __future__ import annotations

import functools
import random
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import click
from corpus import CORPUS
from mutants import KINDS, Mutant, mutants_of

import nirsat
from nirsat._proving import Request
from nirsat._shader import prepare
from nirsat.engine.language.instances import Instance, outcomes
from nirsat.engine.prove import sampling
from nirsat.engine.prove.prover import prove_rule
from nirsat.engine.prove.report import Proof
from nirsat.engine.prove.task import Task
from nirsat.engine.prove.verdicts import proof_of
from nirsat.engine.smt.formulas import Formula, below
from nirsat.engine.support.errors import NirsatError

PROGRAMS = 60  # the corpus's smallest
GOAL = 0.98
MORE_EFFORT = 10
CAUGHT = ("refuted", "never applies", "unchecked")
SURVIVED = ("tested, as its rule is", "tested", "proved, but check differs")
EQUIVALENT = ("same formulas as its rule", "proved with more effort", "proved, and check agrees", "proved")


def sample(tasks: list[Task], seed: int) -> list[tuple[Task, Mutant]]:
    """All mutants, shuffled. A family of rules counts once, by one of its members."""
    rng, families = random.Random(seed), defaultdict(list)
    for task in tasks:
        families[task.rule.context.source.name, task.rule.node.line].append(task)
    chosen = [rng.choice(members) for members in families.values()]
    mutants = [(task, mutant) for task in chosen for mutant in mutants_of(task.rule, task.library.ops)]
    rng.shuffle(mutants)
    return mutants


def compiles(task: Task, mutant: Mutant) -> bool:
    with suppress(NirsatError):
        found = outcomes(mutant.rule, task.library.declarations, task.library.every_case)
        return any(isinstance(outcome, Instance) for outcome in found)
    return False


_numbers: dict[object, int] = {}


def number_of(formula: Formula) -> int:
    """The same for equal formulas, also from different proofs."""
    found: dict[Formula, int] = {}
    for part in below(formula):
        key = part.op, part.detail, part.low, part.high, tuple(found[each] for each in part.args)
        found[part] = _numbers.setdefault(key, len(_numbers))
    return found[formula]


def proof_and_doubts(task: Task) -> tuple[Proof, set[tuple[frozenset[int], int]]]:
    """With the claims that were only tested, each under its assumptions."""
    with patch.object(sampling, "sample", wraps=sampling.sample) as spy:
        proof = prove_rule(task)
    calls = (call.args for call in spy.call_args_list)
    return proof, {
        (frozenset(map(number_of, case.assumptions)), number_of(claim)) for case, claim, _ in calls
    }


def verdict(task: Task, mutant: Mutant) -> str:
    mutated = replace(task, rule=mutant.rule)
    try:
        proof, doubts = proof_and_doubts(mutated)
    except NirsatError:
        return "does not compile"
    if proof.status == "tested" == proof_of(task).status:
        is_same = doubts and doubts <= proof_and_doubts(task)[1]
        return "same formulas as its rule" if is_same else "tested, as its rule is"
    if proof.status == "tested" and prove_rule(replace(mutated, effort=MORE_EFFORT)).status == "proved":
        return "proved with more effort"
    if proof.status != "proved":
        return "never applies" if proof.never_applies else proof.status
    if task.target != "nir" or (program := programs_by_rule().get(task.rule.name)) is None:
        return "proved"
    with tempfile.TemporaryDirectory() as folder, suppress(NirsatError):
        path = Path(folder) / "mutant.rules"
        path.write_text(mutant.text(), encoding="utf-8")
        found = nirsat.check(program, rules=path, inputs=10, budget=3000).verdict
        return {"yes": "proved, and check agrees", "no": "proved, but check differs"}.get(found, "proved")
    return "proved"


@functools.cache
def programs_by_rule() -> dict[str, Path]:
    sources = [path for path in CORPUS.rglob("*.nir") if len(path.suffixes) == 1]
    found: dict[str, Path] = {}
    for path in sorted(sources, key=lambda path: (path.stat().st_size, path.name))[:PROGRAMS]:
        with suppress(NirsatError):
            setup, program = prepare(path, {})
            for _, saturation in setup.lowerer.lower(program).rounds:
                found = dict.fromkeys(saturation.matches, path) | found
    return found


@click.command(help=__doc__)
@click.option("--count", default=1000, help="How many mutants that compile.")
@click.option("--seed", default=0)
@click.option("--only", multiple=True, help="Only this rule or rule set.")
@click.option("--verbose", is_flag=True, help="List every mutant, not only the survivors.")
def main(count: int, seed: int, only: tuple[str, ...], verbose: bool) -> None:
    warnings.filterwarnings("ignore", ".* replaces the rule at")  # as each mutant is meant to
    mutants = sample(Request(only=only).tasks(), seed)
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for task, mutant in mutants:
        found = verdict(task, mutant) if compiles(task, mutant) else "does not compile"
        table[found][mutant.kind] += 1
        if verbose or found in SURVIVED:
            click.echo(f"{found}: {task.rule.place} {task.rule.name}: {mutant.change}")
        if sum(table[name].total() for name in (*CAUGHT, *SURVIVED, *EQUIVALENT)) == count:
            break
    click.echo(f"\n{'':26}" + "".join(f"{kind:>15}" for kind in (*KINDS, "all")))
    for name in (*CAUGHT, *SURVIVED, *EQUIVALENT, "does not compile"):
        counts = (*(table[name][kind] for kind in KINDS), table[name].total())
        click.echo(f"{name:26}" + "".join(f"{number:15}" for number in counts))
    caught, survived = (sum(table[name].total() for name in names) for names in (CAUGHT, SURVIVED))
    share = caught / max(caught + survived, 1)
    click.echo(f"\ncaught {caught} of {caught + survived} that are not equivalent ({share:.1%})")
    click.echo(f"drawn from {len(mutants)} mutants, in {time.process_time():.0f} s of CPU")
    sys.exit(share < GOAL)


if __name__ == "__main__":
    main()

"""A task's verdict, from the cache or the prover. Only the latter imports a solver."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from nirsat.engine.language.declarations import Rule
from nirsat.engine.prove.report import Proof
from nirsat.engine.prove.task import Task
from nirsat.engine.support.cache import cached


def proof_of(task: Task) -> Proof:
    def compute() -> Proof:
        from nirsat.engine.prove.prover import prove_rule

        return prove_rule(task)

    return _placed(task, cached("proofs", task.key, compute))


def known_proof(task: Task) -> Proof | None:
    """The verdict, if the cache has it."""

    def missing() -> Proof:
        raise LookupError

    with suppress(LookupError):
        return _placed(task, cached("proofs", task.key, missing))
    return None


def _excerpt(rule: Rule) -> str:
    """Its first line, after the comment that says where an imported rule comes from."""
    origin = f"    {rule.doc}\n" if re.match(r"From .+:\d+: ", rule.doc) else ""
    return origin + rule.place.excerpt().partition("\n")[0]


def _placed(task: Task, proof: Proof) -> Proof:
    place, declared = task.rule.place, task.library.declarations.parameters
    return replace(
        proof,
        rule=task.rule.name,
        file=place.source.name,
        line=place.line,
        target=task.target,
        excerpt="" if proof.status == "proved" else _excerpt(task.rule),
        parameters={
            name: task.library.settings[name] for name in task.parameters if not declared[name].options
        },
    )

"""A task's verdict, from the cache or the prover. Only the latter imports a solver."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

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


def _placed(task: Task, proof: Proof) -> Proof:
    place, declared = task.rule.place, task.library.declarations.parameters
    return replace(
        proof,
        file=place.source.name,
        line=place.line,
        target=task.target,
        excerpt="" if proof.status == "proved" else place.excerpt().partition("\n")[0],
        parameters={
            name: task.library.settings[name] for name in task.parameters if not declared[name].options
        },
    )

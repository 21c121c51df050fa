"""Lets a user's `lower` rule win over the shipped rules that match the same node.

The user's rule claims each node that it matches. A shipped rule takes only a node that has gone unclaimed for an
iteration, since egglog cannot ask whether a row is missing.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.candidates import Candidate
from nirsat.engine.ir.ops import Op
from nirsat.engine.language.declarations import Rule


def claims(rule: Rule) -> bool:
    """An `override` only stands where the rule that it replaces stood."""
    return rule.kind == "lower" and not rule.context.source.shipped and not rule.replaces


def claimants(rewrites: Sequence[Candidate], yielding: Collection[Rule]) -> dict[str, list[Candidate]]:
    """By each operation for which a shipped rule competes with them."""
    found: dict[str, list[Candidate]] = {}
    for candidate in rewrites:
        if candidate.root and claims(candidate.rule):
            found.setdefault(candidate.root, []).append(candidate)
    contested = {each.root for each in rewrites if each.root in found and each.rule in yielding}
    return {op: candidates for op, candidates in found.items() if op in contested}


def declare_claims(op: Op) -> str:
    return f"(function claimed.{op.name} ({' '.join(schema.column_sorts(op))}) i64 :merge (max old new))"


def unclaimed_by_default(op: Op) -> str:
    columns = " ".join(f"c{k}" for k in range(len(schema.column_sorts(op))))
    return f"((= e (nir.{op.name} {columns}))) ((set (claimed.{op.name} {columns}) 0))"


def root_columns(candidate: Candidate) -> list[str]:
    return candidate.compiled.matched[-1].split()[1:]


def claim_is(number: int, candidate: Candidate) -> str:
    return f"(= {number} (claimed.{candidate.root} {' '.join(root_columns(candidate))}))"


def claiming(candidate: Candidate, op: Op) -> Candidate:
    row = root_columns(candidate)
    rows = [row, [*row[:2], row[3], row[2], *row[4:]]] if op.commutative else [row]
    actions = [
        candidate.compiled.actions,
        *(f"(set (claimed.{op.name} {' '.join(each)}) 1)" for each in rows),
    ]
    return replace(candidate, compiled=replace(candidate.compiled, actions=" ".join(actions)))


def giving_way(candidate: Candidate) -> Candidate:
    query = f"{candidate.compiled.query} {claim_is(0, candidate)}"
    return replace(candidate, compiled=replace(candidate.compiled, query=query))

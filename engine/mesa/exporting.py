"""Rules as a script for Mesa's nir_algebraic."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from collections.abc import Sequence as Many
from dataclasses import replace
from itertools import product

from nirsat.engine.language.assumptions import float_nodes
from nirsat.engine.language.declarations import TOLERANCE, Rule
from nirsat.engine.language.instances import Instance, outcomes
from nirsat.engine.language.library import Library
from nirsat.engine.language.state import Settled, State
from nirsat.engine.language.statics import conjuncts, unknowns
from nirsat.engine.language.terms import Node, Query, Static, Sym, Term, is_term, subterms
from nirsat.engine.language.values import shape_of
from nirsat.engine.mesa.guards import Guards
from nirsat.engine.mesa.notation import Inexpressible, Pattern, spelt
from nirsat.engine.mesa.options import FLOAT_MODES
from nirsat.engine.mesa.report import Translated, Translation
from nirsat.engine.mesa.to_pattern import PatternWriter
from nirsat.engine.prove.report import Proof
from nirsat.engine.support.errors import Place

_SCRIPT = """\
# Made by nirsat export. Mesa applies a pattern wherever it matches, so leave out those that undo others.

import argparse
import sys

patterns = [
{rows}]

parser = argparse.ArgumentParser()
parser.add_argument("-p", "--import-path", default=".", help="Mesa's src/compiler/nir")
sys.path.insert(0, parser.parse_args().import_path)
import nir_algebraic

print(nir_algebraic.AlgebraicPass({name!r}, patterns{parameters}).render())
"""


def export(name: str, rules: Many[tuple[Rule, Library]], prove: Callable[[Rule], Proof]) -> Translation:
    """Only a rule that Mesa can say is proved."""
    rows, items, parameters = [], [], set[str]()
    for rule, library in rules:
        try:
            patterns, asked = _patterns(rule, library)
            if (proof := prove(rule)).status == "refuted":
                raise Inexpressible(f"it is refuted: {proof.reason}")
        except Inexpressible as reason:
            items.append(Translated(rule.place.line, rule.name, "skipped", str(reason)))
            continue
        doubt = "" if proof.status == "proved" else f"it is {proof.status}: {proof.reason}"
        items.append(Translated(rule.place.line, rule.name, "exported", doubt))
        rows += [f"# {rule.name}" + f": {doubt}" * bool(doubt), *map(_row, patterns)]
        parameters |= asked
    declared = f", params={[('int', each) for each in sorted(parameters)]}" * bool(parameters)
    pass_name = "nirsat_" + re.sub(r"\W", "_", name, flags=re.ASCII)
    text = _SCRIPT.format(rows="".join(f"    {row}\n" for row in rows), name=pass_name, parameters=declared)
    return Translation(text, tuple(items))


def _row(pattern: Pattern) -> str:
    parts = spelt(pattern.search), spelt(pattern.replace), pattern.condition
    return f"{parts[: 2 if pattern.condition == 'true' else 3]!r},"


def _patterns(rule: Rule, library: Library) -> tuple[list[Pattern], set[str]]:
    """One for each choice of widths, and the parameters that their conditions name."""
    if rule.kind == "fact":
        raise Inexpressible("it is a fact")
    if library.declarations.own_helper(TOLERANCE, rule.context):
        raise Inexpressible("it may be an approximation")
    cases: dict[str, tuple[Pattern, dict[str, None]]] = {}
    parameters = set[str]()
    for instance in _instances(rule, library):
        tests = dict(_options(instance))
        parameters |= tests.keys() - {"stage"}
        for pattern in _at_each_width(instance, library):
            cases.setdefault(repr(pattern), (pattern, {}))[1][" && ".join(tests.values())] = None
    if not cases:
        raise Inexpressible("it never applies")
    return [_under(pattern, list(options)) for pattern, options in cases.values()], parameters


def _instances(rule: Rule, library: Library) -> Iterator[Instance]:
    """Mesa's constants may differ by component anyway, so the instances of `#[c]` for one number say it all."""

    def choose(subject: Static, choices: tuple[int, ...] | None) -> Many[int | str] | None:
        if not isinstance(subject, Query):
            return choices
        if subject.name not in ("param", "stage"):
            raise Inexpressible(f"it depends on {subject.name}, which Mesa's patterns cannot ask")
        return list(library.every_case(subject, choices) or ())

    for found in outcomes(rule, library.declarations, choose):
        if isinstance(found, Instance) and not found.has_components:
            yield found


def _options(instance: Instance) -> Iterator[tuple[str, str]]:
    """The tests in C under which it is the rule's instance."""
    for subject, answer in instance.answers.items():
        if subject == Query("stage", ()):
            yield "stage", f"info->stage == MESA_SHADER_{answer}"
        elif isinstance(subject, Query):
            name = str(subject.args[0])
            if isinstance(answer, str) or not (name.isascii() and name.isidentifier()) or answer >> 31:
                raise Inexpressible(f"the parameter {name} is no int of C")
            yield name, f"{name} == {answer}"


def _under(pattern: Pattern, options: list[str]) -> Pattern:
    if "" in options:
        return pattern
    either = " || ".join(options)
    return replace(
        pattern, condition=either if pattern.condition == "true" else f"({either}) && {pattern.condition}"
    )


def _at_each_width(instance: Instance, library: Library) -> Iterator[Pattern]:
    pattern, result = instance.pattern, instance.result
    if not is_term(result) or pattern.shape is None:
        raise Inexpressible("it is not about a pure value")
    if instance.wanted:
        raise Inexpressible("Mesa has no condition for exists")
    shapes = (term.shape for term in subterms(pattern) if term.shape)
    widths = list(dict.fromkeys(x for shape in shapes for x in unknowns(shape.bits) if x in instance.domains))
    for chosen in product(*(instance.domains[width] for width in widths if isinstance(width, Sym))):
        settled = _with(dict(zip(widths, chosen, strict=True)))
        guards = [
            (part, place) for guard, place in instance.guards for part in conjuncts(settled.static(guard))
        ]
        if all(guard != 0 for guard, _ in guards):
            open_ = [(guard, place) for guard, place in guards if guard != 1]
            yield _pattern(instance.rule, settled.term(pattern), settled.term(result), open_, library)


def _with(widths: Mapping[Static, int]) -> Settled:
    state = State({})
    state.known.update(widths)
    return Settled(state)


def _pattern(
    rule: Rule, left: Term, right: Term, open_: list[tuple[Static, Place]], library: Library
) -> Pattern:
    guards = Guards(open_, library.declarations)
    search, made = PatternWriter(rule, guards, library.declarations).sides(left, right)
    for place in guards.left.values():
        raise Inexpressible(f"Mesa has no condition for the guard at {place}")
    widths = {
        shape_of(term).bits
        for side in (left, right)
        for node in float_nodes(side, library.ops)
        for term in _floats_of(node, library)
    }
    modes = (
        f"!{test}(info->float_controls_execution_mode, {bits})"
        for bits in sorted(widths, key=str)
        for test, is_so in FLOAT_MODES.items()
        if not is_so
    )
    return Pattern(search, made, " && ".join(modes) or "true")


def _floats_of(node: Node, library: Library) -> list[Term]:
    op = library.ops[node.op]
    return [*[node] * op.gives_float, *(node.operands[position] for position in op.float_sources)]

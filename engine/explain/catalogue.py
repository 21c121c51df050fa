"""What a library and a target hold, as entries for `nirsat list`."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from nirsat.engine.explain.wording import line_of
from nirsat.engine.ir.ops import Effect, Op, Signature
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.declarations import ruleset_of
from nirsat.engine.lower.pass_names import SKELETON
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.support.counts import counted
from nirsat.engine.support.errors import Place, Source, unknown
from nirsat.engine.target.description import load_target, shipped_targets
from nirsat.engine.target.optional import optional_sets


@dataclass(frozen=True)
class Entry:
    name: str
    kind: str  # a rule's set, when a pass runs, or the kind of a format or operation
    summary: str
    place: str = ""  # file:line
    text: str = ""  # the declaration as written


def catalogue(topic: str, lowerer: Lowerer, patterns: Iterable[str] = ()) -> list[Entry]:
    """A pattern is a glob for an entry's name or, failing that, for its kind."""
    if topic not in TOPICS:
        raise unknown("topic", topic, TOPICS)
    entries, chosen = list(TOPICS[topic](lowerer)), list[Entry]()
    for pattern in patterns:
        found = [entry for entry in entries if fnmatchcase(entry.name, pattern)]
        found = found or [entry for entry in entries if fnmatchcase(entry.kind, pattern)]
        if not found:
            raise unknown(f"name among the {topic}:", pattern, [entry.name for entry in entries])
        chosen += found
    return list(dict.fromkeys(chosen)) or entries


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _written(place: Place) -> str:
    """A declaration goes on while a bracket is open, or its lines are indented or start a guard."""
    first, *rest = (place.source.text or "").split("\n")[place.line - 1 :]
    lines = [first.rstrip()]
    for line in rest:
        code = "".join(part.split("//")[0] for part in lines)
        is_open = sum(map(code.count, "{(")) > sum(map(code.count, "})"))
        is_deeper = line.strip() and _indent(line) > _indent(first)
        if not (is_open or is_deeper or line.lstrip().startswith("where")):
            break
        lines.append(line.rstrip())
    return textwrap.dedent("\n".join(lines))


def _rules(lowerer: Lowerer) -> Iterator[Entry]:
    for rule in lowerer.library.rules.values():
        text = _written(rule.place)
        summary = rule.doc or " ".join(re.split("(?<!:):(?!:)", text, maxsplit=1)[-1].split())
        if family := rule.context.family:
            text += "\n// " + ", ".join(f"{name} = {value}" for name, value in family.items())
        if rule.context.source is optional_sets().get(rule.ruleset):
            summary = f"(optional) {summary}"
        yield Entry(rule.name, rule.ruleset, summary, line_of(rule.place), text)


def _passes(lowerer: Lowerer) -> Iterator[Entry]:
    schedule = lowerer.schedule
    rounds = {
        "first": set(schedule.first),
        "early": {rule for stage in schedule.early for rule in stage},
        "lower": set(schedule.lower),
        "branches": set(schedule.branches),
        "optimise": set(schedule.optimise),
    }
    sources = {ruleset_of(source): source for source in lowerer.library.sources}
    entries = []
    for name, rules in schedule.sets.items():
        if rules or name in (*lowerer.target.early, *lowerer.target.lower, *lowerer.target.optimise):
            when = next((round_ for round_, members in rounds.items() if members & set(rules)), "off")
            summary = f"{counted(len(rules), 'rule')}. {_opening_comment(sources[name])}".strip()
            if sources[name] is optional_sets().get(name):
                summary = f"(optional) {summary}"
            entries.append(Entry(name, when, summary, sources[name].name))
    yield from sorted(entries, key=lambda entry: [*rounds, "off"].index(entry.kind))
    for name in lowerer.names.sections():
        yield Entry(name, "section", f"{counted(len(lowerer.names.rules(name)), 'rule')}.")
    yield from (Entry(name, "skeleton", "") for name in SKELETON if lowerer.names.is_skeleton(name))


def _opening_comment(source: Source) -> str:
    opening = re.match(r"(\s*//(?!/).*\n?)*", source.text or "")
    return " ".join(opening[0].replace("//", " ").split()) if opening else ""


def _targets(lowerer: Lowerer) -> Iterator[Entry]:
    targets = {name: load_target(name) for name in shipped_targets()} | {lowerer.target.name: lowerer.target}
    for name, target in targets.items():
        yield Entry(name, f".{target.ending}", target.description)


def _formats(lowerer: Lowerer) -> Iterator[Entry]:
    for name, format_ in lowerer.library.formats.items():
        place = lowerer.library.declarations.format_places[name]
        summary = f"{format_.bits}x{format_.components}, steps in {format_.step} bits, null {format_.null:#x}"
        yield Entry(name, format_.kind, summary, line_of(place), _written(place))


def _ops(lowerer: Lowerer) -> Iterator[Entry]:
    for name, op in sorted(lowerer.library.ops.items()):
        forbidden = "  // illegal for this target" if lowerer.prices.is_forbidden(name) else ""
        text = f"/// {op.doc}\n{_written(op.place)}" if op.doc else _written(op.place)
        yield Entry(name, op.kind.value, _signature(op) + forbidden, line_of(op.place), text)


def _parameters(lowerer: Lowerer) -> Iterator[Entry]:
    for name, parameter in lowerer.library.declarations.parameters.items():
        value, place = str(lowerer.library.settings[name]), parameter.place
        yield Entry(name, value, parameter.doc, line_of(place), _written(place))


def _shape(signature: Signature, op: Op) -> str:
    if signature.is_deref:
        return "deref"
    prefix = "f" if signature.is_float and isinstance(signature.bits, int) else ""
    implied = "N" if op.kind is Kind.ALU else 1
    suffix = "" if signature.components == implied else f"x{signature.components}"
    return f"{prefix}{signature.bits}{suffix}"


def _signature(op: Op) -> str:
    operands = [f"{name}: {_shape(shape, op)}" for name, shape in op.optional.items()]
    for position, operand in enumerate(() if op.optional else op.operands):
        label = "" if operand.name == f"src{position}" else f"{operand.name}: "
        operands.append(label + _shape(operand.shape, op))
    parts = [f"({', '.join(operands)})"]
    if op.result:
        parts.append(f"-> {_shape(op.result, op)}")
    if op.indices:
        parts.append(f"[{', '.join(op.indices)}]")
    if op.commutative:
        parts.append("commutative")
    if op.kind is Kind.INTRINSIC and op.effect is not Effect.WRITES:
        parts.append(op.effect.value)
    return " ".join(parts)


TOPICS: dict[str, Callable[[Lowerer], Iterator[Entry]]] = {
    "rules": _rules,
    "passes": _passes,
    "targets": _targets,
    "formats": _formats,
    "ops": _ops,
    "parameters": _parameters,
}

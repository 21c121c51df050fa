"""Reads rules, facts and examples, and settles which rule a name stands for."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, cast

from nirsat.engine.ir.ops import WIDTHS
from nirsat.engine.language.assumptions import assumed_in
from nirsat.engine.language.declarations import (
    Context,
    Declarations,
    Example,
    Rule,
    ruleset_of,
)
from nirsat.engine.language.syntax import Syntax, literal
from nirsat.engine.language.vocabulary import ANALYSES
from nirsat.engine.support.errors import NirsatError, unknown

_COMPLETE = ("may_reach", "out_of_range", "io_component")  # to find nothing says something too


def declare_rule(item: Syntax, context: Context, section: str, into: Declarations) -> None:
    """Or a fact."""
    if item.kind == "fact":
        _, name_node, subject, user, result, clauses = item.parts
        operand = _used_operand(subject, user, context)
        kind, once, pattern = "fact", False, user if operand else subject
    else:
        _, keyword, once_node, name_node, pattern, result, clauses = item.parts
        kind, once, operand = keyword.text, once_node.present, None
    name, earlier = context.text(name_node), _replaced(name_node, kind, pattern, item, context, into)
    listed = [part for clause in clauses.parts if clause.kind == "widths" for part in clause.parts]
    for width in listed:
        if literal(width) not in WIDTHS:
            raise NirsatError("a width is 1, 8, 16, 32 or 64", context.place(width))
    into.rules[name] = Rule(
        name,
        ruleset_of(context.source),
        cast(Literal["rule", "lower", "fact"], kind),
        once,
        pattern,
        result,
        guards=tuple(part for clause in clauses.parts if clause.kind == "where" for part in clause.parts),
        widths=tuple(int(literal(width)) for width in listed),
        node=item,
        context=context,
        replaces=earlier,
        assumes=assumed_in(clauses, kind, context),
        operand=operand,
        section=section,
    )


def _used_operand(subject: Syntax, user: Syntax, context: Context) -> Syntax | None:
    """The `a` of a fact `used(a) in user`. None for a fact of any other analysis."""
    if subject.kind != "call" or len(subject.parts[1].parts) != 1:
        raise NirsatError("a fact has the form analysis(pattern) = number", context.place(subject))
    analysis, operand = subject.parts[0].text, subject.parts[1].parts[0]
    if (analysis == "used") != user.present or (user.present and operand.kind != "name"):
        raise NirsatError(
            "a fact about used, and no other, has the form used(a) in pattern = number",
            context.place(subject),
        )
    if not user.present and analysis not in ANALYSES:
        raise unknown("analysis", analysis, ANALYSES, context.place(subject))
    return operand if user.present else None


def _replaced(
    name_node: Syntax, kind: str, pattern: Syntax, item: Syntax, context: Context, into: Declarations
) -> Rule | None:
    """The earlier rule that a new one of this name takes the place of."""
    name, overrides = context.text(name_node), item.parts[0].present
    earlier = into.rules.get(name)
    if earlier and earlier.context.source is context.source:
        hint = "; put a {variable} in its name" if earlier.node is item else ""
        message = f"a rule named '{name}' already stands at line {earlier.node.line}{hint}"
        raise NirsatError(message, context.place(name_node))
    if overrides and not earlier:
        raise unknown("rule to override:", name, into.rules, context.place(name_node))
    is_unasked = not overrides and not context.source.shipped
    must_stay = earlier and earlier.analysis in _COMPLETE and earlier.context.source.shipped
    if earlier and (must_stay or (is_unasked and _is_unrelated(earlier, kind, context.callees(pattern)))):
        moved = replace(into.rules.pop(name), name=f"{earlier.ruleset}.{name}")
        into.rules[moved.name] = moved
        return None
    if earlier and is_unasked:
        into.warnings.append(
            f"{context.place(name_node)}: {name} replaces the rule at {earlier.place}; "
            "write 'override' before it if that is meant, or else give it another name"
        )
    return earlier


def _is_unrelated(earlier: Rule, kind: str, mentions: frozenset[str]) -> bool:
    """Among so many shipped names, a user's may coincide with that of a rule about something else."""
    is_alike = (earlier.kind == "fact") == (kind == "fact") and bool(earlier.mentions & mentions)
    return earlier.context.source.shipped and not is_alike


def declare_example(item: Syntax, context: Context, into: Declarations) -> None:
    name, given, result, stays, settings = item.parts
    if (result.present and stays.present) or not (result.present or stays.present or given.kind == "string"):
        raise NirsatError("an example ends in either '=> RESULT' or 'stays'", context.place(given))
    if result.present and (given.kind == "string") != (result.kind == "string"):
        message = "a term gives a term, and a file gives a string that its lowering must have"
        raise NirsatError(message, context.place(result))
    values = tuple((context.text(s.parts[0]), literal(s.parts[1])) for s in settings.parts)
    into.examples.append(
        Example(context.text(name), given, result, stays.present, values, context.place(name), context)
    )

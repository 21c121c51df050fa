"""Reads a rule file's items into declarations, once for each member of the families round them."""

from __future__ import annotations

import fnmatch
from dataclasses import replace

from nirsat.engine.ir.program import Kind
from nirsat.engine.language.declarations import (
    OWN,
    Context,
    Declarations,
    Parameter,
    Placement,
    helper_of,
    is_named,
)
from nirsat.engine.language.declare_formats import declare_format
from nirsat.engine.language.declare_operations import declare_operation
from nirsat.engine.language.declare_rules import declare_example, declare_rule
from nirsat.engine.language.new_names import new_name
from nirsat.engine.language.syntax import Syntax, literal, parse_rules
from nirsat.engine.support.errors import NirsatError, Source, unknown

MAX_DECLARATIONS = 20_000


def declare(source: Source, into: Declarations) -> None:
    """Adds a file's declarations. A rule replaces one of the same name from an earlier file."""
    items = parse_rules(source)
    imports = {
        name.text: str(literal(item.parts[1])) if item.parts[1].present else ""
        for item in items
        if item.kind == "imports"
        for name in item.parts[0].parts
    }
    _Reader(into).items(tuple(item for item in items if item.kind != "imports"), Context(source, {}, imports))


class _Reader:
    """Has a method for each kind of item, named as in the grammar."""

    def __init__(self, into: Declarations) -> None:
        self.into = into
        self.count = 0
        self.section_name = ""

    def items(self, items: tuple[Syntax, ...], context: Context) -> None:
        for item in items:
            self.count += 1
            if self.count > MAX_DECLARATIONS:
                raise NirsatError(f"more than {MAX_DECLARATIONS:,} declarations", context.place(item))
            getattr(self, item.kind)(item, context)

    def imports(self, item: Syntax, context: Context) -> None:
        raise NirsatError(
            "an import is for the whole file, so it cannot stand in a family", context.place(item)
        )

    def section(self, item: Syntax, context: Context) -> None:
        self.section_name = context.text(item.parts[0])

    def family(self, item: Syntax, context: Context) -> None:
        variables, rows, items = item.parts
        names = [variable.text for variable in variables.parts]
        for row in rows.parts:
            for values in self._rows(row, context):
                if len(values) != len(names):
                    raise NirsatError(f"this family takes {len(names)} values at a time", context.place(row))
                bound = {**context.family, **dict(zip(names, values, strict=True))}
                self.items(items.parts, replace(context, family=bound))

    def _rows(self, row: Syntax, context: Context) -> list[list[int | str]]:
        """`cl::*` gives a row for each operation of that namespace."""
        if row.kind == "row":
            return [[_cell(cell, context) for cell in row.parts]]
        if not (members := fnmatch.filter(self.into.ops, row.text)):
            raise NirsatError(f"no operation matches {row.text}", context.place(row))
        return [[name] for name in members]

    def family_with(self, item: Syntax, context: Context) -> None:
        variable, wanted, items = item.parts
        ops = (op for op in self.into.ops.values() if op.kind is not Kind.TEX)
        parts = {op.name: [*op.indices, *(o.name for o in op.operands)] for op in ops}
        members = [name for name, names in parts.items() if wanted.text in names]
        if not members:
            known = {name for names in parts.values() for name in names}
            raise unknown("operand or index", wanted.text, known, context.place(wanted))
        self._for_each(variable, members, items, context)

    def family_from(self, item: Syntax, context: Context) -> None:
        variable, paths, items = item.parts
        by_file: dict[Source, list[str]] = {}
        for op in self.into.ops.values():
            by_file.setdefault(op.place.source, []).append(op.name)
        for path in paths.parts:
            files = [source for source in by_file if is_named(source, str(literal(path)))]
            if not files:
                known = (source.name.removesuffix(".rules") for source in by_file)
                raise unknown("file of operations", str(literal(path)), known, context.place(path))
            self._for_each(variable, [name for source in files for name in by_file[source]], items, context)

    def _for_each(self, variable: Syntax, names: list[str], items: Syntax, context: Context) -> None:
        for name in names:
            self.items(items.parts, replace(context, family={**context.family, variable.text: name}))

    def rule(self, item: Syntax, context: Context) -> None:
        declare_rule(item, context, self.section_name, self.into)

    fact = rule

    def example(self, item: Syntax, context: Context) -> None:
        declare_example(item, context, self.into)

    def operation(self, item: Syntax, context: Context) -> None:
        declare_operation(item, context, self.into)

    def format(self, item: Syntax, context: Context) -> None:
        declare_format(item, context, self.into)

    def place(self, item: Syntax, context: Context) -> None:
        name = context.text(item.parts[0])
        if (earlier := self.into.places.get(name)) and earlier.context.source is context.source:
            message = f"a place named '{name}' already stands at line {earlier.node.line}"
            raise NirsatError(message, context.place(item))
        self.into.places[name] = Placement(name, item, context)

    def helper(self, item: Syntax, context: Context) -> None:
        name_node = item.parts[0].parts[0]
        helpers = self.into.helpers.setdefault(new_name(name_node, context, self.into), [])
        helpers.append(helper_of(item.parts[0], context))

    def parameter(self, item: Syntax, context: Context) -> None:
        name, default, options, where = item.parts
        allowed = tuple(literal(option) for option in options.parts)
        if (allowed or default.kind == "string") and literal(default) not in allowed:
            raise NirsatError(
                "list the parameter's values after 'in', its default among them", context.place(default)
            )
        parameter = Parameter(
            literal(default), allowed, context.doc(item), context.place(item), where.parts, context
        )
        earlier = self.into.parameters.get(self.into.users_key(context.text(name)))
        if not (earlier and _is_shared(earlier, parameter)):
            self.into.parameters[OWN * bool(earlier) + new_name(name, context, self.into)] = parameter


def _is_shared(earlier: Parameter, later: Parameter) -> bool:
    """Two files of the user's may declare the same switch."""
    source = earlier.context.source
    is_alike = (earlier.default, earlier.options, earlier.guards) == (
        later.default,
        later.options,
        later.guards,
    )
    return is_alike and not source.shipped and source is not later.context.source


def _cell(node: Syntax, context: Context) -> int | str:
    return context.family.get(node.text, context.text(node)) if node.kind == "name" else literal(node)

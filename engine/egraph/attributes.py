"""What rules may ask about a function's types, fields and variables and its program, as rows for egglog."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import TypeAlias

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.contents import Contents
from nirsat.engine.ir.types import Struct

Rows: TypeAlias = list[tuple[int, ...]]


def attribute_rows(contents: Contents, asks: Collection[str]) -> dict[str, Rows]:
    """By relation. `asks` has names such as `type.stride`; a column that no rule reads is left 0."""
    relations: dict[str, Rows] = {}
    for name, table in schema.ATTRIBUTE_TABLES.items():
        asked = [
            (k, read) for k, (column, read) in enumerate(table.columns.items()) if f"{name}.{column}" in asks
        ]
        if not asked:
            continue
        rows = relations[table.relation] = []
        for keys, subject in subjects(name, contents):
            row = [0] * len(table.columns)
            for position, attribute in asked:
                value = attribute.read(*subject)
                if attribute.sort == "type":
                    row[position] = contents.types[value]
                elif schema.is_encodable(value):
                    row[position] = schema.encode(value)
                else:
                    break  # without a row, no rule that asks about it applies
            else:
                rows.append((*keys, *row))
    return relations


def subjects(table: str, contents: Contents) -> Iterator[tuple[tuple[int, ...], tuple[object, ...]]]:
    """Each row's keys, and what its attributes are read from."""
    if table == "shader":
        yield (), (contents.program, contents.ops)
    elif table == "var":
        for variable, number in contents.variables.items():
            yield (number,), (contents.program, variable)
    else:
        for type_, number in contents.types.items():
            if table == "type":
                yield (number,), (type_,)
            elif isinstance(type_, Struct):
                for k in range(len(type_.fields)):
                    yield (number, k), (type_, k)

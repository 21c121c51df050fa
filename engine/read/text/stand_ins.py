"""Makes up the structs that two dumps of one shader leave undeclared, from the fields that either uses.

A pass over derefs is right or wrong whatever the layout, so any will do that is the same for both.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nirsat.engine.ir.ops import COPIES
from nirsat.engine.ir.program import Program
from nirsat.engine.ir.types import Array, Struct, without_arrays
from nirsat.engine.read.text.type_names import StandIns, TypePrinter, unnumbered

_FILLER = {"all": "uint"}  # so that a copy of a struct whose fields are never named moves something


class MadeUp(NamedTuple):
    structs: StandIns
    are_alike: bool  # whether each is sure to mean one type in both dumps


def stand_ins_for(a: Program, b: Program) -> MadeUp:
    in_a, in_b = _uses(a), _uses(b)
    made_up: dict[str, dict[str, str]] = {}
    splits_copies, are_alike = _count_copies(a) != _count_copies(b), True
    for name in in_a | in_b:
        # The numbers after a name may differ from dump to dump, so namesakes share all their fields.
        uses = sorted(in_a.get(name, set()) | in_b.get(name, set()))
        fields = {use.field: use.type for use in uses if use.field}
        made_up[name] = fields or _FILLER
        if in_a.get(name) != in_b.get(name):
            are_alike &= all(fields[use.field] == use.type for use in uses if use.field)
            are_alike &= len({use.field for use in uses if use.is_unsized}) < 2
        are_alike &= not (splits_copies and len({use.struct for use in uses}) > 1)
    declared = {unnumbered(struct.name) for x in (a, b) for struct in _structs(x) if not struct.partial}
    are_alike &= all(in_a.get(name) == in_b.get(name) for name in declared)
    return MadeUp(made_up, are_alike)


class _Use(NamedTuple):
    """They sort into an order that a struct's fields may have."""

    is_unsized: bool
    field: str  # empty: the struct as a whole
    type: str
    struct: str


def _uses(program: Program) -> dict[str, set[_Use]]:
    """Of undeclared structs, by their names without numbers."""
    found: dict[str, set[_Use]] = {}
    for struct in filter(lambda struct: struct.partial, _structs(program)):
        uses = found.setdefault(unnumbered(struct.name), set())
        uses.add(_Use(False, "", "", struct.name))
        for field in struct.fields:
            is_unsized = isinstance(field.type, Array) and not field.type.length
            uses.add(_Use(is_unsized, field.name, unnumbered(TypePrinter().text(field.type)), struct.name))
    return found


def _count_copies(program: Program) -> int:
    return sum(instr.op in COPIES for instr in program.instrs())


def _structs(program: Program) -> Iterator[Struct]:
    """Those that derefs point to."""
    types = dict.fromkeys(without_arrays(instr.type) for instr in program.instrs() if instr.type)
    return (type_ for type_ in types if isinstance(type_, Struct))

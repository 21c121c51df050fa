"""How programs are laid out in egglog's tables.

A value is `(nir.OP bits components operands.. indices..)`, a deref `(nir.OP operands.. indices..)` and a
statement `(nir.OP site bits components operands.. indices..)`. `(Result site ..)` is what a site defines.
Each ends with its operation's `open_sizes`, so a pattern has every operand's shape without another join.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nirsat.engine.ir.ops import PURE, Op
from nirsat.engine.ir.program import DEREF, Index
from nirsat.engine.language import vocabulary

_INPUT_STEP = 7  # columns
# The nodes that are no operation: the sorts of their columns, and their own.
BUILT_IN = {
    "Const": (("i64", "i64", "BigInt"), "V"),
    "Result": (("Place", "i64", "i64"), "V"),
    "Skip": (("Place",), "S"),
    "Yield": (("Place", "V"), "S"),
    "Then": (("Place", "S", "S"), "S"),
    "If": (("Place", "V", "S", "S"), "S"),
    # As terms.Loop. Its setup ends with a Carry for each value that it hands on, and its tail with a Next for each.
    "Loop": (("Place", "S", "S", "S"), "S"),
    "Carry": (("Place", "V"), "S"),
    "Next": (("Place", "V"), "S"),
}
CONTROL = tuple(name for name, (_, sort) in BUILT_IN.items() if sort == "S")
_TERMS = {"Site", "Part", *BUILT_IN, "Value", "Deref", "Statement"}
INDEX_BITS = 40  # every index column lies strictly between -2^40 and 2^40
_FIRST_NAME = 1 << (INDEX_BITS - 1)
WIDE_ANALYSES = ("highest", "lowest", "zeros")  # these hold 64-bit patterns, so they are BigInts
DEREF_COLUMNS = ("type", "var", "stride", "is_variable")

# Tables of the nodes whose second operand is a constant. Nearly every iteration makes a constant, and egglog then
# searches anew for each pattern that has one. Most are about these operations, so one search serves them all.
VIEWS = {op: f"with_constant.{op}" for op in ("iadd", "imul", "ishl")}


class AttributeTable(NamedTuple):
    relation: str
    keys: int  # how many columns come before the attributes
    columns: dict[str, vocabulary.Attribute]


ATTRIBUTE_TABLES = {
    "type": AttributeTable("Type", 1, vocabulary.TYPE),
    "field": AttributeTable("Field", 2, vocabulary.FIELD),
    "var": AttributeTable("Variable", 1, vocabulary.VARIABLE),
    "shader": AttributeTable("Shader", 0, vocabulary.SHADER),
}
ATTRIBUTES = [f"{name}.{column}" for name, table in ATTRIBUTE_TABLES.items() for column in table.columns]

_names: dict[int, str] = {}


def encode(index: Index) -> int:
    """A name becomes a number above all real ones, so no user's text ever reaches egglog."""
    if isinstance(index, int):
        return index
    code = _FIRST_NAME + zlib.crc32(index.encode())
    while _names.setdefault(code, index) != index:
        code += 1 << 32
    return code


def decode(code: int) -> Index:
    return _names.get(code, code) if code >= _FIRST_NAME else code


def is_encodable(index: Index) -> bool:
    return isinstance(index, str) or abs(index) < _FIRST_NAME


def sort_of(op: Op) -> str:
    return "D" if op.kind is DEREF else "V" if op.effect is PURE else "S"


def column_sorts(op: Op) -> list[str]:
    head = {"D": [], "V": ["i64", "i64"], "S": ["Place", "i64", "i64"]}[sort_of(op)]
    operands = ["D" if operand.shape.is_deref else "V" for operand in op.operands]
    return [*head, *operands, *["i64"] * (len(op.indices) + len(op.open_sizes))]


def declare_op(op: Op) -> str:
    return f"(constructor nir.{op.name} ({' '.join(column_sorts(op))}) {sort_of(op)})"


def declare_rows(name: str, sorts: Iterable[str]) -> str:
    """An egglog `relation` would give each row a class, and each query would ask whether it is subsumed."""
    return f"(function {name} ({' '.join(sorts)}) Unit :no-merge)"


def add_row(row: str) -> str:
    return f"(set ({row}) ())"


def add_shape(value: str, shape: str) -> str:
    return add_row(f"Shape {value} {shape}")


def add_chain(modes: str, columns: str) -> str:
    """The attributes of the deref `e`."""
    return f"(set (deref.modes e) {modes}) {add_row(f'Chain e {columns}')}"


def declare_spent(op: Op) -> str:
    """The nodes that a `lower` rule has replaced."""
    return declare_rows(f"spent.{op.name}", column_sorts(op))


def padded(columns: int) -> int:
    """Each input relation costs time in every graph, so rows of many lengths share one."""
    return -(-columns // _INPUT_STEP) * _INPUT_STEP


def declare_input(columns: int) -> str:
    return declare_rows(f"In{padded(columns)}", ["i64"] * padded(columns))


def input_columns(op: Op) -> int:
    """A loaded row is the operation's code, the node's number, then its columns."""
    return 2 + len(column_sorts(op)) - (sort_of(op) == "S") + (5 if op.kind is DEREF else 0)


def _input(kind: str, names: Sequence[str]) -> str:
    """The query for the rows of one kind."""
    width = padded(1 + len(names))
    spare = (f"_{k}" for k in range(1 + len(names), width))
    return f"((In{width} {' '.join([str(encode(kind)), *names, *spare])}))"


def loader(op: Op) -> str:
    sort = sort_of(op)
    sorts = column_sorts(op)[sort == "S" :]
    names = [f"c{k}" for k in range(len(sorts))]
    by_number = {"V": "(Value {})", "D": "(Deref {})", "i64": "{}"}
    columns = [by_number[column].format(name) for column, name in zip(sorts, names, strict=True)]
    if sort == "D":
        names += ["modes", *DEREF_COLUMNS]
        actions = add_chain("modes", " ".join(DEREF_COLUMNS))
    elif sort == "S":
        columns.insert(0, "(Site id)")
        actions = ""
    else:
        actions = add_shape("e", "c0 c1")
        if op.commutative:
            swapped = [*columns[:2], columns[3], columns[2], *columns[4:]]
            actions += f" (union e (nir.{op.name} {' '.join(swapped)}))"
    rows = _input(op.name, ["id", *names])
    handle = {"D": "Deref", "S": "Statement", "V": "Value"}[sort]
    return f"{rows} ((let e ({handle} id)) (union e (nir.{op.name} {' '.join(columns)})) {actions})"


PRELUDE = (
    *(f"(sort {sort})" for sort in ("V", "D", "S", "Place")),
    "(constructor Site (i64) Place)",
    "(constructor Part (Place i64 i64) Place)",
    *(f"(constructor {name} ({' '.join(columns)}) {sort})" for name, (columns, sort) in BUILT_IN.items()),
    "(constructor Value (i64) V :unextractable)",
    "(constructor Deref (i64) D :unextractable)",
    "(constructor Statement (i64) S :unextractable)",
    declare_rows("Shape", ["V", "i64", "i64"]),
    declare_rows("Freedoms", ["V", "i64", "i64"]),  # of a loaded float operation, after its number
    declare_rows("Chain", ["D", "i64", "i64", "i64", "i64"]),
    "(function deref.modes (D) i64 :merge (& old new))",
    # A node's class, shape and operands, and the constant's value. They give `is_constant` of the first operand.
    *(f"(function {view} (V i64 i64 V V BigInt) i64 :merge (max old new))" for view in VIEWS.values()),
    declare_input(_INPUT_STEP),
    *(declare_rows(name, ["i64"] * (keys + len(c))) for name, keys, c in ATTRIBUTE_TABLES.values()),
    *(
        f"(function {name} ({'V' if analysis.subject == 'value' else 'D'}) "
        f"{'BigInt' if name in WIDE_ANALYSES else 'i64'} :merge ({analysis.merge} old new))"
        for name, analysis in vocabulary.ANALYSES.items()
    ),
)

# The rows that are no operation, by kind: their columns, and what loading one does.
_OTHER_INPUTS = {
    "<constant>": (
        "id w n high low",
        "(let e (Value id)) (union e (Const w n (| (<< (bigint high) 32) (bigint low)))) "
        + add_shape("e", "w n"),
    ),
    "<leaf>": ("id w n", "(let e (Value id)) (union e (Result (Site id) w n)) " + add_shape("e", "w n")),
    "<freedoms>": ("id mask", add_row("Freedoms (Value id) id mask")),
    "<uses>": ("id count", "(set (use_count (Value id)) count)"),
    "<seed>": ("id modes", "(set (points_to (Value id)) modes)"),
}
LOADERS = {kind: f"{_input(kind, names.split())} ({does})" for kind, (names, does) in _OTHER_INPUTS.items()}


def is_term(table: str) -> bool:
    """Whether a snapshot reads the table."""
    return table.startswith(("nir.", "spent.")) or table in _TERMS


def is_note(table: str) -> bool:
    """Inputs, attributes and analyses, which only rules read."""
    return not is_term(table)

"""Reads the declaration of an operation, and the shapes in it."""

from __future__ import annotations

import re
from functools import lru_cache, partial

from nirsat.engine.ir.ops import COUNTS, WIDTHS, Effect, Op, Operand, Signature
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.declarations import (
    Context,
    Declarations,
    Helper,
)
from nirsat.engine.language.new_names import new_name
from nirsat.engine.language.syntax import Syntax, literal
from nirsat.engine.support.errors import NirsatError

# What NIR text and the graph have beside the operations of the table.
_RESERVED: tuple[str, ...] = ("load_const", "undefined", "phi", "swizzle")
_RESERVED += ("Const", "Result", "Skip", "Yield", "Then", "If", "Loop", "Carry", "Next")


def declare_operation(item: Syntax, context: Context, into: Declarations) -> None:
    keyword, names, operand_list, result, index_list, trait_list, meaning = item.parts
    kind = Kind(keyword.text)
    commutative = any(trait.text == "commutative" for trait in trait_list.parts)
    effect = _effect(kind, trait_list, context)
    if kind is not Kind.DEREF and effect is not Effect.WRITES and not result.present:
        raise NirsatError("an operation that writes nothing needs a result: -> SHAPE", context.place(item))
    count = "N" if kind is Kind.ALU else 1
    operands = tuple(
        Operand(operand.parts[0].text or f"src{k}", signature(operand.parts[1], context, count))
        for k, operand in enumerate(operand_list.parts)
    )
    if commutative and effect is not Effect.PURE:
        raise NirsatError("only a pure operation can be commutative", context.place(trait_list))
    if commutative and (len(operands) < 2 or operands[0].shape != operands[1].shape):
        raise NirsatError("commutative needs two operands of one shape", context.place(trait_list))
    declared = (index.parts for index in index_list.parts)
    indices = {index.text: literal(default) if default.present else 0 for index, default in declared}
    if len({*indices, *(o.name for o in operands)}) < len(index_list.parts) + len(operands):
        raise NirsatError("two operands or indices have the same name", context.place(item))
    shape = signature(result, context, count) if result.present else None
    optional = {operand.name: operand.shape for operand in operands if kind is Kind.TEX}
    operands = tuple(map(_any_value, operands)) if optional else operands
    if kind is Kind.TEX and meaning.present:
        raise NirsatError("a texture operation cannot have a meaning", context.place(meaning))
    doc, summarise = context.doc(item), partial(into.summarise, into)
    for name_node in names.parts:
        name, place = new_name(name_node, context, into), context.place(name_node)
        if name in _RESERVED or (name.startswith("deref_") and kind is Kind.ALU):
            raise NirsatError(f"the name '{name}' is reserved; give the operation another", place)
        into.ops[name] = Op(
            name, kind, operands, shape, indices, effect, commutative,
            meaning.present, doc, place, summarise, optional,
        )  # fmt: skip
        if meaning.present:
            into.meanings[name] = Helper(tuple(o.name for o in operands), meaning, context)


def _any_value(operand: Operand) -> Operand:
    """A texture operation's operand may be absent, so no other's shape says anything of its own."""
    is_scalar = operand.shape.is_deref or operand.shape.components == 1
    return Operand(
        operand.name, Signature(f"{operand.name}.bits", 1 if is_scalar else f"{operand.name}.count")
    )


def _effect(kind: Kind, traits: Syntax, context: Context) -> Effect:
    effects = [Effect(trait.text) for trait in traits.parts if trait.text != "commutative"]
    if len(effects) > (1 if kind is Kind.INTRINSIC else 0):
        raise NirsatError("only an intrinsic states an effect, and only one", context.place(traits))
    if effects:
        return effects[0]
    return {Kind.INTRINSIC: Effect.WRITES, Kind.TEX: Effect.READS}.get(kind, Effect.PURE)


def signature(node: Syntax, context: Context, default_count: int | str) -> Signature:
    text = context.text(node)
    if found := _signature_in(text, default_count):
        return found
    raise NirsatError(f"'{text}' is not a shape; write one like 32, 32x2, IxN or deref", context.place(node))


@lru_cache(maxsize=256)
def _signature_in(text: str, default_count: int | str) -> Signature | None:
    if text == "deref":
        return Signature("D", "D", is_deref=True)
    match = re.fullmatch(r"(f?)([0-9]{1,2}|[A-Z])(?:x([0-9]{1,2}|[A-Z]))?", text)
    if match:
        bits, count = (
            int(part) if part.isdigit() else part for part in (match[2], match[3] or str(default_count))
        )
        if (isinstance(bits, str) or bits in WIDTHS) and (isinstance(count, str) or count in COUNTS):
            return Signature(bits, count, is_float=bool(match[1]) or bits in ("F", "G"))
    return None

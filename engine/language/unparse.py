"""Syntax back as text, on one line, with the variables of its families filled in."""

from __future__ import annotations

from nirsat.engine.language.declarations import Context
from nirsat.engine.language.syntax import Syntax

_LEVELS = ("||", "&&", "== != < <= > >=", "|", "^", "&", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS, 2) for op in ops.split()}
_PREFIX, _POSTFIX = 20, 21
_FORMS = {
    "constant": "#{0}",
    "constants": "#[{0}]",
    "rest": "...",
    "named": "{0}={1}",
    "range": "{0}..{1}",
    "gap": "..",
    "assignment": "{0} = {1}",
    "let": "let {0} = {1}",
    "loop": "for {0} in {1}{2} {3}",
    "carried": " with {0} = {1}",
    "each": "for each {0} of {1} {2}",
    "retry": "retry {0} from {1} {2}",
    "comprehension": "[for {0} in {1}: {2}]",
}


def unparse(node: Syntax, context: Context, tightness: int = 0) -> str:
    """`tightness` is that of the operator around it, which decides on parentheses."""

    def part(position: int, level: int = 0) -> str:
        return unparse(node.parts[position], context, level)

    def joined(separator: str) -> str:
        return separator.join(unparse(part, context) for part in node.parts if part.present)

    level = _POSTFIX
    match node.kind:
        case "name":
            text = str(context.family.get(node.text, context.text(node)))
        case "binary":
            level = _PRECEDENCE[node.parts[1].text]
            # Few readers know how bit operations rank, so whatever mixes with one gets parentheses.
            is_mixed = [level > _PRECEDENCE["&&"] and _mixes(node, side) for side in node.parts[::2]]
            left, right = (
                part(0, _PREFIX if is_mixed[0] else level),
                part(2, _PREFIX if is_mixed[1] else level + 1),
            )
            text = f"{left} {node.parts[1].text} {right}"
        case "prefix":
            level, text = _PREFIX, node.parts[0].text + part(1, _PREFIX)
        case "annotated":
            level, text = 0, f"{part(0, 1)}: {part(1, _POSTFIX)}"
        case "alias":
            level, text = 0, f"{part(0)} @ {part(1)}"
        case "conditional":
            level, text = 1, f"if {part(0)} {part(1)}" + (f" else {part(2)}" if node.parts[2].present else "")
        case "call":
            text = f"{part(0, _POSTFIX)}({part(1)})"
        case "attribute":
            text = f"{part(0, _POSTFIX)}.{context.text(node.parts[1])}"
        case "component":
            text = f"{part(0, _POSTFIX)}[{part(1)}]"
        case "arguments":
            text = joined(", ")
        case "bundle":
            text = f"({joined(', ')})"
        case "vector":
            text = f"[{joined(', ')}]"
        case "block":
            text = f"{{ {joined('; ')} }}".replace("{  }", "{}")
        case kind if kind in _FORMS:
            text = _FORMS[kind].format(*map(part, range(len(node.parts))))
        case _:
            text = node.text
    return f"({text})" if level < tightness else text


def _mixes(node: Syntax, side: Syntax) -> bool:
    operators = {part.parts[1].text for part in (node, side) if part.kind == "binary"}
    return len(operators) == 2 and bool(operators & {"|", "^", "&", "<<", ">>"})

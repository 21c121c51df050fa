"""The nodes of a graph, written as a rule would write them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.wording import constant_text, number_text
from nirsat.engine.ir.ops import GROUP_OPS, MATCHED_IFS
from nirsat.engine.ir.program import Index
from nirsat.engine.read.text.type_names import TypePrinter

_DEPTH = 3  # of operands that have no name
_SPELT_OUT_DEPTH = 12
_LONGEST = 240  # characters of one operand


class Notation:
    """Writes terms of one graph. `through` are nodes to spell out wherever their class occurs; other
    classes go by their name in the source, or failing that by their extracted node."""

    def __init__(self, graph: Graph, through: Iterable[ENode] = ()) -> None:
        self.graph = graph
        self.through = {node.eclass: node for node in through}

    def node(self, node: ENode, depth: int = _DEPTH, above: tuple[int, ...] = ()) -> str:
        if node.op == "Result" and node.eclass not in self.graph.names:
            return self.result(node)
        above = (*above, node.eclass)
        if node.op in GROUP_OPS:
            return self._group(node, depth, above)
        return self.applied(node, [self.value(child, depth, above) for child in self.operands(node)])

    def _group(self, group: ENode, depth: int, above: tuple[int, ...]) -> str:
        parts = []
        for turn, statement in enumerate(self.graph.statements_of(group)):
            parts += [self.node(statement, depth, above), *[".."] * (group.indices[0] >> turn & 1)]
        return f"{{ {'; '.join(parts)} }}"

    def operands(self, node: ENode) -> list[int]:
        children = list(node.children)
        if node.commutative:
            children[:2] = sorted(children[:2], key=self._operand_order)
        return children

    def value(self, eclass: int, depth: int = _DEPTH, above: tuple[int, ...] = ()) -> str:
        graph = self.graph
        if eclass in self.through and eclass not in above and len(above) < _SPELT_OUT_DEPTH:
            text = self.node(self.through[eclass], depth, above)
        elif constant := self.constant(eclass):
            text = self.applied(constant, [])
        elif eclass in graph.names:
            text = graph.names[eclass]
        elif depth <= 0 and graph.chosen(eclass).op not in ("lane", "as_operand"):
            text = "..."
        else:
            text = Notation(graph).node(graph.chosen(eclass), depth - 1)
        return text if len(text) <= _LONGEST else text[:_LONGEST] + "..."

    def applied(self, node: ENode, operands: Sequence[str]) -> str:
        match node.op, operands:
            case "Const", _:
                return constant_text(node.indices[0], node.bits)
            case "Result", _:
                return self.graph.names.get(node.eclass, "result")
            case "Skip", _:
                return "{}"
            case "Yield" | "relaxed_float", [value_text]:
                return value_text
            case "Then", _:
                return "; ".join(operand for operand in operands if operand != "{}")
            case "If", [condition, then, "{}"]:
                return f"if {condition} {{ {then} }}"
            case "If", [condition, then, otherwise]:
                return f"if {condition} {{ {then} }} else {{ {otherwise} }}"
            case "as_operand", [deref]:
                return deref
            case "Loop", [setup, head, tail]:
                trip = "; ".join(part for part in (f"leave if {{ {head} }}", tail) if part != "{}")
                return f"{setup}; loop {{ {trip} }}".removeprefix("{}; ")
            case "Carry" | "Next", [value_text]:
                return f"{node.op.lower()} {value_text}"
            case name, [condition, then, otherwise] if name in MATCHED_IFS:
                arms = zip((then, otherwise), node.indices, strict=False)
                then, otherwise = (f"{{ {text} }}" if runs or node.bits else "{}" for text, runs in arms)
                return f"if {condition} {then} else {otherwise}".removesuffix(" else {}")
            case "statement_result", [value_text]:
                return f"result {node.indices[0]} = {value_text}"
            case "lane", [vector]:
                lane = node.indices[0]
                return f"{vector}.{'xyzw'[lane]}" if lane < 4 else f"{vector}[{lane}]"
        if node.op == f"vec{len(operands)}":
            return f"[{', '.join(operands)}]"
        op = self.graph.ops[node.op]
        if op.optional:
            given = zip(op.optional, operands, node.children, strict=True)
            operands = [f"{name}={text}" for name, text, eclass in given if not self.graph.is_absent(eclass)]
        shown = [
            f"{name}={self.index(name, value)}"
            for name, value in node.named_indices(op).items()
            if (value != op.indices[name] and not name.startswith(("align_", "range")))
            or name in ("var", "field")
        ]
        return f"{node.op}({', '.join([*operands, *shown])})"

    def index(self, name: str, value: Index) -> str:
        contents = self.graph.loaded.contents
        if name == "type":
            return TypePrinter().text(list(contents.types)[int(value)])
        if name == "var":
            return list(contents.variables)[int(value)].name if int(value) >= 0 else "none"
        return number_text(value, name)

    def constant(self, eclass: int) -> ENode | None:
        return next((node for node in self.graph.members[eclass] if node.op == "Const"), None)

    def _operand_order(self, eclass: int) -> tuple[bool, bool, int]:
        return bool(self.constant(eclass)), eclass not in self.through, self.graph.choice.rank.get(eclass, 0)

    def result(self, node: ENode) -> str:
        """A Result, by the operation that gives it."""
        snapshot, site = self.graph.snapshot, node.site
        if site in snapshot.sites:
            return f"<{self.graph.loaded.instrs[snapshot.sites[site]].op}>"
        first = next(other for other in self.graph.origins if other.site == site and other.op != "Result")
        return f"<{first.op.lower()}>"

"""`--emit svg`: the classes below one value, with the extracted nodes marked.

Each class is a box with a row for each node, and stands in a column to the right of its users.
"""

from __future__ import annotations

from typing import NamedTuple
from xml.etree import ElementTree

from nirsat.engine.egraph.snapshot import ENode
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.history import History
from nirsat.engine.explain.notation import Notation
from nirsat.engine.ir.closure import leaves_first
from nirsat.engine.ir.ops import GROUP_OPS
from nirsat.engine.support.errors import NirsatError, unknown

MAX_CLASSES = 48
MAX_ROWS = 10  # of one class
_LONGEST = 72  # characters of a row
# In pixels.
_CHARACTER = 7.3
_ROW = 20
_BASELINE = 14  # below the top of a row
_PAD = 8
_GAP = 64  # between columns
_STYLE = """
.egraph text { font: 12px monospace; fill: #1c1c1c }
.egraph .class { fill: #f6f6f6; stroke: #8a8a8a }
.egraph .name, .egraph .rule { fill: #5c5c5c }
.egraph .extracted { fill: #bfe6c3; stroke: #1e7a2c }
.egraph text.chosen { font-weight: bold }
.egraph path { fill: none; stroke: #b4b4b4 }
.egraph path.used { stroke: #1e7a2c; stroke-width: 1.6 }
"""


class _Box(NamedTuple):
    x: float
    y: float
    width: float


def draw(history: History, at: str | None = None, round_name: str | None = None) -> str:
    """`at` is a value's name in the source, or a line number. By default it is the last statement, and the
    round is the last one in which a rule fired on what is shown."""
    if not history.graphs and isinstance(history.outcome, NirsatError):
        raise history.outcome
    graphs = [graph for graph in history.graphs if round_name in (None, graph.round.name)]
    if round_name is None:  # the graph of some groups shows little of a program
        graphs = [graph for graph in graphs if GROUP_OPS.isdisjoint(graph.loaded.used)] or graphs
    if not graphs:
        raise unknown("round", round_name or "", [graph.round.name for graph in history.graphs])
    pictures = [_Picture(graph, roots) for graph in graphs if (roots := _roots(graph, at, history))]
    if not pictures:
        if at is None:
            raise NirsatError("the program has nothing to draw")
        if at.isdecimal():
            raise NirsatError(f"line {at} has no value or statement")
        raise unknown("value", at, {name for graph in graphs for name in graph.names.values()})
    picture = max(reversed(pictures), key=lambda picture: picture.has_choices)
    return picture.svg(f"{history.source.source.name}, round {picture.graph.round.name}")


def _roots(graph: Graph, at: str | None, history: History) -> list[int]:
    statements = dict(sorted(graph.snapshot.statements.items()))
    origins = {eclass: history.origin(graph.loaded.instrs[number]) for number, eclass in statements.items()}
    if at is None:
        with_operands = [eclass for eclass in statements.values() if graph.members[eclass][0].children]
        return (with_operands or graph.recording.roots)[-1:]
    found = [eclass for eclass, origin in origins.items() if at in (origin.name, str(origin.line))]
    loaded = ((node, origin) for node, origin in graph.origins.items() if node not in graph.makers)
    values = [node.eclass for node, origin in loaded if at in (origin.name, str(origin.line))]
    return found or list(dict.fromkeys(values))


class _Picture:
    def __init__(self, graph: Graph, roots: list[int]) -> None:
        self.graph, self.notation = graph, Notation(graph)
        self.rows: dict[int, list[ENode]] = {}
        pending = list(roots)
        for eclass in pending:
            if eclass not in self.rows and len(self.rows) < MAX_CLASSES:
                self.rows[eclass] = nodes = self._shown(eclass)
                pending += [c for node in nodes for c in node.children if not self.notation.constant(c)]
        self.numbers = {eclass: number for number, eclass in enumerate(self.rows)}
        self.has_choices = any(len(nodes) > 1 for nodes in self.rows.values())
        self.columns = self._columns(roots)

    def _shown(self, eclass: int) -> list[ENode]:
        def order(node: ENode) -> tuple[bool, int, str]:
            return (
                node is not self.graph.chosen(eclass),
                len(self.graph.origins[node].rules),
                self.notation.node(node),
            )

        return sorted(self.graph.members[eclass], key=order)[:MAX_ROWS]

    def _below(self, eclass: int) -> list[int]:
        return [child for node in self.rows[eclass] for child in node.children if child in self.rows]

    def _columns(self, roots: list[int]) -> list[list[int]]:
        """Longest paths, leaving out the edges that close a cycle."""
        finished = leaves_first((root for root in roots if root in self.rows), self._below)
        depth = dict.fromkeys(self.rows, 0)
        for position, eclass in reversed(list(enumerate(finished))):
            for child in set(self._below(eclass)) & set(finished[:position]):
                depth[child] = max(depth[child], depth[eclass] + 1)
        return [
            [eclass for eclass in self.rows if depth[eclass] == k] for k in range(max(depth.values()) + 1)
        ]

    def _label(self, eclass: int) -> str:
        if constant := self.notation.constant(eclass):
            return self.notation.applied(constant, [])
        return self.graph.names.get(eclass) or (
            f"c{self.numbers[eclass]}" if eclass in self.numbers else "..."
        )

    def _heading(self, eclass: int) -> str:
        members, heading = self.graph.members[eclass], self._label(eclass)
        if members[0].bits:
            heading += f": {members[0].bits}x{members[0].components}"
        if line := self.graph.origins[members[0]].line:
            heading += f"  line {line}"
        if hidden := len(members) - len(self.rows[eclass]):
            heading += f"  ({hidden} more nodes)"
        return heading

    def _row(self, node: ENode) -> tuple[str, str]:
        """The node as text, and the rule that made it."""
        labels = [self._label(child) for child in self.notation.operands(node)]
        text = self.notation.result(node) if node.op == "Result" else self.notation.applied(node, labels)
        if len(text) > _LONGEST:
            text = text[: _LONGEST - 3] + "..."
        maker = self.graph.makers.get(node)
        return text, maker.rule.name if maker else ""

    def _layout(self) -> tuple[dict[int, _Box], float, float]:
        """Each class's box, and the width and height of them all."""
        boxes = {}
        x = height = float(_PAD)
        for column in self.columns:
            texts = [self._heading(eclass) for eclass in column]
            texts += ["   ".join(self._row(node)) for eclass in column for node in self.rows[eclass]]
            width, y = round(max(map(len, texts)) * _CHARACTER) + 2 * _PAD, 2.0 * _ROW
            for eclass in column:
                boxes[eclass] = _Box(x, y, width)
                y += (len(self.rows[eclass]) + 2) * _ROW
            x, height = x + width + _GAP, max(height, y)
        return boxes, x, height

    def svg(self, title: str) -> str:
        caption = f"{title}. Green nodes were extracted; on the right is the rule that made a node."
        boxes, width, height = self._layout()
        width = max(width, len(caption) * _CHARACTER + 2 * _PAD)
        root = ElementTree.Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "class": "egraph"})
        root.attrib |= {
            "viewBox": f"0 0 {width:.0f} {height:.0f}",
            "width": f"{width:.0f}",
            "height": f"{height:.0f}",
        }
        _add(root, "style", text=_STYLE)
        _add(root, "rect", width="100%", height="100%", fill="white")
        _add(root, "text", x=_PAD, y=_ROW, text=caption)
        for eclass in self.rows:
            self._edges(root, eclass, boxes)
        for eclass in self.rows:
            self._box(_add(root, "g"), eclass, *boxes[eclass])
        ElementTree.indent(root)
        return ElementTree.tostring(root, encoding="unicode") + "\n"

    def _edges(self, root: ElementTree.Element, eclass: int, boxes: dict[int, _Box]) -> None:
        x, y, width = boxes[eclass]
        for row, node in enumerate(self.rows[eclass], 1):
            for child in dict.fromkeys(child for child in node.children if child in boxes):
                x1, y1 = x + width, y + (row + 0.5) * _ROW
                x2, y2 = boxes[child].x, boxes[child].y + _ROW / 2
                curve = f"M{x1:g} {y1:g}C{x1 + _GAP / 2:g} {y1:g} {x2 - _GAP / 2:g} {y2:g} {x2:g} {y2:g}"
                _add(root, "path", "used" if self.graph.live.get(eclass) is node else "", d=curve)

    def _box(self, group: ElementTree.Element, eclass: int, x: float, y: float, width: float) -> None:
        _add(group, "rect", "class", x=x, y=y, width=width, height=(len(self.rows[eclass]) + 1) * _ROW, rx=4)
        _add(group, "text", "name", x=x + _PAD, y=y + _BASELINE, text=self._heading(eclass))
        for row, node in enumerate(self.rows[eclass], 1):
            text, rule = self._row(node)
            top, is_live = y + row * _ROW, self.graph.live.get(eclass) is node
            if is_live:
                _add(group, "rect", "extracted", x=x + 2, y=top, width=width - 4, height=_ROW - 2, rx=3)
            _add(group, "text", "chosen" if is_live else "", x=x + _PAD, y=top + _BASELINE, text=text)
            if rule:
                label = _add(group, "text", "rule", x=x + width - _PAD, y=top + _BASELINE, text=rule)
                label.set("text-anchor", "end")


def _add(
    parent: ElementTree.Element, tag: str, style: str = "", **attributes: str | float
) -> ElementTree.Element:
    text = str(attributes.pop("text", ""))
    values = {name: value if isinstance(value, str) else f"{value:g}" for name, value in attributes.items()}
    element = ElementTree.SubElement(parent, tag, {"class": style, **values} if style else values)
    element.text = "".join(c if c.isprintable() or c == "\n" else " " for c in text) or None
    return element

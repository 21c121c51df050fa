"""The values of one input's runs, as expressions in the numbers that the input is made of.

Equal expressions are one node, also across two programs, so what only one of them computes stands out.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeAlias

from nirsat.engine.interpreter.alu import Scalar, lanewise
from nirsat.engine.ir.integers import mask

_DEEPEST = 200  # a longer chain starts again from a constant
_COMMUTING = frozenset(
    ["iadd", "imul", "iand", "ior", "ixor", "ieq", "ine", "umin", "umax", "imin", "imax", "fadd", "fmul", "feq", "fneu"]
)  # fmt: skip
TESTS = frozenset(["ieq", "ine", "ilt", "ige", "ult", "uge", "feq", "fneu", "flt", "fge"])


@dataclass(eq=False, slots=True)
class Node:
    """An operation on one lane. A leaf has no operands."""

    number: int
    op: str
    function: Scalar
    args: tuple[Term, ...]
    value: int
    bits: int  # of its first operand
    width: int  # of its result
    leaves: int  # a bit for each leaf that it depends on
    depth: int = 0
    sides: int = 0  # a bit for each program that computes it
    is_seen: bool = False  # whether it is stored, or decides a branch
    users: list[Node] = field(default_factory=list, repr=False)


@dataclass(eq=False, slots=True)
class Leaf(Node):
    key: Hashable = None  # of the cell or the dial that holds it
    low: int = 0
    high: int = 0
    is_float: bool = False


Term: TypeAlias = Node | int


def value_of(term: Term) -> int:
    return term.value if isinstance(term, Node) else term


class Expressions:
    def __init__(self) -> None:
        self.leaves: dict[Hashable, Leaf] = {}
        self.addressing = 0  # the leaves that an address depends on
        self._nodes: dict[tuple[object, ...], Node] = {}

    def __len__(self) -> int:
        return len(self._nodes) + len(self.leaves)

    def leaf(
        self, key: Hashable, value: int, width: int, bounds: range | None = None, is_float: bool = False
    ) -> Leaf:
        if key not in self.leaves:
            leaf = Leaf(len(self), "leaf", int, (), value, width, width, 1 << len(self.leaves))
            leaf.key, leaf.is_float = key, is_float
            leaf.low, leaf.high = (bounds.start, bounds.stop - 1) if bounds else (0, mask(width))
            self.leaves[key] = leaf
        return self.leaves[key]

    def node(
        self, op: str, function: Scalar, args: tuple[Term, ...], value: int, bits: int, width: int
    ) -> Term:
        """A constant, if no operand depends on a leaf."""
        if op in _COMMUTING:
            x, y = args
            if type(x) is int or (isinstance(x, Node) and isinstance(y, Node) and x.number > y.number):
                args = y, x
        key = op, bits, width, *args
        if known := self._nodes.get(key):
            return known
        leaves = depth = 0
        for arg in args:
            if isinstance(arg, Node):
                leaves |= arg.leaves
                depth = max(depth, arg.depth)
        if not leaves or depth >= _DEEPEST:
            return value
        node = self._nodes[key] = Node(len(self), op, function, args, value, bits, width, leaves, depth + 1)
        for arg in args:
            if isinstance(arg, Node):
                arg.users.append(node)
        return node

    def apply(self, op: str, bits: int, *args: Term, width: int = 0) -> Term:
        """An operation of the interpreter, on operands of `bits`."""
        function = lanewise(op, bits)
        value = function(*map(value_of, args))
        return self.node(op, function, args, value, bits, 1 if op in TESTS else width or bits)

    def resized(self, term: Term, bits: int, width: int) -> Term:
        if width == 1 != bits:
            return self.apply("ine", bits, term, 0)
        return term if bits == width else self.apply(f"u2u{width}", bits, term, width=width)

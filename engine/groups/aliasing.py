"""The alias analysis: whether two statements may change places."""

from __future__ import annotations

import functools
from typing import NamedTuple

from nirsat.engine.groups.spans import Span, Spans
from nirsat.engine.ir import flags
from nirsat.engine.ir.interface import footprint
from nirsat.engine.ir.ops import READS, WRITES
from nirsat.engine.ir.program import CONST, Instr, Program, Variable
from nirsat.engine.language.library import Library
from nirsat.engine.passes.effects import effect_of, summary_of

# Each of these may be another view of the same bytes.
_ONE_MEMORY = (flags.SSBO | flags.GLOBAL | flags.UBO | flags.CONSTANT | flags.IMAGE, flags.TEMP)
_OWN_BYTES = flags.GENERIC | flags.TASK_PAYLOAD  # a variable here is an object, and no view of one
_TOWARDS_A_DESCRIPTOR = ("u2u64", "pack_64_2x32", "swizzle", "load_vulkan_descriptor")
_RESTRICT = flags.ACCESS["restrict"]


class _Conduct(NamedTuple):
    is_wall: bool  # nothing passes it: a barrier, a jump, a discard, an unknown operation
    has_memory: bool  # it touches memory that can change
    writes: bool
    is_watched: bool  # it is volatile, coherent or atomic
    is_restricted: bool


class Aliasing:
    def __init__(self, program: Program, library: Library) -> None:
        self.program, self.ops = program, library.ops
        self.spans = Spans(program, library)
        self._conduct = functools.cache(self._conduct_of)

    def interference(self, moved: Instr, passed: Instr) -> str:
        """Why the one cannot move past the other. Empty if it can."""
        a, b = self._conduct(moved), self._conduct(passed)
        if a.is_wall or b.is_wall:
            return f"nothing moves past {passed.op if b.is_wall else moved.op}"
        if not (a.has_memory and b.has_memory):
            return ""
        if a.is_watched or b.is_watched:
            return "a volatile, coherent or atomic access keeps its place"
        if not (a.writes or b.writes):
            return ""
        pairs = ((x, y) for x in self.spans.of(moved) for y in self.spans.of(passed) if x.writes or y.writes)
        is_promised = a.is_restricted and b.is_restricted
        return "they may touch the same bytes" * any(self._may_overlap(x, y, is_promised) for x, y in pairs)

    def _conduct_of(self, instr: Instr) -> _Conduct:
        summary = summary_of(instr, self.ops)
        own = instr.number("access") | instr.number("src_access") | instr.number("dst_access")
        is_watched = (own | summary.flags) & flags.WATCHED or any(x.is_atomic for x in summary.touches)
        return _Conduct(
            is_wall=summary.may_end or summary.acts,
            has_memory=bool(summary.touches) and effect_of(instr, self.ops) in (READS, WRITES),
            writes=summary.writes,
            is_watched=bool(is_watched),
            is_restricted=bool(instr.number("access") & _RESTRICT),
        )

    def _may_overlap(self, a: Span, b: Span, is_promised: bool) -> bool:
        if not (a.modes & b.modes or any(a.modes & memory and b.modes & memory for memory in _ONE_MEMORY)):
            return False
        if relation := a.relation(b):
            return relation == "overlap"
        if a.base and b.base and a.base.var and b.base.var:
            return not self._are_apart(a.base.var, b.base.var)
        ours, theirs = _binding(a), _binding(b)
        if not (ours and theirs) or ours == theirs:
            return True
        return not (is_promised or (self._is_restricted(ours) and self._is_restricted(theirs)))

    def _are_apart(self, a: Variable, b: Variable) -> bool:
        modes = a.mode | b.mode
        is_overlaid = modes == flags.SHARED and self.program.header.shared_memory_explicit_layout
        if a is b or modes & ~_OWN_BYTES or is_overlaid:
            return False
        if a.driver_location is None or b.driver_location is None:
            return True
        distance = b.driver_location - a.driver_location
        return distance >= footprint(a.type) > 0 or -distance >= footprint(b.type) > 0

    def _is_restricted(self, binding: tuple[int, int]) -> bool:
        """Mesa's text has no sets, so there each buffer with this number counts."""
        buffers = (each for each in self.program.variables if each.mode in (flags.SSBO, flags.UBO))
        views = [x for x in buffers if (x.descriptor or (binding[0], x.binding)) == binding]
        return bool(views) and all(view.access & _RESTRICT for view in views)


def _binding(span: Span) -> tuple[int, int] | None:
    """The set and binding of the one descriptor that its buffer or its address comes from."""
    values = [span.base]
    if span.start and span.base and span.base.kind is CONST and span.modes == flags.GLOBAL:
        values = [term for term, factor in span.start.terms if factor == 1]
    found = set()
    for value in filter(None, values):
        while value.op in _TOWARDS_A_DESCRIPTOR:
            value = value.srcs[0]
        if value.op == "vulkan_resource_index":
            found.add((value.number("desc_set"), value.number("binding")))
    return found.pop() if len(found) == 1 else None

"""Runs draws through a whole pipeline.

All invocations of a stage run before any of the next, on memory that outlasts them. So a stride that two
stages disagree on, or slots that overlap, change what the last stage sees.
"""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from nirsat.engine.cases.case import ARBITRARY
from nirsat.engine.check.handover import MAX_LANES, is_discarded
from nirsat.engine.check.report import Report
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.memory import Object, Pages
from nirsat.engine.interpreter.placed import MAX_PATCH_VERTICES
from nirsat.engine.interpreter.stage_io import CELL, SLOT, VERTEX
from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.slots import INNER_LEVELS, LEVEL_COUNTS, OUTER_LEVELS, QUADS
from nirsat.engine.link.interfaces import domain_of
from nirsat.engine.link.stage import CommonMemory, Mismatch, Slots, Stage, Unsure, gathered
from nirsat.engine.target.description import Target

_LEAST_DRAWS = 4
_RUNS_PER_INPUT = 3  # a check ends early once this many invocations have run for each input asked for
_PATIENCE = 4  # times as many run while nothing has been compared
_PRIMITIVES = 8  # of a draw
_WAVE = 64
_NEIGHBOURS = 4  # the lanes that run in each of two waves


_Vertices = dict[int, Slots]  # by lane


class _Draw:
    def __init__(self, stages: Sequence[Stage], random: Random, report: Report, equal_patches: bool) -> None:
        self.stages = {stage.source.stage: stage for stage in stages}
        self.last, self.random, self.report = stages[-1], random, report
        self.memory, self.equal_patches = CommonMemory(), equal_patches
        self.domain = domain_of([stage.source for stage in stages]) or QUADS
        self.system: dict[str, Lanes] = {
            "driver_choice": (random.randrange(8),),
            "tess_domain": (self.domain,),
        }

    def run(self) -> None:
        vertices = self._tessellated() if "TESS_CTRL" in self.stages else self._vertices(self._scattered())
        if "GEOMETRY" in self.stages and vertices:
            for primitive in range(_PRIMITIVES):
                self._primitive(primitive, vertices)

    def _run(
        self, stage: str, who: str, given: Slots | None, absent: frozenset[int], **system: int | Lanes
    ) -> Slots | None:
        stated = {name: (value,) if isinstance(value, int) else value for name, value in system.items()}
        is_last = self.stages[stage] is self.last
        if is_last:  # counted first, since a mismatch leaves by an exception
            self.report.inputs += 1
            self.report.defined += 1
        outputs = self.stages[stage].run(
            who, self.system | stated, given, absent, self.memory, self.random, is_last=is_last
        )
        if is_last and outputs is None:
            self.report.defined -= 1
        return outputs

    def _scattered(self) -> list[int]:
        """Lanes with neighbours in their own wave and in the next, since those are where overlaps show."""
        first = self.random.randrange(MAX_LANES - _WAVE - _NEIGHBOURS)
        lanes = [first + wave + step for wave in (0, _WAVE) for step in range(_NEIGHBOURS)]
        self.random.shuffle(lanes)
        return lanes

    def _vertices(self, lanes: Sequence[int]) -> _Vertices:
        ran = {
            lane: self._run("VERTEX", f"the vertex in lane {lane}", None, frozenset(), first_lane=lane)
            for lane in lanes
        }
        return {lane: outputs for lane, outputs in ran.items() if outputs}

    def _is_placed(self, stage: str) -> bool:
        """Whether its lowering takes its inputs from memory, so that no slots are passed to it."""
        return any(place.mode == SHADER_IN for place in self.stages[stage].library.places(stage))

    def _primitive(self, number: int, vertices: _Vertices) -> None:
        count = self.stages["GEOMETRY"].source.header.vertices_in
        lanes = self.random.sample(list(vertices) * count, count)
        given = Slots(
            gathered([vertices[lane].plain for lane in lanes]),
            {} if self._is_placed("GEOMETRY") else gathered([vertices[lane].lowered for lane in lanes]),
        )
        who = f"the geometry shader for primitive {number}, whose vertices are in lanes {lanes}"
        self._run("GEOMETRY", who, given, _vertices_from(count), vertex_lanes=tuple(lanes))

    def _tessellated(self) -> _Vertices:
        control, random = self.stages["TESS_CTRL"], self.random
        size = control.source.header.tcs_vertices_out
        sizes = (size, min(size + 1, MAX_PATCH_VERTICES), random.randint(1, 8), MAX_PATCH_VERTICES)
        size_in = size if self.equal_patches else random.choice(sizes)
        count = random.randint(2, 3 if size_in > 8 else 5)
        self.system["patch_count"] = (count,)
        vertices = self._vertices(range(count * size_in))
        patches = {patch: self._patch(patch, vertices, size_in, size) for patch in range(count)}
        self.memory.end_workgroup()
        return self._evaluated(patches, size)

    def _evaluated(self, patches: dict[int, Slots | None], size: int) -> _Vertices:
        alive = {k: slots for k, slots in patches.items() if slots and not self._discards(slots.plain)}
        absent = _vertices_from(size) | {
            slot * SLOT + level * CELL
            for slot, levels in zip((OUTER_LEVELS, INNER_LEVELS), LEVEL_COUNTS[self.domain], strict=True)
            for level in range(levels, 4)
        }
        evaluated = {}
        for lane, patch in zip(self._scattered(), list(alive) * _PRIMITIVES, strict=False):
            given = Slots(alive[patch].plain, {} if self._is_placed("TESS_EVAL") else alive[patch].lowered)
            who = f"the evaluation shader for patch {patch} in lane {lane}"
            system = {"patch_index": patch, "patch_vertices_in": size, "first_lane": lane}
            evaluated[lane] = self._run("TESS_EVAL", who, given, absent, **system)
        return {lane: outputs for lane, outputs in evaluated.items() if outputs}

    def _patch(self, patch: int, vertices: _Vertices, size_in: int, size: int) -> Slots | None:
        own = range(patch * size_in, (patch + 1) * size_in)
        if not all(lane in vertices for lane in own):
            return None
        # What is left in slots beside memory is in registers, which stay with their lane.
        lanes = range(patch * size, (patch + 1) * size) if self._is_placed("TESS_CTRL") else own
        given = Slots(
            gathered([vertices[lane].plain for lane in own]),
            gathered([vertices.get(lane, Slots()).lowered for lane in lanes]),
        )
        system = {"patch_index": patch, "patch_vertices_in": size_in, "first_lane": patch * size}
        who = f"the control shader for patch {patch}"
        return self._run("TESS_CTRL", who, given, _vertices_from(size_in), **system)

    def _discards(self, outputs: Pages) -> bool:
        slots = Object("the outputs", SHADER_OUT, VERTEX)
        slots.pages = outputs
        if discards := is_discarded(slots.read, self.system, bytes([ARBITRARY]) * CELL):
            self.stages["TESS_CTRL"].stop = "the tessellator discards the patch"
        return discards


def _vertices_from(first: int) -> frozenset[int]:
    """The offsets of the input vertices from that one on."""
    return frozenset(range(first * VERTEX, (MAX_PATCH_VERTICES + 1) * VERTEX, VERTEX))


def check_linked(stages: Sequence[Stage], target: Target, inputs: int, seed: int) -> Report:
    """An input is one invocation of the last stage."""
    report, random, draws = Report(), Random(seed), 0
    promise = target.link.get("equal_patches", "")
    equal_patches = any(s.source.stage == "TESS_CTRL" and s.library.settings.get(promise) for s in stages)

    def is_enough() -> bool:
        done = max(report.inputs, sum(stage.runs for stage in stages) // _RUNS_PER_INPUT)
        patience = 1 if report.defined else _PATIENCE
        return draws >= _LEAST_DRAWS * patience and done >= inputs * patience

    try:
        while not is_enough():
            draws += 1
            _Draw(stages, random, report, equal_patches).run()
    except Mismatch as mismatch:
        report.verdict, report.reason = "undecided" if isinstance(mismatch, Unsure) else "no", str(mismatch)
    else:
        if report.defined:
            report.verdict = "yes"
        else:
            example = next(stage.stop for stage in reversed(stages) if stage.stop)
            report.reason = f"no draw reached the end of the pipeline. For example:\n{example}"
    report.accesses = sum(len(stage.accesses) for stage in stages)
    report.accesses_run = sum(len(stage.accesses_run) for stage in stages)
    report.executed = sum(s.plain_executed for s in stages), sum(s.lowered_executed for s in stages)
    return report

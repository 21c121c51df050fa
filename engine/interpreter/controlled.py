"""Compiles a program so that `Dependence` also learns what each branch decides, on the side not taken too."""

from __future__ import annotations

from collections import ChainMap
from functools import cached_property

from nirsat.engine.interpreter.code import Operand
from nirsat.engine.interpreter.compiler import Compiler
from nirsat.engine.interpreter.dependence import ORDER, Dependence
from nirsat.engine.interpreter.derefs import Deref
from nirsat.engine.interpreter.footprints import may_end, only_stores, payloads, written_modes
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.regions import Regions
from nirsat.engine.interpreter.subgroups import COLLECTIVES, Collective
from nirsat.engine.interpreter.values import Value, literal, tuple_of
from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.ops import Effect
from nirsat.engine.ir.program import Block, Instr, Kind, Loop
from nirsat.engine.passes.effects import effect_of

_MOST_REHEARSED = 4_000  # instructions, in all; any further store counts as one to anywhere in its memory


class ControlledCompiler(Compiler):
    tracer: Dependence
    _rehearsed = 0
    _is_rehearsing = _has_branched = False

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.graph, lambda instr: may_end(instr, self.library.ops))

    @cached_property
    def homes(self) -> dict[Instr, int]:
        return {instr: k for k, block in enumerate(self.graph.blocks) for instr in block.instrs}

    @cached_property
    def _outlasting(self) -> dict[Loop, dict[Instr, None]]:
        """The values that are used after their loop, and so depend on when it ends."""
        uses = [(x, block) for block in self.graph.blocks for instr in block.instrs for x in instr.srcs]
        return self.graph.outlasting(
            [*uses, *((x.condition, block) for block, x in self.graph.branch.items())]
        )

    def _tell(self, method: object, *arguments: object) -> None:
        self.line(f"{self.bind(method)}({', '.join(map(self.bind, arguments))})")

    def _block(self, block: Block) -> None:
        self._tell(self.tracer.leave, block)
        super()._block(block)

    def condition(self, lane: str, site: Site | Block) -> str:
        self.line(f"{self.bind(self.tracer.branch(site))}({lane})")
        end: object = None
        if isinstance(site, Block):
            region = self.regions.of_branch(site)
            end = self.graph.blocks[region.stop] if region.stop < len(self.graph.blocks) else None
        elif may_end(self.instr, self.library.ops):
            region = self.regions.from_here(self.block)
        else:
            region, end, self._has_branched = None, self.instr, True
        with self.under(f"if {self.bind(self.tracer)}.opened"):
            self._decide(region, end)
        return lane

    def _decide(self, region: range | None, end: object) -> None:
        """Without a region, the branch lies inside the current instruction."""
        ops, modes, rehearsals = self.library.ops, 0, []
        for instr in [i for k in region for i in self.graph.blocks[k].instrs] if region else [self.instr]:
            if instr.op in COLLECTIVES:
                modes |= ORDER
            elif region and (steps := self._address_steps(instr, region)) is not None:
                rehearsals.append((instr, steps))
                modes |= written_modes(instr, ops) & ORDER
            else:
                modes |= written_modes(instr, ops)
        self._tell(self.tracer.enter, end, modes)
        for store, steps in rehearsals:
            self._rehearse(store, steps)

    def _places(self, store: Instr) -> list[Instr]:
        return [x for k, x in enumerate(store.srcs) if k not in payloads(store, self.library.ops)]

    def _address_steps(self, store: Instr, region: range) -> list[Instr] | None:
        """What in the region computes a store's place, if that can be done before the branch."""
        if not only_stores(store, self.library.ops) or self._rehearsed > _MOST_REHEARSED:
            return None
        needed = closure(self._places(store), lambda instr: instr.srcs if self.homes[instr] in region else ())
        steps = [instr for instr in needed if self.homes[instr] in region]
        outside = (self.graph.blocks[self.homes[instr]] for instr in needed.difference(steps))
        if any(effect_of(instr, self.library.ops) in (Effect.READS, Effect.WRITES) for instr in steps):
            return None
        if not all(self.graph.dominates(home, self.block) for home in outside):
            return None
        self._rehearsed += 1 + len(steps)
        return sorted(steps, key=self._positions.__getitem__)

    @cached_property
    def _positions(self) -> dict[Instr, int]:
        return {instr: position for position, instr in enumerate(self.homes)}

    def _rehearse(self, store: Instr, steps: list[Instr]) -> None:
        results, instr, site = self.results, self.instr, self.site
        self.results = ChainMap({}, results)
        for source in (store.srcs[k] for k in payloads(store, self.library.ops)):
            if source not in results or source not in steps:
                self.results[source] = self._stand_in(source, store, steps)
        self._tell(self.tracer.rehearse)
        with self.under("try"):
            for self.instr in [*steps, store]:
                self.results[self.instr] = self._instruction(self.instr)
        with self.under(f"except {self.bind(Undefined)}"):
            pass
        self._tell(self.tracer.forget)
        self.results, self.instr, self.site = results, instr, site

    def _stand_in(self, payload: Instr, store: Instr, steps: list[Instr]) -> Operand:
        """Any value will do, unless the place is computed from it too."""
        is_needed = payload in self._places(store) or any(payload in step.srcs for step in steps)
        known = self.results.get(payload) if is_needed else None
        return known or literal(payload.bits, [0] * payload.components)

    def _instruction(self, instr: Instr) -> Operand:
        self._has_branched = False
        result = super()._instruction(instr)
        if self._has_branched:
            self._merge([result])
            self._tell(self.tracer.leave, instr)
        return result

    def _edge(self, target: Block) -> None:
        left = [loop for loop in self.graph.loops[self.block] if loop not in self.graph.loops[target]]
        lasting = (instr for loop in left for instr in self._outlasting[loop] if instr.kind is not Kind.CONST)
        known = (x for x in lasting if self.graph.dominates(self.graph.blocks[self.homes[x]], self.block))
        self._merge([self.results[instr] for instr in known])
        super()._edge(target)

    def chosen(self, lanes: list[str]) -> str:
        return f"{self.bind(self.tracer.merged)}({tuple_of(lanes)})"

    def _merge(self, operands: list[Operand]) -> None:
        names = [lane for x in operands if isinstance(x, Value) for lane in x.lanes if not lane.isdigit()]
        if names := names + [x.local for x in operands if isinstance(x, Deref)]:
            self.line(f"{tuple_of(names)} = {self.chosen(names)}")

    def collective(self, site: Site) -> Collective:
        return self.tracer.collective(site, super().collective(site))

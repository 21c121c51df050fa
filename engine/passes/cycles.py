"""Finds a graph's loops, and rewires it so that each has one way in and one way out."""

from __future__ import annotations

from dataclasses import dataclass

from nirsat.engine.ir.builder import Builder
from nirsat.engine.ir.graph import BRANCH, reverse_postorder
from nirsat.engine.ir.program import Block, Instr
from nirsat.engine.ir.refusal import MAX_NESTING, Refusal
from nirsat.engine.passes.effects import summary_of

SCAFFOLDING = ("load_reg", "store_reg", BRANCH)  # gone once the program is finished

# How many blocks after a loop are considered for moving into it, to save it an exit.
MAX_TAIL_BLOCKS = 64

Blocks = dict[Block, None]  # a set that keeps its order


@dataclass(eq=False, slots=True)
class Cycle:
    header: Block
    members: Blocks
    parent: Cycle | None
    depth: int
    exit: Block | None = None  # the one block outside that it leads to; this lies in the parent


class LoopForest:
    """The graph must have no phis: edges move freely."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.graph = builder.graph
        self.innermost: dict[Block, Cycle] = {}
        self.cycles: list[Cycle] = []  # each before those inside it
        self.irreducible = False
        flow = self.graph.dominators()
        self._preds = flow.preds
        self._find_cycles(self.graph.entry, dict.fromkeys(flow.blocks), None)
        for cycle in self.cycles:  # grows as it goes
            self._find_cycles(cycle.header, cycle.members, cycle)
        for cycle in reversed(self.cycles):
            self._unify_exits(cycle)

    def _find_cycles(self, start: Block, region: Blocks, parent: Cycle | None) -> None:
        """The strongly connected components of a region, leaving out the edges to its start."""
        succs = self.graph.succs
        order = reverse_postorder(start, lambda block: (s for s in succs[block] if s in region))
        rank = {block: position for position, block in enumerate(order)}
        free = set(order[1:])
        for first in order[1:]:
            if first not in free:
                continue
            component = reverse_postorder(first, lambda block: (p for p in self._preds[block] if p in free))
            free.difference_update(component)
            if len(component) == 1 and first not in succs[first]:
                continue
            cycle = Cycle(first, dict.fromkeys(component), parent, parent.depth + 1 if parent else 1)
            if cycle.depth > MAX_NESTING:
                raise Refusal(f"loops are nested deeper than the limit of {MAX_NESTING}")
            entries = [block for block in component if not self._entered_only_from(block, cycle.members)]
            if len(entries) > 1:
                self.irreducible = True
                self.innermost |= dict.fromkeys(cycle.members, cycle)
                edges = [(pred, entry) for entry in entries for pred in self._preds[entry]]
                cycle.header = self._dispatch(edges, cycle)
            else:
                tails = self._declared_tails(cycle, free)
                if tails is None:
                    tails = self._small_tails(cycle, free, rank)
                cycle.members |= dict.fromkeys(tails)
                free.difference_update(cycle.members)
                self.innermost |= dict.fromkeys(cycle.members, cycle)
            self.cycles.append(cycle)

    def _entered_only_from(self, block: Block, members: Blocks) -> bool:
        return all(pred in members for pred in self._preds[block])

    def _declared_tails(self, cycle: Cycle, free: set[Block]) -> list[Block] | None:
        """The blocks on the way to a break or return, which the module counts as part of the loop."""
        declared, succs = self.graph.declared_loops, self.graph.succs
        if not declared[cycle.header]:
            return None
        loop = declared[cycle.header][-1]

        def onward(block: Block) -> list[Block]:
            return [s for s in succs[block] if s in cycle.members or (s in free and loop in declared[s])]

        members = dict.fromkeys(reverse_postorder(cycle.header, onward))
        tails = [block for block in members if block not in cycle.members]
        return tails if all(self._entered_only_from(block, members) for block in tails) else None

    def _small_tails(self, cycle: Cycle, free: set[Block], rank: dict[Block, int]) -> list[Block]:
        """The blocks after a loop that leave it with the fewest exits when they run inside it."""
        succs = self.graph.succs
        members = dict(cycle.members)
        exits = dict.fromkeys(s for block in members for s in succs[block] if s not in members)
        taken: list[Block] = []
        fewest_exits, worth_taking = len(exits), 0
        while len(exits) > 1 and len(taken) < MAX_TAIL_BLOCKS:
            movable = [
                block
                for block in exits
                if block in free
                and self._entered_only_from(block, members)
                and not any(map(self._is_convergent, block.instrs))
            ]
            if not movable:
                break
            block = min(movable, key=lambda block: (len(succs[block]), rank[block]))
            taken.append(block)
            members[block] = exits.pop(block)
            exits |= dict.fromkeys(succs[block])
            if len(exits) < fewest_exits:
                fewest_exits, worth_taking = len(exits), len(taken)
        return taken[:worth_taking]

    def _is_convergent(self, instr: Instr) -> bool:
        """Whether it may matter which invocations run the instruction together."""
        return instr.op not in SCAFFOLDING and summary_of(instr, self.builder.ops).convergent

    def _unify_exits(self, cycle: Cycle) -> None:
        succs = self.graph.succs
        edges = [(block, s) for block in cycle.members for s in succs[block] if s not in cycle.members]
        if edges:
            cycle.exit = self._dispatch(edges, cycle.parent)

    def _dispatch(self, edges: list[tuple[Block, Block]], cycle: Cycle | None) -> Block:
        """Leads the edges through one new block in `cycle`, from which flags send each on its way."""
        builder = self.builder
        targets = list(dict.fromkeys(target for _, target in edges))
        # The flags spell the target's number in binary, so that their count and the tests' depth stay small.
        flags = [builder.register(1, 1) for _ in range((len(targets) - 1).bit_length())]
        level = targets
        for flag in flags:
            pairs = [level[k : k + 2] for k in range(0, len(level), 2)]
            level = [self._fork(flag, pair[::-1], cycle) if len(pair) == 2 else pair[0] for pair in pairs]
        funnel = level[0] if flags else self._new_block(targets, cycle)
        numbers = {target: number for number, target in enumerate(targets)}
        for block, target in edges:
            with builder.at(self._new_block([funnel], self.innermost.get(block))) as edge:
                for k, flag in enumerate(flags):
                    builder.write(flag, numbers[target] >> k & 1)
            self.graph.redirect(block, target, edge)
            self._preds[target].remove(block)
            self._preds[edge].append(block)
        return funnel

    def _fork(self, flag: Instr, targets: list[Block], cycle: Cycle | None) -> Block:
        with self.builder.at(self._new_block(targets, cycle)) as fork:
            self.builder.branch(self.builder.read(flag), *targets)
        return fork

    def _new_block(self, succs: list[Block], cycle: Cycle | None) -> Block:
        block = self.graph.add_block()
        self.graph.succs[block], self._preds[block] = list(succs), []
        for successor in succs:
            self._preds[successor].append(block)
        if cycle:
            self.innermost[block] = cycle
        while cycle:
            cycle.members[block] = None
            cycle = cycle.parent
        return block

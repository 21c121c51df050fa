"""A saturator that keeps what the plain one forgets: each firing, each analysis and each rule's time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from nirsat.engine.egraph import precedence, schema
from nirsat.engine.egraph.backend import Egglog, Progress
from nirsat.engine.egraph.candidates import Candidate
from nirsat.engine.egraph.handles import Handles
from nirsat.engine.egraph.load import Loaded
from nirsat.engine.egraph.rulebook import Rulebook
from nirsat.engine.egraph.saturate import Plan, Saturator
from nirsat.engine.egraph.snapshot import ENode, Snapshot
from nirsat.engine.ir.ops import OpTable
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.library import Library
from nirsat.engine.language.vocabulary import ANALYSES

# Of one rule, the first so many are read. Only a graph that explodes has more, and then it has millions.
_FIRINGS, _FIRINGS_PER_INSTRUCTION = 4000, 20


@dataclass(frozen=True, slots=True, eq=False)
class Firing:
    rule: Rule
    matched: tuple[ENode, ...]  # the pattern's root comes last
    built: tuple[ENode, ...]

    @property
    def root(self) -> ENode:
        return self.matched[-1]

    @property
    def result(self) -> ENode | None:
        """None if the right side is something that the pattern matched."""
        return next((node for node in reversed(self.built) if node.eclass == self.root.eclass), None)


@dataclass(frozen=True)
class Recording:
    """Of one graph."""

    rules: frozenset[Rule]  # those that were allowed to run
    roots: list[int]  # the classes that the program needs
    firings: list[Firing]
    facts: dict[str, dict[int, int]]  # by analysis or attribute of derefs, then by class
    seconds: dict[str, float]  # by rule
    overruled: dict[ENode, list[str]]  # the shipped rules that left a node to a user's


class _Timed(Egglog):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: defaultdict[str, float] = defaultdict(float)

    def run(self, ruleset: str, iterations: int) -> Progress:
        progress = super().run(ruleset, iterations)
        for name, seconds in progress.seconds().items():
            self.seconds[name] += seconds
        return progress


def _sorts(head: str, ops: OpTable) -> Sequence[str]:
    if head in schema.BUILT_IN:
        return schema.BUILT_IN[head][0]
    return schema.column_sorts(ops[head.removeprefix("nir.")])


class _Logging(Rulebook):
    """Gives each rule one more action, which writes the nodes that it matched and built into a table."""

    def __init__(self, egglog: Egglog, ops: OpTable) -> None:
        super().__init__(egglog, ops)
        # By the rule, and the tables of the nodes that it matches and builds.
        self.logs: dict[tuple[Rule, tuple[str, ...], tuple[str, ...]], str] = {}
        self.overruled: dict[tuple[Rule, str], str] = {}  # by the rule, and the table of its root

    def rival(self, candidate: Candidate, *, spend: bool) -> list[str]:
        names = super().rival(candidate, spend=spend)
        if precedence.claims(candidate.rule):
            return names
        head = f"nir.{candidate.root}"
        log = self.overruled.setdefault((candidate.rule, head), f"overruled.{len(self.overruled)}")
        self.declare([f"(relation {log} ({' '.join(_sorts(head, self.ops))}))"])
        query = f"{candidate.compiled.query} {precedence.claim_is(1, candidate)}"
        return [
            *names,
            self.egglog.ruleset(f"({query}) (({log} {' '.join(precedence.root_columns(candidate))}))"),
        ]

    def _compile(self, candidate: Candidate, spend: bool) -> str:
        compiled = candidate.compiled
        built = tuple(row for row in compiled.built if not row.startswith("Part "))
        heads, columns = zip(*(row.split(" ", 1) for row in (*compiled.matched, *built)), strict=True)
        key = candidate.rule, heads[: len(compiled.matched)], heads[len(compiled.matched) :]
        log = self.logs.setdefault(key, f"fired.{len(self.logs)}")
        self.declare([f"(relation {log} ({' '.join(s for head in heads for s in _sorts(head, self.ops))}))"])
        return self.egglog.ruleset(compiled.text(spend=spend, extra=f"({log} {' '.join(columns)})"))


class Recorder(Saturator):
    backend, rulebook = _Timed, _Logging
    inspects_notes = True
    last: Recording

    def __init__(self, library: Library, *, thorough: bool, explains_groups: bool) -> None:
        super().__init__(library)
        self.thorough, self.explains_groups = thorough, explains_groups

    def _inspect(self, plan: Plan, loaded: Loaded, snapshot: Snapshot) -> None:
        book, egglog, classes = self.book, self.book.egglog, snapshot.classes
        assert isinstance(egglog, _Timed) and isinstance(book, _Logging)
        rows, nodes = egglog.tables(), {self._key_of(node): node for node in snapshot.nodes}
        firings = {}
        for (rule, matched, built), table in book.logs.items():
            for row in rows(table)[: _FIRINGS + _FIRINGS_PER_INSTRUCTION * len(loaded.instrs)]:
                cells = iter(row.inputs)
                found = tuple(nodes[self._read_key(head, cells, snapshot)] for head in (*matched, *built))
                firings[rule, frozenset(found)] = Firing(rule, found[: len(matched)], found[len(matched) :])

        overruled: dict[ENode, list[str]] = {}
        for (rule, head), table in book.overruled.items():
            for node in dict.fromkeys(
                nodes[self._read_key(head, iter(row.inputs), snapshot)] for row in rows(table)
            ):
                overruled.setdefault(node, []).append(rule.name)

        facts = {}
        for name in (*ANALYSES, "deref.modes"):
            number = egglog.big_integer if name in schema.WIDE_ANALYSES else egglog.integer
            facts[name] = {classes[row.inputs[0]]: number(row.output) for row in rows(name)}
        for position, name in enumerate(schema.DEREF_COLUMNS, 1):
            facts[f"deref.{name}"] = {
                classes[row.inputs[0]]: egglog.integer(row.inputs[position]) for row in rows("Chain")
            }

        seconds: defaultdict[str, float] = defaultdict(float)
        for name in book.origins.keys() & egglog.seconds.keys():
            seconds[book.origins[name].rule.name] += egglog.seconds[name]
        egglog.seconds.clear()
        allowed = frozenset(rule for stage in plan.stages for rule in stage)
        roots = Handles(loaded, snapshot, ()).roots()
        self.last = Recording(allowed, roots, list(firings.values()), facts, seconds, overruled)

    def _key_of(self, node: ENode) -> Hashable:
        op = self.library.ops.get(node.op)
        is_shaped = schema.sort_of(op) != "D" if op else node.op in ("Const", "Result")
        numbers = (node.bits, node.components, *node.indices) if is_shaped else node.indices
        return _key(node.op, node.site, node.children, numbers, commutative=node.commutative)

    def _read_key(self, head: str, cells: Iterator[Hashable], snapshot: Snapshot) -> Hashable:
        site, children, numbers = None, list[int](), list[int]()
        for sort, cell in zip(_sorts(head, self.library.ops), cells, strict=False):
            if sort == "Place":
                site = snapshot.classes[cell]
            elif sort in ("i64", "BigInt"):
                egglog = self.book.egglog
                numbers.append(egglog.integer(cell) if sort == "i64" else egglog.big_integer(cell))
            else:
                children.append(snapshot.classes[cell])
        name = head.removeprefix("nir.")
        op = self.library.ops[name] if name != head else None
        if op and op.open_sizes:  # they follow from the operands
            del numbers[-len(op.open_sizes) :]
        return _key(name, site, children, numbers, commutative=bool(op and op.commutative))


def _key(
    op: str, site: int | None, children: Sequence[int], numbers: Sequence[int], *, commutative: bool
) -> Hashable:
    ordered = (*sorted(children[:2]), *children[2:]) if commutative else tuple(children)
    return op, site, ordered, tuple(numbers)

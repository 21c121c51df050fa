"""Turns one instance of a rule into an egglog rule."""

from __future__ import annotations

from dataclasses import dataclass

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.numbers import Number, Numbers, as_big
from nirsat.engine.ir.freedoms import ROUNDING, as_mask
from nirsat.engine.ir.ops import BARE_IF, GROUP_OPS, RELAXED_FLOAT, OpTable
from nirsat.engine.language.assumptions import float_nodes
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.terms import (
    Arith,
    Branch,
    Const,
    Loop,
    Node,
    Query,
    Sequence,
    Shape,
    Static,
    Sym,
    Term,
    Var,
    is_term,
    subterms,
)
from nirsat.engine.language.values import shape_of
from nirsat.engine.language.vocabulary import ANALYSES

_SHAPE_BITS = 7
_FINDING_BITS = 256  # a wrong fact may square its own finding in each iteration


@dataclass(frozen=True)
class Compiled:
    query: str
    actions: str
    spends: str  # the action that marks the matched node as replaced
    asks: frozenset[str]  # the analyses, attributes and views that the query reads
    matched: tuple[str, ...]  # the pattern's nodes, its root last, each as "table columns"
    built: tuple[str, ...]  # those that the actions add

    def text(self, *, spend: bool, extra: str = "") -> str:
        """`extra` actions may use `root`, the matched class."""
        return f"({self.query}) ({self.actions} {self.spends if spend else ''} {extra})"


def compile_instance(instance: Instance, ops: OpTable) -> Compiled:
    return (_AssumingCompiler if instance.rule.assumes else _Compiler)(instance, ops).compiled()


def once_table(rule: Rule) -> str:
    return f"within.{schema.encode(rule.name)}"


class _Compiler:
    def __init__(self, instance: Instance, ops: OpTable) -> None:
        self.instance = instance
        self.ops = ops
        self.atoms: list[str] = []
        self.tests: list[str] = []
        self.actions: list[str] = []
        self.numbers = Numbers(self.tests, self._leaf)
        self.classes: dict[Term, str] = {}
        # These are only compared: a join would pair all statements that share an address.
        self.of_earlier_statements: set[Term] = set()
        self.symbols: dict[Sym, Number] = {}
        self.deferred: list[tuple[Number, Static, Static | None]] = []  # columns that must equal a static
        self.rows: dict[tuple[str, ...], dict[str, str]] = {}
        self.asks: set[str] = set()
        self.constancy: dict[str, Number] = {}  # `is_constant` of a class, where a view gives it
        self.count = 0
        self.root_row = ""
        self.matched: list[str] = []
        self.built: list[str] = []

    def compiled(self) -> Compiled:
        instance = self.instance
        for term in instance.wanted:
            self._match(term)
            # Too much hangs off one constant to join on it, so the pattern finds its own and compares.
            self.classes = {t: name for t, name in self.classes.items() if not isinstance(t, Const)}
        self._match(instance.pattern, "root")
        for column, static, width in self.deferred:
            wanted = (
                self.numbers.of(static)
                if width is None
                else Number(self.numbers.wrapped(static, width), 64, True)
            )
            self.numbers.compare("==", column, wanted)
        if instance.rule.once:
            self.atoms.append(f"(= 0 ({once_table(instance.rule)} site))")
        for guard, _ in instance.guards:
            self._require(guard)
        self._act(instance.result)
        is_node = isinstance(instance.pattern, Node)
        spends = schema.add_row(f"spent.{self.root_row.removeprefix('nir.')}") if is_node else ""
        query, actions = " ".join(self.atoms + self.tests), " ".join(self.actions)
        return Compiled(query, actions, spends, frozenset(self.asks), tuple(self.matched), tuple(self.built))

    def _fresh(self, stem: str) -> str:
        self.count += 1
        return f"{stem}{self.count}"

    # The query.

    def _column(self, static: Static, bits: int) -> str:
        if isinstance(static, int | str) and schema.is_encodable(static):
            return str(schema.encode(static))
        if isinstance(static, Sym):
            if static not in self.symbols:
                self.symbols[static] = Number(self._fresh("i"), bits)
            elif bits == _SHAPE_BITS and not self.symbols[static].big:
                self._compare_only(name := self._fresh("i"), self.symbols[static].text)
                return name
            if not self.symbols[static].big:
                return self.symbols[static].text
        column = Number(self._fresh("i"), bits)
        self.deferred.append((column, static, None))
        return column.text

    def _compare_only(self, a: str, b: str) -> None:
        """egglog would join on `=`, which takes quadratic time where many rows have the same number."""
        self.tests.append(f"(<= {a} {b}) (<= {b} {a})")

    def _shape_columns(self, shape: Shape | None, is_implied: bool = False) -> str:
        """What the node above implies is left open: joining on it would cost time and rule out nothing."""
        if shape is None or is_implied:
            return f"{self._fresh('i')} {self._fresh('i')}"
        return f"{self._column(shape.bits, _SHAPE_BITS)} {self._column(shape.components, _SHAPE_BITS)}"

    def _open_sizes(self, node: Node) -> list[Static]:
        return [getattr(node.operands[k].shape, axis) for k, axis in self.ops[node.op].open_sizes]

    def _match(self, term: Term, name: str = "", is_implied: bool = False) -> str:
        if term in self.of_earlier_statements:
            self.tests.append(f"(value-eq {(name := self._fresh('e'))} {self.classes[term]})")
            return name
        if term in self.classes:
            return self.classes[term]
        if not name and term == self.instance.pattern:
            return self._root_value()
        name = self.classes[term] = name or self._fresh("e")
        if isinstance(term, Const):
            self._match_row(name, f"Const {self._shape_columns(term.shape, is_implied)} {self._number(term)}")
        elif isinstance(term, Node) and self._is_in_view(term):
            self._match_in_view(term, name, is_implied)
        elif isinstance(term, Node):
            self._match_node(term, name, is_implied)
        elif term.shape and not is_implied:
            self.atoms.append(f"(Shape {name} {self._shape_columns(term.shape)})")
        return name

    def _root_value(self) -> str:
        """For `exists`, which is matched before the pattern and may name its root."""
        pattern = self.instance.pattern
        if not isinstance(pattern, Node) or schema.sort_of(self.ops[pattern.op]) != "S":
            return "root"
        name = self._fresh("e")
        self.atoms.append(f"(= {name} (Result site {self._shape_columns(None)}))")
        return name

    def _number(self, constant: Const) -> str:
        """The column of its value."""
        wanted, bits = constant.value, constant.shape.bits
        value = Number(self._fresh("k"), bits if isinstance(bits, int) else 64, True)
        if isinstance(wanted, Sym) and wanted not in self.symbols:
            self.symbols[wanted] = value
        elif isinstance(wanted, Sym) and self.symbols[wanted].big:
            self._compare_only(value.text, self.symbols[wanted].text)
        else:
            self.deferred.append((value, wanted, bits))
        return value.text

    def _is_in_view(self, node: Node) -> bool:
        """Views are kept up beside the facts, which would have to wait for them."""
        return (
            node.op in schema.VIEWS
            and isinstance(node.operands[1], Const)
            and not self.instance.rule.analysis
        )

    def _match_in_view(self, node: Node, name: str, is_implied: bool) -> None:
        first, second = node.operands
        assert isinstance(second, Const)
        shape, left = self._shape_columns(node.shape, is_implied), self._match(first, is_implied=True)
        if second in self.classes:
            right, value = self.classes[second], self._fresh("k")
        else:
            right, value = self.classes.setdefault(second, self._fresh("e")), self._number(second)
            (bits, count), own = shape.split(), self.ops[node.op].operands[1].shape.bits
            self.matched.append(f"Const {own if isinstance(own, int) else bits} {count} {value}")
        both = self.constancy[left] = Number(self._fresh("a"), schema.INDEX_BITS)
        self.atoms.append(f"(= {both.text} ({schema.VIEWS[node.op]} {name} {shape} {left} {right} {value}))")
        self.asks |= {schema.VIEWS[node.op], "is_constant"}
        self._note_row(name, f"nir.{node.op} {shape} {left} {right}")

    def _match_node(self, node: Node, name: str, is_implied: bool) -> None:
        sort = schema.sort_of(self.ops[node.op])
        columns = [] if sort == "D" else [self._shape_columns(node.shape, is_implied)]
        for term in node.operands:
            columns.append(self._match(term, is_implied=node.op not in (BARE_IF, *GROUP_OPS)))
            if node.op in GROUP_OPS:
                self.of_earlier_statements |= {x for x in subterms(term) if isinstance(x, Var)}
        columns += [self._column(value, schema.INDEX_BITS) for _, value in node.indices]
        columns += [self._column(size, _SHAPE_BITS) for size in self._open_sizes(node)]
        if sort == "S" and name == "root" and self.instance.rule.analysis:  # a fact is about its result
            self.atoms.append(f"(= site (Site {self._fresh('i')}))")
            self._match_row(self._fresh("e"), f"nir.{node.op} site {' '.join(columns)}")
            self._match_row(name, f"Result site {columns[0]}")
            return
        if sort == "S" and name == "root":
            columns.insert(0, "site")
        elif sort == "S":  # one of several statements, or a load of what never changes, by its result
            site = self._fresh("s")
            self.atoms.append(f"(= {name} (Result {site} {columns[0]})) (= {site} (Site {self._fresh('i')}))")
            columns.insert(0, site)
            name = self._fresh("e")
        self._match_row(name, f"nir.{node.op} {' '.join(columns)}")

    def _match_row(self, name: str, row: str) -> None:
        self.atoms.append(f"(= {name} ({row}))")
        self._note_row(name, row)

    def _note_row(self, name: str, row: str) -> None:
        self.matched.append(row)
        if name == "root":
            self.root_row = row

    def _require(self, guard: Static) -> None:
        if isinstance(guard, Arith) and guard.op == "==":
            query, value = guard.args
            if isinstance(query, Query) and query.name == "deref.modes" and isinstance(value, int):
                self.atoms.append(f"(= {value} (deref.modes {self._subject(query)}))")  # this uses an index
                return
        self.numbers.require(guard)

    def _subject(self, query: Query) -> str:
        assert is_term(query.args[0])
        return self.classes[query.args[0]]

    def _leaf(self, leaf: Sym | Query) -> Number:
        if isinstance(leaf, Sym):
            return self.symbols[leaf]
        table, _, attribute = leaf.name.partition(".")
        self.asks.add(leaf.name)
        if leaf.name == "is_constant" and self._subject(leaf) in self.constancy:
            return self.constancy[self._subject(leaf)]
        if leaf.name in ANALYSES or leaf.name == "deref.modes":
            big = leaf.name in schema.WIDE_ANALYSES
            result = Number(self._fresh("a"), 64 if big else schema.INDEX_BITS, big)
            self.atoms.append(f"(= {result.text} ({leaf.name} {self._subject(leaf)}))")
            return result
        if table == "deref":
            relation, keys, attributes = "Chain", [self._subject(leaf)], tuple[str, ...](schema.DEREF_COLUMNS)
        else:
            relation, _, columns = schema.ATTRIBUTE_TABLES[table]
            attributes = tuple(columns)
            keys = [self.numbers.index(key) for key in leaf.args if not is_term(key)]  # type: ignore[arg-type]
        if (relation, *keys) not in self.rows:
            row = self.rows[relation, *keys] = {name: self._fresh("a") for name in attributes}
            self.atoms.append(f"({relation} {' '.join([*keys, *row.values()])})")
        return Number(self.rows[relation, *keys][attribute], schema.INDEX_BITS)

    # The actions.

    def _act(self, result: Sequence | Term | Static) -> None:
        if analysis := self.instance.rule.analysis:
            assert not isinstance(result, Sequence | Var | Const | Node)
            wide = analysis in schema.WIDE_ANALYSES
            if wide and not self.instance.rule.context.source.shipped:
                self.numbers.limit(self.numbers.of(result), _FINDING_BITS)
            value = as_big(self.numbers.of(result)) if wide else self.numbers.index(result)
            self.actions.append(f"(set ({analysis} root) {value})")
        elif not isinstance(result, Sequence):
            assert is_term(result)
            if (name := self._build(result, "root")) != "root":
                self.actions.append(f"(union root {name})")
        elif self.instance.rule.once:
            inner = self._sequence(result, self._part())
            marker = self._let(f"(Skip {self._part()})")
            self._let(f"(Then site {marker} {inner})", "root")
        else:
            self._sequence(result, "site", "root")

    def _let(self, text: str, into: str = "") -> str:
        """A node that goes straight `into` a class spares egglog a new class, a merge and a rebuild."""
        name = into or self._fresh("r")
        self.actions.append(f"({'union' if into else 'let'} {name} {text})")
        self.built.append(text[1:-1])
        return name

    def _part(self) -> str:
        return self._let(f"(Part site {schema.encode(self.instance.rule.name)} {self.count})")

    def _shape(self, shape: Shape | None) -> str:
        return f"{self.numbers.index(shape.bits)} {self.numbers.index(shape.components)}" if shape else "0 0"

    def _value(self, text: str, shape: Shape, into: str = "") -> str:
        name = self._let(text, into)
        if not into:
            self.actions.append(schema.add_shape(name, self._shape(shape)))
        return name

    def _arguments(self, node: Node) -> list[str]:
        numbers = [*(value for _, value in node.indices), *self._open_sizes(node)]
        return [*map(self._build, node.operands), *map(self.numbers.index, numbers)]

    def _build(self, term: Term, into: str = "") -> str:
        if term in self.classes:
            return self.classes[term]
        assert not isinstance(term, Var)
        if isinstance(term, Const):
            value = self.numbers.wrapped(term.value, term.shape.bits)
            name = self._value(f"(Const {self._shape(term.shape)} {value})", term.shape, into)
        elif term.shape is None:
            name = self._let(f"(nir.{term.op} {' '.join(self._arguments(term))})", into)
        else:
            head, arguments = f"nir.{term.op} {self._shape(term.shape)}", self._arguments(term)
            name = self._value(f"({head} {' '.join(arguments)})", term.shape, into)
            if self.ops[term.op].commutative:  # both orders stand in the table, so a pattern matches either
                arguments[:2] = arguments[1::-1]
                self.actions.append(f"(union {name} ({head} {' '.join(arguments)}))")
        self.classes[term] = name
        return name

    def _sequence(self, sequence: Sequence, site: str, into: str = "") -> str:
        steps, result = sequence.steps, sequence.result
        ends_itself = bool(steps) and steps[-1].result == result
        alone = len(steps) + (not ends_itself) == 1
        statements = []
        for step in steps:
            place, action = site if alone else self._part(), step.action
            if isinstance(action, Branch):
                arms = [self._sequence(arm, self._part()) for arm in (action.then, action.otherwise)]
                text = f"(If {place} {self._build(action.condition)} {' '.join(arms)})"
            elif isinstance(action, Loop):
                text = self._loop(action, place)
            else:
                arguments = " ".join(self._arguments(action))
                text = f"(nir.{action.op} {place} {self._shape(action.shape)} {arguments})"
            statements.append(self._let(text, into if alone else ""))
            if step.result and step.result.shape and not (ends_itself and step is steps[-1]):
                shape = step.result.shape
                self.classes[step.result] = self._value(f"(Result {place} {self._shape(shape)})", shape)
        if not ends_itself:
            place = site if alone else self._part()
            text = f"(Yield {place} {self._build(result)})" if result else f"(Skip {place})"
            statements.append(self._let(text, into if alone else ""))
        return statements[0] if alone else self._chain(statements, site, into)

    def _loop(self, loop: Loop, site: str) -> str:
        setup = [self._sequence(loop.setup, self._part())]
        for each in loop.carried:
            place, shape = self._part(), shape_of(each.var)
            setup.append(self._let(f"(Carry {place} {self._build(each.start)})"))
            self.classes[each.var] = self._value(f"(Result {place} {self._shape(shape)})", shape)
        head, *tail = (self._sequence(arm, self._part()) for arm in (loop.head, loop.tail))
        tail += [self._let(f"(Next {self._part()} {self._build(each.following)})") for each in loop.carried]
        return f"(Loop {site} {self._joined(setup)} {head} {self._joined(tail)})"

    def _joined(self, statements: list[str]) -> str:
        return statements[0] if len(statements) == 1 else self._chain(statements, self._part())

    def _chain(self, statements: list[str], site: str, into: str = "") -> str:
        """A balanced tree, so that a long copy is not a deep one."""
        half = len(statements) // 2
        first, second = map(self._joined, (statements[:half], statements[half:]))
        return self._let(f"(Then {site} {first} {second})", into)


class _AssumingCompiler(_Compiler):
    """What the result takes from the pattern is marked too, so that no node of it is one that the program has."""

    def _act(self, result: Sequence | Term | Static) -> None:
        assert isinstance(result, Node) and result.op == RELAXED_FLOAT
        (inner,), assumes = result.operands, self.instance.rule.assumes
        self.asks.add("freedoms")
        self.atoms.append(f"(Freedoms root number {self._fresh('i')})")
        # The result may count on NaNs and signs, and on its own roundings unless the rule is about rounding.
        allowed = str(as_mask(ROUNDING) if assumes & ROUNDING else 0)
        for node in float_nodes(self.instance.pattern, self.ops):
            free = self._fresh("a")
            self.atoms.append(f"(Freedoms {self.classes[node]} {self._fresh('i')} {free})")
            self.tests.append(f"(>= (& {free} {as_mask(assumes)}) {as_mask(assumes)})")
            allowed = f"(& {free} {allowed})"
        self.atoms.append(f"(= allowed {allowed})")
        for term in dict.fromkeys(subterms(inner)):
            if term in self.classes and term.shape and term is not inner and not isinstance(term, Const):
                self.classes[term] = self._marked(term)
        self._marked(inner, "root")

    def _marked(self, term: Term, into: str = "") -> str:
        assert term.shape is not None
        text = f"(nir.{RELAXED_FLOAT} {self._shape(term.shape)} {self._build(term)} number allowed)"
        return self._value(text, term.shape, into)

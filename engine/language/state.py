"""What is known while one rule is expanded: widths that must agree, and answers to open questions.

Expansion sometimes needs a static as a plain number: a loop's bound, a deref's format. It then
raises `Question`, and starts again for each possible answer.
"""

from __future__ import annotations

from collections.abc import Container, Mapping

from nirsat.engine.ir.ops import COUNTS, WIDTHS
from nirsat.engine.language.components import components, counts_in, in_every_component
from nirsat.engine.language.statics import arith, negation, unknowns
from nirsat.engine.language.terms import (
    Arith,
    Branch,
    Carried,
    Const,
    Loop,
    Node,
    Query,
    Sequence,
    Shape,
    Static,
    Step,
    Sym,
    Term,
    Var,
)
from nirsat.engine.language.vocabulary import OPTIONS
from nirsat.engine.support.errors import NirsatError, Place

Answers = Mapping[Static, int | str]
_SIZES = ("type.length", "type.components")


class Question(Exception):
    """`choices` are the possible answers, where the rule alone decides them."""

    def __init__(self, subject: Static, choices: tuple[int, ...] | None, place: Place) -> None:
        self.subject, self.choices, self.place = subject, choices, place


class Clash(NirsatError):
    """The rule cannot apply under the present answers."""


class FailedGuard(Clash):
    def __init__(self, message: str = "this guard never holds", place: Place | None = None) -> None:
        super().__init__(message, place)


def parameter_answers(settings: Mapping[str, int | str]) -> dict[Static, int | str]:
    return {Query("param", (name,)): value for name, value in settings.items()}


class State:
    def __init__(self, answers: Answers) -> None:
        self.answers = answers
        self.known: dict[Static, Static] = {}
        self.domains: dict[Sym, tuple[int, ...]] = {}  # of widths, counts and lane numbers
        self.guards: list[tuple[Static, Place]] = []
        self.answered: set[Static] = set()  # the guards that check an answer
        self.fallbacks: list[tuple[Static, Static]] = []  # a width or count, and what it is if left open
        self.has_components = False  # whether a number may differ by component
        self._names = 0

    def name(self, stem: str) -> str:
        self._names += 1
        return f"{stem}.{self._names}"

    def width(self, allowed: tuple[int, ...] = WIDTHS) -> Sym:
        self.domains[symbol := Sym(self.name("bits"))] = allowed
        return symbol

    def count(self) -> Sym:
        self.domains[symbol := Sym(self.name("count"))] = COUNTS
        return symbol

    def shape(self) -> Shape:
        return Shape(self.width(), self.count())

    def resolve(self, value: Static) -> Static:
        while isinstance(value, Sym | Query) and value in self.known:
            value = self.known[value]
        if isinstance(value, Arith):
            return arith(value.op, *map(self.resolve, value.args))
        return value

    def answer(self, subject: Sym, choices: tuple[int, ...], place: Place) -> int | str:
        """For a pattern that has several forms."""
        if subject not in self.answers:
            raise Question(subject, choices, place)
        return self.answers[subject]

    def require(self, condition: Static, place: Place) -> None:
        if self.has_components:
            if len(counts_in(condition)) > 1:
                raise FailedGuard("this mixes constants of different component counts", place)
            condition = in_every_component(condition)
        if condition == 0:
            raise FailedGuard(place=place)
        if not isinstance(condition, int):
            self.guards.append((condition, place))

    def require_one_number(self, number: Static, what: str, place: Place) -> None:
        if counts_in(number):
            raise NirsatError(
                f"{what} must be one number, and this differs by component; pick one, as in c.x", place
            )

    def restrict(self, value: Static, allowed: tuple[int, ...], what: str, place: Place) -> None:
        value = self.resolve(value)
        if isinstance(value, Sym) and value in self.domains:
            before = self.domains[value]
            self.domains[value] = tuple(width for width in before if width in allowed)
            if not self.domains[value]:
                raise Clash(f"{what} must be {_either(allowed)}, but is {_either(before)}", place)
            if len(self.domains[value]) == 1:
                self.known[value] = self.domains[value][0]
        elif isinstance(value, int | str):
            if value not in allowed:
                raise Clash(f"{what} must be {_either(allowed)}, but is {value}", place)
        else:
            fits: Static = 0
            for choice in allowed:
                fits = arith("||", fits, arith("==", value, choice))
            self.require(fits, place)

    def unify(self, found: Static, wanted: Static, what: str, place: Place) -> None:
        found, wanted = self.resolve(found), self.resolve(wanted)
        if found == wanted:
            return
        if isinstance(found, Sym) and found in self.domains and isinstance(wanted, int):
            self.restrict(found, (wanted,), what, place)
            return
        for variable, other in ((wanted, found), (found, wanted)):
            if isinstance(variable, Sym) and variable in self.domains and variable not in unknowns(other):
                self.restrict(other, self.domains[variable], what, place)
                self.known[variable] = other
                return
        if isinstance(found, int) and isinstance(wanted, int):
            raise Clash(f"{what} must be {wanted}, but is {found}", place)
        self.require(arith("==", found, wanted), place)

    def unify_shapes(self, found: Shape, wanted: Shape, what: str, place: Place) -> None:
        self.unify(found.bits, wanted.bits, f"the width of {what}", place)
        self.unify(found.components, wanted.components, f"the component count of {what}", place)

    def concrete(self, value: Static, place: Place) -> int | str:
        """Asks about each unknown in it. An answer about the program becomes a guard."""
        while not isinstance(value := self.resolve(value), int | str):
            subject = next(unknowns(value))
            if isinstance(subject, Sym) and subject not in self.domains:
                raise NirsatError("this must be known when the rule is compiled", place)
            if subject not in self.answers:
                raise Question(subject, self.domains[subject] if isinstance(subject, Sym) else None, place)
            if isinstance(subject, Query) and subject.name not in OPTIONS:
                guard = Arith("==", (subject, self.answers[subject]))
                self.answered.add(guard)
                self.guards.append((guard, place))
            self.known[subject] = self.answers[subject]
            for condition, where in self.guards:
                if self.resolve(condition) == 0:
                    raise FailedGuard(place=where)
        return value

    def decided(self, test: Static, place: Place) -> bool | None:
        """The test's outcome if it is known or has been answered."""
        if isinstance(test, int):
            return bool(test)
        if self._is_about_sizes(test) and next(unknowns(test)) in self.answers:
            return bool(self.concrete(test, place))
        if test not in self.answers:
            return None
        self.require(test if self.answers[test] else negation(test), place)
        return bool(self.answers[test])

    def ask(self, test: Static, place: Place) -> Question:
        """A test on sizes is asked as "which size?", so that a helper that counts down comes to an end."""
        if self.has_components and counts_in(test):
            raise NirsatError(
                "this test may differ by component, so it can only choose between numbers", place
            )
        if not self._is_about_sizes(test):
            return Question(test, (1, 0), place)
        subject = next(unknowns(test))
        return Question(subject, self.domains[subject] if isinstance(subject, Sym) else None, place)

    def open_domains(self) -> dict[Sym, tuple[int, ...]]:
        return {symbol: domain for symbol, domain in self.domains.items() if symbol not in self.known}

    def settle(self, matched: Container[Sym | Query] = ()) -> Settled:
        """Gives a shape to numbers that stand where any would do: their own if they were matched, else 32x1.

        The widths and counts in `matched` stay open, because the pattern binds them.
        """
        defaults = [(symbol, 1 if symbol.name.startswith("count") else 32) for symbol in self.domains]
        for size, fallback in [*self.fallbacks, *defaults]:
            size = self.resolve(size)
            if isinstance(size, Sym) and size in self.domains and size not in matched:
                fallback = self.resolve(fallback)
                if isinstance(fallback, int) and fallback not in self.domains[size]:
                    fallback = self.domains[size][-1]
                if fallback != size:
                    self.known[size] = fallback
        return Settled(self)

    def _is_about_sizes(self, test: Static) -> bool:
        return all(part in self.domains or part.name in _SIZES for part in unknowns(test))


def _either(values: tuple[int, ...]) -> str:
    return " or ".join(map(str, values))


class Settled:
    """Rewrites terms with the final value of every width and count."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._terms: dict[int, tuple[Term, Term]] = {}
        self._unique: dict[Term, Term] = {}  # equal terms become one, which makes comparing quick

    def static(self, value: Static, *, answered: bool = True) -> Static:
        """With `answered` off, a query stays a query although its answer is known."""
        if isinstance(value, Arith):
            return arith(value.op, *(self.static(arg, answered=answered) for arg in value.args))
        if isinstance(value, int | str):
            return value
        if value in self.state.known and (answered or isinstance(value, Sym)):
            return self.static(self.state.known[value], answered=answered)
        if isinstance(value, Sym):
            return value
        args = (self.term(a) if isinstance(a, Var | Const | Node) else self.static(a) for a in value.args)
        return Query(value.name, tuple(args))

    def guard(self, condition: Static) -> Static:
        """A guard that checks an answer must still ask its question."""
        return self.static(condition, answered=condition not in self.state.answered)

    def shape(self, shape: Shape) -> Shape:
        return Shape(self.static(shape.bits), self.static(shape.components))

    def var(self, var: Var) -> Var:
        return Var(var.name, var.shape and self.shape(var.shape))

    def node(self, node: Node) -> Node:
        indices = tuple((name, self.static(value)) for name, value in node.indices)
        operands, shape = tuple(map(self.term, node.operands)), node.shape and self.shape(node.shape)
        return Node(node.op, operands, indices, shape, node.turn)

    def term(self, term: Term) -> Term:
        if id(term) not in self._terms:
            if isinstance(term, Const) and self.state.has_components and counts_in(term.value):
                lanes = tuple(self.term(Const(x, Shape(term.shape.bits, 1))) for x in components(term.value))
                settled: Term = Node(f"vec{len(lanes)}", lanes, (), self.shape(term.shape))
            elif isinstance(term, Const):
                settled = Const(self.static(term.value), self.shape(term.shape))
            elif isinstance(term, Node) and term.op == "mov" and isinstance(term.operands[0], Const):
                settled = self.term(term.operands[0])
            else:
                settled = self.var(term) if isinstance(term, Var) else self.node(term)
            settled = self._unique.setdefault(settled, settled)
            self._terms[id(term)] = term, settled  # holding `term` keeps its id unique
        return self._terms[id(term)][1]

    def loop(self, loop: Loop) -> Loop:
        carried = (Carried(self.var(x.var), self.term(x.start), self.term(x.following)) for x in loop.carried)
        setup, head, tail = map(self.sequence, loop.arms)
        return Loop(loop.form, setup, tuple(carried), head, tail)

    def sequence(self, sequence: Sequence) -> Sequence:
        steps = []
        for step in sequence.steps:
            action = step.action
            if isinstance(action, Branch):
                action = Branch(
                    self.term(action.condition), self.sequence(action.then), self.sequence(action.otherwise)
                )
            elif isinstance(action, Loop):
                action = self.loop(action)
            else:
                action = self.node(action)
            steps.append(Step(action, step.result and self.var(step.result)))
        return Sequence(tuple(steps), sequence.result and self.term(sequence.result))

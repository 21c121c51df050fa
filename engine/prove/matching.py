"""The left side of an instance: an unknown for each name of its pattern, and its guards as assumptions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nirsat.engine.egraph.schema import encode
from nirsat.engine.ir.ops import COUNTS, Effect
from nirsat.engine.language.branches import statements_in_arms
from nirsat.engine.language.groups import members_of
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.statics import unknowns
from nirsat.engine.language.terms import Arith, Const, Node, Query, Sym, Term, Var, nodes_in, subterms
from nirsat.engine.language.textures import is_carried
from nirsat.engine.prove import analyses
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.case import Case, Choices, FormatOf, Open, vector_of
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.execution import Frame, World
from nirsat.engine.prove.indices import any_index
from nirsat.engine.prove.lookup import carried_operand, is_modelled
from nirsat.engine.prove.memory import UNPAIRED, Trace
from nirsat.engine.prove.neighbours import Neighbours
from nirsat.engine.prove.theory import Theory
from nirsat.engine.smt.formulas import Formula

_KEEPS_ITS_OPERANDS = frozenset(
    {"lane", "deref_at", "deref_struct", *(f"vec{count}" for count in COUNTS[1:])}
)


def answered(theory: Theory, instance: Instance) -> Choices:
    """What the instance has settled already: its modes, formats, stage and sizes."""
    choices: dict[Hashable, int | str] = {}
    for subject, answer in instance.answers.items():
        if isinstance(subject, Query) and subject.name == "format":
            assert isinstance(subject.args[0], int)
            choices[FormatOf(subject.args[0])] = answer
        elif isinstance(subject, Query) and subject.name == "stage":
            choices[attribute(Case({}, theory.memberships), "shader.stage")] = encode(answer)
    # Only the unknowns' identities are needed here, so any width will do where one is asked for.
    scratch = dict(choices)
    while True:
        try:
            frame = _matched(World(theory, _Scratch(scratch, theory.memberships), instance.pattern), instance)
            for query, value in _fixed_attributes(instance):
                if (formula := frame.static(query)).op == "unknown":
                    choices.setdefault(formula, value)
            return choices
        except Open as question:
            scratch[question.subject] = question.options[0]


def _fixed_attributes(instance: Instance) -> Iterator[tuple[Query, int]]:
    for guard, _ in instance.guards:
        match guard:
            case Arith("==", (Query() as query, int(value))) if query.name not in analyses.KNOWN:
                yield query, value


class _Scratch(Case):
    """A case that no assumption makes impossible."""

    def assume(self, *conditions: Formula) -> None:
        pass


def _matched(world: World, instance: Instance) -> Frame:
    """Binds each name of the pattern to an unknown."""
    case, frame = world.case, Frame(world, world.left, {}, {})
    for symbol, domain in instance.domains.items():
        is_named = "." not in symbol.name  # the names that expansion makes up have a dot
        frame.symbols[symbol] = case.choice(symbol.name if is_named else f"?{symbol.name}", domain)
    terms = list(subterms(instance.pattern))
    # A name that is also an index has the index's range, and the constant is its low bits.
    taken = {
        *frame.symbols,
        *(value for term in terms if isinstance(term, Node) for _, value in term.indices),
    }
    for term in terms:
        if isinstance(term, Const) and isinstance(term.value, Sym) and term.value not in taken:
            bits = case.concrete(frame.static(term.shape.bits))
            frame.symbols[term.value] = case.number(term.value.name, 0, (1 << bits) - 1)
            case.shown[term.value.name] = vector_of(bits, frame.symbols[term.value])
    for term in terms:
        if isinstance(term, Node):
            for name, value in term.indices:
                if isinstance(value, Sym) and value not in frame.symbols:
                    frame.symbols[value] = any_index(case, world.ops[term.op], name, value.name)
        elif isinstance(term, Var) and term.shape is None:
            frame.names.setdefault(term.name, Deref(world, term.name))
    for node in nodes_in(instance.pattern):
        for operand, term in zip(world.ops[node.op].operands, node.operands, strict=False):
            if isinstance(term, Var) and operand.shape.is_float:
                case.floats.add(term.name)
        for term in filter(is_carried, node.operands) if is_modelled(world.ops[node.op]) else ():
            assert isinstance(term, Var) and term.shape
            frame.names[term.name] = carried_operand(term.name, *frame.shape(term.shape))
    for term in terms:
        if isinstance(term, Var) and term.shape and term.name not in frame.names:
            vector = case.any_vector(f"value {term.name}", *frame.shape(term.shape))
            frame.names[term.name] = case.shown[term.name] = vector
    return frame


def assume_match(theory: Theory, instance: Instance, choices: Choices, *, runs: bool = True) -> Frame:
    """A case in which the pattern has matched and meets the guards. If it `runs`, it is defined too."""
    pattern = instance.pattern
    world = World(theory, Case(choices, theory.memberships), pattern)
    world.in_fact, world.has_components = instance.rule.kind == "fact", instance.has_components
    frame = _matched(world, instance)
    for asked in (part for guard, _ in instance.guards for part in unknowns(guard)):
        if isinstance(asked, Query) and asked.name == "is_uniform" and isinstance(asked.args[0], Var):
            frame.static(asked)  # before the pattern looks at other lanes
    if instance.rule.is_group:
        _use_equations(frame, instance)
    if runs:
        _assume_of_indices(frame, instance)
        _run_nested_loads(frame, pattern)
        frame.term(pattern)
    world.case.assume(*(frame.static(guard) for guard, _ in instance.guards))
    return frame


def _assume_of_indices(frame: Frame, instance: Instance) -> None:
    """A pure root's meaning then goes only the way that the guards on its indices allow."""
    root = instance.pattern
    if isinstance(root, Node) and frame.world.ops[root.op].effect is Effect.PURE:
        indices = {value for _, value in root.indices if isinstance(value, Sym)}
        guards = (guard for guard, _ in instance.guards if indices and indices.issuperset(unknowns(guard)))
        frame.case.assume(*map(frame.static, guards))


def _use_equations(frame: Frame, instance: Instance) -> None:
    """With several statements, the solver is far quicker if it is not left to find what the guards fix."""
    world, terms = frame.world, list(subterms(instance.pattern))
    constants = {term.value for term in terms if isinstance(term, Const)}
    indices = {value for node in nodes_in(instance.pattern) for _, value in node.indices}
    indices -= {*constants, *instance.domains}
    may_guess = UNPAIRED not in frame.case.choices and len(members_of(instance.pattern)) == 2
    for guard, _ in instance.guards:
        if not isinstance(guard, Arith) or guard.op != "==":
            continue
        subject, value = guard.args
        is_size = all(part in instance.domains for part in unknowns(value))
        if isinstance(subject, Sym) and subject in indices and (is_size or value in indices):
            frame.symbols[subject] = frame.static(value)
        elif may_guess and is_size and constants.intersection(unknowns(subject)):
            world.left.neighbours = world.right.neighbours = Neighbours(frame.case, frame.static(value))


def _run_nested_loads(frame: Frame, pattern: Term) -> None:
    """A load in a pattern may stand in any branch: `imul(x, 0)` shares its class with every 0.

    So its promises hold only if a statement cannot have its operand without it. They never hold for a value, whose
    class is everyone's.
    """
    world = frame.world
    in_arms = statements_in_arms(pattern)  # they run when the branch does
    nodes = (node for node in nodes_in(pattern) if node not in in_arms)
    loads = [node for node in nodes if world.ops[node.op].effect is not Effect.PURE]
    needed = [pattern] if loads[:1] == [pattern] else []
    for term in needed:  # it grows
        if isinstance(term, Node) and (term in loads or term.op in _KEEPS_ITS_OPERANDS):
            needed += term.operands
    for load in reversed(loads):
        if load is not pattern and not load.turn:
            frame.trace = (
                world.left if load in needed else Trace(world.case, world.left.grain, True, has_run=False)
            )
            frame.term(load)
            world.left.meaningless |= frame.trace.meaningless
    frame.trace, world.left.inherited = world.left, len(world.left.reads)

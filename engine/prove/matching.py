"""The left side of an instance: an unknown for each name of its pattern, and its guards as assumptions."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from nirsat.engine.egraph.schema import encode
from nirsat.engine.ir.flags import ALL_MODES
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Kind
from nirsat.engine.ir.well_typed import ATOMIC_OPS, SWAP_OPS
from nirsat.engine.language.choices import MODE_SETS
from nirsat.engine.language.instances import Instance
from nirsat.engine.language.terms import Arith, Const, Node, Query, Sym, Var, subterms
from nirsat.engine.prove import analyses
from nirsat.engine.prove.attributes import MAX_ALIGNMENT, MAX_SLOTS, any_alignment, attribute
from nirsat.engine.prove.case import IDENTITIES, NAMES, WORD, Case, Choices, FormatOf, Open, vector_of
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.execution import Frame, World
from nirsat.engine.prove.formulas import Formula
from nirsat.engine.prove.theory import Theory

# What is not listed is a 32-bit number, signed or not.
_INDEX_RANGES = {
    **dict.fromkeys(("type", "var", "field", "wrmask"), IDENTITIES),
    **dict.fromkeys(("access", "src_access", "dst_access", "range", "range_base", "ptr_stride"), (0, WORD)),
    **dict.fromkeys(("align_mul", "align_offset"), (0, MAX_ALIGNMENT)),
    **dict.fromkeys(("location", "slots"), (0, MAX_SLOTS)),
    **dict.fromkeys(("in_bounds", "dual_src"), (0, 1)),
    "mem_modes": (0, ALL_MODES),
    "offset_shift": (0, 31),
}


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
    for term in terms:
        if isinstance(term, Const) and isinstance(term.value, Sym) and term.value not in frame.symbols:
            bits = case.concrete(frame.static(term.shape.bits))
            frame.symbols[term.value] = case.number(term.value.name, 0, (1 << bits) - 1)
            case.shown[term.value.name] = vector_of(bits, frame.symbols[term.value])
    for term in terms:
        if isinstance(term, Node):
            for name, value in term.indices:
                if isinstance(value, Sym) and value not in frame.symbols:
                    frame.symbols[value] = _any_index(case, world.ops[term.op], name, value.name)
        elif isinstance(term, Var) and term.shape is None:
            frame.names.setdefault(term.name, Deref(world, term.name))
    for term in terms:
        if isinstance(term, Var) and term.shape and term.name not in frame.names:
            vector = case.any_vector(f"value {term.name}", *frame.shape(term.shape))
            frame.names[term.name] = case.shown[term.name] = vector
    return frame


def _any_index(case: Case, op: Op, index: str, label: str) -> Formula:
    if index == "atomic_op" and op.indices[index] in (*ATOMIC_OPS, *SWAP_OPS):
        return case.choice(label, [*map(encode, SWAP_OPS if op.indices[index] in SWAP_OPS else ATOMIC_OPS)])
    if index == "align_mul" and op.kind is not Kind.DEREF:
        case.shown[label] = multiple = any_alignment(case, label)
        return multiple
    if index in ("modes", "memory"):
        return case.choice(label, MODE_SETS)
    if isinstance(op.indices[index], str):
        return case.number(label, *NAMES)
    if index in ("base", "component") and "location" in op.indices:
        return case.number(label, 0, 3 if index == "component" else MAX_SLOTS)
    if index == "base" and all(operand.name != "address" for operand in op.operands):
        return case.number(label, 0, WORD)
    return case.number(label, *_INDEX_RANGES.get(index, (-(1 << 31), WORD)))


def assume_match(theory: Theory, instance: Instance, choices: Choices) -> Frame:
    """A case in which the pattern has matched, is defined, and meets the guards."""
    pattern = instance.pattern
    world = World(theory, Case(choices, theory.memberships), pattern)
    world.in_fact = instance.rule.kind == "fact"
    frame = _matched(world, instance)
    frame.term(pattern)
    world.case.assume(*(frame.static(guard) for guard, _ in instance.guards))
    return frame

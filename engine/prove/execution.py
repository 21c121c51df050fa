"""Runs terms on formulas: a rule's two sides, and the meanings and format members that they use."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import cached_property, partial

from nirsat.engine.egraph.schema import decode, encode
from nirsat.engine.ir import flags
from nirsat.engine.ir.ops import CASTS, GIVES, GROUP_OPS, MATCHED_IFS, ONE_WAY_DEREF, Effect
from nirsat.engine.ir.program import Kind
from nirsat.engine.language.branches import as_branch
from nirsat.engine.language.places import ARRAYED, COMPONENT, SLOT_NUMBER, SlotPlace
from nirsat.engine.language.state import Clash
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
)
from nirsat.engine.language.vocabulary import ANALYSES
from nirsat.engine.prove import analyses
from nirsat.engine.prove.accesses import require_alignment_indices
from nirsat.engine.prove.attributes import attribute
from nirsat.engine.prove.call import Call
from nirsat.engine.prove.case import (
    IDENTITIES,
    Case,
    FormatOf,
    NoAddress,
    Open,
    Unsupported,
    Vector,
    either,
    vector_of,
)
from nirsat.engine.prove.chains import (
    CastDeref,
    ElementDeref,
    FieldDeref,
    NeighbourDeref,
    VariableDeref,
    WildcardDeref,
)
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.prove.indices import is_possible
from nirsat.engine.prove.latitude import as_float
from nirsat.engine.prove.loops import run_loop
from nirsat.engine.prove.memory import UNPAIRED, Grain, Trace
from nirsat.engine.prove.names import label_of
from nirsat.engine.prove.operations import run_builtin
from nirsat.engine.prove.others import Subgroup
from nirsat.engine.prove.placed import PLACED, Guess
from nirsat.engine.prove.pointers import Codec
from nirsat.engine.prove.textures import Textures
from nirsat.engine.prove.theory import Theory
from nirsat.engine.prove.uniformity import found_uniform
from nirsat.engine.smt.arithmetic import STATIC_OPERATIONS
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, wrap
from nirsat.engine.smt.logic import every, implies, negated, select
from nirsat.engine.support.errors import NirsatError

OPAQUE = "derefs are opaque"  # a choice: accesses through derefs are only compared operand by operand
_FOR_THE_EMITTER = "grow_memory"  # it does nothing when it runs, and must still stay
_MAX_DEPTH = 40  # of meanings within meanings


class World:
    """The program that a case speaks of."""

    def __init__(self, theory: Theory, case: Case, pattern: Term) -> None:
        self.theory, self.case, self.ops = theory, case, theory.library.ops
        self.derefs_are_opaque = bool(case.choices.get(OPAQUE))
        self.splits_copies = isinstance(pattern, Node) and pattern.op == "copy_deref"
        self.in_fact = self.has_components = False
        self.tolerance = 0  # in ulps, if the rule is an approximation
        grain = Grain(case)
        self.left, self.right = Trace(case, grain, is_left=True), Trace(case, grain, is_left=False)
        self.left.is_group = self.right.is_group = isinstance(pattern, Node) and pattern.op in GROUP_OPS
        self.right.model = None if UNPAIRED in case.choices else self.left
        self.formats = {
            key.modes: str(name) for key, name in case.choices.items() if isinstance(key, FormatOf)
        }
        self.textures = Textures(case, lambda: self.subgroup, lambda: self.has_subgroup)
        self.guesses: dict[Guess, Formula] = {}
        self.in_bounds: dict[Formula, Formula] = {}  # of the left side's array steps, by their identity
        self._members: dict[object, Vector] = {}
        for modes, name in self.formats.items():
            case.assume(lift(self._format_of(modes) == name))

    @cached_property
    def subgroup(self) -> Subgroup:
        return Subgroup(self.case)

    @property
    def has_subgroup(self) -> bool:
        return "subgroup" in vars(self)

    def _format_of(self, modes: int) -> str | None:
        memory = modes | flags.TEMP if modes & flags.TEMP else modes
        return next((name for known, name in self.formats.items() if known & memory), None)

    def places(self, mode: Formula) -> list[SlotPlace]:
        if PLACED not in self.case.choices:
            return []
        stage = decode(self.case.concrete(attribute(self.case, "shader.stage")))
        return [
            each for each in self.theory.library.places(str(stage)) if each.mode == self.case.concrete(mode)
        ]

    def place_frame(self, arrayed: Formula, slot: Formula, component: Formula) -> Frame:
        names: dict[str, Vector | Deref] = {ARRAYED.name: vector_of(32, arrayed)}
        return Frame(self, self.left, names, {SLOT_NUMBER: slot, COMPONENT: component})

    def has_address(self, modes: Formula) -> bool:
        known = self.case.concrete(modes)
        if (name := self._format_of(known)) is None:
            raise Open(FormatOf(known), self.theory.library.every_case.formats(known))
        return name != "none"

    def codec(self, modes: Formula) -> Codec:
        codec = self.known_codec(modes) if self.has_address(modes) else None
        if codec is None:
            raise NoAddress
        return codec

    def known_codec(self, modes: Formula) -> Codec | None:
        return self._codec(self._format_of(modes.low), modes.low) if modes.op == "const" else None

    def descriptor_codec(self, call: Call) -> Codec | None:
        names = {self.theory.descriptors.get(mode) for mode in ("ubo", "ssbo")}
        codec = self._codec(names.pop(), flags.SSBO) if len(names) == 1 else None
        shape = codec and tuple(map(self.case.concrete, call.result))
        return codec if codec and shape == (codec.format.bits, codec.format.components) else None

    def _codec(self, name: str | None, modes: int) -> Codec | None:
        format_ = self.theory.library.formats.get(name or "")
        if format_ is None or format_.kind == "opaque":
            return None
        is_users = not self.theory.library.declarations.format_places[format_.name].source.shipped
        return Codec(self.case, format_, modes, partial(self._member, format_.name), is_users)

    def _member(self, format_: str, member: str, mode: int, arguments: Mapping[str, Vector]) -> Vector:
        key = format_, member, mode, *(lane for v in arguments.values() for lane in self.case.all_lanes(v))
        if key not in self._members:
            frame = Frame(self, self.left, dict(arguments), {})
            self._members[key] = frame.value(self.theory.member(format_, member, mode))
        return self._members[key]


class Frame:
    """The names of one rule or one meaning. `trace` is the side that is running."""

    def __init__(
        self,
        world: World,
        trace: Trace,
        names: dict[str, Vector | Deref],
        symbols: dict[Sym, Formula],
        caller: Call | None = None,
        depth: int = 0,
    ) -> None:
        self.world, self.case, self.trace = world, world.case, trace
        self.names, self.symbols, self.caller, self.depth = names, symbols, caller, depth
        self._derefs: dict[Node, Deref] = {}
        # Hashing a large term is slow. Each term is held, or another could get its id.
        self._by_identity: dict[int, tuple[Term, Vector | Deref | None]] = {}
        self._statics: dict[int, Formula] = {}
        self._queries: dict[Query, Formula] = {}

    def inner(self, trace: Trace, names: Mapping[str, Vector]) -> Frame:
        """For one trip of a loop, whose terms have other values in the next."""
        trip = copy.copy(self)
        trip.trace, trip.names = trace, {**self.names, **names}
        trip._derefs, trip._by_identity = dict(self._derefs), dict(self._by_identity)
        return trip

    def static(self, static: Static) -> Formula:
        if isinstance(static, int | str):
            return lift(encode(static))
        if isinstance(static, Sym):
            return self.symbols[static]
        if id(static) not in self._statics:
            if isinstance(static, Arith):
                self._statics[id(static)] = STATIC_OPERATIONS[static.op](*map(self.static, static.args))
            else:
                if static not in self._queries:
                    self._queries[static] = self._query(static)
                self._statics[id(static)] = self._queries[static]
        return self._statics[id(static)]

    def fix(self, static: Static, value: Formula) -> None:
        """Gives a piece of arithmetic a value that is known to equal it."""
        self._statics[id(static)] = value

    def _query(self, query: Query) -> Formula:
        subjects = [arg for arg in query.args if is_term(arg)]
        if not subjects:
            numbers = (self.static(arg) for arg in query.args if not isinstance(arg, Term))
            return attribute(self.case, query.name, *numbers)
        subject = self.term(subjects[0])
        assert subject is not None
        if query.name == "is_uniform" and isinstance(subject, Vector):
            label = f"is_uniform({label_of(subjects[0])})"
            return found_uniform(self.case, subject, label, is_variable=isinstance(subjects[0], Var))
        if query.name in ANALYSES:
            return analyses.finding(
                self.case, query.name, subject, label_of(subjects[0]), in_fact=self.world.in_fact
            )
        found: Formula | None = getattr(subject, query.name.removeprefix("deref."), None)
        if found is None:
            raise Unsupported(f"the prover knows no meaning for {query.name}")
        return found

    def shape(self, shape: Shape) -> tuple[Formula, Formula]:
        return self.static(shape.bits), self.static(shape.components)

    def value(self, term: Term) -> Vector:
        value = self.term(term)
        assert isinstance(value, Vector)
        return value

    def term(self, term: Term) -> Vector | Deref | None:
        if isinstance(term, Var):
            return self.names[term.name]
        if id(term) not in self._by_identity:
            value = self._constant(term) if isinstance(term, Const) else self._node(term)
            self._by_identity[id(term)] = term, value
        return self._by_identity[id(term)][1]

    def _constant(self, constant: Const) -> Vector:
        value, (bits, count) = self.static(constant.value), self.shape(constant.shape)
        if value.low < 0 or value.high >> bits.low:
            value = wrap(value, self.case.concrete(bits))
        return Vector(bits, count, lambda lane: value)

    def _node(self, node: Node) -> Vector | Deref | None:
        if node.op in MATCHED_IFS:
            return self._branch(as_branch(node))
        op = self.world.ops[node.op]
        if op.name in GROUP_OPS:
            for member in node.operands:
                self.term(member)
            return None
        if op.name == GIVES:  # obligations.py compares its operand
            return None
        if op.kind is Kind.DEREF and node in self._derefs:
            return self._derefs[node]
        operands = {}
        for operand, term in zip(op.operands, node.operands, strict=True):
            value = self.term(term)
            assert value is not None
            operands[operand.name] = value
        indices = {name: self.static(value) for name, value in node.indices}
        call = Call(op, operands, indices, self.shape(node.shape) if node.shape else None, self.caller)
        if not (self.trace.is_left or self.caller):
            for name, index in indices.items():
                failure = f"the right side gives {op.name} a {name} that it cannot have"
                self.trace.require(failure, is_possible(op, name, index), (name, index))
        if op.kind is Kind.DEREF:
            self._derefs[node] = self._deref(call, node)
            return self._derefs[node]
        if op.name == _FOR_THE_EMITTER:
            self.trace.happen(op.name, {**indices, "bytes": call.value("bytes")})
        result = self._unfold(call) if op.has_meaning else run_builtin(self.world, self.trace, call)
        if result and op.gives_float:
            if op.effect is Effect.PURE:
                return as_float(self.case, call, result)
            result.is_float |= not op.has_meaning
        return result

    def _deref(self, call: Call, node: Node) -> Deref:
        op, label, indices = node.op, label_of(node), call.indices
        if op == ONE_WAY_DEREF:
            return call.deref()
        if op == "deref_var":
            return VariableDeref(self.world, label, indices["var"])
        if op in CASTS:
            require_alignment_indices(
                self.trace, indices["align_mul"], indices["align_offset"], optional=True
            )
            (source,) = call.operands.values()
            return CastDeref(self.world, label, source, indices, is_matched=self.trace.is_left)
        step: FieldDeref | ElementDeref | WildcardDeref
        if op == "deref_array_wildcard":
            step = WildcardDeref(call.deref(), label)
        elif op == "deref_struct":
            step = FieldDeref(call.deref(), label, indices["field"])
        elif op in ("deref_array", "deref_ptr_as_array"):
            index, bits = call.value("index")[0], self.case.concrete(call.value("index").bits)
            if op == "deref_ptr_as_array":
                return NeighbourDeref(call.deref(), label, index, bits)
            is_constant = TRUE if isinstance(node.operands[1], Const) else unknown("?constant", 0, 1, index)
            step = ElementDeref(call.deref(), label, index, bits, is_constant, indices["in_bounds"])
            self._mind_promise(step)
        else:
            raise Unsupported(f"the prover knows no meaning for {op}")
        self.trace.require(f"the right side applies {op} to a type that it does not fit", step.is_well_typed)
        return step

    def _mind_promise(self, step: ElementDeref) -> None:
        """A step that says `in_bounds` is the same deref as the left side's only if that one says so too."""
        promised = self.world.in_bounds
        if self.trace.is_left:
            promised[step.identity] = step.in_bounds
        else:
            is_known = implies(step.in_bounds, promised.get(step.identity, FALSE))
            step.identity = select(is_known, step.identity, unknown("?in bounds", *IDENTITIES, step.identity))

    def _unfold(self, call: Call) -> Vector | None:
        """Runs an operation's declared meaning."""
        if self.depth > _MAX_DEPTH:
            raise Unsupported(f"the meaning of {call.op.name} unfolds without end")
        symbols: dict[Sym, Formula] = {}

        def static(formula: Formula, label: str) -> Static:
            if formula.op == "const":
                return decode(formula.low)
            symbols[Sym(label)] = formula
            return Sym(label)

        shapes = [(v.bits, v.count) if isinstance(v, Vector) else None for v in call.operands.values()]
        shapes.append(call.shape)
        known = [
            s and Shape(static(s[0], f"{k} bits"), static(s[1], f"{k} count")) for k, s in enumerate(shapes)
        ]
        indices = {name: static(value, f"index {name}") for name, value in call.indices.items()}
        frame = Frame(self.world, self.trace, dict(call.operands), symbols, call, self.depth + 1)
        meaning = self.world.theory.meaning(
            call.op.name, known, indices, lambda test: self.case.decide(frame.static(test))
        )
        if isinstance(meaning, NirsatError):
            # It may only have failed for want of a width or count.
            for formula in [part for shape in shapes for part in shape or ()]:
                self.case.concrete(formula)
            if not isinstance(meaning, Clash):
                raise Unsupported(f"in the meaning of {call.op.name}: {meaning.message}")
            self.trace.require(f"{call.op.name} has no meaning at this shape: {meaning.message}", FALSE)
            return self.case.any_vector("undefined", *call.shape) if call.shape else None
        return frame.sequence(meaning)

    def sequence(self, sequence: Sequence) -> Vector | None:
        for step in sequence.steps:
            if isinstance(step.action, Loop):
                run_loop(self, step.action, self.world.ops)
                continue
            result = self._branch(step.action) if isinstance(step.action, Branch) else self._node(step.action)
            if step.result and result:
                self.names[step.result.name] = result
        return self.value(sequence.result) if sequence.result else None

    def _branch(self, branch: Branch) -> Vector | None:
        condition, outer = self.value(branch.condition)[0], self.trace.path
        results = []
        for arm, taken in ((branch.then, condition), (branch.otherwise, negated(condition))):
            self.trace.path = every(outer, taken)
            results.append(self.sequence(arm))
        self.trace.path = every(outer, negated(self.trace.ended))
        a, b = results
        return either(condition, a, b) if a and b else None

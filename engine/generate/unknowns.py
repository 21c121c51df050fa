"""Values for what a pattern leaves open, such that its guards hold: widths, constants, indices and bounds."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from random import Random

from nirsat.engine.generate import textures
from nirsat.engine.generate.goals import Goal, Unsolved
from nirsat.engine.generate.roles import Role, role_of
from nirsat.engine.generate.types import chance
from nirsat.engine.ir import flags
from nirsat.engine.ir.floats import FRACTION_BITS, encoder
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import Op, OpTable
from nirsat.engine.ir.program import Kind
from nirsat.engine.ir.slots import first_slot
from nirsat.engine.ir.well_typed import ATOMIC_OPS, SWAP_OPS
from nirsat.engine.language.groups import members_of
from nirsat.engine.language.statics import arith, evaluate, unknowns
from nirsat.engine.language.terms import Arith, Const, Node, Query, Static, Sym, Term, Var, subterms

Value = int | str
_Draw = Callable[[Random], Value]

BOUNDS = ("highest", "lowest", "zeros", "is_constant", "is_uniform")

_REDRAWS = 120
_FAR = 1 << 300  # the distance of a guard that has no measure
_WIDTHS = (32, 32, 64, 16, 8, 1)
_COUNTS = (1, 1, 1, 1, 1, 2, 4, 3, 2, 4, 3, 2, 8, 5, 16)
_SMALL = (1, 0, 2, 3, 4, 5, 7, 8, 12, 16)
_REALS = (1.0, 0.0, -0.0, 2.0, -1.0, 0.5, 3.0, 0.1, 1000.0, float("inf"), float("nan"))
_USUAL_SHAPES: dict[Role, tuple[int, int]] = {
    "address": (64, 1), "buffer": (32, 1), "image": (64, 1), "coord": (32, 4), "level": (32, 1), "lane": (32, 1),
}  # fmt: skip
_ACCESS: tuple[int, ...] = (
    0,
    0,
    0,
    0,
    flags.ACCESS["coherent"],
    flags.VOLATILE,
    flags.ATOMIC | flags.ACCESS["coherent"],
)
_ACCESS += (flags.ACCESS["non-uniform"],)
_TEXELS = ("uint32", "float32", "int32")
_SCOPES = ("WORKGROUP", "NONE", "SUBGROUP")
_INDICES: dict[str, tuple[Value, ...]] = {
    **dict.fromkeys(("access", "src_access", "dst_access"), _ACCESS),
    **dict.fromkeys(("dest_type", "src_type"), _TEXELS),
    **dict.fromkeys(("in_bounds", "passes", "is_signed"), (0, 1)),
    **dict.fromkeys(("component", "field", "binding"), (0, 0, 1, 2, 3)),
    "align_mul": (1, 1, 4, 2, 8, 16),
    "align_offset": (0, 0, 0, 4, 1, 2, 8),
    "base": (0, 0, 4, 16, 1, 40),
    "slots": (4, 1, 2),
    "offset_shift": (0, 0, 0, 1, 2),
    "image_dim": ("2D", "3D", "1D", "Buf", "Cube", "2D-MSAA"),
    "sampler_dim": textures.DIMENSIONS,
    "gather_component": (0, 1, 2, 3),
    "image_array": ("false", "false", "true"),
    "reduction_op": ("iadd", "umin", "imax", "iand", "ior", "ixor", "imul", "imin", "umax"),
    "cluster_size": (0, 0, 2, 4),
    "execution_scope": _SCOPES,
    "memory_scope": (*_SCOPES, "DEVICE"),
    "mem_semantics": ("ACQ|REL", "ACQ", "REL"),
    "mem_modes": (
        flags.SHARED,
        flags.GLOBAL,
        flags.TEMP,
        flags.SHARED | flags.GLOBAL,
        flags.TEMP | flags.SHARED,
    ),
    "interp_mode": ("INTERP_MODE_SMOOTH", "INTERP_MODE_NOPERSPECTIVE"),
}
_OF_CASTS = ("type", "var", "modes", "ptr_stride")  # they follow from the deref that is built


class Unknowns:
    def __init__(self, goal: Goal, ops: OpTable, stage: str) -> None:
        self.goal, self.ops, self.stage = goal, ops, stage
        self.values: dict[Sym | Query, Value] = {}
        self.roles: dict[Term, Role] = {}
        self._draws: dict[Sym | Query, _Draw] = {}
        self._widths: dict[Sym | Query, Static] = {}  # of those that are bit patterns
        self._usual: dict[Static, int] = {}
        self._guards = list(goal.guards)
        for symbol, domain in goal.domains.items():
            order = _WIDTHS if symbol.name.startswith("bits") else _COUNTS if 0 not in domain else domain
            self._draws[symbol] = partial(_one_of, [size for size in order if size in domain] or domain)
        for shape in (term.shape for term in goal.terms if term.shape):
            for size, options in (shape.bits, _WIDTHS), (shape.components, _COUNTS):
                for asked in unknowns(size):  # a type's, which the type that is built must then bear out
                    self._draws.setdefault(asked, partial(_one_of, options))
        for node in goal.nodes:
            self._add_node(node, ops[node.op])
        for term in goal.terms:
            if isinstance(term, Const):
                self._add_constant(term, is_float=False)
        for part in goal.parts:
            if isinstance(part, Query) and part.name in BOUNDS:
                self._add_bounds(part)

    def draw(self, random: Random, patient: Random) -> None:
        """`patient` makes the many draws that the guards may need."""
        self.values = {}
        for unknown, draw in self._draws.items():
            is_usual = isinstance(unknown, Sym) and self._usual.get(unknown) in self.goal.domains.get(
                unknown, ()
            )
            self.values[unknown] = self._usual[unknown] if is_usual else draw(random)
        guards = [guard for guard in self._guards if all(part in self.values for part in unknowns(guard))]
        stretches = chance(random, 40)
        for attempt in range(_REDRAWS):
            broken = [guard for guard in guards if not self.of(guard)]
            if not broken:
                return self._stretch(guards, patient) if stretches else None
            guard = patient.choice(broken)
            if not (parts := list(unknowns(guard))):
                break
            if members_of(
                self.goal.pattern
            ):  # a narrow address would meet a guard on a distance, and lead nowhere
                parts = [part for part in parts if part not in self._usual] or parts
            unknown = patient.choice(parts)
            before = self.values[unknown]
            self.values[unknown] = self._draws[unknown](patient)
            if attempt % 20 == 19 and unknown not in self.goal.domains:
                self._approach(unknown, [each for each in guards if unknown in unknowns(each)])
            if sum(not self.of(each) for each in guards) > len(broken) + (attempt % 10 == 0):
                self.values[unknown] = before
        raise Unsolved("no constants, widths and indices were found for which its guards hold")

    def of(self, static: Static) -> Value:
        """Raises KeyError for what only the program can answer."""
        return evaluate(static, self.lookup)

    def lookup(self, unknown: Sym | Query) -> Value:
        value = self.values[unknown]
        return int(value) & mask(int(self.of(self._widths[unknown]))) if unknown in self._widths else value

    def _stretch(self, guards: list[Static], random: Random) -> None:
        """Takes one number as far up or down as the guards allow, since that is where they are most often wrong."""
        asked = (part for guard in self.goal.guards for part in unknowns(guard))
        if not (numbers := [part for part in asked if part in self._widths]):
            return
        unknown, sign = random.choice(numbers), random.choice((1, 1, -1))
        guards = [guard for guard in guards if unknown in unknowns(guard)]
        bits, best = int(self.of(self._widths[unknown])), int(self.lookup(unknown))
        for bit in reversed(range(bits)):
            self.values[unknown] = further = best + sign * (1 << bit)
            if 0 <= further <= mask(bits) and all(map(self.of, guards)):
                best = further
        self.values[unknown] = best

    def _approach(self, unknown: Sym | Query, guards: list[Static]) -> None:
        """Moves a number by ever smaller steps, for as long as the guards come nearer to holding."""
        best = self.values[unknown]
        if isinstance(best, str):
            return

        def distance(number: int) -> int:
            self.values[unknown] = number
            return sum(map(self._distance, guards))

        bits = int(self.of(self._widths.get(unknown, 32)))
        for bit in (*range(bits), *reversed(range(bits)), *reversed(range(bits))):
            if not distance(best):
                return
            best = min((best, best + (1 << bit) & mask(bits), best - (1 << bit) & mask(bits)), key=distance)
        self.values[unknown] = best

    def _distance(self, guard: Static) -> int:
        if self.of(guard):
            return 0
        if isinstance(guard, Arith) and guard.op in ("&&", "||"):
            return (sum if guard.op == "&&" else min)(map(self._distance, guard.args))
        if isinstance(guard, Arith) and guard.op in ("==", "<", "<="):
            left, right = map(self.of, guard.args)
            if isinstance(left, int) and isinstance(right, int):
                return 1 + abs(left - right)
        return _FAR

    def _add_node(self, node: Node, op: Op) -> None:
        for position, operand in enumerate(node.operands):
            role = self.roles.get(node, "data") if op.kind is Kind.ALU else role_of(op, position)
            if position and op.kind is Kind.ALU and role == "address":
                role = "offset"
            self.roles.setdefault(operand, role)
            if operand.shape and op.kind is not Kind.ALU and role in _USUAL_SHAPES:
                self._prefer(operand, *_USUAL_SHAPES[role])
            if isinstance(operand, Const) and op.declared_shapes[position].is_float:
                self._add_constant(operand, is_float=True)
        indices = dict(node.indices)
        if op.optional:
            self._guards += textures.fitting_counts(node, op)
        data = node if op.value_source is None else node.operands[op.value_source]
        data = node.operands[0] if op.name == "vote_feq" else data
        if op.optional and data.shape:
            self._prefer(data, 32, 2 if op.name == "txs" else 4)
        elif "image_dim" in indices and data.shape:
            self._prefer(data, 32, 4 if "src_type" in indices or "dest_type" in indices else 1)
        elif "atomic_op" in indices and data.shape:
            self._usual.setdefault(data.shape.components, 1)
        elif "location" in indices and "component" in indices and data.shape:
            self._guards.append(arith("<=", arith("+", indices["component"], data.shape.components), 4))
        for name, value in node.indices:
            if (
                isinstance(value, Sym)
                and value not in self._draws
                and not (name in _OF_CASTS and not node.shape)
            ):
                self._draws[value] = self._index(op, name, data)
        if data.shape and isinstance(data.shape.bits, Sym) and _may_take_floats(op, indices):
            self._guards.append(arith("<=", 16, data.shape.bits))
        if "wrmask" in indices and data.shape and isinstance(indices["wrmask"], Sym):
            self._widths[indices["wrmask"]] = data.shape.components
            self._guards.append(arith("<", 0, indices["wrmask"]))
        elif "wrmask" in indices and data.shape:
            self._guards.append(arith("==", arith(">>", indices["wrmask"], data.shape.components), 0))
        if "align_mul" in indices and "align_offset" in indices:
            multiple, offset = indices["align_mul"], indices["align_offset"]
            self._guards.append(arith("==", arith("&", multiple, arith("-", multiple, 1)), 0))
            self._guards += arith("<=", 0, offset), arith("<", offset, arith("max", multiple, 1))

    def _prefer(self, term: Term, bits: int, components: int) -> None:
        assert term.shape
        self._usual.setdefault(term.shape.bits, bits)
        self._usual.setdefault(term.shape.components, components)

    def _index(self, op: Op, name: str, data: Term) -> _Draw:
        default = op.indices[name]
        options = _INDICES.get(name, (default,) if op.place.source.shipped else (default, *_SMALL))
        if name == "wrmask":
            return lambda random: -1 - random.choice((0, 0, random.randrange(16), random.randrange(1 << 16)))
        if name == "atomic_op":
            options = SWAP_OPS if default in SWAP_OPS else ATOMIC_OPS[:-1]
        elif name == "dest_type" and op.optional:
            options = (default,)
        elif name == "location":
            mode = flags.SHADER_IN if "input" in op.name else flags.SHADER_OUT
            options = (first_slot(self.stage, mode), first_slot(self.stage, mode) + 1)
        options = tuple(option for option in options if type(option) is type(default))
        symbol = dict(next(node for node in self.goal.nodes if node.op == op.name).indices)[name]
        for guard in self.goal.parts:
            if isinstance(guard, Arith) and symbol in guard.args:
                named = [each for each in guard.args if isinstance(each, int | str)]
                options += tuple(each for each in named if type(each) is type(default))
        return partial(_one_of, options)

    def _add_constant(self, constant: Const, is_float: bool) -> None:
        if isinstance(symbol := constant.value, Sym) and symbol not in self._draws:
            self._widths[symbol] = constant.shape.bits
            self._draws[symbol] = partial(self._number, constant, is_float)

    def _add_bounds(self, query: Query) -> None:
        """A bound on an input can be arranged. One on an operation is left to bounds on its inputs."""
        subject = query.args[0]
        assert isinstance(subject, Var | Const | Node)
        for var in subterms(subject):
            if not isinstance(var, Var) or not var.shape:
                continue
            bound = Query(query.name, (var,))
            if query.name == "is_constant":
                self._draws[bound] = partial(_one_of, (0, 0, 0, 1))
            elif query.name == "is_uniform":
                self._draws[bound] = partial(_one_of, (1, 0))
            else:
                self._widths[bound], self._draws[bound] = (
                    var.shape.bits,
                    partial(self._bound, query.name, var),
                )

    def _bound(self, name: str, var: Var, random: Random) -> int:
        assert var.shape
        bits = int(self.of(var.shape.bits))
        if name == "zeros" and random.randrange(2):
            return random.choice((1, -1)) * mask(random.randrange(bits + 1))
        if name == "highest" and random.randrange(2):
            return mask(bits - random.randrange(bits))
        return self._number(var, False, random)

    def _number(self, term: Term, is_float: bool, random: Random) -> int:
        assert term.shape
        bits = int(self.of(term.shape.bits))
        form = random.randrange(8)
        if is_float and bits in FRACTION_BITS and form < 5:
            return encoder(bits)(random.choice(_REALS))
        if form < 2 or (self.roles.get(term, "data") != "data" and form < 5):
            return random.choice(_SMALL)
        if form == 2:
            return -random.choice(_SMALL)
        if form < 5 and self.goal.numbers:
            return random.choice(self.goal.numbers) + random.choice((0, 1, -1))
        if form < 7:
            power = random.choice((random.randrange(bits), bits - 1, bits.bit_length() - 1))
            return (1 << power) + random.choice((0, 0, -1, 1))
        return random.getrandbits(1 + random.randrange(bits))


def _may_take_floats(op: Op, indices: dict[str, Static]) -> bool:
    """Although its declaration allows widths that no float has."""
    named = indices.get("atomic_op", indices.get("reduction_op"))
    is_float = isinstance(named, str) and named.startswith("f")
    return (
        is_float
        or isinstance(indices.get("atomic_op"), Sym)
        or "atomic_f" in op.name
        or op.name == "vote_feq"
    )


def _one_of(options: tuple[Value, ...] | list[int], random: Random) -> Value:
    return random.choice(options)

"""Formulas as SMT-LIB text, in bit vectors or in integers.

An encoding may leave a part open, as any function of its arguments. "unsat" then still holds of the
formula, and "sat" may not, which is why models are replayed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from itertools import combinations, permutations

from nirsat.engine.ir.floats import QUIET_NAN
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, parts, unknowns_in, width, wrap
from nirsat.engine.smt.logic import TESTS, equal, every, implies, less, negated

_SMALL_PRODUCT = 5  # bits of the narrower factor
_FLOATS = {16: "5 11", 32: "8 24", 64: "11 53"}  # the bits of the exponent and of the significand
_ROUNDED = {"fadd": "add", "fsub": "sub", "fmul": "mul", "fdiv": "div", "ffma": "fma", "fsqrt": "sqrt"}
_TO_WHOLE = {"ftrunc": "RTZ", "fceil": "RTP", "ffloor": "RTN", "fround_even": "RNE"}


def is_barrel_shift(formula: Formula) -> bool:
    return formula.op in ("<<", ">>") and all(arg.op != "const" for arg in formula.args)


def is_hard(formula: Formula) -> bool:
    """Whether its circuit is one that a SAT solver finds hard."""
    if formula.op == "*":
        return min(width(arg)[0] for arg in formula.args) > _SMALL_PRODUCT
    return formula.op in ("/", "%", "builtin")


class Encoding(ABC):
    """`text` asserts the conditions, and `names` gives each unknown's name in it."""

    logic: str  # as SMT-LIB names it

    def __init__(self, conditions: Iterable[Formula]) -> None:
        self._lines: list[str] = []
        self._truths: dict[Formula, str] = {}
        self._open: dict[object, list[Formula]] = {}
        self.names: dict[Formula, str] = {}
        self.is_exact = True
        for condition in conditions:
            self._assert(condition)
        self._make_functions()
        self.text = "\n".join(self._lines)

    def _make_functions(self) -> None:
        """Each use of an open function is a variable of its own. Two with equal arguments must be equal."""
        done = 0
        while done < len(self.names):  # arguments may hold further unknowns
            pending, done = list(self.names)[done:], len(self.names)
            for formula in pending:
                if len(self._open[formula.op, formula.detail]) > 1:
                    self._visit(formula.args)
        for applications in list(self._open.values()):
            for a, b in combinations(applications, 2):
                same = every(*map(equal, a.args, b.args))
                if same is not FALSE:
                    self._assert(implies(same, equal(a, b)))

    def _visit(self, args: Iterable[Formula]) -> None:
        for part in unknowns_in(*args):
            self._variable(part)

    def _assert(self, condition: Formula) -> None:
        self._lines.append(f"(assert {self._truth(condition)})")

    def _define(self, sort: str, text: str) -> str:
        name = f"t{len(self._lines)}"
        self._lines.append(f"(define-fun {name} () {sort} {text})")
        return name

    def _variable(self, formula: Formula) -> str:
        if formula not in self.names:
            self.names[formula] = f"v{len(self.names)}"
            self._open.setdefault((formula.op, formula.detail), []).append(formula)
            self.is_exact &= formula.op == "unknown"
            self._declare(formula, self.names[formula])
        return self.names[formula]

    def _truth(self, formula: Formula) -> str:
        if formula.op == "const":
            return "true" if formula.low else "false"
        if formula not in self._truths:
            if formula.op in ("not", "all"):
                word = "not" if formula.op == "not" else "and"
                text = f"({word} {' '.join(map(self._truth, formula.args))})"
            elif formula.op in TESTS:
                text = self._compare(formula.op, *formula.args)
            else:
                text = self._compare("==", formula, TRUE)
            self._truths[formula] = self._define("Bool", text)
        return self._truths[formula]

    @abstractmethod
    def _declare(self, formula: Formula, name: str) -> None: ...

    @abstractmethod
    def _compare(self, op: str, a: Formula, b: Formula) -> str: ...


class BitVectors(Encoding):
    """With `rough`, products, quotients and float operations are left open."""

    logic = "QF_BV"

    def __init__(self, conditions: Iterable[Formula], *, rough: bool = False) -> None:
        self._rough = rough
        self._known: dict[tuple[Formula, int], str] = {}
        super().__init__(conditions)

    def _declare(self, formula: Formula, name: str) -> None:
        bits, is_signed = width(formula)
        self._lines.append(f"(declare-const {name} (_ BitVec {bits}))")
        at_most = "bvsle" if is_signed else "bvule"
        if formula.op == "*":  # it ends in at least as many zeros as either factor
            for factor in formula.args:
                self._assert(negated(formula & (~factor & factor - 1)))
        if formula.high - formula.low + 1 < 1 << bits:
            low, high = _literal(formula.low, bits), _literal(formula.high, bits)
            self._lines.append(f"(assert (and ({at_most} {low} {name}) ({at_most} {name} {high})))")

    def _compare(self, op: str, a: Formula, b: Formula) -> str:
        bits, is_signed = width(a, b)
        word = "=" if op == "==" else "bvslt" if is_signed else "bvult"
        return f"({word} {self._low(a, bits)} {self._low(b, bits)})"

    def _low(self, formula: Formula, bits: int) -> str:
        """The lowest bits of its two's complement."""
        if formula.op == "const":
            return _literal(formula.low, bits)
        if (formula, bits) not in self._known:
            own, is_signed = width(formula)
            if bits > own:
                text = _resized(self._low(formula, own), own, bits, is_signed)
            else:
                text = _resized(*self._computed(formula, bits), bits, is_signed)
            self._known[formula, bits] = self._define(f"(_ BitVec {bits})", text)
        return self._known[formula, bits]

    def _computed(self, formula: Formula, bits: int) -> tuple[str, int]:
        """Its text at some width of at least `bits`, and that width."""
        op, args = formula.op, formula.args
        if op == "unknown" or (self._rough and is_hard(formula)):
            return self._variable(formula), width(formula)[0]
        if op in TESTS:
            return f"(ite {self._truth(formula)} #b1 #b0)", 1
        if op == "wrap":
            return self._low(args[0], bits), bits
        if op == "sum":
            return self._sum(formula, bits), bits
        if op in ("*", "&", "|", "^"):
            word = {"*": "bvmul", "&": "bvand", "|": "bvor", "^": "bvxor"}[op]
            return f"({word} {self._low(args[0], bits)} {self._low(args[1], bits)})", bits
        if op in ("if", "min", "max"):
            a, b = args[-2:]
            test = self._truth(args[0] if op == "if" else less(*(args if op == "min" else (b, a))))
            return f"(ite {test} {self._low(a, bits)} {self._low(b, bits)})", bits
        if op == "builtin":
            return self._float(formula), formula.detail.result_bits
        if op == "bit_length":
            whole = width(args[0])[0]
            operand, text = self._low(args[0], whole), _literal(0, bits)
            for bit in range(whole):
                text = f"(ite (= ((_ extract {bit} {bit}) {operand}) #b1) {_literal(bit + 1, bits)} {text})"
            return text, bits
        if op == ">>" and (count := args[1].value):
            return f"((_ extract {count + bits - 1} {count}) {self._low(args[0], count + bits)})", bits
        whole, is_signed = width(args[0])
        whole = max(bits, width(args[1])[0], 0 if op == "<<" else whole)
        word = {"<<": "bvshl", ">>": "bvashr" if is_signed else "bvlshr", "/": "bvudiv", "%": "bvurem"}[op]
        return f"({word} {self._low(args[0], whole)} {self._low(args[1], whole)})", whole

    def _sum(self, formula: Formula, bits: int) -> str:
        constant, terms = parts(formula)
        if max(formula.detail.factors) < 0:
            return f"(bvnot {self._low(~formula, bits)})"
        text = _literal(constant, bits)
        for term, factor in terms:
            scaled = self._low(term, bits)
            if abs(factor) != 1:
                scaled = f"(bvmul {_literal(abs(factor), bits)} {scaled})"
            text = f"({'bvadd' if factor > 0 else 'bvsub'} {text} {scaled})"
        return text

    def _float(self, formula: Formula) -> str:
        name, bits, to = formula.detail
        raw = [self._low(arg, bits) for arg in formula.args]
        floats = " ".join(f"((_ to_fp {_FLOATS.get(bits)}) {operand})" for operand in raw)
        if name in _ROUNDED:
            result = f"(fp.{_ROUNDED[name]} RNE {floats})"
        elif name in _TO_WHOLE:
            result = f"(fp.roundToIntegral {_TO_WHOLE[name]} {floats})"
        elif name.startswith("f2f"):
            result = f"((_ to_fp {_FLOATS[to]}) {'RTZ' if name.endswith('rtz') else 'RNE'} {floats})"
        elif name.startswith(("i2f", "u2f")):
            result = f"((_ to_fp{'_unsigned' * (name[0] == 'u')} {_FLOATS[to]}) RNE {raw[0]})"
        else:
            return self._variable(formula)
        self.logic = "QF_FPBV"
        result = self._define(f"(_ FloatingPoint {_FLOATS[to]})", result)
        return f"(ite (fp.isNaN {result}) {_literal(QUIET_NAN[to], to)} (fp.to_ieee_bv {result}))"


def _literal(value: int, bits: int) -> str:
    return f"(_ bv{value % (1 << bits)} {bits})"


def _resized(text: str, bits: int, to: int, is_signed: bool) -> str:
    if to <= bits:
        return text if to == bits else f"((_ extract {to - 1} 0) {text})"
    return f"((_ {'sign' if is_signed else 'zero'}_extend {to - bits}) {text})"


class OpenShifts(BitVectors):
    """Shifts are left open too, which suffices to show two of them equal by their counts."""

    def _computed(self, formula: Formula, bits: int) -> tuple[str, int]:
        if is_barrel_shift(formula):
            return self._variable(formula), width(formula)[0]
        return super()._computed(formula, bits)


class Integers(Encoding):
    """Good at bounds on products. Operations on bits are left open, but for a few inequalities."""

    logic = ""  # z3's tactic for QF_NIA would try bit vectors first

    def __init__(self, conditions: Iterable[Formula], *, rough: bool = False) -> None:
        self._rough = rough
        self._known: dict[Formula, str] = {}
        super().__init__(conditions)

    def _declare(self, formula: Formula, name: str) -> None:
        self._declare_in_bounds(formula, name)
        if formula.op in ("&", "|", "^") and min(arg.low for arg in formula.args) >= 0:
            a, b = map(self._number, formula.args)
            bounds = {
                "&": f"(<= {name} {a}) (<= {name} {b})",
                "|": f"(<= {a} {name} (+ {a} {b})) (<= {b} {name})",
                "^": f"(<= {name} (+ {a} {b}))",
            }
            self._lines.append(f"(assert (and {bounds[formula.op]}))")

    def _declare_in_bounds(self, formula: Formula, name: str) -> None:
        self._lines.append(f"(declare-const {name} Int)")
        self._lines.append(f"(assert (<= {_integer(formula.low)} {name} {_integer(formula.high)}))")

    def _compare(self, op: str, a: Formula, b: Formula) -> str:
        return f"({'=' if op == '==' else '<'} {self._number(a)} {self._number(b)})"

    def _number(self, formula: Formula) -> str:
        if formula.op == "const":
            return _integer(formula.low)
        if formula not in self._known:
            self._known[formula] = self._define("Int", self._computed(formula))
        return self._known[formula]

    def _computed(self, formula: Formula) -> str:
        op, args = formula.op, formula.args
        if op in TESTS:
            return f"(ite {self._truth(formula)} 1 0)"
        if op == "if":
            return f"(ite {self._truth(args[0])} {self._number(args[1])} {self._number(args[2])})"
        if op == "sum":
            constant, terms = parts(formula)
            scaled = (f"(* {_integer(factor)} {self._number(term)})" for term, factor in terms)
            return f"(+ {_integer(constant)} {' '.join(scaled)})"
        if op == "wrap":
            return f"(mod {self._number(args[0])} {1 << formula.detail})"
        if op not in ("*", "/", "%", "min", "max", "<<", ">>") or (self._rough and is_hard(formula)):
            return self._variable(formula)
        a, b = map(self._number, args)
        if op in ("min", "max"):
            return f"(ite ({'<' if op == 'min' else '>'} {a} {b}) {a} {b})"
        if op in ("<<", ">>"):
            word, count = "*" if op == "<<" else "div", args[1]
            text = f"({word} {a} {1 << count.high})"
            for by in range(count.low, count.high):
                text = f"(ite (= {b} {by}) ({word} {a} {1 << by}) {text})"
            return text
        word = {"*": "*", "/": "div", "%": "mod"}[op]
        return f"({word} {a} {b})"


class OpenBits(Integers):
    """For sums whose terms are picked out of bit sets: what those terms are does not matter."""

    def _computed(self, formula: Formula) -> str:
        is_low_bits = formula.op == "wrap" and formula.detail <= _SMALL_PRODUCT
        if not (is_low_bits or is_barrel_shift(formula) or formula.op in ("&", "|", "^", "builtin")):
            return super()._computed(formula)
        name = f"b{len(self._lines)}"
        self._declare_in_bounds(formula, name)
        self.is_exact = False
        return name


class Polynomials(Integers):
    """Products, quotients and shifts are left open, for lemmas to speak of."""

    def _computed(self, formula: Formula) -> str:
        if is_barrel_shift(formula) or formula.op == "<<" or is_hard(formula):
            return self._variable(formula)
        for low, high in permutations(formula.args) if formula.op == "|" else ():
            if low.low >= 0 and wrap(high, low.high.bit_length() or 1) is FALSE:  # they share no bit
                return self._number(low + high)
        return super()._computed(formula)


def _integer(value: int) -> str:
    return str(value) if value >= 0 else f"(- {-value})"

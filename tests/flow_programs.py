"""Programs with branches and loops, for the tests of the optimiser."""

import random
import re
from textwrap import dedent

from small_programs import compute

_TILE = "decl_var shared uint[64, stride=4] tile (offset=0)"


def program(body, declarations="", **options):
    """As `compute`, and `$5` is the constant 5."""
    numbers = sorted({int(number) for number in re.findall(r"\$(-?\d+)", body)})
    constants = "".join(f"32 %k{n % 2**32} = load_const ({n % 2**32:#x})\n" for n in numbers)
    body = re.sub(r"\$(-?\d+)", lambda found: f"%k{int(found[1]) % 2**32}", dedent(body).strip())
    return compute(constants + body, declarations, **options).replace("impl main {", "impl main {\nblock b0:")


def tangle(seed):
    """A random program that repeats a few conditions, and has counters, phis, breaks and accesses that alias."""
    return program(_Tangle(random.Random(seed)).text(), _TILE)


def with_locals(seed, *, registers=False):
    """A tangle that keeps a vector in a local variable or in a register, and writes parts of it."""
    text = program(_Locals(random.Random(seed), registers).text(), _TILE)
    return text if registers else text.replace("impl main {", "impl main {\ndecl_var function_temp uvec2 own")


class _Tangle:
    def __init__(self, draw):
        self.draw, self.lines, self.count, self.block = draw, [], 0, None

    def text(self):
        self.label()
        self.lines += ["%a = in[$0]", "%b = in[$1]", "32 %tile = deref_var &tile (shared uint[64])"]
        self.lines += [f"32 %t{k} = deref_array &(*%tile)[${k}] (shared uint)" for k in range(4)]
        self.lines += [f"@store_deref (%t{k}, ${k}) (wrmask=x)" for k in range(4)]
        values = ["%a", "%b", self.define("iand %a, $3"), self.define("iand %b, $7")]
        tests = [self.test(values, []) for _ in range(2)]
        values, _ = self.statements(values, tests, 3, None)
        self.lines += [f"out[${4 + k}] = {value}" for k, value in enumerate(values[-4:])]
        return "\n".join(self.lines[1:])

    def name(self):
        self.count += 1
        return self.count

    def label(self):
        self.block = f"b{self.name()}" if self.lines else "b0"
        self.lines.append(f"block {self.block}:")

    def define(self, text, bits=32):
        self.lines.append(f"{bits} %v{self.name()} = {text}")
        return f"%v{self.count}"

    def constant(self):
        return f"${self.draw.choice([0, 0, 1, 1, 2, 3, 4, 7, 8, 15, 16, 31, -1, -4, 2**31, 2**31 - 1])}"

    def value(self, values):
        return self.draw.choice(values[-4:] + values + [self.constant()])

    def test(self, values, tests):
        draw = self.draw
        if tests and draw.random() < 0.4:
            op = draw.choice(["iand", "ior", "inot"])
            return self.define(f"{op} {', '.join(draw.choices(tests, k=1 if op == 'inot' else 2))}", 1)
        op = draw.choice(["ieq", "ieq", "ine", "ult", "uge", "ilt", "ige"])
        subject = draw.choice([*values[2:4], self.value(values)])
        return self.define(f"{op} {', '.join(draw.sample([subject, self.constant()], 2))}", 1)

    def statements(self, values, tests, depth, exits):
        values, tests, draw = list(values), list(tests), self.draw
        for _ in range(draw.randint(1, 2 + depth)):
            kind = draw.choice(
                ["alu", "alu", "test", "memory", "memory", *["if", "if", "loop"] * (depth > 0)]
            )
            if kind == "alu":
                values.append(self.arithmetic(values, tests))
            elif kind == "test":
                tests.append(self.test(values, tests))
            elif kind == "memory":
                self.access(values)
            elif kind == "if":
                self.branch(values, tests, depth - 1, exits)
            else:
                self.loop(values, tests, depth - 1)
        return values, tests

    def arithmetic(self, values, tests):
        ops = "iadd iadd isub imul iand ior ixor ishl ushr ishr umin imin imax udiv umod idiv irem bcsel"
        op, a = self.draw.choice(ops.split()), self.value(values)
        if op == "bcsel":
            return self.define(f"bcsel {self.draw.choice(tests)}, {a}, {self.value(values)}")
        if op in ("udiv", "umod", "idiv", "irem"):
            return self.define(f"{op} {a}, ${self.draw.choice([1, 2, 3, 4, 8, 16])}")
        return self.define(f"{op} {a}, {self.draw.choice([self.constant(), self.value(values)])}")

    def access(self, values):
        at = self.define(f"iand {self.value(values)}, $3")
        cell = self.define(f"deref_array &(*%tile)[{at}] (shared uint)")
        match self.draw.randrange(5):
            case 0:
                values.append(self.define(f"@load_deref ({cell})"))
            case 1:
                self.lines.append(f"@store_deref ({cell}, {self.value(values)}) (wrmask=x)")
            case 2:
                values.append(self.define(f"@deref_atomic ({cell}, {self.value(values)}) (atomic_op=iadd)"))
            case 3:
                values.append(f"%v{self.name()}")
                self.lines.append(f"{values[-1]} = in[{at}]")
            case 4:
                self.lines.append(f"out[{at}] = {self.value(values)}")

    def branch(self, values, tests, depth, exits):
        self.lines.append(f"if {self.draw.choice(tests)} {{")
        arms, leaving = [], self.draw.randrange(8) if exits is not None else None
        for side, closing in enumerate(("} else {", "}")):
            self.label()
            inner, flags = (
                self.statements(values, tests, depth, exits) if self.draw.random() < 0.8 else (values, tests)
            )
            if side == leaving:
                exits.append((self.block, self.value(inner)))
                self.lines.append("break")
            else:
                arms.append((self.block, inner, flags))
            self.lines.append(closing)
        self.label()
        values.append(self.define("phi " + ", ".join(f"{b}: {self.value(inner)}" for b, inner, _ in arms)))
        tests.append(self.define("phi " + ", ".join(f"{b}: {self.draw.choice(f)}" for b, _, f in arms), 1))

    def loop(self, values, tests, depth):
        """A counter of any kind, and a second one that ends the loop after five turns if the first does not."""
        draw, before, exits = self.draw, self.block, []
        start, step, limit = (draw.choice([self.constant(), self.constant(), values[3]]) for _ in range(3))
        self.lines.append("loop {")
        self.label()
        first = len(self.lines)
        counter, turns, carried = (self.define("phi") for _ in range(3))
        stepped, next_turn = self.define(f"iadd {counter}, {step}"), self.define(f"iadd {turns}, $1")
        op = draw.choice(["ult", "ilt", "uge", "ige", "ine", "ieq"])
        goes_on = self.define(f"{op} {draw.choice([counter, stepped])}, {limit}", 1)
        if op in ("uge", "ige", "ieq") and draw.random() < 0.8:
            goes_on = self.define(f"inot {goes_on}", 1)
        self.leave_unless(self.define(f"ult {turns}, $5", 1), exits, carried)
        tests_first = draw.random() < 0.5
        if tests_first:
            self.leave_unless(goes_on, exits, counter)
        inner, _ = self.statements([*values, carried, stepped, counter], [*tests, goes_on], depth, exits)
        if not tests_first:
            self.leave_unless(goes_on, exits, self.value(inner))
        incoming = (start, stepped), ("$0", next_turn), (self.value(values), self.value(inner))
        for offset, (outside, inside) in enumerate(incoming):
            self.lines[first + offset] += f" {before}: {outside}, {self.block}: {inside}"
        self.lines.append("}")
        self.label()
        values += [counter, self.define("phi " + ", ".join(f"{block}: {value}" for block, value in exits))]

    def leave_unless(self, test, exits, value):
        self.lines += [f"if {test} {{", "} else {"]
        self.label()
        exits.append((self.block, value))
        self.lines += ["break", "}"]
        self.label()


class _Locals(_Tangle):
    def __init__(self, draw, registers):
        super().__init__(draw)
        self.registers, self.is_declared = registers, False

    def statements(self, values, tests, depth, exits):
        if not self.is_declared:
            self.is_declared = True
            register = "@decl_reg () (num_components=2, num_array_elems=0, bit_size=32)"
            self.lines.append(
                f"32 %own = {register if self.registers else 'deref_var &own (function_temp uvec2)'}"
            )
            self.store(values, "xy")
        values, tests = super().statements(values, tests, depth, exits)
        self.store(values, self.draw.choice(["x", "y", "xy"]))
        self.access(values)
        return values, tests

    def store(self, values, mask):
        pair = self.define(f"vec2 {self.value(values)}, {self.value(values)}", "32x2")
        store = f"@store_reg ({pair}, %own)" if self.registers else f"@store_deref (%own, {pair})"
        self.lines.append(f"{store} (wrmask={mask})")

    def access(self, values):
        pair = self.define("@load_reg (%own)" if self.registers else "@load_deref (%own)", "32x2")
        values.append(self.define(f"isub {pair}.x, {pair}.y"))

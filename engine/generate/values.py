"""Random values: arithmetic, conditions and indices, from the values that are in scope."""

from __future__ import annotations

from nirsat.engine.generate.builder import ScopedBuilder
from nirsat.engine.generate.types import chance
from nirsat.engine.ir.ops import Op, widths_of
from nirsat.engine.ir.program import Instr, swizzle

_USUAL_NUMBERS = (1, 0, 2, 3, 4, 8, 12)
_NUMBERS = (
    *_USUAL_NUMBERS, 5, 7, 16, 31, 32, 33, 63, 255, 256, 4096, -1, -2, -4, -16, 0x7FFFFFFC, 1 << 31, 1 << 29,
)  # fmt: skip
_USUAL_OPERATORS = ("iadd", "imul", "ishl", "iadd", "iand", "ior", "isub", "ushr")
_OPERATORS = (
    *_USUAL_OPERATORS, "ishr", "ixor", "umin", "umax", "imin", "imax", "udiv", "umod", "idiv", "irem", "imod",
    "usub_sat", "uadd_sat", "amul", "umul_high",
)  # fmt: skip
_SHIFTS = ("ishl", "ishr", "ushr")
_UNUSUAL_FORMS = ("ineg", "inot", "bcsel", "flag", "lanes", "part", "float")
_FLOAT_OPERATORS = ("fadd", "fmul", "fneg", "fsub", "fabs", "fdiv", "ffma", "fmin", "fmax", "fsat")
_REALS = (1.0, 0.0, 2.0, -1.0, 0.5, -0.0, 3.0)
_COMPARISONS = ("ult", "ieq", "ilt", "ine", "uge", "ige")


class ValueBuilder(ScopedBuilder):
    def resized(self, value: Instr, bits: int) -> Instr:
        if value.bits == bits:
            return value
        if bits == 1:
            return self.alu("ine", value, self.constant(value.bits, 0))
        if value.bits == 1:
            return self.alu(f"b2i{bits}", value)
        return self.alu(f"{self.random.choice(('u2u', 'i2i'))}{bits}", value)

    def known(self, bits: int) -> Instr:
        """One lane of a value in scope, most likely a recent one."""
        age = min(self.random.randrange(len(self.values)), self.random.randrange(len(self.values)))
        value = self.values[-1 - age]
        if value.components > 1:
            value = self.emit(swizzle(value, self.random.randrange(value.components)))
        return self.resized(value, bits)

    def fixed(self, bits: int) -> Instr:
        numbers = _NUMBERS if chance(self.random, 35) else _USUAL_NUMBERS
        return self.constant(bits, self.random.choice(numbers))

    def number(self, bits: int, depth: int = 2, percent: int = 55) -> Instr:
        """Arithmetic of the kind that addresses are made of. `percent` is the chance of each further level."""
        random = self.random
        if bits == 1:
            return self.condition()
        if depth <= 0 or not chance(random, percent):
            return self.fixed(bits) if chance(random, 6) else self.known(bits)
        if chance(random, 10 if bits == 32 else 40):
            other = random.choice((64, 64, 16, 8)) if bits == 32 else 32
            return self.resized(self.number(other, depth - (bits == 32), percent), bits)
        left = self.number(bits, depth - 1, percent)
        if chance(random, 15):
            return self._unusual(left)
        op = random.choice(_OPERATORS if chance(random, 35) else _USUAL_OPERATORS)
        width = 32 if op in _SHIFTS else bits
        right = self.number(width, depth - 1) if chance(random, 30) else self.fixed(width)
        return self.alu(op, *((right, left) if width == bits and chance(random, 10) else (left, right)))

    def _unusual(self, value: Instr) -> Instr:
        bits, form = value.bits, self.random.choice(_UNUSUAL_FORMS)
        if form in ("ineg", "inot"):
            return self.alu(form, value)
        if form == "bcsel":
            return self.alu(form, self.condition(0), value, self.fixed(bits))
        if form == "flag":
            return self.alu("iadd", value, self.resized(self.condition(0), bits))
        if form == "lanes":
            op, pair = self.random.choice(("iadd", "imul", "iand")), self.vector([value, self.known(bits)])
            steps = self.constant(bits, *(self.random.choice(_NUMBERS) for _ in range(2)))
            return self.emit(swizzle(self.alu(op, pair, steps), self.random.randrange(2)))
        if form == "float" and bits > 8:
            return self._through_floats(value)
        if bits == 64:
            half = self.alu(f"unpack_64_2x32_split_{self.random.choice('xy')}", value)
            return self.alu("pack_64_2x32_split", half, self.number(32, 0))
        part = self.constant(bits, self.random.randrange(bits // 8))
        return self.alu(self.random.choice(("extract_u8", "extract_i8")), value, part)

    def _through_floats(self, value: Instr) -> Instr:
        bits, random = value.bits, self.random
        real = self.alu(f"i2f{bits}", value)
        for _ in range(random.randint(1, 2)):
            op = random.choice(_FLOAT_OPERATORS)
            others = (
                self.constant(bits, random.choice(_REALS))
                if chance(random, 50)
                else self.alu(f"i2f{bits}", self.known(bits))
                for _ in self.library.ops[op].operands[1:]
            )
            real = self.alu(op, real, *others)
        return real

    def any_operation(self, op: Op) -> Instr:
        """An ALU operation on values in scope, at shapes that it takes."""
        sizes: dict[int | str, int] = {}
        for shape in (operand.shape for operand in op.operands):
            if isinstance(shape.bits, str) and shape.bits not in sizes:
                sizes[shape.bits] = self.random.choice((32, 32, *widths_of(shape.bits)))
            if isinstance(shape.components, str) and shape.components not in sizes:
                sizes[shape.components] = self.random.choice((1, 1, 2, 3, 4))
        shapes = (
            (sizes.get(x.shape.bits, x.shape.bits), sizes.get(x.shape.components, x.shape.components))
            for x in op.operands
        )
        return self.alu(op.name, *(self.value(int(bits), int(count)) for bits, count in shapes))

    def condition(self, depth: int = 1) -> Instr:
        left = self.number(32, depth)
        right = self.known(32) if chance(self.random, 30) else self.fixed(32)
        sides = (right, left) if chance(self.random, 25) else (left, right)
        test = self.alu(self.random.choice(_COMPARISONS), *sides)
        if not chance(self.random, 15):
            return test
        op = self.random.choice(("inot", "iand", "ior"))
        return self.alu(op, test) if op == "inot" else self.alu(op, test, self.condition(0))

    def value(self, bits: int, components: int) -> Instr:
        alike = [value for value in self.values if (value.bits, value.components) == (bits, components)]
        if alike and not chance(self.random, 40):
            return self.random.choice(alike)
        first = self.number(bits, 1)
        if bits == 1 or components == 1:
            return self.vector([first, *(self.known(bits) for _ in range(components - 1))])
        spread = self.emit(swizzle(first, *[0] * components))
        return self.alu("iadd", spread, self.constant(bits, *range(components)))

    def index(self, length: int, bits: int) -> Instr:
        """Nearly always inside an array of this length. Any number will do for a length of 0."""
        form = self.random.choice(("constant", "umod", "umin", "iand", "displaced"))
        if form == "constant":
            return self.constant(bits, self.random.randrange(length or 6))
        if not length:
            return self.number(bits)
        value, skipped = self.number(32, 1), self.random.randrange(length)
        if form == "displaced":
            value = self.alu("umod", value, self.constant(32, length - skipped))
            value = self.alu("iadd", value, self.constant(32, skipped))
        else:
            value = self.alu(form, value, self.constant(32, length if form == "umod" else length - 1))
        return self.resized(value, bits)

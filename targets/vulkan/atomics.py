"""Encodes atomics on any pointer. All are relaxed: NIR orders memory with barriers of their own."""

from __future__ import annotations

from collections.abc import Sequence

from nirsat.engine.ir.program import Instr, constant
from nirsat.targets.declared import Unencodable
from nirsat.targets.vulkan.arithmetic import plain
from nirsat.targets.vulkan.module import Base, bit_set
from nirsat.targets.vulkan.values import Typed, Values, has_access

_OPCODES = {
    "iadd": "OpAtomicIAdd", "isub": "OpAtomicISub", "imin": "OpAtomicSMin", "umin": "OpAtomicUMin",
    "imax": "OpAtomicSMax", "umax": "OpAtomicUMax", "iand": "OpAtomicAnd", "ior": "OpAtomicOr",
    "ixor": "OpAtomicXor", "xchg": "OpAtomicExchange", "cmpxchg": "OpAtomicCompareExchange",
    "fadd": "OpAtomicFAddEXT", "fmin": "OpAtomicFMinEXT", "fmax": "OpAtomicFMaxEXT",
}  # fmt: skip
_BOOLEAN = constant(1, 0)


class Atomics:
    def __init__(self, values: Values) -> None:
        self.values, self.module = values, values.module

    def relaxed(self, instr: Instr) -> int:
        """Its memory semantics. NIR's atomics on shared and global memory have no access flags of their own."""
        unsaid = "access" not in instr.indices and self.module.has_volatile_atomics
        return self.module.number(
            bit_set("MemorySemantics", "Volatile" * (unsaid or has_access(instr, "volatile")))
        )

    def single(
        self, instr: Instr, op: str, pointer: int, scope: str, type_: int, operands: Sequence[int]
    ) -> int:
        """`operands` are in NIR's order: what is compared comes first."""
        if op not in _OPCODES or (op == "cmpxchg") != (len(operands) == 2):
            raise Unencodable(f"Vulkan has no such atomic {op}")
        relaxed = [self.relaxed(instr)] * len(operands)
        return self.module.compute(
            _OPCODES[op], type_, pointer, self.module.scope(scope), *relaxed, *reversed(operands)
        )

    def encode(self, instr: Instr, pointer: int, scope: str, word: int, shift: Instr | None = None) -> Typed:
        op = str(instr.indices["atomic_op"])
        operands = [self.values.get(src) for src in instr.srcs[-2 if "swap" in instr.op else -1 :]]
        if not instr.number("loop"):
            return Typed(self.single(instr, op, pointer, scope, self.values.type_of(instr), operands))
        if op.endswith("cmpxchg") != (len(operands) == 2):
            raise Unencodable(f"Vulkan has no such atomic {op}")
        return self._loop(instr, pointer, scope, word, shift if word != instr.bits else None, operands)

    def _loop(
        self, instr: Instr, pointer: int, scope: str, word: int, shift: Instr | None, operands: Sequence[int]
    ) -> Typed:
        """Swaps the updated word in until no other invocation has come between. With a `shift`, only the
        part of the word that lies so many bits up changes."""
        module, type_ = self.module, self.module.type("uint", word)
        header, body, again, done = (module.fresh() for _ in range(4))
        guess = module.variable("Function", type_)
        first = module.compute("OpAtomicLoad", type_, pointer, module.scope(scope), module.number(0))
        module.do("OpStore", guess, first)
        module.do("OpBranch", header)
        module.do("OpLabel", header)
        module.do("OpLoopMerge", done, again, 0)
        module.do("OpBranch", body)
        module.do("OpLabel", body)
        whole = old = module.compute("OpLoad", type_, guess)
        position = self.values.get(shift) if shift else None
        if position:
            moved = module.compute("OpShiftRightLogical", type_, whole, position)
            old = module.compute("OpUConvert", self.values.type_of(instr), moved)
        new = self._updated(str(instr.indices["atomic_op"]), instr, old, operands)
        if position:
            change = module.compute("OpUConvert", type_, plain(module, "ixor", instr, old, new))
            change = module.compute("OpShiftLeftLogical", type_, change, position)
            new = module.compute("OpBitwiseXor", type_, whole, change)
        found = self.single(instr, "cmpxchg", pointer, scope, type_, [whole, new])
        module.do("OpBranchConditional", plain(module, "ieq", _BOOLEAN, found, whole), done, again)
        module.do("OpLabel", again)
        module.do("OpStore", guess, found)
        module.do("OpBranch", header)
        module.do("OpLabel", done)
        return Typed(old)

    def _updated(self, op: str, like: Instr, old: int, operands: Sequence[int]) -> int:
        module, data = self.module, operands[-1]
        base: Base = "float" if op.startswith("f") else "uint"
        a, b = (self.values.cast(Typed(each), base, like.bits) for each in (old, operands[0]))
        zero, one = (module.constant("uint", like.bits, number) for number in (0, 1))

        def choose(test: str, left: int, right: int, then: int, otherwise: int) -> int:
            condition = plain(module, test, _BOOLEAN, left, right)
            return module.compute("OpSelect", self.values.type_of(like), condition, then, otherwise)

        match op:
            case "xchg":
                return data
            case "cmpxchg" | "fcmpxchg":
                return choose("ieq" if op == "cmpxchg" else "feq", a, b, data, old)
            case "inc_wrap":
                return choose("uge", old, data, zero, plain(module, "iadd", like, old, one))
            case "dec_wrap":
                return plain(module, "umin", like, plain(module, "isub", like, old, one), data)
            case "fmin" | "fmax":  # NMin and NMax may ignore NaNs
                first, second = (b, a) if op == "fmin" else (a, b)
                of_zeros = plain(module, "ior" if op == "fmin" else "iand", like, old, data)
                ordered = choose("feq", a, b, of_zeros, choose("flt", first, second, data, old))
                return choose("fneu", a, a, data, ordered)
        if op not in _OPCODES:
            raise Unencodable(f"Vulkan has no such atomic {op}")
        return self.values.cast(Typed(plain(module, op, like, a, b), base), "uint", like.bits)

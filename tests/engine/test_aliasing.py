"""The alias analysis and the rules that rest on it, against the interpreter. Bindings and pointers share one buffer."""

from itertools import combinations
from random import Random

import pytest
from nir_text import shader

from nirsat._setup import Setup
from nirsat.engine.cases.case import Argument, Case, StoredPointer
from nirsat.engine.groups.aliasing import Aliasing
from nirsat.engine.interpreter import Interpreter
from nirsat.engine.interpreter.memory import Object
from nirsat.engine.passes.floating import pinned
from nirsat.engine.read.inputs import Input

OWN_OPERATIONS = """
intrinsic fetch_word(index: 32) -> IxN [words, access] reads = load_shared(iadd(ishl(index, 2), 4 * words), ...)
intrinsic put_back(value: IxN, index: 32) [wrmask] = store_shared(value, isub(252, ishl(index, 2)), ...)
"""
DECLARATIONS = """
workgroup_size: 1, 1, 1
shared_size: 512
decl_var shared uint[64, stride=4] near (offset=0)
decl_var shared uint[64, stride=4] far (offset=256)
decl_var ssbo INTERP_MODE_NONE none uint[stride=4] first (~0, 0, 0)
decl_var ssbo INTERP_MODE_NONE restrict uint[stride=4] apart (~0, 0, 2)
decl_var ssbo INTERP_MODE_NONE restrict uint[stride=4] results (~0, 0, 3)
"""
ALIGNED = "align_mul=4, align_offset=0"


class Program:
    """Random accesses to a few words, at offsets that are spelt in many ways."""

    def __init__(self, random, own_operations=False):
        self.random, self.lines = random, []
        self.buffers = [self.descriptor(binding) for binding in range(5)]
        inputs = self.value("32", f"mov {self.buffers[4]}.x")
        self.indices = [self.load("ubo", "32", inputs, self.constant(at)) for at in (0, 4)]
        self.pointers = [self.load("ubo", "64", inputs, self.constant(at)) for at in (8, 16)]
        self.known = [self.constant(random.getrandbits(32)), *self.indices]
        kinds = [self.in_buffer, self.by_pointer, self.in_shared, self.by_deref, self.own][
            : 4 + own_operations
        ]
        kinds = random.sample(kinds, 2)
        for _ in range(14):
            random.choice(kinds)()
        for position, value in enumerate(self.known):
            place = self.value("32", f"mov {self.buffers[3]}.x"), self.constant(8 * position)
            self.lines.append(f"@store_ssbo ({value}, {', '.join(place)}) (wrmask=x, {ALIGNED})")

    def read(self, setup):
        return setup.read(Input("a.nir", shader("\n".join(self.lines), DECLARATIONS).encode()))

    def value(self, shape, text):
        self.lines.append(f"{shape} %{len(self.lines)} = {text}")
        return f"%{len(self.lines) - 1}"

    def constant(self, number, bits=32):
        return self.value(bits, f"load_const ({number % (1 << bits):#0{2 + bits // 4}x})")

    def descriptor(self, binding):
        kind = "desc_type=UBO" if binding == 4 else "desc_type=SSBO"
        index = self.value(
            "32x2", f"@vulkan_resource_index ({self.constant(0)}) (desc_set=0, binding={binding}, {kind})"
        )
        return self.value("32x2", f"@load_vulkan_descriptor ({index}) ({kind})")

    def load(self, memory, shape, *operands, indices=""):
        return self.value(shape, f"@load_{memory} ({', '.join(operands)}) ({indices}{ALIGNED})")

    def word(self):
        """From 4 to 14."""
        random, number = self.random, self.random.randrange(4, 9)
        index = random.choice([self.indices[0], *self.indices])
        form = random.randrange(6)
        if form < 2:
            return (
                self.value(32, f"isub {index}, {self.constant(-number)}") if form else self.constant(number)
            )
        if form == 2:
            return self.value(
                32, f"ior {self.value(32, f'ishl {index}, {self.constant(1)}')}, {self.constant(number)}"
            )
        return self.value(32, f"iadd {index}, {self.constant(number)}")

    def offset(self):
        op, number = self.random.choice((("ishl", 2), ("imul", 4)))
        return self.value(32, f"{op} {self.word()}, {self.constant(number)}")

    def access(self, memory, *operands, indices=""):
        random, count = self.random, self.random.choice((1, 1, 1, 2))
        indices += "access=volatile, " * (random.random() < 0.04)
        if random.randrange(2):
            loaded = self.load(memory, ("32", "32x2")[count - 1], *operands, indices=indices)
            self.known += (
                [loaded] if count == 1 else [self.value(32, f"mov {loaded}.{lane}") for lane in "xy"]
            )
            return
        value = random.choice(self.known)
        value = value if count == 1 else self.value("32x2", f"vec2 {value}, {random.choice(self.known)}")
        written = random.choice(("x", "y", "xy", "xy")) if count == 2 else "x"
        self.lines.append(
            f"@store_{memory} ({value}, {', '.join(operands)}) (wrmask={written}, {indices}{ALIGNED})"
        )

    def in_buffer(self):
        self.access("ssbo", self.value(32, f"mov {self.random.choice(self.buffers[:3])}.x"), self.offset())

    def by_pointer(self):
        is_wide = self.random.randrange(2)
        offset = (
            self.constant(4 * self.random.randrange(4), 64)
            if is_wide
            else self.value(64, f"u2u64 {self.offset()}")
        )
        self.access("global", self.value(64, f"iadd {self.random.choice(self.pointers)}, {offset}"))

    def in_shared(self):
        self.access("shared", self.offset(), indices=f"base={self.random.choice((0, 0, 4, 256))}, ")

    def by_deref(self):
        random = self.random
        if random.randrange(2):
            shape, mode, name = 32, "shared", random.choice(("near", "far"))
            whole = self.value(shape, f"deref_var &{name} (shared uint[64, stride=4])")
        else:
            shape, mode = "32x2", "ssbo"
            cast = f"deref_cast (uint[stride=4] *){random.choice(self.buffers[:3])} (ssbo uint[stride=4])"
            whole = self.value(shape, f"{cast} (ptr_stride=0, {ALIGNED})")
        deref = self.value(shape, f"deref_array &(*{whole})[{self.word()}] ({mode} uint)")
        if random.randrange(2):
            self.known.append(self.value(32, f"@load_deref ({deref}) (access=none)"))
        else:
            self.lines.append(f"@store_deref ({deref}, {random.choice(self.known)}) (wrmask=x, access=none)")

    def own(self):
        if self.random.randrange(2):
            self.known.append(
                self.value(32, f"@fetch_word ({self.word()}) (words={self.random.choice((0, 1, 48))})")
            )
        else:
            self.lines.append(f"@put_back ({self.random.choice(self.known)}, {self.word()}) (wrmask=x)")


def run(interpreter, seed):
    """Bindings 0 and 1 are one buffer, perhaps at different offsets, and both pointers point into it."""
    random = Random(seed)
    words = {k: random.getrandbits(32) for k in range(64)}
    buffers = [Argument("storage", "u32", 64, dict(words), binding=k) for k in range(4)]
    buffers[1].offset = random.choice((0, 4, 8))
    pointers = [StoredPointer(at, 0, 4 * random.randrange(3)) for at in (8, 16)]
    indices = {k: random.randrange(4) for k in (0, 1)}
    case = Case(
        args=[*buffers, Argument("uniform", "u32", 8, indices, pointers=pointers, binding=4)],
        groups=(1, 1, 1),
    )
    objects = {}

    def make(name, mode, size):
        name = name.replace("argument 1 (set 0, binding 1)", "argument 0 (set 0, binding 0)")
        return objects.setdefault(name, Object(name, mode, size))

    outcome = interpreter.resume(interpreter.bind(case, make), 10_000)
    assert outcome.stop is None
    assert not any("argument 1" in name for name in objects)
    return outcome


def overlap(a, b):
    return a.object == b.object and a.offset < b.offset + b.size and b.offset < a.offset + a.size


def test_what_is_said_to_be_apart_never_overlaps(tmp_path):
    (tmp_path / "own.rules").write_text(OWN_OPERATIONS)
    setup, apart, met = Setup(rules=[tmp_path / "own.rules"]), set(), set()
    for seed in range(50):
        program = Program(Random(seed), own_operations=True).read(setup)
        floating = setup.lowerer.start(program).program
        by_line = {instr.line: instr for instr in pinned(floating.entry.body)}
        aliasing, interpreter = Aliasing(floating, setup.library), Interpreter(program, setup.library)
        interpreter.note_accesses()
        for inputs in range(3):
            accesses = run(interpreter, 100 * seed + inputs).accesses
            for a, b in combinations((x for x in accesses if x.manner.instr.line in by_line), 2):
                ours, theirs = (by_line[x.manner.instr.line] for x in (a, b))
                if ours is not theirs and a.object == b.object and (a.is_store or b.is_store):
                    is_apart = not aliasing.interference(ours, theirs)
                    assert not (is_apart and overlap(a, b)), (seed, ours.line, theirs.line)
                    (apart if is_apart else met if overlap(a, b) else set()).add(
                        frozenset((ours.op, theirs.op))
                    )
    assert {"store_ssbo", "load_global"} in met and {"put_back", "fetch_word"} in met
    assert all(
        {op} in apart for op in ("store_ssbo", "store_global", "store_shared", "store_deref", "put_back")
    )
    assert {"fetch_word", "store_shared"} in apart


def test_lowering_keeps_the_results_where_buffers_are_one():
    setup, fired = Setup(), set()
    for seed in range(24):
        program = Program(Random(seed)).read(setup)
        lowering = setup.lowerer.lower(program)
        fired |= {name.split("_", 2)[-1] for name in lowering.fired}
        interpreters = [Interpreter(each, setup.library) for each in (program, lowering.program)]
        for inputs in range(3):
            before, after = (run(each, 100 * seed + inputs) for each in interpreters)
            assert all(before.content(k) == after.content(k) for k in range(4)), seed
    assert fired >= {"of_stored", "again", "overwritten", "with_next", "with_previous"}


@pytest.mark.parametrize(
    ("bindings", "is_apart"), [((2, 3), True), ((0, 1), False), ((0, 2), False), ((2, 2), False)]
)
def test_bindings_are_apart_only_if_both_say_restrict(bindings, is_apart):
    built, setup = Program(Random(0)), Setup()
    for binding, index in zip(bindings, built.indices, strict=True):
        buffer = built.value(32, f"mov {built.buffers[binding]}.x")
        built.lines.append(f"@store_ssbo ({index}, {buffer}, {index}) (wrmask=x, {ALIGNED})")
    program = setup.lowerer.start(built.read(setup)).program
    assert (not Aliasing(program, setup.library).interference(*pinned(program.entry.body)[-2:])) == is_apart

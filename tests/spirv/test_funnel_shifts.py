"""Rotations and shifts across two words, which clang makes into intrinsics, are right for every count."""

import pytest
from spirv_modules import buffer, compiled, needs_clang, read, run

import nirsat

pytestmark = needs_clang

TYPES = {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}
HIGH, LOW = 0x8123456789ABCD93, 0xF0E1D2C3B4A596E6
# A switch on two bits cannot be translated, so the other kernels of its file are taken one by one.
UNTRANSLATABLE = """kernel void bad(global int *io) {
    switch (io[0] & 3) { case 0: io[1] = 5; break; case 1: io[2] = io[7]; break;
                         case 2: io[3] = 9; break; case 3: io[4] = 2; } }"""


def shifted(direction, high, low, count, bits):
    both, count = high << bits | low, count % bits
    return (both << count >> bits if direction == "l" else both >> count) % 2**bits


def stored(text, bits, *inputs, options=()):
    """What the kernel `k` leaves in its first buffer."""
    program = read(compiled(text, "cl", *options, entry="k"), entry="k")
    return run(program, *(buffer(f"u{bits}", each) for each in inputs))[0]


@pytest.mark.parametrize("rest", ["", UNTRANSLATABLE], ids=["whole", "only"])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_shift_across_two_words_by_nothing_leaves_the_first(bits, rest):
    word = TYPES[bits]
    text = f"""kernel void k(global {word} *io) {{
        {word} by = io[2] & {bits - 1};
        io[0] = io[0] << by | io[1] >> ({bits} - by); }}"""
    assert stored(text + rest, bits, [0x81, 0x7E, 0])[0] == 0x81


@pytest.mark.parametrize("direction", "lr")
@pytest.mark.parametrize(("bits", "lanes"), [(8, 1), (16, 1), (32, 1), (64, 1), (8, 4), (32, 2), (64, 8)])
def test_each_intrinsic_at_each_count(direction, bits, lanes):
    word, name = TYPES[bits] + str(lanes) * (lanes > 1), f"v{lanes}" * (lanes > 1) + f"i{bits}"
    counts = [*range(bits + 4), *range(2**bits - 4, 2**bits)]
    text = f"""{word} shift({word}, {word}, {word}) __asm__("llvm.fsh{direction}.{name}");
        kernel void k(global {word} *out, global {word} *words, global {word} *counts) {{
            for (int i = 0; i < {len(counts) // lanes}; i++) {{
                out[i] = shift(words[0], words[1], counts[i]);
                out[i + {len(counts) // lanes}] = shift(words[0], words[0], counts[i]); }} }}"""
    high, low = HIGH % 2**bits, LOW % 2**bits
    found = stored(text, bits, [0] * 2 * len(counts), [high] * lanes + [low] * lanes, counts)
    assert found == [
        shifted(direction, high, other, count, bits) for other in (low, high) for count in counts
    ]


def test_a_constant_count_with_a_lane_of_zero():
    text = """uint2 shift(uint2, uint2, uint2) __asm__("llvm.fshl.v2i32");
        kernel void k(global uint2 *io) { io[0] = shift(io[0], io[1], (uint2)(4, 0)); }"""
    assert stored(text, 32, [1, 1, 0xF0000000, 0xF0000000])[:2] == [0x1F, 1]


def kernel_file(folder, name, value):
    path = folder / f"{name}.cl"
    path.write_text(f"kernel void k(global uint *o, uint x, uint y) {{ *o = {value}; }}", encoding="utf-8")
    return path


@pytest.mark.parametrize("options", [[], ["-O3"], ["-target", "spir"]])
def test_a_rotation_agrees_with_the_built_in_one(tmp_path, options):
    built_in = kernel_file(tmp_path, "a", "rotate(x, y)")
    spelt_out = kernel_file(tmp_path, "b", "x << (y & 31) | x >> (-y & 31)")
    assert str(nirsat.check(built_in, spelt_out, compiler_options=options)).startswith("yes")


@pytest.mark.parametrize(
    ("value", "operations"), [("x << 3 | y >> 29", 3), ("x << (y & 31) | x >> (-y & 31)", 4)]
)
def test_the_shifts_are_no_more_than_the_source_has(tmp_path, value, operations):
    around = nirsat.lower(kernel_file(tmp_path, "a", "x ^ y")).instructions - 1
    assert nirsat.lower(kernel_file(tmp_path, "b", value)).instructions == around + operations

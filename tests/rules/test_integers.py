"""Division by constants, the optional sets about widths, and used bits, on whole programs."""

import re

import pytest

import nirsat

BINARY = [
    "iadd",
    "isub",
    "imul",
    "iand",
    "ior",
    "ixor",
    "imin",
    "imax",
    "umin",
    "umax",
    "umul_high",
    "imul_high",
    "iadd_sat",
    "usub_sat",
    "uadd_carry",
    "urhadd",
    "extract_i8",
]
DIVISIONS = ["udiv", "umod", "idiv", "irem", "imod"]
TYPES = {8: "uint8_t", 16: "uint16_t", 32: "uint", 64: "uint64_t"}


def kernel(bits, *operations):
    """Stores each (width, expression) of %a, %b and the 32-bit %n in an element of its own."""
    given = {"out": 64, "a": bits, "b": bits, "n": 32}
    lines = []
    for name, width in given.items():
        lines += [
            f"64 %{name}_at = deref_var &{name} (uniform {TYPES[width]})",
            f"{width} %{name} = @load_deref (%{name}_at)",
        ]
    for k, (width, expression) in enumerate(operations):
        for number in set(re.findall(r"#(\w+)", expression)):
            lines.append(f"{bits} %c{k}_{number} = load_const ({int(number):#x})")
        lines.append(f"{width} %r{k} = {expression.replace('#', f'%c{k}_')}")
        stored, width = (f"%r{k}", width) if width > 1 else (f"%flag{k}", 32)
        lines += [f"32 %flag{k} = b2i32 %r{k}"] * stored.startswith("%flag")
        lines += [
            f"64 %k{k} = load_const ({8 * k:#x})",
            f"64 %p{k} = iadd %out, %k{k}",
            f"64 %d{k} = deref_cast ({TYPES[width]} *)%p{k} (global {TYPES[width]}) (align_mul=8)",
            f"@store_deref (%d{k}, {stored}) (wrmask=x)",
        ]
    declared = (
        f"decl_var uniform {TYPES[w]} {name} ({k}, {8 * k}, 0)" for k, (name, w) in enumerate(given.items())
    )
    head = ["shader: MESA_SHADER_KERNEL", "workgroup_size: 1, 1, 1", "ptr_size: 64", *declared]
    return "\n".join([*head, "impl main {", *lines, "}"])


def everything_at(bits):
    operations = [(bits, f"{op} %a, %b") for op in BINARY]
    operations += [(bits, f"{op} %a, %n") for op in ("ishl", "ishr", "ushr", "urol")]
    operations += [(bits, f"{op} %a") for op in ("ineg", "inot", "iabs", "isign", "bitfield_reverse")]
    operations += [(1, f"{op} %a, %b") for op in ("ieq", "ine", "ilt", "ige", "ult", "uge")]
    return operations + [(32, f"{op} %a") for op in ("bit_count", "find_lsb", "ufind_msb", "u2f32", "i2f32")]


def lowered_rightly(text, inputs=20, **settings):
    source = nirsat.parse(text)
    lowered = nirsat.lower(source, **settings)
    report = nirsat.check(source, lowered, inputs=inputs, effort=0, **settings)
    assert report, str(report)
    return str(lowered)


def arithmetic_at(bits, text):
    """The ALU operations with a result or an operand of this width."""
    widths = {name: int(width) for width, name in re.findall(r"(\d+)(?:x\d+)? +(%\d+) = ", text)}
    lines = re.findall(r"(%\d+) = (\w+) (.*)", text)
    found = {op for name, op, rest in lines if bits in map(widths.get, [name, *re.findall(r"%\d+", rest)])}
    return {op for op in found if not op.startswith(("load_const", "vec", "mov"))}


def test_int64_leaves_only_packing():
    source = kernel(64, *everything_at(64), (64, "f2i64 %n"), (64, "u2f64 %a"), (64, "idiv %a, #7"))
    left = arithmetic_at(64, lowered_rightly(source, rules="int64"))
    assert left == {
        "pack_64_2x32_split",
        "unpack_64_2x32_split_x",
        "unpack_64_2x32_split_y",
        "u2f64",
        "fmul",
        "fadd",
    }


def test_int64_divides():
    left = arithmetic_at(64, lowered_rightly(kernel(64, (64, "imod %a, %b")), inputs=4, rules="int64"))
    assert all("pack" in op for op in left)


@pytest.mark.parametrize("bits", [8, 16])
def test_widen_leaves_only_conversions(bits):
    source = kernel(bits, *everything_at(bits), *((bits, f"{op} %a, %b") for op in DIVISIONS))
    left = arithmetic_at(bits, lowered_rightly(source, rules="widen"))
    assert all(re.fullmatch(r"[iu]2[iuf]\d+|bcsel", op) for op in left), left


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_every_kind_of_divisor_goes_where_a_target_cannot_divide(bits, tmp_path):
    (tmp_path / "target.toml").write_text(f'lower = ["division"]\nillegal = {DIVISIONS}')
    top = 1 << bits
    divisors = [0, 1, 2, 3, 7, 14, 100, top // 2 - 1, top // 2, top // 2 + 1, top - 7, top - 2, top - 1]
    source = kernel(bits, *((bits, f"{op} %a, #{c}") for op in DIVISIONS for c in divisors))
    assert not arithmetic_at(bits, lowered_rightly(source, target=tmp_path)) & {*DIVISIONS}


@pytest.mark.parametrize("bits", [8, 64])
def test_dwords_leaves_only_words(bits):
    text = lowered_rightly(kernel(bits, (bits, "iadd %a, %b")), rules="dwords")
    assert set(re.findall(r"(\d+)(?:x\d+)? +%\d+ = @", text)) == {"32"}
    assert ("@global_atomic" in text) == (bits == 8)


def test_a_bound_on_a_masked_value_is_not_used_once_the_mask_has_gone():
    """Each mask is idle by a different argument, and only one of the two may go."""
    source = kernel(
        32, (32, "iand %a, #255"), (32, "iand %r0, #511"), (32, "iadd %r1, #256"), (32, "iand %r2, #255")
    )
    source = re.sub(r"@store_deref \(%d[02].*", "", source)
    assert lowered_rightly(source).count("iand") == 1


def test_no_bits_change_under_a_promise_not_to_wrap():
    source = kernel(32, (32, "iand %a, #255"), (32, "iadd.nuw %r0, #1"), (8, "u2u8 %r1"))
    source = re.sub(r"@store_deref \(%d[01].*", "", source)
    text = lowered_rightly(source, passes=["unused"])
    assert "nuw" not in text or "iand" in text

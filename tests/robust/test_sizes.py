"""Programs at the stated limits go through every stage, and those past them are refused."""

from pathlib import Path

import pytest

from nirsat.engine.read.text.body import MAX_NESTING


def write_kernel(body, declarations=""):
    Path("large.nir").write_text(f"""shader: MESA_SHADER_KERNEL
workgroup_size: 1, 1, 1
ptr_size: 64
decl_var uniform INTERP_MODE_NONE none uint64_t out (0, 0, 0)
{declarations}
decl_function k () (entrypoint)
impl k {{
64 %0 = deref_var &out (uniform uint64_t)
64 %1 = @load_deref (%0) (access=none)
64 %2 = deref_cast (uint *)%1 (global uint) (ptr_stride=4, align_mul=4, align_offset=0)
32 %v0 = @load_deref (%2) (access=none)
{body}
}}
""")


def write_copy(type_):
    write_kernel(
        f"64 %a = deref_var &a (shared {type_})\n64 %b = deref_var &b (shared {type_})\n@copy_deref (%a, %b)",
        "\n".join(f"decl_var shared INTERP_MODE_NONE none {type_} {name}" for name in "ab"),
    )


def store(number):
    return f"@store_deref (%2, %v{number}) (wrmask=x, access=none)\n"


NESTED = "".join(
    f"32 %v{k} = load_const ({k:#x})\n1 %c{k} = ine %v0, %v{k}\nif %c{k} {{\n{store(k)}"
    for k in range(1, MAX_NESTING + 1)
)
CHAINED = "".join(f"32 %v{k + 1} = {'imul' if k % 2 else 'ixor'} %v{k}, %v0\n" for k in range(1100))


@pytest.mark.parametrize("body", [NESTED + "}\n" * MAX_NESTING, CHAINED + store(1100)], ids=["deep", "long"])
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("lower -t ptx", b".entry"),
        ("lower -t vulkan", b"\x03\x02\x23\x07"),
        ("lower --emit svg", b"</svg>"),
        ("check --inputs 1", b"yes"),
        ("why mul_pow2", b"mul_pow2"),
    ],
)
def test_nothing_runs_out_of_stack(nirsat, body, words, expected):
    write_kernel(body)
    assert expected in nirsat(f"{words} large.nir").stdout_bytes


@pytest.mark.parametrize("type_", ["uint[512]", "uint[2][256]", "uint[256][2]"])
def test_the_longest_copy(nirsat, type_):
    write_copy(type_)
    assert nirsat("lower large.nir -O0").stdout.count("@store_shared") == 512


def test_copies_that_multiply(nirsat):
    write_copy("uint[500][500][500]")
    assert "may move 16,384 scalars and vectors in all" in nirsat("lower large.nir", 2).stderr

"""Programs that grow in one way each, for measuring how cost grows with size."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from long_kernel import long_kernel


class Shape(NamedTuple):
    ending: str
    text: Callable[[int], str]
    size: int  # the smaller of the two that are measured


def _each(count: int, pattern: str, between: str = "\n") -> str:
    """`#` stands for the number of the repeat."""
    return between.join(pattern.replace("#", str(k)) for k in range(count))


def _shader(main: str, declarations: str = "") -> str:
    head = "#version 450\nlayout(local_size_x = 1) in;\nlayout(binding = 0) buffer Data { uint data[]; };"
    return f"{head}\n{declarations}\nvoid main() {{\nuint x = data[0];\n{main}\ndata[0] = x;\n}}\n"


def _repeating(pattern: str, before: str = "", after: str = "") -> Callable[[int], str]:
    return lambda n: _shader(f"{before}\n{_each(n, pattern)}\n{after}")


def _generic(n: int) -> str:
    accesses = _each(n, "sum += p[# % 4]; p[sum + # & 3] = sum;")
    return f"""kernel void main_(global int *out, local int *tile, int where) {{
        int own[4] = {{where, 5, 6, 7}}, sum = 0;
        int *p = where > 1 ? (int *)out : where ? (int *)tile : own;
        {accesses}
        *out = sum;
    }}"""


def _nest(n: int) -> str:
    loops = _each(n, "for (uint i# = 0; i# < trips; i#++) { x += data[i# + #u];")
    return _shader(f"uint trips = data[1] & 1u;\n{loops}{'}' * n}")


def _breaks(n: int) -> str:
    steps = _each(n, "if (data[# + 1] == x) break; x += #u + 1u; if (data[# + 2] == x) continue; x ^= i;")
    return _shader(f"for (uint i = 0; i < data[1]; i++) {{\n{steps}\n}}")


def _shared(n: int) -> str:
    writes, reads = _each(n, "tile#[x & 1u] = data[#];"), _each(n, "data[#] = tile#[x & 1u];")
    return _shader(f"{writes}\nbarrier();\n{reads}", _each(n, "shared uint tile#[2];"))


def _barriers(n: int) -> str:
    steps = _each(n, "tile[x & 1u] = x; barrier(); x += tile[x + #u & 1u]; barrier();")
    return _shader(steps, "shared uint tile[2];")


def _locals(n: int) -> str:
    parts = "uint own# = data[#];", "if (data[#] > 1u) own# += data[# + 1];", "data[# + 1] = own#;"
    return _shader("\n".join(_each(n, part) for part in parts))


def _table(n: int) -> str:
    return _shader(f"x = table[x % {n}u];", f"const uint table[{n}] = uint[]({_each(n, '7u * #u', ', ')});")


def _kernel_table(n: int) -> str:
    table = f"constant uint table[{n}] = {{{_each(n, '7 * #', ', ')}}};"
    return f"{table}\nkernel void main_(global uint *data) {{ data[0] = table[data[1] % {n}u]; }}"


def _additions(n: int) -> str:
    """Each sum is the last one and a constant, and is an index."""
    head = """shader: MESA_SHADER_KERNEL
        ptr_size: 64
        decl_var uniform INTERP_MODE_NONE none uint64_t data (0, 0, 0)
        decl_function main () (entrypoint)
        impl main {
        block b0:
        64 %0 = deref_var &data (uniform uint64_t)
        64 %1 = @load_deref (%0) (access=none)
        64 %2 = deref_cast (uint *)%1 (global uint) (ptr_stride=4, align_mul=4, align_offset=0)
        32 %3 = @load_deref (%2) (access=none)
    """
    steps = (
        f"""32 %{k + 1} = load_const ({k % 13 + 1:#x})
        32 %{k + 5} = iadd %{k}, %{k + 1}
        64 %{k + 2} = u2u64 %{k + 5}
        64 %{k + 3} = deref_ptr_as_array &(*%2)[%{k + 2}] (global uint)
        @store_deref (%{k + 3}, %{k + 5}) (wrmask=x, access=none)
        """
        for k in range(3, n, 5)
    )
    return f"{head}{''.join(steps)}block b1:\n}}\n"


SHAPES = {
    "mixed": Shape("nir", long_kernel, 2000),
    "additions": Shape("nir", _additions, 2000),
    "chain": Shape("comp", _repeating("x += #u + 1u; data[x] = x;", "x &= 255u;"), 300),
    "checksum": Shape(
        "comp", _repeating("x += data[# + 1] + 3u; sum += x * 5u;", "uint sum = 0;", "x ^= sum;"), 200
    ),
    "generic": Shape("cl", _generic, 100),
    "branches": Shape("comp", _repeating("if (data[# + 1] > #u) x = x * 3u + data[#];"), 200),
    "one-condition": Shape(
        "comp", _repeating("if (wanted) data[# + 1] += #u;", "bool wanted = x > 1u;"), 500
    ),
    "returns": Shape("comp", _repeating("if (x == #u) { data[1] = #u; return; } data[# + 2] = x;"), 200),
    "switch": Shape("comp", _repeating("case #u: x = data[# + 1]; break;", "switch (x) {", "}"), 500),
    "fall": Shape("comp", _repeating("case #u: x = x * 3u + data[# + 1];", "switch (x) {", "}"), 300),
    "breaks": Shape("comp", _breaks, 300),
    "ladder": Shape("comp", _repeating("if (x == #u) x = data[# + 1]; else", "", "x = 0u;"), 100),
    "barriers": Shape("comp", _barriers, 50),
    "loops": Shape("comp", _repeating("for (uint i = 0; i < (x & 3u); i++) x += data[i + #u];"), 100),
    "nest": Shape("comp", _nest, 6),
    "shared": Shape("comp", _shared, 200),
    "locals": Shape("comp", _locals, 200),
    "table": Shape("comp", _table, 1000),
    "kernel-table": Shape("cl", _kernel_table, 2000),
}

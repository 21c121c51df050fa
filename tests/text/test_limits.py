"""Up to each stated limit a program is read, lowered and checked. Just past it, it is refused by name."""

import pytest
from nir_text import read, reprint, shader

import nirsat
from nirsat.engine.read.text.body import MAX_NESTING
from nirsat.engine.read.text.constants import MAX_INITIALIZER_SCALARS
from nirsat.engine.read.text.logs import MAX_CHARACTERS
from nirsat.engine.read.text.type_names import MAX_TYPE_DEPTH

HEADER = "workgroup_size: 1, 1, 1\n"
INDEX = "32 %0 = @load_local_invocation_index\n"
STORE = "@store_shared (%0, %0) (wrmask=x)\n"


def nested_flow(depth):
    openings = "".join("if %1 {\n" if level % 2 else "loop {\n" for level in range(depth))
    closings = "".join("}\n" if level % 2 else "break\n}\n" for level in reversed(range(depth)))
    return shader(f"{INDEX}1 %1 = ieq %0, %0\n{openings}{STORE}{closings}", HEADER + "shared_size: 4")


def nested_arrays(depth):
    steps = [
        f"32 %{k + 2} = deref_array &(*%{k + 1})[%0] (shared uint{'[1]' * (depth - k - 1)})\n"
        for k in range(depth)
    ]
    body = f"{INDEX}32 %1 = deref_var &a (shared uint{'[1]' * depth})\n{''.join(steps)}"
    return shader(
        f"{body}@store_deref (%{depth + 1}, %0) (wrmask=x)", f"{HEADER}decl_var shared uint{'[1]' * depth} a"
    )


def nested_structs(depth):
    structs = "".join(f"struct S{k} {{\n{f'S{k - 1}' if k else 'uint'} f;\n}}\n" for k in range(depth))
    variables = f"decl_var constant S{depth - 1} a = {'{' * depth}{{ 7 }}{'}' * depth}\ndecl_var shared S{depth - 1} b"
    body = f"32 %0 = deref_var &a (constant S{depth - 1})\n32 %1 = deref_var &b (shared S{depth - 1})\n"
    return shader(body + "@copy_deref (%1, %0)", HEADER + structs + variables)


LIMITS = [(nested_flow, MAX_NESTING), (nested_arrays, MAX_TYPE_DEPTH), (nested_structs, MAX_TYPE_DEPTH)]


@pytest.mark.parametrize(("make", "limit"), LIMITS)
def test_at_a_limit(make, limit):
    printed = reprint(make(limit))
    assert reprint(printed) == printed
    assert nirsat.check(nirsat.parse(printed), inputs=2).verdict == "yes"


@pytest.mark.parametrize("factor", [1, 20])
@pytest.mark.parametrize(("make", "limit"), LIMITS)
def test_past_a_limit(make, limit, factor):
    with pytest.raises(nirsat.NirsatError, match=f"nested at most {limit} deep"):
        read(make(factor * limit + 1))


def test_a_long_chain_of_values_has_no_limit():
    chain = "".join(f"32 %{k + 1} = bitfield_reverse %{k}\n" for k in range(3000))
    text = shader(f"{INDEX}{chain}@store_shared (%3000, %0) (wrmask=x)")
    assert nirsat.lower(nirsat.parse(text), optimise=False).instructions == 3002


def test_structs_that_double_at_each_level():
    structs = "".join(f"struct S{k + 1} {{\nS{k} a;\nS{k} b;\n}}\n" for k in range(40))
    with pytest.raises(nirsat.NirsatError, match="more than 100,000 members"):
        read(shader("", "struct S0 {\nint a;\n}\n" + structs))


def test_a_huge_initializer():
    with pytest.raises(nirsat.NirsatError, match="an initializer may hold at most"):
        read(shader("", f"decl_var constant uint[{MAX_INITIALIZER_SCALARS + 1}] a = null"))


def test_a_huge_text():
    with pytest.raises(nirsat.NirsatError, match="at most 64 MiB"):
        read(" " * (MAX_CHARACTERS + 1))

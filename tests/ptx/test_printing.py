"""printf. The simulator formats with the C library, which so judges the interpreter's formatting too."""

import itertools

import pytest
from ptx_cases import buffer, dispatch

import nirsat
from nirsat import NirsatError

FLAGS = "", "-9", "+09", " .0", "#.3", "#012", "08.2"


def test_the_device_prints_what_the_interpreter_does(driver, ptx_of, tmp_path, capfd):
    calls = [
        f'"{"|".join(f"%{flags}{letter}" for flags in FLAGS)}\\n"' + f", {value}" * len(FLAGS)
        for letter, value in [
            *itertools.product(["d", "u", "o", "X", "hhi", "hx"], "n"),
            *itertools.product("fegAE", "x"),
        ]
    ]
    calls += [
        r'"%c %ld %5.2s|%-4s|100%% \" é\n", n & 63 | 64, (long)n << 20, "cut", n ? "yes" : "no"',
        r'"%.2v4hlf %v2hhd %#v3lx %v2lg\n", (float4)(x, 1, 2, 3), (char2)(n, -1), (ulong3)(n), (double2)(x, 0.1)',
        r'"%d\n", kept[n & 1]',
    ]
    source = f"""kernel void k(global int *ns, global float *xs) {{
        int n = ns[get_global_id(0)], kept[3] = {{n, 7, 9}};
        float x = xs[get_global_id(0)];
        kept[n & 2]++;
        {"".join(f"printf({call});" for call in calls)}
    }}"""
    ptx_of(source)
    given = buffer("i32", [0, -200, 77777, 5, 1]), buffer("f32", [-0.0, 1234.5678, "-inf", 1e-7, 1.96875])
    (interpreted,) = nirsat.run(tmp_path / "source.cl", {"cases": [dispatch(*given, threads=5)]})
    (launched,) = nirsat.run(tmp_path / "source.cl", {"cases": [dispatch(*given, threads=5)]}, on="cuda")
    assert launched.printed.splitlines() == interpreted.printed.splitlines()
    assert capfd.readouterr().out == ""
    assert "1234.57,1.00,2.00,3.00 56,-1 " in interpreted.printed


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ('"%v16hld %v16hld %d", v, v, 1', "33 numbers: CUDA prints at most 32"),
        ('"%d %d", 1', "%d has no argument"),
    ],
)
def test_what_cuda_would_misprint_is_refused(ptx_of, arguments, reason):
    with pytest.raises(NirsatError, match=reason):
        ptx_of(f"kernel void k(int16 v) {{ printf({arguments}); }}")

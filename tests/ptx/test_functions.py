"""Functions of floats. benchmarks/float_functions.py tries every float, and allows for the device's errors."""

import math

import numpy as np
import ptx_machine
import pytest
from float_functions import BOUNDS, OF_TWO
from ptx_cases import buffer, dispatch, edge_values
from support import needs_tool

import nirsat
from nirsat.engine.ir.floats import encoder


def in_half_turns(x, quarters):
    """sin(pi * x), some quarter turns on, with exact zeros."""
    within = np.fmod(x, 2) + quarters / 2
    return np.sin(np.pi * (within - np.rint(within))) * (1 - 2 * (np.rint(within) % 2))


EXACT = {
    "sinpi": lambda x: in_half_turns(x, 0),
    "cospi": lambda x: in_half_turns(x, 1),
    "tanpi": lambda x: np.copysign(1, x) * (in_half_turns(abs(x), 0) + 0.0) / (in_half_turns(x, 1) + 0.0),
    "exp10": lambda x: 10**x,
    "erf": np.vectorize(math.erf),
    "erfc": np.vectorize(math.erfc),
    "pow": np.power,
    "powr": lambda x, y: np.where(np.isnan(y * np.log2(x)), np.nan, abs(x) ** y),
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{
        f"a{name}pi": lambda x, name=name: getattr(np, f"arc{name}")(x) / np.pi
        for name in ("sin", "cos", "tan")
    },
}


@needs_tool("llvm-spirv-15")
def test_the_formulas_keep_opencls_bounds(driver, tmp_path):
    calls = [f"p[{k}] = {name}({'x, y' if name in OF_TWO else 'x'});" for k, name in enumerate(BOUNDS)]
    source = f"""kernel void k(global float2 *given, global float *p) {{
        float x = given[get_global_id(0)].x, y = given[get_global_id(0)].y;
        p += {len(BOUNDS)} * get_global_id(0);
        {"".join(calls)}
    }}"""
    chance = np.random.default_rng(1)
    patterns = np.array([*edge_values(32, True), *chance.integers(1 << 32, size=30)], np.uint32)
    near = [*chance.uniform(-1, 1, 30), *chance.normal(0, 4, 30), *chance.uniform(-105, 90, 20), 7.729179e28]
    x = np.concatenate([patterns.view(np.float32), np.array(near, np.float32)])
    given = np.stack([x, chance.permutation(x)], axis=1)
    case = dispatch(
        buffer("u32", given.view(np.uint32).ravel().tolist()), buffer("u32", [0] * len(x) * len(BOUNDS))
    )
    (tmp_path / "k.cl").write_text(source)
    (run,) = nirsat.run(
        tmp_path / "k.cl", {"cases": [case | {"global_size": [len(x)]}]}, on="cuda", optimise=False
    )
    results = np.array(run.args[1], np.uint32).view(np.float32).reshape(len(x), -1).T
    for (name, bound), found in zip(BOUNDS.items(), results, strict=True):
        with np.errstate(all="ignore"):
            exact = (EXACT.get(name) or getattr(np, name))(*given.T[: 1 + (name in OF_TWO)].astype(float))
            nearest = exact.astype(np.float32)
            is_near = (found == nearest) | (abs(found - exact) <= bound * np.spacing(abs(nearest)))
        assert (name, given[~is_near & ~(np.isnan(found) & np.isnan(exact))].tolist()) == (name, [])


@pytest.mark.parametrize(("mode", "count"), [("opencl", 1), ("native", 2)])
def test_a_kernel_gets_the_devices_sine_only_where_it_asks(driver, ptx_of, tmp_path, mode, count):
    source = """kernel void k(global float *p) {
        float x = p[0], y = p[1];
        p[0] = sin(x); p[1] = native_sin(x); p[2] = sin(y); p[3] = half_exp(y) * native_divide(x, native_sqrt(y));
    }"""
    assert ptx_of(source, parameters={"math": mode}).count("sin.approx") == count
    exact = [math.sin(100), math.sin(100), math.sin(0.25), math.exp(0.25) * 200]
    case = dispatch(buffer("f32", [100, 0.25, 0, 0]) | {"expect": exact, "tolerance": {"ulp": 3}})
    assert nirsat.run(tmp_path / "source.cl", {"cases": [case]}, on="cuda", parameters={"math": mode})[0]


def test_a_half_logarithm_near_1_does_not_rest_on_the_devices(driver, ptx_of, tmp_path, monkeypatch):
    exact = ptx_machine.Module._operation

    def erring(words, count):  # by all that NVIDIA allows
        return (
            (lambda x: encoder(32)(math.log2(x) + 2**-22), ["f32"])
            if words[0] == "lg2"
            else exact(words, count)
        )

    monkeypatch.setattr(ptx_machine.Module, "_operation", staticmethod(erring))
    ptx_of("kernel void k(global float2 *p) { p += get_global_id(0); *p = half_log(*p); }")
    given = [1 + sign * 2.0**-k for k in range(1, 24) for sign in (1, -1)]
    numbers = buffer("f32", given) | {"expect": [*map(math.log, given)], "tolerance": {"ulp": 8192}}
    assert nirsat.run(tmp_path / "source.cl", {"cases": [dispatch(numbers, threads=23)]}, on="cuda")[0]


WRONG = (
    "def ulp_tolerance = 2\noverride rule expand_cl::log: cl::log(a: 32) => fmul(ptx_rough_log2(a), 0.69315)"
)


@pytest.mark.parametrize(
    ("rules", "culprit"),
    [("", None), (WRONG, "expand_cl::log"), ("lower careless: ptx_cvt_s32(a) => ptx_cvt_u32(a)", "careless")],
)
def test_check_allows_a_formula_its_tolerance_and_no_more(ptx_of, tmp_path, file_with, rules, culprit):
    ptx_of("kernel void k(global int *p, float x) { *p = 1e9f * log(x); }")
    report = nirsat.check(tmp_path / "source.cl", target="ptx", rules=[file_with(rules)], inputs=30, effort=0)
    assert (report.verdict, [*report.rules]) == (("no", [culprit]) if culprit else ("yes", []))
    assert any("B approximates cl::log" in note for note in report.notes) == (not culprit)


@pytest.mark.parametrize("call", ["half_sin(x)", "half_cos(x)", "half_tan(x)", "half_powr(x, p[1])"])
def test_a_half_function_does_not_rest_on_an_absolute_bound(ptx_of, call):
    ptx = ptx_of(f"kernel void k(global float *p) {{ float x = *p; *p = {call}; }}")
    assert not any(f"{name}.approx" in ptx for name in ("sin", "cos", "lg2"))

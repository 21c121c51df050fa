"""Source files as projects build them: with defines, include folders, options and named entry points."""

import csv
import json
import shlex
import warnings
from pathlib import Path

import pytest
from spirv_modules import buffer, needs_clang, needs_glslang, scalar
from support import needs_tool

import nirsat
from nirsat import NirsatError
from nirsat.engine.explore.lab import digest_of

HEADER = {"lib/base.h": "#define BASE 100\n"}
BODY = '#include "base.h"\n#if FLAG\n{}\n#endif\n'
SOURCES = {
    "k.cl": BODY.format("kernel void k(global int *o) { o[0] = BASE + N; }"),
    "k.comp": "#version 450\n" + BODY.format("buffer B { int o; };\nvoid main() { o = BASE + N; }"),
    "k.comp.hlsl": BODY.format(
        "RWStructuredBuffer<int> o;\n[numthreads(1, 1, 1)] void main() { o[0] = BASE + N; }"
    ),
}
BUILD = {"defines": {"FLAG": True, "N": 4}, "includes": ["lib"]}


def stored(binding, values, type_="i32"):
    return buffer(type_, values, "storage", set=0, binding=binding)


def cases(*args, **fields):
    grid = {"groups": [1]} if args[0]["kind"] == "storage" else {"global_size": [1]}
    return {"cases": [{"args": args, **grid, **fields}]}


def results(shader, *args, **settings):
    [run] = nirsat.run(shader, cases(*args), **settings)
    assert run, run
    return run.args


@needs_clang
@needs_glslang
@pytest.mark.parametrize("name", SOURCES)
def test_defines_and_include_folders(project, name):
    out = buffer("i32", 1) if name == "k.cl" else stored(0, 1)
    command = project(SOURCES | HEADER | {"case.json": json.dumps(cases(out))})
    assert "= 104" in command("run", name, "--case", "case.json", "-DFLAG", "-D", "N=4", "-Ilib").stdout
    shader = nirsat.read(name, **BUILD)
    assert results(shader, out) == [[104]]
    assert results(shader, out, defines=["FLAG", "N=BASE*2"]) == [[300]]
    project({"lib/base.h": "#define BASE 7\n"})
    assert results(name, out, **BUILD) == [[11]]
    assert results(name, out, defines=BUILD["defines"], compiler_options=["-Ilib"]) == [[11]]


@needs_clang
@needs_glslang
@pytest.mark.parametrize("name", SOURCES)
def test_headers_are_found_as_a_c_compiler_finds_them(project, name):
    project(
        {
            f"src/{name}": SOURCES[name].replace('"base.h"', "<base.h>"),
            "src/base.h": "#error only quotes lead here\n",
            "my lib/base.h": '\ufeff#include "sub/inner.h"\n',
            "my lib/sub/inner.h": '#include <flag.h>\n#include "../../n.h"\n#include "hundred.h"\n',
            "my lib/hundred.h": "#define BASE 100\n",
            "other/base.h": "#error the first folder has one\n",
            "other/hundred.h": "#error the first folder has one\n",
            "other/flag.h": "#define FLAG 1\n",
            "n.h": "#define N 4\n",
        }
    )
    out = buffer("i32", 1) if name == "k.cl" else stored(0, 1)
    assert results(f"src/{name}", out, includes=["my lib", str(Path("other").absolute())]) == [[104]]


@needs_glslang
def test_what_is_unbound_and_unused_moves_no_register(project):
    text = """RWStructuredBuffer<int> o : register(u0); Texture2D unused;
        AppendStructuredBuffer<int> with_a_counter : register(u1);
        [numthreads(1, 1, 1)] void main() { o[0] = 42; }"""
    project({"k.comp.hlsl": text})
    assert results("k.comp.hlsl", stored(0, 1)) == [[42]]


@needs_glslang
def test_every_command_takes_them(project):
    command, build = project(SOURCES | HEADER), ("-DFLAG", "-DN=4", "-I", "lib")
    for words in (
        ["print"],
        ["info"],
        ["why", "mul_one"],
        ["check", "--inputs=2", "--effort=0"],
        ["lower", "-o", "k.nir"],
    ):
        command(*words, "k.comp", *build)
    command("check", "k.comp", "k.nir", *build)
    told = command("check", "k.comp", "k.nir", "-DFLAG", "-DN=5", "-Ilib", status=1).stdout
    command(*shlex.split(told.partition("replay it with: nirsat")[2]), status=1)
    other = nirsat.read("k.comp", **BUILD | {"defines": ["FLAG", "N=5"]})
    assert nirsat.check(nirsat.read("k.comp", **BUILD), other).verdict == "no"
    assert "one of the inputs" in command("lower", "k.comp", *build, "-o", "lib/base.h", status=2).stderr


@needs_clang
def test_any_other_option_goes_to_the_compiler(project):
    command = project({"k.cl": "kernel void k(global int *o) { o[0] = sizeof(o) + __OPENCL_C_VERSION__; }"})
    options = ["-cl-std=CL1.2", "-target", "spir", "--spirv-max-version=1.1"]
    assert results("k.cl", buffer("i32", 1), compiler_options=options) == [[124]]
    assert "unknown argument: '-nonsense'" in command("print", "k.cl", "-X", "-nonsense", status=2).stderr
    assert "writes no module" in command("print", "k.cl", "-X--version", status=2).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-DN=1", "-DN=2"], "N is given both 1 and 2"),
        (["-D", "4=N"], "a define is NAME or NAME=VALUE"),
        (["-D", "N=1\n#error"], "on one line"),
        (["-I", ""], "a compiler cannot be given ''"),
    ],
)
def test_a_bad_option_is_refused(project, words, message):
    assert message in project(SOURCES)("print", "k.cl", *words, status=2).stderr


@needs_glslang
def test_an_experiment_follows_its_defines_and_headers(project):
    text = """files = ["../k.comp", {path = "../k.comp", defines = ["FLAG", "N=5"]}]
        defines = {FLAG = 1, N = 4}\nincludes = "../lib"\norders = "derefs+access"\ninputs = 1"""
    command = project(SOURCES | HEADER | {"study/e.toml": text})
    explore = ("explore", "study/e.toml", "-o", "out", "-j1")
    command(*explore)
    rows = list(csv.DictReader(Path("out/results.csv").read_text().splitlines()))
    assert len({row["result"] for row in rows if row["order"] == "saturate"}) == 2
    assert digest_of(command(*shlex.split(rows[0]["command"])[1:]).stdout) == rows[0]["result"]
    assert "--restart" in command(*explore, "-DFLAG", "-DN=6", status=2).stderr
    project({"lib/base.h": "#define BASE 7\n"})
    assert "--restart" in command(*explore, status=2).stderr


@needs_glslang
def test_hlsl_with_any_entry_point(project):
    text = """RWStructuredBuffer<int> o : register(u0);
        [numthreads(1, 1, 1)] void First() { o[0] = 42; }
        [numthreads(1, 1, 1)] void Second() { o[0] = 43; }
        float4 Pixel() : SV_Target { return 1; }"""
    command = project({"two.comp.hlsl": text, "all.hlsl": text})
    named = {"cases": [cases(stored(0, 1), entry=entry)["cases"][0] for entry in ("First", "Second")]}
    assert [run.args for run in nirsat.run("two.comp.hlsl", named)] == [[[42]], [[43]]]
    assert nirsat.read("all.hlsl", entry="Pixel:Fragment").stage == "FRAGMENT"
    assert "no function 'main'; name its entry point" in command("print", "two.comp.hlsl", status=2).stderr
    assert "--entry Pixel:Fragment" in command("print", "all.hlsl", "--entry", "Pixel", status=2).stderr
    conflict = command("print", "two.comp.hlsl", "--entry", "Pixel:Fragment", status=2)
    assert "asks for the stage Fragment, but the file's name says .comp" in conflict.stderr


@needs_glslang
def test_a_missing_folder_is_named_only_if_compiling_fails(project):
    text = '#version 450\n#include "n.h"\nvoid main() {}'
    command = project({"a.comp": text, "lib/n.h": "#define N 1\n"})
    assert "-I lbi is not a folder" in command("print", "a.comp", "-I", "lbi", status=2).stderr
    assert not command("print", "a.comp", "-I", "lbi", "-I", "lib").stderr


@needs_clang
def test_an_untranslatable_kernel_changes_only_itself_and_says_so(project):
    good = """inline int square(int x) { return x * x; }
        kernel void good(global int *io) { for (int i = 0; i < 2; i++) io[0] = square(io[0]); }"""
    bad = """kernel void bad(global int *io) {
        switch (io[0] & 3) { case 0: io[1] = 5; break; case 1: io[2] = square(io[0]); break;
                             case 2: io[3] = 9; break; case 3: io[4] = 2; } }"""
    command = project({"alone.cl": good, "both.cl": good + bad})
    beside = nirsat.read("both.cl", entry="good")
    assert (str(beside), beside.warnings) == (str(nirsat.read("alone.cl")), [])
    with warnings.catch_warnings(action="error"):
        assert results(beside, buffer("i32", [3])) == [[81]]
    with pytest.warns(match="bad is compiled at -O0.*Invalid bit width"):
        assert results(beside, buffer("i32", [5, 0, 0, 0, 0]), entry="bad") == [[5, 0, 25, 0, 0]]
    assert "choose one with --entry: good, bad" in command("print", "both.cl", status=2).stderr


@needs_clang
def test_the_extensions_that_are_read_are_used(project):
    text = """kernel void k(global uint *o, global uchar4 *v) {
        __builtin_assume(o[1] < 9);
        o[0] = dot(v[0], v[1]); o[1] = bit_reverse(o[1]); o[2] = __builtin_expect(o[2], 1) + 1; }"""
    project({"k.cl": text})
    found = results("k.cl", buffer("u32", [0, 3, 8]), buffer("u8", range(1, 9)))
    assert found[0] == [70, 0xC0000000, 9]


LIBRARY = """; Version: 1.3
OpCapability Shader
OpCapability Linkage
OpMemoryModel Logical GLSL450
OpDecorate %swap LinkageAttributes "swap" Export
%int = OpTypeInt 32 1
%pointer = OpTypePointer Function %int
%signature = OpTypeFunction %int %pointer %int
%swap = OpFunction %int None %signature
%cell = OpFunctionParameter %pointer
%new = OpFunctionParameter %int
%start = OpLabel
%old = OpLoad %int %cell
OpStore %cell %new ; a comment
OpReturnValue %old
OpFunctionEnd
"""


@needs_tool("spirv-as")
def test_assembly_of_a_shader_library(project):
    command = project(
        {"a.spvasm": "\ufeff" + LIBRARY.replace("\n", "\r\n"), "b.spvasm": LIBRARY + "OpNonsense"}
    )
    assert results("a.spvasm", stored(0, [3]), stored(1, [4]), stored(2, 1), target="nir") == [[4], [4], [3]]
    assert "17: 1: Invalid Opcode name 'OpNonsense'" in command("print", "b.spvasm", status=2).stderr


@needs_clang
def test_an_exported_function_is_an_entry_point(project):
    text = """typedef struct { int low, high, rest[4]; } Pair;
        int add_to(int *sum, int x) { return (*sum += x) * 2; }
        Pair split(int x) { Pair p = {x & 15, x >> 4}; return p; }
        void unsized(private int *p) { p[3] = 1; }"""
    project({"lib.cl": text})
    library = nirsat.read("lib.cl", entry="add_to")
    assert results(library, buffer("i32", [3]), scalar(4), buffer("i32", 1), target="nir")[::2] == [[7], [14]]
    assert results(library, buffer("i32", 6), scalar(0x32), entry="split")[0] == [2, 3, 0, 0, 0, 0]
    for entry, message in {
        None: "choose an exported function with --entry: add_to, split, unsized",
        "splat": "did you mean 'split'",
        "unsized": "cannot take a private pointer",
    }.items():
        with pytest.raises(NirsatError, match=message):
            nirsat.lower(library, entry=entry)


def test_a_missing_compiler_is_named(project, monkeypatch):
    tools = {"a.frag": "glslang", "a.cl": "clang and llvm-spirv", "a.spvasm": "spirv-as"}
    project(dict.fromkeys(tools, ""))
    monkeypatch.setenv("PATH", ".")
    for name, tool in tools.items():
        with pytest.raises(NirsatError, match=f"install {tool}"):
            nirsat.read(name)


@needs_clang
@pytest.mark.parametrize(("signs", "dot"), [("uu", 65026), ("ss", -254), ("su", 2), ("us", -766)])
def test_packed_dot_products(project, signs, dot):
    kind = "uint" if signs == "uu" else "int"
    text = f"""kernel void k(global int *o, uint x, uint y) {{
        o[0] = dot_4x8packed_{signs}_{kind}(x, y);
        o[1] = dot_acc_sat_4x8packed_{signs}_{kind}(x, y, o[1]);
    }}"""
    project({"k.cl": text})
    x, y = bytes([255, 2, 0, 200]), bytes([254, 128, 9, 0])
    lanes = [
        memoryview(each).cast("b" if sign == "s" else "B") for each, sign in zip((x, y), signs, strict=True)
    ]
    assert dot == sum(a * b for a, b in zip(*lanes, strict=True))
    start = -2 if signs == "uu" else 2**31 - 2 if dot > 0 else 1 - 2**31
    limit = -1 if signs == "uu" else 2**31 - 1 if dot > 0 else -(2**31)
    factors = [scalar(int.from_bytes(each, "little")) for each in (x, y)]
    assert results("k.cl", buffer("i32", [0, start]), *factors)[0] == [dot, limit]


@needs_clang
def test_a_source_is_offered_only_the_extensions_that_can_be_read(project):
    text = """kernel void k(global uint *o) {
        #if defined(cl_amd_media_ops) || defined(cl_arm_integer_dot_product_int8)
        o[0] = amd_bitalign(o[0], o[0], 8u) + arm_dot(as_uchar4(o[0]), as_uchar4(o[0]));
        #elif defined(cl_intel_subgroups)
        o[0] = intel_sub_group_shuffle(rotate(o[0], 24u), 0u);
        #endif
    }"""
    project({"k.cl": text})
    assert results("k.cl", buffer("u32", [0x100])) == [[1]]


@needs_clang
def test_warnings_do_not_bury_an_error(project):
    project({"k.cl": "#warning old\nkernel void k(global int *o) { *o = lost; }"})
    with pytest.raises(NirsatError, match=r"failed:\n.*undeclared identifier 'lost'"):
        nirsat.read("k.cl")

"""Instructions give the values that the specifications define."""

import re

import numpy as np
import pytest
from spirv_modules import (
    assemble,
    buffer,
    compiled,
    kernel,
    needs_clang,
    needs_glslang,
    ops,
    read,
    run,
    scalar,
)

import nirsat
from nirsat.engine.ir.freedoms import FREEDOMS, freedoms
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer

X, Y = np.array([0.25, -0.625, 0.875, -0.125]), np.array([1.5, 2.25, -3.0, 0.5])
M = np.array([[2, 1, 0, 3], [0, -1, 4, 1], [5, 2, 3, 0], [1, 0, -3, 2]], float).T  # the rows here are columns
UNIT = X / np.linalg.norm(X)


def refracted(incident, normal, ratio):
    cosine = normal @ incident
    return ratio * incident - (ratio * cosine + np.sqrt(1 - ratio**2 * (1 - cosine**2))) * normal


def smooth(t):
    return t * t * (3 - 2 * t)


EXPRESSIONS = {
    **{f"{name}(x)": getattr(np, name)(X) for name in ("tan", "sinh", "cosh", "tanh", "exp", "degrees")},
    **{f"a{name}(x)": getattr(np, f"arc{name}")(X) for name in ("sin", "cos", "tan", "sinh", "tanh")},
    "acosh(abs(y) + 1)": np.arccosh(abs(Y) + 1),
    "tanh(y * 90)": np.sign(Y),
    "atan(x, y)": np.arctan2(X, Y),
    "log(abs(y))": np.log(abs(Y)),
    "mod(y, x)": np.mod(Y, X),
    "modf(y, y) * 8 + y": np.modf(Y)[0] * 8 + np.trunc(Y),
    "frexp(y, n) + n": np.add(*np.frexp(Y)),
    "ldexp(x, ivec4(y))": np.ldexp(X, Y.astype(int)),
    "mix(x, y, x)": X * (1 - X) + Y * X,
    "step(x, y)": Y >= X,
    "smoothstep(-0.5, 0.5, x)": smooth(np.clip(X + 0.5, 0, 1)),
    "clamp(y, 0, 1) + clamp(y, -1, 2)": np.clip(Y, 0, 1) + np.clip(Y, -1, 2),
    "normalize(x) * distance(x, y)": UNIT * np.linalg.norm(X - Y),
    "vec4(cross(x.xyz, y.xyz), length(x.y))": [*np.cross(X[:3], Y[:3]), 0.625],
    "reflect(y, normalize(x))": Y - 2 * (UNIT @ Y) * UNIT,
    "refract(normalize(y), normalize(x), 0.5)": refracted(Y / np.linalg.norm(Y), UNIT, 0.5),
    "faceforward(y, x, y)": Y if X @ Y < 0 else -Y,
    "m * x + y * m": M @ X + Y @ M,
    "(m * transpose(m) * 2)[1]": 2 * (M @ M.T)[:, 1],
    "outerProduct(x, y)[2]": X * Y[2],
    "inverse(m) * y": np.linalg.solve(M, Y),
    "vec4(inverse(mat3(m)) * y.xyz, 0)": [*np.linalg.solve(M[:3, :3], Y[:3]), 0],
    "vec4(inverse(mat2(m)) * y.xy, 0, 0)": [*np.linalg.solve(M[:2, :2], Y[:2]), 0, 0],
    "vec4(determinant(m), determinant(mat3(m)), determinant(mat2(m)), 0)": [
        *(np.linalg.det(M[:size, :size]) for size in (4, 3, 2)), 0
    ],
    "turned[1] + turned[int(y.y)] * turned[3][int(y.x)]": M[1] + M[2] * M[3, 1],
    "unpackSnorm4x8(packSnorm4x8(x))": np.round(X * 127) / 127,
    "vec4(findMSB(ivec4(y * 4)))": [2, 3, 3, 1],
    "vec4(bitfieldExtract(ivec4(y * 4), 1, 3))": [3, -4, 2, 1],
}  # fmt: skip


@pytest.fixture(scope="module")
def results():
    lines = [f"x = xs; y = ys; results[{k}] = {text};" for k, text in enumerate(EXPRESSIONS)]
    source = f"""#version 450
        layout(binding = 0) buffer In {{ vec4 xs, ys; mat4 m; layout(row_major) mat4 turned; }};
        layout(binding = 1) buffer Out {{ vec4 results[]; }};
        void main() {{ vec4 x, y; ivec4 n; {" ".join(lines)} }}"""
    given = buffer("f32", np.concatenate([X, Y, M.T.flat, M.T.flat]).tolist(), "storage", binding=0)
    found = run(read(compiled(source, "comp")), given, buffer("f32", 4 * len(lines), "storage", binding=1))[1]
    return dict(zip(EXPRESSIONS, np.reshape(found, (-1, 4)), strict=True))


@needs_glslang
@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_glsl_function(expression, results):
    np.testing.assert_allclose(results[expression], EXPRESSIONS[expression], rtol=1e-5, atol=1e-6)


TYPES = """%ulong = OpTypeInt 64 0
    %float = OpTypeFloat 32
    %pair = OpTypeVector %uint 2
    %triple = OpTypeVector %ulong 3
    %input = OpTypePointer StorageClass.Input %triple
    %local_id = OpVariable %input StorageClass.Input
    OpDecorate %local_id Decoration.BuiltIn BuiltIn.LocalInvocationId
    %twos = OpConstantCompositeReplicateEXT %pair %c2
    %record = OpTypeStruct %uint %pair; %blank = OpConstantNull %record
    %minus_5 = OpConstant %uint 0xFFFFFFFB; %most = OpConstant %uint 0xFFFFFFFF
    %bytes = OpConstant %uint 0x000002FF
"""
# Each computes %r in eight invocations, from their number %id. %c3 is the scope Subgroup.
LANES = range(8)
SNIPPETS = {
    "%r = OpCompositeExtract %uint %twos 1": [2] * 8,
    "%v = OpCompositeConstructReplicateEXT %pair %id; %r = OpUDot %uint %v %twos": [4 * k for k in LANES],
    "%f = OpConvertUToF %float %id; %g = OpFmaKHR %float %f %f %f; %r = OpConvertFToU %uint %g": [
        k * k + k for k in LANES
    ],
    "%p = OpUGreaterThan %bool %id %c2; %q = OpGroupNonUniformQuadAllKHR %bool %p;"
    "%r = OpSelect %uint %q %c1 %c0": [0, 0, 0, 0, 1, 1, 1, 1],
    "%p = OpIEqual %bool %id %c2; %q = OpGroupNonUniformQuadAnyKHR %bool %p;"
    "%r = OpSelect %uint %q %c1 %c0": [1, 1, 1, 1, 0, 0, 0, 0],
    "%r = OpGroupNonUniformRotateKHR %uint %c3 %id %c3": [(k + 3) % 8 for k in LANES],
    "%r = OpSubgroupShuffleXorINTEL %uint %id %c1": [k ^ 1 for k in LANES],
    "%r = OpSubgroupShuffleDownINTEL %uint %id %n %c2": [2, 3, 4, 5, 6, 7, 9, 9],
    "%r = OpSubgroupShuffleUpINTEL %uint %n %id %c2": [9, 9, 0, 1, 2, 3, 4, 5],
    "%v = OpSubgroupBlockReadINTEL %pair %out; %r = OpCompositeExtract %uint %v 1": [108 + k for k in LANES],
    "%r = OpGroupIAdd %uint %c2 GroupOperation.ExclusiveScan %id": [sum(range(k)) for k in LANES],
    "%r = OpGroupUMax %uint %c2 GroupOperation.Reduce %id": [7] * 8,
    "%r = OpGroupBroadcast %uint %c2 %id %c3": [3] * 8,
    "%r = OpGroupBroadcast %uint %c3 %id %c1": [1] * 8,
    "%p = OpIEqual %bool %id %c2; %q = OpGroupAny %bool %c2 %p; %r = OpSelect %uint %q %c1 %c0": [1] * 8,
    "%p = OpIEqual %bool %id %c2; %q = OpGroupAll %bool %c3 %p; %r = OpSelect %uint %q %c1 %c0": [0] * 8,
    "%r = OpSMod %uint %minus_5 %c3": [1] * 8,
    "%m = OpSRem %uint %minus_5 %c3; %r = OpSNegate %uint %m": [2] * 8,
    "%f = OpConvertSToF %float %minus_5; %g = OpConvertUToF %float %n; %h = OpFMod %float %f %g;"
    "%r = OpConvertFToU %uint %h": [4] * 8,
    "%r = OpSUDot %uint %bytes %bytes 0": [2**32 - 255 + 4] * 8,
    "%r = OpUDotAccSat %uint %id %c1 %minus_5 0": [min(2**32 - 5 + k, 2**32 - 1) for k in LANES],
    "%f = OpBitcast %float %most; %q = OpFUnordEqual %bool %f %f; %r = OpSelect %uint %q %c1 %c0": [1] * 8,
    "%f = OpBitcast %float %most; %q = OpOrdered %bool %f %f; %r = OpSelect %uint %q %c1 %c0": [0] * 8,
    "%k = OpBitwiseAnd %uint %id %c1; %v = OpVectorInsertDynamic %pair %twos %n %k;"
    "%r = OpCompositeExtract %uint %v 1": [2, 9] * 4,
    "%k = OpBitwiseAnd %uint %id %c1; %v = OpCompositeConstruct %pair %n %id;"
    "%r = OpVectorExtractDynamic %uint %v %k": [k if k % 2 else 9 for k in LANES],
    "%a = OpCompositeInsert %record %n %blank 1 0; %p = OpIEqual %bool %id %c2;"
    "%b = OpSelect %record %p %a %blank; %r = OpCompositeExtract %uint %b 1 0": [0, 0, 9, 0, 0, 0, 0, 0],
    "%at = OpPtrAccessChain %global %out %id; %q = OpPtrEqual %bool %at %out;"
    "%r = OpSelect %uint %q %c1 %c0": [1, 0, 0, 0, 0, 0, 0, 0],
    "%r = OpSizeOf %uint %out": [4] * 8,
    "OpSwitch %wide %rest 3 0 %three 3 1 %never; %three = OpLabel; OpBranch %end; %never = OpLabel;"
    "OpBranch %end; %rest = OpLabel; OpBranch %end; %end = OpLabel;"
    "%r = OpPhi %uint %c1 %three %c2 %never %c0 %rest": [0, 0, 0, 1, 0, 0, 0, 0],
}  # fmt: skip


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_instruction(snippet):
    text = f"""%start = OpLabel; %ids = OpLoad %triple %local_id; %wide = OpCompositeExtract %ulong %ids 0
        %id = OpUConvert %uint %wide; {snippet}; %own = OpPtrAccessChain %global %out %id; OpStore %own %r
        OpReturn"""
    program = read(kernel(text, TYPES))
    found = run(program, buffer("u32", [*range(100, 116)]), scalar(9), size=8, subgroup_size=8)[0]
    assert found[:8] == SNIPPETS[snippet]


@pytest.mark.parametrize("alignment", [1, 8])
@pytest.mark.parametrize(("size", "is_constant"), [(23, False), (23, True), (1101, True)])
def test_a_copy_moves_exactly_its_bytes(size, is_constant, alignment):
    half = 1104
    text = f"""%start = OpLabel; %from = OpPtrAccessChain %global %out %c{half // 4}
        OpCopyMemorySized %out %from {f"%c{size}" if is_constant else "%n"} MemoryAccess.Aligned {alignment}
        OpReturn"""
    program = read(kernel(text, constants=(half // 4, size)))
    given = [k % 251 for k in range(2 * half)]
    assert run(program, buffer("u8", given), scalar(size))[0] == given[half : half + size] + given[size:]


@pytest.mark.parametrize(
    ("mode", "free"),
    [
        ("0", set()),
        ("FPFastMathMode.AllowContract", {"contract"}),
        ("FPFastMathMode.NotNaN", {"no_nan"}),
        ("FPFastMathMode.Fast", set(FREEDOMS)),
    ],
)
def test_a_fast_math_mode_says_what_is_permitted(mode, free):
    text = """%start = OpLabel; %f = OpBitcast %float %n; %g = OpFMul %float %f %f; %r = OpBitcast %uint %g
        OpStore %out %r; OpReturn"""
    program = read(kernel(text, f"{TYPES}OpDecorate %g Decoration.FPFastMathMode {mode}"))
    assert [freedoms(instr, program) for instr in program.instrs() if instr.op == "fmul"] == [free]


@pytest.mark.parametrize(
    ("semantics", "barriers"), [("Relaxed", 0), ("Acquire", 1), ("SequentiallyConsistent", 2)]
)
def test_an_atomic_load_has_the_barriers_of_its_order(semantics, barriers):
    text = "%start = OpLabel\n%r = OpAtomicLoad %uint %out %c1 %order\nOpStore %out %r\nOpReturn"
    program = read(kernel(text, f"%order = OpConstant %uint MemorySemantics.{semantics}"))
    assert ops(program)["barrier"] == barriers


def test_a_call_of_to_global_is_a_checked_cast():
    declarations = "%generic = OpTypePointer StorageClass.Generic %uint\nOpName %to_global '__to_global'"
    text = """%start = OpLabel; %any = OpPtrCastToGeneric %generic %out
        %back = OpFunctionCall %global %to_global %any; OpStore %back %n; OpReturn"""
    imported = "%to_global = OpFunction %global 0 %signature\nOpFunctionEnd"
    program = read(kernel(text, declarations, imported))
    assert run(program, buffer("u32", 1), scalar(4))[0] == [4]


VARIABLE_POINTERS = """OpMemoryModel AddressingModel.Logical MemoryModel.GLSL450
    OpEntryPoint ExecutionModel.GLCompute %main 'main'; OpExecutionMode %main ExecutionMode.LocalSize 1 1 1
    OpDecorate %array Decoration.ArrayStride 4; OpDecorate %pointer Decoration.ArrayStride 4
    OpDecorate %block Decoration.Block; OpMemberDecorate %block 0 Decoration.Offset 0
    OpDecorate %a Decoration.Binding 0; OpDecorate %b Decoration.Binding 1
    %void = OpTypeVoid; %signature = OpTypeFunction %void; %bool = OpTypeBool; %uint = OpTypeInt 32 0
    %array = OpTypeRuntimeArray %uint; %block = OpTypeStruct %array
    %whole = OpTypePointer StorageClass.StorageBuffer %block
    %pointer = OpTypePointer StorageClass.StorageBuffer %uint
    %a = OpVariable %whole StorageClass.StorageBuffer; %b = OpVariable %whole StorageClass.StorageBuffer
    %c0 = OpConstant %uint 0; %c1 = OpConstant %uint 1; %null = OpConstantNull %pointer
    %main = OpFunction %void 0 %signature; %start = OpLabel
    %a0 = OpAccessChain %pointer %a %c0 %c0; %b0 = OpAccessChain %pointer %b %c0 %c0
    %n = OpLoad %uint %a0; %is = OpIEqual %bool %n %c1; %first = OpSelect %pointer %is %a0 %b0; OpBranch %loop
    %loop = OpLabel; %p = OpPhi %pointer %first %start %next %loop
    %next = OpPtrAccessChain %pointer %p %c1; %old = OpLoad %uint %next; OpStore %next %n
    %more = OpINotEqual %bool %old %c0; OpBranchConditional %more %loop %end
    %end = OpLabel; %steps = OpPtrDiff %uint %next %first; OpStore %first %steps; OpReturn; OpFunctionEnd"""


@pytest.mark.parametrize(
    "format_", ["32bit_index_offset", "64bit_global", "2x32bit_global", "64bit_bounded_global"]
)
def test_variable_pointers(format_):
    program = read(assemble(VARIABLE_POINTERS), formats={"ssbo": format_})
    given = buffer("u32", [7], "storage", binding=0), buffer("u32", [5, 5, 5, 0, 5], "storage", binding=1)
    for form in (program, Lowerer(Options("nir")).lower(program).program):
        assert run(form, *given) == [[7], [3, 7, 7, 7, 5]]


@needs_glslang
def test_amd_ballot_instructions():
    source = """#version 450
        #extension GL_AMD_shader_ballot : require
        #extension GL_ARB_gpu_shader_int64 : require
        layout(local_size_x = 6) in;
        layout(binding = 0) buffer Out { uint found[4][6]; };
        void main() {
            uint id = gl_LocalInvocationIndex;
            found[0][id] = swizzleInvocationsAMD(id + 10, uvec4(1, 2, 3, 0));
            found[1][id] = swizzleInvocationsMaskedAMD(id + 10, uvec3(5, 0, 1));
            found[2][id] = writeInvocationAMD(id, 9u, 2);
            found[3][id] = mbcntAMD(0xdul);
        }"""
    found = run(read(compiled(source, "comp")), buffer("u32", 24, "storage", binding=0))[0]
    assert np.reshape(found, (4, 6)).tolist() == [
        [11, 12, 13, 10, 15, 0], [11, 10, 11, 10, 15, 14], [0, 1, 9, 3, 4, 5], [0, 1, 1, 2, 3, 3],
    ]  # fmt: skip


@needs_glslang
def test_each_member_of_an_array_of_blocks_keeps_its_interpolation():
    source = """#version 450
        #extension GL_AMD_shader_explicit_vertex_parameter : require
        layout(location = 0) in Pair { flat int which; noperspective float x; } pairs[2];
        layout(location = 4) __explicitInterpAMD in int corner;
        layout(location = 0) out float sum;
        void main() {
            sum = pairs[pairs[1].which].x + interpolateAtVertexAMD(corner, 2) * gl_BaryCoordSmoothSampleAMD.y;
        }"""
    text = str(nirsat.lower(nirsat.parse(compiled(source, "frag"))))
    assert sorted(re.findall(r"@load_(\w+)", text)) == [
        "barycentric_pixel", "barycentric_sample", "input", "input_vertex", "interpolated_input",
    ]  # fmt: skip
    assert "@load_barycentric_pixel (interp_mode=INTERP_MODE_NOPERSPECTIVE)" in text


@needs_glslang
def test_a_long_array_of_one_value_is_filled_by_a_loop():
    source = """#version 450
        #extension GL_EXT_null_initializer : require
        layout(binding = 0) buffer Out { uint found[2]; };
        shared uint tile[300] = {};
        void main() { found = uint[](tile[found[0]], tile[found[1]] + 1); }"""
    program = read(compiled(source, "comp"))
    assert ops(program)["store_deref"] == 3
    assert run(program, buffer("u32", [0, 299], "storage", binding=0))[0] == [0, 1]


@needs_clang
def test_unoptimised_locals_leave_memory():
    source = """typedef struct { uchar tag; uint parts[2]; } Pair;
        typedef union { Pair pair; ushort halves[6]; } Both;
        static void bump(uint *at, Pair by) { *at += by.parts[1]; }
        kernel void main_(global uint *out, uint n) {
            Both both = { { 1, { n, 2 } } };
            uint *first = &both.pair.parts[0], **indirect = &first;
            bump(*indirect, both.pair);
            *out = both.halves[3] + both.halves[2];
        }"""
    program = read(compiled(source, "cl", "-O0"))
    assert not program.entry.locals
    assert run(program, buffer("u32", 1), scalar(0x50007))[0] == [14]

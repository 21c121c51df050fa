"""OpenCL C kernels, from source to a result on the device."""

import json
import struct

import address_kernel
import pytest
from spirv_modules import needs_clang
from support import ROOT
from vulkan_device import final, lowered, needs_vulkan

import nirsat

pytestmark = [needs_vulkan, needs_clang]

ATOMICS_64 = "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"


@pytest.fixture
def kernel(tmp_path):
    def make(text, *options):
        path = tmp_path / "k.cl"
        path.write_text(text)
        return nirsat.read(path, compiler_options=options)

    return make


def buffer(type_, values):
    given = {"count": values} if isinstance(values, int) else {"count": len(values), "values": list(values)}
    return {"kind": "buffer", "type": type_, **given}


def both(shader, size, args, **case):
    """The device's results, once the interpreter has given the same for the source and for the lowering."""
    case = {"global_size": [size], "local_size": [size], "args": args, **case}
    result = lowered(shader)
    found = final(shader, case)
    assert found == final(shader, case, "interpreter") == final(result, case, "interpreter")
    return found


@pytest.mark.parametrize("options", [(), ("-target", "spir"), ("-O0",)])
def test_the_generic_pointer_example(kernel, options):
    shader = kernel((ROOT / "examples/generic.cl").read_text(), *options)
    (case,) = json.loads((ROOT / "examples/generic.json").read_text())["cases"]
    assert both(shader, 4, case["args"])[0] == [10, 100, 1000, 10]


def test_neighbouring_bytes_of_shared_memory_do_not_race(kernel):
    shader = kernel("""
        kernel void k(global uchar *out, local uchar *more) {
            local uchar own[63];
            size_t id = get_local_id(0);
            own[id] = id + 1;
            more[id] = 2 * id;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[id] = own[62 - id] + more[62 - id];
        }""")
    found = both(shader, 63, [buffer("u8", 63), {"kind": "local", "type": "u8", "count": 63}])
    assert found[0] == [3 * (62 - k) + 1 for k in range(63)]


@pytest.mark.parametrize("space", ["global", "local", "private"])
def test_unaligned_fields(kernel, space):
    storage = "global S *s = (global S *)room" if space == "global" else f"{space} S s[3]"
    shader = kernel(f"""
        typedef struct __attribute__((packed)) {{ uchar a; ulong b; ushort c; uint d; }} S;
        kernel void k(global ulong *out, global uchar *room, int n) {{
            {storage};
            for (int k = 0; k < n; k++) s[k] = (S){{k, 0x0102030405060708 * k, 0x1234 + k, 0xfffffff0 + k}};
            for (int k = 0; k < n; k++) out[k] = s[n - 1 - k].a + s[n - 1 - k].b + s[n - 1 - k].c + s[n - 1 - k].d;
        }}""")
    count = {"kind": "scalar", "type": "i32", "count": 1, "values": [3]}
    found = both(shader, 1, [buffer("u64", 3), buffer("u8", 45), count])
    assert found[0] == [0x0102030405060708 * k + 0x1234 + 0xFFFFFFF0 + 3 * k for k in (2, 1, 0)]


def test_atomics_of_both_widths_in_shared_memory(kernel):
    shader = kernel(
        ATOMICS_64
        + """
        kernel void k(global ulong *out) {
            local ulong wide; local uint narrow[2]; local uchar bytes[32];
            size_t id = get_local_id(0);
            if (id == 0) { wide = 0; narrow[0] = 0xfffffff0; narrow[1] = 0; }
            barrier(CLK_LOCAL_MEM_FENCE);
            atom_add(&wide, 0x80000001); atomic_inc(&narrow[0]); atomic_max(&narrow[1], id); bytes[id] = id;
            barrier(CLK_LOCAL_MEM_FENCE);
            if (id == 0) { out[0] = wide; out[1] = narrow[0]; out[2] = narrow[1]; out[3] = bytes[out[2]]; }
        }"""
    )
    assert both(shader, 32, [buffer("u64", 4)])[0] == [32 * 0x80000001, 16, 31, 31]
    assert lowered(shader).launch["shared"]["word"] == 8


def test_a_value_loaded_in_a_loop_outlives_the_loop(kernel):
    shader = kernel("""
        kernel void k(global int *out, global const int *p) {
            int i = get_global_id(0), v, sum = 0;
            for (int pass = 0; pass < p[1] + 1; pass++) {
                do { v = p[i++]; } while (v < 5);
                sum = 10 * sum + v;
                if (v == 9) break;
            }
            out[get_global_id(0)] = sum + 1000 * v;
        }""")
    found = both(shader, 8, [buffer("i32", 8), buffer("i32", [0, 1, 7, 8, 1, 1, 2, 9])])
    assert found[0] == [8078, 8078, 8078, 9089, 9009, 9009, 9009, 9009]
    careful, plain = (
        bytes(nirsat.lower(shader, target="vulkan", parameters={"loop_exits": x}))
        for x in ("top", "anywhere")
    )
    assert len(plain) < len(careful)


def test_long_vectors_through_a_loop(kernel):
    shader = kernel("""
        kernel void k(global int16 *io, global float8 *real) {
            int16 sum = io[0];
            for (int k = 0; k < io[1].s0; k++) sum += sum.sfedcba9876543210 > 7 ? io[1] : (int16)1;
            io[0] = sum;
            real[0] = convert_float8(sum.odd) * real[0];
        }""")
    found = both(shader, 1, [buffer("i32", [*range(16), *[2] * 16]), buffer("f32", [0.5] * 8)])
    assert found[0][:3] == [4, 5, 6] and found[1][0] == 2.5


def test_arguments_past_the_push_constants_go_in_a_buffer(kernel):
    shader = kernel("""
        typedef struct { long many[40]; char last; } Big;
        kernel void k(global long *out, char small, Big big, float3 three) {
            out[0] = big.many[small] + big.last + (long)three.z + get_global_id(0) * get_work_dim();
        }""")
    big = struct.pack("<40qb7x", *range(100, 140), -3)
    args = [
        buffer("i64", 1),
        {"kind": "scalar", "type": "i8", "count": 1, "values": [39]},
        {"kind": "scalar", "type": "u8", "count": len(big), "values": list(big)},
        {"kind": "scalar", "type": "f32", "count": 3, "values": [1, 2, 1000]},
    ]
    assert both(shader, 1, args, global_offset=[5])[0] == [139 - 3 + 1000 + 5]
    assert lowered(shader).launch["block"]["storage"] == "storage_buffer"


@pytest.mark.parametrize("options", [(), ("-target", "spir")])
def test_the_modules_own_constants_and_globals(kernel, options):
    text = """
        constant short table[3] = {-1, 20, 300};
        global int total = 4000;
        kernel void k(global int *out, constant short *given) {
            size_t id = get_global_id(0);
            out[id] = (id & 1 ? table : given)[id % 3] + (id == 3 ? total++ : 0);
        }"""
    assert both(kernel(text, *options), 4, [buffer("i32", 4), buffer("i16", [7, 8, 9])])[0] == [
        7,
        20,
        9,
        3999,
    ]


def test_images_and_a_kernels_own_sampler(kernel):
    shader = kernel("""
        kernel void k(read_only image2d_t from, write_only image2d_t to) {
            const sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
            int x = get_global_id(0);
            float4 sum = read_imagef(from, edge, (int2)(x + 1, 0)) + read_imagef(from, (int2)(x, 0));
            write_imagef(to, (int2)(x, 0), sum * get_image_width(from));
        }""")
    image = {"kind": "image", "type": "f32", "count": 8, "extent": [2, 1], "channels": 4}
    found = both(shader, 2, [image | {"values": [*range(8)]}, image])
    assert found[1] == [8, 12, 16, 20, 16, 20, 24, 28]


def test_an_images_channel_order_and_type(kernel):
    shader = kernel("""
        kernel void k(global int *x, read_only image2d_t a, write_only image1d_t b) {
            x[0] = get_image_channel_order(a); x[1] = get_image_channel_data_type(a);
            x[2] = get_image_channel_order(b); x[3] = get_image_channel_data_type(b);
        }""")
    a = {"kind": "image", "type": "u8", "format": "rgba8", "count": 4, "extent": [1, 1], "channels": 4}
    b = {"kind": "image", "type": "i32", "count": 2, "extent": [1], "channels": 2}
    found = both(shader, 1, [{"kind": "buffer", "type": "i32", "count": 4}, a, b])
    assert found[0] == [0x10B5, 0x10D2, 0x10B2, 0x10D9]  # CL_RGBA, CL_UNORM_INT8, CL_RG, CL_SIGNED_INT32


def test_native_maths_is_shorter(kernel):
    shader = kernel("kernel void k(global float *x) { x[0] = fma(sin(x[1]), x[2], x[3]); }")
    native = lowered(shader, parameters={"math": "native"})
    assert "spv_fsin" in str(native) and "spv_fsin" not in str(lowered(shader))
    assert "shaderFloat64" not in native.launch["features"]


def test_only_a_native_function_is_the_devices(kernel):
    shader = kernel(
        "kernel void k(global float2 *x, float y) { *x = half_exp(*x) + native_sin(y) * half_sin(y) * half_log(y); }"
    )
    text = str(lowered(shader))
    assert "spv_fexp2" in text and text.count("spv_fsin") == 1 and "umul_high" in text
    assert "spv_flog2" not in text


def test_a_contracted_product_needs_no_doubles(kernel):
    shader = kernel("kernel void k(global float *x) { x[0] = x[1] * x[2] + x[3]; }")
    assert "shaderFloat64" not in lowered(shader).launch["features"]
    assert "shaderFloat64" in lowered(shader, parameters={"mad": "fused"}).launch["features"]


def test_what_vulkan_lacks_is_refused_by_name(kernel):
    shader = kernel('kernel void k(global int *x) { printf("%d", x[0]); }')
    with pytest.raises(nirsat.NirsatError, match=r"cannot lower print\w* for target vulkan"):
        nirsat.lower(shader, target="vulkan")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"args": [buffer("i32", 1)]}, "the kernel has 2 parameters, and the case has 1"),
        ({"args": [buffer("i32", 1), {"kind": "scalar", "type": "i32", "count": 1}]}, "takes 8 bytes here"),
        (
            {"args": [buffer("i32", 1), {"kind": "local", "type": "i32", "count": 1 << 20}]},
            "bytes of shared memory",
        ),
        ({"global_size": [1 << 20]}, "workgroups along x"),
        ({"only_invocations": [0]}, "whole dispatches"),
    ],
)
def test_a_case_that_the_device_cannot_take(kernel, change, message):
    shader = kernel("kernel void k(global int *x, volatile local int *y) { y[0] = 1; x[0] = y[0]; }")
    case = {
        "global_size": [1],
        "local_size": [1],
        "args": [buffer("i32", 1), {"kind": "local", "type": "i32", "count": 1}],
    }
    with pytest.raises(nirsat.NirsatError, match=message):
        final(shader, case | change)


@pytest.mark.parametrize("target", ["spir", "spir64"])
def test_addresses_in_initialisers(kernel, target):
    [run] = nirsat.run(kernel(address_kernel.SOURCE, "-target", target), address_kernel.CASES, on="vulkan")
    assert run, run

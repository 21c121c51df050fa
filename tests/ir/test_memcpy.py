"""A lowered `memcpy_deref` does what the interpreter's own does."""

import pytest

import nirsat

KERNEL = """shader: MESA_SHADER_KERNEL
workgroup_size: 1, 1, 1
decl_var uniform uint64_t to (0, 0, 0)
decl_var uniform uint64_t from (1, 8, 0)
decl_var uniform uint size (2, 16, 0)
decl_var shader_temp uint8_t[256, stride=1] own (offset=0)
impl main {{
    block b0:
    64 %0 = deref_var &to (uniform uint64_t)
    64 %1 = @load_deref (%0)
    64 %2 = deref_var &from (uniform uint64_t)
    64 %3 = @load_deref (%2)
    64 %4 = deref_var &size (uniform uint)
    32 %5 = @load_deref (%4)
    32 %6 = load_const (31)
    32 %varying = iand %5, %6
    8 %narrow = u2u8 %varying
    64 %fixed = load_const ({size})
    64 %offset = load_const ({offset})
    64 %start = iadd %1, %offset
    64 %to = deref_cast (uint8_t *)%start (global uint8_t) (ptr_stride=1, align_mul=16, align_offset={offset})
    64 %from = deref_cast (uint8_t *)%3 (global uint8_t) (ptr_stride=1, align_mul=16)
    64 %own = deref_var &own (shader_temp uint8_t[256, stride=1])
    {body}
}}
"""
DIRECT = "@memcpy_deref (%to, %from, %fixed)"
IN_A_BRANCH = """
    1 %7 = ult %varying, %6
    if %7 {
        block b1:
        @memcpy_deref (%own, %from, %varying)
        @memcpy_deref (%to, %own, %varying) (dst_access=volatile)
    } else {
        block b2:
    }
    32 %8 = phi b1: %5, b2: %6
    @store_global (%8, %3) (wrmask=x, align_mul=4)
"""


def kernel(body=DIRECT, size=0, offset=0):
    return nirsat.parse(KERNEL.format(body=body, size=size, offset=offset))


def stores(shader):
    return str(shader).count("@store_global")


@pytest.mark.parametrize(
    ("size", "offset", "pieces", "loops"),
    [(32, 0, 2, 0), (12, 0, 2, 0), (16, 2, 2, 0), (7, 0, 3, 0), (17, 0, 2, 0), (261, 1, 2, 1)],
)
def test_a_constant_size(size, offset, pieces, loops):
    source = kernel(size=size, offset=offset)
    lowered = nirsat.lower(source)
    assert (stores(lowered), str(lowered).count("loop {")) == (pieces, loops)
    assert nirsat.check(source, lowered, inputs=8).verdict == "yes"


def test_no_bytes():
    assert stores(nirsat.lower(kernel(size=0))) == 0


@pytest.mark.parametrize("target", ["nir", "ptx"])
@pytest.mark.parametrize(
    "body", ["@memcpy_deref (%to, %from, %narrow)", IN_A_BRANCH], ids=["narrow", "branch"]
)
def test_a_size_that_is_known_at_run_time(body, target):
    assert nirsat.check(kernel(body), target=target, inputs=8).verdict == "yes"


def test_access_flags_stay_on_their_side():
    text = str(nirsat.lower(kernel(f"{DIRECT} (dst_access=volatile)", size=4)))
    assert ["@store_global" in line for line in text.splitlines() if "volatile" in line] == [True]


def test_the_check_would_see_a_missing_byte():
    assert nirsat.check(kernel(size=17), nirsat.lower(kernel(size=16)), inputs=8).verdict == "no"

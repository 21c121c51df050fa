"""Atomic and volatile accesses keep their number, size and order. B keeps A's demands and promises nothing false."""

import pytest
from small_programs import changed, check, compute
from spirv_modules import kernel

import nirsat

BARRIER = (
    "@barrier (execution_scope=WORKGROUP, memory_scope=DEVICE, mem_semantics=ACQ|REL, mem_modes=ssbo|shared)"
)
START = """
    %1 = in[%zero]
    32 %2 = inot %1
    32 %3 = load_const (0x10)
    32 %4 = ushr %1, %3
    16 %5 = u2u16 %1
    16 %6 = u2u16 %4
    32 %7 = load_const (0x2)
"""


def store(access, value="%1", offset="%zero", alignment=4):
    return f"@store_ssbo ({value}, %one, {offset}) (wrmask=x, access={access}, align_mul={alignment})\n"


def load(access, name="%8"):
    return f"32 {name} = @load_ssbo (%one, %3) (access={access}, align_mul=4)\nout[%zero] = {name}\n"


def halves(access):
    return store(access, "%5", alignment=2) + store(access, "%6", "%7", alignment=2)


def verdict(a, b, size=1):
    return check(compute(START + a, size=size), compute(START + b, size=size)).verdict


@pytest.mark.parametrize("flag", ["atomic", "volatile"])
@pytest.mark.parametrize(
    ("a", "b"),
    [
        pytest.param(store, halves, id="torn"),
        pytest.param(store, lambda x: store(x, "%2") + store(x), id="one more"),
        pytest.param(lambda x: store(x, "%2") + store(x), store, id="one fewer"),
        pytest.param(
            lambda x: store(x, "%2") + store(x), lambda x: store(x) + store(x), id="another first value"
        ),
        pytest.param(lambda x: store(x) + load(x), lambda x: load(x) + store(x), id="another order"),
    ],
)
def test_only_plain_accesses_may_change(a, b, flag):
    assert verdict(a("none"), b("none")) == "yes"
    assert verdict(a(flag), a(flag)) == "yes"
    assert verdict(a(flag), b(flag)) == "no"


def test_a_volatile_store_that_may_be_misaligned_may_be_split():
    assert verdict(store("volatile", alignment=2), halves("volatile")) == "yes"


def test_a_volatile_load_is_not_repeated():
    assert verdict(load("volatile"), load("volatile") + load("volatile", "%9")) == "no"


def test_no_plain_store_is_added_beside_a_volatile_one():
    assert verdict(store("volatile"), store("none", "%2") + store("volatile")) == "no"


@pytest.mark.parametrize("access", [load, store])
@pytest.mark.parametrize(("flag", "added"), [("coherent", "yes"), ("atomic", "yes"), ("volatile", "no")])
def test_a_flag_may_not_be_dropped(access, flag, added):
    assert (verdict(access(flag), access("none")), verdict(access("none"), access(flag))) == ("no", added)


def test_what_is_written_is_not_reorderable():
    overwritten = store("none", offset="%3")
    assert verdict(load("none"), load("reorderable")) == "yes"
    assert verdict(load("none") + overwritten, load("reorderable") + overwritten) == "no"


def test_an_index_that_varies_stays_non_uniform():
    def indexed(index, access):
        return f"32 %8 = @load_ssbo ({index}, %zero) (access={access}, align_mul=4)\nout[%id] = %8"

    assert verdict(indexed("%id", "non-uniform"), indexed("%id", "none"), size=4) == "no"
    assert verdict(indexed("%one", "non-uniform"), indexed("%one", "none"), size=4) == "yes"


@pytest.mark.parametrize(
    ("old", "new"),
    [("=WORKGROUP", "=SUBGROUP"), ("DEVICE", "WORKGROUP"), ("ACQ|REL", "REL"), ("ssbo|shared", "shared")],
)
def test_a_barrier_keeps_its_scopes_and_semantics(old, new):
    assert verdict(store("none") + BARRIER, store("none") + changed(BARRIER, old, new)) == "no"


@pytest.mark.parametrize(("old", "new"), [("volatile", "none"), ("r32_uint", "r16_uint")])
def test_an_image_load_keeps_its_flags_and_format(old, new):
    text = compute(
        """
        32 %1 = deref_var &counts (image uimage2D)
        32x4 %2 = mov %zero.xxxx
        32x4 %3 = @image_deref_load (%1, %2, %zero, %zero) (image_dim=2D, format=none, dest_type=uint32)
        32 %4 = mov %3.x
        out[%zero] = %4
        """,
        "decl_var image INTERP_MODE_NONE volatile r32_uint uimage2D counts (~0, 0, 3)",
    )
    assert check(text)
    assert check(text, changed(text, old, new)).verdict == "no"


@pytest.mark.parametrize(
    ("body", "rule"),
    [
        (
            "@store_shared (%id, %zero) (wrmask=x, access=atomic, align_mul=4)",
            """store_shared(v: 32x1, o, base=b, wrmask=1, access=a) => {
                store_shared(u2u16(v), o, base=b, wrmask=1, access=a);
                store_shared(u2u16(ushr(v, 16)), o, base=b + 2, wrmask=1, access=a) }""",
        ),
        (
            store("volatile", "%id"),
            "store_ssbo(v: 32x1, i, o, ...) => { store_ssbo(inot(v), i, o, ...); store_ssbo(v, i, o, ...) }",
        ),
        (
            "%1 = in[%id]\n1 %2 = ieq %1, %one\n1 %3 = @vote_any (%2)\n32 %4 = b2i32 %3\nout[%id] = %4",
            "vote_any(c) => if c { vote_any(true) } else { vote_any(false) }",
        ),
    ],
    ids=["torn", "written twice", "divergent"],
)
def test_a_rule_that_only_other_invocations_could_notice_is_named(body, rule, tmp_path):
    (tmp_path / "r.rules").write_text(f"lower once fault: {rule}")
    text = compute(body, "decl_var shared INTERP_MODE_NONE none uint cell (offset=0)", size=8)
    report = check(text, rules=[tmp_path / "r.rules"])
    assert (report.verdict, list(report.rules)) == ("no", ["fault"])


SCOPES = {"CrossDevice": 0, "Device": 1, "Workgroup": 2, "Subgroup": 3, "Invocation": 4, "QueueFamily": 5}
ATOMICS = {
    "add": "%old = OpAtomicIAdd %uint {at} {scope} %c0 %n",
    "store": "OpAtomicStore {at} {scope} %c0 %n",
    "load": "%old = OpAtomicLoad %uint {at} {scope} %c0; OpStore %out %old",
}
LOCAL = (
    "%local = OpTypePointer StorageClass.Workgroup %uint; %cell = OpVariable %local StorageClass.Workgroup"
)


def scoped(*scopes, action="store", at="%out"):
    body = ";".join(ATOMICS[action].format(at=at, scope=f"%c{SCOPES[scope]}") for scope in scopes)
    return nirsat.parse(kernel(f"%start = OpLabel; {body}; OpReturn", LOCAL, constants=range(6)))


@pytest.mark.parametrize("action", ATOMICS)
@pytest.mark.parametrize(("wide", "narrow"), [("Device", "Workgroup"), ("Workgroup", "Invocation")])
def test_an_atomic_may_get_a_wider_scope_and_no_narrower(action, wide, narrow):
    a, b = scoped(wide, action=action), scoped(narrow, action=action)
    report = nirsat.check(a, b, inputs=8)
    assert report.verdict == "no"
    assert f"the scope {wide.upper()}, and B's only {narrow.upper()}" in str(report)
    assert nirsat.check(b, a, inputs=8).proved


def test_each_atomic_keeps_its_own_scope():
    a, b = scoped("Device", "Subgroup"), scoped("Subgroup", "Device")
    assert nirsat.check(a, b, inputs=8).verdict == "no"


@pytest.mark.parametrize(("narrow", "expected"), [("Workgroup", "yes"), ("Subgroup", "no")])
def test_shared_memory_needs_no_scope_past_the_workgroup(narrow, expected):
    assert (
        nirsat.check(scoped("Device", at="%cell"), scoped(narrow, at="%cell"), inputs=8).verdict == expected
    )


def test_a_queue_family_stands_for_the_device():
    assert nirsat.check(scoped("Device"), scoped("QueueFamily"), inputs=8).proved


@pytest.mark.parametrize(("scope", "expected"), [("Workgroup", "yes"), ("Subgroup", "no")])
def test_a_kernel_in_nir_text_asks_for_the_workgroup(scope, expected):
    text = str(scoped(scope))
    assert text == str(scoped("Device"))
    assert nirsat.check(nirsat.parse(text), scoped(scope), inputs=8).verdict == expected

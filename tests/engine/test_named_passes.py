"""Each pass over the skeleton runs alone, and those that NIR text gains do their work."""

from random import Random

import pytest
from flow_programs import program, tangle, with_locals
from small_programs import kernel, outputs

import nirsat
from nirsat._shader import prepare
from nirsat.engine.generate import draw_text
from nirsat.engine.ir.validate import validate
from nirsat.engine.passes.fingerprint import fingerprint
from nirsat.engine.passes.table import PASSES

LOCAL = "decl_var function_temp uint own\n"
ACCESSED = """
    %a = in[$0]
    32 %own = deref_var &own (function_temp uint)
    @store_deref (%own, %a) (wrmask=x)
    {between}
    32 %b = @load_deref (%own)
    out[$0] = %b
"""
COPIES = """
    64 %to = deref_cast (uint[4, stride=4] *)%0 (global uint[4, stride=4]) (ptr_stride=16, align_mul=4)
    64 %from = deref_cast (uint[4, stride=4] *)%1 (global uint[4, stride=4]) (ptr_stride=16, align_mul=4)
    64 %same = deref_cast (uint[4, stride=4] *)%from (global uint[4, stride=4])
    64 %rows = deref_var &rows (shader_temp uint[2, stride=16][4, stride=4])
    64 %size = load_const (0x10)
    64 %zero = load_const (0x0)
    64 %row = deref_array &(*%rows)[%zero] (shader_temp uint[4, stride=4])
    @memcpy_deref (%row, %same, %size)
    64 %every = deref_array &(*%to)[*] (global uint)
    64 %each = deref_array &(*%row)[*] (shader_temp uint)
    @copy_deref (%every, %each)
    64 %low = load_const (0x3)
    64 %index = iand %2, %low
    64 %cell = deref_array &(*%row)[%index] (shader_temp uint)
    32 %value = @load_deref (%cell)
    @store_global (%value, %0) (wrmask=x, align_mul=4)
"""
COUNTED = """
    loop  // unroll {
        block again:
        32 %i = phi b0: $0, latch: %next
        out[%i] = %i
        32 %next = iadd %i, $1
        1 %done = uge %next, $3
        if %done {
            break
        }
        block latch:
    }
"""
RESTRICTED = """
    64 %to = deref_cast (uint *)%0 (global uint) (ptr_stride=4, align_mul=4)
    32 %value = load_const (0x3)
    @store_deref (%to, %value) (wrmask=x)
"""
TEXTS = [
    kernel(RESTRICTED, 64).replace("decl_var uniform", "decl_var uniform restrict"),
    program(COUNTED),
    *map(tangle, (0, 3)),
    with_locals(1),
    with_locals(2, registers=True),
    draw_text(Random(5), "KERNEL", {}),
    kernel(COPIES, 64, 64, 64, declarations="decl_var shader_temp uint[2, stride=16][4, stride=4] rows"),
    program(
        "%a = in[$0]\n1 %p = ult %a, $5\n1 %q = inot %p\n32 %b = iabs $-7\n"
        + "if %p {\nif %q {\nout[$2] = %a\n}\nout[$0] = %a\n}\nif %p {\nout[$1] = %b\n}"
    ),
]


def declaring(text, local=LOCAL):
    return text.replace("impl main {\n", "impl main {\n" + local)


def after(source, *names):
    """The program after these passes, with its values in blocks."""
    setup, given = prepare(source, {})
    passes = setup.lowerer.passes
    print_ = fingerprint(passes.run(given, *names))
    validate(passes.run(given, "place"), passes.ops)
    return nirsat.Shader(given, setup, None), print_


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_runs_alone(name):
    first = ["number"] * (name in ("place", "sink"))  # so that it has something to place
    changed = 0
    for text in TEXTS:
        source = nirsat.parse(text)
        result, print_ = after(source, *first, name)
        if print_ != after(source, *first)[1]:
            changed += 1
            report = nirsat.check(source, result, inputs=5)
            assert report, str(report)
    assert changed


@pytest.mark.parametrize(("last", "left"), [("", 0), ("out[$0] = $1", 3), ("loop {\n}", 3)])
def test_a_chain_of_branches_is_needed_only_for_what_its_last_does(last, left):
    chain = "".join(f"%a{k} = in[${k}]\n1 %p{k} = ult %a{k}, $5\nif %p{k} {{\n" for k in range(3))
    text = str(after(nirsat.parse(program(chain + last + "\n}" * 3)), "dead-code")[0])
    assert (text.count("if %"), text.count("@load_deref")) == (left, left)


@pytest.mark.parametrize("registers", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_locals_and_registers_become_values(seed, registers):
    source = nirsat.parse(with_locals(seed, registers=registers))
    result = nirsat.lower(source)
    assert "_scratch" not in str(result)
    assert "_reg" not in str(result)
    report = nirsat.check(source, result, inputs=10)
    assert report, str(report)


@pytest.mark.parametrize(
    ("between", "result"),
    [
        ("@store_scratch ($9, $0) (wrmask=x, align_mul=4)", 9),
        ("32 %forged = deref_cast (uint *)$0 (function_temp uint)\n@store_deref (%forged, $9) (wrmask=x)", 9),
        ("@store_deref (%own, $9) (wrmask=x, access=volatile)", 9),
        ("32 %old = @deref_atomic (%own, $9) (atomic_op=iadd)", 14),
    ],
    ids=["by its offset", "by its address", "volatile", "atomic"],
)
def test_a_local_stays_in_memory_if_it_is_also_reached(between, result):
    text = declaring(program(ACCESSED.format(between=between)), LOCAL.replace("own", "own (offset=0)"))
    lowered = str(nirsat.lower(nirsat.parse(text), without=["forward"]))
    assert "load_scratch" in lowered
    assert outputs(lowered, [5]) == outputs(text, [5]) == [result]


@pytest.mark.parametrize("settings", [{"optimise": False}, {"passes": "derefs,access"}], ids=str)
def test_only_the_whole_optimiser_promotes(settings):
    source = nirsat.parse(declaring(program(ACCESSED.format(between=""))))
    assert "load_deref" in str(source)
    assert "load_scratch" not in str(nirsat.lower(source))
    assert "load_scratch" in str(nirsat.lower(source, **settings))


def test_a_users_rule_on_private_memory_still_fires(tmp_path):
    rules = tmp_path / "own.rules"
    rules.write_text(
        "intrinsic load_own(offset: 32) -> 32x1 reads = load_scratch(offset)\n"
        "lower own: load_scratch(o, access=0): 32x1 => load_own(o)\n"
    )
    source = nirsat.parse(declaring(program(ACCESSED.format(between=""))))
    assert "@load_own" in str(nirsat.lower(source, rules=[rules], prove=False))


def test_an_example_sees_the_locals_and_constants_of_its_file(tmp_path):
    between = "32 %seven = iabs $-7\nout[$1] = %seven"
    (tmp_path / "a.nir").write_text(declaring(program(ACCESSED.format(between=between))))
    rules = tmp_path / "own.rules"
    rules.write_text(
        'rule known: iabs(#a) => max(signed(a), -signed(a))\nexample known: "a.nir" => "load_scratch"\n'
    )
    (tested,) = nirsat.run_examples(rules=[rules], without=["forward"])
    assert tested, str(tested)


@pytest.mark.parametrize(
    ("jump", "loops", "result"),
    [
        ("break", 0, [7, 0]),
        ("return", 1, [0, 0]),
        ("1 %done = uge %n, $3\nif %done {\nreturn\n}\nout[$0] = %next\ncontinue", 1, [3, 0]),
    ],
    ids=["break", "return", "continue"],
)
def test_a_decided_jump_takes_the_code_after_it_away(jump, loops, result):
    body = f"""
        1 %always = ult $1, $2
        loop {{
            32x2 %cell = deref_array &(*%out)[$0] (ssbo uint)
            32 %n = @load_deref (%cell)
            32 %next = iadd %n, $1
            if %always {{
                {jump}
            }}
            out[$1] = $5
        }}
        out[$0] = $7
    """
    lowered = str(nirsat.lower(nirsat.parse(program(body))))
    assert (lowered.count("loop {"), lowered.count("(0x5)")) == (loops, 0)
    assert outputs(lowered, [0], 2) == result


def test_only_a_pass_that_lowering_follows_makes_a_negation():
    source = nirsat.parse(
        program("""
        %a = in[$0]
        1 %p = ult %a, $5
        1 %yes = load_const (true)
        1 %no = load_const (false)
        if %p {
            block then:
        } else {
            block otherwise:
        }
        1 %q = phi then: %no, otherwise: %yes
        32 %b = b2i32 %q
        out[$0] = %b
    """)
    )
    negated, _ = after(source, "negations", "dead-code")
    assert (negated.branches, outputs(str(negated), [4]), outputs(str(negated), [5])) == (0, [0], [1])
    assert "inot" not in str(after(source, "phis")[0])

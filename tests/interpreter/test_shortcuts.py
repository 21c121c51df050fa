"""Work that the interpreter does ahead, once or in line must give what doing it each time would."""

import itertools

import pytest
from small_programs import compute, marked_line, outputs, run, storage

import nirsat
from nirsat._shader import prepare
from nirsat.engine.interpreter import Argument, Case, Interpreter, alu
from nirsat.engine.interpreter.formulas import FLOAT_OPERATORS
from nirsat.engine.ir.floats import QUIET_NAN, encoder

PUSHED = "@load_push_constant ({}) (base=0, range=8, align_mul=4, align_offset=0)"


def interpreter(text):
    setup, program = prepare(nirsat.parse(text, "a.nir"), {})
    return Interpreter(program, setup.library)


def pushing(*words):
    given = Argument("push", type="u32", count=len(words), values=dict(enumerate(words)))
    return Case(args=[given, Argument("storage", binding=1, type="u32", count=2)])


def test_a_read_only_load_is_made_again_for_each_case():
    one = interpreter(compute(f"32 %1 = {PUSHED.format('%zero')}\nout[%id] = %1", size=2))
    assert [one.run(pushing(word)).content(1) for word in (5, 6)] == [{0: 5, 1: 5}, {0: 6, 1: 6}]


def test_a_read_only_load_follows_an_offset_that_varies():
    body = f"32 %1 = load_const (0x2)\n32 %2 = ishl %id, %1\n32 %3 = {PUSHED.format('%2')}\nout[%id] = %3"
    assert interpreter(compute(body, size=2)).run(pushing(5, 6)).content(1) == {0: 5, 1: 6}


def test_every_invocations_read_only_load_is_noted():
    one = interpreter(compute(f"32 %1 = {PUSHED.format('%zero')}\nout[%id] = %1", size=2))
    one.note_accesses()
    assert [x.invocation[1] for x in one.run(pushing(5)).accesses if not x.is_store] == [0, 1]


def test_a_constant_fault_counts_only_where_the_run_gets():
    text = compute(f"""
        %1 = in[%zero]
        1 %2 = ine %1, %zero
        if %2 {{
            32 %3 = {PUSHED.format("%one")} // <--
        }}
    """)
    assert run(text, storage(0, [0]))
    assert marked_line(text) in run(text, storage(0, [1])).undefined


@pytest.mark.parametrize("reached", [0, 15, 16, 17, 40])
def test_blocks_deeper_than_those_that_stand_in_line(reached):
    tests = (f"32 %{k}1 = load_const ({k:#x})\n1 %{k}2 = uge %1, %{k}1\nif %{k}2 {{\n" for k in range(1, 41))
    body = "".join(f"{test}out[%zero] = %{k}1\n" for k, test in enumerate(tests, 1)) + "}\n" * 40
    assert outputs(compute(f"%1 = in[%zero]\n{body}out[%one] = %one"), [reached], 2) == [reached, 1]


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("op", FLOAT_OPERATORS)
def test_float_arithmetic_in_a_loop_has_the_same_bits(op, bits):
    infinity, sign = encoder(bits)(float("inf")), 1 << bits - 1
    edges = [
        0,
        1,
        *map(encoder(bits), (0.1, 1.0, 3.0)),
        infinity - 1,
        infinity,
        infinity + 1,
        QUIET_NAN[bits],
    ]
    pairs = list(itertools.product(edges + [edge | sign for edge in edges], repeat=2))
    is_test = FLOAT_OPERATORS[op] not in "+-*"
    body = f"""
        32 %1 = load_const (0x4)
        32 %2 = ishl %id, %1
        loop {{
            64x2 %3 = @load_ssbo (%zero, %2) (access=none, align_mul=16, align_offset=0)
            {bits} %4 = u2u{bits} %3.x
            {bits} %5 = u2u{bits} %3.y
            {1 if is_test else bits} %6 = {op} %4, %5
            64 %7 = {"b2i64" if is_test else "u2u64"} %6
            @store_ssbo (%7, %zero, %2) (wrmask=x, access=none, align_mul=16, align_offset=0)
            break
        }}
    """
    buffer = storage(0, [x for pair in pairs for x in pair], type="u64")
    found = run(compute(body, size=len(pairs)), buffer).args[0][::2]
    assert found == [alu.lanewise(op, bits)(a, b) for a, b in pairs]

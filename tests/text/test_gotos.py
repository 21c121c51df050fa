"""Functions whose blocks end in `goto` compute what following their edges gives."""

import random

import pytest
from nir_text import assert_refused, read, reprint, shader
from small_programs import changed, check, compute, lowered, outputs

FUEL = 20
MASK = 0xFFFFFFFF


def blocks(text):
    """It starts in b0, where %n is the input."""
    return changed(compute("%n = in[%zero]\n" + text), "impl main {\n", "impl main {\nblock b0:  // preds:\n")


# The phis swap %a and %b, and the loop's exit reads %a from before the last swap.
FIBONACCI = blocks("""
    goto b1
    // succs: b1
    block b1:  // preds: b0 b1
    32 %a = phi b0: %zero, b1: %b
    32 %b = phi b0: %one (0x1), b1: %sum
    32 %k = phi b0: %zero, b1: %next
    32 %sum = iadd %a, %b
    32 %next = iadd %k, %one
    32 %most = load_const (15)
    32 %last = iand %n, %most
    1 %more = ult %k, %last
    goto b1 if %more else b2
    // succs: b2 b1
    block b2:  // preds: b1
    out[0] = %a
    goto b3
    // succs: b3
    block b3:
""")

# An odd number enters the loop at b1, which adds 1, and an even one at b2, which doubles. It ends above 20.
TWO_WAYS_IN = blocks("""
    32 %r = @decl_reg () (num_components=1, num_array_elems=0, bit_size=32, divergent=1)
    @store_reg (%n, %r) (base=0, wrmask=x)
    32 %low = iand %n, %one
    1 %odd = ine %low, %zero
    goto b1 if %odd else b2
    block b1:
    32 %x = @load_reg (%r) (base=0)
    32 %more = iadd %x, %one
    @store_reg (%more, %r) (base=0, wrmask=x)
    goto b2
    block b2:
    32 %y = @load_reg (%r) (base=0)
    32 %twice = iadd %y, %y
    @store_reg (%twice, %r) (base=0, wrmask=x)
    out[0] = %twice
    32 %limit = load_const (20)
    1 %done = ult %limit, %twice
    goto b3 if %done else b1
    block b3:
""")

ENDINGS = blocks("""
    1 %yes = load_const (true)
    goto b1 if %yes (true) else dead
    block dead:
    goto b3
    block b1:
    out[0] = %one
    1 %is0 = ieq %n, %zero
    goto early if %is0 else b2
    block early:
    32 %seven = load_const (7)
    out[0] = %seven
    return
    block b2:
    1 %is1 = ieq %n, %one
    goto stop if %is1 else b3
    block stop:
    halt
    block b3:
    32 %v = phi dead: %zero, b2: %n
    goto b4 if %yes else b4
    block b4:
    32 %w = phi b3: %v
    out[0] = %w
""")


@pytest.mark.parametrize(
    ("text", "results"),
    [
        (FIBONACCI, {0: 0, 1: 1, 2: 1, 10: 55}),
        (TWO_WAYS_IN, {0: 30, 1: 22, 4: 38, 11: 24}),
        (ENDINGS, {0: 7, 1: 1, 9: 9}),
    ],
    ids=["phis", "irreducible", "endings"],
)
def test_it_runs_prints_and_lowers(text, results):
    printed = reprint(text)
    assert "goto" not in printed
    assert "_reg" not in printed
    assert reprint(printed) == printed
    for version in (text, printed, lowered(text)):
        assert {n: outputs(version, [n])[0] for n in results} == results
    assert check(text, inputs=5)


def test_the_older_syntax():
    old = """
        block block_0:
        vec1 1 ssa_0 = intrinsic load_front_face () ()
        goto block_1 if ssa_0 else block_2
        /* succs: block_2 block_1 */
        block block_1:
        intrinsic demote () ()
        goto block_2
        block block_2:
    """
    _, branch, _ = read(shader(old, stage="FRAGMENT")).entry.body
    assert branch.condition.op == "load_front_face"
    assert [[instr.op for instr in arm[0].instrs] for arm in (branch.then, branch.otherwise)] == [
        ["demote"],
        [],
    ]


def walk(successors, state):
    block = 0
    for _ in range(FUEL):
        state = (state * 31 + block) & MASK
        block = successors[block][state >> 2 & 1]
        if block == len(successors):
            break
    return state


def text_of(successors, order):
    """Node k is the blocks n{k} and p{k}. The state and the fuel go through phis."""
    end = len(successors)

    def phi(name, first, block):
        sources = [f"p{k}: %{name}{k}" for k in order if block in successors[k]]
        sources += [f"b0: {first}"] * (block == 0) + [f"n{k}: %{name}{k}" for k in order if block == end]
        return f"32 %old_{name}{block} = phi {', '.join(sources)}"

    text = "".join(f"32 %c{k} = load_const ({k})\n" for k in {*range(end), 4, 31, FUEL}) + "goto n0\n"
    for k in order:
        text += f"""block n{k}:
            {phi("state", "%n", k)}
            {phi("fuel", f"%c{FUEL}", k)}
            32 %times{k} = imul %old_state{k}, %c31
            32 %state{k} = iadd %times{k}, %c{k}
            32 %fuel{k} = isub %old_fuel{k}, %one
            1 %spent{k} = ieq %fuel{k}, %zero
            goto n{end} if %spent{k} else p{k}
            block p{k}:
            32 %bit{k} = iand %state{k}, %c4
            1 %set{k} = ine %bit{k}, %zero
            goto n{successors[k][1]} if %set{k} else n{successors[k][0]}
        """
    return blocks(f"{text}block n{end}:\n{phi('state', '', end)}\nout[0] = %old_state{end}")


@pytest.mark.parametrize("seed", range(40))
def test_any_graph_computes_what_walking_it_gives(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 8)
    successors = [chance.choices(range(count + 1), k=2) for _ in range(count)]
    text = text_of(successors, chance.sample(range(count), count))
    for n in (0, 7, 12345):
        assert outputs(text, [n]) == [walk(successors, n)]


DIAMOND = "goto b1 if %c else b2; block b1:; 32 %y = iadd %x, %x; goto b2; block b2:"
# b2 comes after b1 on the first way that a search finds, but b3 leads to it too.
SIDE_DOOR = "goto b3 if %c else b1; block b1:; 32 %y = iadd %x, %x; goto b2; block b3:; goto b2; block b2:"


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("goto b1 if %c else b7 <--; block b1:", "there is no block called b7"),
        ("goto b1 if %c <--; block b1:", "expected 'else' and a block"),
        ("goto b0 if %x else b1 <--; block b1:", "has the shape 32x1 where 1x1 is needed"),
        ("goto b0; block b0: <--", "there are two blocks called b0"),
        ("block b1: <--; goto b0", "the block above this one must end in 'goto'"),
        ("goto b0; 32 %y = undefined <--", "nothing can follow 'goto'"),
        ("goto b1; block b1:; break <--", "'break' is not inside a loop"),
        ("if %c {; goto b0 <--; }", "an 'if' or a 'loop' cannot have a 'goto'"),
        ("goto b0 <--; loop {; }", "an 'if' or a 'loop' cannot have a 'goto'"),
        (f"{DIAMOND}; 32 %z = iadd %y, %x <--", "used on a path that does not define it"),
        (f"{SIDE_DOOR}; 32 %z = iadd %y, %x <--; goto b3", "used on a path that does not define it"),
        (f"{DIAMOND}; 32 %z = phi b0: %y, b1: %x <--", "used on a path that does not define it"),
        (f"{DIAMOND}; 32 %z = phi b1: %y <--", "one source for each predecessor of its block (b0, b1)"),
        (f"{DIAMOND}; 32 %z = phi b1: %y, b1: %x <--", "one source for each predecessor"),
        (f"{DIAMOND}; 32x2 %z = phi b0: %x, b1: %y <--", "this phi is 32x2, but one of its sources is 32"),
        ("32 %z = phi b0: %x <--; goto b0", "(the function's start, b0)"),
        ("32 %z = iadd %x <--; goto b0", "iadd takes 2 sources, not 1"),
    ],
)
def test_a_wrong_function(lines, message):
    body = f"block b0:; 32 %x = undefined; 1 %c = undefined; {lines}"
    assert_refused(shader(body.replace("; ", "\n").replace("<--", "// <--")), message)

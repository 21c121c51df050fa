"""Any control-flow graph, in any block order, computes the same after it is given a structure."""

from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spirv_modules import buffer, compiled, ifs, kernel, needs_clang, needs_glslang, ops, read, run, scalar

from nirsat.engine.ir.refusal import MAX_NESTING
from nirsat.engine.passes import structure
from nirsat.engine.read.spirv.limits import MAX_CALL_DEPTH
from nirsat.engine.support.errors import NirsatError

FUEL = 40
MASK = 0xFFFFFFFF


@st.composite
def graphs(draw):
    """Each block's successors, the order of the blocks in the module, and whether it has phis."""
    count = draw(st.integers(1, 10))
    successors = st.lists(st.integers(0, count), min_size=1, max_size=4)
    return [draw(successors) for _ in range(count)], draw(st.permutations(range(count))), draw(st.booleans())


def walk(successors, seed):
    state, block, fuel = seed, 0, FUEL
    while block < len(successors):
        state, targets = (state * 31 + block) & MASK, successors[block]
        goes_back = any(target <= block for target in targets)
        fuel -= goes_back
        if not fuel:
            break
        block = targets[(state >> 2) % len(targets)]
    return state


def module_of(successors, order, with_phis):
    """The state goes through phis or through a variable. The fuel always goes through a variable."""
    end = len(successors)
    incoming = {block: ["%n %start"] * (block == 0) for block in range(end + 1)}
    for block, targets in enumerate(successors):
        for target in dict.fromkeys(targets):
            incoming[target].append(f"%new{block} %pick{block}")
        if any(target <= block for target in targets):
            incoming[end].append(f"%new{block} %b{block}")

    def begin(block):
        source = (
            f"OpPhi %uint {' '.join(incoming[block])}"
            if with_phis and incoming[block]
            else "OpLoad %uint %state"
        )
        return f"%b{block} = OpLabel\n%old{block} = {source}\n"

    text = f"""%start = OpLabel
        %state = OpVariable %private StorageClass.Function
        %fuel = OpVariable %private StorageClass.Function %c{FUEL}
        OpStore %state %n
        OpBranch %b0
        {begin(end)}OpStore %out %old{end}
        OpReturn
    """
    for k in order:
        targets = successors[k]
        onward = f"OpBranch %pick{k}"
        if any(target <= k for target in targets):
            onward = f"""%f{k} = OpLoad %uint %fuel
                %g{k} = OpISub %uint %f{k} %c1
                OpStore %fuel %g{k}
                %spent{k} = OpIEqual %bool %g{k} %c0
                OpBranchConditional %spent{k} %b{end} %pick{k}"""
        cases = " ".join(f"{number} %b{target}" for number, target in enumerate(targets[:-1]))
        text += f"""{begin(k)}%times{k} = OpIMul %uint %old{k} %c31
            %new{k} = OpIAdd %uint %times{k} %c{k}
            OpStore %state %new{k}
            {onward}
            %pick{k} = OpLabel
            %high{k} = OpShiftRightLogical %uint %new{k} %c2
            %way{k} = OpUMod %uint %high{k} %c{len(targets)}
            OpSwitch %way{k} %b{targets[-1]} {cases}
        """
    return kernel(text, constants=range(FUEL + 1))


@settings(max_examples=250, deadline=None, derandomize=True)
@given(graphs(), st.sampled_from([0, 1, 2, structure.WAITING_DEPTH, structure.WAITING_DEPTH]))
def test_any_graph_computes_what_walking_it_gives(graph, waiting_depth):
    with patch.object(structure, "WAITING_DEPTH", waiting_depth):
        program = read(module_of(*graph))
    assert not program.entry.locals
    for seed in (0, 1, 7, 12345, MASK):
        assert run(program, buffer("u32", 1), scalar(seed))[0] == [walk(graph[0], seed)]


def test_a_long_run_of_early_returns_does_not_nest():
    count = 3 * MAX_NESTING
    steps = "".join(
        f"""%b{k} = OpLabel
        OpStore %out %c{k}
        %is{k} = OpIEqual %bool %n %c{k}
        OpBranchConditional %is{k} %b{count} %b{k + 1}
        """
        for k in range(count)
    )
    program = read(kernel(f"{steps}%b{count} = OpLabel\nOpReturn", constants=range(count)))
    assert run(program, buffer("u32", 1), scalar(211))[0] == [211]


def test_a_switch_with_many_targets_does_not_nest():
    count = 5 * MAX_NESTING
    blocks = "".join(f"%b{k} = OpLabel\nOpBranch %end\n" for k in range(count))
    text = f"""%start = OpLabel
        OpSwitch %n %b0 {" ".join(f"{3 * k} %b{k}" for k in range(1, count))}
        {blocks}%end = OpLabel
        %found = OpPhi %uint {" ".join(f"%c{k} %b{k}" for k in range(count))}
        OpStore %out %found
        OpReturn"""
    program = read(kernel(text, constants=range(count)))
    found = [run(program, buffer("u32", 1), scalar(n))[0][0] for n in (3, 4, 750, 1497, 1500)]
    assert found == [1, 0, 250, 499, 0]


def nested_ifs(depth):
    down = "".join(
        f"""%b{k} = OpLabel
        %is{k} = OpUGreaterThan %bool %n %c{k}
        OpBranchConditional %is{k} %b{k + 1} %up{k}
        %up{k + 1} = OpLabel
        %old{k} = OpLoad %uint %out
        %new{k} = OpIAdd %uint %old{k} %c{k}
        OpStore %out %new{k}
        OpBranch %up{k}
        """
        for k in range(depth)
    )
    ends = f"%b{depth} = OpLabel\nOpBranch %up{depth}\n%up0 = OpLabel\nOpReturn"
    return kernel(down + ends, constants=range(depth))


def test_shallow_ifs_keep_their_shape():
    assert ifs(read(nested_ifs(structure.WAITING_DEPTH))) == structure.WAITING_DEPTH


def test_ifs_that_nest_past_the_limit_are_flattened():
    program = read(nested_ifs(2 * MAX_NESTING))
    for n in (0, 39, 41, 150, 999):
        assert run(program, buffer("u32", [0]), scalar(n))[0] == [sum(range(min(n, 2 * MAX_NESTING)))]


def nested_loops(depth):
    steps = "".join(
        f"""%b{k} = OpLabel
        OpBranch %b{k + 1}
        %up{k + 1} = OpLabel
        %old{k} = OpLoad %uint %out
        %is{k} = OpIEqual %bool %old{k} %n
        OpBranchConditional %is{k} %b{k} %up{k}
        """
        for k in range(depth)
    )
    ends = f"%b{depth} = OpLabel\nOpBranch %up{depth}\n%up0 = OpLabel\nOpStore %out %c3\nOpReturn"
    return kernel(f"%start = OpLabel\nOpBranch %b0\n{steps}{ends}")


def test_the_nesting_of_loops_is_limited():
    assert ifs(read(nested_loops(MAX_NESTING - 1))) == MAX_NESTING - 1
    with pytest.raises(NirsatError, match="OpEntryPoint: loops are nested deeper than the limit"):
        read(nested_loops(MAX_NESTING + 1))


def call_chain(depth, calls=1, last="OpStore %p{k} %v{k}"):
    def function(k):
        inner = [f"%r{k}_{n} = OpFunctionCall %void %f{k + 1} %p{k} %v{k}" for n in range(calls)]
        return f"""%f{k} = OpFunction %void 0 %signature
            %p{k} = OpFunctionParameter %global
            %v{k} = OpFunctionParameter %uint
            %l{k} = OpLabel
            {chr(10).join(inner) if k + 1 < depth else last.format(k=k)}
            OpReturn
            OpFunctionEnd
        """

    blocks = "%start = OpLabel\n%r = OpFunctionCall %void %f0 %out %n\nOpReturn"
    return kernel(blocks, functions="".join(map(function, range(depth))))


def test_calls_are_inlined_up_to_a_depth():
    assert run(read(call_chain(MAX_CALL_DEPTH)), buffer("u32", 1), scalar(5))[0] == [5]
    with pytest.raises(NirsatError, match="calls are nested deeper"):
        read(call_chain(MAX_CALL_DEPTH + 1))


def test_inlining_that_explodes_is_refused():
    with pytest.raises(NirsatError, match="grows past the limit"):
        read(call_chain(40, calls=2))


def test_recursion_is_refused():
    with pytest.raises(NirsatError, match=r"OpFunctionCall: the function %\d+ is recursive"):
        read(call_chain(2, last="%again = OpFunctionCall %void %f0 %p{k} %v{k}"))


def test_a_value_must_be_defined_on_every_path_to_its_use():
    text = """%start = OpLabel
        %is = OpIEqual %bool %n %c0
        OpBranchConditional %is %then %end
        %then = OpLabel
        %sum = OpIAdd %uint %n %c1
        OpBranch %end
        %end = OpLabel
        OpStore %out %sum
        OpReturn"""
    with pytest.raises(NirsatError, match="OpStore: a value is used on a path that does not define it"):
        read(kernel(text))


@needs_glslang
def test_invocations_that_break_together_stay_together():
    source = """#version 450
        #extension GL_KHR_shader_subgroup_arithmetic : require
        layout(local_size_x = 6) in;
        layout(binding = 0) buffer Out { uint inside[6], after[6]; };
        void main() {
            uint id = gl_LocalInvocationIndex;
            for (uint turn = 0;; turn++)
                if (turn == id / 4) { inside[id] = subgroupAdd(1); break; }
            after[id] = subgroupAdd(1);
        }"""
    program = read(compiled(source, "comp"))
    assert run(program, buffer("u32", 12, "storage", binding=0))[0] == [4, 4, 4, 4, 2, 2] + [6] * 6
    assert ifs(program) == 1


@needs_clang
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_barrier_after_a_loop_with_two_exits_stays_after_it(level):
    source = """kernel void main_(global uint *io, uint never) {
        local uint seen[4];
        uint id = get_local_id(0), k = 0;
        for (; io[k] != id; k++)
            if (io[k] == never) { io[0] = 9; return; }
        seen[id] = k;
        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
        io[id] = seen[3 - id];
    }"""
    program = read(compiled(source, "cl", level))
    assert run(program, buffer("u32", [2, 0, 3, 1]), scalar(77), size=4)[0] == [2, 0, 3, 1]
    assert ops(program)["barrier"] == 1

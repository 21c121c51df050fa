"""Operations on constants are computed, unless their result is left open."""

import pytest
from flow_programs import program
from small_programs import outputs
from spirv_modules import assemble, ops, read

import nirsat

ONE, TWO, INFINITY = 0x3F800000, 0x40000000, 0x7F800000


def lowered(expression, **settings):
    text = program(f"32 %x = {expression}\nout[$0] = %x")
    return str(nirsat.lower(nirsat.parse(text, **settings), **settings))


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("iabs $-7", 7),
        ("uclz $1", 31),
        ("bit_count $255", 8),
        ("udiv $7, $0", 0),
        ("ubitfield_extract $4660, $4, $8", 0x23),
        (f"fadd ${ONE}, ${ONE}", TWO),
        (f"fsqrt ${TWO}", 0x3FB504F3),
        (f"f2u32 ${INFINITY}", 0xFFFFFFFF),
    ],
)
def test_an_operation_on_constants_folds(expression, value):
    text = lowered(expression)
    assert f"= {expression.split()[0]} " not in text
    assert outputs(text, [0]) == [value]


@pytest.mark.parametrize("expression", ["ubitfield_extract $4660, $30, $8", f"fsub ${INFINITY}, ${INFINITY}"])
def test_a_result_that_is_left_open_does_not(expression):
    assert f"= {expression.split()[0]} " in lowered(expression)


def test_a_users_operation_folds_by_its_meaning(tmp_path):
    rules = tmp_path / "own.rules"
    rules.write_text("alu thrice(a: I) -> I = iadd(a, ishl(a, 1))\nalu secret(I) -> I\n")
    text = lowered("thrice $5", rules=[rules])
    assert "thrice" not in text
    assert outputs(text, [0]) == [15]
    assert "= secret " in lowered("secret $5", rules=[rules])


def test_a_function_of_a_constant_is_not_expanded():
    def size(expression):
        return nirsat.lower(
            nirsat.parse(program(f"32 %x = {expression}\nout[$0] = %x")), target="vulkan"
        ).instructions

    assert size(f"ferf ${ONE}") == size("mov $5")


@pytest.mark.parametrize(("mode", "sums"), [("RoundingModeRTE", 0), ("RoundingModeRTZ", 1)])
def test_the_reader_folds_floats_only_as_the_module_rounds_them(mode, sums):
    module = assemble(f"""
        OpMemoryModel AddressingModel.Physical64 MemoryModel.OpenCL
        OpEntryPoint ExecutionModel.Kernel %main 'main'
        OpExecutionMode %main ExecutionMode.{mode} 32
        %void = OpTypeVoid; %float = OpTypeFloat 32
        %global = OpTypePointer StorageClass.CrossWorkgroup %float
        %signature = OpTypeFunction %void %global
        %one = OpConstant %float {ONE}; %small = OpConstant %float 0x33C00000
        %main = OpFunction %void 0 %signature; %out = OpFunctionParameter %global
        %start = OpLabel; %sum = OpFAdd %float %one %small; OpStore %out %sum; OpReturn; OpFunctionEnd""")
    assert ops(read(module))["fadd"] == sums

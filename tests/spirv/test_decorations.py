"""What decorations and interfaces say reaches the program, wherever the specification lets them stand."""

import pytest
from spirv_modules import assemble, buffer, compiled, kernel, needs_glslang, ops, read, run, scalar

import nirsat
from nirsat.engine.ir.flags import ACCESS
from nirsat.engine.support.errors import NirsatError

# The buffer `data` is bound at 0.
SHADER = """OpMemoryModel AddressingModel.Logical MemoryModel.GLSL450
    {header}
    OpDecorate %words Decoration.ArrayStride 4; OpDecorate %data Decoration.Binding 0
    OpDecorate %block Decoration.Block; OpMemberDecorate %block 0 Decoration.Offset 0
    %void = OpTypeVoid; %signature = OpTypeFunction %void; %bool = OpTypeBool
    %uint = OpTypeInt 32 0; %float = OpTypeFloat 32
    %c0 = OpConstant %uint 0; %c1 = OpConstant %uint 1; %c2 = OpConstant %uint 2
    %words = OpTypeRuntimeArray %uint; %block = OpTypeStruct %words
    %to_block = OpTypePointer StorageClass.StorageBuffer %block
    %to_word = OpTypePointer StorageClass.StorageBuffer %uint
    %data = OpVariable %to_block StorageClass.StorageBuffer
    {declarations}
    %main = OpFunction %void 0 %signature; %start = OpLabel
    %first = OpAccessChain %to_word %data %c0 %c0; %n = OpLoad %uint %first
    {body}
    OpReturn; OpFunctionEnd
    %other = OpFunction %void 0 %signature; %empty = OpLabel; OpReturn; OpFunctionEnd"""
COMPUTE = "OpEntryPoint ExecutionModel.GLCompute %main 'main'"


def shader(declarations, body="", header=COMPUTE):
    return read(assemble(SHADER.format(header=header, declarations=declarations, body=body)), entry="main")


def data_after(program, *words):
    return run(program, buffer("u32", list(words), "storage", binding=0))[0]


def access_of(program, op):
    """The flags of the last instruction of that name."""
    access = [instr.number("access") for instr in program.instrs() if instr.op == op][-1]
    return {name for name, bit in ACCESS.items() if access & bit}


def test_only_the_entry_points_own_outputs_are_initialised():
    header = """OpEntryPoint ExecutionModel.Vertex %main 'main' %size
        OpEntryPoint ExecutionModel.Fragment %other 'other' %depth"""
    declarations = """%output = OpTypePointer StorageClass.Output %float; %zero = OpConstantNull %float
        %size = OpVariable %output StorageClass.Output %zero; OpName %size 'size'
        %depth = OpVariable %output StorageClass.Output %zero; OpName %depth 'depth'
        OpDecorate %size Decoration.BuiltIn BuiltIn.PointSize
        OpDecorate %depth Decoration.BuiltIn BuiltIn.FragDepth"""
    assert [variable.name for variable in shader(declarations, header=header).variables] == ["size"]


@pytest.mark.parametrize(("stage", "interface"), [("Vertex", ""), ("GLCompute", "%tile")])
def test_another_entry_points_shared_memory_is_not_initialised(stage, interface):
    header = f"""OpEntryPoint ExecutionModel.{stage} %main 'main'
        OpEntryPoint ExecutionModel.GLCompute %other 'other' {interface}"""
    declarations = """%shared = OpTypePointer StorageClass.Workgroup %uint
        %tile = OpVariable %shared StorageClass.Workgroup %c0"""
    assert not ops(shader(declarations, header=header))


def test_another_entry_points_shared_block_does_not_overlay_plain_variables():
    header = f"{COMPUTE} %a %b; OpEntryPoint ExecutionModel.GLCompute %other 'other' %overlay"
    declarations = """%one = OpTypeStruct %uint
        OpDecorate %one Decoration.Block; OpMemberDecorate %one 0 Decoration.Offset 0
        %to_one = OpTypePointer StorageClass.Workgroup %one; %overlay = OpVariable %to_one StorageClass.Workgroup
        %shared = OpTypePointer StorageClass.Workgroup %uint
        %a = OpVariable %shared StorageClass.Workgroup; %b = OpVariable %shared StorageClass.Workgroup"""
    body = "OpStore %a %c1; OpStore %b %c2; %back = OpLoad %uint %a; OpStore %first %back"
    program = shader(declarations, body, header)
    assert sorted(each.driver_location for each in program.variables if each.driver_location is not None) == [
        0,
        4,
    ]
    assert data_after(program, 0) == [1]


SHARED_PAIRS = """%pair = OpTypeStruct %uint %uint; %pairs = OpTypeArray %pair %c2; %whole = OpTypeStruct %pairs
    %to_whole = OpTypePointer StorageClass.Workgroup %whole; %to_pair = OpTypePointer StorageClass.Workgroup %pair
    %shared = OpTypePointer StorageClass.Workgroup %uint; %tile = OpVariable %to_whole StorageClass.Workgroup
    OpDecorate %to_pair Decoration.ArrayStride 32; OpDecorate %pairs Decoration.ArrayStride 32
    OpMemberDecorate %pair 0 Decoration.Offset 0; OpMemberDecorate %pair 1 Decoration.Offset 16
    OpMemberDecorate %whole 0 Decoration.Offset 0
"""


@pytest.mark.parametrize("block", ["", "OpDecorate %whole Decoration.Block"], ids=["computed", "explicit"])
def test_a_variable_pointer_into_shared_memory_has_that_memorys_layout(block):
    body = """%direct = OpAccessChain %shared %tile %c0 %c1 %c1; OpStore %direct %c2
        %p0 = OpAccessChain %to_pair %tile %c0 %c0; %p1 = OpAccessChain %to_pair %tile %c0 %c1
        %is = OpIEqual %bool %n %c0; %chosen = OpSelect %to_pair %is %p0 %p1
        %stepped = OpPtrAccessChain %shared %chosen %c1 %c1; %back = OpLoad %uint %stepped; OpStore %first %back"""
    assert data_after(shader(SHARED_PAIRS + block, body), 0) == [2]


def test_the_built_in_alone_gives_the_workgroup_its_size():
    declarations = """%triple = OpTypeVector %uint 3; %size = OpSpecConstantComposite %triple %c2 %c2 %c1
        OpDecorate %size Decoration.BuiltIn BuiltIn.WorkgroupSize"""
    assert shader(declarations).workgroup_size == (2, 2, 1)
    assert not shader(declarations, header="OpEntryPoint ExecutionModel.Vertex %main 'main'").workgroup_size


RESOURCES = """%pair = OpTypeVector %uint 2; %origin = OpConstantNull %pair; %texel = OpTypeVector %uint 4
    %reals = OpTypeVector %float 2; %corner = OpConstantNull %reals; %level = OpConstantNull %float
    %texture = OpTypeImage %uint Dim.2D 0 0 0 1 0; %textures = OpTypeArray %texture %c2
    %image = OpTypeImage %uint Dim.2D 0 0 0 2 ImageFormat.R32ui; %images = OpTypeArray %image %c2
    %sampler = OpTypeSampler; %sampled = OpTypeSampledImage %texture; %blocks = OpTypeArray %block %c2
    %to_texel = OpTypePointer StorageClass.Image %uint; %to_blocks = OpTypePointer StorageClass.StorageBuffer %blocks
    %all_blocks = OpVariable %to_blocks StorageClass.StorageBuffer; OpDecorate %all_blocks Decoration.Binding 1
""" + "".join(
    f"""%to_{name} = OpTypePointer StorageClass.UniformConstant %{name}
    %the_{name} = OpVariable %to_{name} StorageClass.UniformConstant
    """
    for name in ("texture", "textures", "image", "images", "sampler")
)


def test_a_sampled_image_may_be_what_is_non_uniform():
    body = """%at = OpAccessChain %to_texture %the_textures %n; %t = OpLoad %texture %at
        %s = OpLoad %sampler %the_sampler; %both = OpSampledImage %sampled %t %s
        %color = OpImageSampleExplicitLod %texel %both %corner ImageOperands.Lod %level
        %r = OpCompositeExtract %uint %color 0; OpStore %first %r"""
    program = shader(f"{RESOURCES}OpDecorate %both Decoration.NonUniform", body)
    [sample] = (instr for instr in program.instrs() if instr.op == "txl")
    assert sample.number("texture_non_uniform")


NON_UNIFORM_OPERANDS = {
    "image_deref_atomic": """%at = OpAccessChain %to_image %the_images %n
        %marked = OpImageTexelPointer %to_texel %at %origin %c0; %r = OpAtomicIAdd %uint %marked %c1 %c0 %c1""",
    "image_deref_load": """%local = OpVariable %to_local StorageClass.Function
        %at = OpAccessChain %to_image %the_images %n; %loaded = OpLoad %image %at; OpStore %local %loaded
        %marked = OpLoad %image %local; %v = OpImageRead %texel %marked %origin; %r = OpCompositeExtract %uint %v 0""",
    "load_deref": """%at = OpAccessChain %to_word %all_blocks %n %c0 %c0
        %marked = OpCopyObject %to_word %at; %r = OpLoad %uint %marked""",
    "deref_buffer_array_length": "%marked = OpAccessChain %to_block %all_blocks %n; %r = OpArrayLength %uint %marked 0",
}


@pytest.mark.parametrize("op", NON_UNIFORM_OPERANDS)
def test_an_access_is_non_uniform_if_its_operand_is(op):
    declarations = f"{RESOURCES}%to_local = OpTypePointer StorageClass.Function %image\n"
    body = f"{NON_UNIFORM_OPERANDS[op]}; OpStore %first %r"
    assert "non-uniform" not in access_of(shader(declarations, body), op)
    assert "non-uniform" in access_of(
        shader(f"{declarations}OpDecorate %marked Decoration.NonUniform", body), op
    )


@pytest.mark.parametrize("format_", ["32bit_index_offset", "64bit_bounded_global"])
def test_a_non_uniform_buffers_length_is_lowered(format_):
    body = f"{NON_UNIFORM_OPERANDS['deref_buffer_array_length']}; OpStore %first %r"
    text = SHADER.format(
        header=COMPUTE, declarations=f"{RESOURCES}OpDecorate %n Decoration.NonUniform", body=body
    )
    assert nirsat.check(nirsat.parse(assemble(text), formats=f"ssbo={format_}"), inputs=4)


def test_an_offset_into_a_storage_image_is_refused():
    body = (
        "%i = OpLoad %image %the_image; %v = OpImageRead %texel %i %origin ImageOperands.ConstOffset %origin"
    )
    with pytest.raises(NirsatError, match="the image operand ConstOffset is not supported"):
        shader(RESOURCES, body)


@pytest.mark.parametrize("decoration", ["OpDecorate %data", "OpMemberDecorate %block 0"])
def test_a_variable_pointer_into_a_coherent_buffer_stays_coherent(decoration):
    body = """%second = OpAccessChain %to_word %data %c0 %c1; %is = OpIEqual %bool %n %c0
        %chosen = OpSelect %to_word %is %first %second; OpStore %chosen %n"""
    assert access_of(shader(f"{decoration} Decoration.Coherent", body), "store_deref") == {"coherent"}


@pytest.mark.parametrize(("operands", "loads"), [("", 0), ("MemoryAccess.Volatile", 1)])
def test_a_volatile_load_stays_though_nothing_uses_it(operands, loads):
    program = read(kernel(f"%start = OpLabel; %unused = OpLoad %uint %out {operands}; OpReturn"))
    assert sum(instr.number("access") == ACCESS["volatile"] for instr in program.instrs()) == loads


def test_a_parameter_keeps_the_attributes_of_all_its_groups():
    declarations = """OpDecorate %by_value Decoration.FuncParamAttr FunctionParameterAttribute.ByVal
        OpDecorate %unseen Decoration.FuncParamAttr FunctionParameterAttribute.NoCapture
        %by_value = OpDecorationGroup; %unseen = OpDecorationGroup
        OpGroupDecorate %by_value %p; OpGroupDecorate %unseen %p"""
    callee = """%clobber = OpFunction %void 0 %signature; %p = OpFunctionParameter %private
        %l = OpLabel; OpStore %p %c0; OpReturn; OpFunctionEnd"""
    body = """%start = OpLabel; %own = OpVariable %private StorageClass.Function; OpStore %own %n
        %r = OpFunctionCall %void %clobber %own; %back = OpLoad %uint %own; OpStore %out %back; OpReturn"""
    assert run(read(kernel(body, declarations, callee)), buffer("u32", 1), scalar(5))[0] == [5]


@pytest.mark.parametrize("storage", ["UniformConstant", "CrossWorkgroup"])
def test_a_kernels_built_in_may_stand_outside_input_memory(storage):
    declarations = f"""%pointer = OpTypePointer StorageClass.{storage} %uint
        %index = OpVariable %pointer StorageClass.{storage}
        OpDecorate %index Decoration.BuiltIn BuiltIn.LocalInvocationIndex"""
    body = """%start = OpLabel; %id = OpLoad %uint %index MemoryAccess.Aligned 4
        %own = OpPtrAccessChain %global %out %id; OpStore %own %id; OpReturn"""
    assert run(read(kernel(body, declarations)), buffer("u32", 3), scalar(0), size=3)[0] == [0, 1, 2]


@pytest.mark.parametrize(("initialiser", "barriers"), [("OpUndef", 0), ("OpConstantNull", 1)])
def test_a_kernels_shared_variable_gets_a_defined_initialiser(initialiser, barriers):
    declarations = f"""%shared = OpTypePointer StorageClass.Workgroup %uint; %initial = {initialiser} %uint
        %tile = OpVariable %shared StorageClass.Workgroup %initial"""
    found = ops(
        read(kernel("%start = OpLabel; %v = OpLoad %uint %tile; OpStore %out %v; OpReturn", declarations))
    )
    assert (found["barrier"], found["store_deref"]) == (barriers, 1 + barriers)


@pytest.mark.parametrize(("name", "keeps_nan"), [("FMin", False), ("NMin", True)])
def test_nmin_asks_for_nans_to_be_respected(name, keeps_nan):
    body = f"""%x = OpBitcast %float %n; %least = OpExtInst %float %glsl GLSL.std.450.{name} %x %x
        %r = OpBitcast %uint %least; OpStore %first %r"""
    program = shader("%glsl = OpExtInstImport 'GLSL.std.450'", body)
    assert ["nan" in instr.flags for instr in program.instrs() if instr.op == "fmin"] == [keeps_nan]


@pytest.mark.parametrize(
    ("decoration", "message"),
    [("Location 5", "Location"), ("Component 1", "Component"), ("Offset 4", "feedback")],
)
def test_an_array_of_blocks_whose_members_are_placed_one_by_one_is_refused(decoration, message):
    declarations = f"""%pair = OpTypeStruct %uint %uint; %pairs = OpTypeArray %pair %c2
        %to_pairs = OpTypePointer StorageClass.Output %pairs; %output = OpTypePointer StorageClass.Output %uint
        %out = OpVariable %to_pairs StorageClass.Output; OpDecorate %out Decoration.Location 0
        OpDecorate %out Decoration.XfbBuffer 0
        OpDecorate %pair Decoration.Block; OpMemberDecorate %pair 1 Decoration.{decoration}"""
    body = "%at = OpAccessChain %output %out %c0 %c1; OpStore %at %n"
    with pytest.raises(NirsatError, match=f"{message} .* array of blocks is not supported"):
        shader(declarations, body, "OpEntryPoint ExecutionModel.Vertex %main 'main'")


@needs_glslang
def test_an_output_may_not_run_past_the_last_location():
    source = "#version 450\nlayout(location = 30) out vec4 wide[3];\nvoid main() { wide[2] = vec4(1); }"
    with pytest.raises(NirsatError, match="'wide' needs Locations below 32"):
        read(compiled(source, "vert"))

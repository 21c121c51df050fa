"""Each name in SPIR-V's lists is honoured, dropped for a reason, or refused by name."""

import pytest
from spirv_modules import KERNEL, assemble, kernel, read

import nirsat
from nirsat.engine.read.spirv.enumerants import HARMLESS, HONOURED
from nirsat.engine.read.spirv.grammar import NUMBERS, names
from nirsat.engine.support.errors import NirsatError

STORE = "%start = OpLabel; OpStore %out %n; OpReturn"
UNKNOWN = 1 << 29


def refusal(module):
    try:
        read(module)
    except NirsatError as error:
        return error.message
    return ""


def test_the_tables_hold_only_the_grammars_names_and_none_twice():
    for kind in HONOURED.keys() | HARMLESS.keys():
        honoured, harmless = HONOURED.get(kind, set()), HARMLESS.get(kind, {}).keys()
        assert {*honoured, *harmless} <= NUMBERS[kind].keys()
        assert not harmless & honoured


def test_every_execution_mode_leaves_a_trace_or_has_a_reason_not_to():
    floats = "%float = OpTypeFloat 32; %x = OpUndef %float\n"
    body = (
        "%start = OpLabel; %f = OpConvertUToF %float %n; %i = OpBitcast %uint %f; OpStore %out %i; OpReturn"
    )

    def outcome(mode):
        text = KERNEL.format(
            blocks=body, declarations=f"{floats}%c2 = OpConstant %uint 2; {mode}", functions=""
        )
        geometry = text.replace("ExecutionModel.Kernel", "ExecutionModel.Geometry").replace(
            "Physical64", "Logical"
        )
        if "Input" in mode or "Invocations" in mode:
            text = (
                geometry.partition("%main = OpF")[0] + "%main = OpFunction %void 0 %signature; %l = OpLabel; "
            )
            text += "OpReturn; OpFunctionEnd"
        try:
            return str(nirsat.parse(assemble(text)))
        except NirsatError as error:
            return error.message

    plain = {outcome(""), outcome("OpName %main 'Input'")}
    silent = set()
    for number, name in {**names("ExecutionMode"), UNKNOWN: f"ExecutionMode({UNKNOWN})"}.items():
        operands = "%c2 %c2 %c2" if name.endswith("Id") or name == "FPFastMathDefault" else "32 1 1"
        found = outcome(f"OpName %main '{name}'; OpExecutionMode %main {number} {operands}")
        if found in plain:
            silent.add(name)
        elif not found.startswith("shader:"):
            assert f"the execution mode {name} is not supported" in found
    assert silent == HARMLESS["ExecutionMode"].keys()


PLACES = {
    "an instruction": "OpDecorate %sum",
    "a type": "OpDecorate %uint",
    "the function": "OpDecorate %main",
    "a parameter": "OpDecorate %n",
    "a phi": "OpDecorate %same",
    "a member": "OpMemberDecorate %pair 0",
    "as a string": "OpDecorateString %sum",
}


@pytest.mark.parametrize("place", PLACES)
def test_any_other_decoration_is_refused_wherever_it_stands(place):
    body = """%start = OpLabel; %own = OpVariable %to_pair StorageClass.Function; OpBranch %next
        %next = OpLabel; %same = OpPhi %uint %n %start; %sum = OpIAdd %uint %same %c1; OpStore %out %sum; OpReturn"""
    types = "%pair = OpTypeStruct %uint %uint; %to_pair = OpTypePointer StorageClass.Function %pair\n"
    for number, name in {**names("Decoration"), UNKNOWN: f"Decoration({UNKNOWN})"}.items():
        if name not in HONOURED["Decoration"]:
            found = refusal(kernel(body, f"{types}{PLACES[place]} {number} 0"))
            assert (f"the decoration {name} is not supported" in found) == (
                name not in HARMLESS["Decoration"]
            )
            assert bool(found) == (name not in HARMLESS["Decoration"])


@pytest.mark.parametrize(
    ("instruction", "declarations", "named"),
    [
        (f"OpStore %out %n {UNKNOWN}", "", "memory operand MemoryAccess"),
        (f"OpCopyMemory %out %out 0 {UNKNOWN}", "", "memory operand MemoryAccess"),
        (
            "OpMemoryBarrier %c1 %bits",
            f"%bits = OpConstant %uint {UNKNOWN}",
            "memory semantics MemorySemantics",
        ),
        (
            "%r = OpAtomicCompareExchange %uint %out %c1 %c0 %bits %n %n",
            "%bits = OpConstant %uint 1",
            "semantics",
        ),
        ("OpNop", f"OpCapability {UNKNOWN}", "capability Capability"),
        ("OpNop", f"OpMemoryModel AddressingModel.Physical64 {UNKNOWN}", "memory model MemoryModel"),
        ("OpNop", f"OpDecorate %n Decoration.FuncParamAttr {UNKNOWN}", "parameter attribute"),
        ("%r = OpIAdd %uint %n %n", f"OpDecorate %r Decoration.FPFastMathMode {UNKNOWN}", "fast-math flag"),
        ("%r = OpFAdd %uint %n %n", "OpDecorate %r Decoration.FPRoundingMode FPRoundingMode.RTZ", "Mode RTZ"),
        ("%r = OpIAdd %uint %n %n", "OpDecorate %r Decoration.SaturatedConversion", "SaturatedConversion"),
    ],
)
def test_an_unknown_or_misplaced_name_is_refused(instruction, declarations, named):
    found = refusal(kernel(f"%start = OpLabel; {instruction}; OpReturn", declarations))
    assert named in found
    assert found.endswith("is not supported")


def test_every_bit_of_the_operand_masks_is_accounted_for():
    for kind in ("MemoryAccess", "ImageOperands", "MemorySemantics", "FPFastMathMode"):
        assert {name for number, name in names(kind).items() if number} == {*HONOURED[kind], *HARMLESS[kind]}


def test_a_capability_alone_asks_for_nothing():
    assert not refusal(kernel(STORE, "OpCapability Capability.RayTracingKHR"))

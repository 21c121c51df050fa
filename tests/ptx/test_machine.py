"""ptx_machine against NVIDIA's own reading of PTX: what ptxas makes of an instruction on constants."""

import math
import random
import re

from nvidia_tools import sass
from ptx_cases import edge_values
from ptx_machine import Memory, Module, Thread, decode

from nirsat.engine.ir.ops import widths_of
from nirsat.engine.lower.options import Options
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.targets.ptx.code import register_type
from nirsat.targets.ptx.instructions import ARITHMETIC, immediate, mnemonic

SAMPLES = 6


def spellings():
    """Each exact instruction that the target allows, with its result's and operands' width and floatness."""
    lowerer, found = Lowerer(Options("ptx")), {}
    for op in map(lowerer.library.ops.get, ARITHMETIC):
        shapes = [op.result, *(operand.shape for operand in op.operands)]
        letter = next((shape.bits for shape in shapes if isinstance(shape.bits, str)), "I")
        for width in widths_of(letter):
            kinds = [
                (width if isinstance(shape.bits, str) else shape.bits, shape.is_float) for shape in shapes
            ]
            if lowerer.target.cost(op.name, kinds[0][0], 1, kinds[1][0]) is not None and kinds[1][0] > 1:
                found[mnemonic(op.name, kinds[0][0], kinds[1][0])] = kinds
    return {name: kinds for name, kinds in found.items() if "approx" not in name}


def module(lines):
    head = ".version 7.0\n.target sm_80\n.address_size 64\n.entry k(.param .u64 out)\n{\n"
    head += "".join(f".reg .{register_type(bits)} %v{bits}_<8>;\n" for bits in (1, 8, 16, 32, 64))
    return head + "".join(f"{line};\n" for line in lines) + "ret;\n}\n"


def trial(name, kinds, patterns, chance):
    """Lines that leave in %v1_7 whether the instruction gives what the machine does."""
    registers = [f"%v{bits}_{k}" for k, (bits, _) in enumerate(kinds)]
    moves = list(zip(kinds[1:], registers[1:], patterns, strict=True))
    lines = [f"mov.{register_type(bits)} {register}, {pattern}" for (bits, _), register, pattern in moves]
    operands = [
        immediate(pattern, bits, is_float=is_float) if bits >= 32 and chance.random() < 0.5 else register
        for (bits, is_float), register, pattern in moves
    ]
    lines.append(f"{name} {', '.join([registers[0], *operands])}")
    thread, (bits, is_float) = Thread(), kinds[0]
    for instruction in Module(module(lines), Memory(0)).code:
        instruction(thread)
    result, expected = registers[0], thread[registers[0]]
    if bits == 1:
        return [*lines, f"{'mov' if expected else 'not'}.pred %v1_7, {result}"]
    if is_float and math.isnan(decode(f"f{bits}", expected)):
        return [*lines, f"setp.nan.f{bits} %v1_7, {result}, {result}"]
    if bits == 8:
        lines, expected = [*lines, f"and.b16 {result}, {result}, 255"], expected & 255
    return [*lines, f"setp.eq.{register_type(bits)} %v1_7, {result}, {expected}"]


def folded(trials):
    """For each trial, whether ptxas agrees, or None if it leaves the instruction to the device."""
    lines, chance = ["ld.param.u64 %v64_7, [out]"], random.Random(1)
    for each in trials:
        lines += trial(*each, chance)
        for values in ("0, 1", "1, 0"):
            lines += [f"selp.b32 %v32_7, {values}, %v1_7", "st.volatile.global.u32 [%v64_7], %v32_7"]
    is_zero = [line.endswith("], RZ") for line in sass(module(lines).encode()) if "STG" in line]
    assert len(is_zero) == 2 * len(trials)
    return [
        True if yes else False if no else None for yes, no in zip(is_zero[::2], is_zero[1::2], strict=True)
    ]


def test_ptxas_folds_constants_as_the_machine_computes():
    chance, trials = random.Random(1), []
    for name, kinds in spellings().items():
        for _ in range(SAMPLES):
            patterns = [chance.choice(edge_values(*kind)) for kind in kinds[1:]]
            is_undefined = re.match(r"(div|rem)\.[su]", name) and not patterns[1]
            trials += [(name, kinds, patterns)] * (not is_undefined)
    verdicts = folded(trials)
    assert [each for each, verdict in zip(trials, verdicts, strict=True) if verdict is False] == []
    assert verdicts.count(True) > len(trials) // 2

"""A loop with more breaks and continues than can nest."""

from spirv_modules import buffer, compiled, needs_glslang, read, run

from nirsat.engine.ir.program import PHI
from nirsat.engine.passes import table
from nirsat.engine.passes.floating import pinned
from nirsat.engine.passes.ssa import registers_to_ssa

pytestmark = needs_glslang


def loop_of(steps):
    body = "".join(
        f"if (x == data[1]) break; x += 1u; if (x == data[2]) continue; x += {k}u;\n" for k in range(steps)
    )
    text = f"""#version 450
        layout(binding = 0) buffer Data {{ uint data[]; }};
        void main() {{ uint x = 0u; for (uint i = 0u; i < data[0]; i++) {{ {body} }} data[0] = x; }}"""
    return read(compiled(text, "comp"))


def test_a_late_continue_and_a_late_break():
    """Step k of the first trip starts with k + (0 + 1 + ... + k - 1)."""
    at_continue = 90 + sum(range(90)) + 1
    at_break = at_continue + 50 + sum(range(50))
    assert (
        run(loop_of(100), buffer("u32", [3, at_break, at_continue], "storage", binding=0))[0][0] == at_break
    )


def test_the_phis_grow_in_proportion(monkeypatch):
    operands = []

    def counting(body, ops):
        replaced = registers_to_ssa(body, ops)
        operands.append(sum(len(instr.srcs) for instr in pinned(body) if instr.kind is PHI))
        return replaced

    monkeypatch.setattr(table, "registers_to_ssa", counting)
    loop_of(200), loop_of(400)
    small, large = operands
    assert large < 2.5 * small

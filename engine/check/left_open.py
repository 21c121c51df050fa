"""Finds where B computed a result that SPIR-V leaves undefined."""

from __future__ import annotations

from nirsat.engine.interpreter import Case, Interpreter
from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.tracing import Onlooker
from nirsat.engine.ir.program import Instr

_CAUSES = {
    "shifted": "a shift by the width or more",
    "divided": "a division by zero, or one that overflows",
    "converted": "a conversion of a float that does not fit",
    "picked": "a minimum or maximum with a NaN",
    "clamped": "a clamp whose bounds are crossed, or one with a NaN",
    "indexed": "an index past a vector's end",
    "multiplied": "a mul24 or mad24 of a number that does not fit 24 bits",
}


class _Marks(Onlooker):
    def __init__(self) -> None:
        super().__init__()
        self.opened: dict[Instr, None] = {}

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        def traced(is_open: int, *results: int) -> int:
            if is_open:
                self.opened[site.instr] = None
            return function(is_open, *results)

        return traced if site.op == "bcsel" and site.instr.op.startswith("spirv::") else function


def undefined_results(b: Interpreter, case: Case, steps: int) -> list[str]:
    """For a shrunk case, in which an `undefined` that is not 0 matters."""
    marks = _Marks()
    if case.undefined and any(instr.op.startswith("spirv::") for instr in b.program.instrs()):
        b.varied(tracer=marks).run(case, steps)
    return [
        f"on this input B has {_CAUSES[x.op.split('::')[1].split('_')[-1]]}, at {b.program.place(x)}; "
        "SPIR-V leaves that result undefined"
        for x in list(marks.opened)[:3]
    ]

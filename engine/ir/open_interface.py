"""Mesa's dumps omit an output's stream and blend index, and an image's set. This finds the texts that need them."""

from __future__ import annotations

import itertools
from collections import defaultdict

from nirsat.engine.ir.flags import IMAGE, SHADER_OUT, UNIFORM
from nirsat.engine.ir.interface import variables_in
from nirsat.engine.ir.program import Program, Variable
from nirsat.engine.ir.types import COUNTER, Opaque, flat_count, without_arrays
from nirsat.engine.support.errors import NirsatError


def require_stated_outputs(program: Program) -> None:
    if program.stage not in ("GEOMETRY", "FRAGMENT"):
        return
    outputs, used = variables_in(program, SHADER_OUT), {instr.var for instr in program.instrs()}
    accessed = [output for output in outputs if output in used]
    if accessed and _uses_other_streams(program) and not any(output.states_stream for output in outputs):
        raise NirsatError(
            "the shader emits to a stream other than 0, and the text does not say which stream this output "
            "belongs to; add (stream=N) after each",
            program.place(accessed[0]),
        )
    if program.stage == "FRAGMENT":
        _require_distinct_colours(
            program, [o for o in outputs if "fb_fetch_output" not in o.qualifiers], accessed
        )


def require_distinct_handles(program: Program) -> None:
    """Two that lowering would give one index must be stated to have one descriptor."""
    by_index = IMAGE | UNIFORM * (program.formats.get("texture") == "index")
    handles = [v for v in variables_in(program, by_index) if isinstance(without_arrays(v.type), Opaque)]
    if program.stage == "KERNEL" or len(handles) < 2:
        return
    used = {instr.var for instr in program.instrs()}
    kinds: dict[tuple[int, bool], list[Variable]] = defaultdict(list)
    for handle in sorted(handles, key=lambda handle: (handle.binding, flat_count(handle.type))):
        if handle in used and (inner := without_arrays(handle.type)) != COUNTER:
            kinds[handle.mode, inner in (Opaque("sampler"), Opaque("samplerShadow"))].append(handle)
    for a, b in itertools.chain.from_iterable(map(itertools.pairwise, kinds.values())):
        overlap = b.binding < a.binding + flat_count(a.type, unsized=1 << 32)
        if overlap and (a.descriptor is None or a.descriptor != b.descriptor):
            raise NirsatError(
                f"'{a.name}' and '{b.name}' would both get the index {b.binding}, and the text does not say that "
                "they are one. If they are, add the same (set=S, binding=B) after both. If not, raise the "
                "last number of (LOCATION, DRIVER_LOCATION, BINDING) for one, or lower the SPIR-V",
                program.place(b),
            )


def state_streams(program: Program) -> None:
    """For a program whose streams are known, so that its text will say them where they matter."""
    if program.stage == "GEOMETRY" and _uses_other_streams(program):
        outputs = variables_in(program, SHADER_OUT)
        for output in () if any(output.stream for output in outputs) else outputs:
            output.states_stream = True


def _uses_other_streams(program: Program) -> bool:
    return any(instr.number("stream_id") for instr in program.instrs())


def _require_distinct_colours(program: Program, outputs: list[Variable], accessed: list[Variable]) -> None:
    owners: dict[tuple[int | None, int, int], Variable] = {}
    for output in outputs:
        other = owners.setdefault((output.location, output.component, output.dual_src), output)
        if other is not output and output.location is not None and {other, output} & {*accessed}:
            raise NirsatError(
                f"the outputs '{other.name}' and '{output.name}' have one location, and the text does not "
                "say which is the second source of the blend; add (dual_src=1) after it",
                program.place(output),
            )

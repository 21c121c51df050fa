"""Whether B leaves a device more room in its float arithmetic. The interpreter takes none, so no result shows it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from nirsat.engine.check.pair import Pair
from nirsat.engine.interpreter import Case, Interpreter
from nirsat.engine.interpreter.alu import HORIZONTAL, Scalar
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.tracing import Onlooker
from nirsat.engine.ir import freedoms as free
from nirsat.engine.ir.ops import NARROWED, OpTable
from nirsat.engine.ir.program import Instr, Program

_NATIVE = "native"
_IN_WORDS = {
    free.LOW_PRECISION: "compute with fewer bits",
    _NATIVE: "approximate the result",
    free.CONTRACT: "fuse or split it",
    free.REASSOCIATE: "reassociate it",
    free.RECIPROCAL: "use a reciprocal",
    free.NO_NAN: "assume that there is no NaN",
    free.NO_INF: "assume that there is no infinity",
    free.NO_SIGNED_ZERO: "lose the sign of zero",
}
_ROUNDED = (
    "fadd",
    "fsub",
    "fmul",
    "ffma",
    "fdiv",
    "frcp",
    "fsqrt",
    "frsq",
    "fexp2",
    "flog2",
    "fsin",
    "fcos",
    "fpow",
)
_WITNESSES = 3  # different operands, so that no two instructions are paired by chance

_Step: TypeAlias = tuple[str, int, tuple[object, ...]]  # an operation, its width and its operands


class _Steps(Onlooker):
    """Which instructions took each step of rounded arithmetic."""

    def __init__(self) -> None:
        super().__init__()
        self.taken: defaultdict[_Step, dict[Instr, None]] = defaultdict(dict)

    def _noting(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        def traced(*operands: Any) -> Any:
            self.taken[site.op, site.bits, tuple(sorted(operands))][site.instr] = None
            return function(*operands)

        return traced

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        return self._noting(site, function) if site.op in _ROUNDED else function

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        return (
            self._noting(site, function) if site.op in HORIZONTAL and site.op.startswith("fdot") else function
        )


def _liberties(program: Program, ops: OpTable) -> dict[Instr, frozenset[str]]:
    computing = (x for x in program.instrs() if x.op in ops and ops[x.op].float_sources)
    return {
        x: free.freedoms(x, program).union(
            x.flags & {free.LOW_PRECISION}, [_NATIVE] * x.op.startswith("cl::native_")
        )
        for x in computing
    }


def _steps(interpreter: Interpreter, cases: list[tuple[Case, int]]) -> dict[_Step, dict[Instr, None]]:
    steps = _Steps()
    tracing = interpreter.varied(tracer=steps)
    for case, limit in cases:
        tracing.run(case, limit)
    return steps.taken


def wider_liberty(pair: Pair, cases: Iterable[tuple[Case, int]]) -> str | None:
    """An instruction of B's is paired with those of A's that compute on the same operands. Each case has its steps."""
    a, b = pair.a.program, pair.b.program
    in_a, in_b = (_liberties(program, pair.a.library.ops) for program in (a, b))
    for user in (
        x for x in b.instrs() if x.op not in NARROWED
    ):  # the reader may have merged a full twin into it
        in_b.update({x: in_b[x] - {free.LOW_PRECISION} for x in user.srcs if x in in_b})
    if all(of_b <= of_a for of_a in set(in_a.values()) for of_b in set(in_b.values())):
        return None
    cases = list(cases)
    by_a, by_b = _steps(pair.a, cases), _steps(pair.b, cases)
    taken = Counter(instr for instrs in by_b.values() for instr in instrs)
    gained: defaultdict[tuple[Instr, str], list[Instr]] = defaultdict(
        list
    )  # with A's instruction at each step
    for step, instrs in by_b.items():
        for name in _IN_WORDS if step in by_a else ():
            strict = next((x for x in by_a[step] if name not in in_a.get(x, _IN_WORDS)), None)
            if strict and all(name in in_b.get(x, ()) for x in instrs):
                for instr in instrs:
                    gained[instr, name].append(strict)
    for (instr, name), twins in gained.items():
        if len(twins) >= max(_WITNESSES, taken[instr] / 2):
            twin = Counter(twins).most_common(1)[0][0]
            allowed = f"for {instr.op} at {b.place(instr)}, B lets a device {_IN_WORDS[name]}"
            return f"{allowed}, and A does not at {a.place(twin)}"
    return None

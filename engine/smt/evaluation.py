"""The value of formulas at given inputs. No counterexample is reported before it has been replayed here."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from nirsat.engine.interpreter.alu import lanewise
from nirsat.engine.smt.formulas import Formula, below

OPERATIONS: dict[str, Callable[..., int]] = {
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "==": operator.eq,
    "<": operator.lt,
    "not": operator.not_,
    "all": lambda *conditions: all(conditions),
    "if": lambda condition, a, b: a if condition else b,
    "min": min,
    "max": max,
    "bit_length": int.bit_length,
}
_INFIX = {"/": "//", "all": "&"} | {op: op for op in ("*", "%", "&", "|", "^", "<<", ">>", "==", "<")}


class Model:
    """An unknown that is given no value is as near to 0 as it can be.

    A function keeps its first answer for each list of arguments, so `first` names the formulas that go first.
    """

    def __init__(self, given: Mapping[Formula, int], first: Iterable[Formula] = ()) -> None:
        self._given = given
        self._values: dict[Formula, int] = {}
        self._answers: dict[object, int] = {}
        self._evaluate(first)

    def __call__(self, formula: Formula) -> int:
        if formula not in self._values:
            self._evaluate(below(formula))
        return self._values[formula]

    def _evaluate(self, parts: Iterable[Formula]) -> None:
        values = self._values
        for part in parts:
            if part not in values:
                values[part] = int(self._step(part, [values[arg] for arg in part.args]))

    def _step(self, formula: Formula, args: list[int]) -> int:
        op, detail = formula.op, formula.detail
        if op == "const":
            return formula.low
        if op == "unknown":
            value = min(max(self._given.get(formula, 0), formula.low), formula.high)
            return self._answers.setdefault((detail, *args), value)
        if op == "sum":
            return int(detail.constant + sum(map(operator.mul, args, detail.factors)))
        if op == "wrap":
            return int(args[0] % (1 << detail))
        if op == "builtin":
            return lanewise(detail.name, detail.bits)(*args)
        return OPERATIONS[op](*args)


def compiled(unknowns: Sequence[Formula], *formulas: Formula) -> Callable[..., Any]:
    """A quick function of the unknowns' values, with a tuple for several formulas.

    Unlike a model, it lets a function give two answers.
    """
    scope: dict[str, object] = {}
    lines = []
    for part in below(*formulas):
        args = [f"n{arg.number}" for arg in part.args]
        if part.op == "const":
            scope[f"n{part.number}"] = part.low
        elif part.op == "sum":
            terms = (f"{factor:#x} * {arg}" for arg, factor in zip(args, part.detail.factors, strict=True))
            lines.append(f"n{part.number} = {part.detail.constant:#x} + {' + '.join(terms)}")
        elif part.op == "wrap":
            lines.append(f"n{part.number} = {args[0]} & {part.high:#x}")
        elif part.op in _INFIX:
            lines.append(f"n{part.number} = {f' {_INFIX[part.op]} '.join(args)}")
        elif part.op != "unknown":
            scope[f"f{part.number}"] = OPERATIONS.get(part.op) or lanewise(part.detail.name, part.detail.bits)
            lines.append(f"n{part.number} = f{part.number}({', '.join(args)})")
    parameters = ", ".join(f"n{unknown.number}" for unknown in unknowns)
    results = ", ".join(f"n{formula.number}" for formula in formulas)
    exec("\n ".join([f"def run({parameters}):", *lines, f"return {results}"]), scope)
    return cast(Callable[..., Any], scope["run"])

"""Small changes to a program, of the kinds that a compiler makes by mistake.

    for change in changes_of(program, ops)["bound"]:
        mutant = change.applied(program)

A mutant is well formed. It may do the same as its program, and only a proof can say that it does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from nirsat.engine.ir.closure import closure
from nirsat.engine.ir.flags import ACCESS, TEMP
from nirsat.engine.ir.ops import Effect, OpTable
from nirsat.engine.ir.program import Block, If, Instr, Kind, Program, blocks, constant, nodes
from nirsat.engine.passes.copying import copy_program
from nirsat.engine.passes.effects import effect_of, summary_of

KINDS = ("address", "comparison", "bound", "constant", "signedness", "select", "float", "flag", "barrier")

_Edit: TypeAlias = Callable[[Instr, Block], None]
_Found: TypeAlias = Iterator[tuple[str, str, _Edit]]  # the kind, the change in words, and how to make it

_NEGATED = {"ieq": "ine", "ult": "uge", "ilt": "ige", "feq": "fneu", "flt": "fge"}
_NEGATED |= {after: before for before, after in _NEGATED.items()}
_ORDERINGS = ("ult", "uge", "ilt", "ige", "flt", "fge")
_CLAMPS = {"umin": "umax", "imin": "imax", "fmin": "fmax"}
_CLAMPS |= {after: before for before, after in _CLAMPS.items()}
_SIGNED = {
    "ult": "ilt", "uge": "ige", "umin": "imin", "umax": "imax", "ushr": "ishr", "udiv": "idiv", "umod": "irem",
    "umul_high": "imul_high", "ubitfield_extract": "ibitfield_extract", "extract_u8": "extract_i8",
    "extract_u16": "extract_i16", "ufind_msb": "ifind_msb", "uadd_sat": "iadd_sat", "usub_sat": "isub_sat",
    **{f"u2{to}{bits}": f"i2{'i' if to == 'u' else to}{bits}" for to in "uf" for bits in (16, 32, 64)},
    **{f"f2u{bits}": f"f2i{bits}" for bits in (8, 16, 32, 64)},
}  # fmt: skip
_SIGNED |= {after: before for before, after in _SIGNED.items()}
_OTHER_FLOAT = {
    "fadd": "fsub", "fsub": "fadd", "fmul": "fdiv", "fdiv": "fmul", "ffloor": "ftrunc", "ftrunc": "ffloor",
    "fceil": "ffloor", "fround_even": "ffloor", "fsqrt": "frsq", "frsq": "frcp", "fsin": "fcos", "fcos": "fsin",
    "fneg": "mov", "fabs": "mov", "fsat": "mov", "ffract": "fsat", "fexp2": "flog2", "f2f16": "f2f16_rtz",
}  # fmt: skip
_OTHER_ADDRESS = {"iadd": "isub", "ishl": "ushr", "imul": "iadd", "amul": "iadd"}
_WEAKER_BARRIER = {
    "execution_scope": {"WORKGROUP": "SUBGROUP"},
    "memory_scope": {"DEVICE": "WORKGROUP", "QUEUE_FAMILY": "WORKGROUP", "WORKGROUP": "SUBGROUP"},
}


@dataclass(frozen=True)
class Change:
    kind: str
    words: str
    position: int  # of the instruction, in program order
    edit: _Edit
    weakens: bool = False  # the mutant only asks for less, so its program refines it

    def applied(self, program: Program) -> Program:
        mutant = copy_program(program)
        instr, block = _placed(mutant)[self.position]
        instr.indices = dict(instr.indices)
        self.edit(instr, block)
        return mutant


def _placed(program: Program) -> list[tuple[Instr, Block]]:
    return [(instr, block) for block in blocks(program.entry.body or []) for instr in block.instrs]


def changes_of(program: Program, ops: OpTable) -> dict[str, list[Change]]:
    """By kind. Only instructions that some effect or branch depends on are changed."""
    placed = _placed(program)
    conditions = [node.condition for node in nodes(program.entry.body or []) if isinstance(node, If)]
    effects = [instr for instr, _ in placed if effect_of(instr, ops) is Effect.WRITES]
    live = closure([*conditions, *effects], lambda instr: instr.srcs)
    places = (
        x.srcs[k] for x, _ in placed if x in live for touch in summary_of(x, ops).touches for k in touch.place
    )
    addresses = closure(
        places, lambda x: x.srcs if x.kind in (Kind.ALU, Kind.DEREF) and x.op != "bcsel" else ()
    )
    found = defaultdict(list)
    for position, (instr, _) in enumerate(placed):
        if instr not in live:
            continue
        own = (
            _of_arithmetic(instr, instr in addresses, ops)
            if instr.kind is Kind.ALU
            else _of_intrinsic(instr, ops)
        )
        for kind, words, edit in own:
            weakens = kind == "flag" and "loses" in words and "volatile" not in words
            found[kind].append(Change(kind, f"line {instr.line}: {words}", position, edit, weakens))
    return found


def _becomes(op: str, order: tuple[int, ...] | None = None) -> _Edit:
    def edit(instr: Instr, block: Block) -> None:
        instr.op, instr.srcs = op, [instr.srcs[k] for k in order] if order else instr.srcs

    return edit


def _before(instr: Instr, block: Block, new: Instr) -> Instr:
    new.line = instr.line
    block.instrs.insert(block.instrs.index(instr), new)
    return new


def _constant_of(value: Instr) -> list[int] | None:
    if value.op == "swizzle" and value.srcs[0].kind is Kind.CONST:
        return [value.srcs[0].values[lane] for lane in value.values]
    return list(value.values) if value.kind is Kind.CONST else None


def _moved(operand: int, step: int) -> _Edit:
    """One use of a constant changes, in its first lane. Its other uses stay."""

    def edit(instr: Instr, block: Block) -> None:
        old = instr.srcs[operand]
        first, *rest = _constant_of(old) or ()
        instr.srcs[operand] = _before(instr, block, constant(old.bits, first + step, *rest))

    return edit


def _unordered(instr: Instr, block: Block) -> None:
    opposite = Instr(Kind.ALU, _NEGATED[instr.op], instr.srcs, instr.bits, instr.components)
    instr.op, instr.srcs = "inot", [_before(instr, block, opposite)]


def _fused(instr: Instr, block: Block) -> None:
    product = next(source for source in instr.srcs if source.op == "fmul")
    instr.op, instr.srcs = "ffma", [*product.srcs, instr.srcs[instr.srcs[0] is product]]


def _unfused(instr: Instr, block: Block) -> None:
    product = _before(instr, block, Instr(Kind.ALU, "fmul", instr.srcs[:2], instr.bits, instr.components))
    instr.op, instr.srcs = "fadd", [product, instr.srcs[2]]


def _is_small(value: Instr) -> bool:
    """Whether it plainly lacks the sign bit, so that signedness cannot matter."""
    if (lanes := _constant_of(value)) is not None:
        return not any(lane >> value.bits - 1 for lane in lanes)
    if value.op in ("swizzle", "mov", "udiv", "i2i64"):
        return _is_small(value.srcs[0])
    if value.op in ("iand", "umin"):
        return any(map(_is_small, value.srcs))
    if value.op == "ushr":
        return all(lane % value.bits for lane in _constant_of(value.srcs[1]) or [0])
    is_widened = value.op.startswith(("u2u", "b2i")) and value.bits > value.srcs[0].bits
    return is_widened or value.op.startswith(
        ("load_local_invocation", "load_workgroup_size", "load_subgroup")
    )


def _of_arithmetic(instr: Instr, is_address: bool, ops: OpTable) -> _Found:
    op, bits = instr.op, instr.srcs[0].bits if instr.srcs else 0
    constants = [k for k, source in enumerate(instr.srcs) if _constant_of(source) and source.bits > 1]
    if op in _NEGATED:
        yield "comparison", f"{op} became {_NEGATED[op]}", _becomes(_NEGATED[op])
    if op in _ORDERINGS:
        yield "comparison", f"{op} treats equal operands the other way", _becomes(_NEGATED[op], (1, 0))
    if op in ("flt", "fge"):
        yield "comparison", f"{op} treats NaN the other way", _unordered
    if op in _NEGATED or op in _CLAMPS:
        yield from (
            ("bound", f"the bound of {op} moved by {s}", _moved(k, s)) for k in constants for s in (1, -1)
        )
    elif not is_address and op in ops and op != "mov":
        yield from (("constant", f"operand {k} of {op} grew by one bit", _moved(k, 1)) for k in constants)
    is_narrowing = op[1:3] in ("2u", "2i") and op[0] != "f" and instr.bits <= bits
    signed_operands = instr.srcs[:1] if op.endswith("shr") else instr.srcs
    is_moot = is_narrowing or (op[0] != "f" and "extract" not in op and all(map(_is_small, signed_operands)))
    if op in _SIGNED and not is_moot:
        yield "signedness", f"{op} became {_SIGNED[op]}", _becomes(_SIGNED[op])
    if op == "bcsel":
        yield "select", "the arms of bcsel changed places", _becomes(op, (0, 2, 1))
        yield from (("select", f"bcsel always gives operand {k}", _becomes("mov", (k,))) for k in (1, 2))
    if op in _CLAMPS:
        yield "select", f"{op} became {_CLAMPS[op]}", _becomes(_CLAMPS[op])
        yield from (("select", f"{op} always gives operand {k}", _becomes("mov", (k,))) for k in (0, 1))
    if op in _OTHER_FLOAT:
        yield "float", f"{op} became {_OTHER_FLOAT[op]}", _becomes(_OTHER_FLOAT[op])
    if op == "fadd" and any(source.op == "fmul" for source in instr.srcs):
        yield "float", "fmul and fadd were fused", _fused
    if op == "ffma":
        yield "float", "ffma rounds twice", _unfused
    if is_address and op in _OTHER_ADDRESS:
        yield "address", f"{op} became {_OTHER_ADDRESS[op]}", _becomes(_OTHER_ADDRESS[op])


def _states(**indices: int | str) -> _Edit:
    return lambda instr, block: instr.indices.update(indices)


def _of_intrinsic(instr: Instr, ops: OpTable) -> _Found:
    op = ops.get(instr.op) if instr.kind is Kind.INTRINSIC else None
    if op is None:
        return
    summary, access = op.summary, instr.number("access")
    for k in {k for touch in summary.touches for k in touch.place if op.operands[k].name != "index"}:
        if _constant_of(instr.srcs[k]) and op.operands[k].name in ("address", "offset", "arrayed", "image"):
            yield "address", f"operand {k} of {op.name} grew by 4", _moved(k, 4)
    is_update = any(touch.is_atomic for touch in summary.touches)
    if "access" in op.indices and summary.touches and summary.modes_in(instr) & ~TEMP and not is_update:
        for name in ("coherent", "volatile", "atomic", "non-uniform"):
            if access & ACCESS[name]:
                yield "flag", f"{op.name} loses {name}", _states(access=access & ~ACCESS[name])
        if summary.writes and not access & ACCESS["volatile"]:
            yield "flag", f"{op.name} gains volatile", _states(access=access | ACCESS["volatile"])
    for index in ("atomic_op", "reduction_op"):
        if other := _SIGNED.get(str(instr.indices.get(index))):
            yield "signedness", f"{op.name} became {other}", _states(**{index: other})
    if op.name == "barrier":
        yield from _of_barrier(instr)


def _of_barrier(instr: Instr) -> _Found:
    yield "barrier", "a barrier was dropped", lambda instr, block: block.instrs.remove(instr)
    for index, weaker in _WEAKER_BARRIER.items():
        if scope := weaker.get(str(instr.indices[index])):
            yield "barrier", f"{index} became {scope}", _states(**{index: scope})
    first, *others = str(instr.indices["mem_semantics"]).split("|")
    if others:
        yield "barrier", f"a barrier loses {first}", _states(mem_semantics="|".join(others))
    if modes := instr.number("mem_modes"):
        yield "barrier", "a barrier loses a memory", _states(mem_modes=modes & modes - 1)

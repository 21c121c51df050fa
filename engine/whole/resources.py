"""Images, textures and samplers. Each is a number, and what an operation gives is some function of its operands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from nirsat.engine.cases.samplers import Sampler
from nirsat.engine.interpreter.images import action_of
from nirsat.engine.ir import flags
from nirsat.engine.ir.flags import WATCHED
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import Effect, Op
from nirsat.engine.ir.program import Index, Instr, Variable
from nirsat.engine.ir.textures import IMPLICIT, RESOURCES
from nirsat.engine.ir.types import Opaque, Struct, Type, count_of, length_of
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, wrap
from nirsat.engine.smt.logic import every, less
from nirsat.engine.whole.coverage import NON_UNIFORM, UNCHANGING
from nirsat.engine.whole.events import ask, happen
from nirsat.engine.whole.memory import Space
from nirsat.engine.whole.run import Run
from nirsat.engine.whole.values import Lanes, Value, any_value

_KEPT_FLAGS = WATCHED | UNCHANGING | NON_UNIFORM


@dataclass(frozen=True, eq=False)
class Resource:
    variable: Variable | None
    type: Type
    first: Formula
    flat_index: Formula = FALSE
    is_sound: Formula = TRUE


def of_variable(run: Run, variable: Variable) -> Resource:
    first = lift(variable.binding if variable.sampler is None else Sampler.inline(variable.sampler).number)
    if variable.sampler is None and run.program.stage == "KERNEL" and variable.type == Opaque("sampler"):
        first = unknown(f"sampler {variable.location}", 0, mask(32))
    return Resource(variable, variable.type, first)


def field(resource: Resource, parent: Struct, position: int) -> Resource:
    before = sum(count_of(each.type) for each in parent.fields[:position])
    return replace(resource, type=parent.fields[position].type, flat_index=resource.flat_index + before)


def element(resource: Resource, type_: Type, index: Formula, bits: int) -> Resource:
    is_sound = every(resource.is_sound, less(index, length_of(resource.type) or 1 << bits - 1))
    flat_index = wrap(resource.flat_index + index * count_of(type_), 32)
    return replace(resource, type=type_, flat_index=flat_index, is_sound=is_sound)


def number_of(run: Run, resource: Resource) -> Formula:
    run.require(resource.is_sound, "index out of bounds")
    return wrap(resource.first + resource.flat_index, 32)


def _texels(run: Run, dimension: Index | None) -> Lanes:
    """A buffer's texels may also be written as plain memory."""
    memories = [flags.IMAGE, *[flags.GLOBAL] * (dimension == "Buf")]
    return tuple(run.memory[Space(memory)].token for memory in memories)


def image(
    run: Run, op: Op, operands: Sequence[Lanes], indices: Mapping[str, Index], declared: Variable | None
) -> Formula:
    """Gives its mark. An image's variable has flags and a format that hold for every access to it."""
    stated = dict(indices)
    stated["access"] = (int(stated["access"]) | (declared.access if declared else 0)) & _KEPT_FLAGS
    if declared and stated["format"] == "none":
        stated["format"] = declared.format
    (number, *rest), *others = operands
    numbers = [
        wrap(number + int(stated.pop("range_base", 0)), 64),
        *rest,
        *(x for lanes in others for x in lanes),
    ]
    name = f"image {action_of(op.name)} {sorted(stated.items())} {[len(lanes) for lanes in operands]}"
    if op.effect is Effect.WRITES or (op.effect is Effect.READS and int(stated["access"]) & WATCHED):
        return happen(run, name, numbers, shares_memory=True)
    may_change = op.effect is Effect.READS and not int(stated["access"]) & UNCHANGING
    return ask(run, name, [*numbers, *_texels(run, stated["image_dim"]) * may_change])


def texture(run: Run, instr: Instr, operands: Sequence[Lanes]) -> Value:
    """The texture and the sampler are the same, whether a deref, a handle or an index names them."""
    given = dict(zip(instr.names, operands, strict=True))
    for resource in RESOURCES:
        direct = given.pop(f"{resource}_deref", None) or given.pop(f"{resource}_handle", None)
        first, *rest = direct or (lift(instr.number(resource)),)
        given[resource] = (first + given.pop(f"{resource}_offset", (FALSE,))[0], *rest)
    widths = {name: source.bits for name, source in instr.named.items() if name in given}
    options = sorted(item for item in instr.indices.items() if item[0] not in RESOURCES)
    name = f"{instr.op} {options} {[(key, widths.get(key), len(given[key])) for key in sorted(given)]}"
    numbers = [number for key in sorted(given) for number in given[key]]
    numbers += _texels(run, instr.indices.get("sampler_dim"))
    is_convergent = instr.op in IMPLICIT and run.program.stage != "KERNEL"
    mark = happen(run, name, numbers, shares_memory=False) if is_convergent else ask(run, name, numbers)
    return any_value("texel", instr.bits, instr.components, mark)

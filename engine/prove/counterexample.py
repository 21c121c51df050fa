"""Puts a model into the words of the rule."""

from __future__ import annotations

import re
from collections.abc import Iterable

from nirsat.engine.egraph.schema import decode
from nirsat.engine.ir import flags
from nirsat.engine.ir.floats import decoder
from nirsat.engine.prove.case import IDENTITIES, NAMES, Case, FormatOf, Obligation, Vector, vector_of
from nirsat.engine.prove.execution import World
from nirsat.engine.smt.evaluation import Model
from nirsat.engine.smt.formulas import Formula, below, lift, unknowns_in

_SHRINKING_STEPS = 30_000  # formulas evaluated
_SHOWN_LANES = 6
_DIGITS = {16: 5, 32: 9, 64: 17}  # that tell any two floats of a width apart
_OF_AN_IDENTITY = re.compile(r"\b(type|var|element|member|t|v)\b")
_OF_MODES = re.compile(r"^(memory of|may_reach|points_to)|(modes|memory|memories)$")
_ABOUT_FLAGS = re.compile(r"access (flags|of) ")
_NUMBERED = re.compile(r"\.\d+\b")


def shrunk(model: Model, holds: Formula) -> Model:
    """A model of the same formula whose numbers have fewer bits set."""
    parts = list(below(holds))
    values = {part: model(part) for part in parts if part.op == "unknown"}
    work = _SHRINKING_STEPS // len(parts)

    def accept(unknowns: Iterable[Formula], keep: int) -> None:
        nonlocal model, values, work
        smaller = {unknown: values[unknown] & keep for unknown in unknowns if values[unknown] & ~keep}
        if smaller and work > 0 and all(u.low <= value <= u.high for u, value in smaller.items()):
            work -= 1
            if (candidate := Model(values | smaller, parts))(holds):
                model, values = candidate, {unknown: candidate(unknown) for unknown in values}

    for size in (64, 16, 4, 1):
        for position in reversed(range(0, 64, size)):
            for unknowns in (list(values), *([unknown] for unknown in values)):
                accept([u for u in unknowns if u.low < NAMES[0]], ~((1 << size) - 1 << position))
    return model


def inputs(world: World, failed: Obligation, model: Model) -> dict[str, str]:
    """The pattern's values, and whatever else the broken obligation depends on."""
    case = world.case
    found = {label: _text(label, shown, model) for label, shown in case.shown.items()}
    if failed.sides and "width" not in found:
        stored = next((v for v in case.shown.values() if isinstance(v, Vector)), None)
        found = ({"width": str(model(stored.bits))} if stored else {}) | found
    for subject, answer in case.choices.items():
        if isinstance(subject, FormatOf) and answer != "none":
            found[f"format of {flags.mode_names(subject.modes)}"] = str(answer)
        elif isinstance(subject, Formula) and _is_shown(subject):
            found.setdefault(_label(subject, model), _number(_label(subject, model), int(answer)))
    for unknown in filter(_is_shown, below(failed.condition, *_findings(case, failed))):
        label = _label(unknown, model)
        found.setdefault(label, _text("access" if label in case.flags else label, unknown, model))
    return _plain((found | _other_lanes(world, model)).items())


def _other_lanes(world: World, model: Model) -> dict[str, str]:
    if not world.has_subgroup:
        return {}
    group = world.subgroup
    active = [lane for lane in range(model(group.size)) if model(group.is_active(lift(lane)))]
    found = {
        "load_subgroup_size()": str(model(group.size)),
        "load_subgroup_invocation()": str(model(group.own)),
    }
    found["active lanes"] = "{" + ", ".join(map(str, active)) + "}"
    values = {label: shown for label, shown in world.case.shown.items() if isinstance(shown, Vector)}
    for lane in [lane for lane in active if lane != model(group.own)][:_SHOWN_LANES]:
        for label, value in values.items():
            theirs = vector_of(value.bits, *(group.at(value[k], lane) for k in range(model(value.count))))
            found[f"{label} in lane {lane}"] = _text(label, theirs, model)
    return found


def _findings(case: Case, failed: Obligation) -> list[Formula]:
    """What the guards read of the same values, such as `highest(a)`."""
    involved = set(unknowns_in(failed.condition))
    related = (a for a in case.assumptions if not involved.isdisjoint(below(a)))
    return [part for part in unknowns_in(*related) if not part.args and "(" in part.detail.name]


def sides(failed: Obligation, model: Model) -> dict[str, str]:
    hint = "access" if _ABOUT_FLAGS.search(failed.failure) else ""
    return {title: _text(f"{title} {hint}".strip(), v, model) for title, v in failed.sides if v is not None}


def floats(case: Case, failed: Obligation, model: Model) -> dict[str, str]:
    """The inputs and sides that are floats, as numbers."""
    values = {name: case.shown.get(name) for name in sorted(case.floats)}
    if any(isinstance(side, Vector) and side.is_float for _, side in failed.sides):
        values |= dict(failed.sides)
    ambiguous = case.shown.keys() & dict(failed.sides)
    return {
        name: ", ".join(_float(model(value[k]), bits) for k in range(model(value.count)))
        for name, value in values.items()
        if name not in ambiguous and isinstance(value, Vector) and (bits := model(value.bits)) in _DIGITS
    }


def _float(pattern: int, bits: int) -> str:
    return repr(float(f"{decoder(bits)(pattern):.{_DIGITS[bits]}g}"))


def _plain(items: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Takes the numbers off the names that expansion made up, where they are not needed."""
    plain: dict[str, str] = {}
    for label, text in items:
        short = _NUMBERED.sub("", label)
        plain[label if short in plain else short] = text
    return plain


def _is_shown(formula: Formula) -> bool:
    if formula.op != "unknown" or formula.detail.name.startswith("?") or " in lane {" in formula.detail.name:
        return False
    is_identity = (formula.low, formula.high) == IDENTITIES and _OF_AN_IDENTITY.search(formula.detail.name)
    return not is_identity  # the number that stands for a type or variable would tell a reader nothing


def _label(formula: Formula, model: Model) -> str:
    is_subject = formula.detail.name.startswith("{0}.")
    args = [
        _label(arg, model) if is_subject and k == 0 and arg.op == "unknown" else _number("", model(arg))
        for k, arg in enumerate(formula.args)
    ]
    return str(formula.detail.name.format(*args))


def _text(label: str, shown: Formula | Vector, model: Model) -> str:
    if isinstance(shown, Formula):
        is_unnamed = (
            shown.high == NAMES[1] and model(shown) >= NAMES[0] and isinstance(decode(model(shown)), int)
        )
        return "some other name" if is_unnamed else _number(label, model(shown))
    lanes = [_number("", model(shown[k])) for k in range(model(shown.count))]
    return f"{lanes[0] if len(lanes) == 1 else '(' + ', '.join(lanes) + ')'} ({model(shown.bits)}-bit)"


def _number(label: str, value: int) -> str:
    if NAMES[0] <= value <= NAMES[1] and isinstance(name := decode(value), str):
        return f'"{name}"'
    word = _NUMBERED.sub("", label)
    if _OF_MODES.search(word):
        return flags.short_mode_names(value) or "none"
    if word.endswith("access") and value >= 0:
        return flags.flag_names(value, flags.ACCESS) or ("none" if value == 0 else hex(value))
    return str(value) if abs(value) < 256 else hex(value)

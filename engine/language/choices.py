"""Answers to a rule's questions that hold for no program in particular: every case that can occur."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from nirsat.engine.ir import flags
from nirsat.engine.ir.formats import IMAGE_FORMATS
from nirsat.engine.ir.ops import COUNTS, WIDTHS
from nirsat.engine.language import vocabulary
from nirsat.engine.language.declarations import Declarations, Rule
from nirsat.engine.language.declare_formats import FORMAT_KINDS
from nirsat.engine.language.syntax import literal, walk
from nirsat.engine.language.terms import Query, Static

# Array lengths have no end, so a rule that unrolls over one is examined for these.
SAMPLED_LENGTHS = (0, 1, 2, 3, 4)

# The generic modes are adjacent bits, so this counts through every set of them.
GENERIC_SETS = tuple(modes for modes in range(flags.SHADER_TEMP, flags.GENERIC + 1, flags.SHADER_TEMP))
_SINGLE = (
    "uniform",
    "shader_in",
    "shader_out",
    "image",
    "ubo",
    "push_const",
    "ssbo",
    "constant",
    "task_payload",
    *flags.RAY_MODES,
)
MODE_SETS = (*(flags.MODES[name] for name in _SINGLE), *GENERIC_SETS)

_SAMPLES: dict[str, tuple[int | str, ...]] = {
    "deref.modes": MODE_SETS,
    "stage": vocabulary.STAGES,
    "images": IMAGE_FORMATS,
    "type.components": (0, *COUNTS),
    "type.bits": (0, *WIDTHS),
}


def attribute_names(declarations: Declarations) -> dict[str, Collection[str]]:
    """The attributes that give a name while a rule is expanded, and the names that each can give."""
    return {
        "kind": [*FORMAT_KINDS, "none"],
        "name": [*declarations.formats, "none"],
        "stage": vocabulary.STAGES,
        "images": IMAGE_FORMATS,
    }


def lengths_named_in(rule: Rule) -> frozenset[int]:
    """Each number in the rule and the next one, as lengths at which its guards may change their minds."""
    numbers = (int(literal(node)) for node in walk(rule.node) if node.kind == "number")
    return frozenset(n + more for n in numbers if n < vocabulary.MAX_UNROLLED for more in (0, 1))


def is_generic(modes: int) -> bool:
    """Whether the set spans more than one memory."""
    return sum(bool(modes & memory) for memory in (flags.TEMP, flags.SHARED, flags.GLOBAL)) > 1


@dataclass(frozen=True)
class EveryCase:
    """A `Chooser`. Of a numeric parameter it tries the default."""

    declarations: Declarations
    more_lengths: frozenset[int] = field(default=frozenset(), kw_only=True)

    def __call__(self, subject: Static, choices: tuple[int, ...] | None) -> Iterable[int | str] | None:
        if choices is not None or not isinstance(subject, Query):
            return choices
        if subject.name == "format":
            assert isinstance(subject.args[0], int)
            return self.formats(subject.args[0])
        if subject.name == "param":
            parameter = self.declarations.parameters[str(subject.args[0])]
            return parameter.options or (parameter.default,)
        if subject.name == "type.length":
            return sorted({*SAMPLED_LENGTHS, *self.more_lengths})
        return _SAMPLES.get(subject.name)

    def formats(self, modes: int) -> list[str]:
        if not modes & flags.ADDRESSED:
            return ["none"]
        formats = self.declarations.formats.values()
        names = [f.name for f in formats if not is_generic(modes) or f.is_numeric]
        return [*names, "none"] if modes == flags.UNIFORM else names

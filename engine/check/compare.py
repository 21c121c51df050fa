"""Where one run's visible effects fail to refine another's.

Between two events, only the bytes that changed count, so a plain store may be split, merged or widened.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate, zip_longest
from typing import NamedTuple, cast

from nirsat.engine.check.wording import Byte, bytes_of, event_in_words, operand_in_words, place_in_words
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.effects import Effect, End, Event, Ordered, Origin
from nirsat.engine.interpreter.machine import MEMORY_NAMES
from nirsat.engine.ir.flags import ACCESS, ATOMIC, SHARED, VOLATILE, flag_names
from nirsat.engine.ir.floats import QUIET_NAN, decoder
from nirsat.engine.ir.integers import mask

_BLIND_TO_MEMORY = ("rq_", "print_")  # a store may cross these events


class Difference(NamedTuple):
    text: str
    byte: Byte | None = None  # if it lies in a value, and not in what happens
    ends: tuple[Effect | None, Effect | None] = (None, None)  # A's and B's effects by which it has come about
    operand: tuple[int, int] | None = None  # if it lies in an event's operand: the positions of both
    contents: tuple[Mapping[Byte, int], Mapping[Byte, int]] = (
        {},
        {},
    )  # what A and B have in and round `byte`
    version: int = 0  # of `byte`: between how many events A has written it by now
    is_of_flags: bool = False  # whether it lies in the manner of an access, which no value shows

    @property
    def value(self) -> object:
        """Stands for the byte, the operand or the flag that differs. None if what happens differs."""
        if self.is_of_flags:
            return self.text
        return (self.byte, self.version) if self.byte else self.operand

    @property
    def bits(self) -> int:
        """Those of `byte` that differ. All, if there is none or one side lacks it."""
        left, right = (side.get(self.byte) if self.byte else None for side in self.contents)
        return 0xFF if left is None or right is None else left ^ right


@dataclass(slots=True)
class _Stretch:
    """The effects from one event that can see memory to the next."""

    before: dict[Byte, int] = field(default_factory=dict)
    after: dict[Byte, int] = field(default_factory=dict)
    ordered: list[Ordered] = field(default_factory=list)
    end: Event | End | None = None


def _stretches(effects: list[Effect]) -> Iterator[_Stretch]:
    stretch = _Stretch()
    for effect in effects:
        if isinstance(effect, Event) and effect.name.startswith(_BLIND_TO_MEMORY):
            yield _Stretch(end=effect)
        elif isinstance(effect, Event | End):
            stretch.end = effect
            yield stretch
            stretch = _Stretch()
        elif isinstance(effect, Ordered):
            stretch.ordered.append(effect)
        else:
            for offset, (old, new) in enumerate(zip(effect.old, effect.new, strict=True), effect.offset):
                byte = Byte(effect.object, offset)
                stretch.before.setdefault(byte, old)
                stretch.after[byte] = new


def differences(
    a: Outcome, b: Outcome, keeps_payloads: bool = False, stage: str = ""
) -> Iterator[Difference]:
    """All that B does differently, up to where the two part ways. A ran to its end.

    `keeps_payloads`: no float operation of A passes a NaN's bits on, so any but the computed NaN is plain data.
    """
    if b.stop:
        yield Difference(f"A {'is defined' if b.stop.reason == 'undefined' else 'ends'}, but for B: {b.stop}")
    if b.stop or a.effects == b.effects:
        return
    stretches = zip_longest(_stretches(a.effects), _stretches(b.effects), fillvalue=_Stretch())
    versions = Counter[Byte | None]()
    for number, (left, right) in enumerate(stretches):
        versions.update(left.after.keys())
        ends = left.end, right.end
        if left.end != right.end and not _states_visibility(*ends):
            text = f"A reaches {event_in_words(left.end)} where B reaches {event_in_words(right.end)}"
            if not (operands := _other_operands(*ends)):
                yield Difference(text, None, ends)
                return
            for position in operands:
                yield Difference(operand_in_words(*ends, position) or text, None, ends, (number, position))
        for found in (
            _other_bytes(left, right, keeps_payloads, stage),
            _other_order(left.ordered, right.ordered),
        ):
            for each in found:
                text = f"{each.text} (before {event_in_words(left.end)})"
                yield each._replace(
                    text=text, ends=each.ends if each.ends[0] else ends, version=versions[each.byte]
                )


def _states_visibility(a: Event | End | None, b: Event | End | None) -> bool:
    """Whether B has A's barrier as Vulkan's memory model spells it. There, the older device is a queue family."""
    if not (isinstance(a, Event) and isinstance(b, Event) and a.name == b.name == "barrier"):
        return False
    left, right = (dict(cast(Iterable[tuple[str, object]], each.details)) for each in (a, b))
    orders = str(left.get("mem_semantics")).split("|")
    spelt = [*orders, *["AVAILABLE"] * ("REL" in orders), *["VISIBLE"] * ("ACQ" in orders)]
    left["mem_semantics"] = "|".join(dict.fromkeys(spelt))
    is_older = "AVAILABLE" not in orders and "VISIBLE" not in orders and left.get("memory_scope") == "DEVICE"
    return right == left or (is_older and right == left | {"memory_scope": "QUEUE_FAMILY"})


def _other_operands(a: Event | End | None, b: Event | End | None) -> list[int]:
    """Where two events of one kind differ. A's operand may be undefined, so the runs need not part here."""
    if not (isinstance(a, Event) and isinstance(b, Event) and a.name == b.name):
        return []
    return [k for k, (x, y) in enumerate(zip_longest(a.details, b.details)) if x != y]


def difference(a: Outcome, b: Outcome, stage: str = "") -> str | None:
    """The first, in words."""
    return next((each.text for each in differences(a, b, stage=stage)), None)


def unshared_inventions(a: Outcome, b: Outcome) -> str:
    """The names of the operations, other than textures, for which only one of the runs invented some result."""
    shared = {each.call for each in a.invented} & {each.call for each in b.invented}
    own = (x for x in a.invented + b.invented if x.origin in (Origin.UNKNOWN, Origin.UNMODELLED))
    return ", ".join(sorted({each.name for each in own if each.call not in shared}))


def by_invocation(outcome: Outcome) -> Outcome:
    """With each invocation's effects together, as if none had ever had to wait."""
    turns = sorted(outcome.spans)
    return replace(
        outcome, effects=[effect for _, start, end in turns for effect in outcome.effects[start:end]]
    )


def outside_shared_memory(outcome: Outcome) -> Outcome:
    name = MEMORY_NAMES[SHARED]
    inside = {k for k, e in enumerate(outcome.effects) if not isinstance(e, Event | End) and e.object == name}
    return replace(
        without_effects(outcome, inside), accesses=[x for x in outcome.accesses if x.object != name]
    )


def without_effects(outcome: Outcome, positions: set[int]) -> Outcome:
    kept_before = [0, *accumulate(k not in positions for k in range(len(outcome.effects)))]
    effects = [effect for k, effect in enumerate(outcome.effects) if k not in positions]
    return replace(outcome, effects=effects, turns=[(who, kept_before[k]) for who, k in outcome.turns])


def _other_bytes(a: _Stretch, b: _Stretch, keeps_payloads: bool, stage: str) -> Iterator[Difference]:
    before = a.before | b.before
    left, right = before | a.after, before | b.after
    for byte in before:
        if left[byte] != right[byte] and not are_nans(a.after, b.after, byte, keeps_payloads):
            word = byte.scalar(4)
            place = place_in_words(word[0], stage)
            text = f"at {place}, A {_wrote(a.after, word)} and B {_wrote(b.after, word)}"
            yield Difference(text, byte, contents=(left, right))


def scalar_in(contents: Mapping[Byte, int], byte: Byte, bits: int) -> int | None:
    """The aligned one that the byte is part of, if all of it is there."""
    whole = byte.scalar(bits // 8)
    is_there = all(part in contents for part in whole)
    return int.from_bytes(bytes(contents[part] for part in whole), "little") if is_there else None


def are_nans(a: dict[Byte, int], b: dict[Byte, int], byte: Byte, keeps_payloads: bool = False) -> bool:
    """Memory has no types, so one of the two must be the NaN that arithmetic gives, with either sign."""
    for bits, quiet in QUIET_NAN.items():
        both = [x for side in (a, b) if (x := scalar_in(side, byte, bits)) is not None]
        if len(both) == 2:
            is_computed = any(x & mask(bits - 1) == quiet for x in both[: 2 - keeps_payloads])
            if is_computed and all(math.isnan(decoder(bits)(x)) for x in both):
                return True
    return False


def _wrote(written: dict[Byte, int], word: list[Byte]) -> str:
    digits = "".join(f"{written[byte]:02x}" if byte in written else ".." for byte in word[::-1])
    return f"writes 0x{digits}" if digits.strip(".") else "writes nothing"


def _other_order(a: list[Ordered], b: list[Ordered]) -> Iterator[Difference]:
    """B has each of A's atomic and volatile scalars, whole and in order, and no other that anyone could notice."""
    position, own = 0, {byte for access in a for byte in bytes_of(access)}
    for wanted in [*a, None]:
        while position < len(b) and not (wanted and _parts(wanted, b, position)):
            if _is_noticeable(extra := b[position], own):
                missing = f"A has {_in_words(wanted)}" if wanted else "A has no further one"
                yield Difference(f"B has {_in_words(extra)} where {missing}")
                return
            position += 1
        if wanted is None:
            return
        if not (parts := _parts(wanted, b, position)):
            yield Difference(f"{_in_words(wanted)} in A is missing from B, or is split or out of order")
            return
        position += len(parts)
        yield from _other_data(wanted, parts)


def _parts(wanted: Ordered, b: list[Ordered], position: int) -> list[Ordered]:
    """The accesses from this one on that do what one of A's does. Usually there is one."""
    parts: list[Ordered] = []
    reached, end = wanted.offset, wanted.offset + wanted.size
    for part in b[position : position + wanted.size]:
        is_alike = part.action == wanted.action and not wanted.flags & ~part.flags
        # An update is one step whatever it stands for, and an atomic access is as strong as a volatile one.
        is_stronger = part.flags & ATOMIC and part.action in (wanted.action, "update")
        # Where there are only words, a narrower scalar is accessed through the one that holds it.
        may_be_wider = part.flags & ATOMIC or wanted.size < 4
        is_inside = wanted.offset <= part.offset and part.offset + part.size <= end
        if not ((is_alike or is_stronger) and part.object == wanted.object and (is_inside or may_be_wider)):
            break
        if not part.offset <= reached < part.offset + part.size or part.size < min(wanted.grain, wanted.size):
            break
        parts.append(part)
        if (reached := part.offset + part.size) >= end:
            return parts
    return []


def _is_noticeable(extra: Ordered, own: set[Byte]) -> bool:
    """An atomic may do the work of a plain access, or read before it updates."""
    if extra.flags & VOLATILE:
        return True
    return extra.action == "store" and not own.isdisjoint(bytes_of(extra))


def _other_data(wanted: Ordered, parts: list[Ordered]) -> Iterator[Difference]:
    """Others may see each value, even one that is then overwritten."""
    left = dict(zip(bytes_of(wanted), wanted.data, strict=False))
    right = {byte: x for part in parts for byte, x in zip(bytes_of(part), part.data, strict=False)}
    for byte, value in left.items():
        if right.get(byte) != value and not are_nans(left, right, byte):
            scalar = list(left)
            text = f"in {_in_words(wanted)}, A {_wrote(left, scalar)} and B {_wrote(right, scalar)}"
            yield Difference(text, byte, (wanted, parts[-1]), contents=(left, right))


def _in_words(access: Ordered) -> str:
    kind = flag_names(access.flags, ACCESS).replace("|", " ")
    place = place_in_words(Byte(access.object, access.offset))
    return f"the {kind} {access.action} of {access.size} bytes at {place}"

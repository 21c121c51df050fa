"""Finds what in a run depends on certain results, through values, addresses, memory and branches.

It errs to one side: what it calls independent would be the same whatever those results were.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, TypeAlias

from nirsat.engine.interpreter.alu import Scalar
from nirsat.engine.interpreter.effects import Effect, Invention, Write
from nirsat.engine.interpreter.machine import Site
from nirsat.engine.interpreter.memory import Object, Transfer
from nirsat.engine.interpreter.stage_io import PLAIN_PLACES
from nirsat.engine.interpreter.tracing import COPIES, PLAIN_LOADS, PLAIN_STORES, Tracer, stored_lanes
from nirsat.engine.ir.flags import MODES
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.program import Block, Instr
from nirsat.engine.ir.types import scalar_size

ORDER = 1 << len(MODES)  # as a mode: which events and ordered accesses happen, and who takes part in them
EVERYTHING = 2 * ORDER - 1


class Source(NamedTuple):
    name: str
    instr: Instr | None = None
    detail: Hashable = None  # for a subclass


Sources: TypeAlias = frozenset[Source]
NONE: Sources = frozenset()


class _Marked(int):
    sources: Sources


class _Note(NamedTuple):
    """What a byte's value depends on."""

    time: int
    sources: Sources


_UNWRITTEN = _Note(0, NONE)


def sources_of(value: object) -> Sources:
    if type(value) is _Marked:
        return value.sources
    return NONE.union(*map(sources_of, value)) if type(value) in (tuple, list) else NONE  # type: ignore[call-overload]


def marked(value: Any, sources: Sources) -> Any:
    """The value, or the numbers in it, made to depend on these too."""
    if not sources:
        return value
    if isinstance(value, int):
        result = _Marked(value)
        result.sources = sources | sources_of(value)
        return result
    return type(value)(marked(part, sources) for part in value) if type(value) in (tuple, list) else value


class Dependence(Tracer):
    """It follows the inventions that `counts` accepts."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Callable[[Invention], bool] = lambda invention: True
        self.unset = 0  # the memories whose first content is followed too
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.opened = NONE  # what the last branch depended on
        self._operands = NONE  # of the last call
        self._control: defaultdict[int, dict[object, Sources]] = defaultdict(dict)  # by invocation and end
        self._invocations: dict[int, object] = {}  # kept, so that no other gets their identity
        self._time = 0
        self._doubts: dict[tuple[int, Source], int] = {}  # by modes: when they last may have been written
        self._doubt_times: dict[tuple[int, Source], dict[int, int]] = defaultdict(dict)
        self._history: defaultdict[tuple[str, int], list[_Note]] = defaultdict(list)
        self._times: list[int] = []  # of the effects
        self._time_by_effect: dict[int, int] = {}  # the same by their identity, made after the run
        self._undo: list[Transfer] | None = None
        self._effects_before = self._accesses_before = 0
        self.doubt(self.unset, frozenset([Source("unset memory")] if self.unset else ()))

    # What a run has shown

    def of_byte(self, of: Object, offset: int) -> Sources:
        """Of what it holds now."""
        note: _Note = self.shadow(of).get(offset, _UNWRITTEN)
        time, sources = note
        if not (of.writable and self._doubts):
            return sources
        later = (source for (modes, source), when in self._doubts.items() if when > time and modes & of.mode)
        return sources.union(later)

    def of_element(self, of: Object, offset: int, size: int) -> Sources:
        """As a case's argument shows it, which may be through slots that lie in another memory."""
        self.transfers.clear()
        of.read(offset, size)
        return NONE.union(
            *(self.of_byte(x.object, x.offset + k) for x in self.transfers for k in range(x.size))
        )

    def of_byte_at(self, name: str, offset: int, end: Effect | None) -> Sources:
        """Of what a byte held when an effect happened, or at the last."""
        now, mode = self._time_of(end), self.machine.modes.get(name, EVERYTHING)
        time, sources = max((x for x in self._history[name, offset] if x.time <= now), default=_UNWRITTEN)
        return sources | self._doubts_between(time, now, mode)

    def of_order(self, end: Effect | None) -> Sources:
        """Of the events and ordered accesses up to an effect."""
        return self._doubts_between(0, self._time_of(end), ORDER)

    def of_company(self) -> Sources:
        """Of who takes part in a subgroup operation now."""
        return frozenset(source for modes, source in self._doubts if modes & ORDER)

    def of_stop(self) -> Sources:
        """Of the run's being undefined or endless."""
        return self._operands | self.control

    def _doubts_between(self, start: int, end: int, mode: int) -> Sources:
        return frozenset(
            source
            for (modes, source), times in self._doubt_times.items()
            if modes & mode and any(start < time <= end for time in times.values())
        )

    def _time_of(self, effect: Effect | None) -> int:
        self._tick()
        if len(self._time_by_effect) < len(self._times):
            self._time_by_effect = dict(zip(map(id, self.machine.effects), self._times, strict=True))
        return self._time_by_effect.get(id(effect), self._time)

    def _tick(self) -> int:
        self._times += [self._time] * (len(self.machine.effects) - len(self._times))
        self._time += 1
        return self._time

    # Values and memory

    def arithmetic(self, site: Site, function: Scalar) -> Scalar:
        absorbing = {"iand": 0, "imul": 0, "ior": mask(site.bits)}.get(site.op)

        def traced(*lanes: int) -> int:
            result = int(function(*lanes))
            if site.op == "bcsel":
                lanes = lanes[0], lanes[1 if lanes[0] else 2]
            elif any(lane == absorbing and type(lane) is not _Marked for lane in lanes):
                return result
            return marked(result, sources_of(lanes))  # type: ignore[no-any-return]

        return traced

    def around(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        def traced(*arguments: Any) -> Any:
            machine, value = self.machine, PLAIN_STORES.get(site.op)
            invented, effects = len(machine.invented), len(machine.effects)
            # A stored value matters only to its own bytes. A lone argument is a pointer on its way to the store.
            others = [x for k, x in enumerate(arguments) if k != value or len(arguments) == 1]
            self._operands = given = sources_of(others)
            self.transfers.clear()
            self._tick()
            result = function(*arguments)
            self._operands = NONE
            if not all(isinstance(effect, Write) for effect in machine.effects[effects:]):
                self.doubt(ORDER, given)
            made = {Source(x.name, x.instr) for x in machine.invented[invented:] if self.counts(x)}
            given |= made
            if site.op in ("load_deref", "load_interpolated_input", "interp_deref_at_centroid"):
                given = frozenset(source for source in given if source.name not in PLAIN_PLACES)
            if made and not site.bits:  # it is there for an effect that nothing here knows
                self.doubt(EVERYTHING, frozenset(made))
            return self._moved(site, arguments, result, given) if self.transfers else marked(result, given)

        return traced

    def collective(self, site: Site, function: Callable[..., Any]) -> Callable[..., Any]:
        def traced(active: dict[int, Any], lane: int) -> Any:
            return marked(function(active, lane), sources_of(list(active.values())) | self.of_company())

        return traced

    def _moved(self, site: Site, arguments: tuple[Any, ...], result: Any, given: Sources) -> Any:
        """Passes dependences between a call's values and the bytes that it touched."""
        transfers = list(self.transfers)
        written = sum(transfer.size for transfer in transfers if transfer.old is not None)
        read: list[Sources] = []
        stored: list[Sources] = []  # for the bytes still to be written
        if site.op in PLAIN_STORES:
            lanes, (bits, _) = stored_lanes(site, arguments), site.width(PLAIN_STORES[site.op])
            stored = [sources_of(lane) for lane in lanes for _ in range(scalar_size(bits))]
            if len(stored) != written:
                stored = [NONE.union(*stored)] * written
        for transfer in transfers:
            offsets = range(transfer.offset, transfer.offset + transfer.size)
            if transfer.old is None:
                read = (read if site.op not in COPIES else []) + [
                    self.of_byte(transfer.object, k) for k in offsets
                ]
                continue
            if site.op not in PLAIN_STORES:
                is_copy = site.op in COPIES and len(read) == transfer.size
                stored = read if is_copy else [NONE.union(*read)] * transfer.size
            self._write(transfer, (sources | given for sources in stored))
            stored = stored[transfer.size :]
            self.doubt(transfer.object.mode, given if site.op in PLAIN_STORES or site.op in COPIES else NONE)
        if written and site.op not in PLAIN_STORES and site.op not in COPIES:
            place = sources_of(arguments[0] if site.op.startswith("deref_") else arguments[:-1])
            self.doubt(transfers[-1].object.mode, place)
        unit = scalar_size(site.bits)
        if site.op in PLAIN_LOADS and len(read) == unit * site.components:
            return tuple(
                marked(x, given.union(*read[k * unit : (k + 1) * unit])) for k, x in enumerate(result)
            )
        return marked(result, given.union(*read))

    def _write(self, transfer: Transfer, sources: Iterable[Sources]) -> None:
        shadow, control, time = self.shadow(transfer.object), self.control, self._time
        if self._undo is not None:
            self._undo.append(transfer)
        for offset, own in zip(
            range(transfer.offset, transfer.offset + transfer.size), sources, strict=False
        ):
            kept = NONE if self._undo is None else self.of_byte(transfer.object, offset)
            shadow[offset] = note = _Note(time, own | control | kept)
            if not transfer.object.private:
                self._history[transfer.object.name, offset].append(note)

    def doubt(self, modes: int, sources: Sources) -> None:
        """With other results, any byte of these memories might have been written just now."""
        for source in sources:
            self._doubts[modes, source] = self._time + 1
            self._doubt_times[modes, source][len(self.machine.effects)] = self._time

    # Branches

    @property
    def control(self) -> Sources:
        """What it depends on that the running invocation is where it is."""
        return NONE.union(*self._control[id(self.machine.invocation)].values())

    def branch(self, site: Site | Block) -> Callable[[int], int]:
        def note(condition: int) -> int:
            self.opened = sources_of(condition)
            return condition

        return note

    def enter(self, end: object, modes: int) -> None:
        """The last branch decides what runs until `leave(end)`, and whether these memories are written."""
        invocation = self._invocations[id(self.machine.invocation)] = self.machine.invocation
        control = self._control[id(invocation)]
        control[end] = control.get(end, NONE) | self.opened
        self._tick()
        self.doubt(modes, self.opened)

    def leave(self, end: object) -> None:
        self._control[id(self.machine.invocation)].pop(end, None)

    def merged(self, values: tuple[Any, ...]) -> Any:
        """For values that a path has chosen."""
        return marked(values, self.control)

    def rehearse(self) -> None:
        """Until `forget`, a store only marks its bytes: it is one that the last branch may or may not lead to."""
        self._tick()
        self._undo, self._effects_before = [], len(self.machine.effects)
        self._accesses_before = len(self.machine.accesses)

    def forget(self) -> None:
        for transfer in reversed(self._undo or ()):
            transfer.object.write(transfer.offset, transfer.old or b"")
        del self.machine.effects[self._effects_before :], self._times[self._effects_before :]
        del self.machine.accesses[self._accesses_before :]
        self._undo = None

"""Ray tracing. Nothing is traced: a ray is an event, and what comes back from it is invented.

Two programs whose events agree so far have traced the same rays with the same payloads. So a result may depend on
how many came before, and is still a function of all their inputs. It must not depend on the payload itself, of which
a part is often undefined.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import product

from nirsat.engine.interpreter.addressed import Addressed
from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.callees import store_as_callees
from nirsat.engine.interpreter.effects import Origin
from nirsat.engine.interpreter.invented import Invented, digest, one_nan
from nirsat.engine.interpreter.machine import Machine, Query, Site, memory_of
from nirsat.engine.interpreter.memory import Object, Reader, Undefined
from nirsat.engine.interpreter.pointers import Codecs
from nirsat.engine.interpreter.system import system_value
from nirsat.engine.ir.derefs import chain_of, displacement, type_of
from nirsat.engine.ir.flags import CALL_DATA
from nirsat.engine.ir.floats import decoder
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Instr, Program
from nirsat.engine.ir.rays import SHADER_CALLS
from nirsat.engine.ir.types import length_of, scalar_size

_MOST_CANDIDATES = 8  # that a query offers, so that its loop ends
_WORD = 4
_PIECE = 8  # bytes of a payload that are invented together: the widest scalar
# The operand of rq_initialize that a query gives back.
_KEPT = {"flags": "flags", "tmin": "t_min", "world_ray_origin": "start", "world_ray_direction": "direction"}
_USED_BITS = {"cull_mask": 0xFF, "table_offset": 0xF, "table_stride": 0xF, "miss_index": 0xFFFF}
_SYSTEM_VALUES = ("load_ray_", "load_cull_mask", "load_shader_record_ptr")


class Rays:
    def __init__(self, machine: Machine, program: Program, codecs: Codecs) -> None:
        self.machine, self.program, self.codecs = machine, program, codecs

    def operation(self, site: Site, op: Op) -> Callable[..., Lanes] | None:
        if not op.place.source.shipped:
            return None
        if _has_payload(site):
            return self._call(site, op)
        if site.op == "report_ray_intersection":
            return self._report(site, op)
        if site.op.startswith("rq_"):
            return self._on_query(site, op)
        if site.op.startswith(_SYSTEM_VALUES):
            return self._system_value(site, op)
        return None

    def _answer(
        self, site: Site, is_float: bool = False, parts: dict[int, Reader] | None = None
    ) -> Callable[..., Lanes]:
        """Takes what, besides the invocation, the result is a function of."""
        machine, invented = self.machine, Invented(self.machine, site, is_float, Origin.SCENE, parts=parts)
        what = site.op, site.indices.get("ray_query_value"), site.number("committed"), site.number("column")
        return lambda *when: invented.result(
            digest(what, machine.group, machine.invocation.index, when, machine.seed or 0)
        )

    def _system_value(self, site: Site, op: Op) -> Callable[[], Lanes]:
        machine, answer = self.machine, self._answer(site, op.gives_float)
        if site.op == "load_ray_t_max" and self.program.stage == "INTERSECTION":
            return lambda: answer(machine.invocation.shader_calls)
        return answer if "column" in op.indices else system_value(machine, site, answer)

    def _report(self, site: Site, op: Op) -> Callable[..., Lanes]:
        machine, answer = self.machine, self._answer(site)

        def report(*operands: Lanes) -> Lanes:
            machine.event(site.op, *_named(site, op, operands).items())
            machine.invocation.shader_calls += 1
            store_as_callees(machine)
            return answer(machine.invocation.shader_calls)

        return report

    def sending(self, site: Site) -> Callable[[Lanes], None] | None:
        """What precedes a call: its payload is copied to where it is compared, as any memory is."""
        if not _has_payload(site):
            return None
        machine, locate, size = self.machine, self._locator(site), site.number("range")

        def send(pointer: Lanes) -> None:
            found, start = locate(pointer)
            # Each call has an object of its own, since a byte that is undefined once is never compared.
            sent = Object(f"the payload of call {machine.invocation.shader_calls + 1}", CALL_DATA, size)
            sent.transfers, machine.modes[sent.name] = machine.transfers, sent.mode
            machine.write(sent, 0, bytes(found.read(start, size)))

        return send

    def _call(self, site: Site, op: Op) -> Callable[..., Lanes]:
        machine, locate, size = self.machine, self._locator(site), site.number("range")
        piece, parts = (
            replace(site, bits=8 * _WORD, components=_PIECE // _WORD),
            defaultdict[int, dict[int, Reader]](dict),
        )
        for at, reader in self._readers.get(site.instr.srcs[-1].var, {}).items():
            parts[at - at % _PIECE][at % _PIECE] = reader
        answers = {at: self._answer(piece, parts=inside) for at, inside in parts.items()}
        other = self._answer(piece)

        def call(*operands: Lanes) -> Lanes:
            machine.event(site.op, *_named(site, op, operands[:-1]).items(), ("payload_bytes", size))
            machine.invocation.shader_calls += 1
            store_as_callees(machine)
            number = machine.invocation.shader_calls
            back = (word for at in range(0, size, _PIECE) for word in answers.get(at, other)(number, at))
            machine.write(
                *locate(operands[-1]), b"".join(word.to_bytes(_WORD, "little") for word in back)[:size]
            )
            return ()

        return call

    def _locator(self, site: Site) -> Callable[[Lanes], tuple[Object, int]]:
        payloads = Addressed(
            self.machine, site.number("memory"), None, self.codecs, aligned=True, strict=True
        )
        decode, size = payloads.decode(), site.number("range")
        whole = payloads.locator(size, 1)

        def locate(pointer: Lanes) -> tuple[Object, int]:
            self.machine.spend(size // _WORD)
            if not (place := whole(decode(pointer))):
                raise Undefined("the payload lies outside its memory")
            return self.machine.find(place, size)

        return locate

    @cached_property
    def _readers(self) -> dict[object, dict[int, Reader]]:
        """A load of each scalar of each payload, so that `check` can make up a value that suits its use."""
        found: dict[object, dict[int, Reader]] = {}
        payloads = {x.srcs[-1].var for x in self.program.instrs() if x.op in SHADER_CALLS}
        for load in (x for x in self.program.instrs() if x.op == "load_deref"):
            variable, unit = chain_of(load.srcs[0])[0].var, scalar_size(load.bits)
            if variable and variable in payloads:
                for start, lane in product(_offsets(load.srcs[0]), range(load.components)):
                    found.setdefault(variable, {}).setdefault(start + unit * lane, Reader(load, unit, lane))
        return found

    def _on_query(self, site: Site, op: Op) -> Callable[..., Lanes]:
        """An event names a query by when it was initialised, since another program has it at another address."""
        machine, answer = self.machine, self._answer(site)
        kept = _KEPT.get(str(site.indices.get("ray_query_value")))

        def on_query(*operands: Lanes) -> Lanes:
            invocation, given = machine.invocation, _named(site, op, operands)
            address = given.pop("query")
            if site.op == "rq_initialize":
                invocation.shader_calls += 1
                invocation.queries[address] = Query(invocation.shader_calls, given)
            if not (query := invocation.queries.get(address)):
                raise Undefined("the ray query has not been initialised")
            if site.op == "rq_load":
                is_kept = kept and len(query.ray[kept]) == site.components
                return (*query.ray[kept],) if kept and is_kept else answer(query.number, query.steps)
            machine.event(site.op, ("query", query.number), *given.items())
            query.steps += 1
            query.candidates += site.op == "rq_proceed"
            if site.op != "rq_proceed":
                return ()
            return answer(query.number, query.steps) if query.candidates <= _MOST_CANDIDATES else (0,)

        return on_query


def _offsets(deref: Instr) -> list[int]:
    """In its variable, for every value of its indices."""
    found = [0]
    for step in chain_of(deref)[1:]:
        fixed, stride = displacement(step)
        count = length_of(type_of(step.srcs[0])) if stride else 1
        found = [at + fixed + k * stride for at in found for k in range(count)]
    return found


class _Floats(tuple[int, ...]):
    """Bits that a report shows as numbers."""

    bits: int

    def __repr__(self) -> str:
        numbers = ", ".join(f"{decoder(self.bits)(lane):.9g}" for lane in self)
        return f"({numbers})" if self[1:] else numbers


def _floats(lanes: Lanes, bits: int) -> Lanes:
    made = _Floats(one_nan(lanes, bits))
    made.bits = bits
    return made


def _named(site: Site, op: Op, operands: tuple[Lanes, ...]) -> dict[str, Lanes]:
    given = {
        declared.name: _floats(lanes, site.width(k)[0]) if declared.shape.is_float else lanes
        for k, (declared, lanes) in enumerate(zip(op.operands, operands, strict=False))
    }
    return given | {name: (given[name][0] & used,) for name, used in _USED_BITS.items() if name in given}


def _has_payload(site: Site) -> bool:
    """A dump whose payload is an address already does not say how long it is."""
    return site.op in SHADER_CALLS and bool(site.number("range") and memory_of(site.number("memory")))

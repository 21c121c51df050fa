"""Access flags that no value shows: B must ask for what A asks for, and promise nothing false."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from nirsat.engine.check.compare import Difference
from nirsat.engine.check.wording import Byte, bytes_of, place_in_words
from nirsat.engine.interpreter import Outcome
from nirsat.engine.interpreter.effects import Access
from nirsat.engine.interpreter.machine import MEMORY_NAMES
from nirsat.engine.interpreter.subgroups import COLLECTIVES
from nirsat.engine.ir import scopes, textures
from nirsat.engine.ir.flags import ACCESS, IMAGE, SHARED, TASK_PAYLOAD, VOLATILE, flag_names
from nirsat.engine.ir.program import Instr, Program

_COHERENT, _ATOMIC, _NON_UNIFORM = ACCESS["coherent"], ACCESS["atomic"], ACCESS["non-uniform"]
_DEMANDS = _COHERENT | VOLATILE | _ATOMIC
_UNCHANGING = ACCESS["reorderable"]
_OF_A_WORKGROUP = MEMORY_NAMES[SHARED], MEMORY_NAMES[TASK_PAYLOAD]


def has_flags(program: Program) -> bool:
    """Whether its accesses say anything that `broken_promises` would look at."""
    flags = (
        instr.number(index) for instr in program.instrs() for index in ("access", "src_access", "dst_access")
    )
    return (
        any(each & (_DEMANDS | _NON_UNIFORM | _UNCHANGING) for each in flags)
        or any(variable.mode == IMAGE for variable in program.variables)
        or any(name in instr.indices for instr in program.instrs() for name in textures.NON_UNIFORM)
        or any(scopes.reach(instr) < scopes.DEVICE for instr in program.instrs() if instr.flags)
    )


def may_pick_by_turns(a: Program, b: Program) -> bool:
    """Whether B could be looping over the different descriptors of a subgroup, so that each is uniform."""
    in_a, in_b = (sum(instr.op in COLLECTIVES for instr in program.instrs()) for program in (a, b))
    return in_b > in_a


def broken_promises(a: Outcome, b: Outcome, stage: str, by_turns: bool) -> Iterator[Difference]:
    if a.accesses or b.accesses:
        yield from _weaker(a.accesses, b.accesses)
        yield from _narrower(a.accesses, b.accesses, stage)
        yield from _changing(b.accesses)
        yield from _other_formats(a.accesses, b.accesses)
        yield from () if by_turns else _uniform(a, b.accesses)


def _verb(access: Access) -> str:
    return "writes" if access.is_store else "reads"


def _weaker(a: list[Access], b: list[Access]) -> Iterator[Difference]:
    """Where all of A's loads or stores of a byte are coherent, volatile or atomic, B has no plain one."""
    objects = {access.object for access in a if access.manner.flags & _DEMANDS}
    plain = [access for access in b if access.object in objects and not access.manner.flags & _DEMANDS]
    demanded: dict[tuple[bool, Byte], int] = {}
    for access in (access for access in a if plain and access.object in objects):
        for byte in bytes_of(access):
            if demanded.get((access.is_store, byte)) != 0:
                demanded[access.is_store, byte] = access.manner.flags & _DEMANDS
    for access in plain:
        # A load that is wider than A's may take bytes along that it then drops.
        known = [demanded[key] for byte in bytes_of(access) if (key := (access.is_store, byte)) in demanded]
        if known and all(known):
            place = place_in_words(Byte(access.object, access.offset))
            yield Difference(f"A {_verb(access)} {place} as {flag_names(known[0], ACCESS)}, and B does not")


def _atomics(accesses: list[Access]) -> dict[tuple[object, Byte], list[Instr]]:
    """By invocation and place, in order."""
    found: defaultdict[tuple[object, Byte], list[Instr]] = defaultdict(list)
    for access in accesses:
        if access.manner.flags & _ATOMIC:
            found[access.invocation, Byte(access.object, access.offset)].append(access.manner.instr)
    return found


def _narrower(a: list[Access], b: list[Access], stage: str) -> Iterator[Difference]:
    """B's accesses are atomic among as many invocations as A's, or among all that share the memory."""
    in_a = _atomics(a)
    for key, instrs in _atomics(b).items():
        _, byte = key
        widest = scopes.WORKGROUP if byte.object in _OF_A_WORKGROUP else scopes.DEVICE
        demands = [min(widest, scopes.demanded_reach(instr, stage)) for instr in in_a.get(key, ())]
        if len(demands) != len(instrs):  # they cannot be paired
            demands = [min(demands, default=0)] * len(instrs)
        for demand, reach in zip(demands, map(scopes.reach, instrs), strict=True):
            if reach < demand:
                yield Difference(
                    f"A's atomic access to {place_in_words(byte)} has the scope {scopes.SCOPES[demand]}, "
                    f"and B's only {scopes.SCOPES[reach]}"
                )


def false_promises(accesses: list[Access]) -> list[Byte]:
    """The bytes that are read as `reorderable`, and yet written."""
    promised = [x for x in accesses if x.manner.flags & _UNCHANGING and not x.is_store]
    objects = {access.object for access in promised}
    written = {byte for x in accesses if x.is_store and x.object in objects for byte in bytes_of(x)}
    return [byte for x in promised if written for byte in bytes_of(x) if byte in written]


def _changing(b: list[Access]) -> Iterator[Difference]:
    if broken := false_promises(b):
        place = place_in_words(broken[0])
        yield Difference(
            f"B reads {place} as reorderable, which promises that it never changes, but it is written"
        )


def _other_formats(a: list[Access], b: list[Access]) -> Iterator[Difference]:
    stated = {(x.object, x.manner.format) for x in a if x.manner.format != "none"}
    formats = dict(sorted(stated))
    for x in b:
        if x.manner.format != "none" and x.object in formats and (x.object, x.manner.format) not in stated:
            yield Difference(
                f"A takes {x.object} to have the format {formats[x.object]}, and B {x.manner.format}"
            )


def _uniform(a: Outcome, b: list[Access]) -> Iterator[Difference]:
    """Where one of A's non-uniform accesses reaches different objects, B's must be marked too."""
    reached: defaultdict[tuple[Instr, object, str], dict[int, str]] = defaultdict(dict)
    unmarked = {access.object for access in a.accesses if not access.manner.flags & _NON_UNIFORM}
    for access in a.accesses:
        if access.manner.flags & _NON_UNIFORM:
            (group, invocation), kind = access.invocation, access.object.partition(" ")[0]
            reached[access.manner.instr, group, kind].setdefault(invocation, access.object)
    varying = {name for first in reached.values() if len({*first.values()}) > 1 for name in first.values()}
    for access in b:
        if (
            access.object in varying
            and access.object not in unmarked
            and not access.manner.flags & _NON_UNIFORM
        ):
            yield Difference(
                f"only some invocations reach {access.object}, and B does not mark it as non-uniform"
            )

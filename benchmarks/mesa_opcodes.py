"""Compares the meaning of each ALU opcode with Mesa's constant folder, built from the source tree TREE.

Exits with 1 if a difference has no reason in folder_differences.py, or if an opcode of no vendor has no meaning.
"""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from random import Random

import click
from folder_differences import Sample, reason_for
from mesa_folder import MesaFolder, Opcode, Type

from nirsat.engine.interpreter.constants import folder_of
from nirsat.engine.ir.floats import encoder
from nirsat.engine.ir.hard_numbers import edgy_float, edgy_integer
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.ops import Op, widths_of
from nirsat.engine.language.library import shipped_library

OF_A_VENDOR = re.compile(r".*_(agx|amd|dxil|ir3|mdg|nv|pan|pco|v3d|vc4)")
SAME, OPEN, UNEXPLAINED = "the same", "undefined in both", "UNEXPLAINED"


def number(type_: Type, bits: int, random: Random, earlier: list[int]) -> int:
    roll = random.random()
    if type_.base == "bool":
        return mask(bits) * (roll < 0.5)
    if type_.base == "float" and roll < 0.4:  # of a size at which rounding shows
        size = random.gauss(0, 1) * 2.0 ** random.randint(-20, 20) if roll < 0.2 else random.uniform(-2, 2)
        return encoder(bits)(size)
    if type_.base == "float":
        return edgy_float(bits, random, earlier)
    if roll < 0.15:  # a count or a position
        return random.randrange(random.choice((4, 34, 66))) & mask(bits)
    if roll < 0.3:  # packed
        return int.from_bytes(bytes(random.choices((0, 0, 1, 0x7F, 0x80, 0x80, 0xFF), k=8))) & mask(bits)
    return random.getrandbits(bits) if roll < 0.5 else edgy_integer(bits, random, earlier)


def takes(op: Op, sizes: list[int]) -> bool:
    declared = [operand.shape.bits for operand in op.operands]
    return all(
        size in widths_of(bits) if isinstance(bits, str) else size == bits
        for size, bits in zip(sizes, declared, strict=True)
    )


def samples(mesa: MesaFolder, op: Op, opcode: Opcode, count: int) -> Iterator[Sample]:
    """At each width that both sides have."""
    for width in opcode.widths:
        types = (opcode.result, *opcode.operands)
        result, *operands = shapes = tuple((type_.bits or width, type_.components or 1) for type_ in types)
        if not takes(op, [bits for bits, _ in operands]):
            continue
        ours, random = folder_of(shipped_library(), op.name, shapes, ()), Random(f"{op.name} {width}")
        assert ours, f"{op.name} cannot be folded at {shapes}"
        for _ in range(count):
            given, earlier = [], defaultdict[int, list[int]](list)
            for type_, (bits, lanes) in zip(opcode.operands, operands, strict=True):
                for _ in range(lanes):
                    earlier[bits].append(number(type_, bits, random, earlier[bits]))
                given.append(tuple(earlier[bits][-lanes:]))
            if op.commutative and random.random() < 0.1:
                given[1] = given[0]
            theirs = mesa.fold(op.name, width, given)
            yield Sample(
                op, width, result[0], given, ours(*given) or None, None if None in theirs else tuple(theirs)
            )


def outcome(sample: Sample) -> str:
    if sample.ours is None and sample.theirs is None:
        return OPEN
    return SAME if sample.mesa_gives(sample.ours) else reason_for(sample) or UNEXPLAINED


@click.command(help=__doc__)
@click.argument("tree", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--inputs", default=500, help="For each opcode and width.")
@click.option("--only", default="*", help="A glob for the opcodes.")
def main(tree: Path, inputs: int, only: str) -> None:
    mesa, ops = MesaFolder(tree), shipped_library().ops
    names = [name for name in mesa.opcodes if fnmatchcase(name, only)]
    missing = [name for name in names if name not in ops]
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for name in (name for name in names if name in ops):
        for sample in samples(mesa, ops[name], mesa.opcodes[name], inputs):
            found[kind := outcome(sample)][name] += 1
            if kind == UNEXPLAINED and found[kind][name] == 1:
                click.echo(sample)
    for kind, counts in found.items():
        where = f"{len(counts)} opcodes" if kind == SAME else " ".join(counts)
        click.echo(f"{counts.total():9,} {kind}: {where}")
    click.echo(
        f"{len(names) - len(missing)} of {len(names)} opcodes have a meaning. Without: {' '.join(missing)}"
    )
    sys.exit(UNEXPLAINED in found or not all(map(OF_A_VENDOR.fullmatch, missing)))


if __name__ == "__main__":
    main()

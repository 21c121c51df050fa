"""Recognises a floating program that has been seen before."""

from __future__ import annotations

import functools
import hashlib

from nirsat.engine.ir.program import Block, If, Program, blocks, nodes
from nirsat.engine.ir.types import Type
from nirsat.engine.passes.floating import everything


@functools.lru_cache(4096)
def _spelt(type_: Type) -> bytes:
    return hashlib.sha256(repr(type_).encode()).digest()[:12]


def fingerprint(program: Program) -> bytes:
    """Equal for two versions of one program if they differ only in source lines and notes."""
    parts: list[object] = []
    for body in program.bodies():
        number = {instr: k for k, instr in enumerate(everything(body))}
        position = {block: k for k, block in enumerate(blocks(body))}
        for node in nodes(body):
            if isinstance(node, Block):
                parts.append(len(node.instrs))
            elif isinstance(node, If):
                parts.append((number[node.condition], len(node.then), len(node.otherwise), node.hint))
            else:
                parts.append((len(node.body), len(node.continuing), node.hint))
        for i in number:
            parts += i.op, i.bits, i.components, i.values or i.names, [number[src] for src in i.srcs]
            if i.indices or i.flags:
                parts += sorted(i.indices.items()), sorted(i.flags)
            if i.type:
                parts += _spelt(i.type), i.var and i.var.name
            if i.preds:
                parts.append([position[block] for block in i.preds])
    return hashlib.sha256(repr(parts).encode()).digest()

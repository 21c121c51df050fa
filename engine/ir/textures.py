"""How a texture instruction names its texture and its sampler. rules/ops/textures.rules has the operations."""

from __future__ import annotations

from nirsat.engine.ir.program import Instr, Kind

RESOURCES = ("texture", "sampler")
NON_UNIFORM = ("texture_non_uniform", "sampler_non_uniform", "offset_non_uniform")


def name_indices(instr: Instr) -> None:
    """Where rules made a deref into an index, states that as NIR does."""
    sources, indices = instr.named, dict(instr.indices)
    for resource in RESOURCES:
        if (index := sources.get(f"{resource}_deref")) and index.kind is not Kind.DEREF:
            del sources[f"{resource}_deref"]
            indices[resource] = index.values[0] if index.kind is Kind.CONST else 0
            sources |= {} if index.kind is Kind.CONST else {f"{resource}_offset": index}
    if tuple(sources) != instr.names:
        instr.names, instr.srcs = tuple(sources), list(sources.values())
        instr.indices = {
            resource: indices[resource] for resource in RESOURCES if resource in indices
        } | indices

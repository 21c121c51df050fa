"""Random choices of a stage, and of address formats that fit it."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random
from types import MappingProxyType

from nirsat.engine.ir.formats import IMAGE_FORMATS, default_formats
from nirsat.engine.support.errors import NirsatError

STAGES = ("COMPUTE", "KERNEL", "VERTEX", "FRAGMENT", "TESS_CTRL", "TESS_EVAL", "GEOMETRY", "MESH", "TASK")

_BUFFERS = (
    "32bit_index_offset", "32bit_index_offset_pack64", "vec2_index_32bit_offset", "64bit_global",
    "32bit_global", "2x32bit_global", "64bit_global_32bit_offset", "64bit_bounded_global",
)  # fmt: skip
_OFFSETS = ("32bit_offset", "32bit_offset_as_64bit")
_SHADER_CHOICES = {
    "ubo": _BUFFERS,
    "ssbo": _BUFFERS,
    "global": ("64bit_global", "2x32bit_global", "62bit_generic", "32bit_global"),
    "shared": _OFFSETS,
    "task_payload": _OFFSETS,
    "temp": (*_OFFSETS, "32bit_global", "64bit_global"),
    "push_const": ("32bit_offset",),
    "image": IMAGE_FORMATS,
}


def _kernel_models() -> list[dict[str, str]]:
    models: list[dict[str, str]] = []
    for bits in (64, 32):
        separate, generic = (default_formats("KERNEL", bits, has_generic) for has_generic in (False, True))
        flat = separate | dict.fromkeys(("shared", "temp"), separate["global"])
        for model in (separate, generic, generic, flat):
            models += model, model | {"constant": model["uniform"]}
    return models


def _fitting_models(given: Mapping[str, str]) -> list[dict[str, str]]:
    modes = given.keys() & {"global", "shared", "temp", "constant", "uniform"}
    return [model for model in _kernel_models() if all(model[mode] == given[mode] for mode in modes)]


def _fits(stage: str, given: Mapping[str, str]) -> bool:
    if stage == "KERNEL":
        return bool(_fitting_models(given))
    return all(given[mode] in names for mode, names in _SHADER_CHOICES.items() if mode in given)


def _misfit(which: str, given: Mapping[str, str]) -> NirsatError:
    return NirsatError(f"no {which} is generated under {','.join(map('='.join, given.items()))}")


def draw_stage(random: Random, given: Mapping[str, str]) -> str:
    """Kernels come more often, because they alone have generic pointers."""
    stages = [stage for stage in (*STAGES, "KERNEL", "KERNEL", "KERNEL", "COMPUTE") if _fits(stage, given)]
    if not stages:
        raise _misfit("program", given)
    return random.choice(stages)


def draw_formats(
    random: Random, stage: str, given: Mapping[str, str] = MappingProxyType({})
) -> dict[str, str]:
    if not _fits(stage, given):
        raise _misfit(f"{stage} program", given)
    if stage == "KERNEL":
        return {**random.choice(_fitting_models(given)), **given}
    drawn = {mode: random.choice(names) for mode, names in _SHADER_CHOICES.items()}
    return {**default_formats(stage, 32, has_generic=False), **drawn, **given}

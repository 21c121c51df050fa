"""Indices that older dumps do not print, because a variable or its type implies them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from nirsat.engine.ir.flags import SHADER_IN, SHADER_OUT
from nirsat.engine.ir.ops import Op
from nirsat.engine.ir.program import Index, Variable
from nirsat.engine.ir.types import Array, Opaque, image_dim, slots_of


def image_indices(image: Opaque) -> dict[str, Index]:
    """What an access leaves to its image's type, as all did until 2021."""
    texel, arrayed = image.texel, "true" if image.is_array else "false"
    return {"image_dim": image_dim(image), "image_array": arrayed, "dest_type": texel, "src_type": texel}


def slot_indices(op: Op, stated: Mapping[str, Index], variables: Iterable[Variable]) -> dict[str, Index]:
    """Until 2020 an input or output had only its base, which is its variable's driver location."""
    mode = SHADER_OUT if "output" in op.name else SHADER_IN
    for variable in variables:
        if (variable.mode, variable.driver_location) == (
            mode,
            stated["base"],
        ) and variable.location is not None:
            type_ = variable.type
            if isinstance(type_, Array) and op.arrayed_source is not None:
                type_ = type_.element
            return {"location": variable.location, "slots": slots_of(type_)}
    return {"location": int(stated["base"]) & 0xFFFFFFFF}  # keeps distinct slots distinct

"""Random well-formed programs. Each choice takes its simplest option at 0, so that Hypothesis can shrink."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random

from nirsat.engine.generate.formats import STAGES, draw_formats, draw_stage
from nirsat.engine.generate.goals import Unfit
from nirsat.engine.generate.matching import Matching
from nirsat.engine.generate.statements import draw_program
from nirsat.engine.generate.table import intrinsics_of
from nirsat.engine.language.library import shipped_library
from nirsat.engine.read.text import print_nir
from nirsat.engine.target.description import load_target

__all__ = ["STAGES", "draw_formats", "draw_intrinsic", "draw_text"]


def draw_text(random: Random, stage: str | None, formats: Mapping[str, str], is_wide: bool = False) -> str:
    """A program as NIR text. The stage and the formats that are not given are drawn."""
    library = shipped_library()
    stage = stage or draw_stage(random, formats)
    program = draw_program(random, stage, draw_formats(random, stage, formats), library, is_wide)
    return print_nir(program, library.ops)


def draw_intrinsic(random: Random, stage: str | None, formats: Mapping[str, str]) -> str:
    """A small program round any intrinsic. Where that does not fit the stage or the formats, as `draw_text`."""
    library = shipped_library()
    op = random.choice(intrinsics_of(library))
    try:
        return Matching(op, library, load_target("nir"), stage, formats).text(random)
    except Unfit:
        return draw_text(random, stage, formats, is_wide=True)

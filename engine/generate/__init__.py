"""Random well-formed programs. Each choice takes its simplest option at 0, so that Hypothesis can shrink."""

from __future__ import annotations

from collections.abc import Mapping
from random import Random

from nirsat.engine.generate.formats import STAGES, draw_formats, draw_stage
from nirsat.engine.generate.statements import draw_program
from nirsat.engine.language.library import shipped_library
from nirsat.engine.read.text import print_nir

__all__ = ["STAGES", "draw_formats", "draw_text"]


def draw_text(random: Random, stage: str | None, formats: Mapping[str, str]) -> str:
    """A program as NIR text. The stage and the formats that are not given are drawn."""
    library = shipped_library()
    stage = stage or draw_stage(random, formats)
    program = draw_program(random, stage, draw_formats(random, stage, formats), library)
    return print_nir(program, library.ops)

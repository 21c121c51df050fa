"""NIR as text: Mesa's dumps in, and the same notation out."""

from nirsat.engine.read.text.printer import print_nir
from nirsat.engine.read.text.reader import parse_nir

__all__ = ["parse_nir", "print_nir"]

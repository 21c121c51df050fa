"""How whoever builds a program gives up on it."""

from nirsat.engine.support.errors import NirsatError

# Far above what real shaders need.
MAX_INSTRUCTIONS = 1_000_000  # after inlining and splitting aggregates
MAX_BLOCKS = 50_000  # likewise
MAX_NESTING = 100  # ifs and loops inside each other


class Refusal(NirsatError):
    """A fault in what is being built. The reader of SPIR-V adds the instruction's name and position."""


def unsupported(what: str) -> Refusal:
    return Refusal(f"{what} is not supported")

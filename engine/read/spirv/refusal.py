"""How the reader gives up on an instruction."""


class Refusal(Exception):
    """A fault in the instruction being read. The reader adds its name and position."""


def unsupported(what: str) -> Refusal:
    return Refusal(f"{what} is not supported")

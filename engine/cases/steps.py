"""How long the interpreter may run. Importing this does not import the interpreter, which is slow."""

DEFAULT_STEPS = 20_000_000  # for one dispatch
SLOWDOWN = 64  # a lowering may take this many times the steps of its source

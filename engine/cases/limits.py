"""How long a run may take, and how much a case may name."""

DEFAULT_STEPS = 20_000_000  # for one dispatch
SLOWDOWN = 64  # a lowering may take this many times the steps of its source

MAX_SETS = 32
MAX_BINDINGS = 1 << 11
MAX_DESCRIPTORS = 1 << 16  # in one array
MAX_SLOTS = 1 << 16  # of inputs or outputs
MAX_ARRAYED = 1 << 16  # vertices, primitives or views
MAX_EFFORT = 500  # times the solver's usual steps

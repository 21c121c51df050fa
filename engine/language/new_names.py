"""Whether a name is free for a new operation, helper or parameter."""

from __future__ import annotations

from nirsat.engine.language.declarations import (
    Context,
    Declarations,
)
from nirsat.engine.language.syntax import Syntax
from nirsat.engine.language.vocabulary import ANALYSES
from nirsat.engine.support.errors import NirsatError

# These files give way to a user's declarations.
_YIELDING = "rules/ops/rare", "rules/ops/textures", "rules/ops/rays"

# The analyses whose names a file may give to something of its own.
_TAKEN_OVER = ("is_uniform", "use_count", "ruled_out")


def new_name(node: Syntax, context: Context, into: Declarations) -> str:
    """A shipped operation that gives way to it goes, and so do the shipped rules that name that."""
    name, rules = context.text(node), into.rules
    if (
        (op := into.ops.get(name))
        and op.place.source.name.startswith(_YIELDING)
        and not context.source.shipped
    ):
        del into.ops[name]
        into.meanings.pop(name, None)
        into.rules = {
            key: rule
            for key, rule in rules.items()
            if not rule.context.source.shipped or name not in rule.context.callees(rule.node)
        }
    parameter = into.parameters.get(into.users_key(name))
    if parameter and parameter.context.source.shipped and not context.source.shipped:
        parameter = None  # a later release may bring one with any name
    earlier = into.ops.get(name) or parameter
    if earlier or into.own_helper(name, context) or name in ANALYSES.keys() - _TAKEN_OVER:
        where = f", at {earlier.place}" if earlier else ""
        raise NirsatError(f"'{name}' is already defined{where}", context.place(node))
    return name

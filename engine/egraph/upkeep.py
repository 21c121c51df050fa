"""The egglog rules that no rule file states. They run beside the facts, and keep the schema's tables complete."""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterable

from nirsat.engine.egraph.schema import ATTRIBUTE_TABLES, VIEWS, WIDE_ANALYSES, add_chain
from nirsat.engine.ir.ops import CASTS, ONE_WAY_DEREF
from nirsat.engine.language import vocabulary


def rules_for(chains: Iterable[str], asks: Collection[str]) -> list[str]:
    """For a graph whose rules read `asks`."""
    return [
        *(_CHAINS[name] for name in chains),
        *_defaults(tuple(name for name in vocabulary.ANALYSES if name in asks)),
        *(rule for view, rule in _VIEWING.items() if view in asks),
    ]


def chains_for(made: set[str]) -> list[str]:
    """The kinds of deref whose attributes must be worked out in the graph."""
    if made.isdisjoint((*CASTS, ONE_WAY_DEREF)):
        return [name for name in _CHAINS if name in made]
    # Modes reach all that lies below.
    return [name for name in _CHAINS if name not in ("deref_var", ONE_WAY_DEREF) or name in made]


def _attributes(table: str, keys: str, **named: str) -> str:
    name, _, columns = ATTRIBUTE_TABLES[table]
    return f"({name} {keys} {' '.join(named.get(column, f'_{table}_{column}') for column in columns)})"


# The attributes of derefs that rules make, or whose modes they narrow.
_PARENT = "(Chain p t v s _variable) (= m (deref.modes p)) "
_CHAINS = {
    op: f"((= e (nir.{op} {columns})) {query}) ({add_chain('m', chain)})"
    for op, columns, query, chain in (
        ("deref_var", "v", _attributes("var", "v", modes="m", type="t"), "t v 0 1"),
        ("deref_struct", "p k", _PARENT + _attributes("field", "t k", member="u"), "u v 0 0"),
        ("deref_array", "p i b w", _PARENT + _attributes("type", "t", element="u", stride="z"), "u v z 0"),
        ("deref_ptr_as_array", "p i b w", _PARENT, "t v s 0"),
        ("deref_cast", "p m u z a o", "(Chain p t v s _variable)", "u v z 0"),
        ("deref_at", "p m u z a o w n", "", "u -1 z 0"),
    )
} | {ONE_WAY_DEREF: f"((= e (nir.{ONE_WAY_DEREF} p)) (= m (deref.modes p))) ((set (deref.modes e) m))"}
CHAINS_ASK = {"var.modes", "var.type", "field.member", "type.element", "type.stride"}

_VIEWING = {
    view: f"((= e (nir.{op} w n a b)) (= b (Const _w _n k)) (= both (is_constant a))) "
    f"((set ({view} e w n a b k) both))"
    for op, view in VIEWS.items()
}


@functools.cache
def _defaults(names: tuple[str, ...]) -> list[str]:
    """The rules that give these analyses their defaults."""
    rules = []
    for subject, query in (("value", "(Shape e w n)"), ("deref", "(Chain e t v s b)")):
        defaulted = [n for n in names if (a := vocabulary.ANALYSES[n]).subject == subject and a.default]
        if defaulted:
            rules.append(f"({query}) ({' '.join(f'(set ({n} e) {_default(n)})' for n in defaulted)})")
    return rules


def _default(name: str) -> str:
    ones = vocabulary.ANALYSES[name].default == "ones"
    if name in WIDE_ANALYSES:
        return "(- (<< (bigint 1) w) (bigint 1))" if ones else "(bigint 0)"
    return str(0xFFFFFFFF if ones else 0)


def once_rules(table: str, rule: int) -> list[str]:
    """`table` is 1 at the sites that the rule made, directly or not, and 0 at the others."""
    return [
        f"((= s (Site id))) ((set ({table} s) 0))",
        f"((= s (Part parent r k)) (= inside ({table} parent))) "
        f"((set ({table} s) (max inside (- 1 (min 1 (abs (- r {rule})))))))",
    ]

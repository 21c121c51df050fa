"""A copy is the copies of its parts, in order. A vector is loaded, then stored."""

from __future__ import annotations

from collections.abc import Iterator

from nirsat.engine.prove.chains import ElementDeref, FieldDeref, WildcardDeref
from nirsat.engine.prove.derefs import Deref
from nirsat.engine.smt.formulas import FALSE, TRUE, lift
from nirsat.engine.smt.logic import equal


def assume_alike(to: Deref, source: Deref) -> None:
    """The two types of a copy that a program has have one shape, and so have the arrays behind its wildcards."""
    for key in ("bits", "components", "is_struct", "length"):
        to.case.assume(equal(to.of_type(key), source.of_type(key)))
    if isinstance(to, WildcardDeref) and isinstance(source, WildcardDeref):
        assume_alike(to.parent, source.parent)


def parts_of(to: Deref, source: Deref) -> Iterator[tuple[Deref, Deref]]:
    """Takes a copy apart by one level, as far as the case has settled its types."""
    if isinstance(to, WildcardDeref) and isinstance(source, WildcardDeref):
        yield from parts_of(to.parent, source.parent)
    elif (array := _wild_array(to)) and (length := array.of_type("length").value):
        for k in range(length):
            yield _with_element(to, k), _with_element(source, k)
    elif (known := next(filter(_has_length, (source, to)), None)) is not None:
        length, is_struct = known.of_type("length").low, known.case.decide(known.of_type("is_struct"))
        if not is_struct and (not length or known.case.decide(known.of_type("components"))):
            yield to, source
            return
        for k in range(length):
            first, second = (
                FieldDeref(d, "", lift(k)) if is_struct else _element(d, k) for d in (to, source)
            )
            yield first, second
    else:
        yield to, source


def _has_length(deref: Deref) -> bool:
    return type(deref) is Deref and deref.of_type("length").value is not None


def _element(array: Deref, k: int) -> Deref:
    return ElementDeref(array, "", lift(k), 32, TRUE, FALSE)


def _wild_array(deref: Deref) -> Deref | None:
    if isinstance(deref, FieldDeref | ElementDeref):
        return _wild_array(deref.parent)
    return deref.parent if isinstance(deref, WildcardDeref) else None


def _with_element(deref: Deref, k: int) -> Deref:
    """The deref with an index in place of its wildcard."""
    if isinstance(deref, FieldDeref):
        return FieldDeref(_with_element(deref.parent, k), "", deref.field)
    if isinstance(deref, ElementDeref):
        parent = _with_element(deref.parent, k)
        return ElementDeref(parent, "", deref.unsigned, deref.bits, deref.is_constant, deref.in_bounds)
    return _element(deref.parent, k) if isinstance(deref, WildcardDeref) else deref

"""What each deref instruction makes of its parent, from types and layouts alone."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from nirsat.engine.ir import flags
from nirsat.engine.prove.attributes import ALIGNMENT_BITS, MAX_ALIGNMENT, attribute
from nirsat.engine.prove.case import IDENTITIES, WORD, Impossible, Misbuilt, Vector
from nirsat.engine.prove.derefs import Deref, Formats
from nirsat.engine.prove.pointers import position_of
from nirsat.engine.smt.arithmetic import signed
from nirsat.engine.smt.formulas import FALSE, TRUE, Formula, lift, unknown, wrap
from nirsat.engine.smt.logic import at_most, equal, every, implies, less, negated, select, some

# Where the variables of a mode start, in a format that makes them global.
STARTS = {
    flags.SHARED: "load_shared_base_ptr",
    flags.CONSTANT: "load_constant_base_ptr",
    flags.GLOBAL: "load_global_base_ptr",
    flags.SHADER_TEMP: "load_scratch_base_ptr",
    flags.FUNCTION_TEMP: "load_scratch_base_ptr",
}


class VariableDeref(Deref):
    def __init__(self, formats: Formats, label: str, var: Formula) -> None:
        super().__init__(formats, label)
        self.var, self.identity = var, unknown("?deref_var", *IDENTITIES, var)
        self.modes, self.type, self.component = map(self.of_var, ("modes", "type", "component"))
        self.is_variable = self.states_alignment = self.is_honest = self.inside = TRUE
        self.stride = self.slot = self.absent = self.flat_index = FALSE
        self.place_in_memory = self.of_var("driver_location")

    @cached_property
    def pointer(self) -> Vector:
        codec = self.formats.codec(self.modes)
        if not codec.is_global and not codec.modes & (flags.UBO | flags.SSBO | flags.GLOBAL):
            return codec.build(0, self.place_in_memory)
        if not codec.is_global or codec.modes not in STARTS:
            return super().pointer
        indices = [codec.modes == flags.FUNCTION_TEMP] if codec.modes & flags.TEMP else []
        shape = lift(codec.format.bits), lift(codec.format.components)
        return codec.moved(self.case.any_vector(STARTS[codec.modes], *shape, *indices), self.place_in_memory)

    @cached_property
    def origin(self) -> Vector:
        return self.pointer

    @cached_property
    def low_address(self) -> Formula:
        """A memory starts at a multiple of 256."""
        address = super().low_address
        self.case.assume(equal(wrap(address, 8), wrap(self.place_in_memory, 8)))
        return address


class CastDeref(Deref):
    """Of a deref or of a value. Either way the pointer's bits stay as they are.

    One that the pattern matched is known to be valid. One that the right side builds is not.
    """

    def __init__(
        self,
        formats: Formats,
        label: str,
        source: Deref | Vector,
        indices: Mapping[str, Formula],
        *,
        is_matched: bool,
    ) -> None:
        super().__init__(formats, label)
        self.source, self.is_matched, self.is_variable = source, is_matched, FALSE
        self.modes, self.type, self.stride = indices["modes"], indices["type"], indices["ptr_stride"]
        self.multiple, self.remainder = indices["align_mul"], indices["align_offset"]
        if isinstance(source, Deref):
            self.var = source.var

    @cached_property
    def identity(self) -> Formula:
        source = self.source
        base = [source.identity] if isinstance(source, Deref) else self.case.all_lanes(source)
        indices = self.modes, self.type, self.stride, self.multiple, self.remainder
        return unknown(f"?cast {isinstance(source, Deref)} {len(base)}", *IDENTITIES, *base, *indices)

    @cached_property
    def pointer(self) -> Vector:
        pointer = self.source.pointer if isinstance(self.source, Deref) else self.source
        if codec := self.formats.known_codec(self.modes):
            shape = self.case.concrete(pointer.bits), self.case.concrete(pointer.count)
            if shape != (codec.format.bits, codec.format.components):
                if self.is_matched:
                    raise Impossible
                raise Misbuilt("the right side casts a pointer that does not have the shape of its format")
        return pointer

    @cached_property
    def origin(self) -> Vector:
        return self.source.origin if isinstance(self.source, Deref) else self.pointer

    @cached_property
    def low_address(self) -> Formula:
        if isinstance(self.source, Deref):
            return self.source.low_address
        if self.formats.known_codec(self.modes):
            return super().low_address
        return unknown("address of the pointer {0}", 0, MAX_ALIGNMENT - 1, self.source[0])

    @cached_property
    def position(self) -> Formula:
        if isinstance(self.source, Deref):
            return self.source.position
        codec = self.formats.known_codec(self.modes)
        if codec and codec.format.has_buffers:
            self.case.assume(equal(super().position, position_of(self.source)))
        return position_of(self.source)

    @cached_property
    def states_alignment(self) -> Formula:
        source = self.source
        return some(
            self.multiple, source.states_alignment if isinstance(source, Deref) else self.of_type("alignment")
        )

    @cached_property
    def is_honest(self) -> Formula:
        promised = equal(self.low_address & self.multiple - 1, self.remainder)
        if isinstance(self.source, Deref):
            return every(self.source.is_honest, implies(self.multiple, promised))
        natural = self.of_type("alignment")
        return select(self.multiple, promised, implies(natural, negated(self.low_address & natural - 1)))

    @cached_property
    def inside(self) -> Formula:
        return self.source.inside if isinstance(self.source, Deref) else TRUE

    @cached_property
    def is_in_its_modes(self) -> Formula:
        own = super().is_in_its_modes
        if not isinstance(self.source, Deref):
            return own
        return every(own, implies(self.modes & flags.GENERIC, self.source.is_in_its_modes))


class _Step(Deref):
    """Lies some bytes from its parent."""

    distance: Formula

    def __init__(self, parent: Deref, label: str, kind: str, selector: Formula) -> None:
        super().__init__(parent.formats, label)
        self.parent, self.modes, self.var, self.is_variable = parent, parent.modes, parent.var, FALSE
        self.identity = unknown(f"?{kind}", *IDENTITIES, parent.identity, selector)

    @cached_property
    def pointer(self) -> Vector:
        return self.formats.codec(self.modes).moved(self.parent.pointer, self.distance)

    @cached_property
    def origin(self) -> Vector:
        return self.parent.origin

    @cached_property
    def low_address(self) -> Formula:
        return wrap(self.parent.low_address + self.distance, ALIGNMENT_BITS)

    @cached_property
    def position(self) -> Formula:
        return wrap(self.parent.position + self.distance, 32)

    @cached_property
    def states_alignment(self) -> Formula:
        return self.parent.states_alignment

    @cached_property
    def is_honest(self) -> Formula:
        return self.parent.is_honest

    @cached_property
    def is_in_its_modes(self) -> Formula:
        return every(self.parent.is_in_its_modes, super().is_in_its_modes)


class FieldDeref(_Step):
    def __init__(self, parent: Deref, label: str, field: Formula) -> None:
        super().__init__(parent, label, "field", field)
        self.type, self.distance, slots = (
            attribute(self.case, f"field.{key}", parent.type, field) for key in ("member", "offset", "slot")
        )
        self.field = field
        self.stride, self.slot = FALSE, parent.slot + slots
        self.inside, self.absent = parent.inside, parent.absent
        self.component, self.arrayed = parent.component, parent.arrayed
        self.is_well_typed = every(parent.of_type("is_struct"), less(field, parent.of_type("length")))


class WildcardDeref(Deref):
    """Every element of an array in turn. Only a copy can take it."""

    def __init__(self, parent: Deref, label: str) -> None:
        super().__init__(parent.formats, label)
        self.parent, self.modes, self.var = parent, parent.modes, parent.var
        self.type = parent.of_type("element")
        self.identity = unknown("?wildcard", *IDENTITIES, parent.identity)
        self.is_well_typed = negated(some(parent.of_type("is_struct"), parent.of_type("components")))


class NeighbourDeref(_Step):
    """Of deref_ptr_as_array: another object of its parent's type, some strides away."""

    def __init__(self, parent: Deref, label: str, index: Formula, bits: int) -> None:
        super().__init__(parent, label, "neighbour", signed(index, bits))
        self.type, self.stride, self.inside = parent.type, parent.stride, parent.inside
        self.distance = signed(index, bits) * parent.stride


class ElementDeref(_Step):
    """`unsigned` is the index's bit pattern."""

    def __init__(
        self,
        parent: Deref,
        label: str,
        unsigned: Formula,
        bits: int,
        is_constant: Formula,
        in_bounds: Formula,
    ) -> None:
        self.index = signed(unsigned, bits)
        super().__init__(parent, label, "element", self.index)
        self.unsigned, self.bits, self.is_constant, self.in_bounds = unsigned, bits, is_constant, in_bounds
        self.type, self.stride = parent.of_type("element"), parent.of_type("stride")
        self.distance = self.index * self.stride
        is_scalar = equal(parent.of_type("components"), 1)
        self.is_well_typed = negated(some(parent.of_type("is_struct"), is_scalar))

    def is_lane_of_accessed(self, bits: Formula) -> bool:
        """Whether it is a component of the vector that the left side accesses, which lies where that lane does."""
        whole_bits, count = self.parent.accessed_as or (FALSE, FALSE)
        is_inside = self.index.low >= 0 and self.index.high < count.low and count.low > 1
        return whole_bits is bits and is_inside and self.in_bounds is FALSE

    @cached_property
    def is_honest(self) -> Formula:
        is_small = every(at_most(0, self.distance), at_most(self.distance, WORD))
        return every(self.parent.is_honest, implies(self.in_bounds, is_small))

    @cached_property
    def inside(self) -> Formula:
        length = self.parent.of_type("length")
        return every(
            self.parent.inside, implies(length, every(at_most(0, self.index), less(self.index, length)))
        )

    @cached_property
    def absent(self) -> Formula:
        length = self.parent.of_type("length")
        return some(self.parent.absent, every(self.is_constant, length, at_most(length, self.unsigned)))

    @cached_property
    def _picks_arrayed(self) -> Formula:
        """Whether its index is that of a vertex, a primitive or a view, and so moves to no other slot."""
        if self.parent.of_type("components").low > 0:
            return FALSE
        return every(self.parent.is_variable, self.of_var("arrayed"))

    @cached_property
    def _is_packed(self) -> Formula:
        """Whether the elements are components of slots."""
        is_compact = every(self.of_var("compact"), equal(self.of_type("components"), 1))
        self.case.assume(implies(is_compact, at_most(self.of_type("bits"), 32)))
        self.case.assume(implies(self._picks_arrayed, negated(self.parent.of_type("components"))))
        return every(negated(self._picks_arrayed), some(self.parent.of_type("components"), is_compact))

    @cached_property
    def _cell(self) -> Formula:
        return self.parent.component + select(
            equal(self.of_type("bits"), 64), 2 * self.unsigned, self.unsigned
        )

    @cached_property
    def slot(self) -> Formula:
        slots = select(self._is_packed, self._cell >> 2, self.index * self.of_type("slots"))
        return self.parent.slot + select(self._picks_arrayed, 0, slots)

    @cached_property
    def component(self) -> Formula:
        return select(self._is_packed, wrap(self._cell, 2), self.parent.component)

    @property
    def cell(self) -> tuple[Formula, Formula]:
        return (self.parent.slot, self._cell) if self._is_packed is TRUE else super().cell

    @cached_property
    def arrayed(self) -> Formula:
        return select(self._picks_arrayed, wrap(self.index, 32), self.parent.arrayed)

    @cached_property
    def flat_index(self) -> Formula:
        return wrap(self.parent.flat_index + self.index * self.of_type("flat_count"), 32)

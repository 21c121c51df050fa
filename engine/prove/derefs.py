"""What can be asked of a deref, and what holds of any. Each property is worked out when first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import Protocol

from nirsat.engine.ir import flags
from nirsat.engine.language.choices import MODE_SETS
from nirsat.engine.prove.attributes import ALIGNMENT_BITS, MAX_ALIGNMENT, attribute
from nirsat.engine.prove.case import IDENTITIES, WORD, Case, Vector
from nirsat.engine.prove.pointers import Codec, lies_in, memory_of
from nirsat.engine.smt.formulas import TRUE, Formula, lift, wrap
from nirsat.engine.smt.logic import equal, every, implies, negated


class Formats(Protocol):
    case: Case

    def codec(self, modes: Formula) -> Codec:
        """Splits the case until the format is known."""

    def known_codec(self, modes: Formula) -> Codec | None: ...


class Deref:
    """A deref of which nothing is known, as a pattern variable is. Those of chains.py know more."""

    def __init__(self, formats: Formats, label: str) -> None:
        self.formats, self.case, self.label = formats, formats.case, label
        self.accessed_as: tuple[Formula, Formula] | None = None  # the shape of the left side's access

    def _any(self, what: str, low: int, high: int) -> Formula:
        return self.case.number(what.format(self.label), low, high, varies=True)

    def of_type(self, key: str) -> Formula:
        return attribute(self.case, f"type.{key}", self.type)

    def of_var(self, key: str) -> Formula:
        return attribute(self.case, f"var.{key}", self.var)

    @cached_property
    def identity(self) -> Formula:
        """Equal for derefs that are built alike."""
        return self._any("?deref {}", *IDENTITIES)

    @cached_property
    def modes(self) -> Formula:
        return self.case.choice(f"{self.label}.modes", MODE_SETS)

    @cached_property
    def type(self) -> Formula:
        return self._any("{}.type", *IDENTITIES)

    @cached_property
    def var(self) -> Formula:
        return self._any("{}.var", *IDENTITIES)

    @cached_property
    def stride(self) -> Formula:
        return self._any("{}.stride", 0, WORD)

    @cached_property
    def is_variable(self) -> Formula:
        is_variable = self._any("{}.is_variable", 0, 1)
        starts = (
            equal(self.slot, 0),
            equal(self.component, self.of_var("component")),
            equal(self.flat_index, 0),
        )
        whole = equal(self.type, self.of_var("type")), self.inside, negated(self.absent)
        self.case.assume(implies(is_variable, every(*starts, *whole)))
        return is_variable

    # In memory that has addresses.

    def _any_pointer(self, what: str) -> Vector:
        if codec := self.formats.known_codec(self.modes):
            bits, count = lift(codec.format.bits), lift(codec.format.components)
        else:
            bits = self.case.choice(f"?bits of {self.label}", (32, 64))
            count = self.case.choice(f"?count of {self.label}", (1, 2, 3, 4))
        pointer = self.case.shown[what] = self.case.any_vector(what, bits, count)
        return pointer

    @cached_property
    def pointer(self) -> Vector:
        return self._any_pointer(f"addr({self.label})")

    @cached_property
    def origin(self) -> Vector:
        return self._any_pointer(f"origin({self.label})")

    @cached_property
    def low_address(self) -> Formula:
        """As many of its address's low bits as an alignment can speak of."""
        if codec := self.formats.known_codec(self.modes):
            return wrap(codec.locate(self.pointer, TRUE).address, ALIGNMENT_BITS)
        return self._any("address of {}", 0, MAX_ALIGNMENT - 1)

    @cached_property
    def position(self) -> Formula:
        """The bytes from its buffer's start."""
        codec = self.formats.known_codec(self.modes)
        if codec and (codec.format.has_buffers or codec.format.kind == "offset"):
            return codec.get("offset", self.pointer)
        return self._any("offset of {}", 0, WORD)

    @cached_property
    def states_alignment(self) -> Formula:
        """If nothing on its chain does, an access may count on its scalars being aligned."""
        return self._any("{} states an alignment", 0, 1)

    @cached_property
    def is_honest(self) -> Formula:
        """Whether the promises on its chain are true. If not, an access is undefined."""
        return self._any("?{} is honest", 0, 1)

    @cached_property
    def inside(self) -> Formula:
        """Whether each index on its chain lies inside its array."""
        return self._any("?{} is inside", 0, 1)

    @cached_property
    def memory(self) -> Formula:
        """Of a generic deref: the memory that it really points into."""
        memory = lies_in(self.case, self.origin)
        if (codec := self.formats.known_codec(self.modes)) and codec.format.kind == "tagged":
            generic = Codec(self.case, codec.format, flags.GENERIC, codec.member)
            self.case.assume(equal(memory, generic.tagged_memory(self.origin)[0]))
        return memory

    @cached_property
    def is_in_its_modes(self) -> Formula:
        """Whether it points where its modes say, and indexing has not carried it into another memory."""
        codec = self.formats.known_codec(self.modes)
        if codec and not codec.modes & flags.GENERIC:
            return TRUE
        exists = self.memory & memory_of(self.modes) & attribute(self.case, "shader.memories")
        stays = self.stays_in_its_memory if codec else TRUE
        return implies(self.modes & flags.GENERIC, every(exists, stays, self.keeps_its_tag))

    @cached_property
    def stays_in_its_memory(self) -> Formula:
        return equal(lies_in(self.case, self.pointer), self.memory)

    @cached_property
    def keeps_its_tag(self) -> Formula:
        codec = self.formats.known_codec(self.modes)
        if not codec or codec.format.kind != "tagged" or not codec.modes & flags.GENERIC:
            return TRUE
        alike = (
            equal(codec.get("holds", self.pointer, memory), codec.get("holds", self.origin, memory))
            for memory in (flags.TEMP, flags.SHARED, flags.GLOBAL)
        )
        return every(codec.tagged_memory(self.pointer)[1], *alike)

    # Among stage variables, loose uniforms and images.

    @cached_property
    def slot(self) -> Formula:
        return self._any("io_offset({})", -(1 << 31), (1 << 31) - 1)

    @cached_property
    def component(self) -> Formula:
        return self._any("io_component({})", 0, 3)

    @property
    def cell(self) -> tuple[Formula, Formula]:
        """A slot, and the components from its start, which may be more than it has."""
        return self.slot, self.component

    @cached_property
    def arrayed(self) -> Formula:
        return self._any("io_arrayed({})", 0, WORD)

    @cached_property
    def absent(self) -> Formula:
        """Whether a constant index lies past its array. A load then gives 0, and a store does nothing."""
        return self._any("out_of_range({})", 0, 1)

    @cached_property
    def flat_index(self) -> Formula:
        return self._any("flat_index({})", 0, WORD)

    @cached_property
    def place_in_memory(self) -> Formula:
        return self.position

"""What the runner and the driver's process say to each other. Each message is one pickle."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reserve:
    """Asks for an arena of at least this size. The answer is its device address."""

    size: int


@dataclass(frozen=True)
class Texels:
    format: str  # a VkFormat without its prefix
    view: str = ""  # none: a texel buffer
    extent: tuple[int, ...] = ()


@dataclass(frozen=True)
class Sampler:
    addressing: str
    normalized: bool
    filter: str
    border: str = "float_transparent_black"  # a VkBorderColor without its prefix


@dataclass(frozen=True)
class Resource:
    """One descriptor's content. Its bytes lie in the arena, before and after the dispatch."""

    offset: int = 0
    size: int = 0
    texels: Texels | None = None
    sampler: Sampler | None = None


@dataclass(frozen=True)
class Binding:
    set: int
    binding: int
    type: str
    resources: tuple[Resource, ...]


@dataclass(frozen=True)
class Needs:
    features: tuple[str, ...]
    properties: tuple[str, ...]
    extensions: tuple[str, ...]
    subgroup_operations: tuple[str, ...]
    subgroup_size: int | None


@dataclass(frozen=True)
class Job:
    """One dispatch. The answer is the arena's content after it."""

    module: bytes
    entry: str
    needs: Needs
    workgroup_size: tuple[int, ...]
    groups: tuple[int, ...]
    shared_bytes: int
    arena: bytes
    push_constants: bytes
    bindings: tuple[Binding, ...]
    specialization: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class About:
    """The answer to a request of None."""

    name: str
    subgroup_size: int
    has: frozenset[str]  # its features and true properties


class Refused(Exception):
    """The device cannot take this job."""


class Failed(Exception):
    """There is no device, or it is of no more use."""

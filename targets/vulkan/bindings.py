"""Fills a launch's descriptors from a case's arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from nirsat.engine.cases.case import Argument, Case
from nirsat.engine.ir.integers import round_up
from nirsat.engine.support.errors import NirsatError
from nirsat.targets.vulkan.jobs import Binding, Resource, Sampler, Texels
from nirsat.targets.vulkan.launch import BLOCK_BINDING, Descriptor, Launch, border_for
from nirsat.targets.vulkan.loop_watch import QUIET

# The kind of argument that each type of descriptor takes. The rest take images.
_KINDS = {"storage_buffer": "storage", "uniform_buffer": "uniform", "sampler": "sampler"}
_ENCODINGS = {"f": "sfloat", "i": "sint", "u": "uint", "unorm": "unorm", "snorm": "snorm"}
_DEFAULT_SAMPLER = Sampler("clamp_to_edge", True, "nearest")


class Bindings:
    """`offsets` say where each argument, and the launch block, lies in the arena."""

    def __init__(
        self,
        launch: Launch,
        case: Case,
        offsets: Mapping[int | str, int],
        *,
        is_kernel: bool,
        is_lavapipe: bool,
    ) -> None:
        self.is_lavapipe = is_lavapipe
        self.launch, self.case, self.offsets, self.is_kernel = launch, case, offsets, is_kernel

    def at(self, descriptor: Descriptor) -> Binding:
        where = descriptor.set, descriptor.binding
        if where == (0, self.launch.loop_watch):
            resources = [Resource(self.offsets["loop_watch"], len(QUIET))]
        elif self.is_kernel and where == (0, BLOCK_BINDING):
            resources = [Resource(self.offsets["block"], self.launch.block.size)]
        elif state := descriptor.sampler:
            sampler = Sampler(str(state["addressing"]), bool(state["normalized"]), str(state["filter"]))
            resources = [Resource(sampler=sampler)]
        else:
            resources = self._resources(descriptor)
        for resource in resources:
            _check_sampler(resource.sampler, descriptor)
        return Binding(*where, descriptor.type, tuple(_with_border(each, descriptor) for each in resources))

    def _resources(self, descriptor: Descriptor) -> list[Resource]:
        given = self._given(descriptor, _KINDS.get(descriptor.type, "image"))
        elements = range(descriptor.count or 1 + max(given, default=0))
        if descriptor.type == "sampler":
            return [Resource(sampler=self._sampler(descriptor, element)) for element in elements]
        if not given:
            where = f"set {descriptor.set}, binding {descriptor.binding}"
            raise NirsatError(f"nothing is given for the {descriptor.type} at {where}")
        # Vulkan wants every element of an array filled, whether or not it is used.
        filler = next(iter(given.values()))
        return [self._resource(descriptor, given.get(element, filler), element) for element in elements]

    def _given(self, descriptor: Descriptor, kind: str) -> dict[int, int]:
        """The positions of the arguments at a binding, by their element of its array."""
        if self.is_kernel:
            bindings = [parameter and parameter.binding for parameter in self.launch.arguments]
            own = descriptor.copy_of or descriptor.binding
            return {0: bindings.index(own)} if own in bindings else {}
        return {
            argument.index: position
            for position, argument in enumerate(self.case.args)
            if (argument.kind, argument.set, argument.binding) == (kind, descriptor.set, descriptor.binding)
        }

    def _sampler(self, descriptor: Descriptor, element: int) -> Sampler:
        position = self._given(descriptor, "sampler").get(element)
        if position is None:
            return _DEFAULT_SAMPLER
        state = self.case.args[position]
        return Sampler(state.addressing, state.normalized, state.filter)

    def _resource(self, descriptor: Descriptor, position: int, element: int) -> Resource:
        sampler = self._sampler(descriptor, element) if descriptor.type == "combined_image_sampler" else None
        argument = self.case.args[position]
        size = round_up(argument.size, 4) if argument.kind == "uniform" else argument.size
        texels = _texels(descriptor, argument, position) if argument.kind == "image" else None
        # Vulkan leaves the other signedness undefined, but lavapipe goes by the image's format.
        other = {"int": "_uint", "uint": "_sint"}.get(descriptor.texel or "")
        if texels and other and texels.format.endswith(other) and not self.is_lavapipe:
            raise NirsatError(
                f"args[{position}]: the program takes {descriptor.texel} texels, and this image is {texels.format}"
            )
        return Resource(self.offsets[position], max(size, 1), texels, sampler)


def _with_border(resource: Resource, descriptor: Descriptor) -> Resource:
    if resource.sampler is None or resource.sampler.addressing != "clamp":
        return resource
    border, *others = descriptor.borders or [border_for(descriptor)]
    if others:
        raise NirsatError(
            f"the sampler {descriptor.name} is used with floats and with integers, and its border suits only one"
        )
    return replace(resource, sampler=replace(resource.sampler, border=border))


def _check_sampler(sampler: Sampler | None, descriptor: Descriptor) -> None:
    if sampler is None or sampler.normalized:
        return
    views = [descriptor.view, *(descriptor.views or ())]
    if sampler.addressing.startswith("repeat") or not {*views} <= {None, "1d", "2d"}:
        raise NirsatError(
            "without normalized coordinates, Vulkan only samples 1D and 2D images, and does not repeat"
        )


def _texels(descriptor: Descriptor, image: Argument, position: int) -> Texels:
    format_ = "".join(f"{channel}{image.bits}" for channel in "rgba"[: image.channels])
    format_ += "_" + _ENCODINGS[image.encoding]
    is_float = format_.endswith(("float", "norm"))
    if format_ != (descriptor.format or format_) or is_float != (descriptor.texel == "float"):
        wanted = descriptor.format or f"{descriptor.texel} texels"
        raise NirsatError(
            f"args[{position}]: the program takes an image of {wanted}, and this one is {format_}"
        )
    if descriptor.multisampled or image.samples > 1:
        raise NirsatError(f"args[{position}]: a multisampled image cannot be copied to a device")
    view = descriptor.view or ""
    axes = 3 if view.startswith("cube") else int(view[:1] or 1) + view.endswith("array")
    width, height, layers = (*image.extent, 1, 1)[:3]
    is_cube = width == height and (layers == 6 or (view == "cube_array" and not layers % 6))
    if any(size > 1 for size in image.extent[axes:]) or (view.startswith("cube") and not is_cube):
        raise NirsatError(
            f"args[{position}]: the extent {list(image.extent)} is not that of a {view or 'buffer'} image"
        )
    return Texels(format_, view, image.extent)

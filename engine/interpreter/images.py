"""The operations on storage images. Outside its extent an image reads as zero and takes no stores."""

from __future__ import annotations

from collections.abc import Callable

from nirsat.engine.interpreter.alu import Lanes
from nirsat.engine.interpreter.machine import Machine, Site
from nirsat.engine.interpreter.memory import Undefined
from nirsat.engine.interpreter.texels import Image, has_float_texels
from nirsat.engine.ir.integers import mask
from nirsat.engine.ir.interface import coordinate_count

_PREFIXES = ("image_deref_", "bindless_image_", "image_")

# OpenCL's cl_channel_type and cl_channel_order, counted from their first values as SPIR-V counts them.
_CHANNEL_TYPES = {
    ("snorm", 8): 0, ("snorm", 16): 1, ("unorm", 8): 2, ("unorm", 16): 3, ("i", 8): 7, ("i", 16): 8,
    ("i", 32): 9, ("u", 8): 10, ("u", 16): 11, ("u", 32): 12, ("f", 16): 13, ("f", 32): 14,
}  # fmt: skip
_CHANNEL_ORDERS = {1: 0, 2: 2, 3: 4, 4: 5}


def action_of(op: str) -> str | None:
    """`load` for image_deref_load, image_load and bindless_image_load."""
    return next((op.removeprefix(prefix) for prefix in _PREFIXES if op.startswith(prefix)), None)


def size_of_image(image: Image, dimension: str, components: int, bits: int) -> Lanes:
    sizes = [*image.extent, 1, 1, 1][:components]
    if dimension == "Cube" and components > 2:
        sizes[2] //= 6
    return tuple(size & mask(bits) for size in sizes)


def image_operation(machine: Machine, site: Site) -> Callable[..., Lanes | None] | None:
    """The image is the first operand, as its number."""
    action, dimension = action_of(site.op), str(site.indices.get("image_dim"))
    count = coordinate_count(dimension, site.indices.get("image_array") == "true")
    is_float, manner = has_float_texels(site.indices), site.manner()
    first, is_multisampled = site.number("range_base"), "MSAA" in dimension

    def find(number: Lanes) -> Image:
        index = number[0] + first
        if index not in machine.images:
            raise Undefined(f"image {index} is not bound")
        return machine.images[index]

    def locate(number: Lanes, coordinates: Lanes, sample: Lanes) -> tuple[Image, int | None]:
        image, sign = find(number), 1 << site.width(1)[0] - 1
        position = [(coordinate ^ sign) - sign for coordinate in coordinates[:count]]
        return image, image.offset(position, sample[0] if is_multisampled else 0)

    def load(number: Lanes, coordinates: Lanes, sample: Lanes, lod: Lanes) -> Lanes:
        image, offset = locate(number, coordinates, sample)
        if offset is not None:
            machine.note(manner, image.texels, offset, image.texel_size, image.bits // 8)
        texel = image.fetch(None if lod[0] else offset, site.bits, is_float, site.instr)
        if offset is None and (flipped := image.texels.outside & mask(site.bits)):
            texel = tuple(channel ^ flipped for channel in texel)
        return (*texel, 0)[: site.components]

    def store(number: Lanes, coordinates: Lanes, sample: Lanes, value: Lanes, lod: Lanes) -> None:
        image, offset = locate(number, coordinates, sample)
        if offset is not None and not lod[0]:
            data = image.pack(value, site.width(3)[0], is_float)
            machine.write(image.texels, offset, data)
            machine.note(manner, image.texels, offset, len(data), image.bits // 8, data, "store")

    if action in ("atomic", "atomic_swap"):
        apply = machine.atomic(site)

        def atomic(number: Lanes, coordinates: Lanes, sample: Lanes, *operands: Lanes) -> Lanes:
            image, offset = locate(number, coordinates, sample)
            if image.bits != site.bits:
                raise Undefined(f"a {site.bits}-bit atomic on an image of {image.bits}-bit channels")
            return (0,) if offset is None else apply(image.texels, offset, operands)

        return atomic
    actions: dict[str | None, Callable[..., Lanes | None]] = {
        "load": load,
        "sparse_load": load,
        "store": store,
        "size": lambda number, lod: size_of_image(find(number), dimension, site.components, site.bits),
        "samples": lambda number: (find(number).samples,),
        "levels": lambda number: (1,),
        "format": lambda number: (_CHANNEL_TYPES.get((find(number).encoding, find(number).bits), 0),),
        "order": lambda number: (_CHANNEL_ORDERS[find(number).channels],),
    }
    return actions.get(action)

"""An image's memory: where a texel lies, and how its channels are stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nirsat.engine.interpreter.alu import Lanes, from_normalized, saturated, to_normalized
from nirsat.engine.interpreter.memory import Object, Reader, lanes_format
from nirsat.engine.ir.floats import decoder, encoder
from nirsat.engine.ir.integers import mask, signed
from nirsat.engine.ir.program import Index, Instr


def texel_type(indices: Mapping[str, Index]) -> str:
    """What an instruction loads, samples or stores, such as `float32`. Empty if it does not say."""
    return str(indices.get("dest_type", indices.get("src_type", "")))


def has_float_texels(indices: Mapping[str, Index]) -> bool:
    return texel_type(indices).startswith("float")


@dataclass(slots=True)
class Image:
    texels: Object
    extent: tuple[int, ...]  # layers and faces come last
    channels: int
    encoding: str  # f, i, u, unorm or snorm
    bits: int
    samples: int = 1

    @property
    def texel_size(self) -> int:
        return self.channels * self.bits // 8

    def offset(self, coordinates: Sequence[int], sample: int = 0) -> int | None:
        """Of a texel's first byte. None outside the image."""
        if sample >= self.samples:
            return None
        position = 0
        for axis in reversed(range(len(coordinates))):
            size = self.extent[axis] if axis < len(self.extent) else 1
            if not 0 <= coordinates[axis] < size:
                return None
            position = position * size + coordinates[axis]
        return (position * self.samples + sample) * self.texel_size

    def fetch(self, offset: int | None, bits: int, is_float: bool, reader: Instr) -> Lanes:
        """Four channels, of which those that the image lacks are 0, 0, 0 and 1."""
        stored = (0,) * self.channels
        if offset is not None:
            lanes = lanes_format(self.bits, self.channels)
            stored = self.texels.load(offset, lanes, Reader(reader, self.bits // 8))
        absent = 0, 0, 0, encoder(bits)(1.0) if is_float else 1
        if not self._is_unconverted(bits, is_float):
            stored = tuple([self._widen(channel, bits, is_float) for channel in stored])
        return stored + absent[self.channels :]

    def pack(self, lanes: Lanes, bits: int, is_float: bool) -> bytes:
        channels = lanes[: self.channels]
        if not self._is_unconverted(bits, is_float):
            channels = tuple([self._narrow(lane, bits, is_float) for lane in channels])
        return lanes_format(self.bits, len(channels)).pack(*channels)

    def _is_unconverted(self, bits: int, is_float: bool) -> bool:
        return bits == self.bits and not (is_float and self.encoding.endswith("norm"))

    def _widen(self, channel: int, bits: int, is_float: bool) -> int:
        if is_float and self.encoding.endswith("norm"):
            return encoder(bits)(from_normalized(channel, self.bits, self.encoding == "snorm"))
        if is_float and self.encoding == "f" and bits != self.bits:
            return encoder(bits)(decoder(self.bits)(channel))
        return (signed(channel, self.bits) if self.encoding == "i" else channel) & mask(bits)

    def _narrow(self, lane: int, bits: int, is_float: bool) -> int:
        if is_float and self.encoding.endswith("norm"):
            return to_normalized(decoder(bits)(lane), self.bits, self.encoding == "snorm")
        if is_float and self.encoding == "f" and bits != self.bits:
            return encoder(self.bits)(decoder(bits)(lane))
        if self.encoding == "i":
            return saturated(signed(lane, bits), self.bits)
        return min(lane, mask(self.bits))

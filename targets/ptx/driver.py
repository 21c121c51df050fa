"""The few calls of NVIDIA's driver that one launch needs, on the first device."""

from __future__ import annotations

import ctypes
import importlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, Any, NamedTuple

from nirsat.engine.cases.samplers import Sampler
from nirsat.engine.support.errors import missing_extra
from nirsat.engine.target.backend import DeviceFault
from nirsat.targets.channel_types import Channel

_ADDRESS_MODES = {
    "none": "CLAMP", "clamp_to_edge": "CLAMP", "clamp": "BORDER", "repeat": "WRAP", "repeat_mirrored": "MIRROR",
}  # fmt: skip


class Texels(NamedTuple):
    """Tightly packed, in the device's memory."""

    address: int
    size: int
    channel: Channel
    channels: int


class Session:
    """A module on the device. Whatever a session takes, closing `resources` gives back."""

    def __init__(self, ptx: bytes, resources: ExitStack) -> None:
        self.ptx, self._resources = ptx, resources
        try:
            self._cuda: Any = importlib.import_module("cuda.bindings.driver")
        except ImportError:
            raise DeviceFault(missing_extra("--on cuda", "cuda").message) from None
        try:
            self._call("cuInit", 0)
        except RuntimeError as error:  # the bindings found no driver to load
            raise DeviceFault(f"running on cuda needs NVIDIA's driver and a GPU: {error}") from None
        (device,) = self._call("cuDeviceGet", 0)
        attribute = self._cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
        (major,) = self._call("cuDeviceGetAttribute", attribute, device)
        if major < 8:
            raise DeviceFault(
                f"PTX for sm_80 needs compute capability 8.0 or more, and this GPU has {major}.x"
            )
        (context,) = self._call("cuDevicePrimaryCtxRetain", device)
        resources.callback(self._cuda.cuDevicePrimaryCtxRelease, device)
        self._call("cuCtxPushCurrent", context)
        resources.callback(self._cuda.cuCtxPopCurrent)
        (self._module,) = self._call("cuModuleLoadData", ptx + b"\0")
        resources.callback(self._cuda.cuModuleUnload, self._module)

    def allocate(self, size: int) -> int:
        (address,) = self._call("cuMemAlloc", max(size, 1))
        self._resources.callback(self._cuda.cuMemFree, address)
        return int(address)

    def symbol(self, name: str) -> int:
        return int(self._call("cuModuleGetGlobal", self._module, name.encode())[0])

    def write(self, address: int, data: bytes) -> None:
        if data:
            self._call("cuMemcpyHtoD", address, data, len(data))

    def read(self, address: int, size: int) -> bytes:
        data = bytearray(size)
        if size:
            self._call("cuMemcpyDtoH", data, address, size)
        return bytes(data)

    def buffer_texture(self, texels: Texels) -> int:
        resource = self._cuda.CUDA_RESOURCE_DESC()
        resource.resType, linear = self._cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
        linear.devPtr, linear.sizeInBytes = texels.address, texels.size
        linear.format, linear.numChannels = self._format(texels.channel), texels.channels
        return self._texture(resource, texels.channel, Sampler())

    def array_texture(self, texels: Texels, extent: Sequence[int], layers: int, sampler: Sampler) -> int:
        """Over a copy of the texels. An array has 0 along an axis that it lacks, and its layers along the third."""
        cuda, (width, height, depth) = self._cuda, (*extent, 0, 0)[:3]
        shape = cuda.CUDA_ARRAY3D_DESCRIPTOR()
        shape.Width, shape.Height, shape.Depth = width, height, layers or depth
        shape.Format, shape.NumChannels = self._format(texels.channel), texels.channels
        shape.Flags = cuda.CUDA_ARRAY3D_LAYERED if layers else 0
        (array,) = self._call("cuArray3DCreate", shape)
        self._resources.callback(cuda.cuArrayDestroy, array)
        copy = cuda.CUDA_MEMCPY3D()
        copy.srcMemoryType, copy.srcDevice = cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE, texels.address
        copy.dstMemoryType, copy.dstArray = cuda.CUmemorytype.CU_MEMORYTYPE_ARRAY, array
        copy.srcPitch = copy.WidthInBytes = width * texels.channels * texels.channel.bits // 8
        copy.srcHeight = copy.Height = height or 1
        copy.Depth = layers or depth or 1
        self._call("cuMemcpy3D", copy)
        resource = cuda.CUDA_RESOURCE_DESC()
        resource.resType, resource.res.array.hArray = cuda.CUresourcetype.CU_RESOURCE_TYPE_ARRAY, array
        return self._texture(resource, texels.channel, sampler)

    def _format(self, channel: Channel) -> Any:
        name = f"{'' if channel.is_signed else 'UN'}SIGNED_INT{channel.bits}"
        if channel.encoding == "f":
            name = "HALF" if channel.bits == 16 else "FLOAT"
        return getattr(self._cuda.CUarray_format, f"CU_AD_FORMAT_{name}")

    def _texture(self, resource: Any, channel: Channel, sampler: Sampler) -> int:
        cuda, how = self._cuda, self._cuda.CUDA_TEXTURE_DESC()
        mode, filter_ = (
            _ADDRESS_MODES[sampler.addressing],
            "LINEAR" if sampler.filter == "linear" else "POINT",
        )
        how.addressMode = [getattr(cuda.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{mode}")] * 3
        how.filterMode = getattr(cuda.CUfilter_mode, f"CU_TR_FILTER_MODE_{filter_}")
        how.flags = cuda.CU_TRSF_NORMALIZED_COORDINATES * sampler.normalized
        how.flags |= 0 if channel.is_float else cuda.CU_TRSF_READ_AS_INTEGER
        (texture,) = self._call("cuTexObjectCreate", resource, how, None)
        self._resources.callback(cuda.cuTexObjectDestroy, texture)
        return int(texture)

    def launch(
        self,
        entry: str,
        groups: Sequence[int],
        block: Sequence[int],
        shared: int,
        parameters: Sequence[bytes],
    ) -> bytes:
        """Returns when the kernel has ended, with what it printed."""
        (function,) = self._call("cuModuleGetFunction", self._module, entry.encode())
        if shared:
            attribute = self._cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, attribute, shared)
        values = [ctypes.create_string_buffer(parameter) for parameter in parameters]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        listed = ctypes.addressof(pointers) if values else 0
        with tempfile.TemporaryFile() as printed:
            with _standard_output_in(printed):
                self._call("cuLaunchKernel", function, *groups, *block, shared, 0, listed, 0)
                self._call("cuCtxSynchronize")
            printed.seek(0)
            return printed.read()

    def _call(self, name: str, *arguments: object) -> list[Any]:
        status, *results = getattr(self._cuda, name)(*arguments)
        if status != self._cuda.CUresult.CUDA_SUCCESS:
            raise DeviceFault(f"NVIDIA's driver answered {name} with {status.name}")
        return list(results)


@contextmanager
def _standard_output_in(file: IO[bytes]) -> Iterator[None]:
    """The driver prints for a kernel through the C library, which Python's own redirection does not reach."""
    flush = ctypes.CDLL(None).fflush
    flush(None)
    usual = os.dup(1)
    try:
        os.dup2(file.fileno(), 1)
        yield
    finally:
        flush(None)
        os.dup2(usual, 1)
        os.close(usual)

"""The few calls of NVIDIA's driver that one launch needs, on the first device."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from nirsat.engine.support.errors import missing_extra
from nirsat.engine.target.backend import DeviceFault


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

    def launch(
        self,
        entry: str,
        groups: Sequence[int],
        block: Sequence[int],
        shared: int,
        parameters: Sequence[bytes],
    ) -> None:
        """Returns when the kernel has ended."""
        (function,) = self._call("cuModuleGetFunction", self._module, entry.encode())
        if shared:
            attribute = self._cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            self._call("cuFuncSetAttribute", function, attribute, shared)
        values = [ctypes.create_string_buffer(parameter) for parameter in parameters]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        listed = ctypes.addressof(pointers) if values else 0
        self._call("cuLaunchKernel", function, *groups, *block, shared, 0, listed, 0)
        self._call("cuCtxSynchronize")

    def _call(self, name: str, *arguments: object) -> list[Any]:
        status, *results = getattr(self._cuda, name)(*arguments)
        if status != self._cuda.CUresult.CUDA_SUCCESS:
            raise DeviceFault(f"NVIDIA's driver answered {name} with {status.name}")
        return list(results)

"""Copies between array libraries: device data to the host, and results back to the caller."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._process.warnings import warn

DLPACK_HOST = (1, 3)  # Ordinary and pinned memory.
_DLPACK_CUDA = (2, 13)  # Device and managed memory.
_DLPACK_OTHER = 12  # The protocol's code for any device that it has no name for.

_warned_of_host_copy = False


def warn_of_host_copy(reason: str, remedy: str = "") -> None:
    """Say, once in a process, that device data is being copied to the host."""
    global _warned_of_host_copy
    if not _warned_of_host_copy:
        _warned_of_host_copy = True
        warn(f"{reason}, so it is copied to the host. {remedy}".strip())


def dlpack_device(array: Array) -> int | None:
    try:
        return array.__dlpack_device__()[0] if hasattr(array, "__dlpack_device__") else None
    except BufferError:  # JAX says this of a TPU.
        return _DLPACK_OTHER


def is_on_cuda(array: Array) -> bool:
    place = dlpack_device(array)
    return place in _DLPACK_CUDA or (place is None and hasattr(array, "__cuda_array_interface__"))


def to_numpy(array: Array) -> HostArray:
    """Any library's array on the host. For device data this is a copy, and waits for the device."""
    if isinstance(array, np.ndarray):
        return array
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        return np.asarray(array.detach().cpu().numpy())
    if (jax := sys.modules.get("jax")) and isinstance(array, jax.Array):
        return np.asarray(array)  # NumPy's DLPack has no bfloat16.
    if hasattr(array, "copy_to_host"):  # Numba
        return np.asarray(array.copy_to_host())
    if hasattr(array, "__cuda_array_interface__") and hasattr(array, "get"):  # CuPy
        return np.asarray(array.get())
    if hasattr(array, "__dlpack__"):
        on_host = dlpack_device(array) in DLPACK_HOST
        return np.from_dlpack(array) if on_host else np.from_dlpack(array, device="cpu")
    return np.asarray(array)


class Origin(NamedTuple):
    """The array type and device in which a caller gets array results."""

    xp: Any = None
    """None for NumPy."""
    device: Any = None
    keep: bool = False
    """Set for device arrays with no namespace, which get the backend's own arrays."""
    on_gpu: bool = False

    @classmethod
    def of(cls, data: Any) -> Origin:
        if isinstance(data, np.ndarray | list):
            return cls()
        import array_api_compat

        if not array_api_compat.is_array_api_obj(data):
            return cls(keep=hasattr(data, "__cuda_array_interface__"))
        xp, device = array_api_compat.array_namespace(data), array_api_compat.device(data)
        if array_api_compat.is_jax_array(data):
            has_64_bits = sys.modules["jax"].config.jax_enable_x64
            if has_64_bits and len(data.devices()) > 1:
                # A result's length need not divide among them. On no named device, it mixes with
                # arrays of any sharding.
                return cls(xp)
        else:
            has_64_bits = getattr(device, "type", None) != "mps"
        if not has_64_bits:
            return cls()
        if array_api_compat.is_torch_array(data):  # Its DLPack refuses many tensors.
            return cls(xp, device, on_gpu=device.type == "cuda")
        return cls(xp, device, on_gpu=is_on_cuda(data))

    def empty(self) -> Array:
        """An array of no items, of this type and on this device."""
        # The CuPy namespace heeds `device` in `asarray` alone.
        return self.xp.asarray([], device=self.device)

    def restore(self, array: Array) -> Array:
        """A backend's array as the caller's type, on the caller's device."""
        if self.xp is None:
            return array if self.keep else to_numpy(array)
        if not self.on_gpu:  # Its library may have no way to read a GPU's memory.
            array = to_numpy(array)
        if isinstance(array, np.ndarray):
            if not (array.flags.c_contiguous and min(array.strides, default=0) >= 0):
                array = array.copy()  # torch takes no negative strides.
            if array.dtype == np.float16 and not hasattr(self.xp, "float16"):
                array = array.astype(np.float32)
            return self.xp.asarray(array, device=self.device)
        import array_api_compat

        if array_api_compat.array_namespace(array) is self.xp:
            return array
        # JAX computes only on memory aligned to 16 bytes, which a view need not be.
        copy = has_negative_stride(array) or array_api_compat.is_jax_namespace(self.xp)
        array = array_api_compat.array_namespace(array).asarray(array, copy=copy or None)
        restored = self.xp.from_dlpack(array)
        if array_api_compat.is_torch_namespace(self.xp):
            # `Tensor.record_stream` does nothing for memory that torch did not give to a tensor.
            restored = restored.clone()
        return array_api_compat.to_device(restored, self.device)


def has_negative_stride(array: Array) -> bool:
    """torch has no such arrays, and its DLPack import aborts on one."""
    return any(stride < 0 for stride in getattr(array, "strides", ()))

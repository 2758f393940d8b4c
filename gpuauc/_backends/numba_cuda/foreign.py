"""Where another library's device array lies, and which stream writes it."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

from gpuauc._inputs.column import Column

DEFAULT_STREAM = 1
"""``CU_STREAM_LEGACY``. Producers that name no stream, or stream 0, work on this one."""


class DeviceItems(NamedTuple):
    """The items of a device array. `owner` keeps them alive."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    stream: int
    owner: object


def layout_of(column: Column) -> DeviceItems:
    """Describe a column that is on a GPU, with no copy and no waiting."""
    array, itemsize = column.values, column.dtype.width // 8
    interface = getattr(array, "__cuda_array_interface__", None)
    torch = torch_of(array)
    # JAX's interface names no stream and waits for none, but its DLPack export orders them.
    if interface is None or (hasattr(array, "__dlpack__") and not (torch or "stream" in interface)):
        from cuda.core.utils import StridedMemoryView

        view = StridedMemoryView.from_dlpack(array, stream_ptr=DEFAULT_STREAM)
        strides = view.strides and tuple(stride * itemsize for stride in view.strides)
        array, interface = view, {"data": (view.ptr,), "strides": strides}
    elif hasattr(array, "__cuda_ndarray__"):  # Numba's interface calls a broadcast array packed.
        interface["strides"] = array.strides
    if interface.get("mask") is not None:
        raise TypeError(f"{column.name} is a masked device array; drop its masked rows first.")
    if torch:  # Its interface never names a stream.
        stream = torch.cuda.current_stream(array.device).cuda_stream
    else:
        stream = interface.get("stream")
    shape = tuple(map(int, column.shape))
    strides = interface.get("strides") or packed_strides(shape, itemsize)
    address = int(interface["data"][0])
    return DeviceItems(
        address, shape, tuple(map(int, strides)), int(stream or DEFAULT_STREAM), array
    )


def packed_strides(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def torch_of(array: object) -> Any:
    """The torch module if this is one of its tensors, otherwise None."""
    torch = sys.modules.get("torch")
    return torch if torch and isinstance(array, torch.Tensor) else None


def gpu_number(column: Column, address: int) -> int:
    """Which GPU holds a column's first item."""
    from cuda.bindings import driver

    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    status, number = driver.cuPointerGetAttribute(attribute, address)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise ValueError(f"{column.name} does not point to CUDA memory ({status.name}).")
    return int(number)

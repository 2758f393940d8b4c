"""Sharing a GPU with other libraries: their arrays, streams and memory."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gpuauc._inputs.dtypes import Array

_torch_allocator: ContextVar[Any] = ContextVar("gpuauc_torch_allocator", default=None)
"""``torch.cuda``, while CuPy's allocations are taken from it."""


class Sharing:
    """Whichever device is current, on its current stream."""

    def __init__(self, cupy: Any) -> None:
        self.cupy = cupy

    def current_device(self) -> int:
        return int(self.cupy.cuda.runtime.getDevice())

    def free_memory(self) -> int:
        """What the driver has free, and what the allocator in use holds idle."""
        free: int = self.cupy.cuda.runtime.memGetInfo()[0]
        if (cuda := _torch_allocator.get()) is not None:
            return int(free + cuda.memory_reserved() - cuda.memory_allocated())
        pool = self.cupy.get_default_memory_pool()
        free += pool.free_bytes()
        limit = pool.get_limit()
        return max(0, min(free, limit - pool.used_bytes())) if limit else free

    def adopt(self, array: Array) -> Array:
        """Any library's device array as CuPy's, with no copy, and ready on the current stream.

        A library that knows nothing of this stream would reuse the memory under our kernels. So
        the stream is waited for when the result and its views are let go.
        """
        adopted = self._as_cupy(array)
        on_own_stream = adopted is array or (
            _torch_allocator.get() is not None and _is_tensor(array)
        )
        if not on_own_stream:
            weakref.finalize(adopted, self.cupy.cuda.get_current_stream().synchronize)
        return adopted

    def scope(self, array: Array) -> AbstractContextManager[object]:
        """Make a device array's own device current and, for torch, its stream and allocator."""
        if _is_tensor(array):
            return self._torch_scope(sys.modules["torch"], array.device.index)
        device: AbstractContextManager[object] = self._as_cupy(array).device
        return device

    def _as_cupy(self, array: Array) -> Array:
        if isinstance(array, self.cupy.ndarray):
            return array
        if hasattr(array, "__dlpack__"):  # `asarray` would not order the streams.
            return self.cupy.from_dlpack(array)
        cuda, (address, _) = self.cupy.cuda, array.__cuda_array_interface__["data"]
        # On any other device than the array's own, `asarray` would copy it.
        with cuda.Device(cuda.UnownedMemory(address, 0, array).device_id if address else None):
            return self.cupy.asarray(array)

    @contextmanager
    def _torch_scope(self, torch: Any, device: int) -> Iterator[None]:
        # Two pools would starve each other in a training loop, so torch's is borrowed.
        cuda = self.cupy.cuda
        stream = torch.cuda.current_stream(device).cuda_stream
        release = torch.cuda.caching_allocator_delete

        def allocate(size: int, device: int) -> Any:
            own_stream = cuda.get_current_stream().ptr
            try:
                return torch.cuda.caching_allocator_alloc(size, device, own_stream)
            except torch.cuda.OutOfMemoryError as error:
                # It is a RuntimeError, which CuPy's sort would print and not pass on.
                raise MemoryError(str(error)) from None

        allocator = cuda.PythonFunctionAllocator(allocate, lambda address, _: release(address))
        with (
            torch.cuda.device(device),
            cuda.Device(device),
            cuda.Stream.from_external(_ForeignStream(stream)),
            cuda.using_allocator(allocator.malloc),
        ):
            token = _torch_allocator.set(torch.cuda)
            try:
                yield
            finally:
                _torch_allocator.reset(token)


def _is_tensor(array: Array) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(array, torch.Tensor)


class _ForeignStream(NamedTuple):
    """The CUDA stream protocol, which the streams of older torch releases lack."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

"""Sharing a GPU with other libraries: their arrays, streams and memory."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, NamedTuple

from gpuauc._backends import torch_memory
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array

# torch calls its default stream 0. CuPy may be set to read 0 as a stream for each thread, so it is
# given the handle that can only mean the default stream, ``cudaStreamLegacy``.
_DEFAULT_STREAM = 1
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
# Smaller arrays are many, and what they leave in a pool starves nobody.
_POOLED_BYTES = 2**18

_torch_allocator: ContextVar[Any] = ContextVar("gpuauc_torch_allocator", default=None)
"""``torch.cuda``, while CuPy's allocations are taken from it."""


class Sharing:
    """Whichever device is current, on its current stream."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._cuda = cupy, cupy.cuda

    def current_device(self) -> int:
        return int(self._cuda.runtime.getDevice())

    def serves_torch(self) -> bool:
        """Whether the scope is a tensor's, with torch's stream and memory."""
        return _torch_allocator.get() is not None

    def free_memory(self) -> int:
        """What the driver has free, and what the allocator in use holds idle."""
        free: int = self._cuda.runtime.memGetInfo()[0]
        if (torch_cuda := _torch_allocator.get()) is not None:
            return free + torch_memory.idle_bytes(torch_cuda, self.current_device())
        pool = self._allocator_owner()
        if pool is self:
            pool = self._cupy.get_default_memory_pool()
        if not hasattr(pool, "free_bytes"):  # A bare function, such as RMM's.
            return free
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
            weakref.finalize(adopted, self._cuda.get_current_stream().synchronize)
        return adopted

    @contextmanager
    def scope(self, anchor: Column) -> Iterator[None]:
        """Make the anchor's device current, and take memory where its library's users want."""
        array = anchor.values
        if anchor.on_gpu and _is_tensor(array):
            with self._torch_stream(array), self._torch_memory():
                yield
            return
        # An array that came from no pool is our own, made in such a scope as this.
        uses_pool = isinstance(array, self._cupy.ndarray) and not self._is_unpooled(array)
        with (
            self._as_cupy(array).device if anchor.on_gpu else nullcontext(),
            nullcontext() if uses_pool else self._leaving_no_scratch(),
        ):
            yield

    def _as_cupy(self, array: Array) -> Array:
        if isinstance(array, self._cupy.ndarray):
            return array
        if _is_tensor(array):
            return self._from_torch(array)
        if hasattr(array, "__dlpack__"):  # `asarray` would not order the streams.
            return self._cupy.from_dlpack(array)
        cuda, (address, _) = self._cuda, array.__cuda_array_interface__["data"]
        # On any other device than the array's own, `asarray` would copy it.
        with cuda.Device(cuda.UnownedMemory(address, 0, array).device_id if address else None):
            return self._cupy.asarray(array)

    def _from_torch(self, tensor: Array) -> Array:
        """torch exports a tensor only from its own device, and to no per-thread stream."""
        if _torch_allocator.get() is not None and tensor.device.index == self.current_device():
            return self._cupy.from_dlpack(tensor)
        with self._torch_stream(tensor):
            array = self._cupy.from_dlpack(tensor)
            written = self._cuda.get_current_stream().record(self._cuda.Event(disable_timing=True))
        self._cuda.get_current_stream().wait_event(written)
        return array

    @contextmanager
    def _torch_stream(self, tensor: Array) -> Iterator[None]:
        """The tensor's device, and torch's current stream there."""
        torch_cuda, device = sys.modules["torch"].cuda, tensor.device.index
        stream = _ForeignStream(torch_cuda.current_stream(device).cuda_stream or _DEFAULT_STREAM)
        with (
            torch_cuda.device(device),
            self._cuda.Device(device),
            self._cuda.Stream.from_external(stream),
        ):
            yield

    @contextmanager
    def _torch_memory(self) -> Iterator[None]:
        cuda, torch_cuda = self._cuda, sys.modules["torch"].cuda
        release = torch_cuda.caching_allocator_delete

        def allocate(size: int, device: int) -> Any:
            # torch keeps idle memory by stream handle, so it must get its own name for the stream.
            handle = cuda.get_current_stream().ptr
            stream = 0 if handle == _DEFAULT_STREAM else handle
            with torch_memory.failing_with_memory_error(torch_cuda):
                address = torch_cuda.caching_allocator_alloc(size, device, stream)
            if not address:  # An allocator that is plugged in may fail as malloc does.
                raise MemoryError(f"torch's allocator has no room for {size:,} more bytes.")
            return address

        allocator = cuda.PythonFunctionAllocator(allocate, lambda address, _: release(address))
        token = _torch_allocator.set(torch_cuda)
        try:
            with cuda.using_allocator(allocator.malloc):
                yield
        finally:
            _torch_allocator.reset(token)

    def _leaving_no_scratch(self) -> AbstractContextManager[object]:
        """For callers who have no use for CuPy's pool, and whose framework could not reach it.

        One who has chosen an allocator, or a limit for the pool, keeps that choice.
        """
        pool = self._allocator_owner()
        if pool is not self._cupy.get_default_memory_pool() or pool.get_limit():
            return nullcontext()
        unpooled: AbstractContextManager[object] = self._cuda.using_allocator(self._unpooled)
        return unpooled

    def _unpooled(self, size: int) -> Any:
        """An allocator whose large arrays go back to the driver as soon as they are let go."""
        cuda, pool = self._cuda, self._cupy.get_default_memory_pool()
        if 0 < size < _POOLED_BYTES:
            return pool.malloc(size)
        for _ in range(2):
            try:
                return cuda.MemoryPointer(cuda.Memory(size), 0)
            except cuda.runtime.CUDARuntimeError as error:
                if error.status != _OUT_OF_MEMORY:
                    raise
            pool.free_all_blocks()
        raise MemoryError(f"GPU {self.current_device()} has no room for {size:,} more bytes.")

    def _is_unpooled(self, array: Array) -> bool:
        return type(array.data.mem) is self._cuda.Memory

    def _allocator_owner(self) -> Any:
        """The pool, or whatever else, whose method is CuPy's current allocator."""
        return getattr(self._cuda.get_allocator(), "__self__", None)


def _is_tensor(array: Array) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(array, torch.Tensor)


class _ForeignStream(NamedTuple):
    """The CUDA stream protocol, which the streams of older torch releases lack."""

    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

"""Columns onto the current device. Host data goes through a few pinned buffers."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np

from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.sharing import Sharing
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray

Chunk = tuple[Column, ...]


class Loader:
    def __init__(self, gpu: Gpu, sharing: Sharing) -> None:
        self._gpu, self._sharing = gpu, sharing
        self._cuda = gpu.cupy.cuda
        self._lock = threading.Lock()
        # A buffer that was let go before its copy had ended would be handed out and overwritten.
        self._in_flight: deque[tuple[Any, HostArray]] = deque()
        self._bytes_in_flight = 0

    def asarray(self, column: Column) -> Array:
        storage = column.dtype.storage
        if not column.on_gpu:
            array = self._gpu.empty(column.size, storage)
            self._upload(column.values, array, self._cuda.get_current_stream())
            return array.reshape(column.shape)
        array = self._sharing.adopt(column.values)
        if array.dtype != storage:
            array = array.view(storage)
        if array.device.id != self._cuda.runtime.getDevice():
            array = self._from_other_device(array)
        return array

    def load(self, column: Column) -> Column:
        array = self.asarray(column)
        if not array.flags.c_contiguous:  # As integers, which no floating-point mode touches.
            bits = self._gpu.cupy.ascontiguousarray(array.view(column.dtype.unsigned))
            array = bits.view(array.dtype)
        return _loaded(column, array if array.ndim == 1 else array.reshape(-1))

    def load_ahead(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """A thread fills one set of device buffers, on its own stream, while the other is read.

        So the copy goes on even while the caller waits for the device.
        """
        main, side = self._cuda.get_current_stream(), self._cuda.Stream(non_blocking=True)
        device = self._cuda.Device()
        buffers: list[dict[int, Array]] = [{}, {}]

        def copy(chunk: Chunk, targets: Chunk, released: Any) -> None:
            # Leaving ``with device`` would go back to device 0, and open a context there.
            device.use()
            side.wait_event(released)
            for column, target in zip(chunk, targets, strict=True):
                if not column.on_gpu:
                    self._upload(column.values, target.values, side)

        def start(chunk: Chunk) -> tuple[Chunk, Future[None]]:
            buffers.reverse()
            targets = tuple(
                column if column.on_gpu else self._target(column, buffers[0], position)
                for position, column in enumerate(chunk)
            )
            return targets, worker.submit(copy, chunk, targets, self._mark(main))

        source = iter(chunks)
        try:
            with ThreadPoolExecutor(1, "gpuauc-upload") as worker:
                coming = next(map(start, source), None)
                while coming is not None:
                    targets, copying = coming
                    copying.result()
                    main.wait_event(self._mark(side))
                    coming = next(map(start, source), None)
                    yield tuple(map(self.load, targets))
        finally:
            # If the caller stops early, the buffers must not be reused under a copy.
            with device:
                main.wait_event(self._mark(side))

    def _target(self, column: Column, buffers: dict[int, Array], position: int) -> Column:
        storage = column.dtype.storage
        n_bytes = column.size * storage.itemsize
        if position not in buffers or buffers[position].size < n_bytes:
            buffers.pop(position, None)
            buffers[position] = self._gpu.empty(n_bytes, np.uint8)
        return _loaded(column, buffers[position][:n_bytes].view(storage))

    def _upload(self, values: HostArray, target: Array, stream: Any) -> None:
        """Start a copy into a flat array. On return, `values` has been read."""
        limits = self._gpu.limits
        native, start = values.dtype.newbyteorder("="), 0
        for piece in _pieces(values, max(1, limits.staging_bytes // native.itemsize)):
            self._retire(limits.staging_bytes * limits.staging_buffers - piece.nbytes)
            staged = np.frombuffer(self._cuda.alloc_pinned_memory(piece.nbytes), native, piece.size)
            np.copyto(staged.reshape(piece.shape), piece)
            target[start : start + piece.size].set(staged.view(target.dtype), stream)
            start += piece.size
            with self._lock:
                self._in_flight.append((self._mark(stream), staged))
                self._bytes_in_flight += staged.nbytes

    def _retire(self, most_bytes: int) -> None:
        """Let go of the buffers that have arrived, and wait until at most this much has not."""
        with self._lock:
            while self._in_flight:
                arrival, staged = self._in_flight[0]
                if not arrival.done:
                    if self._bytes_in_flight <= most_bytes:
                        return
                    arrival.synchronize()
                self._in_flight.popleft()
                self._bytes_in_flight -= staged.nbytes

    def _mark(self, stream: Any) -> Any:
        return stream.record(self._cuda.Event(disable_timing=True))

    def _from_other_device(self, array: Array) -> Array:
        """CuPy orders no streams across devices, so this waits for both."""
        with array.device:
            array = self._gpu.cupy.ascontiguousarray(array)
            array.device.synchronize()
        copied = self._gpu.cupy.asarray(array)
        self._cuda.get_current_stream().synchronize()
        return copied


def _loaded(column: Column, array: Array) -> Column:
    return Column(array, column.dtype, column.name, True, None, column.categories)


def _pieces(values: HostArray, most: int) -> Iterator[HostArray]:
    """Views of at most this many items, which together are the array in C order."""
    if values.size <= most:
        yield from [values] if values.size else []
    elif (step := most // (values.size // len(values))) == 0:
        for row in values:
            yield from _pieces(row, most)
    else:
        for start in range(0, len(values), step):
            yield values[start : start + step]

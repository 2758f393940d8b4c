"""Thrust's sorts, which the wheel holds only as machine code for GPUs. NumPy's stand in."""

import ctypes
import math

import numpy as np

from tests.mock_device import streams
from tests.mock_device.calls import Address, Handle, Int, Out, as_c_function
from tests.mock_device.machine import Refusal, Status, machine

_DTYPES = "bBhHiIlLefdFD?"  # In the order of CuPy's type_dispatcher.cuh.


def sorter(thrust):
    """``sort_in_python`` of libraries.cpp. `thrust` is CuPy's library, which lends it memory."""
    allocate = ctypes.CFUNCTYPE(Address, Address, Address)(("cupy_malloc", thrust))
    free = ctypes.CFUNCTYPE(Int, Address, Address)(("cupy_free", thrust))

    def sort(dtype, keys, order, shape, ndim, stream, allocator):
        if 0 in shape[:ndim]:
            return
        keys = _array_at(keys, shape[:ndim], _DTYPES[dtype])
        order = _array_at(order, keys.shape, np.int64) if order else None
        if keys.size >= 2**31:
            raise Refusal(Status.INVALID_VALUE)
        # The radix sort takes a second buffer, and about 0.2 bytes a key for its counters.
        n_bytes = keys.nbytes + (0 if order is None else order.nbytes) + keys.size // 5
        if not (scratch := allocate(allocator, n_bytes)):
            raise Refusal(Status.OUT_OF_MEMORY)
        with machine.lock:
            for usage in machine.watchers:
                usage.note_sort(keys.size, keys.itemsize, 0 if order is None else order.itemsize)
            streams.for_work(stream).enqueue(lambda: _sort(keys, order))
        free(allocator, scratch)

    return as_c_function(sort, (Int, Address, Address, Out(ctypes.c_long), Int, Handle, Address))


def _sort(keys, order):
    if order is not None:
        order[...] = keys.argsort(kind="stable")
    keys.sort(kind=None if keys.dtype.kind in "iu" else "stable")


def _array_at(address, shape, dtype):
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * n_bytes).from_address(address), dtype).reshape(shape)

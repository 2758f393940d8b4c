"""Another library's arrays and streams, on the mock device."""

import ctypes
import weakref

import numpy as np

from tests.mock_device import memory, streams
from tests.mock_device.machine import machine


def bytes_at(address, size):
    return np.frombuffer((ctypes.c_uint8 * size).from_address(address), np.uint8)


def allocate(size, gpu=0):
    """Poisoned bytes. Like a pool's, they are given back with no wait for the device."""
    heap = memory.heaps()[gpu]

    def free():
        with machine.lock:
            heap.free(address)

    with machine.lock:
        address = heap.allocate(size or 1)
    block = bytes_at(address, size or 1)
    weakref.finalize(block.base, free)
    return block


def new_stream(gpu=0):
    """The handle of a stream that takes no turns with the default one."""
    stream = streams.Stream(blocking=False)
    stream.device = gpu
    return streams.created.add(stream)


class Foreign:
    """A device array that has nothing but the CUDA array interface.

    It views a copy of all the memory that `values` is a view of, so that its layout is the same.
    """

    def __init__(self, values, gpu=0, **fields):
        values = np.asarray(values)
        low, high = np.lib.array_utils.byte_bounds(values)
        padding = low % 8
        block = allocate(padding + high - low, gpu)
        ctypes.memmove(block.ctypes.data + padding, low, high - low)
        offset = padding + values.ctypes.data - low
        self.values = np.ndarray(values.shape, values.dtype, block, offset, values.strides)
        self.__cuda_array_interface__ = self.values.__array_interface__ | fields

    @property
    def T(self):
        return Foreign(self.values.T)

    def __getitem__(self, index):
        return Foreign(self.values[index])

    def __setitem__(self, index, values):
        self.values[index] = values

    def write_later(self, values):
        """Queue a write on this array's stream."""
        stream = self.__cuda_array_interface__.get("stream") or streams.LEGACY
        streams.find(stream).enqueue(lambda: np.copyto(self.values, values))

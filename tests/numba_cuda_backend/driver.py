"""A stand-in for the CUDA driver, with two GPUs in host memory.

Numba's simulator replaces device arrays, streams and contexts with stubs that accept anything.
Here numba-cuda's own classes run instead, down to their calls into the driver.
"""

import ctypes
import threading
import weakref
from collections import defaultdict
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver as binding
from numba.cuda.cudadrv import driver as numba_driver

POISON = 0xA5
_OK = binding.CUresult.CUDA_SUCCESS


class Allocation(NamedTuple):
    size: int
    gpu: int
    memory: object


class _Contexts(threading.local):
    def __init__(self):
        self.stack = []


class Driver:
    """Its ``cu*`` methods are the driver's functions. A context's handle is its GPU plus 1."""

    def __init__(self):
        self.capacity = 2**30
        self.allocations = {}
        self.peak = 0
        self.contexts = _Contexts()
        self.pending = defaultdict(list)
        """By stream: work that is done only when something is ordered after it."""
        self.used_streams = set()
        self._events = {}

    @property
    def gpu(self):
        assert self.contexts.stack, "no context is current"
        return self.contexts.stack[-1] - 1

    def register(self, address, size, owner, gpu=0):
        """Count memory that another library allocated as a GPU's, while `owner` lives."""
        entry = self.allocations[address] = Allocation(size, gpu, None)
        weakref.finalize(
            owner, lambda: self.allocations.get(address) is entry and self.cuMemFree(address)
        )

    def used(self):
        """The bytes that Numba holds on the current GPU."""
        own = (each for each in list(self.allocations.values()) if each.memory is not None)
        return sum(each.size for each in own if each.gpu == self.gpu)

    def find(self, address, size):
        for start, allocation in list(self.allocations.items()):
            if start <= address and address + size <= start + allocation.size:
                return allocation
        return None

    def memory(self, address, size):
        """Some bytes, which must lie within one live allocation on the current GPU."""
        allocation = self.find(address, size)
        assert allocation is not None, "an access is outside every allocation"
        assert allocation.gpu == self.gpu, "an access is to another GPU's memory"
        return np.ctypeslib.as_array(ctypes.cast(address, ctypes.POINTER(ctypes.c_uint8)), (size,))

    def run_on(self, stream):
        """Called before each piece of work on a stream."""
        stream = int(stream) or 1
        self.used_streams.add(stream)
        while self.pending[stream]:
            self.pending[stream].pop(0)()

    def cuInit(self, flags):
        return (_OK,)

    def cuDeviceGetCount(self):
        return _OK, 2

    def cuCtxGetCurrent(self):
        return _OK, binding.CUcontext(self.contexts.stack[-1] if self.contexts.stack else 0)

    def cuCtxGetDevice(self):
        return _OK, self.gpu

    def cuCtxPushCurrent(self, context):
        self.contexts.stack.append(int(context))
        return (_OK,)

    def cuCtxPopCurrent(self):
        return _OK, binding.CUcontext(self.contexts.stack.pop())

    def cuMemGetInfo(self):
        return _OK, self.capacity - self.used(), self.capacity

    def cuMemAlloc(self, size):
        assert size > 0
        if size > self.cuMemGetInfo()[1]:
            return binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY, None
        memory = np.full(size, POISON, np.uint8)
        self.allocations[memory.ctypes.data] = Allocation(size, self.gpu, memory)
        self.peak = max(self.peak, self.used())
        return _OK, binding.CUdeviceptr(memory.ctypes.data)

    def cuMemFree(self, address):
        del self.allocations[int(address)]
        return (_OK,)

    def cuPointerGetAttribute(self, attribute, address):
        assert attribute == binding.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        allocation = self.find(address, 1)
        return (_OK, allocation.gpu) if allocation else (binding.CUresult(1), None)

    def cuMemcpyHtoDAsync(self, target, source, size, stream=0):
        self.run_on(stream)
        ctypes.memmove(self.memory(int(target), size).ctypes.data, source, size)
        return (_OK,)

    def cuMemcpyDtoHAsync(self, target, source, size, stream=0):
        self.run_on(stream)
        ctypes.memmove(target, self.memory(int(source), size).ctypes.data, size)
        return (_OK,)

    cuMemcpyHtoD, cuMemcpyDtoH = cuMemcpyHtoDAsync, cuMemcpyDtoHAsync

    def cuStreamSynchronize(self, stream):
        self.run_on(stream)
        return (_OK,)

    def cuEventCreate(self, flags):
        self._events[handle := len(self._events) + 1] = []
        return _OK, binding.CUevent(handle)

    def cuEventRecord(self, event, stream):
        self._events[event] = self.pending.pop(int(stream), [])
        return (_OK,)

    def cuStreamWaitEvent(self, stream, event, flags):
        self.pending[int(stream)] += self._events[event]
        return (_OK,)

    def cuEventDestroy(self, event):
        return (_OK,)

    def device(self, number):
        """In place of ``cuda.core.Device``."""

        def set_current():
            self.contexts.stack[-1:] = [number + 1]

        return SimpleNamespace(
            device_id=number,
            compute_capability=(9, 0),
            name=f"Stand-in {number}",
            uuid=str(number),
            set_current=set_current,
            context=SimpleNamespace(handle=binding.CUcontext(number + 1)),
        )


DRIVER = Driver()


def install():
    """For the rest of the process, which must have no other use for CUDA."""
    for name in dir(Driver):
        if name.startswith("cu"):
            setattr(binding, name, getattr(DRIVER, name))
    numba_driver.ExperimentalDevice = DRIVER.device
    numba_driver.driver.is_initialized, numba_driver.driver.initialization_error = False, None


class Foreign:
    """Another library's device array, which has nothing but the CUDA array interface.

    It views a copy of all the memory that `values` is a view of, so that its layout is the same.
    """

    def __init__(self, values, gpu=0, **fields):
        values = np.asarray(values)
        low, high = np.lib.array_utils.byte_bounds(values)
        padding = low % 8
        self._memory = np.empty(padding + high - low, np.uint8)
        start = self._memory.ctypes.data + padding
        ctypes.memmove(start, low, high - low)
        DRIVER.register(start, high - low, self, gpu)
        offset = padding + values.ctypes.data - low
        self.values = np.ndarray(values.shape, values.dtype, self._memory, offset, values.strides)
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
        stream = self.__cuda_array_interface__.get("stream") or 1
        DRIVER.pending[stream].append(lambda: np.copyto(self.values, values))

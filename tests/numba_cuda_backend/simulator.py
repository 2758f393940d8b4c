"""Launches kernels in Numba's simulator, on the memory and streams of the mock device.

The simulator's own device arrays, streams and contexts are stubs that accept anything, so
numba-cuda's real classes run instead.

The simulator gives each CUDA thread a polled OS thread, which takes milliseconds a barrier. Here
a block's threads are greenlets. It is also stricter than a GPU:

- blocks, and threads between barriers, run in a seeded random order; a divergent barrier fails;
- shared and local memory start poisoned, and a negative index or a value that does not fit fails;
- arguments are typed and marshalled by numba-cuda, and must match a signature that CI compiles;
- a device array does not turn into a NumPy array by itself.
"""

import collections
import contextlib
import random
import sys
from types import SimpleNamespace

import greenlet
import numpy as np
from numba.cuda import dispatcher
from numba.cuda.cudadrv.devicearray import DeviceNDArray
from numba.cuda.simulator import kernel as simulated
from numba.cuda.simulator import kernelapi

from tests.mock_device import memory, numba_api, streams
from tests.mock_device.machine import machine
from tests.numba_cuda_backend import signatures
from tests.numba_cuda_backend.foreign import bytes_at

launches = collections.Counter()
"""By kernel name."""

_random = random.Random(0)
_USERS = {function.py_func.__module__: function.py_func for function in signatures.DEVICE_FUNCTIONS}


class _Array:
    """An array as a kernel sees it. Compiled code would let a negative index wrap around."""

    def __init__(self, values):
        self.dtype, self.size, self._items = values.dtype, values.size, memoryview(values)

    def __getitem__(self, index):
        assert index >= 0, "a negative index"
        return self._items[index]

    def __setitem__(self, index, value):
        assert index >= 0, "a negative index"
        self._items[index] = value


def _poisoned(size, dtype):
    return _Array(np.full(size * np.dtype(dtype).itemsize, memory.POISON, np.uint8).view(dtype))


def _shared_array(_, size, dtype):
    caller, shared = sys._getframe(1), greenlet.getcurrent().shared
    line = caller.f_code, caller.f_lineno
    if line not in shared:
        shared[line] = _poisoned(size, dtype)
    return shared[line]


class _Thread(greenlet.greenlet):
    def syncthreads(self):
        frame = sys._getframe(2)
        self.parent.switch((frame.f_code.co_name, frame.f_lineno, frame.f_back.f_lineno))


class _Block:
    """In place of the simulator's ``BlockManager``."""

    order = None

    def __init__(self, function, grid_dim, block_dim, debug):
        self._function, self._n_threads = function, block_dim[0]

    def run(self, grid_point, *arguments):
        threads = [_Thread(lambda: self._function(*arguments)) for _ in range(self._n_threads)]
        block, shared = kernelapi.Dim3(self.order[grid_point[0]], 0, 0), {}
        for number, thread in enumerate(threads):
            thread.blockIdx, thread.threadIdx = block, kernelapi.Dim3(number, 0, 0)
            thread.shared = shared
        while not threads[0].dead:
            _random.shuffle(threads)
            barriers = {thread.switch() for thread in threads}
            assert len(barriers) == 1, f"threads wait at different barriers: {barriers}"


def _in_kernel(argument):
    if not hasattr(argument, "__cuda_ndarray__"):
        return argument
    if not argument.size:
        return _Array(np.empty(0, argument.dtype))
    address = argument.__cuda_array_interface__["data"][0]
    assert address % argument.dtype.itemsize == 0, "a misaligned array"
    heap = memory.heap_of(address, argument.nbytes)
    assert heap is memory.heaps()[machine.device], "an array is not on the current GPU"
    return _Array(bytes_at(address, argument.nbytes).view(argument.dtype))


def _launch(kernel, arguments, config):
    name, types = kernel.py_func.__name__, tuple(map(kernel.typeof_pyval, arguments))
    assert types in signatures.signatures(kernel), f"{name} is not compiled for {types}"
    marshaller, marshalled = object.__new__(dispatcher._Kernel), []
    marshaller.extensions = []
    for kind, argument in zip(types, arguments, strict=True):
        marshaller._prepare_args(kind, argument, config.stream, [], marshalled)
    assert None not in marshalled

    with machine.lock, contextlib.ExitStack() as stack:
        launches[name] += 1
        assert numba_api.contexts.stack, "no context is current"
        # It runs at once, so that a kernel's fault is raised here.
        streams.for_work(int(config.stream.handle)).catch_up()
        _Block.order = _random.sample(range(config.griddim[0]), config.griddim[0])
        cuda = kernelapi.FakeCUDAModule(config.griddim, config.blockdim, 0)
        for function in _USERS.values():  # Once a launch, not at every call of a device function.
            stack.enter_context(kernelapi.swapped_cuda_module(function, cuda))
        run = simulated.FakeCUDAKernel(kernel.py_func, device=False)
        run[config.griddim, config.blockdim](*map(_in_kernel, arguments))


def _refuse_silent_copy(*_, **__):
    raise AssertionError("a Numba device array was handed to NumPy; use backend.asarray")


def install():
    """For the rest of the process, in which no kernel can then be compiled."""
    dispatcher.CUDADispatcher.call = _launch
    dispatcher.config.CUDA_LOW_OCCUPANCY_WARNINGS = False
    DeviceNDArray.__array__ = _refuse_silent_copy
    simulated.BlockManager = _Block
    kernelapi.threading = SimpleNamespace(current_thread=greenlet.getcurrent)
    kernelapi.FakeCUDAShared.array = _shared_array
    kernelapi.FakeCUDALocal.array = lambda _, size, dtype: _poisoned(size, dtype)
    for module in signatures.MODULES:
        for name, value in vars(module).items():
            if isinstance(value, dispatcher.CUDADispatcher) and value.targetoptions["device"]:
                setattr(module, name, value.py_func)

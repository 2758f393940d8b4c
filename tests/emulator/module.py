"""A stand-in for the `cupy` module: the names that the backend uses, and no others."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.emulator import arrays, launch, namespace, streams
from tests.emulator.state import N_DEVICES, POISON, state


class PythonFunctionAllocator:
    def __init__(self, malloc_func, free_func):
        self._functions = malloc_func, free_func

    def malloc(self, size):
        return _Borrowed(size, *self._functions)


class _Borrowed:
    address = None

    def __init__(self, size, malloc_func, free_func):
        self._device, self._free = state.local.device, free_func
        self.address = malloc_func(size, self._device)

    def __del__(self):
        if self.address:
            self._free(self.address, self._device)


@contextmanager
def using_allocator(allocator=None):
    previous, state.local.allocator = state.local.allocator, allocator
    try:
        yield
    finally:
        state.local.allocator = previous


def _properties(device):
    return {"name": b"Emulated GPU", "totalGlobalMem": state.capacity, "major": 7, "minor": 5}


_pool = SimpleNamespace(
    free_bytes=lambda: 0, used_bytes=lambda: state.used_bytes, get_limit=lambda: 0
)

cupy = SimpleNamespace(
    RawModule=launch.RawModule,
    asarray=arrays.asarray,
    ascontiguousarray=arrays.ascontiguousarray,
    empty=arrays.empty,
    from_dlpack=namespace.from_dlpack,
    get_default_memory_pool=lambda: _pool,
    ndarray=arrays.ndarray,
    zeros=arrays.zeros,
    cuda=SimpleNamespace(
        Device=streams.Device,
        Event=streams.Event,
        PythonFunctionAllocator=PythonFunctionAllocator,
        Stream=streams.Stream,
        UnownedMemory=lambda ptr, size, owner: SimpleNamespace(device_id=arrays.device_of(ptr)),
        alloc_pinned_memory=lambda size: bytearray([POISON]) * size,
        get_allocator=lambda: None,
        Memory=None,
        driver=SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=launch.occupancy),
        get_current_stream=streams.get_current_stream,
        using_allocator=using_allocator,
        runtime=SimpleNamespace(
            getDevice=lambda: state.local.device,
            getDeviceCount=lambda: N_DEVICES,
            getDeviceProperties=_properties,
            memGetInfo=lambda: (state.capacity - state.used_bytes, state.capacity),
        ),
    ),
)

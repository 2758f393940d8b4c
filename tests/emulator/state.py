"""What the emulated devices have done, and the memory that they hold."""

import mmap
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

N_DEVICES = 2
POISON = 0xA5
_MAP_NORESERVE = 0x4000
_POISON_LIMIT = 2**30  # Larger arrays are zeros that take no memory until they are touched.


class DeviceError(AssertionError):
    """Something that a GPU would get wrong, crash on, or refuse."""


class Traffic(NamedTuple):
    """What one launch or library call asks of global memory; see traffic.h."""

    name: str
    n_bytes: int
    sectors: int
    atomics: int

    @classmethod
    def streamed(cls, name, n_bytes):
        """A model of a library call: whole sectors, and no atomics."""
        return cls(name, n_bytes, -(-n_bytes // 32), 0)

    @classmethod
    def of_sort(cls, size, key_bytes, value_bytes=0):
        """Onesweep: one read of the keys, and for each byte of a key one read and write of all."""
        moved = size * (key_bytes + 2 * key_bytes * (key_bytes + value_bytes))
        return cls.streamed("library sort (model)", moved)


@dataclass
class Usage:
    """What happened within `watch`."""

    syncs: int = 0
    """The times that the host waited for the device."""
    peak_bytes: int = 0
    """The most memory in use at once, beyond that in use at the start."""
    kernels: list = field(default_factory=list)
    """The name of each of our own kernels launched, in order."""
    sorts: list = field(default_factory=list)
    """The length of each call of the library's sort or argsort."""
    devices: set = field(default_factory=set)
    """The devices that any thread made current. From CUDA 12 on, that opens a context on each."""
    traffic: list = field(default_factory=list)
    """A `Traffic` for each launch, sort and fill."""
    counts_traffic: bool = False
    """Whether launches count their bytes and sectors too, which takes several times as long."""
    base_bytes: int = 0

    @property
    def global_atomics(self):
        return sum(step.atomics for step in self.traffic)


class _Local(threading.local):
    device = 0
    stream = None
    allocator = None


class State:
    def __init__(self):
        self.local = _Local()
        self.lock = threading.RLock()
        self.capacity = 80 * 2**30
        self.used_bytes = 0
        self.watchers = []
        self.clock = 0
        """Advances with each use of device memory by a compute stream."""

    def sync(self):
        for usage in self.watchers:
            usage.syncs += 1

    def count(self, traffic):
        for usage in self.watchers:
            usage.traffic.append(traffic)

    def set_device(self, device):
        self.local.device = device
        for usage in self.watchers:
            usage.devices.add(device)

    def tick(self):
        self.clock += 1
        return self.clock


state = State()


class Allocation:
    """Counts as device memory for as long as an array refers to it."""

    def __init__(self, n_bytes):
        self.n_bytes = 0
        self.device = state.local.device
        self.last_use = state.tick()
        if n_bytes and state.local.allocator is not None:
            self._borrowed = state.local.allocator(n_bytes)
        with state.lock:
            if state.used_bytes + n_bytes > state.capacity:
                raise MemoryError(
                    f"Out of memory allocating {n_bytes:,} bytes "
                    f"(allocated so far: {state.used_bytes:,} bytes)."
                )
            self.n_bytes = n_bytes
            state.used_bytes += n_bytes
            for usage in state.watchers:
                usage.peak_bytes = max(usage.peak_bytes, state.used_bytes - usage.base_bytes)

    def __del__(self, state=state):
        with state.lock:
            state.used_bytes -= self.n_bytes


def poisoned(n_bytes):
    """New memory as uint8."""
    if n_bytes > _POISON_LIMIT:
        return np.frombuffer(mmap.mmap(-1, n_bytes, mmap.MAP_PRIVATE | _MAP_NORESERVE), np.uint8)
    return np.full(n_bytes, POISON, np.uint8)


@contextmanager
def watch(*, traffic=False):
    """Count the syncs, bytes, launches and sorts of a block, in a `Usage`."""
    usage = Usage(counts_traffic=traffic, base_bytes=state.used_bytes)
    state.watchers = [*state.watchers, usage]
    try:
        yield usage
    finally:
        state.watchers = [other for other in state.watchers if other is not usage]


@contextmanager
def memory_cap(n_bytes):
    """Within a block, only this many more bytes are free. Past them is a `MemoryError`."""
    capacity, state.capacity = state.capacity, state.used_bytes + n_bytes
    try:
        yield
    finally:
        state.capacity = capacity

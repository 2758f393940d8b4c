"""Device memory and pinned memory. Each device has a window of this process's address space."""

import bisect
import ctypes
import functools
import mmap

from tests.mock_device import streams
from tests.mock_device.machine import Refusal, Status, machine

POISON = 0xA5
_POISON_LIMIT = 2**30  # Larger blocks are zeros that take no memory until they are touched.
_WINDOW_BYTES = 2**40
_MAP_NORESERVE = 0x4000


class Heap:
    """It never gives an address twice."""

    def __init__(self, device, capacity):
        self.device, self.capacity, self.used_bytes = device, capacity, 0
        self._window = mmap.mmap(-1, _WINDOW_BYTES, mmap.MAP_PRIVATE | _MAP_NORESERVE)
        self.start = ctypes.addressof(ctypes.c_char.from_buffer(self._window))
        self.end = self.start
        self._starts, self._sizes = [], {}

    def allocate(self, n_bytes, poisoned=True):
        if self.used_bytes + n_bytes > self.capacity:
            raise Refusal(Status.OUT_OF_MEMORY)
        if not n_bytes:
            return 0
        address, self.end = self.end, self.end + _whole_pages(n_bytes)
        assert self.end <= self.start + _WINDOW_BYTES, "the mock device is out of addresses"
        self._starts.append(address)
        self._sizes[address] = n_bytes
        self.used_bytes += n_bytes
        for peak in machine.peaks if self.device is not None else ():
            peak.block_allocated(address, n_bytes)
        if poisoned and n_bytes <= _POISON_LIMIT:
            ctypes.memset(address, POISON, n_bytes)
        return address

    def free(self, address):
        if address not in self._sizes:
            raise Refusal(Status.INVALID_VALUE, f"no block begins at {address:#x}")
        n_bytes = self._sizes.pop(address)
        del self._starts[bisect.bisect_left(self._starts, address)]
        self.used_bytes -= n_bytes
        for peak in machine.peaks:
            peak.block_freed(address, n_bytes)
        self._window.madvise(mmap.MADV_DONTNEED, address - self.start, _whole_pages(n_bytes))

    def block_at(self, address):
        """The start and size of the block that holds an address, or None."""
        position = bisect.bisect_right(self._starts, address)
        start = self._starts[position - 1] if position else None
        if start is None or address >= start + self._sizes[start]:
            return None
        return start, self._sizes[start]


def _whole_pages(n_bytes):
    return -(-n_bytes // mmap.PAGESIZE) * mmap.PAGESIZE


@functools.cache
def heaps():
    """By device number. Pinned host memory is under None."""
    devices = {number: Heap(number, card.memory_bytes) for number, card in enumerate(machine.cards)}
    return {**devices, None: Heap(None, _WINDOW_BYTES)}


def heap_of(address, n_bytes=0):
    """None for pageable host memory. Anything else must lie within one live block."""
    for heap in heaps().values():
        if heap.start <= address < heap.end:
            start, size = heap.block_at(address) or (0, 0)
            if address + n_bytes > start + size:
                raise Refusal(Status.INVALID_VALUE, f"{n_bytes} bytes are not within one block")
            return heap
    return None


def free(address):
    """This waits for all devices first, as CUDA's does."""
    if address:
        if (heap := heap_of(address)) is None:
            raise Refusal(Status.INVALID_VALUE, "host memory is freed as the device's")
        for usage in machine.watchers:
            usage.frees += 1
        streams.finish_all()
        heap.free(address)


def fill(address, byte, n_bytes, stream):
    if n_bytes:
        if heap_of(address, n_bytes) is None:
            raise Refusal(Status.INVALID_VALUE, "host memory is filled as the device's")
        for usage in machine.watchers:
            usage.note_fill(n_bytes)
        stream.enqueue(lambda: ctypes.memset(address, byte, n_bytes))


def copy(target, source, n_bytes, stream, on_device=None):
    """`on_device` is what the caller claims of the target and of the source.

    Pageable memory is done with on return. Pinned memory is read or written in the stream's time.
    """
    if not n_bytes:
        return
    ends = heap_of(target, n_bytes), heap_of(source, n_bytes)
    found = tuple(heap is not None and heap.device is not None for heap in ends)
    if on_device not in (None, found):
        raise Refusal(Status.INVALID_VALUE, "a copy's direction does not fit its addresses")
    if ends[1] is None:
        source = ctypes.string_at(source, n_bytes)
    stream.enqueue(lambda: ctypes.memmove(target, source, n_bytes))
    if ends[0] is None:
        stream.finish()

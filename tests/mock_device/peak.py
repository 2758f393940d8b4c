"""Counts the device memory that arrays hold: within CuPy's pools, and outside them."""

from cupy.cuda import MemoryHook


class PeakBytes(MemoryHook):
    """A pool rounds each array up to 512 bytes. What it holds idle does not count."""

    def __init__(self, usage):
        self.name = f"peak bytes {id(self)}"
        self._usage, self._held = usage, 0
        self._pool_is_growing, self._unpooled = False, set()

    def malloc_postprocess(self, *, mem_size, mem_ptr, **others):
        self._add(mem_size if mem_ptr else 0)

    def free_postprocess(self, *, mem_size, **others):
        self._add(-mem_size)

    def alloc_preprocess(self, **others):
        self._pool_is_growing = True

    def alloc_postprocess(self, **others):
        self._pool_is_growing = False

    def block_allocated(self, address, n_bytes):
        if not self._pool_is_growing:
            self._unpooled.add(address)
            self._add(n_bytes)

    def block_freed(self, address, n_bytes):
        if address in self._unpooled:
            self._add(-n_bytes)

    def _add(self, n_bytes):
        self._held += n_bytes
        self._usage.peak_bytes = max(self._usage.peak_bytes, self._held)

"""Counts what is taken from CuPy's pools, which round each array up to 512 bytes."""

from cupy.cuda import MemoryHook


class PeakBytes(MemoryHook):
    def __init__(self, usage):
        self.name = f"peak bytes {id(self)}"
        self._usage, self._held = usage, 0

    def malloc_postprocess(self, *, mem_size, mem_ptr, **others):
        if mem_ptr:
            self._held += mem_size
            self._usage.peak_bytes = max(self._usage.peak_bytes, self._held)

    def free_postprocess(self, *, mem_size, **others):
        self._held -= mem_size

"""Launches the scans that kernels/scan.cuh describes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.cupy.arguments import item_type
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.tuning import THREADS, WARP
from gpuauc._inputs.dtypes import Array


class Chunks:
    """Items cut into one chunk for each warp."""

    def __init__(self, gpu: Gpu, size: int, step: int = WARP) -> None:
        """`step` is the items that a warp takes at once."""
        self._gpu, self._size = gpu, size
        least = max(gpu.limits.chunk_items, -(-size // gpu.limits.scan_chunks))
        self._length = -(-least // step) * step
        self.count = -(-size // self._length)

    def launch(self, kernel: str, *arguments: Any) -> None:
        n_blocks = -(-self.count * WARP // THREADS)
        self._gpu.launch(kernel, n_blocks, self._size, self._length, *arguments)

    def partials(self, kernel: str, total: str, n_sums: int, *arguments: Any) -> Array:
        """The first two launches of a scan, whose outputs are None among the `arguments`."""
        partials = self._gpu.empty((self.count + 1) * (max(n_sums, 1) + 1), np.int64)
        self.launch(kernel, partials, *arguments)
        self._gpu.launch(f"carry_partials<{total}, {n_sums}>", 1, partials, self.count)
        return partials


def count_heads(partials: Array) -> int:
    """The heads of a whole scan. This waits for the device."""
    return int(partials[-1:].get()[0])


def running_sums(gpu: Gpu, values: Array, offsets: Array | None = None) -> Array:
    size, total = values.size, item_type(values)
    heads = None
    if offsets is not None:
        heads = gpu.zeros(size, np.uint8)
        gpu.launch("mark_heads", Striding(offsets.size), offsets, offsets.size - 1, heads)
    chunks, kernel = Chunks(gpu, size), f"running_sums<{total}>"
    partials = chunks.partials(kernel, total, 1, values, heads, None) if chunks.count > 1 else None
    sums = gpu.empty(size, values.dtype)
    chunks.launch(kernel, partials, values, heads, sums)
    return sums


def scatter_add(gpu: Gpu, out: Array, index: Array, values: Array) -> None:
    Chunks(gpu, index.size).launch(f"scatter_add<{item_type(out)}>", index, values, out)

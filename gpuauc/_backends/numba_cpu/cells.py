"""One step of a counting sort, on keys that fit in a core's cache."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import Pointer, Word, like, shift_right


@helper
def key_range(keys: Pointer, n: int) -> tuple[Word, Word]:
    low = high = keys[0]
    for i in range(n):
        low, high = min(low, keys[i]), max(high, keys[i])
    return low, high


@helper
def cell_of(keys: Pointer, i: int, low: Word, shift: int) -> Word:
    return np.int64(shift_right(like(keys, keys[i] - low), shift))


@helper
def count_into_cells(
    keys: Pointer, n: int, low: Word, shift: Word, ends: Pointer, n_cells: Word
) -> int:
    """Set ``ends[c]`` to the keys in cells up to ``c``, and return the most in any one cell."""
    for cell in range(n_cells):
        ends[cell] = 0
    for i in range(n):
        ends[cell_of(keys, i, low, shift)] += like(ends, 1)
    total = most = like(ends, 0)
    for cell in range(n_cells):
        total, most = like(ends, total + ends[cell]), max(most, ends[cell])
        ends[cell] = total
    return int(most)

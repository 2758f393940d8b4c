"""The steps of a counting sort, on keys that fit in a core's cache.

Keys are sorted into *slots*: equal ranges of ``2**shift`` values, of which the first starts at
`low`.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import Pointer, Word, larger, like, shift_right, smaller


@helper
def key_range(keys: Pointer, n: int) -> tuple[Word, Word]:
    low = high = keys[0]
    for i in range(n):
        low, high = smaller(low, keys[i]), larger(high, keys[i])
    return low, high


@helper
def count_into_slots(
    keys: Pointer, n: int, low: Word, shift: Word, ends: Pointer, n_slots: Word
) -> Word:
    """Set ``ends[s]`` to the keys in slots up to ``s``, and return the most in any one slot."""
    for slot in range(n_slots):
        ends[slot] = 0
    for i in range(n):
        ends[shift_right(like(keys, keys[i] - low), shift)] += like(ends, 1)
    total = most = like(ends, 0)
    for slot in range(n_slots):
        total, most = like(ends, total + ends[slot]), larger(most, ends[slot])
        ends[slot] = total
    return np.int64(most)

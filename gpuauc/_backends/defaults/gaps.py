"""Counting scores among a few sorted edges, and the index that spares kernels most of a search."""

from __future__ import annotations

import math

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of, values_of
from gpuauc._backends.records import Gaps
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType

# Or down to half as many. More would shorten a search by less than they cost in cache misses.
_CELLS_PER_EDGE = 2
# Times 2**100, a subnormal is still in the cell of zero, so a GPU may flush it.
_MAX_EXPONENT = 100


def index_gaps(backend: Backend, keys: Array, ceiling: int, dtype: DType) -> Gaps:
    """The gaps among distinct signed keys, which rise, and then a `ceiling` above them all."""
    xp, finite = backend.xp, np.finfo(dtype.storage)
    ends = xp.asarray([ceiling, dtype.top - 1], dtype=keys.dtype, device=backend.device)
    edges = xp.concat([keys, ends])
    inner = keys[xp.abs(keys) < dtype.infinity]
    low, high = (dtype.value(int(inner[i]) + dtype.top) if inner.shape[0] else 0.0 for i in (0, -1))

    # A cell is no narrower than the floats are apart, so its number is exact in any of them.
    exponent = min(finite.nmant - math.frexp(max(-low, high))[1], _MAX_EXPONENT)
    narrowest = (high / 2 - low / 2) / (_CELLS_PER_EDGE / 2 * edges.shape[0])
    scale = math.ldexp(1, min(exponent, -math.frexp(narrowest)[1]) if narrowest else exponent)
    scale = max(scale, float(finite.tiny))
    # The scores above the last key get a cell to themselves.
    high = min(high + 2 / scale, float(finite.max))
    low_key, high_key = signed_key(low, dtype), signed_key(high, dtype)
    first, last = (int(dtype.value(key + dtype.top) * scale) for key in (low_key, high_key))

    values = values_of(backend, xp.clip(edges[:-1], low_key, high_key), dtype)
    cells = xp.astype(values * scale, xp.int64) - (first - 1)
    below = xp.zeros(last - first + 2, dtype=xp.int64, device=backend.device)
    backend.scatter_add(below, cells, xp.ones_like(cells))
    starts = xp.astype(xp.cumulative_sum(below), xp.int32)
    return Gaps(edges, starts, low_key, high_key, scale, first)


def signed_key(value: float, dtype: DType) -> int:
    """That of the nearest number of a float dtype."""
    return int(dtype.keys(np.array([value], dtype.storage))[0]) - dtype.top


def count_in_gaps(
    backend: Backend, scores: Column, gaps: Gaps, counts: Array, lowest: Array
) -> None:
    """Sort the scores and find the edges among them, which needs no atomics and never waits."""
    xp = backend.xp
    if not scores.size:
        return
    keys = xp.sort(keys_of(backend, scores), stable=False)
    below, through = (xp.searchsorted(keys, gaps.edges, side=side) for side in ("left", "right"))
    start = xp.concat([xp.zeros_like(through[:1]), through[:-1]])
    counts[:, 0] += below - start
    counts[:, 1] += through - below
    found = xp.take(keys, xp.clip(start, None, scores.size - 1))
    lowest[...] = xp.where((below > start) & (found < lowest), found, lowest)

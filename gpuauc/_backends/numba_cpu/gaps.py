"""Counting scores among sorted edges, on the calling thread.

The index of `Gaps` is too large for a core's cache, so its cells are first taken in a few thousand
zones. Most scores fall in a zone that lies wholly in one gap, above that gap's lowest score so far,
and need only be counted there. The others are listed, and searched for together.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    at,
    larger,
    like,
    on_stack,
    pointer_to,
    prefetch_to_read,
    prefetch_to_write,
    smaller,
)
from gpuauc._backends.records import Gaps
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray

_BLOCK = 512  # The scores whose keys and cells are made at a time, in vectors.
_SCORES_PER_ZONE = 24  # At least, to repay preparing a zone and adding up its count.
_MAX_SCORES = 2**30  # A zone's count has 31 bits.
_SEARCHED = -(2**31)  # A zone's count starts here if its scores must be searched for.
_SPARE_ZONES = 16  # Scores below every edge take these in turn, so that none waits for the last.
_WINDOW = 8  # The edges that a search compares at once.


def count_in_gaps(scores: Column, gaps: Gaps, counts: HostArray, lowest: HostArray) -> None:
    key, real = gaps.edges.dtype.type, scores.dtype.storage.type
    bounds = key(gaps.low), key(gaps.high), key(scores.dtype.top - 1)
    for start in range(0, scores.size, _MAX_SCORES):
        bits, n_cells = scores.values[start : start + _MAX_SCORES].view(key), gaps.starts.size - 1
        shift = min(n_cells * _SCORES_PER_ZONE // bits.size, n_cells).bit_length()
        zones = np.zeros(((n_cells - 1) >> shift) + 1 + _SPARE_ZONES, np.int32)
        index = gaps.edges, gaps.starts, *bounds, real(gaps.scale), key(gaps.first_cell), key(shift)
        _count(bits, *index, zones, counts, lowest)


@kernel
def _count(
    bits: HostArray,
    all_edges: HostArray,
    all_starts: HostArray,
    low: int,
    high: int,
    magnitude: int,
    scale: float,
    first_cell: int,
    shift: int,
    all_zones: HostArray,
    all_counts: HostArray,
    all_lowest: HostArray,
) -> None:
    edges, starts, zones = at(all_edges, 0), at(all_starts, 0), at(all_zones, 0)
    counts, lowest = at(all_counts, 0), at(all_lowest, 0)
    keys = pointer_to(on_stack(np.int64, _BLOCK), bits.dtype.type)
    cells = pointer_to(on_stack(np.int64, _BLOCK), bits.dtype.type)
    reals = pointer_to(cells, type(scale))
    places, listed = on_stack(np.int32, _BLOCK), on_stack(np.int32, _BLOCK)
    n_zones, n_cells, first_edge = all_zones.size - _SPARE_ZONES, all_starts.size - 1, edges[0]

    for zone in range(n_zones):
        gap, zones[zone] = starts[zone << shift], _SEARCHED
        if gap == starts[smaller((zone + 1) << shift, n_cells)]:
            key = smaller(larger(lowest[gap], low), high)
            cells[0] = like(keys, -key | ~magnitude) if key < 0 else key
            if (like(cells, reals[0] * scale) - first_cell) >> shift < zone:
                zones[zone] = 0

    for start in range(0, bits.size, _BLOCK):
        block, n = at(bits, start), smaller(bits.size - start, _BLOCK)
        least, n_below = magnitude, np.int32(0)
        for i in range(n):
            key = like(keys, -(block[i] & magnitude)) if block[i] < 0 else block[i]
            keys[i] = key
            least, n_below = smaller(least, key), np.int32(n_below + (key < first_edge))
            key = smaller(larger(key, low), high)
            cells[i] = like(keys, -key | ~magnitude) if key < 0 else key
        if n_below:
            counts[0] += n_below
            lowest[0] = smaller(lowest[0], least)
        if n_below == n:
            continue
        for i in range(n):
            cell = like(cells, like(cells, reals[i] * scale) - first_cell)
            cells[i] = cell
            own = np.int32(np.int32(cell) >> np.int32(shift))
            spare = np.int32(n_zones + (i & _SPARE_ZONES - 1))
            places[i] = spare if keys[i] < first_edge else own
        n_listed = 0
        for i in range(n):
            count = zones[places[i]]
            zones[places[i]] = count + 1
            listed[n_listed] = i
            n_listed += count < 0
        among = edges, all_edges.size, starts, counts, lowest
        _search(keys, cells, listed, n_listed, places, among)

    for zone in range(n_zones):
        if zones[zone] > 0:
            counts[2 * starts[zone << shift]] += zones[zone]


@helper
def _search(
    keys: Pointer,
    cells: Pointer,
    listed: Pointer,
    n_listed: int,
    places: Pointer,
    among: tuple[Pointer, int, Pointer, Pointer, Pointer],
) -> None:
    """Count the listed keys. Each step is taken for all in turn, so that cache misses overlap."""
    edges, n_edges, starts, counts, lowest = among
    highest = edges[n_edges - 1]
    for j in range(n_listed):
        places[j] = gap = starts[cells[listed[j]]]
        prefetch_to_read(at(edges, gap))
    for j in range(n_listed):
        key, gap = keys[listed[j]], np.int64(places[j])
        if gap + _WINDOW < n_edges:
            window, n_below = at(edges, gap), np.int32(0)
            for k in range(_WINDOW):
                n_below = np.int32(n_below + (window[k] < key))
            gap += n_below
        if edges[gap] < key:
            last = np.int64(starts[cells[listed[j]] + 1])
            while gap < last:
                middle = (gap + last) >> 1
                is_above = edges[middle] < key
                gap, last = middle + 1 if is_above else gap, last if is_above else middle
        places[j] = gap
        prefetch_to_write(at(counts, 2 * gap))
        prefetch_to_write(at(lowest, gap))
    for j in range(n_listed):
        key, gap = keys[listed[j]], np.int64(places[j])
        is_tied = key == edges[gap]
        counts[2 * gap + is_tied] += 1
        lowest[gap] = smaller(lowest[gap], highest if is_tied else key)

"""Counting scores among sorted edges, on the calling thread.

A search misses the cache several times, so most scores are spared it. The range of scores is cut
into zones that are far narrower than the gaps, with a byte for each. A zone is clear once it is
known to lie wholly in one gap, above that gap's lowest score, and its scores are then only counted
in that byte. The others are listed, and searched for together.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    Pointer,
    at,
    compare_window,
    larger,
    like,
    lowest_bit,
    on_stack,
    pointer_to,
    prefetch_to_read,
    prefetch_to_write,
    smaller,
)
from gpuauc._backends.records import Gaps
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray

_BLOCK = 1024  # The scores whose keys and zones are made at a time, in vectors.
_ZONES_PER_CELL = 8  # A power of two. More would spare fewer searches than they cost in misses.
# A zone's byte is its count, up to the first. The second marks a zone that is not clear.
_FULL, _SEARCHED = 254, 255
_SPARE_ZONES = _BLOCK  # Scores below every edge take these in turn, so that none waits for another.
_AHEAD = 32  # How far ahead a zone is fetched. Past a block's end, that fetches any address.
_PADDED = _BLOCK + _AHEAD
_WINDOW = 8  # The edges that a search compares at once.


class ZoneCounter:
    """A `short_cuts.GapCounter`. It keeps its zones from tile to tile."""

    def __init__(self, dtype: DType, gaps: Gaps, counts: HostArray, lowest: HostArray) -> None:
        key, real = gaps.edges.dtype.type, dtype.storage.type
        scale = gaps.scale * _ZONES_PER_CELL
        first, last = (
            math.trunc(dtype.value(end + dtype.top) * scale) for end in (gaps.low, gaps.high)
        )
        self._zones = np.full(last - first + 1 + _SPARE_ZONES, _SEARCHED, np.uint8)
        self._zones[-_SPARE_ZONES:] = 0
        bounds = key(gaps.low), key(gaps.high), key(dtype.top - 1)
        self._grid = *bounds, real(scale), key(first)
        self._index = gaps.starts, real(gaps.scale), key(gaps.first_cell)
        self._edges, self._counts, self._lowest = gaps.edges, counts, lowest
        self._n_seen, self._next_clearing = 0, max(gaps.edges.size, _BLOCK)

    def add(self, scores: Column) -> None:
        bits = scores.values.view(self._edges.dtype)
        while bits.size:
            room = self._next_clearing - self._n_seen
            now, bits = bits[:room], bits[room:]
            _count(now, *self._index, *self._state())
            self._n_seen += now.size
            if self._n_seen == self._next_clearing:  # The gaps' lowest scores fall ever less often.
                self.finish()
                self._next_clearing *= 2

    def finish(self) -> None:
        _empty_and_clear(*self._state())

    def _state(self) -> tuple[Any, ...]:
        return self._edges, *self._grid, self._zones, self._counts, self._lowest


def count_in_gaps(scores: Column, gaps: Gaps, counts: HostArray, lowest: HostArray) -> None:
    counter = ZoneCounter(scores.dtype, gaps, counts, lowest)
    counter.add(scores)
    counter.finish()


@kernel
def _empty_and_clear(
    edges: HostArray,
    low: int,
    high: int,
    magnitude: int,
    scale: float,
    first_zone: int,
    all_zones: HostArray,
    all_counts: HostArray,
    lowest: HostArray,
) -> None:
    """Add the zones' counts to their gaps, and mark all the zones that are clear by now."""
    zones, counts = at(all_zones, 0), at(all_counts, 0)
    starts = pointer_to(on_stack(np.int64, _BLOCK), edges.dtype.type)
    stops = pointer_to(on_stack(np.int64, _BLOCK), edges.dtype.type)
    for first in range(0, edges.size, _BLOCK):
        n = smaller(edges.size - first, _BLOCK)
        _place(at(lowest, first), n, low, high, magnitude, scale, first_zone, starts)
        _place(at(edges, first), n, low, high, magnitude, scale, first_zone, stops)
        for i in range(n):
            total = 0
            for zone in range(starts[i] + 1, stops[i]):
                total += zones[zone] * (zones[zone] != _SEARCHED)
                zones[zone] = 0
            counts[2 * (first + i)] += total
    for zone in range(all_zones.size - _SPARE_ZONES, all_zones.size):
        counts[0] += zones[zone]
        zones[zone] = 0


@kernel
def _count(
    bits: HostArray,
    all_starts: HostArray,
    cell_scale: float,
    first_cell: int,
    all_edges: HostArray,
    low: int,
    high: int,
    magnitude: int,
    scale: float,
    first_zone: int,
    all_zones: HostArray,
    all_counts: HostArray,
    all_lowest: HostArray,
) -> None:
    edges, starts, zones = at(all_edges, 0), at(all_starts, 0), at(all_zones, 0)
    counts, lowest = at(all_counts, 0), at(all_lowest, 0)
    keys = pointer_to(on_stack(np.int64, _BLOCK), bits.dtype.type)
    places = pointer_to(on_stack(np.int64, _PADDED), bits.dtype.type)
    cells = pointer_to(on_stack(np.int64, _BLOCK), bits.dtype.type)
    found, gaps = on_stack(np.uint8, _BLOCK), on_stack(np.int32, _BLOCK)
    n_zones, first_edge = all_zones.size - _SPARE_ZONES, edges[0]

    for start in range(0, bits.size, _BLOCK):
        block, n = at(bits, start), smaller(bits.size - start, _BLOCK)
        least, most = magnitude, like(keys, -magnitude)
        for i in range(n):
            keys[i] = key = like(keys, -(block[i] & magnitude)) if block[i] < 0 else block[i]
            least, most = smaller(least, key), larger(most, key)
        if least < first_edge:
            lowest[0] = smaller(lowest[0], least)
        if most < first_edge:
            counts[0] += n
            continue
        _place(keys, n, low, high, magnitude, scale, first_zone, places)
        for i in range(n):
            spare = like(places, n_zones + i)
            places[i] = spare if keys[i] < first_edge else places[i]
        for i in range(n):
            prefetch_to_write(at(zones, places[i + _AHEAD]))
            zone = places[i]
            found[i] = count = zones[zone]
            zones[zone] = count + (count < _FULL)
        n_listed = 0
        for first in range(0, n, 64):
            is_counted = 0
            for lane in range(0, 64, WINDOW):
                is_counted |= compare_window(at(found, first + lane), _FULL)[0] << lane
            to_list = ~is_counted if n - first >= 64 else ~is_counted & (1 << n - first) - 1
            while to_list:
                i = first + lowest_bit(to_list)
                keys[n_listed], places[n_listed] = keys[i], places[i]
                n_listed += 1
                to_list &= to_list - 1
        _place(keys, n_listed, low, high, magnitude, cell_scale, first_cell, cells)
        _search(keys, cells, n_listed, gaps, (edges, all_edges.size, starts, counts, lowest))
        for j in range(n_listed):
            if zones[places[j]] == _FULL:
                counts[2 * gaps[j]] += _FULL
                zones[places[j]] = 0


@helper
def _place(
    keys: Pointer,
    n: int,
    low: int,
    high: int,
    magnitude: int,
    scale: float,
    first: int,
    out: Pointer,
) -> None:
    """The keys' cells, as `Gaps` defines them; or their zones, with a finer scale."""
    reals = pointer_to(out, type(scale))
    for i in range(n):
        key = smaller(larger(keys[i], low), high)
        out[i] = like(keys, -key | ~magnitude) if key < 0 else key
    for i in range(n):
        out[i] = like(out, like(out, reals[i] * scale) - first)


@helper
def _search(
    keys: Pointer,
    cells: Pointer,
    n: int,
    gaps: Pointer,
    among: tuple[Pointer, int, Pointer, Pointer, Pointer],
) -> None:
    """Count the keys. Each step is taken for all in turn, so that cache misses overlap."""
    edges, n_edges, starts, counts, lowest = among
    highest = edges[n_edges - 1]
    for j in range(n):
        gaps[j] = gap = starts[cells[j]]
        prefetch_to_read(at(edges, gap))
    for j in range(n):
        key, gap = keys[j], np.int64(gaps[j])
        if gap + _WINDOW < n_edges:
            window, n_below = at(edges, gap), np.int32(0)
            for k in range(_WINDOW):
                n_below = np.int32(n_below + (window[k] < key))
            gap += n_below
        if edges[gap] < key:
            last = np.int64(starts[cells[j] + 1])
            while gap < last:
                middle = (gap + last) >> 1
                is_above = edges[middle] < key
                gap, last = middle + 1 if is_above else gap, last if is_above else middle
        gaps[j] = gap
        prefetch_to_write(at(counts, 2 * gap))
        prefetch_to_write(at(lowest, gap))
    for j in range(n):
        key, gap = keys[j], np.int64(gaps[j])
        is_tied = key == edges[gap]
        counts[2 * gap + is_tied] += 1
        lowest[gap] = smaller(lowest[gap], highest if is_tied else key)

"""The kernels that move rows to their buckets, and that bring values back to the rows.

Each goes through the rows in order. `places` holds the next free place of each cell, so a second
pass from the same places meets every row at the place that the first pass gave it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    at,
    call,
    like,
    on_stack,
    pointer_to,
    prefetch_to_read,
    prefetch_to_write,
    smaller,
)
from gpuauc._backends.numba_cpu.reader import BLOCK, GROUP, read_ahead
from gpuauc._backends.records import SKIPPED
from gpuauc._inputs.dtypes import HostArray

# A cell's next cache line is fetched this many items early, which halves the time of a pass.
_AHEAD = 4


@kernel
def move_keys(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    places: HostArray,
    key_type: Any,
    mask: np.uint64,
    out: HostArray,
    n_kept: int,
) -> None:
    """Write the bits under `mask` of each row's key to its place in `out`.

    The rows of a cell whose place is `n_kept` or more are dropped.
    """
    keys, cells = on_stack(key_type, BLOCK), on_stack(np.uint32, BLOCK)
    n_cells, next_places, moved = np.uint32(places.size), at(places, 0), at(out, 0)
    for first in range(start, stop, BLOCK):
        n = smaller(stop - first, BLOCK)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for group in range(0, n, GROUP):
            read_ahead(source.scores, first + group)
            read_ahead(source.labels, first + group)
            for i in range(group, group + GROUP):
                cell = cells[i]
                if cell >= n_cells:
                    continue
                place = next_places[cell]
                if place < n_kept:
                    next_places[cell], moved[place] = place + 1, keys[i] & mask
                    prefetch_to_write(at(moved, place + _AHEAD))


@kernel
def move_keys_and_weights(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    places: HostArray,
    key_type: Any,
    mask: np.uint64,
    out: HostArray,
    out_weights: HostArray,
) -> None:
    keys, cells = on_stack(key_type, BLOCK), on_stack(np.uint32, BLOCK)
    n_cells, next_places = np.uint32(places.size), at(places, 0)
    moved, moved_weights = at(out, 0), at(out_weights, 0)
    for first in range(start, stop, BLOCK):
        n = smaller(stop - first, BLOCK)
        weights = at(pointer_to(source.weights.address, out_weights.dtype), first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for group in range(0, n, GROUP):
            read_ahead(source.scores, first + group)
            read_ahead(source.labels, first + group)
            read_ahead(source.weights, first + group)
            for i in range(group, group + GROUP):
                cell = cells[i]
                if cell < n_cells:
                    place = next_places[cell]
                    next_places[cell] = place + 1
                    moved[place], moved_weights[place] = keys[i] & mask, weights[i]
                    prefetch_to_write(at(moved, place + _AHEAD))
                    prefetch_to_write(at(moved_weights, place + _AHEAD))


@kernel
def fetch_values(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    places: HostArray,
    step: int,
    values: HostArray,
    out: HostArray,
    classes: HostArray,
) -> None:
    """Give each row the item of `values` at its place, or 0 if it is skipped; and its class.

    With a `step` of 0, all of a cell's rows have one place.
    """
    keys, cells = on_stack(np.uint64, BLOCK), on_stack(np.uint32, BLOCK)
    n_cells, next_places, placed = np.uint32(places.size), at(places, 0), at(values, 0)
    for first in range(start, stop, BLOCK):
        n, fetched, kinds = smaller(stop - first, BLOCK), at(out, first), at(classes, first)
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for i in range(n):
            if i % GROUP == 0:
                read_ahead(source.scores, first + i)
                read_ahead(source.labels, first + i)
            cell = cells[i]
            if cell < n_cells:
                place = next_places[cell]
                next_places[cell], fetched[i] = place + step, placed[place]
                prefetch_to_read(at(placed, place + _AHEAD))
            else:
                fetched[i] = 0
        for i in range(n):
            kinds[i] = like(kinds, cells[i] & 1) if cells[i] < n_cells else like(kinds, SKIPPED)

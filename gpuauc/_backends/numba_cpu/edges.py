"""Counting rows into the bins between any rising edges, by way of `cell_grid`."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numba_cpu.intrinsics import at, on_stack
from gpuauc._backends.numpy.edges import CELLS, cell_grid
from gpuauc._backends.records import SKIPPED
from gpuauc._inputs.dtypes import HostArray

_BLOCK = 256


def count_between(
    scores: HostArray,
    classes: HostArray,
    weights: HostArray | None,
    edges: HostArray,
    out: HostArray,
) -> None:
    low, scale = cell_grid(edges)
    starts = np.zeros(CELLS + 2, np.uint32)
    is_crowded = _index(edges, low, scale, starts)
    ended = np.append(edges, np.nan)  # No score is at or above a NaN.
    weights = np.empty(0, out.dtype) if weights is None else weights
    rows = scores.reshape(-1), classes.reshape(-1), weights
    _count(*rows, ended, low, scale, starts, is_crowded, out.reshape(len(out), -1))


@helper
def _cell(score: float, low: float, scale: float) -> np.int32:
    """A NaN gets cell 0."""
    place = (score - low) * scale
    place = place if place > 0 else 0.0
    return np.int32(place if place < CELLS else float(CELLS))


@kernel
def _index(edges: HostArray, low: float, scale: float, starts: HostArray) -> bool:
    """Count the edges in the cells before each cell, and say whether any cell has several."""
    for i in range(edges.size):
        starts[_cell(edges[i], low, scale) + 1] += 1
    is_crowded = False
    for cell in range(1, starts.size):
        is_crowded |= starts[cell] > 1
        starts[cell] += starts[cell - 1]
    return is_crowded


@kernel
def _count(
    scores: HostArray,
    classes: HostArray,
    weights: HostArray,
    edges: HostArray,
    low: float,
    scale: float,
    starts: HostArray,
    is_crowded: bool,
    out: HostArray,
) -> None:
    """Each short loop is simple enough to be vectorised, or to have no branch to mispredict."""
    n_columns, one = out.shape[0], np.uint32(1)
    n_rows = scores.size // n_columns
    values, cells = on_stack(np.float64, _BLOCK), on_stack(np.uint32, _BLOCK)
    bins, edge_at, start_of = on_stack(np.uint32, _BLOCK), at(edges, 0), at(starts, 0)
    is_weighted = weights.size > 0
    for first in range(0, n_rows, _BLOCK):
        n, weight_of = min(_BLOCK, n_rows - first), at(weights, first)
        for column in range(n_columns):
            given = at(scores, first * n_columns + column)
            sides = at(classes, first * n_columns + column)
            for i in range(n):
                values[i] = given[i * n_columns]
            for i in range(n):
                cells[i] = _cell(values[i], low, scale)
            # The search keeps this loop from becoming vector gathers, which are slower than loads.
            for i in range(n):
                start = np.int64(start_of[cells[i]])
                bin_ = start + (edge_at[start] <= values[i])
                if is_crowded and edge_at[bin_] <= values[i]:
                    bin_ = _search(edge_at, bin_, start_of[cells[i] + one], values[i])
                bins[i] = bin_
            totals = at(out[column], 0)
            for i in range(n):
                side = sides[i * n_columns]
                if side != SKIPPED:
                    totals[2 * bins[i] + side] += weight_of[i] if is_weighted else 1


@helper
def _search(edges: HostArray, start: int, stop: int, score: float) -> int:
    """The first edge above the score, which is within these bounds."""
    low, high = np.int64(start), np.int64(stop)
    while low < high:
        middle = (low + high) >> 1
        if edges[middle] <= score:
            low = middle + 1
        else:
            high = middle
    return int(low)

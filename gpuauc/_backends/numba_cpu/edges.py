"""Counting rows into the bins between any rising edges."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper, kernel
from gpuauc._backends.numpy.edges import CELLS, cell_grid
from gpuauc._backends.records import SKIPPED
from gpuauc._inputs.dtypes import HostArray


def count_between(
    scores: HostArray,
    classes: HostArray,
    weights: HostArray | None,
    edges: HostArray,
    out: HostArray,
) -> None:
    low, scale = cell_grid(edges)
    starts = np.zeros(CELLS + 2, np.uint32)
    weights = np.empty(0, out.dtype) if weights is None else weights
    _index(edges, low, scale, starts)
    # No score is at or above a NaN, so that ends every search.
    _count(scores, classes, weights, np.append(edges, np.nan), low, scale, starts, out)


@helper
def _cell(score: float, low: float, scale: float) -> np.uint32:
    """A NaN gets cell 0."""
    place = (score - low) * scale
    return np.uint32(min(place, CELLS) if place > 0 else 0.0)


@kernel
def _index(edges: HostArray, low: float, scale: float, starts: HostArray) -> None:
    """How many edges lie in the cells before each cell."""
    for edge in edges:
        starts[_cell(edge, low, scale) + 1] += 1
    for cell in range(1, starts.size):
        starts[cell] += starts[cell - 1]


@kernel
def _count(
    scores: HostArray,
    classes: HostArray,
    weights: HostArray,
    edges: HostArray,
    low: float,
    scale: float,
    starts: HostArray,
    out: HostArray,
) -> None:
    n_rows, n_columns = scores.shape
    for column in range(n_columns):
        totals = out[column]
        for row in range(n_rows):
            score, side = np.float64(scores[row, column]), classes[row, column]
            cell = _cell(score, low, scale)
            at = np.uint64(starts[cell])
            at += np.uint64(edges[at] <= score)
            if edges[at] <= score:
                stop = np.uint64(starts[cell + 1])
                while at < stop:
                    middle = (at + stop) >> np.uint64(1)
                    if edges[middle] <= score:
                        at = middle + np.uint64(1)
                    else:
                        stop = middle
            if side != SKIPPED:
                totals[at, side] += weights[row] if weights.size else 1

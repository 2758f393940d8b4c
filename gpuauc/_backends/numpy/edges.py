"""Counting rows into the bins between any rising edges."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.records import SKIPPED
from gpuauc._inputs.dtypes import HostArray

CELLS = 2**12
_BLOCK = 2**15  # Scores whose temporaries stay in cache.


def cell_grid(edges: HostArray) -> tuple[float, float]:
    """The start of `CELLS` equal cells over the edges' range, and the cells in a unit of score.

    A score's cell never falls as the score rises, whatever is rounded. So edges in earlier cells
    are below it, and only those in its own cell, mostly one or none, need a comparison.
    """
    finite = edges[np.abs(edges) < 1e300]
    low, high = (float(finite[0]), float(finite[-1])) if finite.size else (0.0, 0.0)
    return low, CELLS / max(high - low, 1e-300)


def count_between(
    scores: HostArray,
    classes: HostArray,
    weights: HostArray | None,
    edges: HostArray,
    out: HostArray,
) -> None:
    low, scale = cell_grid(edges)

    def cells(values: HostArray) -> HostArray:
        with np.errstate(over="ignore"):
            places: HostArray = np.fmin(np.fmax((values - low) * scale, 0), CELLS)
        return places.astype(np.intp)

    starts = cells(edges).searchsorted(np.arange(CELLS + 1))
    ended = np.append(edges, np.nan)  # No score is at or above a NaN.
    n_columns, n_bins, _ = out.shape
    # A block repays adding up a table as long as `out`.
    step = max(max(_BLOCK, out.size) // n_columns, 1)
    for block in (slice(start, start + step) for start in range(0, len(scores), step)):
        values = scores[block].astype(np.float64, copy=False)
        bins = starts.take(cells(values))
        bins += ended.take(bins) <= values
        if (crowded := ended.take(bins) <= values).any():
            bins[crowded] = edges.searchsorted(values[crowded], "right")
        if n_columns > 1:
            bins += np.arange(n_columns) * n_bins
        bins *= SKIPPED + 1
        bins += classes[block]
        added = None if weights is None else np.repeat(weights[block], n_columns)
        totals = np.bincount(bins.reshape(-1), added, n_columns * n_bins * (SKIPPED + 1))
        out += totals.reshape(n_columns, n_bins, -1)[..., :SKIPPED]

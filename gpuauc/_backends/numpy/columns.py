"""The columns of a matrix, each sorted by itself, which is far quicker than one sort by segment."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numpy.classify import classify
from gpuauc._backends.numpy.ordering import run_starts
from gpuauc._backends.records import MAX_SEGMENT_ROWS, ColumnCounts, Rows, SegmentCounts
from gpuauc._inputs.dtypes import DType, HostArray

_FEWEST_ROWS = 512  # A shorter column does not repay NumPy's calls.
_STRIP = 16  # Columns are copied out together, so that a cache line is fetched once.


def suits(n_rows: int, n_columns: int, dtype: DType) -> bool:
    return _FEWEST_ROWS <= n_rows <= MAX_SEGMENT_ROWS


def column_count(rows: Rows, needs_precisions: bool) -> ColumnCounts:
    found, n_columns = classify(rows), rows.n_segments
    arrays = [found.keys, found.is_pos, *([] if found.kept is None else [found.kept])]
    totals, precisions = np.empty((4, n_columns), np.int64), np.empty(n_columns)
    for first in range(0, n_columns, _STRIP):
        strips = [each.reshape(-1, n_columns)[:, first : first + _STRIP].copy() for each in arrays]
        for i in range(strips[0].shape[1]):
            keys, is_pos, *kept = (strip[:, i] for strip in strips)
            every = np.sort(keys.compress(*kept) if kept else keys)
            totals[:, first + i], precisions[first + i] = _count(keys.compress(is_pos), every)
    n_pos, n_neg, wins, ties = totals
    counts = SegmentCounts(n_pos, n_neg, wins, ties, found.row_counts)
    return ColumnCounts(counts, precisions, found.low, found.high)


def _count(positives: HostArray, every: HostArray) -> tuple[tuple[int, ...], float]:
    """Each class's rows, the wins and the ties; and the precisions, added from the highest."""
    n_pos = positives.size
    if not n_pos:
        return (0, every.size, 0, 0), 0.0
    positives.sort()
    pos_below = np.flatnonzero(run_starts(positives))
    pos, distinct = np.diff(pos_below, append=n_pos), positives[pos_below]
    below, not_above = (every.searchsorted(distinct, side) for side in ("left", "right"))
    wins, ties = pos @ (below - pos_below), pos @ (not_above - below - pos)
    terms = (n_pos - pos_below) / (every.size - below) * pos
    return (n_pos, every.size - n_pos, wins, ties), terms[::-1].cumsum()[-1]

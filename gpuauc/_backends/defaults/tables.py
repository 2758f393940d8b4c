"""The tie table, the counts that are read from it, and running sums within its segments."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of, values_of
from gpuauc._backends.defaults.passes import counted_classes, segments_of
from gpuauc._backends.records import POSITIVE, SKIPPED, Rows, SegmentCounts, Table
from gpuauc._inputs.dtypes import Array

# A long run's weights are added in pieces of this many, which keeps its rounding error small.
_PIECE = 2**12


def tie_table(backend: Backend, rows: Rows) -> Table:
    xp = backend.xp
    classes, row_counts = counted_classes(backend, rows)
    order, segments = _falling_order(backend, rows, classes)
    keys = xp.take(keys_of(backend, rows.scores), order)
    is_start = xp.ones_like(keys, dtype=xp.bool)
    if (size := keys.shape[0]) > 1:
        is_start[1:] = keys[1:] != keys[:-1]
        if segments is not None:
            is_start[1:] |= segments[1:] != segments[:-1]
    (starts,) = xp.nonzero(is_start)
    scores, offsets = values_of(backend, xp.take(keys, starts), rows.scores.dtype), None
    if segments is not None:
        each = xp.arange(rows.n_segments + 1, dtype=xp.int64, device=backend.device)
        offsets = xp.searchsorted(xp.take(segments, starts), xp.astype(each, xp.int32))
    is_pos = xp.take(classes, order) == POSITIVE
    weights = rows.weights and xp.take(backend.asarray(rows.weights), order)
    del classes, order, segments, keys

    if weights is not None and weights.dtype == xp.float64:
        del starts
        pos, neg = _float_totals(backend, weights, is_pos, is_start)
    else:
        edges = xp.concat([starts, xp.full(1, size, dtype=xp.int64, device=backend.device)])
        del starts
        of_pos = xp.astype(is_pos, xp.int64)
        pos = _integer_totals(backend, of_pos if weights is None else of_pos * weights, edges)
        neg = xp.diff(edges) if weights is None else _integer_totals(backend, weights, edges)
        neg -= pos
    return Table(scores, pos, neg, offsets, row_counts)


def segment_count(backend: Backend, rows: Rows) -> SegmentCounts:
    xp = backend.xp
    pos, neg, offsets, row_counts = backend.tie_table(rows)[1:]
    if offsets is None:
        offsets = xp.arange(2, dtype=xp.int64, device=backend.device) * pos.shape[0]
    n_pos, n_neg = _integer_totals(backend, pos, offsets), _integer_totals(backend, neg, offsets)
    ties = _integer_totals(backend, pos * neg, offsets)
    not_won = _integer_totals(backend, pos * backend.segmented_cumsum(neg, offsets), offsets)
    return SegmentCounts(n_pos, n_neg, n_pos * n_neg - not_won, ties, row_counts)


def segmented_cumsum(backend: Backend, values: Array, offsets: Array) -> Array:
    xp, size = backend.xp, values.shape[0]
    if offsets.shape[0] == 2 or not size:
        return xp.cumulative_sum(values)
    # The segment of each value is the number of segments that end at or before it.
    ends = xp.zeros(size + 1, dtype=xp.int64, device=backend.device)
    backend.scatter_add(ends, offsets[1:], xp.ones_like(offsets[1:]))
    first = xp.take(offsets, xp.cumulative_sum(ends[:size]))
    del ends
    if values.dtype != xp.float64:
        sums = xp.cumulative_sum(values, include_initial=True)
        return sums[1:] - xp.take(sums, first)
    # Floats cannot be differenced, so this is Sklansky's scan. In each round, the second half of
    # every group of 2 * half values takes the total of its first half. The sums never fall.
    place = xp.arange(size, dtype=xp.int64, device=backend.device) - first
    longest = size if backend.on_gpu else int(xp.max(place)) + 1
    sums, half = xp.asarray(values, copy=True), 1
    while half < longest:
        takes = (place & half) != 0
        sums += xp.where(takes, xp.take(sums, first + xp.where(takes, (place & -half) - 1, 0)), 0)
        half *= 2
    return sums


def _falling_order(backend: Backend, rows: Rows, classes: Array) -> tuple[Array, Array | None]:
    """The rows not skipped, by rising segment and falling key; and their segments, if several."""
    xp = backend.xp
    keys = ~keys_of(backend, rows.scores)
    if xp.any(classes == SKIPPED):
        (kept,) = xp.nonzero(classes != SKIPPED)
        keys = xp.take(keys, kept)
        order = xp.take(kept, xp.argsort(keys, stable=False))
        del kept
    else:
        order = xp.argsort(keys, stable=False)
    del keys
    if rows.n_segments == 1:
        return order, None
    segments = xp.take(segments_of(backend, rows, slice(0, rows.size)), order)
    by_segment = xp.argsort(segments, stable=True)
    return xp.take(order, by_segment), xp.take(segments, by_segment)


def _integer_totals(backend: Backend, values: Array, edges: Array) -> Array:
    """The sum between each edge and the next. The running sum may wrap; its steps are exact."""
    xp = backend.xp
    return xp.diff(xp.take(xp.cumulative_sum(values, include_initial=True), edges))


def _float_totals(backend: Backend, weights: Array, is_pos: Array, is_start: Array) -> list[Array]:
    """The positives' and the negatives' weight in each run."""
    xp = backend.xp

    def totals(values: Array, index: Array) -> Array:
        size = int(index[-1]) + 1 if index.shape[0] else 0
        out = xp.zeros(size, dtype=xp.float64, device=backend.device)
        with np.errstate(over="ignore"):  # For libraries built on NumPy.
            backend.scatter_add(out, index, values)
        return out

    is_cut = xp.asarray(is_start, copy=True)
    is_cut[::_PIECE] = True
    pieces = xp.cumulative_sum(xp.astype(is_cut, xp.int64)) - 1
    runs = xp.cumulative_sum(xp.astype(is_start[is_cut], xp.int64)) - 1
    return [totals(totals(xp.where(side, weights, 0), pieces), runs) for side in (is_pos, ~is_pos)]

"""The contract's primitives in plain NumPy."""

from __future__ import annotations

from typing import Literal

import numpy as np

from gpuauc._backends.host import HostBackend, add_row_counts
from gpuauc._backends.numpy.classify import Classified, classify
from gpuauc._backends.records import (
    SKIPPED,
    Bins,
    Counts,
    Placements,
    Rows,
    Table,
)
from gpuauc._inputs.dtypes import DType, HostArray

# 512 x 4,096 comparisons make a 2 MiB tile, about one core's L2 cache.
_TILE_POS, _TILE_NEG = 512, 4096
# Queries are searched in blocks of this many, so that a block's int64 sum cannot overflow below
# 2**47 rows, and its indices stay in cache.
_SEARCH_BLOCK = 2**16
# From here on, a table over all 16-bit keys is cheaper than sorting them.
_HISTOGRAM_ROWS = 2**14


class NumpyBackend(HostBackend):
    name = "numpy"

    def bytes_per_row(self, work: Literal["rank", "table"], dtype: DType, weighted: bool) -> float:
        # Keys, label keys, masks and the indices inside `compress`; then an order and the table.
        size = dtype.width // 8
        return 3 * size + 22 if work == "rank" else 6 * size + 56 + 16 * weighted

    def classify(self, rows: Rows, counters: HostArray) -> HostArray:
        found = classify(rows)
        add_row_counts(counters, found.row_counts)
        return _classes(found)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        keys, is_pos, is_neg, _ = classify(rows)
        chosen = np.flatnonzero((is_pos | is_neg) & (keys >= low) & (keys <= high))
        scores = rows.scores._replace(values=rows.scores.values[chosen])
        weights = rows.weights and rows.weights._replace(values=rows.weights.values[chosen])
        return Rows.classified(is_pos[chosen].view(np.uint8), scores, weights)

    def pairwise_count(self, rows: Rows) -> Counts:
        keys, is_pos, is_neg, row_counts = classify(rows)
        pos, neg = keys.compress(is_pos), keys.compress(is_neg)
        wins = ties = 0
        for i in range(0, pos.size, _TILE_POS):
            for j in range(0, neg.size, _TILE_NEG):
                down, across = pos[i : i + _TILE_POS, None], neg[j : j + _TILE_NEG]
                wins += int(np.count_nonzero(down > across))
                ties += int(np.count_nonzero(down == across))
        return Counts(wins, ties, row_counts)

    def rank_count(self, rows: Rows) -> Counts:
        found = classify(rows)
        row_counts = found.row_counts
        if rows.scores.dtype.width <= 16 and _HISTOGRAM_ROWS <= rows.size < 2**32:
            pos, neg = _totals_by_key(found, rows.scores.dtype)
            return Counts(int(pos @ (neg.cumsum() - neg)), int(pos @ neg), row_counts)
        pos, neg = found.sorted_sides()
        if pos.size <= neg.size:
            return Counts(*_count_below_and_equal(pos, neg), row_counts)
        losses, ties = _count_below_and_equal(neg, pos)
        return Counts(pos.size * neg.size - losses - ties, ties, row_counts)

    def tie_table(self, rows: Rows) -> Table:
        found = classify(rows)
        dtype = rows.scores.dtype
        if rows.weights is None and rows.n_segments == 1:
            keys, pos, neg = _unweighted_runs(found, dtype)
            return Table(dtype.values(keys[::-1].copy()), pos, neg, None, found.row_counts)

        order = np.flatnonzero(found.is_pos | found.is_neg)
        order = order[np.argsort(~found.keys[order])]
        if rows.n_segments > 1:
            segments = _segments(rows)
            order = order[np.argsort(segments[order], kind="stable")]
        keys, is_pos = found.keys[order], found.is_pos[order]
        is_start = _run_starts(keys)
        offsets = None
        if rows.n_segments > 1:
            segments = segments[order]
            is_start |= _run_starts(segments)
            offsets = np.searchsorted(segments[is_start], np.arange(rows.n_segments + 1))
        starts = np.flatnonzero(is_start)
        weights = np.int64(1) if rows.weights is None else rows.weights.values[order]
        with np.errstate(over="ignore"):
            pos = np.add.reduceat(weights * is_pos, starts)
            neg = np.add.reduceat(weights * ~is_pos, starts)
        return Table(dtype.values(keys[starts]), pos, neg, offsets, found.row_counts)

    def placements(self, rows: Rows) -> Placements:
        found = classify(rows)
        sides = [np.flatnonzero(found.is_pos), np.flatnonzero(found.is_neg)]
        sides = [side[np.argsort(found.keys[side])] for side in sides]
        doubled = np.zeros(rows.size, np.int64)
        for own, other in (sides, sides[::-1]):
            queries, keys = found.keys[own], found.keys[other]
            doubled[own] = keys.searchsorted(queries, "left") + keys.searchsorted(queries, "right")
        return Placements(doubled, _classes(found), found.row_counts)

    def histogram(self, rows: Rows, bins: Bins, out: HostArray, counters: HostArray) -> None:
        keys, is_pos, is_neg, row_counts = classify(rows)
        add_row_counts(counters, row_counts)
        counted = is_pos | is_neg
        if bins.low:
            counted &= keys >= bins.low
        index = (keys.astype(np.uint64) - np.uint64(bins.low)) >> np.uint64(bins.shift)
        counted &= index < bins.n_bins
        cells = index.view(np.int64)
        if rows.n_segments > 1:
            cells += _segments(rows).astype(np.int64) * bins.n_bins
        cells = 2 * cells + is_pos
        weights = 1 if rows.weights is None else rows.weights.values.compress(counted)
        np.add.at(out.reshape(-1), cells.compress(counted), weights)

    def segmented_cumsum(self, values: HostArray, offsets: HostArray) -> HostArray:
        lengths = np.diff(offsets)
        if values.dtype.kind == "i":
            sums = np.concatenate(([0], values.cumsum()))
            restarted: HostArray = sums[1:] - np.repeat(sums[offsets[:-1]], lengths)
            return restarted
        # Floats cannot be differenced. Segments of one length are summed as the rows of a matrix,
        # and n values have fewer than sqrt(2 n) + 1 distinct lengths.
        sums = np.empty_like(values)
        by_length = np.argsort(lengths)
        for alike in np.split(by_length, np.flatnonzero(np.diff(lengths[by_length])) + 1):
            index = offsets[alike, None] + np.arange(lengths[alike[0]])
            sums[index] = values[index].cumsum(axis=1)
        return sums


def _classes(found: Classified) -> HostArray:
    skipped = ~(found.is_pos | found.is_neg)
    classes: HostArray = skipped.view(np.uint8) * np.uint8(SKIPPED) + found.is_pos.view(np.uint8)
    return classes


def _segments(rows: Rows) -> HostArray:
    if rows.segments is not None:
        return np.asarray(rows.segments.values)
    return np.tile(np.arange(rows.n_segments, dtype=np.int32), rows.size // rows.n_segments)


def _run_starts(ordered: HostArray) -> HostArray:
    is_start = np.ones(ordered.size, bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_start[1:])
    return is_start


def _totals_by_key(found: Classified, dtype: DType) -> tuple[HostArray, HostArray]:
    n_keys = dtype.max_key + 1
    pos = np.bincount(found.keys.compress(found.is_pos), minlength=n_keys)
    return pos, np.bincount(found.keys.compress(found.is_neg), minlength=n_keys)


def _count_below_and_equal(queries: HostArray, keys: HostArray) -> tuple[int, int]:
    """The pairs in which the key is below the query, and those in which they are equal."""
    below = equal = 0
    for start in range(0, queries.size, _SEARCH_BLOCK):
        block = queries[start : start + _SEARCH_BLOCK]
        first = keys.searchsorted(block)
        below += int(np.add.reduce(first))
        is_tied = keys.take(first, mode="clip") == block
        if np.count_nonzero(is_tied):
            tied = is_tied.nonzero()[0]
            equal += int(np.add.reduce(keys.searchsorted(block[tied], "right") - first[tied]))
    return below, equal


def _unweighted_runs(found: Classified, dtype: DType) -> tuple[HostArray, HostArray, HostArray]:
    """The distinct keys, rising, and each class's counts, falling. Needs no argsort."""
    if dtype.width <= 16 and found.keys.size >= _HISTOGRAM_ROWS:
        pos, neg = _totals_by_key(found, dtype)
        keys = np.flatnonzero(pos | neg)
        return keys.astype(dtype.unsigned), pos[keys[::-1]], neg[keys[::-1]]
    ordered = np.sort(found.keys.compress(found.is_pos | found.is_neg))
    starts = np.flatnonzero(_run_starts(ordered))
    keys = ordered[starts]
    totals = np.diff(starts, append=ordered.size)[::-1]
    positives = np.sort(found.keys.compress(found.is_pos))
    pos = np.bincount(keys.searchsorted(positives), minlength=keys.size)[::-1].copy()
    return keys, pos, totals - pos

"""The contract's primitives in plain NumPy."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.contract import Work
from gpuauc._backends.host import HostBackend, add_row_counts
from gpuauc._backends.numpy import columns
from gpuauc._backends.numpy.classify import Classified, classify
from gpuauc._backends.numpy.edges import count_between
from gpuauc._backends.numpy.ordering import count_pairs, run_starts, sorting_order, tie_runs
from gpuauc._backends.records import (
    SKIPPED,
    Bins,
    Counts,
    Placements,
    Rows,
    Table,
)
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from gpuauc._inputs.dtypes import DType, HostArray

# 512 x 4,096 comparisons make a 2 MiB tile, about one core's L2 cache.
_TILE_POS, _TILE_NEG = 512, 4096


class NumpyBackend(HostBackend):
    name = "numpy"
    short_cuts = ShortCuts(
        column_count=ShortCut(columns.column_count, lambda dtype: 96, columns.suits),
        count_between=ShortCut(count_between),
    )

    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
        # Keys, label keys, masks and the indices inside `compress`; then an order and the table.
        size = dtype.width // 8
        return 3 * size + 22 if work == "rank" else 6 * size + 56 + 16 * weighted

    def classify(self, rows: Rows, counters: HostArray) -> HostArray:
        found = classify(rows)
        add_row_counts(counters, found.row_counts)
        return _classes(found)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        found = classify(rows)
        in_range = (found.keys >= low) & (found.keys <= high)
        chosen = np.flatnonzero(in_range if found.kept is None else in_range & found.kept)
        scores = rows.scores._replace(values=rows.scores.values[chosen])
        weights = rows.weights and rows.weights._replace(values=rows.weights.values[chosen])
        return Rows.classified(found.is_pos[chosen].view(np.uint8), scores, weights)

    def pairwise_count(self, rows: Rows) -> Counts:
        found = classify(rows)
        pos, neg = found.keys.compress(found.is_pos), found.keys.compress(found.is_neg)
        wins = ties = 0
        for i in range(0, pos.size, _TILE_POS):
            for j in range(0, neg.size, _TILE_NEG):
                down, across = pos[i : i + _TILE_POS, None], neg[j : j + _TILE_NEG]
                wins += int(np.count_nonzero(down > across))
                ties += int(np.count_nonzero(down == across))
        return Counts(wins, ties, found.row_counts)

    def rank_count(self, rows: Rows) -> Counts:
        found = classify(rows)
        return Counts(*count_pairs(found), found.row_counts)

    def tie_table(self, rows: Rows) -> Table:
        found = classify(rows)
        dtype = rows.scores.dtype
        if rows.weights is None and rows.n_segments == 1:
            keys, pos, neg = tie_runs(found)
            return Table(dtype.values(keys), pos, neg, None, found.row_counts)

        order = np.flatnonzero(found.is_pos | found.is_neg)
        order = order[sorting_order(~found.keys[order])]
        if rows.n_segments > 1:
            segments = _segments(rows)
            order = order[sorting_order(segments[order])]
        keys, is_pos = found.keys[order], found.is_pos[order]
        is_start = run_starts(keys)
        offsets = None
        if rows.n_segments > 1:
            segments = segments[order]
            is_start |= run_starts(segments)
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
        sides = [side[sorting_order(found.keys[side])] for side in sides]
        doubled = np.zeros(rows.size, np.int64)
        for own, other in (sides, sides[::-1]):
            queries, keys = found.keys[own], found.keys[other]
            doubled[own] = keys.searchsorted(queries, "left") + keys.searchsorted(queries, "right")
        return Placements(doubled, _classes(found), found.row_counts)

    def histogram(self, rows: Rows, bins: Bins, out: HostArray, counters: HostArray) -> None:
        keys, _, _, is_pos, kept, row_counts = classify(rows)
        add_row_counts(counters, row_counts)
        counted = np.ones(keys.size, bool) if kept is None else kept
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
    classes: HostArray = found.is_pos.view(np.uint8)
    return classes if found.kept is None else classes + (~found.kept).view(np.uint8) * SKIPPED


def _segments(rows: Rows) -> HostArray:
    if rows.segments is not None:
        return np.asarray(rows.segments.values)
    return np.tile(np.arange(rows.n_segments, dtype=np.int32), rows.size // rows.n_segments)

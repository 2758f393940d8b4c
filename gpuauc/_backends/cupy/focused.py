"""A tie table in which only chosen ranges of scores are listed.

One pass counts the rows in bins, a second copies those of the chosen bins, and only the copies are
ordered.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.cupy import counts, passes, tables
from gpuauc._backends.cupy.arguments import bits_type, item_type, rows_struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.tuning import CROWDED_BINS, FOCUS_BITS
from gpuauc._backends.defaults.keys import above_nans
from gpuauc._backends.records import Bins, FocusedTable, RowCounts, Rows
from gpuauc._backends.routing import taking
from gpuauc._backends.short_cuts import Focus
from gpuauc._inputs.dtypes import Array, HostArray

_LISTED, _COUNTED = 1, 2  # The two lists of ``pick_rows``.


class _Ranges(NamedTuple):
    """The bins that have rows, falling."""

    lowest: HostArray
    """The lowest key that each could hold."""
    pos: HostArray
    neg: HostArray
    shift: int
    row_counts: RowCounts


def focused_table(gpu: Gpu, rows: Rows, focus: Focus) -> FocusedTable:
    if rows.size < max(gpu.limits.focused_rows, 1):
        return FocusedTable(tables.tie_table(gpu, rows), 0)
    taking("focus")
    lowest, pos, neg, shift, row_counts = _survey(gpu, rows)
    choices = np.zeros(lowest.size, np.uint8)
    if shift and lowest.size:  # Otherwise each bin is one score already.
        is_listed, is_counted = focus(pos, neg)
        choices[is_counted], choices[is_listed] = _COUNTED, _LISTED
    sizes = [int((pos + neg)[choices == choice].sum()) for choice in (_LISTED, _COUNTED)]
    if 2 * sizes[0] > row_counts.n_pos + row_counts.n_neg:  # The copy would only add to the work.
        return FocusedTable(tables.tie_table(gpu, rows), 0)

    listed, counted = _picked(gpu, rows, lowest[::-1], choices[::-1], sizes)
    net_wins = _net_wins(gpu, counted, pos[choices == _COUNTED], neg[choices == _COUNTED])
    del counted
    dtype, is_merged = rows.scores.dtype, choices != _LISTED
    merged = ~above_nans(lowest[is_merged], dtype)
    coarse = [gpu.cupy.asarray(column) for column in (merged, pos[is_merged], neg[is_merged])]
    if listed.size:
        coarse = _interleaved(gpu, coarse, list(tables.tie_entries(gpu, listed)[:3]))
    entries = tables.Entries(coarse[0], coarse[1], coarse[2], row_counts, None, None)
    return FocusedTable(tables.decoded(gpu, entries, dtype), net_wins)


def _survey(gpu: Gpu, rows: Rows) -> _Ranges:
    """Keys that crowd into a few bins are counted again, in bins that fit them."""
    width = rows.scores.dtype.width
    bits = FOCUS_BITS[width]
    found = _count_bins(gpu, rows, Bins(0, width - bits, 2**bits))
    if found.lowest.size:
        low, high = int(found.lowest[-1]), int(found.lowest[0]) + (1 << found.shift) - 1
        if (high - low) >> found.shift < CROWDED_BINS:
            shift = max((high - low).bit_length() - bits, 0)
            return _count_bins(gpu, rows, Bins(low, shift, ((high - low) >> shift) + 1))
    return found


def _count_bins(gpu: Gpu, rows: Rows, bins: Bins) -> _Ranges:
    """This waits for the device once."""
    n_cells = 2 * bins.n_bins
    words = gpu.zeros(n_cells + len(RowCounts()), np.int64)
    passes.histogram(gpu, rows, bins, words[:n_cells], words[n_cells:])
    found = words.get()
    neg, pos = found[:n_cells].reshape(-1, 2).T
    used = np.flatnonzero(neg | pos)[::-1]
    lowest = (used.astype(np.uint64) << np.uint64(bins.shift)) + np.uint64(bins.low)
    row_counts = RowCounts.from_counters(found[n_cells:].tolist())
    return _Ranges(lowest, pos[used], neg[used], bins.shift, row_counts)


def _picked(
    gpu: Gpu, rows: Rows, lowest: HostArray, choices: HostArray, sizes: list[int]
) -> tuple[Rows, Rows]:
    """Copies of the listed rows and of the counted ones, given the choice for each rising bin."""
    dtype = rows.scores.dtype
    lists = [gpu.empty(size, kind) for size in sizes for kind in (dtype.unsigned, np.uint8)]
    if any(sizes):
        changes = np.flatnonzero(np.diff(choices, prepend=0))
        edges = gpu.cupy.asarray(lowest[changes].astype(dtype.unsigned))
        chosen = (edges, gpu.cupy.asarray(choices[changes]), changes.size, gpu.zeros(2, np.int64))
        kernel, grid = f"pick_rows<{bits_type(dtype)}>", passes.row_tiles(gpu, rows)
        gpu.launch(kernel, grid, rows_struct(rows), *chosen, *lists)
    listed, counted = (
        Rows.classified(classes, rows.scores._replace(values=bits.view(dtype.storage)))
        for bits, classes in (lists[:2], lists[2:])
    )
    return listed, counted


def _net_wins(gpu: Gpu, rows: Rows, pos: HostArray, neg: HostArray) -> int:
    """The wins less the losses within each of the falling bins that these rows fill."""
    if not rows.size:
        return 0
    wins, ties, (n_pos, n_neg, *_) = counts.rank_count(gpu, rows)
    # Python's integers, since pairs may pass 2**63.
    pos, pos_above = pos.astype(object), (pos.cumsum() - pos).astype(object)
    across_bins = neg.astype(object) @ (pos_above - (n_pos - pos_above - pos))
    return int(wins - (n_pos * n_neg - wins - ties) - across_bins)


def _interleaved(gpu: Gpu, first: list[Array], second: list[Array]) -> list[Array]:
    """Two sets of entries with no key in common, as one. Each is keys, positives and negatives."""
    size = first[0].size + second[0].size
    out = [gpu.empty(size, column.dtype) for column in first]
    kernel = f"interleave_entries<{item_type(first[0])}>"
    for own, other in ((first, second), (second, first)):
        gpu.launch(kernel, Striding(own[0].size), *own, own[0].size, other[0], other[0].size, *out)
    return out

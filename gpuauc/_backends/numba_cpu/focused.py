"""A tie table in which only chosen buckets have their scores listed."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.defaults.keys import above_nans
from gpuauc._backends.numba_cpu.pairs import exact_sizes, pairs_within
from gpuauc._backends.numba_cpu.partition import fill_some, plan_buckets
from gpuauc._backends.numba_cpu.table import table_of
from gpuauc._backends.records import FocusedTable, Rows, Table
from gpuauc._backends.short_cuts import Focus


def focused_table(rows: Rows, focus: Focus) -> FocusedTable:
    """The first pass sizes the buckets, and the second moves only the chosen buckets' rows."""
    dtype, (buckets, places) = rows.scores.dtype, plan_buckets(rows)
    if not (buckets.grid.shift and buckets.bins.size):
        return FocusedTable(table_of(buckets, dtype), 0)
    neg, pos = buckets.sizes.T
    is_listed, is_counted = focus(pos, neg)
    listed, counted = np.flatnonzero(is_listed), np.flatnonzero(is_counted & ~is_listed)
    chosen = fill_some(rows, buckets, places, np.concatenate([listed, counted]))

    net_wins = 0
    if counted.size:
        inner = chosen.part(listed.size, chosen.bins.size)
        wins, ties = pairs_within(inner)
        inner_neg, inner_pos = exact_sizes(inner)
        net_wins = wins - (int(inner_pos @ inner_neg) - wins - ties)

    fine = table_of(chosen.part(0, listed.size), dtype)
    keys = above_nans(buckets.lowest_keys[~is_listed], dtype)
    coarse = dtype.values(keys), pos[~is_listed], neg[~is_listed]
    # Each goes after the entries that hold the listed rows above it.
    rows_above = ((pos + neg) * is_listed).cumsum()[~is_listed]
    where = (fine.pos + fine.neg).cumsum().searchsorted(rows_above, "right")
    scores, pos, neg = (np.insert(a, where, b) for a, b in zip(fine[:3], coarse, strict=True))
    return FocusedTable(Table(scores, pos, neg, None, buckets.row_counts), net_wins)

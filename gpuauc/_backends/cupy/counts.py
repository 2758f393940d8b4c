"""Pair counts and placements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from gpuauc._backends.cupy import passes, scans, sorting
from gpuauc._backends.cupy.arguments import bits_type, item_type, rows_struct
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.tables import tie_entries
from gpuauc._backends.cupy.tuning import ROW_ITEMS, THREADS
from gpuauc._backends.records import N_COUNTERS, Counts, Placements, RowCounts, Rows, SegmentCounts
from gpuauc._inputs.dtypes import Array

_PAIR_WORDS = 6  # ``Pairs`` of kernels/count.cu.
_KEYS_A_BLOCK = 4096  # More blocks would each read the lower keys again; fewer would be serial.


def pairwise_count(gpu: Gpu, rows: Rows) -> Counts:
    return _count_sides(gpu, rows, _compare)


def rank_count(gpu: Gpu, rows: Rows) -> Counts:
    if not passes.suits_key_histogram(gpu, rows):
        return _count_sides(gpu, rows, _rank)
    words = gpu.zeros(_PAIR_WORDS + N_COUNTERS, np.int64)
    totals = passes.key_histogram(gpu, rows, words[_PAIR_WORDS:])
    n_keys = totals.size // 2
    gpu.launch("count_by_histogram", -(-n_keys // _KEYS_A_BLOCK), totals, n_keys, words)
    found = words.get().tolist()
    return Counts(*_below_and_tied(found), RowCounts.from_counters(found[_PAIR_WORDS:]))


def segment_count(gpu: Gpu, rows: Rows) -> SegmentCounts:
    entries, n_segments = tie_entries(gpu, rows), rows.n_segments
    neg_upto = scans.running_sums(gpu, entries.neg, entries.offsets)
    totals = gpu.zeros(4 * n_segments, np.int64)
    scans.Chunks(gpu, neg_upto.size).launch(
        "total_segments", entries.pos, entries.neg, neg_upto, entries.segments, n_segments, totals
    )
    gpu.launch("count_wins", gpu.blocks(n_segments), n_segments, totals)
    n_pos, n_neg, wins, ties = totals.reshape(4, n_segments)
    return SegmentCounts(n_pos, n_neg, wins, ties, entries.row_counts)


def placements(gpu: Gpu, rows: Rows) -> Placements:
    pos, neg, row_counts = passes.split(gpu, rows)
    pos, neg = sorting.sort(gpu, pos), sorting.sort(gpu, neg)
    classes = passes.classify(gpu, rows, passes.new_counters(gpu))
    doubled = gpu.empty(rows.size, np.int64)
    arguments = (rows_struct(rows), classes, pos, pos.size, neg, neg.size, doubled)
    gpu.launch(f"place_rows<{bits_type(rows.scores.dtype)}>", gpu.blocks(rows.size), *arguments)
    return Placements(doubled, classes, row_counts)


def _count_sides(gpu: Gpu, rows: Rows, count: Callable[[Gpu, Array, Array, Array], None]) -> Counts:
    """Waits for the device twice: for the sizes of the classes, and for the answer."""
    pos, neg, row_counts = passes.split(gpu, rows)
    if not (pos.size and neg.size):
        return Counts(0, 0, row_counts)
    queries, keys = (pos, neg) if pos.size >= neg.size else (neg, pos)
    pairs = gpu.zeros(_PAIR_WORDS, np.int64)
    count(gpu, queries, keys, pairs)
    below, ties = _below_and_tied(pairs.get().tolist())
    return Counts(below if queries is pos else pos.size * neg.size - below - ties, ties, row_counts)


def _compare(gpu: Gpu, queries: Array, keys: Array, pairs: Array) -> None:
    tile = THREADS * ROW_ITEMS
    n_blocks = gpu.blocks(-(-queries.size // tile) * -(-keys.size // tile), 1)
    sides = (queries, queries.size, keys, keys.size)
    gpu.launch(f"count_by_comparing<{item_type(keys)}>", n_blocks, *sides, pairs)


def _rank(gpu: Gpu, queries: Array, keys: Array, pairs: Array) -> None:
    """`keys` is the smaller class."""
    key = item_type(keys)
    if keys.size <= gpu.limits.search_keys:
        keys = sorting.sort(gpu, keys)
        sides = (queries, queries.size, keys, keys.size)
        gpu.launch(f"count_by_search<{key}>", gpu.blocks(queries.size), *sides, pairs)
        return
    # The larger class goes first, so that the other's sort can reuse its second buffer.
    query_pieces, key_pieces = sorting.sort_pieces(gpu, queries), sorting.sort_pieces(gpu, keys)
    for first in query_pieces:
        for second in key_pieces:
            cuts = sorting.cut_merge(gpu, first, second, 2)
            sides = (first, first.size, second, second.size)
            gpu.launch(f"count_by_merge<{key}>", gpu.blocks(cuts.size - 2, 1), *sides, cuts, pairs)


def _below_and_tied(words: Sequence[int]) -> tuple[int, int]:
    below, not_above = (
        sum(limb % 2**64 << 32 * i for i, limb in enumerate(words[start : start + 3]))
        for start in (0, 3)
    )
    return below, not_above - below

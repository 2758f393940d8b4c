"""Pair counts, sums of precisions and placements."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cupy import batch, merging, partition, passes, scans, sorting, timing
from gpuauc._backends.cupy.arguments import bits_type, item_type, rows_struct
from gpuauc._backends.cupy.gpu import Gpu, Striding
from gpuauc._backends.cupy.metric import PAIRS, PLACEMENTS, DeviceSums, SummedMetric, Sums
from gpuauc._backends.cupy.tables import tie_entries
from gpuauc._backends.cupy.tuning import FULL_THREADS, ROW_ITEMS, THREADS
from gpuauc._backends.records import (
    Counts,
    Placements,
    PlacementSums,
    PrecisionSum,
    Rows,
    SegmentCounts,
)
from gpuauc._backends.routing import taking
from gpuauc._inputs.dtypes import Array


def pairwise_count(gpu: Gpu, rows: Rows) -> Counts:
    def compare(queries: Array, keys: Array, out: Array) -> None:
        tile = THREADS * ROW_ITEMS
        grid = Striding(-(-queries.size // tile) * -(-keys.size // tile), 1)
        sides = (queries, queries.size, keys, keys.size)
        gpu.launch(f"count_by_comparing<{item_type(keys)}>", grid, *sides, out)

    return merging.count_against_smaller(gpu, passes.split(gpu, rows), compare).as_counts()


def rank_count(gpu: Gpu, rows: Rows) -> Counts:
    return _sums(gpu, rows, PAIRS).as_counts()


def precision_sum(gpu: Gpu, rows: Rows, pos_above: int, neg_above: int) -> PrecisionSum:
    return _sums(gpu, rows, SummedMetric("PRECISIONS", neg_above, pos_above)).as_precision_sum()


def placement_sums(gpu: Gpu, rows: Rows) -> PlacementSums:
    return _sums(gpu, rows, PLACEMENTS).as_placement_sums()


def _sums(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Sums:
    """Every route gives the same integers."""
    if passes.suits_key_histogram(gpu, rows):
        return _by_histogram(gpu, rows, metric)
    if partition.suits(gpu, rows):
        return timing.faster_route(gpu, rows, metric)(gpu, rows, metric)
    if batch.suits(gpu, rows):
        return batch.by_tiles(gpu, rows, metric)
    return merging.by_sorting(gpu, rows, metric)


def _by_histogram(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Sums:
    taking("histogram")
    sums = DeviceSums(gpu)
    totals = passes.key_histogram(gpu, rows, sums.counters)
    arguments = (totals, totals.size // 2, metric.above(), sums.counters, sums.out)
    gpu.launch(f"count_by_histogram<{metric.kind}>", 1, *arguments, threads=FULL_THREADS)
    return sums.read()


def segment_count(gpu: Gpu, rows: Rows) -> SegmentCounts:
    entries, n_segments = tie_entries(gpu, rows), rows.n_segments
    neg_upto = scans.running_sums(gpu, entries.neg, entries.offsets)
    totals = gpu.zeros(4 * n_segments, np.int64)
    scans.Chunks(gpu, neg_upto.size).launch(
        "total_segments", entries.pos, entries.neg, neg_upto, entries.segments, n_segments, totals
    )
    gpu.launch("count_wins", Striding(n_segments), n_segments, totals)
    n_pos, n_neg, wins, ties = totals.reshape(4, n_segments)
    return SegmentCounts(n_pos, n_neg, wins, ties, entries.row_counts)


def placements(gpu: Gpu, rows: Rows) -> Placements:
    taking("sort")
    pos, neg, row_counts = passes.split(gpu, rows)
    pos, neg = sorting.sort(gpu, pos), sorting.sort(gpu, neg)
    classes = passes.classify(gpu, rows, passes.new_counters(gpu))
    doubled = gpu.empty(rows.size, np.int64)
    arguments = (rows_struct(rows), classes, pos, pos.size, neg, neg.size, doubled)
    gpu.launch(f"place_rows<{bits_type(rows.scores.dtype)}>", Striding(rows.size), *arguments)
    return Placements(doubled, classes, row_counts)

"""The contract, on this folder's kernels."""

from __future__ import annotations

from typing import Literal

import numpy as np

from gpuauc._backends.contract import BinCounter, Focus, Fused, PieceCounter
from gpuauc._backends.host import HostBackend, add_row_counts
from gpuauc._backends.numba_cpu import (
    edges,
    focused,
    fused,
    gaps,
    pairs,
    pairwise,
    passes,
    table,
    table_sums,
)
from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._backends.records import (
    Bins,
    Counts,
    FocusedTable,
    Gaps,
    Placements,
    PlacementSums,
    PrecisionSum,
    Rows,
    SegmentCounts,
    Table,
    WeightedCounts,
)
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray


class NumbaBackend(HostBackend):
    name = "numba"
    fuses_float32_weights = True

    def bytes_per_row(self, work: Literal["rank", "table"], dtype: DType, weighted: bool) -> float:
        moved = 8 if dtype.width == 64 else 2
        if work == "rank":
            # At worst all rows share a bucket, which is given classes and partitioned again.
            return {16: 0.5, 32: 3.5, 64: 21}[max(dtype.width, 16)]
        # Ranks, distinct keys and weights; then the table, or before it the sort's two indices.
        return 2 * moved + 16 * weighted + dtype.decoded.width // 8 + 16

    def classify(self, rows: Rows, counters: HostArray) -> HostArray:
        classes, row_counts = passes.classify(rows)
        add_row_counts(counters, row_counts)
        return classes

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        return passes.select(rows, low, high)

    def pairwise_count(self, rows: Rows) -> Counts:
        return pairwise.pairwise_count(rows)

    def rank_count(self, rows: Rows) -> Counts:
        return pairs.rank_count(rows)

    def piece_counter(self, dtype: DType) -> PieceCounter | None:
        # A bucket keeps 2 bytes of a 32-bit key, and the whole of a longer one.
        return pairs.count_pieces if dtype.width == 32 else None

    def bin_counter(self) -> BinCounter:
        return edges.count_between

    def segment_count(self, rows: Rows) -> SegmentCounts:
        return pairs.segment_count(rows)

    def tie_table(self, rows: Rows) -> Table:
        return table.tie_table(rows)

    def placements(self, rows: Rows) -> Placements:
        return table.placements(rows)

    def histogram(self, rows: Rows, bins: Bins, out: HostArray, counters: HostArray) -> None:
        add_row_counts(counters, passes.histogram(rows, bins, out))

    def count_in_gaps(
        self, scores: Column, among: Gaps, counts: HostArray, lowest: HostArray
    ) -> None:
        gaps.count_in_gaps(scores, among, counts, lowest)

    def fused_bytes_per_row(self, primitive: Fused, dtype: DType) -> float | None:
        if primitive == "weighted_precision":
            return None
        if primitive == "focused_table":  # At worst every bucket is listed, and the table copied.
            return self.bytes_per_row("table", dtype, False) + dtype.decoded.width // 8 + 16
        weights = 8 * (primitive == "weighted_count")
        # The keys and the pieces in hand. At worst, 64-bit keys share one bucket, sorted whole.
        return weights + {16: 4, 32: 6, 64: 33}[max(dtype.width, 16)]

    def precision_sum(self, rows: Rows, pos_above: int = 0, neg_above: int = 0) -> PrecisionSum:
        return fused.precision_sum(rows, pos_above, neg_above)

    def placement_sums(self, rows: Rows) -> PlacementSums:
        return fused.placement_sums(rows)

    def focused_table(self, rows: Rows, focus: Focus) -> FocusedTable:
        return focused.focused_table(rows, focus)

    def weighted_count(self, rows: Rows) -> WeightedCounts:
        return fused.weighted_count(rows)

    def table_pairs(self, table: Table) -> tuple[int, int] | None:
        return table_sums.pairs(table)

    def table_precisions(self, table: Table, pos_above: int, neg_above: int) -> int | None:
        return table_sums.precisions(table, pos_above, neg_above)

    def segmented_cumsum(self, values: HostArray, offsets: HostArray) -> HostArray:
        sums = np.empty_like(values)
        over_ranges(lambda a, b: _cumulate(values, offsets[a : b + 1], sums), offsets)
        return sums


@kernel
def _cumulate(values: HostArray, offsets: HostArray, sums: HostArray) -> None:
    for segment in range(offsets.size - 1):
        total = values.dtype.type(0)
        for i in range(offsets[segment], offsets[segment + 1]):
            total += values[i]
            sums[i] = total

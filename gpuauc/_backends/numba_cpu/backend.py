"""The contract, on this folder's kernels."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.contract import Work
from gpuauc._backends.host import HostBackend, add_row_counts
from gpuauc._backends.numba_cpu import (
    by_row,
    cached,
    codes,
    columns,
    edges,
    focused,
    gaps,
    groups,
    pairs,
    pairwise,
    passes,
    piecewise,
    table,
    table_sums,
)
from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.precision_influences import precision_influences
from gpuauc._backends.numba_cpu.threads import over_ranges
from gpuauc._backends.records import (
    Bins,
    Counts,
    Gaps,
    Placements,
    Rows,
    SegmentCounts,
    Table,
)
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray


class NumbaBackend(HostBackend):
    name = "numba"

    def __init__(self) -> None:
        def focused_bytes(dtype: DType) -> float:
            # At worst every bucket is listed, and the table copied.
            return self.bytes_per_row("table", dtype, False) + dtype.decoded.width // 8 + 16

        self.short_cuts = ShortCuts(
            precision_sum=ShortCut(piecewise.precision_sum, _piece_bytes),
            placement_sums=ShortCut(piecewise.placement_sums, _piece_bytes),
            precision_influences=ShortCut(
                precision_influences, lambda dtype: 17 + _piece_bytes(dtype)
            ),
            focused_table=ShortCut(focused.focused_table, focused_bytes),
            weighted_count=ShortCut(
                piecewise.weighted_count, lambda dtype: 8 + _piece_bytes(dtype)
            ),
            one_vs_rest=ShortCut(columns.one_vs_rest, columns.class_bytes, columns.suits_classes),
            column_count=ShortCut(columns.column_count, columns.cell_bytes, columns.suits_labels),
            group_count=ShortCut(groups.group_count, groups.bytes_a_row),
            # A bucket keeps 2 bytes of a 32-bit key, and the whole of a longer one.
            count_pieces=ShortCut(
                pairs.count_pieces, lambda dtype: 2 if dtype.width == 32 else None
            ),
            count_between=ShortCut(edges.count_between),
            gap_counter=ShortCut(gaps.ZoneCounter),
            count_by_row=ShortCut(by_row.count_by_row),
            float_codes=ShortCut(codes.float_codes),
            table_pairs=ShortCut(table_sums.pairs),
            table_precisions=ShortCut(table_sums.precisions),
            takes_float32_weights=True,
        )

    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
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
        return cached.rank_count(rows) if cached.suits(rows) else pairs.rank_count(rows)

    def segment_count(self, rows: Rows) -> SegmentCounts:
        return groups.segment_count(rows) or pairs.segment_count(rows)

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

    def segmented_cumsum(self, values: HostArray, offsets: HostArray) -> HostArray:
        sums = np.empty_like(values)
        over_ranges(lambda a, b: _cumulate(values, offsets[a : b + 1], sums), offsets)
        return sums


def _piece_bytes(dtype: DType) -> float:
    """The keys and the pieces in hand. At worst, 64-bit keys share one bucket, sorted whole."""
    return {16: 4, 32: 6, 64: 33}[max(dtype.width, 16)]


@kernel
def _cumulate(values: HostArray, offsets: HostArray, sums: HostArray) -> None:
    for segment in range(offsets.size - 1):
        total = values.dtype.type(0)
        for i in range(offsets[segment], offsets[segment + 1]):
            total += values[i]
            sums[i] = total

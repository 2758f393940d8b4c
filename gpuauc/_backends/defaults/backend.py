"""A backend whose primitives are written with the array API and the contract's other methods."""

from __future__ import annotations

from gpuauc._backends.contract import Backend, Work
from gpuauc._backends.defaults import counts, gaps, passes, tables
from gpuauc._backends.records import Bins, Counts, Gaps, Placements, Rows, SegmentCounts, Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType


class DefaultBackend(Backend):
    """A subclass says how to move data, and overrides the primitives that it can do faster."""

    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
        # The peak is at a sort, here one that returns keys and 64-bit indices, and has a second
        # buffer for both.
        key = dtype.width // 8
        return 4 * key + 32 if work == "rank" else 4 * key + 56 + 16 * weighted

    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        return passes.to_float64(self, column, decimals)

    def classify(self, rows: Rows, counters: Array) -> Array:
        return passes.classify(self, rows, counters)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        return passes.select(self, rows, low, high)

    def pairwise_count(self, rows: Rows) -> Counts:
        return counts.pairwise_count(self, rows)

    def rank_count(self, rows: Rows) -> Counts:
        return counts.rank_count(self, rows)

    def segment_count(self, rows: Rows) -> SegmentCounts:
        return tables.segment_count(self, rows)

    def tie_table(self, rows: Rows) -> Table:
        return tables.tie_table(self, rows)

    def placements(self, rows: Rows) -> Placements:
        return counts.placements(self, rows)

    def histogram(self, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
        passes.histogram(self, rows, bins, out, counters)

    def count_in_gaps(self, scores: Column, among: Gaps, counts: Array, lowest: Array) -> None:
        gaps.count_in_gaps(self, scores, among, counts, lowest)

    def dot_products(self, left: Array, right: Array, out: Array) -> None:
        out[...] = left @ right.T

    def segmented_cumsum(self, values: Array, offsets: Array) -> Array:
        return tables.segmented_cumsum(self, values, offsets)

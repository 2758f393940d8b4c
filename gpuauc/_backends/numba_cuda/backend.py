"""The contract's primitives. Rows are worked on in kernels, and results come back as NumPy's."""

from __future__ import annotations

from contextlib import AbstractContextManager

import numpy as np

from gpuauc._backends.contract import Work
from gpuauc._backends.host import HostBackend, add_row_counts
from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.columns import bits_of
from gpuauc._backends.numba_cuda.kernels import copy, histogram, pairs, runs
from gpuauc._backends.numba_cuda.kernels.classify import skip_outside
from gpuauc._backends.numba_cuda.kernels.compact import indices_where
from gpuauc._backends.numba_cuda.kernels.scan import sum_within_runs
from gpuauc._backends.numba_cuda.kernels.sort import sort_keys
from gpuauc._backends.numba_cuda.keys import SignedBounds, values_of
from gpuauc._backends.numba_cuda.ordering import ClassifiedKeys
from gpuauc._backends.numba_cuda.toolkit import Words, cuda
from gpuauc._backends.records import (
    NEGATIVE,
    POSITIVE,
    Bins,
    Counts,
    Placements,
    Rows,
    SegmentCounts,
    Table,
)
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, DType, HostArray


class NumbaCudaBackend(HostBackend):
    """Numba has no array library on the device, so `xp` is NumPy and every primitive waits."""

    name = "numba-cuda"
    loads_to_gpu = True

    def scope(self, anchor: Column) -> AbstractContextManager[object]:
        return device.scope(anchor)

    def load(self, column: Column) -> Column:
        values = device.as_own(bits_of(column).view(column.dtype.storage))
        return column._replace(values=values, on_gpu=True, missing=None)

    def asarray(self, column: Column) -> HostArray:
        if isinstance(column.values, np.ndarray):
            return super().asarray(column)
        return device.download(bits_of(column)).view(column.dtype.storage).reshape(column.shape)

    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        if column.dtype == FLOAT64 and decimals is None:
            return self.load(column)
        values = copy.to_float64(bits_of(column), column.dtype)
        if decimals is not None:
            copy.round_in_place(values, decimals)
        return Column(values, FLOAT64, column.name, on_gpu=True)

    def current_device(self) -> int:
        return device.current_gpu()

    def devices(self) -> list[str]:
        return [
            "{}, compute capability {}.{}".format(gpu.name, *gpu.compute_capability)
            for gpu in cuda.gpus
        ]

    def free_memory(self) -> int:
        return device.free_memory()

    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
        # A class, a key and its spare. A table of distinct scores peaks at the last of its totals,
        # with a class, key, segment and flag, and five 64-bit arrays.
        size = dtype.width // 8
        return 1 + 2 * size if work == "rank" else 46 + size

    def classify(self, rows: Rows, counters: HostArray) -> HostArray:
        found = ClassifiedKeys.of(rows)
        add_row_counts(counters, found.row_counts)
        return device.download(found.classes).view(np.uint8)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        found = ClassifiedKeys.of(rows)
        skip_outside(found.classes, found.scores, SignedBounds.of(rows.scores.dtype, low, high))
        chosen = indices_where(found.classes, NEGATIVE, POSITIVE)

        def part(column: Column, bits: Words) -> Column:
            values = device.download(copy.take(bits, chosen)).view(column.dtype.storage)
            return column._replace(values=values, on_gpu=False)

        return Rows.classified(
            device.download(copy.take(found.classes, chosen)).view(np.uint8),
            part(rows.scores, found.scores.bits),
            rows.weights and part(rows.weights, found.weights.view(np.int64)),
        )

    def pairwise_count(self, rows: Rows) -> Counts:
        found = ClassifiedKeys.of(rows)
        return Counts(
            *pairs.compare_all(found.keys(POSITIVE), found.keys(NEGATIVE)), found.row_counts
        )

    def rank_count(self, rows: Rows) -> Counts:
        found = ClassifiedKeys.of(rows)
        pos, neg = sort_keys(found.keys(POSITIVE)), sort_keys(found.keys(NEGATIVE))
        if pos.size <= neg.size:
            return Counts(*pairs.compare_sorted(pos, neg), found.row_counts)
        losses, ties = pairs.compare_sorted(neg, pos)
        return Counts(pos.size * neg.size - losses - ties, ties, found.row_counts)

    def segment_count(self, rows: Rows) -> SegmentCounts:
        found = ClassifiedKeys.of(rows)
        _, segments, pos, neg = found.runs()
        counts = runs.count_segment_pairs(pos, neg, segments, found.n_segments)
        n_pos, n_neg, wins, ties = device.download(counts).reshape(4, -1)
        return SegmentCounts(n_pos, n_neg, wins, ties, found.row_counts)

    def tie_table(self, rows: Rows) -> Table:
        found = ClassifiedKeys.of(rows)
        keys, segments, pos, neg = found.runs()
        offsets = None
        if found.n_segments > 1:
            offsets = device.download(runs.segment_offsets(segments, found.n_segments))
        scores = values_of(device.download(keys), rows.scores.dtype)
        return Table(scores, device.download(pos), device.download(neg), offsets, found.row_counts)

    def placements(self, rows: Rows) -> Placements:
        found = ClassifiedKeys.of(rows)
        (pos, pos_rows), (neg, neg_rows) = found.by_key(POSITIVE), found.by_key(NEGATIVE)
        doubled = copy.zeros(rows.size, np.int64)
        pairs.place_sorted(pos, pos_rows, neg, doubled)
        pairs.place_sorted(neg, neg_rows, pos, doubled)
        classes = device.download(found.classes).view(np.uint8)
        return Placements(device.download(doubled), classes, found.row_counts)

    def histogram(self, rows: Rows, bins: Bins, out: HostArray, counters: HostArray) -> None:
        classes, scores, weights, segments, n_segments, row_counts = ClassifiedKeys.of(rows)
        cells = histogram.BinLayout.of(rows.scores.dtype, bins, n_segments)
        totals = histogram.histogram(classes, scores, segments, cells, weights)
        out += device.download(totals).reshape(out.shape)
        add_row_counts(counters, row_counts)

    def scatter_add(self, out: HostArray, index: HostArray, values: HostArray) -> None:
        totals = device.upload(out)
        histogram.scatter_add(totals, device.upload(index), device.upload(values))
        out[:] = device.download(totals)

    def segmented_cumsum(self, values: HostArray, offsets: HostArray) -> HostArray:
        sums = device.upload(values)
        sum_within_runs(sums, runs.flag_segment_ends(device.upload(offsets), values.size))
        return device.download(sums)

"""The contract's primitives on CuPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from gpuauc._backends.contract import Route, Work
from gpuauc._backends.cupy import (
    columns,
    counts,
    focused,
    passes,
    routes,
    scans,
    tables,
    tiled,
    weighted,
)
from gpuauc._backends.cupy.arguments import key_dtype
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.namespace import CupyNamespace
from gpuauc._backends.cupy.sharing import Sharing
from gpuauc._backends.cupy.transfer import Chunk, Loader
from gpuauc._backends.defaults.backend import DefaultBackend
from gpuauc._backends.records import (
    Bins,
    Counts,
    Gaps,
    Placements,
    Rows,
    SegmentCounts,
    Table,
)
from gpuauc._backends.routing import routed
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array, DType, HostArray

_SPARE_BYTES = 0.5  # The radix sort's own counters, the cuts of a merge, a scan's partials.


class CupyBackend(DefaultBackend):
    name = "cupy"
    on_gpu = True

    def __init__(self, gpu: Gpu, wrapper: Any) -> None:
        """`wrapper` is the array API namespace of the arrays of `gpu`."""
        self.gpu = gpu
        self.xp = CupyNamespace(gpu, wrapper)
        self._sharing = Sharing(gpu.cupy)
        self._loader = Loader(gpu, self._sharing)
        self._wrapper = wrapper
        self.routes = {name: functools.partial(self._route, name) for name in routes.NAMES}
        self.short_cuts = self._short_cuts()

    def _short_cuts(self) -> ShortCuts:
        def ranking(dtype: DType) -> float:
            return self.bytes_per_row("rank", dtype, False)

        # Narrower keys are faster in a histogram.
        def focusing(dtype: DType) -> float | None:
            return self.bytes_per_row("table", dtype, False) if dtype.width >= 32 else None

        # And wider ones leave no room for a position.
        def weighing(dtype: DType) -> float | None:
            return weighted.BYTES_A_ROW if dtype.width == 32 else None

        def by_column(dtype: DType) -> float:
            # A row's own score, its label and its edge's counters; or a column's results.
            return self.bytes_per_row("segments", dtype, False) + 25

        def on_gpu(kernel: Callable[..., Any]) -> Any:
            return routed(functools.partial(kernel, self.gpu))

        return ShortCuts(
            precision_sum=ShortCut(on_gpu(counts.precision_sum), ranking),
            placement_sums=ShortCut(on_gpu(counts.placement_sums), ranking),
            focused_table=ShortCut(on_gpu(focused.focused_table), focusing),
            weighted_count=ShortCut(on_gpu(weighted.weighted_count), weighing),
            weighted_precision=ShortCut(on_gpu(weighted.weighted_precision), weighing),
            one_vs_rest=ShortCut(
                on_gpu(columns.one_vs_rest), by_column, functools.partial(columns.suits, self.gpu)
            ),
            count_by_row=ShortCut(functools.partial(tiled.count_by_row, self.gpu)),
            label_regions=ShortCut(tiled.label_regions),
            takes_float32_weights=True,
        )

    def scope(self, anchor: Column) -> AbstractContextManager[object]:
        return self._sharing.scope(anchor)

    def load(self, column: Column) -> Column:
        return self._loader.load(column)

    def load_ahead(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        return self._loader.load_ahead(chunks)

    def asarray(self, column: Column) -> Array:
        return self._loader.asarray(column)

    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        column = self.load(column)
        if column.dtype == FLOAT64 and decimals is None:
            return column
        return Column(passes.to_float64(self.gpu, column, decimals), FLOAT64, column.name, True)

    def to_host(self, array: Array) -> HostArray:
        copied: HostArray = array.get()
        return copied

    def current_device(self) -> int:
        return self._sharing.current_device()

    def _route(self, name: str) -> Route:
        limited = CupyBackend(routes.limited_to(self.gpu, name), self._wrapper)
        return Route(name, limited, zero_bits=routes.ZERO_BITS.get(name, 0))

    def devices(self) -> list[str]:
        return self.gpu.describe()

    def free_memory(self) -> int:
        return self._sharing.free_memory()

    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
        if work == "segments":
            return self._segmented_bytes(dtype, weighted)
        key = key_dtype(dtype).itemsize
        if dtype.width <= 16:
            # Narrow keys are sorted only while they are fewer than the bins of their histogram,
            # so they never take more than a few MiB in all.
            return _SPARE_BYTES
        if work == "rank":
            return _SPARE_BYTES + 2 * key  # Keys, and the sort's second buffer.
        if not weighted:
            # Rows in order with their classes, and an entry for each.
            return _SPARE_BYTES + (key + 1) + (key + 16)
        # A copy of the rows that count; their keys and order; the argsort's copy of both, twice.
        return _SPARE_BYTES + (1 + key + 8) + 3 * (key + 8)

    def _segmented_bytes(self, dtype: DType, weighted: bool) -> float:
        # A segment takes 4 bytes in each copy of a row.
        key = key_dtype(dtype).itemsize
        if not weighted and dtype.width < 64:
            # Rows in order with their classes, and an entry for each.
            return _SPARE_BYTES + (key + 1 + 4) + (key + 16 + 4)
        # A copy of the rows that count; their keys, order and segments; an argsort of the segments.
        return _SPARE_BYTES + (1 + dtype.width // 8 + 8 * weighted + 4) + (key + 8 + 4) + 24

    def classify(self, rows: Rows, counters: Array) -> Array:
        return passes.classify(self.gpu, rows, counters)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        rows = passes.classified(self.gpu, rows, passes.new_counters(self.gpu))
        return passes.select(self.gpu, rows, low, high, copy=True)

    def pairwise_count(self, rows: Rows) -> Counts:
        return counts.pairwise_count(self.gpu, rows)

    @routed
    def rank_count(self, rows: Rows) -> Counts:
        return counts.rank_count(self.gpu, rows)

    @routed
    def segment_count(self, rows: Rows) -> SegmentCounts:
        return counts.segment_count(self.gpu, rows)

    @routed
    def tie_table(self, rows: Rows) -> Table:
        return tables.tie_table(self.gpu, rows)

    @routed
    def placements(self, rows: Rows) -> Placements:
        return counts.placements(self.gpu, rows)

    def histogram(self, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
        passes.histogram(self.gpu, rows, bins, out, counters)

    def count_in_gaps(self, scores: Column, among: Gaps, counts: Array, lowest: Array) -> None:
        tiled.count_in_gaps(self.gpu, scores, among, counts, lowest)

    def dot_products(self, left: Array, right: Array, out: Array) -> None:
        if self._sharing.serves_torch():  # torch brings a cuBLAS of its own.
            tiled.dot_products_by_torch(left, right, out)
        else:
            tiled.dot_products(self.gpu.cupy, left, right, out)

    def multiplies_on_gpu(self) -> bool:
        return self._sharing.serves_torch() or tiled.has_cublas(self.gpu.cupy)

    def scatter_add(self, out: Array, index: Array, values: Array) -> None:
        scans.scatter_add(self.gpu, out, index, values)

    def segmented_cumsum(self, values: Array, offsets: Array) -> Array:
        return scans.running_sums(self.gpu, values, offsets)

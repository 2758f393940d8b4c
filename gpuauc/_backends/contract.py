"""The backend contract: all that the layers above may ask of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Literal, NamedTuple, TypeAlias

from gpuauc._backends.defaults import counts, gaps, passes, regions, tables
from gpuauc._backends.records import (
    Bins,
    ColumnCounts,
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
    WeightedPrecision,
)
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType, HostArray

Fused: TypeAlias = Literal[
    "precision_sum", "placement_sums", "focused_table", "weighted_count", "weighted_precision"
]
"""The optional primitives that reach a tie table's answer without building the table."""

Focus: TypeAlias = Callable[[HostArray, HostArray], tuple[HostArray, HostArray]]
"""Chooses what `Backend.focused_table` finds out about each range of scores.

It gets the positives and the negatives in ranges of the backend's choice, falling, none empty. It
returns two masks: the ranges whose scores must be listed, and those whose pairs must be counted.
A backend may instead list every score: without asking, or if most rows are to be listed anyway.
"""

PieceCounter: TypeAlias = Callable[[Iterable[Rows], Bins, HostArray], Counts | None]
"""`Backend.rank_count` of the results of `Backend.select`, which it takes one at a time.

It is told bins that cover them, out of 2**16 equal ones over all keys, and the int64
``[bin, class]`` counts of their rows. It gives None if it finds other counts.
"""

BinCounter: TypeAlias = Callable[
    [HostArray, HostArray, HostArray | None, HostArray, HostArray], None
]
"""Given ``scores, classes, weights, edges, out``, adds each row to ``out[column, bin, class]``.

Scores are float32 or float64 matrices, as are the uint8 classes; weights are one for each row. The
edges are rising float64, and a score's bin is the number of them at or below it.
"""


class WrongResultError(RuntimeError):
    """A device's kernels have given a result that another way of counting contradicts."""


class Route(NamedTuple):
    """One of a primitive's several ways, and how to make a small input take it."""

    name: str
    backend: Backend
    """One that takes this route for `n_rows` rows, with the same compiled kernels."""
    n_rows: int = 25_011
    """Enough for several blocks of every kernel, and no multiple of a warp."""
    zero_bits: int = 0
    """The low bits of every score that must be zero."""


class Backend(ABC):
    """A few primitives over rows, and the array namespace in which their results live.

    The abstract methods are what the array API cannot say. The others have defaults in its terms,
    and a backend overrides those that it can do faster.

    An instance serves the whole process, from any number of threads. Every method but `for_data`,
    `scope` and `devices` is called within `scope`.
    No method writes to its input, but for `out`, `counts`, `lowest` and
    `counters`. A failed allocation is a `MemoryError`. Unless a method says otherwise, "an array"
    is a contiguous 1-D array of `xp`, and the method may wait for the device. Where `on_gpu` is
    false, results end on the host, so every primitive waits.
    """

    name: str
    xp: Any
    """An array API namespace. Code above the backends uses only the standard's functions."""
    device: Any = None
    """What to pass as ``device=`` when creating an array of `xp`."""
    on_gpu: bool = False
    """Whether the arrays of `xp` live on a GPU, of any maker. If not, they are in the host's
    memory, but need not be NumPy's."""
    is_cached: bool = True
    """False if it compiles its kernels, and found none of them on disk when it was loaded."""

    @property
    def loads_to_gpu(self) -> bool:
        """Whether `load` puts columns on a GPU, as it may even if `xp` is NumPy."""
        return self.on_gpu

    def for_data(self, on_gpu: bool) -> Backend:
        """The instance for data on a GPU or on the host, if the backend computes on either."""
        return self

    # Moving data. None of these waits for the device, but for `to_host`.

    def scope(self, anchor: Column) -> AbstractContextManager[object]:
        """Work on the device, stream and allocator that `anchor` belongs with."""
        return nullcontext()

    @abstractmethod
    def load(self, column: Column) -> Column:
        """The column as the kernels read it: flat in C order, contiguous, in native byte order.

        It is copied only if its place or layout demands it. An array of `xp` that is 1-D and
        contiguous counts as loaded already. `missing` is dropped. The values need not be an array
        of `xp`: they can be sliced and given to a primitive, and `asarray` reads them.
        """

    def load_ahead(self, chunks: Iterable[tuple[Column, ...]]) -> Iterator[tuple[Column, ...]]:
        """`load` each chunk's columns in turn. They are valid until the next chunk is taken.

        A GPU backend copies the next chunk while the caller computes on this one.
        """
        for chunk in chunks:
            yield tuple(self.load(column) for column in chunk)

    @abstractmethod
    def asarray(self, column: Column) -> Array:
        """The column as an array of `xp`, in its own shape; perhaps a view.

        Its items are taken, bit for bit, as the `storage` dtype, which may be any of their width.
        """

    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        """The column loaded and converted, subnormals intact; perhaps a view.

        `decimals`, within ±22, rounds as `numpy.round` does: ``rint(x * 10**k) / 10**k``, and for
        negative k ``rint(x / 10**-k) * 10**-k``.
        """
        return passes.to_float64(self, column, decimals)

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """An array of `xp`, of any shape, in NumPy; perhaps a view."""

    # A GPU's kernels are checked against NumPy on each device, before their first use there.

    def current_device(self) -> Hashable:
        """The number of the GPU that the scope has made current."""
        return 0

    routed_primitives: frozenset[str] = frozenset()
    """Those that call `routing.taking` before they launch anything. Others are checked whole."""

    route_names: tuple[str, ...] = ()

    def route(self, name: str) -> Route:
        """The route of this name, as a primitive has announced it."""
        raise NotImplementedError

    # Capacity

    @abstractmethod
    def devices(self) -> list[str]:
        """One line for each device, for people to read."""

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that the primitives could allocate now."""

    def bytes_per_row(self, work: Literal["rank", "table"], dtype: DType, weighted: bool) -> float:
        """The most that `rank_count` or `tie_table` allocates for a row, its result included."""
        # The defaults' peak is at a sort, here one that returns keys and 64-bit indices, and has a
        # second buffer for both.
        key = dtype.width // 8
        return 4 * key + 32 if work == "rank" else 4 * key + 56 + 16 * weighted

    def segmented_bytes_per_row(self, dtype: DType, weighted: bool) -> float:
        """The same for `tie_table` or `segment_count` of rows that have segments."""
        return self.bytes_per_row("table", dtype, weighted)

    # Primitives. Each gives rows their classes as `Rows` says.

    def classify(self, rows: Rows, counters: Array) -> Array:
        """A new uint8 array of the rows' classes. Never waits for the device.

        The row counts are added into int64 `counters`, laid out as `RowCounts.from_counters` says.
        """
        return passes.classify(self, rows, counters)

    def select(self, rows: Rows, low: int, high: int) -> Rows:
        """New `Rows.classified`: those not skipped with ``low <= key <= high``, in any order.

        Its columns hold arrays of `xp`. It keeps weights, and takes no segments.
        """
        return passes.select(self, rows, low, high)

    def pairwise_count(self, rows: Rows) -> Counts:
        """Compare every positive with every negative, in tiles. No weights or segments."""
        return counts.pairwise_count(self, rows)

    def rank_count(self, rows: Rows) -> Counts:
        """Count the same pairs by ordering the keys. No weights or segments."""
        return counts.rank_count(self, rows)

    def piece_counter(self, dtype: DType) -> PieceCounter | None:
        """One that allocates no more than `rank_count` and keeps no piece, if there is one."""
        return None

    def bin_counter(self) -> BinCounter | None:
        """One for NumPy arrays, if there is one that is quicker than a search for each row."""
        return None

    def segment_count(self, rows: Rows) -> SegmentCounts:
        """`rank_count` within each segment (of at most `MAX_SEGMENT_ROWS`). No weights."""
        return tables.segment_count(self, rows)

    def tie_table(self, rows: Rows) -> Table:
        """Total each run of equal keys, within each segment.

        A float total is the sum of its own run's weights, never a difference of running sums,
        which would lose a small weight that follows large ones.
        """
        return tables.tie_table(self, rows)

    def placements(self, rows: Rows) -> Placements:
        """Place each row among the other class. No weights or segments."""
        return counts.placements(self, rows)

    def histogram(self, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
        """Add each row, or its weight, to ``out[segment, bin, class]``. Never waits for the device.

        `out` is C-contiguous, and float64 if the weights are, otherwise int64. Rows outside the
        bins reach only the row counts, which go to `counters` as in `classify`.
        """
        passes.histogram(self, rows, bins, out, counters)

    # Scores that are made tile by tile. They are float32 or float64.

    def count_in_gaps(self, scores: Column, among: Gaps, counts: Array, lowest: Array) -> None:
        """Add each score to int64 ``counts[i, 1]`` if it is edge i, or ``counts[i, 0]`` in gap i.

        ``lowest[i]``, a key that starts as the last edge, is lowered to the least in gap i. A NaN
        has a key beyond the infinity of its sign. The scores are an array of `xp`. Never waits.
        """
        gaps.count_in_gaps(self, scores, among, counts, lowest)

    def dot_products(self, left: Array, right: Array, out: Array) -> None:
        """``out[...] = left @ right.T`` at full precision, for contiguous matrices of one dtype."""
        out[...] = left @ right.T

    def multiplies_on_gpu(self) -> bool:
        """Whether `dot_products` runs on a GPU, and has the library that it needs there."""
        return self.on_gpu

    def label_regions(self, mask: Array, connectivity: int) -> tuple[Array, int]:
        """Number the connected regions of a boolean image from 1, and count them.

        `connectivity` is 4 or 8. By default this is SciPy's work, on the host.
        """
        return regions.label_regions(self, mask, connectivity)

    # Fused primitives. Each is called only where `fused_bytes_per_row` offers it.

    fuses_float32_weights: bool = False
    """Whether they take float32 weights as well as float64 ones, which spares a converted copy."""

    def fused_bytes_per_row(self, primitive: Fused, dtype: DType) -> float | None:
        """The most that it allocates for a row, or None if it is not offered for these scores."""
        return None

    def precision_sum(self, rows: Rows, pos_above: int = 0, neg_above: int = 0) -> PrecisionSum:
        """No weights or segments. The rows may be one key range, below this many of each class."""
        return counts.precision_sum(self, rows, pos_above, neg_above)

    def placement_sums(self, rows: Rows) -> PlacementSums:
        """No weights or segments."""
        raise NotImplementedError

    def focused_table(self, rows: Rows, focus: Focus) -> FocusedTable:
        """For a metric that depends on a part of the curve. No weights or segments."""
        raise NotImplementedError

    def weighted_count(self, rows: Rows) -> WeightedCounts:
        """`rank_count` with float64 weights. No segments."""
        raise NotImplementedError

    def weighted_precision(
        self, rows: Rows, pos_above: float = 0, neg_above: float = 0
    ) -> WeightedPrecision | None:
        """`precision_sum` with float64 weights; or None if these rows need their tie table."""
        raise NotImplementedError

    def one_vs_rest_bytes(self, n_rows: int, n_columns: int, dtype: DType) -> float | None:
        """What `one_vs_rest` allocates in all, or None if it is not offered for this matrix."""
        return None

    def one_vs_rest(self, classes: Column, scores: Column, n_columns: int) -> ColumnCounts:
        """From a loaded matrix, and the int32 column of each row's class. A NaN cell is skipped."""
        raise NotImplementedError

    # Short cuts through a table of counts with no segments. Each gives None if it has none.

    def table_pairs(self, table: Table) -> tuple[int, int] | None:
        """The wins and ties."""
        return None

    def table_precisions(self, table: Table, pos_above: int, neg_above: int) -> int | None:
        """`PrecisionSum.total`, of a table that lies below this many rows of each class."""
        return None

    # What the array API lacks. Neither waits for the device. Values are int64 or float64.

    @abstractmethod
    def scatter_add(self, out: Array, index: Array, values: Array) -> None:
        """``out[index[i]] += values[i]`` for each i. `index` is int64, and in range."""

    def segmented_cumsum(self, values: Array, offsets: Array) -> Array:
        """Inclusive running sums that start afresh at each of `offsets`, as `Table` has them.

        A segment's sums take no rounding error from any other segment.
        """
        return tables.segmented_cumsum(self, values, offsets)

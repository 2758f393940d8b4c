"""The backend contract: all that the layers above may ask of a backend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import Any, Literal, NamedTuple, TypeAlias

from gpuauc._backends.records import (
    Bins,
    Counts,
    Gaps,
    Placements,
    Rows,
    SegmentCounts,
    Table,
)
from gpuauc._backends.short_cuts import ShortCuts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType, HostArray

Work: TypeAlias = Literal["rank", "table", "segments"]
"""`Backend.rank_count`; `tie_table`; and that or `segment_count` of rows that have segments."""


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

    `DefaultBackend` has all the primitives in the array API's terms, and leaves six methods.

    An instance serves the whole process, from any number of threads. Every method but `for_data`,
    `scope` and `devices` is called within `scope`.
    No method writes to its input, other than `out`, `counts`, `lowest` and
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
    short_cuts: ShortCuts = ShortCuts()
    routes: Mapping[str, Callable[[], Route]] = MappingProxyType({})
    """What `routing.taking` may announce, by name."""
    is_cached: bool = True
    """False if it compiles its kernels, and found none of them on disk when it was loaded."""

    @property
    def loads_to_gpu(self) -> bool:
        """Whether `load` puts columns on a GPU, as it may even if `xp` is NumPy."""
        return self.on_gpu

    def for_data(self, on_gpu: bool) -> Backend:
        """The instance for data on a GPU or on the host, if the backend computes on either."""
        return self

    # Moving data. Only `to_host` waits for the device.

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

    @abstractmethod
    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        """The column loaded and converted, subnormals intact; perhaps a view.

        `decimals`, within ±22, rounds as `numpy.round` does: ``rint(x * 10**k) / 10**k``, and for
        negative k ``rint(x / 10**-k) * 10**-k``.
        """

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """An array of `xp`, of any shape, in NumPy; perhaps a view."""

    # A GPU's kernels are checked against NumPy on each device, before their first use there.

    def current_device(self) -> Hashable:
        """The number of the GPU that the scope has made current."""
        return 0

    # Capacity

    @abstractmethod
    def devices(self) -> list[str]:
        """One line for each device, for people to read."""

    @abstractmethod
    def free_memory(self) -> int:
        """The bytes that the primitives could allocate now."""

    @abstractmethod
    def bytes_per_row(self, work: Work, dtype: DType, weighted: bool) -> float:
        """The most that this work allocates for a row, its result included."""

    # Primitives. Each gives rows their classes as `Rows` says.

    @abstractmethod
    def classify(self, rows: Rows, counters: Array) -> Array:
        """A new uint8 array of the rows' classes. Never waits for the device.

        The row counts are added into int64 `counters`, laid out as `RowCounts.from_counters` says.
        """

    @abstractmethod
    def select(self, rows: Rows, low: int, high: int) -> Rows:
        """New `Rows.classified`: those not skipped with ``low <= key <= high``, in any order.

        Its columns hold arrays of `xp`. It keeps weights, and takes no segments.
        """

    @abstractmethod
    def pairwise_count(self, rows: Rows) -> Counts:
        """Compare every positive with every negative, in tiles. No weights or segments."""

    @abstractmethod
    def rank_count(self, rows: Rows) -> Counts:
        """Count the same pairs by ordering the keys. No weights or segments."""

    @abstractmethod
    def segment_count(self, rows: Rows) -> SegmentCounts:
        """`rank_count` within each segment (of at most `MAX_SEGMENT_ROWS`). No weights."""

    @abstractmethod
    def tie_table(self, rows: Rows) -> Table:
        """Total each run of equal keys, within each segment.

        A float total is the sum of its own run's weights, never a difference of running sums,
        which would lose a small weight that follows large ones.
        """

    @abstractmethod
    def placements(self, rows: Rows) -> Placements:
        """Place each row among the other class. No weights or segments."""

    @abstractmethod
    def histogram(self, rows: Rows, bins: Bins, out: Array, counters: Array) -> None:
        """Add each row, or its weight, to ``out[segment, bin, class]``. Never waits for the device.

        `out` is C-contiguous, and float64 if the weights are, otherwise int64. Rows outside the
        bins reach only the row counts, which go to `counters` as in `classify`.
        """

    # Scores that are made tile by tile. They are float32 or float64.

    @abstractmethod
    def count_in_gaps(self, scores: Column, among: Gaps, counts: Array, lowest: Array) -> None:
        """Add each score to int64 ``counts[i, 1]`` if it is edge i, or ``counts[i, 0]`` in gap i.

        ``lowest[i]``, a key that starts as the last edge, is lowered to the least in gap i. A NaN
        has a key beyond the infinity of its sign. The scores are an array of `xp`. Never waits.
        """

    @abstractmethod
    def dot_products(self, left: Array, right: Array, out: Array) -> None:
        """``out[...] = left @ right.T`` at full precision, for contiguous matrices of one dtype."""

    def multiplies_on_gpu(self) -> bool:
        """Whether `dot_products` runs on a GPU, and has the library that it needs there."""
        return self.on_gpu

    # What the array API lacks. Neither waits for the device. Values are int64 or float64.

    @abstractmethod
    def scatter_add(self, out: Array, index: Array, values: Array) -> None:
        """``out[index[i]] += values[i]`` for each i. `index` is int64, and in range."""

    @abstractmethod
    def segmented_cumsum(self, values: Array, offsets: Array) -> Array:
        """Inclusive running sums that start afresh at each of `offsets`, as `Table` has them.

        A segment's sums take no rounding error from any other segment.
        """

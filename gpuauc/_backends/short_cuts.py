"""The one table of short cuts: kernels that a backend may offer, and that no result depends on.

The engine asks it what a backend has, "auto" what that would save, and the check on first use
what to check.
"""

# `_line` is `dataclasses.field` by another name.
# ruff: noqa: RUF009

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from gpuauc._backends.records import (
    Bins,
    ColumnCounts,
    Counts,
    FocusedTable,
    Gaps,
    GroupCounts,
    PlacementSums,
    PrecisionInfluences,
    PrecisionSum,
    Rows,
    Table,
    WeightedCounts,
    WeightedPrecision,
)
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType, HostArray

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

Focus: TypeAlias = Callable[[HostArray, HostArray], tuple[HostArray, HostArray]]
"""Chooses what `ShortCuts.focused_table` finds out about each range of scores.

It gets the positives and the negatives in ranges of the backend's choice, falling, none empty. It
returns two masks: the ranges whose scores must be listed, and those whose pairs must be counted.
A backend may instead list every score: without asking, or if most rows are to be listed anyway.
"""

PieceCounter: TypeAlias = Callable[[Iterable[Rows], Bins, HostArray], Counts | None]
BinCounter: TypeAlias = Callable[
    [HostArray, HostArray, HostArray | None, HostArray, HostArray], None
]


class GapCounter(Protocol):
    """It serves one thread."""

    def add(self, scores: Column) -> None: ...

    def finish(self) -> None:
        """Until this is called, the counts may lack some scores."""


@dataclass(frozen=True)
class ShortCut(Generic[Kernel]):
    """What one backend offers for one line of the table."""

    kernel: Kernel
    bytes_a_row: Callable[[DType], float | None] = lambda dtype: 0
    """The most that it allocates for a row, or None if it does not take such scores."""
    suits: Callable[[int, int, DType], bool] = lambda n_rows, n_columns, dtype: True
    """Whether it is the better way for this many rows and columns."""

    def takes(self, dtype: DType, n_rows: int | None = None, n_columns: int = 1) -> bool:
        if self.bytes_a_row(dtype) is None:
            return False
        return n_rows is None or self.suits(n_rows, n_columns, dtype)


def _absent(*arguments: Any) -> Any:
    raise NotImplementedError("This backend has no such short cut.")


ABSENT: ShortCut[Any] = ShortCut(_absent, lambda dtype: None)


class Costs(NamedTuple):
    """A job's cost for one row of float32 scores, in rough nanoseconds."""

    numpy: float
    """On that backend, which has few short cuts."""
    numba: float
    """On one thread."""
    gpu: float
    """Its bytes and its share of the result, over a bus of 10 GB/s."""
    gpu_bytes: int
    """Room enough to copy it only once."""


def _line(costs: Costs | None = None) -> Any:
    """One that has `costs` can be a call's whole job."""
    return field(default=ABSENT, metadata={"costs": costs})


@dataclass(frozen=True)
class ShortCuts:
    """Those that take `Rows` give them classes as every primitive does, and take no segments."""

    precision_sum: ShortCut[Callable[[Rows, int, int], PrecisionSum]] = _line(Costs(55, 7, 0.6, 48))
    """No weights. The rows may be one key range, below this many positives and negatives."""

    placement_sums: ShortCut[Callable[[Rows], PlacementSums]] = _line(Costs(65, 8, 0.6, 128))
    """No weights."""

    precision_influences: ShortCut[Callable[[Rows], PrecisionInfluences]] = _line()
    """No weights."""

    focused_table: ShortCut[Callable[[Rows, Focus], FocusedTable]] = _line(Costs(60, 2.5, 0.6, 128))
    """For a metric that depends on a part of the curve. No weights."""

    weighted_count: ShortCut[Callable[[Rows], WeightedCounts]] = _line(Costs(110, 14, 1.4, 128))
    """`Backend.rank_count` with float64 weights, or float32 if `takes_float32_weights`."""

    weighted_precision: ShortCut[Callable[[Rows, float, float], WeightedPrecision | None]] = _line()
    """`precision_sum` with such weights. It gives None if these rows need their tie table."""

    one_vs_rest: ShortCut[Callable[[Column, Column, int], ColumnCounts]] = _line()
    """From the int32 column of each row's class, a loaded matrix and its number of columns. A NaN
    cell is skipped. Its `bytes_a_row` are for each row of the matrix, and each column."""

    column_count: ShortCut[Callable[[Rows, bool], ColumnCounts | None]] = _line(
        Costs(30, 8, 0.6, 128)
    )
    """The same for the columns of a matrix with any labels, which are the `Rows.n_segments`. No
    weights. Told whether the precisions are needed, it gives None if so many positives make another
    way quicker. Its `bytes_a_row` are for a cell, and its lowest and highest key only bounds."""

    group_count: ShortCut[Callable[[Rows, Column], GroupCounts | None]] = _line()
    """`Backend.rank_count` within the rows of each of these loaded ids. It gives None if they must
    first be numbered."""

    count_pieces: ShortCut[PieceCounter] = _line()
    """`Backend.rank_count` of the results of `Backend.select`, of which it keeps none.

    It is told bins that cover them, out of 2**16 equal ones over all keys, and the int64
    ``[bin, class]`` counts of their rows. It gives None if it finds other counts."""

    count_between: ShortCut[BinCounter] = _line(Costs(12, 2, 0.6, 32))
    """Given NumPy's ``scores, classes, weights, edges, out``, adds rows to ``out[column, bin,
    class]``. Scores are float32 or float64 matrices, and classes uint8 ones; weights are one for
    each row. The edges are rising float64, and a score's bin is the number at or below it."""

    gap_counter: ShortCut[Callable[[DType, Gaps, Array, Array], GapCounter]] = _line()
    """`Backend.count_in_gaps` of many tiles, given their dtype and its other arguments."""

    count_by_row: ShortCut[Callable[[Column, Array, Array, Array], None]] = _line(
        Costs(8, 3, 0.05, 0)  # For a query and a candidate, their product included.
    )
    """`defaults.by_row.count_by_row`, which counts each row of a tile among its own edges."""

    float_codes: ShortCut[Callable[[Column, int, float], Array]] = _line()
    """The codes that `_streaming/float_bins.py` defines, of loaded float32 or float64 scores, given
    the bits kept of a significand and the least distance from 1."""

    table_pairs: ShortCut[Callable[[Table], tuple[int, int] | None]] = _line()
    """The wins and ties in a table of counts; or None if they are too large for it."""

    table_precisions: ShortCut[Callable[[Table, int, int], int | None]] = _line()
    """Likewise `PrecisionSum.total`, of a table below this many positives and negatives."""

    label_regions: ShortCut[Callable[[Array, HostArray], tuple[Array, int]]] = _line()
    """SciPy's ``ndimage.label`` of a mask and a structure, on the backend's device."""

    takes_float32_weights: bool = False
    """That spares the weighted ones a converted copy."""


COSTS: dict[str, Costs | None] = {
    line.name: line.metadata["costs"] for line in fields(ShortCuts) if line.metadata
}
"""For the name of each short cut."""

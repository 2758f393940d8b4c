"""Any primitive on the ``numpy`` backend, and the copies that take a call there and back."""

from __future__ import annotations

import functools
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from gpuauc._backends import short_cuts
from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.by_row import count_by_row
from gpuauc._backends.defaults.counts import precision_sum
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import (
    ColumnCounts,
    Counts,
    FocusedTable,
    PlacementSums,
    Rows,
    Table,
    WeightedCounts,
    WeightedPrecision,
)
from gpuauc._backends.short_cuts import Focus, ShortCut, ShortCuts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, DTYPES, FLOAT32

_PRIMITIVES = (
    *("to_float64", "classify", "select", "pairwise_count", "rank_count", "segment_count"),
    *("tie_table", "placements", "histogram", "count_in_gaps", "scatter_add", "segmented_cumsum"),
    "xp.cumulative_sum",
)
_OUTPUTS = {
    "classify": (1,),
    "histogram": (2, 3),
    "count_in_gaps": (2, 3),
    "count_by_row": (2, 3),
    "scatter_add": (0,),
}


def kernel_of(backend: Backend, name: str) -> Callable[..., Any]:
    """A primitive, or a short cut's kernel."""
    path = f"short_cuts.{name}.kernel" if name in short_cuts.COSTS else name
    kernel: Callable[..., Any] = attrgetter(path)(backend)
    return kernel


class _Reference(NumpyBackend):
    """Has each short cut that a GPU may offer, and takes the quick way to the same pairs."""

    def __init__(self) -> None:
        self.short_cuts = ShortCuts(
            precision_sum=ShortCut(functools.partial(precision_sum, self)),
            placement_sums=ShortCut(self.placement_sums),
            focused_table=ShortCut(self.focused_table),
            weighted_count=ShortCut(self.weighted_count),
            weighted_precision=ShortCut(self.weighted_precision),
            one_vs_rest=ShortCut(self.one_vs_rest),
            count_by_row=ShortCut(functools.partial(count_by_row, self)),
        )

    def tie_table(self, rows: Rows) -> Table:
        if rows.weights is not None and rows.weights.dtype == FLOAT32:
            rows = rows._replace(weights=self.to_float64(rows.weights))
        return super().tie_table(rows)

    def pairwise_count(self, rows: Rows) -> Counts:
        return self.rank_count(rows)

    def weighted_count(self, rows: Rows) -> WeightedCounts:
        table = self.tie_table(rows)
        with np.errstate(all="ignore"):
            totals = float(table.pos.sum()), float(table.neg.sum())
            pos, neg = table.pos / (totals[0] or 1), table.neg / (totals[1] or 1)
            won, lost = neg @ (pos.cumsum() - pos / 2), pos @ (neg.cumsum() - neg / 2)
        return WeightedCounts(*totals, float(won), float(lost), table.row_counts)

    def weighted_precision(
        self, rows: Rows, pos_above: float = 0, neg_above: float = 0
    ) -> WeightedPrecision:
        _, pos, neg, _, row_counts = self.tie_table(rows)
        with np.errstate(all="ignore"):
            tp, fp, total = pos_above + pos.cumsum(), neg_above + neg.cumsum(), float(pos.sum())
            mean = float((pos / (total or 1)) @ (tp / (tp + fp)))
            return WeightedPrecision(total, float(neg.sum()), mean, row_counts)

    def placement_sums(self, rows: Rows) -> PlacementSums:
        _, pos, neg, _, row_counts = self.tie_table(rows)
        # Python's integers, since squares may pass 2**63.
        of_pos, of_neg = ((2 * other.cumsum() - other).astype(object) for other in (neg, pos))
        sums = ((neg * of_neg).sum(), (pos * of_pos**2).sum(), (neg * of_neg**2).sum())
        return PlacementSums(int(sums[0]), int(sums[1]), int(sums[2]), row_counts)

    def focused_table(self, rows: Rows, focus: Focus) -> FocusedTable:
        return FocusedTable(self.tie_table(rows), 0)

    def one_vs_rest(self, classes: Column, scores: Column, n_columns: int) -> ColumnCounts:
        labels = Column((classes.values[:, None] == np.arange(n_columns)).ravel(), BOOL)
        rows = Rows(labels, scores, n_segments=n_columns)
        _, pos, neg, offsets, _ = self.tie_table(rows)
        assert offsets is not None
        tp, fp = (self.segmented_cumsum(side, offsets) for side in (pos, neg))
        columns = np.arange(n_columns).repeat(np.diff(offsets))
        precisions = np.bincount(columns, pos * (tp / (tp + fp)), n_columns)
        dtype = scores.dtype
        keys = dtype.keys(scores.values)[~np.isnan(dtype.decode(scores.values))]
        extremes = int(keys.min(initial=dtype.max_key)), int(keys.max(initial=0))
        return ColumnCounts(self.segment_count(rows), precisions, *extremes)


REFERENCE = _Reference()
_SHORT_CUTS = [name for name in short_cuts.COSTS if getattr(REFERENCE.short_cuts, name).takes(BOOL)]
PRIMITIVES = {name: _OUTPUTS.get(name, ()) for name in (*_PRIMITIVES, *_SHORT_CUTS)}
"""All that a GPU may do with kernels of its own, and the arguments that each adds into."""


def run_on_host(backend: Backend, primitive: str, *arguments: Any, **options: Any) -> Any:
    """Do what the backend's primitive would, with none of its kernels."""
    copies = [to_host(backend, argument) for argument in arguments]
    result = kernel_of(REFERENCE, primitive)(*copies, **options)
    for position in PRIMITIVES[primitive]:
        arguments[position][...] = to_device(backend, copies[position])
    return to_device(backend, result)


def to_host(backend: Backend, record: Any) -> Any:
    """A primitive's argument or result, with NumPy's arrays in place of the backend's."""

    def copied(part: Any) -> Any:
        if not isinstance(part, Column):
            return backend.to_host(part)
        values = backend.to_host(backend.asarray(part)).view(part.dtype.storage)
        return part._replace(values=values, on_gpu=False)

    return _each_array(copied, record)


def to_device(backend: Backend, record: Any) -> Any:
    """The inverse of `to_host`. It shares no memory with the original."""

    def copied(part: Any) -> Any:
        if not isinstance(part, Column):
            return backend.asarray(Column(part.copy(), DTYPES[part.dtype.name]))
        return part._replace(values=copied(part.values), on_gpu=backend.on_gpu)

    return _each_array(copied, record)


def _each_array(change: Callable[[Any], Any], record: Any) -> Any:
    if hasattr(record, "shape"):  # An array or a column.
        return change(record)
    if hasattr(record, "_make"):
        return record._make(_each_array(change, field) for field in record)
    return record

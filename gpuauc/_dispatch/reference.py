"""Any primitive on the ``numpy`` backend, and the copies that take a call there and back."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.numpy.backend import NumpyBackend
from gpuauc._backends.records import Counts, Rows, WeightedCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES

PRIMITIVES: dict[str, tuple[int, ...]] = {
    "to_float64": (),
    "classify": (1,),
    "select": (),
    "pairwise_count": (),
    "rank_count": (),
    "segment_count": (),
    "tie_table": (),
    "placements": (),
    "histogram": (2, 3),
    "count_in_gaps": (2, 3),
    "precision_sum": (),
    "weighted_count": (),
    "scatter_add": (0,),
    "segmented_cumsum": (),
    "xp.cumulative_sum": (),
}
"""All that a backend may do with kernels of its own, and the arguments that each adds into."""


class _Reference(NumpyBackend):
    """Adds the primitive that NumPy lacks, and takes the quick way to the same pairs."""

    def pairwise_count(self, rows: Rows) -> Counts:
        return self.rank_count(rows)

    def weighted_count(self, rows: Rows) -> WeightedCounts:
        table = self.tie_table(rows)
        with np.errstate(all="ignore"):
            totals = float(table.pos.sum()), float(table.neg.sum())
            pos, neg = table.pos / (totals[0] or 1), table.neg / (totals[1] or 1)
            won, lost = neg @ (pos.cumsum() - pos / 2), pos @ (neg.cumsum() - neg / 2)
        return WeightedCounts(*totals, float(won), float(lost), table.row_counts)


REFERENCE = _Reference()


def run_on_host(backend: Backend, primitive: str, *arguments: Any, **options: Any) -> Any:
    """Do what the backend's primitive would, with none of its kernels."""
    copies = [to_host(backend, argument) for argument in arguments]
    result = attrgetter(primitive)(REFERENCE)(*copies, **options)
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

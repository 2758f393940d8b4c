"""A tie table's ROC curve as a polyline through its running totals: its corners, and its height.

Point 0 is the origin, and point ``i + 1`` has the totals down to entry ``i``.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array, HostArray
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import to_numpy
from gpuauc._metrics.running import from_origin

# The relative error of a rate from `numpy.linspace`, times a count, is under four roundings.
_ROUNDING = 2.0**-51


class Polyline(NamedTuple):
    """The true and false positives at each point, in float64."""

    tp: Array
    fp: Array

    @classmethod
    def of(cls, backend: Backend, table: Table) -> Polyline:
        return cls(from_origin(backend, table.pos), from_origin(backend, table.neg))

    def totals(self) -> tuple[int, int]:
        """The positives and the negatives of a table of counts."""
        return int(self.tp[-1]), int(self.fp[-1])

    def edge_at(self, xp: Any, fp: Array, side: Literal["left", "right"] = "right") -> Edge:
        """For each count of false positives, the edge that arrives at it, or that leaves it."""
        end = xp.searchsorted(self.fp, fp, side=side)
        start, end = xp.clip(end - 1, min=0), xp.clip(end, max=self.fp.shape[0] - 1)
        return Edge(*(xp.take(totals, point) for totals in self for point in (start, end)))

    def host_edge_at(self, backend: Backend, fp: HostArray) -> Edge:
        """`edge_at`, asked from the host in any shape and answered there."""
        found = self.edge_at(backend.xp, from_host(backend, fp.reshape(-1)))
        return Edge(*(backend.to_host(totals).reshape(fp.shape) for totals in found))


class Edge(NamedTuple):
    """Straight pieces of a polyline."""

    tp_start: Array
    tp_end: Array
    fp_start: Array
    fp_end: Array

    def height(self, xp: Any, fp: Array) -> Array:
        """The true positives at these false positives. Tied scores make a diagonal."""
        along = (fp - self.fp_start) / xp.clip(self.fp_end - self.fp_start, min=1.0)
        return self.tp_start + (self.tp_end - self.tp_start) * along


def run_ends(backend: Backend, table: Table) -> Array:
    """Which entries end a run of one class. The curve is straight within a run."""
    xp = backend.xp
    no_pos, no_neg = table.pos == 0, table.neg == 0
    is_end = xp.ones(no_pos.shape[0], dtype=xp.bool, device=backend.device)
    is_end[:-1] = ~((no_pos[:-1] & no_pos[1:]) | (no_neg[:-1] & no_neg[1:]))
    return is_end


def false_positives(xp: Any, fpr: Array, n_neg: Array | float) -> Array:
    """``fpr * n_neg``, whole where only rounding keeps it from being so.

    Otherwise 0.29 of 100 negatives would fall just short of the vertical step at 29.
    """
    fp = fpr * n_neg
    whole = xp.round(fp)
    return xp.where(xp.abs(fp - whole) <= _ROUNDING * whole, whole, fp)


def read_grid(fpr: Any) -> HostArray:
    """A caller's false positive rates, checked, as a new float64 array."""
    column = read_numbers(fpr, "fpr")
    grid = column.dtype.decode(to_numpy(column.values)).astype(np.float64)
    if grid.ndim != 1 or not grid.size:
        raise ValueError(f"fpr must be a 1-D grid of rates, got shape {grid.shape}.")
    if column.missing is not None or not (
        grid[0] >= 0 and grid[-1] <= 1 and all(np.diff(grid) >= 0)
    ):
        raise ValueError("fpr must be rates within [0, 1], in rising order, with none missing.")
    return grid


def from_host(backend: Backend, values: HostArray) -> Array:
    """A float64 or int64 array, where the backend computes."""
    return backend.asarray(Column(values, FLOAT64 if values.dtype.kind == "f" else INT64))

"""What the backends whose results are NumPy arrays have in common."""

from __future__ import annotations

import platform

import numpy as np

from gpuauc._backends.defaults.backend import DefaultBackend
from gpuauc._backends.records import RowCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, Array, HostArray
from gpuauc._inputs.transfer import to_numpy
from gpuauc._process.memory import available_host_memory
from gpuauc._settings.config import thread_count


class HostBackend(DefaultBackend):
    xp = np

    def load(self, column: Column) -> Column:
        values = column.values
        if (
            not column.on_gpu
            and column.missing is None
            and values.ndim == 1
            and values.flags.forc
            and values.flags.aligned
            and values.dtype.isnative
        ):
            return column
        flat = np.require(self.asarray(column), requirements=["C", "A"]).reshape(-1)
        return column._replace(values=flat, on_gpu=False, missing=None)

    def asarray(self, column: Column) -> HostArray:
        values = to_numpy(column.values)
        if not values.dtype.isnative:
            values = values.astype(values.dtype.newbyteorder("="))
        return values.view(column.dtype.storage)

    def to_float64(self, column: Column, decimals: int | None = None) -> Column:
        with np.errstate(over="ignore", invalid="ignore"):
            values = column.dtype.decode(self.load(column).values).astype(np.float64, copy=False)
            if decimals is not None:
                values = np.round(values, decimals)
        return Column(values, FLOAT64, column.name)

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def scatter_add(self, out: HostArray, index: HostArray, values: HostArray) -> None:
        np.add.at(out, index, values)

    def dot_products(self, left: HostArray, right: HostArray, out: HostArray) -> None:
        np.matmul(left, right.T, out=out)

    def devices(self) -> list[str]:
        return [f"{platform.machine()} CPU, {thread_count()} threads"]

    def free_memory(self) -> int:
        return available_host_memory()


def add_row_counts(counters: HostArray, row_counts: RowCounts) -> None:
    """Add row counts into host counters, laid out as `RowCounts.from_counters` says."""
    total = RowCounts.from_counters(counters.tolist()).merged(row_counts)
    counters.view(np.uint64)[:] = total.to_counters()

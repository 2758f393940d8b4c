"""Tie tables from totals at scores that may repeat: how tables are merged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import decoded
from gpuauc._backends.records import Rows, Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array, DType, HostArray
from gpuauc._metrics.metric import Metric, Part, RangeTotals

MAX_ROWS = 2**63 - 1


@dataclass(frozen=True)
class WholeTable(Metric[Table]):
    """The tie table itself, on the host, for rows that are in several processes."""

    name = "The tie table"
    gathers_every_range = True

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[HostArray]:
        return [backend.to_host(field) for field in table[:3]]

    def combine(self, parts: list[Part]) -> Table:
        scores, pos, neg = (np.concatenate([part.summary[i] for part in parts]) for i in range(3))
        return Table(scores, pos, neg)


def widen(backend: Backend, column: Column, dtype: DType) -> Array:
    """A flat column's values in a dtype that `holds` them, and is not bfloat16 unless they are."""
    xp = backend.xp
    if column.dtype == dtype:
        return backend.asarray(column)
    # A GPU's own conversions flush float32 subnormals to zero, so these go by their bits.
    if dtype == FLOAT64:
        return backend.asarray(backend.to_float64(column))
    if column.dtype.name == "bfloat16":
        return decoded(backend, column)
    return xp.astype(backend.asarray(column), getattr(xp, dtype.name))


def merge_tables(backend: Backend, tables: Sequence[Table], dtype: DType) -> Table:
    """One table of the totals in all, whose scores are of `dtype` and may be in any order.

    It has float totals if any of them has.
    """
    return backend.tie_table(rows_of_tables(backend, tables, dtype))


def rows_of_tables(backend: Backend, tables: Sequence[Table], dtype: DType) -> Rows:
    """Two rows for each entry, weighted by its totals."""
    xp = backend.xp
    weighted = any(table.pos.dtype == xp.float64 for table in tables)
    totals = [table.neg for table in tables] + [table.pos for table in tables]
    if weighted:
        totals = [xp.astype(total, xp.float64) for total in totals]
    weights = xp.concat(totals)
    if not weighted and float(xp.sum(xp.astype(weights, xp.float64))) >= MAX_ROWS:
        raise ValueError("A tie table counts fewer than 2**63 rows, and these add up to more.")
    scores = xp.concat([table.scores for table in tables] * 2)
    size = scores.shape[0]
    classes = xp.astype(xp.arange(size, device=backend.device) >= size // 2, xp.uint8)
    return Rows.classified(
        classes,
        Column(scores, dtype, on_gpu=backend.on_gpu),
        Column(weights, FLOAT64 if weighted else INT64, on_gpu=backend.on_gpu),
    )

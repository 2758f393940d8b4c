"""The short cut for metrics that depend on a part of the ROC curve."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._metrics.metric import Metric, Part, RangeTotals, Result


class FocusedMetric(Metric[Result]):
    """One that has few `ranges_to_gather`, so that `ShortCuts.focused_table` orders few rows.

    Merging the other ranges must change no bit of the result, since "auto" moves between backends
    that do and that do not. That rules out a sum of floats over the entries.
    """

    def focus(self, ranges: RangeTotals) -> tuple[HostArray, HostArray]:
        """The two masks of a `Focus`. Both classes have rows."""
        return self.ranges_to_gather(ranges), np.zeros(ranges.pos.size, bool)

    def with_net_wins(self, summary: Any, net_wins: int) -> Any:
        """The summary of a focused table, corrected for the pairs that `focus` had counted."""
        return summary

    def primitive(self, weighted: bool) -> str:
        return "table" if weighted else "focused_table"

    def short_cut_bytes(self, backend: Backend, dtype: DType, weighted: bool) -> float | None:
        n_bytes = None if weighted else backend.short_cuts.focused_table.bytes_a_row(dtype)
        return n_bytes and max(n_bytes, self.table_way_bytes(backend, dtype, weighted))

    def part_of_rows(self, backend: Backend, rows: Rows, totals: RangeTotals | None = None) -> Part:
        def focus(pos: HostArray, neg: HostArray) -> tuple[HostArray, HostArray]:
            whole = RangeTotals.whole(int(pos.sum()), int(neg.sum()))
            if not (whole.pos and whole.neg):
                return np.zeros(pos.size, bool), np.zeros(pos.size, bool)
            return self.focus(whole.cut(pos, neg))

        if totals is None:
            table, net_wins = backend.short_cuts.focused_table.kernel(rows, focus)
        else:  # `ranges_to_gather` has seen all the rows, and has already picked this range.
            table, net_wins = backend.tie_table(rows), 0
        part = self.part_of(backend, table, totals)
        return part._replace(summary=self.with_net_wins(part.summary, net_wins))

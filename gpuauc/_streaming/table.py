"""The tie table of an accumulator's bins, which warns where they hide an answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._backends.records import POSITIVE, Table
from gpuauc._compute.doubt import TOLERATED, doubt_in, ordered
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.metric import HOST, Metric, Result
from gpuauc._metrics.thresholds import (
    AtThreshold,
    EqualError,
    EqualErrorRate,
    MaxF1,
    MinCost,
    MinTPR,
    OperatingPoint,
    Points,
)
from gpuauc._process.warnings import warn
from gpuauc._streaming.bins import Binning


class BinnedTable(TieTable):
    """It pickles as a plain `TieTable`, whose entries count as true ties."""

    __slots__ = ("binning", "remedy")
    binning: Binning
    remedy: str

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (TieTable,), self.__getstate__()

    def __repr__(self) -> str:
        return f"<TieTable of {len(self):,} bins>"

    def merged(self, other: TieTable) -> TieTable:
        plain = super().merged(other)
        if type(plain) is not TieTable:  # Its pixels allow no intervals.
            return plain
        table = BinnedTable._of(plain._backend, plain._table, plain._dtype, plain._origin)
        table.binning, table.remedy = self.binning, self.remedy
        return table

    def auc_interval(self, **options: Any) -> Any:
        found = super().auc_interval(**options)
        self._warn_if_defined(TieTable.auc)
        return found

    def roc_band(self, **options: Any) -> Any:
        found = super().roc_band(**options)
        self._warn_if_defined(TieTable.auc)
        return found

    def bootstrap(self, statistic: Callable[[TieTable], float], **options: Any) -> Any:
        found = super().bootstrap(statistic, **options)
        self._warn_if_defined(statistic)
        return found

    def _warn_if_defined(self, statistic: Callable[[TieTable], float]) -> None:
        """An interval allows for sampling, but not for the bins. Its statistic warns of those."""
        if self._table.pos.any() and self._table.neg.any():
            statistic(self)

    def _read(self, metric: Metric[Result]) -> Result:
        found = super()._read(metric)
        if not (self._table.pos.any() and self._table.neg.any()):
            return found
        totals = np.stack([self._table.neg, self._table.pos], axis=-1)[None, ::-1]
        if isinstance(metric, AtThreshold):
            doubt = _doubt_at(metric.threshold, self._table, self.binning)
        elif isinstance(found, OperatingPoint):
            doubt = _doubt_in_choice(metric, found, totals)
        else:
            doubt = float(doubt_in(metric, totals)[0])  # type: ignore[arg-type]
        if doubt > TOLERATED:
            warn(
                f"{metric.name} is in doubt by {doubt:.3f}, since the order of the scores within a "
                f"bin is unknown. {self.remedy}."
            )
        return found


def _doubt_at(threshold: float, table: Table, binning: Binning) -> float:
    """The greater share of a class in the threshold's bin, unless the bin starts there."""
    with np.errstate(over="ignore"):  # The threshold is compared in the dtype of the scores.
        cut = (table.scores >= binning.start_of(threshold)) & (table.scores < threshold)
    return float(max(side[cut].sum() / side.sum() for side in (table.pos, table.neg)))


def _doubt_in_choice(rule: Metric[Any], found: OperatingPoint, totals: HostArray) -> float:
    """How much better, by the rule's own measure, a threshold within a bin could be."""
    if isinstance(rule, EqualError):
        return max(abs(found.fpr + found.tpr - 1), float(doubt_in(EqualErrorRate(), totals)[0]))
    best = rule.of_table(HOST, ordered(totals, POSITIVE))
    if isinstance(rule, MaxF1 | MinCost):
        tp, fp = np.array([[found.tp, best.tp], [found.fp, best.fp]], float)
        merit, extent = rule.merit(Points(tp, fp, found.tp + found.fn, found.fp + found.tn))
        return float(merit[1] - merit[0]) / extent if extent else 0.0
    return float(found.fpr - best.fpr if isinstance(rule, MinTPR) else best.tpr - found.tpr)

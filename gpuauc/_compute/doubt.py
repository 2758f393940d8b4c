"""How far a figure from totals in bins may be from the exact one.

The order of the rows within a bin is unknown. At best its positives score above its negatives, and
at worst below them. Totals have shape ``(columns, bins, 2)``, in rising bins.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.records import NEGATIVE, POSITIVE, Table
from gpuauc._compute.columns import table_of_bins
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.area import AUC
from gpuauc._metrics.at_fixed import AtFixed
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._metrics.precision import AveragePrecision

TOLERATED = 0.01
"""More doubt than this deserves a warning."""


def doubt_in(metric: Metric[float], totals: HostArray) -> HostArray:
    """For each column, how far apart the best and the worst value are; 0 where there is none."""
    if isinstance(metric, AUC):  # Every step of training asks, so it takes a short cut.
        return tied_share(totals)
    tables = [ordered(totals, POSITIVE), table_of_bins(totals)]  # KS may be least with ties.
    if isinstance(metric, AveragePrecision):
        values = [_least_average_precision(totals)]
    else:
        values = [metric.of_segments(HOST, ordered(totals, NEGATIVE)).values]
    values += [metric.of_segments(HOST, table).values for table in tables]
    doubt: HostArray = np.nan_to_num(np.ptp(values, axis=0))
    return doubt


def doubt_in_rates(metric: AtFixed, totals: HostArray, reached: HostArray) -> HostArray:
    """The same for the rates `reached` at the bins' edges, which no exact rate is below."""
    best = [metric.of_table(HOST, ordered(column[None], POSITIVE)).value for column in totals]
    doubt: HostArray = np.nan_to_num(np.array(best) - reached)
    return doubt


def tied_share(totals: HostArray) -> HostArray:
    """The share of pairs that fall within one bin, from totals of shape ``(..., bins, 2)``."""
    sums = totals.sum(axis=-2, keepdims=True)
    share: HostArray = (totals / np.where(sums > 0, sums, 1)).prod(axis=-1).sum(axis=-1)
    return share


def ordered(totals: HostArray, higher: int) -> Table:
    """With each bin cut in two, and the rows of this class in the higher half."""
    halves = np.zeros((*totals.shape[:2], 2, 2), totals.dtype)
    halves[:, :, 1, higher] = totals[..., higher]
    halves[:, :, 0, 1 - higher] = totals[..., 1 - higher]
    return table_of_bins(halves.reshape(len(totals), -1, 2))


def _least_average_precision(totals: HostArray) -> HostArray:
    """A bin's positives come one by one after its negatives; with weights, in the finest steps."""
    falling = totals[:, ::-1].astype(np.float64)
    neg, pos = falling[..., NEGATIVE], falling[..., POSITIVE]
    fp = neg.cumsum(axis=1)
    before = fp + (pos.cumsum(axis=1) - pos)
    with np.errstate(all="ignore"):
        # A positive's precision is 1 - fp / (rows predicted), so sum those reciprocals in each bin.
        if totals.dtype.kind == "f":
            reciprocals = np.log1p(np.minimum(pos / before, np.finfo(float).max))
        else:  # The first exactly, and the others by an integral that is slightly more.
            reciprocals = 1 / (before + 1) + np.log1p((pos - 1) / (before + 1.5))
        lost = np.where((fp > 0) & (pos > 0), fp * reciprocals, 0)
        least: HostArray = 1 - lost.sum(axis=1) / pos.sum(axis=1)
    return least

"""What the plots draw, taken from a tie table. No figure is computed from these."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._inputs.dtypes import HostArray

_DRAWN_STEPS = 250  # About two pixels each.
_PAGE_STEPS = 1500  # Many models share these, to keep the page small.
_SCORE_BINS = 60
_CALIBRATION_BINS = 10
_TAIL = 0.05


class Curve(NamedTuple):
    x: HostArray
    y: HostArray

    def through(self, grid: HostArray) -> Curve:
        """The same line with points at `grid` too, so that it bends on a logarithmic axis."""
        extra = np.setdiff1d(grid, self.x)
        at = np.searchsorted(self.x, extra)
        y = np.interp(extra, self.x, self.y)
        return Curve(np.insert(self.x, at, extra), np.insert(self.y, at, y))


class Histogram(NamedTuple):
    edges: HostArray
    pos: HostArray
    neg: HostArray
    """Each class's share of itself in each bin."""
    by_rank: bool
    """Whether the edges are ranks among the distinct scores, which an axis could not show."""


class Drawing(NamedTuple):
    roc: Curve
    precision_recall: Curve
    histogram: Histogram
    calibration: Curve | None

    @classmethod
    def of(cls, table: TieTable, roc: Curve, n_models: int) -> Drawing:
        n_steps = min(_DRAWN_STEPS, max(_PAGE_STEPS // n_models, 25))
        # This curve starts at full recall and ends in a point that no threshold gives.
        precision, recall = (values[-2::-1] for values in table.precision_recall_curve()[:2])
        on_roc, on_pr = thin(roc, n_steps), thin([recall], 2 * n_steps)
        rising = table.scores[::-1], table.pos[::-1], table.neg[::-1]
        return cls(
            Curve(roc.x[on_roc], roc.y[on_roc]),
            Curve(recall[on_pr], precision[on_pr]),
            _histogram(*rising),
            _calibration(*rising) if are_probabilities(table) else None,
        )


def are_probabilities(table: TieTable) -> bool:
    highest, lowest = table.scores[[0, -1]]
    return bool(lowest >= 0 and highest <= 1)


def thin(rates: Sequence[HostArray], n_steps: int) -> HostArray:
    """The points to keep of a curve whose `rates` rise to 1.

    They are those on both sides of each of `n_steps` levels of each rate, on a linear and on a
    logarithmic scale. So no corner or jump wider than a step is lost on either kind of axis.
    """
    last = len(rates[0]) - 1
    kept = [np.array([0, last])]
    for rate in rates:
        least = rate[np.searchsorted(rate, 0, side="right")]
        for levels in (np.linspace(0, 1, n_steps + 1), np.geomspace(least, 1, n_steps + 1)):
            crossing = np.searchsorted(rate, levels)
            kept += [crossing - 1, crossing]
    return np.unique(np.clip(np.concatenate(kept), 0, last))


def _histogram(scores: HostArray, pos: HostArray, neg: HostArray) -> Histogram:
    values = scores.astype(np.float64)
    low, high = _bulk(values, pos, neg)
    size = max(abs(low), abs(high))
    by_rank = not (1e-100 < size < 1e100 and high - low > 1e-9 * size)
    if by_rank:
        values, low, high = np.arange(len(scores), dtype=np.float64), 0, max(len(scores) - 1, 1)
    if high - low < _SCORE_BINS and (values == np.floor(values)).all():
        edges = np.arange(low - 0.5, high + 1)
    else:
        n_bins = min(_SCORE_BINS, max(15, math.isqrt(len(scores))))
        edges = np.linspace(low, high, n_bins + 1)
    cuts = np.concatenate([[0], np.searchsorted(values, edges[1:-1]), [len(values)]])
    return Histogram(edges, _sums(pos, cuts) / pos.sum(), _sums(neg, cuts) / neg.sum(), by_rank)


def _bulk(values: HostArray, pos: HostArray, neg: HostArray) -> tuple[float, float]:
    """The range of the rising values without far outliers, which would flatten the picture."""
    tails = np.array([_TAIL, 1 - _TAIL])
    ends = values[np.concatenate([_quantiles(pos, tails), _quantiles(neg, tails)])]
    low, high = float(ends.min()), float(ends.max())
    margin = (high - low) / 2 or math.inf
    near = values[np.isfinite(values) & (values >= low - margin) & (values <= high + margin)]
    return (float(near[0]), float(near[-1])) if near.size else (0, 0)


def _calibration(scores: HostArray, pos: HostArray, neg: HostArray) -> Curve:
    """The mean score and the share of positives, in bins of about equal size."""
    totals = pos + neg
    shares = np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1]
    cuts = np.unique(np.concatenate([[0], _quantiles(totals, shares) + 1, [len(scores)]]))
    sizes = _sums(totals, cuts)
    return Curve(_sums(totals * scores.astype(np.float64), cuts) / sizes, _sums(pos, cuts) / sizes)


def _quantiles(totals: HostArray, shares: HostArray) -> HostArray:
    running = np.cumsum(totals)
    entries: HostArray = np.searchsorted(running, shares * running[-1])
    return entries


def _sums(values: HostArray, cuts: HostArray) -> HostArray:
    return np.array([part.sum() for part in np.split(values, cuts[1:-1])])

"""A pointwise band for the ROC curve, at a cost that does not grow with the rows.

It is the Bayesian bootstrap, which gives a class's rows the gaps between sorted uniform variates as
their weights. Each end of the band adds one row to each class, ranked worst for that end, as
Clopper and Pearson's interval does for a proportion. The TPR at one FPR then depends on only a few
variates, whose distributions are known:

1. The uniforms under the FPR are binomial in number. That names the negative at the threshold, and
   so a table entry.
2. The negatives' weight before that entry, and up to its end, are order statistics on either side.
3. The positives' weights above, within and below the entry are Dirichlet.

That says nothing of two FPRs together, which a pointwise band does not ask.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import undefined
from gpuauc._process.progress import Progress
from gpuauc._stats.bootstrap import Resampling
from gpuauc._stats.inference import can_vary
from gpuauc._stats.polyline import Polyline, false_positives
from gpuauc._storage.pickling import public_result

_DRAWS_AT_ONCE = 2**16
_TINY = np.finfo(float).tiny


@public_result
@dataclass(frozen=True, eq=False)
class ROCBand:
    """The ROC curve on a grid, with a confidence interval for the TPR at each FPR.

    Attributes
    ----------
    fpr, tpr : array
        At a vertical step of the curve, `tpr` is its top.
    low, high : array
        Each interval holds its own point with the stated confidence. The band as a whole holds
        the whole curve less often.
    """

    fpr: Array
    tpr: Array
    low: Array
    high: Array


def table_band(backend: Backend, table: Table, fpr: HostArray, options: Resampling) -> HostArray:
    """The rows `tpr`, `low` and `high`."""
    curve = Polyline.of(backend, table)
    n_pos, n_neg = curve.totals()
    band = np.full((3, fpr.size), np.nan)
    if not (n_pos and n_neg):
        undefined(n_pos, n_neg, "The ROC curve")
        return band
    fp = false_positives(np, fpr, float(n_neg))
    band[0] = curve.host_edge_at(backend, fp).height(np, fp) / n_pos
    if not can_vary(n_pos, n_neg):
        return band
    width, tail = max(1, _DRAWS_AT_ONCE // options.n_resamples), (1 - options.level) / 2
    with Progress("resampling", fpr.size) as progress:
        for start in range(0, fpr.size, width):
            part = slice(start, start + width)
            rates = fpr[part, None]
            n_under = options.rng.binomial(n_neg, rates, (rates.size, options.n_resamples))
            n_under.sort()  # The curve is searched several times faster in order.
            for row, share in ((1, tail), (2, 1 - tail)):
                tpr = _drawn_heights(backend, curve, rates, n_under, row == 1, options.rng)
                band[row, part] = np.quantile(tpr, share, axis=1)
            progress.advance(fpr[part].size)
    band[1:, fpr == 1] = 1
    # The true percentiles never fall as FPR rises, so sorting removes only the draws' own noise.
    band[1:].sort()
    band[1], band[2] = np.minimum(band[1], band[0]), np.maximum(band[2], band[0])
    return band


def _drawn_heights(
    backend: Backend,
    curve: Polyline,
    fpr: HostArray,
    n_under: HostArray,
    is_low: bool,
    rng: np.random.Generator,
) -> HostArray:
    """The TPR at each of `fpr`: a row for each, and a column for each draw of `n_under`."""
    n_pos, n_neg = curve.totals()
    # For the low end, the added negative comes first, and the added positive last.
    rank = n_under - is_low
    entry = curve.host_edge_at(backend, rank.clip(0, n_neg - 1).astype(np.float64))

    def share(part: HostArray, rest: HostArray) -> HostArray:
        """A beta variate, for which either shape may be 0."""
        own, other = (rng.standard_gamma(shape.clip(0)) for shape in (part, rest))
        found: HostArray = own / (own + other).clip(_TINY)
        return found

    height = share(entry.tp_start + (not is_low), n_pos - entry.tp_start + is_low)
    is_tied = entry.tp_end > entry.tp_start
    tp_start, tp_end, first, last, under, rate = (
        each[is_tied] for each in (*entry, n_under, np.broadcast_to(fpr, rank.shape))
    )
    first, last = first + is_low, last + is_low
    before = rate * share(under + 1 - first, first)
    after = (1 - rate) * share(last - under, n_neg + 1 - last)
    along = before / (before + after).clip(_TINY)
    within = share(tp_end - tp_start, n_pos - tp_end + is_low)
    height[is_tied] += along * (1 - height[is_tied]) * within
    return np.where(rank < 0, 0.0, np.where(rank < n_neg, height, 1.0))

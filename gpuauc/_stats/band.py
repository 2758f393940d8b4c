"""A pointwise bootstrap band for the ROC curve, at a cost that does not grow with the rows.

A resample's TPR at one FPR depends on only a few of its draws, and these have known distributions:

1. Give each resampled negative a uniform position among the table's negatives. The curve leaves
   ``k`` false positives by the negative of rank ``k + 1``, whose position is a beta variate. That
   position names a table entry.
2. Given it, the negatives before and after are uniform on either side, so how many of them share
   its entry is binomial.
3. So are the resampled positives above that entry, and those within it.

That is the stratified bootstrap's own distribution at each FPR, with no approximation. It says
nothing of two FPRs together, which a pointwise band does not ask.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import undefined
from gpuauc._pickling import public_result
from gpuauc._progress import Progress
from gpuauc._stats.bootstrap import Resampling
from gpuauc._stats.inference import can_vary, percentiles, warn_of_zero_width
from gpuauc._stats.polyline import Edge, Polyline, false_positives

_DRAWS_AT_ONCE = 2**16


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
    width = max(1, _DRAWS_AT_ONCE // options.n_resamples)
    with Progress("resampling", fpr.size) as progress:
        for start in range(0, fpr.size, width):
            part = fp[start : start + width]
            tp = _resampled_heights(backend, curve, part, n_pos, n_neg, options)
            band[1:, start : start + width] = percentiles(tp.T / n_pos, options.level)
            progress.advance(part.size)
    # The true percentiles never fall as FPR rises, so sorting removes only the draws' own noise.
    band[1:].sort()
    if fpr[0] < 1 and np.array_equal(band[1], band[2]):
        warn_of_zero_width()
    return band


def _resampled_heights(
    backend: Backend, curve: Polyline, fp: HostArray, n_pos: int, n_neg: int, options: Resampling
) -> HostArray:
    """The true positives at each of `fp`: a row for each, and a column for each resample."""
    rng, fp = options.rng, fp[:, None]
    n_before = np.minimum(fp.astype(np.int64), n_neg - 1)
    n_after = n_neg - 1 - n_before
    position = n_neg * rng.beta(n_before + 1, n_after + 1, (fp.size, options.n_resamples))
    position = position.clip(np.finfo(float).tiny, np.nextafter(n_neg, 0))
    entry = curve.host_edge_at(backend, position)

    tied_before = rng.binomial(n_before, (position - entry.fp_start) / position)
    tied_after = rng.binomial(n_after, (entry.fp_end - position) / (n_neg - position))
    above = rng.binomial(n_pos, entry.tp_start / n_pos)
    tied_share = (entry.tp_end - entry.tp_start) / np.maximum(n_pos - entry.tp_start, 1)
    tied = rng.binomial(n_pos - above, tied_share)
    resampled = Edge(above, above + tied, n_before - tied_before, n_before + 1 + tied_after)
    return np.where(fp < n_neg, resampled.height(np, fp), n_pos)

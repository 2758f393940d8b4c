"""The per-region overlap (PRO) of anomaly maps, after Bergmann et al. (2021), the MVTec AD paper.

At a threshold, PRO is the mean, over the masks' connected regions, of the share of each that is
flagged. So it is the TPR of a ROC curve in which a defect pixel weighs one over its region's size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, DTYPES, Array, HostArray
from gpuauc._metrics.metric import Metric, Part, RangeTotals
from gpuauc._metrics.running import running_sums
from gpuauc._process.warnings import UndefinedMetricWarning, warn

_NEIGHBOURS = {4: np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool), 8: np.ones((3, 3), bool)}


def _label_regions(backend: Backend, mask: Array, structure: HostArray) -> tuple[Array, int]:
    """The connected regions of a boolean image, numbered from 1, and how many there are."""
    if (offered := backend.short_cuts.label_regions).takes(BOOL):
        return offered.kernel(mask, structure)
    from scipy import ndimage

    labels, count = ndimage.label(backend.to_host(mask), structure)
    return backend.asarray(Column(labels, DTYPES[labels.dtype.name])), count


def region_weights(backend: Backend, defect: Array, connectivity: int) -> Array:
    """For each true pixel of boolean masks ``(N, H, W)``, in order, one over its region's size."""
    xp, (n_images, _, width) = backend.xp, defect.shape
    # The images are labelled as one tall image, with a blank row after each. Of every run of blank
    # rows only the first is kept, since labelling takes far longer for a pixel than all the rest.
    blank = xp.zeros((n_images, 1, width), dtype=xp.bool, device=backend.device)
    rows = xp.reshape(xp.concat([defect, blank], axis=1), (-1, width))
    is_used = xp.any(rows, axis=1)
    kept = xp.nonzero(is_used | xp.roll(is_used, 1))[0]
    if not kept.shape[0]:
        return xp.zeros(0, dtype=xp.float64, device=backend.device)
    rows = xp.take(rows, kept, axis=0)
    labels, n_regions = _label_regions(backend, rows, _NEIGHBOURS[connectivity])
    regions = xp.astype(labels[rows], xp.int64)
    sizes = xp.zeros(n_regions + 1, dtype=xp.int64, device=backend.device)
    backend.scatter_add(sizes, regions, xp.ones_like(regions))
    return xp.take(1 / xp.astype(xp.clip(sizes, 1, None), xp.float64), regions)


@dataclass(frozen=True)
class AUPRO(Metric[float]):
    """The mean PRO from FPR 0 to `max_fpr`. A range's summary is the weight that it misses.

    A defect pixel is missed over the part of that span which the normal pixels above it take up.
    Summing that needs no running sum of the weights, which would gather rounding errors.
    """

    max_fpr: float

    name = "AUPRO"
    block_bytes = 64, 64

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        starts_within: HostArray = ranges.neg_above < self.max_fpr * ranges.all_neg
        return starts_within & super().ranges_to_gather(ranges)

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float:
        xp, limit, missed = backend.xp, self.max_fpr * totals.all_neg, []
        for block, fp in running_sums(backend, table.neg) if limit else ():
            tied = table.neg[block]
            left = xp.clip(limit - (fp - tied + totals.neg_above), 0.0, None)
            # The curve is a straight line across a tie, so a pixel is found by degrees.
            within = xp.minimum(left, tied)
            found = left - within + within * within / (2 * xp.clip(tied, 1.0, None))
            missed.append(float(xp.sum(table.pos[block] * (1 - found / limit))))
        return math.fsum(missed)

    def combine(self, parts: list[Part]) -> float:
        all_pos = math.fsum(part.pos for part in parts)
        if cause := absent_pixels(all_pos, sum(part.neg for part in parts)):
            warn(f"AUPRO is undefined: {cause}.", UndefinedMetricWarning)
            return math.nan
        return max(1 - math.fsum(part.summary for part in parts) / all_pos, 0.0)


def absent_pixels(total_pos: float, total_neg: float) -> str | None:
    if total_pos and total_neg:
        return None
    return f"the masks have no {'normal' if total_pos else 'defect'} pixel"

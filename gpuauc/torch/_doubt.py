"""How far a figure from totals between thresholds may be from the exact one.

The order of the rows within a bin is unknown. At best its positives score above its negatives, and
at worst below them. Totals have shape ``(columns, bins, 2)``.
"""

from __future__ import annotations

import numpy as np
import torch

from gpuauc._backends.records import NEGATIVE, POSITIVE, Table
from gpuauc._compute.columns import table_of_bins
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.at_fixed import AtFixed
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._warnings import warn
from gpuauc.torch._step import least_average_precision

TOLERATED = 0.01


def doubt_in(metric: Metric[float], totals: HostArray) -> HostArray:
    """For each column, how far apart the best and the worst value are; 0 where there is none."""
    best = metric.of_segments(HOST, _ordered(totals, POSITIVE)).values
    if isinstance(metric, AveragePrecision):
        falling = torch.from_numpy(totals).flip(1)
        worst = least_average_precision(falling[..., POSITIVE], falling[..., NEGATIVE]).numpy()
    else:
        worst = metric.of_segments(HOST, _ordered(totals, NEGATIVE)).values
    doubt: HostArray = np.nan_to_num(np.abs(best - worst))
    return doubt


def doubt_in_rates(metric: AtFixed, totals: HostArray, reached: HostArray) -> HostArray:
    """The same for the rates `reached` at the thresholds, which no exact rate is below."""
    best = [metric.of_table(HOST, _ordered(column[None], POSITIVE)).value for column in totals]
    doubt: HostArray = np.nan_to_num(np.array(best) - reached)
    return doubt


def warn_of_doubt(name: str, doubt: float, is_final: bool) -> None:
    if doubt > TOLERATED:
        # Python shows a warning once if its text is the same at every step.
        amount = f"{doubt:.3f}" if is_final else f"over {TOLERATED} for a batch"
        warn(
            f"{name} is in doubt by {amount}: the order of scores that lie between the same two "
            "thresholds is unknown. Pass more thresholds, ones that fit the scores, or "
            "thresholds=None for the exact value."
        )


def _ordered(totals: HostArray, higher: int) -> Table:
    """With each bin cut in two, and the rows of this class in the higher half."""
    halves = np.zeros((*totals.shape[:2], 2, 2), totals.dtype)
    halves[:, :, 1, higher], halves[:, :, 0, 1 - higher] = (
        totals[..., higher],
        totals[..., 1 - higher],
    )
    return table_of_bins(halves.reshape(len(totals), -1, 2))

"""The warning that thresholds hide a result. Totals have shape ``(columns, bins, 2)``."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.records import POSITIVE
from gpuauc._compute import doubt as bounds
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.area import AUC
from gpuauc._metrics.at_fixed import AtFixed
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._streaming.bins import tied_share
from gpuauc._warnings import warn


def doubt_in(metric: Metric[float], totals: HostArray) -> HostArray:
    """For each column. Every step of training asks, so the AUC's takes a short cut."""
    doubt: HostArray = (
        tied_share(totals) if isinstance(metric, AUC) else bounds.doubt_in(metric, totals)
    )
    return doubt


def doubt_in_rates(metric: AtFixed, totals: HostArray, reached: HostArray) -> HostArray:
    """The same for the rates `reached` at the thresholds, which no exact rate is below."""
    best = [
        metric.of_table(HOST, bounds.ordered(column[None], POSITIVE)).value for column in totals
    ]
    doubt: HostArray = np.nan_to_num(np.array(best) - reached)
    return doubt


def warn_of_doubt(name: str, doubt: float, is_final: bool) -> None:
    if doubt > bounds.TOLERATED:
        # Python shows a warning once if its text is the same at every step.
        amount = f"{doubt:.3f}" if is_final else f"over {bounds.TOLERATED} for a batch"
        warn(
            f"{name} is in doubt by {amount}: the order of scores that lie between the same two "
            "thresholds is unknown. Pass more thresholds, ones that fit the scores, or "
            "thresholds=None for the exact value."
        )

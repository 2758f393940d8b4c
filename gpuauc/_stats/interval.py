"""The choice between the ways to an interval for an AUC."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias, get_args

from gpuauc._metrics.interval import Interval
from gpuauc._process.warnings import warn
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.bootstrap import Resampling
from gpuauc._stats.inference import adjusted_interval, are_few, logit_interval, normal_interval
from gpuauc._validation.options import check_choice, check_confidence_level

VarianceMethod: TypeAlias = Literal["auto", "delong", "delong-logit"]
IntervalMethod: TypeAlias = Literal[VarianceMethod, "bootstrap"]


def interval_options(
    method: IntervalMethod, confidence_level: float, n_resamples: int, rng: Any
) -> tuple[float, Resampling | None]:
    """The checked confidence level, and how to resample if the method does."""
    check_choice(method, "method", get_args(IntervalMethod))
    level = check_confidence_level(confidence_level)
    return level, Resampling.of(level, n_resamples, rng) if method == "bootstrap" else None


def variance_interval(method: IntervalMethod, auc: float, spread: Spread, level: float) -> Interval:
    """The interval of a `VarianceMethod`."""
    if method == "auto":
        return adjusted_interval(auc, spread, level)
    variance, freedom = spread.variance, spread.freedom
    if method == "delong-logit":
        return logit_interval(auc, variance, level, freedom)
    found = normal_interval(auc, variance, level, freedom)
    is_cut = variance > 0 and (found.low == 0 or found.high == 1)
    # With few clusters the width is their doing, and they have a warning of their own.
    if is_cut and not are_few(freedom):
        warn(
            f"The interval was cut off at {int(found.high == 1)}. So near the end of the scale it "
            "holds the true AUC less often than stated; method='auto' does better."
        )
    return found

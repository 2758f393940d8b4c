"""The two ways to an interval for the AUC of a tie table."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from gpuauc._stats.bootstrap import Resampling
from gpuauc._stats.inference import check_confidence_level

IntervalMethod: TypeAlias = Literal["delong", "bootstrap"]


def interval_options(
    method: IntervalMethod, confidence_level: float, n_resamples: int, rng: Any
) -> tuple[float, Resampling | None]:
    """The checked confidence level, and how to resample if the method does."""
    if method not in ("delong", "bootstrap"):
        raise ValueError(f"method must be 'delong' or 'bootstrap', got {method!r}.")
    level = check_confidence_level(confidence_level)
    return level, Resampling.of(level, n_resamples, rng) if method == "bootstrap" else None

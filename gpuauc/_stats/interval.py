"""The two ways to an interval for the AUC of a tie table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._stats.bootstrap import Resampling, bootstrap_auc
from gpuauc._stats.delong import table_estimate
from gpuauc._stats.inference import Interval, check_confidence_level, normal_interval

IntervalMethod: TypeAlias = Literal["delong", "bootstrap"]


def auc_interval_method(
    method: IntervalMethod, confidence_level: float, n_resamples: int, rng: Any
) -> Callable[[Backend, Table], Interval]:
    """Check the options, before any work is done, and return the function that they describe."""
    if method == "bootstrap":
        options = Resampling.of(confidence_level, n_resamples, rng)
        return lambda backend, table: bootstrap_auc(backend, table, options)
    if method != "delong":
        raise ValueError(f"method must be 'delong' or 'bootstrap', got {method!r}.")
    level = check_confidence_level(confidence_level)
    return lambda backend, table: normal_interval(*table_estimate(backend, table)[:2], level)

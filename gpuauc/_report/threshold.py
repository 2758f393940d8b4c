"""The rates at a threshold that is in use, with intervals that heed weights and groups."""

from __future__ import annotations

import dataclasses

import numpy as np

from gpuauc._backends.records import N_COUNTERS, POSITIVE
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.cutoffs import count_reached
from gpuauc._metrics.rates import PROPORTIONS, Rate, exact_interval, proportion, wilson_interval
from gpuauc._metrics.thresholds import OperatingPoint
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.uncertainty import Confidence
from gpuauc._stats.inference import critical_value

_OUTCOMES = 4
_ROUNDING = 1e-12


def point_fields(point: OperatingPoint) -> Fields:
    further = {rate: getattr(point, rate) for rate in ("specificity", "npv", "f1")}
    return dataclasses.asdict(point) | further


def threshold_fields(
    data: ModelScores, name: str, point: OperatingPoint, confidence: Confidence
) -> Fields:
    if not data.has_variance:
        return point_fields(point) | {"intervals": None}
    outcomes, products = (point.tn, point.fp, point.fn, point.tp), None
    tail, is_clustered = (1 - confidence.level) / 2, data.structure.clusters is not None
    if is_clustered or data.weight_type == "sampling":
        with data.scope():
            products = _products(data, name, point, sum(outcomes))
    intervals = {}
    for rate in PROPORTIONS:
        n_trials = freedom = None
        if products is not None and proportion(outcomes, rate)[1]:
            n_trials, n_units = _effective_size(outcomes, rate, products)
            if is_clustered:
                freedom = max(n_units - 1, 1.0)
                n_trials *= freedom / (freedom + 1)
        critical = critical_value(tail, freedom)
        if confidence.method == "auto":
            # Korn and Graubard's allowance for Student's t.
            n_trials = n_trials and n_trials * (critical_value(tail) / critical) ** 2
            found = exact_interval(outcomes, rate, tail, n_trials)
        else:
            found = wilson_interval(outcomes, rate, critical, n_trials)
        intervals[rate] = {"low": found.low, "high": found.high}
    return point_fields(point) | {"intervals": intervals}


def _products(data: ModelScores, name: str, point: OperatingPoint, total: float) -> HostArray:
    """Summed over the independent units, the products of their shares of each two outcomes."""
    backend, xp, rows = data.backend, data.backend.xp, data.sample(name).rows()
    assert point.threshold is not None
    counters = xp.zeros(N_COUNTERS, dtype=xp.int64, device=backend.device)
    outcomes = 2 * xp.astype(backend.classify(rows, counters) == POSITIVE, xp.int64)
    outcomes += count_reached(backend, rows.scores, [point.threshold])
    if rows.weights is None:
        shares = xp.full_like(outcomes, 1 / total, dtype=xp.float64)
    else:
        shares = backend.asarray(rows.weights) / total
    clusters = data.structure.clusters
    n_units = 1 if clusters is None else clusters.n_segments
    sums = xp.zeros(n_units * _OUTCOMES, dtype=xp.float64, device=backend.device)
    if clusters is None:  # A row has one outcome, so only the squares remain.
        backend.scatter_add(sums, outcomes, xp.square(shares))
        return np.diag(backend.to_host(sums))
    outcomes += _OUTCOMES * xp.astype(backend.asarray(clusters.segments), xp.int64)
    if data.structure.unit == "repeated row" and rows.weights is not None:
        # A row's copies are independent, so its products count once for each.
        shares = shares / xp.sqrt(xp.clip(backend.asarray(rows.weights), min=1.0))
    backend.scatter_add(sums, outcomes, shares)
    by_group = backend.to_host(sums).reshape(-1, _OUTCOMES)
    products: HostArray = by_group.T @ by_group
    return products


def _effective_size(
    outcomes: tuple[float, ...], rate: Rate, products: HostArray
) -> tuple[float, float]:
    """The independent trials that would have the rate's linearised variance; and Kish's number.

    Where the units show no variation, as at a rate of 0 or 1, the second stands for the first.
    """
    (counted, others), (share, total) = PROPORTIONS[rate], proportion(outcomes, rate)
    within = np.zeros(_OUTCOMES)
    within[[counted, *others]] = sum(outcomes) / total
    influence = within * ((np.arange(_OUTCOMES) == counted) - share)
    variance, squares = (float(each @ products @ each) for each in (influence, within))
    varies = variance > _ROUNDING * share * (1 - share) * squares
    return share * (1 - share) / variance if varies else 1 / squares, 1 / squares

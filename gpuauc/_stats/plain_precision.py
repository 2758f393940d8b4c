"""The variance of average precision, or of a difference of two, from a backend's short cut.

It gives, for independent rows of equal weight, what `gpuauc._stats.design` does.
"""

from __future__ import annotations

import math

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import PrecisionInfluences
from gpuauc._metrics.area import undefined
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.curve_influences import UNSEEN_NEGATIVES
from gpuauc._stats.delong import spread_of_terms
from gpuauc._stats.inference import can_vary


def precision_estimates(
    backend: Backend, *models: PrecisionInfluences
) -> tuple[list[float], Spread]:
    """Each model's estimate, and the spread of the only one or of the difference of two."""
    n_pos, n_neg = models[0].row_counts[:2]
    if not (n_pos and n_neg):
        return [undefined(n_pos, n_neg, "Average precision")] * len(models), Spread(math.nan)
    estimates = [min(model.precision, 1.0) for model in models]
    if not can_vary(n_pos, n_neg):
        return estimates, Spread(math.nan)
    spreads = [_own_spread(model, n_pos, n_neg) for model in models]
    if len(models) == 1:
        return estimates, spreads[0]
    a, b = models
    spread = spread_of_terms(
        backend, lambda rows, _: a.values[rows] - b.values[rows], a.classes, n_pos, n_neg
    )
    if not (spread := spread.beyond_rounding()).variance:
        estimates = [estimates[0]] * 2 if math.isclose(*estimates, rel_tol=1e-14) else estimates
    return estimates, spread._replace(rows=n_pos).between(*spreads)


def _own_spread(model: PrecisionInfluences, n_pos: int, n_neg: int) -> Spread:
    """`curve_influences.precision_influences` explains the leeway and the bias."""
    variance = model.pos_squares * (n_pos / (n_pos - 1)) + model.neg_squares * (n_neg / (n_neg - 1))
    leeway = UNSEEN_NEGATIVES * model.tp_pull**2, 0.0
    bias = model.fp_pull + (1 - model.precision) * model.pull
    return Spread(variance, n_pos, leeway=leeway, bias=bias).beyond_rounding()

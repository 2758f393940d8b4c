"""One call of each statistic, on labels, two models' scores and ids. None needs SciPy."""

import numpy as np

import gpuauc
from tests.stats.reference import binormal

WORK = {
    "delong": lambda y, a, b, ids: gpuauc.auc_interval(y, a),
    "clusters": lambda y, a, b, ids: gpuauc.auc_interval(y, a, clusters=ids),
    "paired": lambda y, a, b, ids: gpuauc.compare_auc(y, a, b),
    "bootstrap": lambda y, a, b, ids: gpuauc.auc_interval(
        y, a, method="bootstrap", n_resamples=3, rng=0
    ),
    "statistic": lambda y, a, b, ids: gpuauc.tie_table(y, a).bootstrap(
        gpuauc.TieTable.average_precision, n_resamples=3, rng=0
    ),
    "band": lambda y, a, b, ids: gpuauc.tie_table(y, a).roc_band(
        fpr=[0, 0.1, 0.5], n_resamples=20, rng=0
    ),
    "folds": lambda y, a, b, ids: gpuauc.mean_roc(y, a, ids),
    "brier": lambda y, a, b, ids: gpuauc.brier_score(y, b),
    "precision": lambda y, a, b, ids: gpuauc.compare_models(y, a, b, metric="average_precision"),
    "tpr": lambda y, a, b, ids: gpuauc.metric_interval(y, a, metric="tpr", max_fpr=0.1),
    "loss": lambda y, a, b, ids: gpuauc.metric_interval(y, b, metric="log_loss"),
    "summary": lambda y, a, b, ids: gpuauc.calibration_summary(y, b),
    "shift": lambda y, a, b, ids: gpuauc.score_shift(a, b),
}


def draw_columns(rng, size):
    y, a = binormal(rng, size)
    return y, a.astype(np.float32), rng.random(size, np.float32), rng.integers(0, 5, size)

"""Every metric that has an interval, by scikit-learn or by its definition."""

import numpy as np
from scipy.optimize import brentq
from sklearn import metrics

MAX_FPR = 0.23


def _tpr(y, scores, weights, groups):
    fpr, tpr, _ = metrics.roc_curve(y, scores, sample_weight=weights, drop_intermediate=False)
    return tpr[fpr <= MAX_FPR].max()


def _eer(y, scores, weights, groups):
    fpr, tpr, _ = metrics.roc_curve(y, scores, sample_weight=weights)
    along = np.arange(fpr.size)
    crossing = brentq(lambda at: np.interp(at, along, fpr + tpr) - 1, 0, fpr.size, xtol=1e-14)
    return np.interp(crossing, along, fpr)


def _auc(y, scores, weights, groups=None):
    y = y.astype(bool)
    won = (1 + np.sign(scores[y, None] - scores[~y])) / 2
    return weights[y] @ won @ weights[~y] / (weights[y].sum() * weights[~y].sum())


def _grouped(y, scores, weights, groups):
    masks = [groups == group for group in np.unique(groups)]
    masks = [own for own in masks if 0 < y[own].sum() < own.sum()]
    aucs = [_auc(y[own], scores[own], weights[own]) for own in masks]
    return np.average(aucs, weights=[weights[own].sum() for own in masks])


def _of(function, **options):
    return lambda y, scores, weights, groups: function(y, scores, sample_weight=weights, **options)


ORACLES = {
    "auc": _auc,
    "average_precision": _of(metrics.average_precision_score),
    "partial_auc": _of(metrics.roc_auc_score, max_fpr=MAX_FPR),
    "tpr": _tpr,
    "eer": _eer,
    "grouped_auc": _grouped,
    "log_loss": _of(metrics.log_loss),
    "brier_score": _of(metrics.brier_score_loss),
}


def arguments(metric, groups):
    """What `metric_interval` needs for it."""
    needs = {"partial_auc": {"max_fpr": MAX_FPR}, "tpr": {"max_fpr": MAX_FPR}}
    return {"metric": metric, **(needs | {"grouped_auc": {"groups": groups}}).get(metric, {})}


def two_models(rng, shape, rate=0.35, decimals=None):
    """Labels, and the probabilities of a model and of a noisier copy."""
    y = rng.random(shape) < rate
    first = 1.3 * y + rng.standard_normal(shape) - 1
    both = 1 / (1 + np.exp(-np.stack([first, first + rng.standard_normal(shape)])))
    return y, *(both if decimals is None else both.round(decimals).clip(0.01, 0.99))

"""How far two samples of scores are apart, from a table in which each is a class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.thresholds import KS
from gpuauc._pickling import public_result
from gpuauc._stats.polyline import Polyline


@public_result
@dataclass(frozen=True)
class Shift:
    """Three distances between a reference sample and a current one. Each is 0 for no shift.

    Attributes
    ----------
    psi : float
        The population stability index: ``sum((c - r) * log(c / r))`` over the bins' shares.
    kl : float
        The divergence of current from reference, ``sum(c * log(c / r))``, in nats.
    ks : float
        The largest gap between the two empirical distribution functions. It uses no bins.
    """

    psi: float
    kl: float
    ks: float


def table_shift(backend: Backend, table: Table, n_bins: int) -> Shift:
    """The table's negatives are the reference, and its positives the current sample."""
    # Half a row in an empty bin keeps the logarithms finite.
    counts = np.maximum(_binned(backend, table, n_bins), 0.5)
    current, reference = counts / counts.sum(axis=1, keepdims=True)
    log_ratio = np.log(current / reference)
    psi, kl = np.sum((current - reference) * log_ratio), np.sum(current * log_ratio)
    return Shift(float(psi), max(float(kl), 0.0), KS().of_table(backend, table))


def _binned(backend: Backend, table: Table, n_bins: int) -> HostArray:
    """Each class's counts in bins that end at the negatives' quantiles. Every bin has a row."""
    curve = Polyline.of(backend, table)
    n_pos, n_neg = curve.totals()
    n_bins = min(n_bins, n_neg + 1)
    above = np.arange(1, n_bins) * n_neg // n_bins
    quantile = curve.host_edge_at(backend, above.astype(np.float64))
    # A tie that fills more than a bin gets one of its own, or a shift below it would go unseen.
    is_heavy = quantile.fp_end - quantile.fp_start > max(n_neg / n_bins, 1)
    tp = np.concatenate([[0, n_pos], quantile.tp_start, quantile.tp_end[is_heavy]])
    fp = np.concatenate([[0, n_neg], quantile.fp_start, quantile.fp_end[is_heavy]])
    return np.diff(np.unique([tp, fp], axis=1))

"""How far two samples of scores are apart, from a table in which each is a class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import HostArray
from gpuauc._metrics.running import from_origin
from gpuauc._metrics.thresholds import KS
from gpuauc._stats.polyline import Polyline, from_host
from gpuauc._storage.pickling import public_result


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
    psi, kl = divergences(*_binned(backend, table, n_bins))
    return Shift(float(psi), max(float(kl), 0.0), KS().of_table(backend, table))


def divergences(current: HostArray, reference: HostArray) -> tuple[HostArray, HostArray]:
    """PSI and KL, from the rows in the bins along the last axis."""
    # Half a row in an empty bin keeps the logarithms finite.
    filled = np.maximum(current, 0.5), np.maximum(reference, 0.5)
    current, reference = (counts / counts.sum(axis=-1, keepdims=True) for counts in filled)
    log_ratio = np.log(current / reference)
    return np.sum((current - reference) * log_ratio, axis=-1), np.sum(current * log_ratio, axis=-1)


def bin_floors(backend: Backend, table: Table, n_rows: float, n_bins: int) -> list[float]:
    """The lowest score in each bin but the last, with both classes together as the reference.

    The bins are those of `table_shift`. Weights are scaled to add up to `n_rows`.
    """
    xp = backend.xp
    running = from_origin(backend, table.pos + table.neg)
    if (total := float(running[-1])) != n_rows:
        running = running / total * n_rows
    n_bins = int(min(n_bins, n_rows + 1))
    above = from_host(backend, np.arange(1, n_bins) * float(n_rows) // n_bins)
    ends = xp.clip(xp.searchsorted(running, above, side="right"), max=running.shape[0] - 1)
    is_heavy = xp.take(running, ends) - xp.take(running, ends - 1) > max(n_rows / n_bins, 1)
    cuts = np.union1d(backend.to_host(ends) - 1, backend.to_host(ends[is_heavy]))
    cuts = cuts[(cuts > 0) & (cuts < table.pos.shape[0])].tolist()
    return [backend.to_host(table.scores[cut - 1 : cut]).item() for cut in cuts]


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

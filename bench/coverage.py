"""How often the default 95% intervals hold the truth: ``python -m bench.coverage [TRIALS]``.

Each row of the output is one family of designs, with the share of trials in its worst design.
"""

from __future__ import annotations

import itertools
import sys
import warnings
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any, TypeAlias

import numpy as np

import gpuauc
from bench import metric_coverage

RNG = np.random.default_rng(0)
SIZES = (5, 5), (10, 200), (200, 10), (30, 30), (100, 300)
AUCS = 0.7, 0.9, 0.98

Trial: TypeAlias = Callable[[Any], bool]
"""Draws a sample, and says whether the interval of the given method holds the truth."""


def scores(kind: str, auc: float, y: Any, noise: Any = None) -> Any:
    """Scores whose true AUC is `auc`, from standard normal `noise`."""
    noise = RNG.normal(size=y.shape) if noise is None else noise
    z = NormalDist().inv_cdf(auc)
    if kind == "normal":
        return noise + 2**0.5 * z * y
    if kind == "positives three times as spread":
        return np.where(y, 3 * noise + 10**0.5 * z, noise)
    if kind == "0 or 1":
        return noise > np.where(y, -z, z)
    is_found = y & (RNG.random(y.shape) < 2 * auc - 1)
    return is_found if kind == "a rule with no false alarm" else noise + 99 * is_found


def holds(found: gpuauc.Interval | gpuauc.Comparison, truth: float) -> bool:
    return found.low <= truth <= found.high


def labels(n_pos: int, n_neg: int) -> Any:
    return np.arange(n_pos + n_neg) < n_pos


def one_auc(kind: str, size: tuple[int, int], auc: float) -> Trial:
    y = labels(*size)
    return lambda method: holds(gpuauc.auc_interval(y, scores(kind, auc, y), method=method), auc)


def gate(size: tuple[int, int], auc: float, margin: float, rho: float) -> Trial:
    """Whether a model that is worse by just the margin is held back."""
    y = labels(*size)

    def trial(method: Any) -> bool:
        shared, own = RNG.normal(size=(2, y.size))
        worse = scores("normal", auc - margin, y, rho * shared + (1 - rho**2) ** 0.5 * own)
        test = gpuauc.compare_auc(y, worse, scores("normal", auc, y, shared), method=method)
        return test.low < -margin

    return trial


def weighted(size: tuple[int, int], auc: float, sigma: float) -> Trial:
    y = labels(*size)

    def trial(method: Any) -> bool:
        options: Any = {"sample_weight": RNG.lognormal(0, sigma, y.size), "weight_type": "sampling"}
        found = gpuauc.auc_interval(y, scores("normal", auc, y), method=method, **options)
        return holds(found, auc)

    return trial


def clustered(sizes: list[int], auc: float, share: float) -> Trial:
    """So large a `share` of the variance is common to a cluster's rows of one class."""
    ids = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(ids.size) % 2

    def trial(method: Any) -> bool:
        common = RNG.normal(size=(len(sizes), 2))[ids, y]
        noise = share**0.5 * common + (1 - share) ** 0.5 * RNG.normal(size=y.size)
        found = gpuauc.auc_interval(y, scores("normal", auc, y, noise), clusters=ids, method=method)
        return holds(found, auc)

    return trial


def macro(positives: list[int], auc: float, share: float) -> Trial:
    """So large a `share` of the variance is common to a row's cells."""
    y = np.arange(100)[:, None] < positives

    def trial(method: Any) -> bool:
        noise = share**0.5 * RNG.normal(size=(100, 1)) + (1 - share) ** 0.5 * RNG.normal(
            size=y.shape
        )
        return holds(gpuauc.auc_interval(y, scores("normal", auc, y, noise), method=method), auc)

    return trial


def families() -> Iterator[tuple[str, Callable[..., Trial], list[Any]]]:
    """Each one's name, its kind of trial, and the values of that one's arguments."""
    kinds = "normal", "positives three times as spread", "some positives are missed", "0 or 1"
    for kind in (*kinds, "a rule with no false alarm"):
        yield f"AUC: {kind}", one_auc, [[kind], SIZES, AUCS]
    yield "gate, for 97.5%", gate, [SIZES, (0.8, 0.99), (0.01, 0.05), (0, 0.9)]
    yield "log-normal weights", weighted, [[(30, 30), (300, 300)], AUCS, (1, 1.5, 2.5)]
    sizes = [[20] * 5, [10] * 30, [2 * (60 // i) for i in range(1, 41)]]
    yield "clusters", clustered, [sizes, AUCS, (0.1, 0.9)]
    yield "macro average", macro, [[[3, 20, 50], [5] * 10], AUCS, (0, 0.8)]


def main(n_trials: int) -> None:
    warnings.simplefilter("ignore")
    print(f"The worst design of each family, in {n_trials:,} trials each")
    for name, make, values in families():
        designs = list(itertools.product(*values))
        worst = []
        for method in ("auto", "delong"):
            trials = (make(*design) for design in designs)
            shares = [np.mean([trial(method) for _ in range(n_trials)]) for trial in trials]
            worst += [f"{method} {min(shares):.1%} at {designs[np.argmin(shares)]!s:.60}"]
        print(f"{name}: {'; '.join(worst)}", flush=True)


if __name__ == "__main__":
    with gpuauc.config_context(backend="numpy"):
        n_trials = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
        main(n_trials)
        metric_coverage.main(n_trials)

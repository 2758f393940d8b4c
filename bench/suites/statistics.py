"""Intervals, tests and the bootstrap, beside scikit-learn's bare AUC and MLstatkit's DeLong."""

from __future__ import annotations

import functools
import importlib.util
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench, Call

Place = Callable[[Any], Any]


def run(bench: Bench) -> None:
    from sklearn.metrics import roc_auc_score

    with gpuauc.config_context(backend="numba", progress=False):
        _delong(bench, np.asarray, "one scikit-learn AUC", roc_auc_score)
        _paired_precision(bench)
        _beside_mlstatkit(bench)
        _bootstrap(bench)
        _band(bench)


def run_gpu(bench: Bench) -> None:
    import cupy

    with gpuauc.config_context(backend="cupy", progress=False):
        _delong(bench, cupy.asarray, "one gpuauc AUC", gpuauc.roc_auc_score)


def _two_models(n_rows: int) -> tuple[Any, Any, Any]:
    labels, first = data.logits(n_rows)
    return labels, first, first + np.random.default_rng(1).standard_normal(n_rows, np.float32) / 20


def _delong(bench: Bench, place: Place, yardstick: str, auc: Callable[..., float]) -> None:
    """The yardstick gives less than we do, so answers are checked against NumPy's searches."""
    n_rows = bench.rows(10**7)
    labels, a, b = columns = _two_models(n_rows)
    clusters = np.random.default_rng(2).integers(0, n_rows // 100, n_rows)
    terms_a, terms_b = (_influences(labels == 1, scores) for scores in (a, b))
    cluster_sums = np.bincount(clusters, terms_a)
    y, a, b, ids = map(place, (*columns, clusters))
    seconds = bench.time(lambda: auc(y, a))
    work = [
        ("DeLong interval", lambda: gpuauc.auc_interval(y, a), terms_a, 12),
        ("paired test", lambda: gpuauc.compare_auc(y, a, b), terms_a - terms_b, 4),
        ("clustered interval", lambda: gpuauc.auc_interval(y, a, clusters=ids), cluster_sums, None),
    ]
    for name, call, terms, target in work:
        # Without the corrections for sample size, this is short by a factor of about 1 / terms.
        error = np.sqrt(np.sum(terms**2))
        race = bench.race(
            f"{name}, {n_rows:,} rows",
            lambda call=call: call().standard_error,
            {},
            expected=error,
            tolerance=2 * error / terms.size,
        )
        measure, ratio = f"times faster than {yardstick}", seconds / race.ours.seconds
        bench.figure(race.work, measure, ratio, at_least=None if bench.on_gpu else target)


def _influences(is_pos: Any, scores: Any) -> Any:
    """What each row adds to the AUC's error. The variance is the sum of their squares."""
    terms = np.empty(scores.size)
    for side, sign in ((is_pos, 1), (~is_pos, -1)):
        own, others = scores[side], np.sort(scores[~side])
        order, below = np.argsort(own), np.empty(own.size)
        below[order] = sum(others.searchsorted(own[order], end) for end in ("left", "right")) / 2
        terms[side] = sign * (below - below.mean()) / (own.size * others.size)
    return terms


def _paired_precision(bench: Bench) -> None:
    from sklearn.metrics import average_precision_score

    y, a, b = _two_models(bench.rows(10**7))
    race = bench.race(
        f"paired test of average precision, {y.size:,} rows",
        lambda: gpuauc.compare_models(y, a, b, metric="average_precision").difference,
        {},
        expected=average_precision_score(y, a) - average_precision_score(y, b),
    )
    ratio = race.ours.seconds / bench.time(lambda: gpuauc.compare_auc(y, a, b))
    bench.figure(race.work, "times as long as compare_auc", ratio, at_most=2)


def _beside_mlstatkit(bench: Bench) -> None:
    """Its midranks are a Python loop, so it gets fewer rows."""
    if importlib.util.find_spec("MLstatkit") is None:
        return
    from MLstatkit import Delong_test

    y, a, b = _two_models(bench.rows(10**6))
    bench.race(
        f"paired test, {y.size:,} rows",
        lambda: gpuauc.compare_auc(y, a, b).statistic,
        {"MLstatkit": lambda: -Delong_test(y, a, b)[0]},  # It subtracts the other way.
        tolerance=1e-6,
    )


def _bootstrap(bench: Bench) -> None:
    from sklearn.metrics import average_precision_score, roc_auc_score

    y, scores = data.logits(bench.rows(10**5))

    def loop(metric: Callable[..., float], n_resamples: int) -> Any:
        rng, sides = np.random.default_rng(0), (np.flatnonzero(y), np.flatnonzero(y == 0))
        draws = (np.concatenate([rng.choice(x, x.size) for x in sides]) for _ in range(n_resamples))
        return np.percentile([metric(y[rows], scores[rows]) for rows in draws], [2.5, 97.5])

    def of_auc(n_resamples: int) -> gpuauc.Interval:
        return gpuauc.auc_interval(y, scores, method="bootstrap", n_resamples=n_resamples, rng=0)

    def of_precision(n_resamples: int) -> gpuauc.Interval:
        statistic = gpuauc.TieTable.average_precision
        return gpuauc.tie_table(y, scores).bootstrap(statistic, n_resamples=n_resamples, rng=0)

    error = gpuauc.auc_interval(y, scores).standard_error
    for name, ours, metric, count, target in [
        ("AUC", of_auc, roc_auc_score, 1000, 20),
        ("average precision", of_precision, average_precision_score, 200, None),
    ]:
        count = 50 if bench.quick else count
        # The loop is itself many repeats of one call, so it is warmed up briefly and timed once.
        loop(metric, 2)
        start = time.perf_counter()
        expected = loop(metric, count)
        seconds = time.perf_counter() - start
        race = bench.race(
            f"{count:,} resamples of {name}, {y.size:,} rows",
            _ends(functools.partial(ours, count)),
            {},
            expected=expected,
            # The two draw differently, and an end errs by 2.7 standard errors over sqrt(count).
            tolerance=20 * error / count**0.5,
        )
        ratio = seconds / race.ours.seconds
        bench.figure(race.work, "times faster than a scikit-learn loop", ratio, at_least=target)


def _ends(interval: Call) -> Call:
    return lambda: np.array([(found := interval()).low, found.high])


def _band(bench: Bench) -> None:
    from scipy.stats import norm

    y, scores = data.logits(bench.rows(10**7))
    table = gpuauc.tie_table(y, scores)
    true_tpr = norm.cdf(1 + norm.ppf(np.arange(101) / 100))
    bench.race(
        f"ROC band from the table of {y.size:,} rows",
        _ends(lambda: table.roc_band(rng=0)),
        {},
        expected=np.array([true_tpr, true_tpr]),
        tolerance=10 / y.size**0.5,
    )

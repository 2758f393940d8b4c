"""`retrieval`, and `verification` of a poor model, beside the matrix products that they need."""

from __future__ import annotations

import importlib.util
from functools import partial
from typing import Any

import numpy as np

import gpuauc
from bench.harness import Bench, Call
from bench.suites.pairs_and_pixels import GOOD, POOR, PRODUCTS, embeddings, upper_products

SORTING, PML = "an argsort in NumPy", "pytorch-metric-learning"
# By pytorch-metric-learning's names. The first need only a top-k, and the others every rank.
EARLY = "precision_at_1", "r_precision", "mean_average_precision_at_r"
WHOLE = "mean_average_precision", "mean_reciprocal_rank"
ROUNDING = 2e-4  # Two ways of rounding to float32 can swap a few near ties.
_SORTED_QUERIES = 500

Sets = tuple[Any, Any, Any, Any]
"""The queries, their ids, the gallery and its ids."""


def run(bench: Bench) -> None:
    def race(work: str, sets: Sets, names: tuple[str, ...]) -> Any:
        peers: dict[str, Call] = {SORTING: partial(by_sorting, sets, names)}
        if all(map(importlib.util.find_spec, ("pytorch_metric_learning", "faiss"))):
            peers[PML] = partial(_by_metric_learning, sets, names)
        return bench.race(work, partial(ours, sets, names), peers, tolerance=ROUNDING).ours

    n_rows = 300 if bench.quick else 4000
    race(f"mAP and MRR, {n_rows:,} queries against {n_rows:,}", two_sets(n_rows, GOOD), WHOLE)

    n_rows = 500 if bench.quick else 20_000
    good, poor = two_sets(n_rows, GOOD), two_sets(n_rows, POOR)
    products = min(bench.time(partial(_products, good[0], good[2], side)) for side in (512, 2048))
    work = f"Recall@1, R-precision and MAP@R, {n_rows:,} queries against {n_rows:,}"
    timing = race(work, good, EARLY)
    bench.figure(work, f"times {PRODUCTS}", timing.seconds / products, at_most=2)
    if timing.extra_bytes is not None:
        bench.figure(work, "MiB of extra memory", timing.extra_bytes / 2**20, at_most=200)
    ratio = bench.time(partial(ours, poor, EARLY)) / products
    bench.figure("the same for a poor model", f"times {PRODUCTS}", ratio, at_most=2)
    classes = poor[0], poor[1] % 10, poor[2], poor[3] % 10
    ratio = bench.time(partial(ours, classes, EARLY)) / products
    bench.figure("the same for a poor model of ten classes", f"times {PRODUCTS}", ratio)

    x, ids = embeddings(1000 if bench.quick else 50_000, POOR)

    def verified() -> Any:
        found = gpuauc.verification(x, ids, backend="numba")
        return found.auc(), found.operating_point(max_fpr=1e-4), found.eer(), found.min_dcf()

    products = min(bench.time(partial(upper_products, x, side)) for side in (512, 2048))
    work = f"verification of {len(x):,} embeddings, with an EER of 13%"
    bench.figure(work, f"times {PRODUCTS}", bench.time(verified) / products, at_most=3)


def ours(sets: Sets, names: tuple[str, ...]) -> Any:
    x, ids, gallery, gallery_ids = sets
    found = gpuauc.retrieval(x, ids, against=gallery, against_ids=gallery_ids, backend="numba")
    figures = found.recall_at(1), found.r_precision(), found.map_at_r()
    return _chosen([*figures, found.mean_average_precision(), found.mean_reciprocal_rank()], names)


def by_sorting(sets: Sets, names: tuple[str, ...]) -> Any:
    """Sort each query's candidates, some queries at a time, and read off the matches' ranks."""
    x, ids, gallery, gallery_ids = _normalized(sets)
    totals, n_counted = np.zeros(5), 0
    for start in range(0, len(x), _SORTED_QUERIES):
        some = slice(start, start + _SORTED_QUERIES)
        order = np.argsort(-x[some] @ gallery.T, axis=1)
        rows, places = np.nonzero(gallery_ids[order] == ids[some, None])
        n_matches, ranks = np.bincount(rows)[rows], places + 1
        n_found = np.arange(rows.size) - rows.searchsorted(rows) + 1
        is_first, is_early, terms = n_found == 1, ranks <= n_matches, n_found / ranks / n_matches
        each = ranks == 1, is_early / n_matches, terms * is_early, terms, is_first / ranks
        totals += np.sum(each, axis=1)
        n_counted += int(is_first.sum())
    return _chosen(totals / n_counted, names)


def _by_metric_learning(sets: Sets, names: tuple[str, ...]) -> Any:
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

    calculator = AccuracyCalculator(names, k="max_bin_count" if names == EARLY else None)
    found = calculator.get_accuracy(*_normalized(sets))
    return np.array([found[name] for name in names])


def two_sets(n_rows: int, noise: float) -> Sets:
    """A query has five matches on average."""
    x, ids = embeddings(2 * n_rows, noise)
    return x[:n_rows], ids[:n_rows], x[n_rows:], ids[n_rows:]


def _normalized(sets: Sets) -> Sets:
    x, gallery = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in sets[::2])
    return x, sets[1], gallery, sets[3]


def _chosen(figures: Any, names: tuple[str, ...]) -> Any:
    return np.array([figures[(EARLY + WHOLE).index(name)] for name in names])


def _products(x: Any, gallery: Any, side: int) -> None:
    """Every tile into one buffer, on the library's own threads."""
    buffer = np.empty(side**2, x.dtype)
    for i in range(0, len(x), side):
        for j in range(0, len(gallery), side):
            left, right = x[i : i + side], gallery[j : j + side]
            np.matmul(left, right.T, out=buffer[: len(left) * len(right)].reshape(len(left), -1))

"""Hard but ordinary data, against the time that the usual data takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench

_USUAL = "the usual: probabilities"


def run(bench: Bench) -> None:
    n_rows = bench.rows(10**7)
    usual = _seconds(bench, _USUAL, *data.probabilities(n_rows))
    for shape, labels, scores in hard_shapes(n_rows):
        ratio = _seconds(bench, shape, labels, scores) / usual
        bench.figure(shape, "times the usual time", ratio, at_most=3)


def _seconds(bench: Bench, shape: str, labels: Any, scores: Any) -> float:
    race = bench.race(
        f"{shape}, {labels.size:,} rows",
        lambda: gpuauc.roc_auc_score(labels, scores, backend="numba"),
        {},
        expected=gpuauc.roc_auc_score(labels, scores, backend="numpy"),
        tolerance=0,
        same_as=f"{scores.dtype}, {labels.size}" if shape == _USUAL else None,
    )
    return race.ours.seconds


def hard_shapes(n_rows: int) -> Iterator[tuple[str, Any, Any]]:
    labels, scores = data.probabilities(n_rows)
    order = scores.argsort()
    yield "sorted", labels[order], scores[order]
    yield "constant", labels, np.full_like(scores, 0.5)
    yield "two values", labels, scores.round()
    yield "four decimals", labels, scores.round(4)
    yield "mostly zero", labels, np.maximum(scores - np.float32(0.7), 0)
    yield "one positive", (np.arange(n_rows) == n_rows // 2), scores
    yield "a narrow band", *data.narrow_band(n_rows)
    anything = np.random.default_rng(1).integers(0, 2**32, n_rows, np.uint32).view(np.float32)
    yield "the whole float range", labels, np.where(np.isnan(anything), 0, anything)
    yield "strided", labels, np.stack([1 - scores, scores], axis=1)[:, 1]
    yield "int64 labels", labels.astype(np.int64), scores

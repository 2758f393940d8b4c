"""Binary AUC from a thousand rows up, in each dtype, with the backend left to ``"auto"``."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpuauc
from bench import data, peers
from bench.harness import FASTEST, Bench
from bench.peers import SKLEARN

DTYPES = ["float16", "float32", "float64", "int32", "int64"]
CROSSOVER_ROWS = [1_000, 2_000, 5_000, 10_000, 20_000, 50_000]


def run(bench: Bench) -> None:
    margins: dict[str, list[float]] = {dtype: [] for dtype in DTYPES}
    labels, scores = _sample(1_000, "float32")
    _race(bench, labels, scores, {SKLEARN: 25})
    for n_rows in [10**4] if bench.quick else [10**4, 10**5, 10**6]:
        for dtype, ratios in margins.items():
            ratios.append(_race(bench, *_sample(n_rows, dtype), {}))
    for dtype, ratios in margins.items():
        bench.figure(
            f"{dtype}, at its worst size", f"times faster than {FASTEST}", min(ratios), at_least=1
        )

    for n_rows in CROSSOVER_ROWS:
        sample = _sample(n_rows, "float32")
        numpy, numba = (
            bench.time(lambda s=sample, name=name: gpuauc.roc_auc_score(*s, backend=name))
            for name in ("numpy", "numba")
        )
        bench.figure(
            f"numba, {n_rows:,} rows", "times faster than the numpy backend", numpy / numba
        )


def _sample(n_rows: int, dtype: str) -> data.Sample:
    if dtype.startswith("float"):
        return data.probabilities(n_rows, dtype=np.dtype(dtype).type)
    labels, scores = data.logits(n_rows, dtype=np.float64)
    return labels, (scores * 1e8).astype(dtype)


def _race(bench: Bench, labels: Any, scores: Any, targets: dict[str, int]) -> float:
    race = bench.race(
        f"{scores.dtype}, {labels.size:,} rows",
        lambda: gpuauc.roc_auc_score(labels, scores),
        peers.binary_auc(labels, scores),
        targets=targets,
    )
    return race.ratio(FASTEST)

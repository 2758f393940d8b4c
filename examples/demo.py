"""Scores real data, and then 10**8 generated rows. ``make demo`` runs it."""

from __future__ import annotations

import logging
import time
from typing import Any

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import datasets, metrics

import gpuauc


class LastChoice(logging.Handler):
    """Keeps the name of the backend that the ``gpuauc`` logger last reported."""

    backend = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage().startswith("Backend "):
            self.backend = record.getMessage().split()[1]


def timed(function: Any, *arguments: Any) -> tuple[float, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def score(labels: Any, scores: Any, choice: LastChoice) -> None:
    _, first = timed(gpuauc.roc_auc_score, labels, scores)
    auc, seconds = timed(gpuauc.roc_auc_score, labels, scores)
    print(
        f"  gpuauc        AUC {auc:.10f}  on {choice.backend}  in {seconds * 1e3:,.1f} ms"
        f"  (the first call, which may load or compile kernels, took {first:.1f} s)"
    )


def main(generated_rows: int = 10**8) -> None:
    choice, logger = LastChoice(), logging.getLogger("gpuauc")
    logger.addHandler(choice)
    logger.setLevel(logging.DEBUG)

    digits = datasets.load_digits()
    same_digit = pdist(digits.target[:, None]) == 0
    closeness = -pdist(digits.data)
    print(f"Do close images show the same digit? {same_digit.size:,} pairs of handwritten digits:")
    score(same_digit, closeness, choice)
    auc, seconds = timed(metrics.roc_auc_score, same_digit, closeness)
    print(f"  scikit-learn  AUC {auc:.10f}  in {seconds * 1e3:,.1f} ms")

    print(f"{generated_rows:,} generated float32 scores, whose population has an AUC of 0.7602:")
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 2, generated_rows, np.uint8)
    scores = rng.standard_normal(generated_rows, np.float32)
    scores += labels
    score(labels, scores, choice)


if __name__ == "__main__":
    main()

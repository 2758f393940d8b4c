"""What the metrics that need no whole tie table cost, in units of our own AUC of the same rows."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench, Call


def run(bench: Bench) -> None:
    n_rows = bench.rows(10**7)
    for draw in (data.probabilities, data.logits):
        _race_all(bench, f"{n_rows:,} float32 {draw.__name__}", *draw(n_rows))


def _race_all(bench: Bench, rows: str, y: Any, s: Any) -> None:
    rng = np.random.default_rng(1)
    narrow = rng.random(s.size, np.float32)
    wide, other = narrow.astype(np.float64), s * (1 + rng.standard_normal(s.size, np.float32) / 20)
    auc, point, partial = gpuauc.roc_auc_score, gpuauc.operating_point, gpuauc.partial_auc
    # Each with the most that we aim for: in AUCs, and in bytes a row.
    calls: list[tuple[str, Call, float | None, float | None]] = [
        ("average precision", lambda: gpuauc.average_precision_score(y, s), 1.6, 4),
        ("operating_point(max_fpr=0.01)", lambda: point(y, s, max_fpr=0.01).threshold, 0.8, None),
        ("operating_point(min_tpr=0.9)", lambda: point(y, s, min_tpr=0.9).threshold, 0.8, None),
        ('operating_point(maximize="f1")', lambda: point(y, s, maximize="f1").tpr, None, None),
        ("auc_interval", lambda: gpuauc.auc_interval(y, s).standard_error, 2, None),
        ("partial AUC, FPR to 0.1", lambda: partial(y, s, fpr=(0, 0.1)), 1.5, None),
        ("partial AUC, TPR from 0.2", lambda: partial(y, s, tpr=(0.2, 1)), 1.5, None),
        ("AUC, float32 weights", lambda: auc(y, s, sample_weight=narrow), 3.5, 14),
        ("AUC, float64 weights", lambda: auc(y, s, sample_weight=wide), 3.5, 14),
        ("paired compare_auc", lambda: gpuauc.compare_auc(y, s, other).standard_error, 8, None),
    ]
    for name, call, most_aucs, most_bytes in calls:
        with gpuauc.config_context(backend="numpy"):  # It builds the table.
            expected = call()
        with gpuauc.config_context(backend="numba"):
            work, tolerance = f"{name}, {rows}", 1e-9 if "weights" in name else 0
            ours = bench.race(work, call, {}, expected=expected, tolerance=tolerance).ours
            # Timed anew beside each metric, since a shared machine's speed drifts.
            unit = bench.time(lambda: auc(y, s))
        bench.figure(work, "times our AUC's time", ours.seconds / unit, at_most=most_aucs)
        if most_bytes and ours.extra_bytes is not None:
            bench.figure(work, "extra bytes a row", ours.extra_bytes / s.size, at_most=most_bytes)

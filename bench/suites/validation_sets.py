"""The shapes that a training loop's validation set has: many classes, many groups, or few rows."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

import gpuauc
from bench import data, peers
from bench.harness import Bench
from bench.peers import SKLEARN

TORCHMETRICS = "torchmetrics"
# The rows, the labels, and the share of positives.
MULTILABEL = [(40_000, 80, 0.03), (20_000, 14, 0.1)]
TIMES_SCORS = {10**4: 5, 10**5: 15, 10**6: 30}


def run(bench: Bench) -> None:
    _classes(bench)
    for shape in MULTILABEL:
        _labels(bench, *shape)
    _groups(bench)
    _binary(bench)


def _classes(bench: Bench) -> None:
    from sklearn import metrics

    classes, logits = data.multiclass(bench.quick)
    softmax, shape = logits.copy(), "{:,} rows of {:,} classes".format(*logits.shape)
    data.softmax_in_place(softmax)
    auc = functools.partial(gpuauc.roc_auc_score, classes, multi_class="ovr")
    plain = bench.race(
        f"one-vs-rest AUC, {shape}",
        lambda: auc(softmax),
        {SKLEARN: lambda: metrics.roc_auc_score(classes, softmax, multi_class="ovr")},
        targets={SKLEARN: 120},
    )
    if plain.ours.extra_bytes is not None:
        bench.figure(plain.work, "MiB of extra memory", plain.ours.extra_bytes / 2**20, at_most=20)
    precision = bench.race(
        f"one-vs-rest average precision, {shape}",
        lambda: gpuauc.average_precision_score(classes, softmax),
        {SKLEARN: lambda: metrics.average_precision_score(classes, softmax)},
    )
    share = precision.ours.seconds / plain.ours.seconds
    bench.figure(precision.work, "times that AUC's time", share, at_most=1.5)
    of_logits = bench.race(
        f"one-vs-rest AUC by the softmax of logits, {shape}",
        lambda: auc(logits, normalization="softmax"),
        {},
        expected=auc(softmax),
        tolerance=1e-6,  # The float32 probabilities have ties that the logits lack.
    )
    share = of_logits.ours.seconds / plain.ours.seconds
    bench.figure(of_logits.work, "times that AUC's time", share)


def _labels(bench: Bench, n_rows: int, n_labels: int, positives: float) -> None:
    import torch
    from sklearn import metrics
    from torchmetrics.functional import classification

    n_rows = bench.rows(n_rows)
    y, s = (each.reshape(n_rows, -1) for each in data.probabilities(n_rows * n_labels, positives))
    tensors = torch.from_numpy(s), torch.from_numpy(y).long()
    for name, function, theirs in (
        ("AUC", "roc_auc_score", classification.multilabel_auroc),
        (
            "average precision",
            "average_precision_score",
            classification.multilabel_average_precision,
        ),
    ):
        bench.race(
            f"multilabel {name}, {n_rows:,} rows of {n_labels} labels, {positives:.0%} positive",
            functools.partial(getattr(gpuauc, function), y, s),
            {TORCHMETRICS: lambda f=theirs: float(f(*tensors, n_labels, validate_args=False))},
            expected=getattr(metrics, function)(y, s),
            targets={TORCHMETRICS: 15},
        )


def _groups(bench: Bench) -> None:
    labels, scores = data.probabilities(bench.rows(10**7))
    n_groups, rng = labels.size // 10, np.random.default_rng(1)
    groups, hashes = rng.integers(0, n_groups, labels.size), rng.integers(-(2**63), 2**63, n_groups)
    expected, order = _grouped_auc(labels, scores, groups), groups.argsort()
    for kind, columns, most in (
        ("shuffled groups", (labels, scores, groups), 5),
        ("shuffled groups with 64-bit hashes as ids", (labels, scores, hashes[groups]), 5),
        ("groups in order", (labels[order], scores[order], groups[order]), 2),
    ):
        race = bench.race(
            f"grouped_auc, {labels.size:,} rows in {n_groups:,} {kind}",
            lambda columns=columns: gpuauc.grouped_auc(*columns).mean,
            {},
            expected=expected,
        )
        # Timed anew beside each, since a shared machine's speed drifts.
        unit = bench.time(lambda: gpuauc.roc_auc_score(labels, scores))
        bench.figure(race.work, "times our AUC's time", race.ours.seconds / unit, at_most=most)


def _grouped_auc(labels: Any, scores: Any, groups: Any) -> float:
    """The mean by size of each group's AUC, from pandas' midranks."""
    import pandas as pd

    ranks = pd.Series(scores).groupby(groups).rank().to_numpy()
    size, n_pos, rank_sum = (np.bincount(groups, w) for w in (None, labels, ranks * labels))
    pairs = n_pos * (size - n_pos)
    wins = rank_sum - n_pos * (n_pos + 1) / 2
    return float(np.average(wins[pairs > 0] / pairs[pairs > 0], weights=size[pairs > 0]))


def _binary(bench: Bench) -> None:
    def race(kind: str, labels: Any, scores: Any, peer: str, least: float) -> None:
        bench.race(
            f"AUC, {labels.size:,} rows{kind}",
            lambda: gpuauc.roc_auc_score(labels, scores),
            peers.binary_auc(labels, scores, [peer]),
            expected=gpuauc.roc_auc_score(labels, scores, backend="numpy"),
            tolerance=0,
            targets={peer: least},
            same_as=f"{scores.dtype}{kind}, {labels.size}",
        )

    for n_rows, least in TIMES_SCORS.items():
        race("", *data.probabilities(bench.rows(n_rows)), "scors", least)
    labels, scores = data.probabilities(bench.rows(10**7))
    race(" on 250 distinct values", labels, np.round(scores * 250) / 250, "polars-ds", 8)
    race("", labels, scores, SKLEARN, 250)

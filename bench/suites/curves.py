"""Average precision, the ROC curve, weights, many classes and many groups."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench

ROWS = 10**7
SKLEARN = "scikit-learn"


def run(bench: Bench) -> None:
    from sklearn import metrics

    ours = {"backend": "numba"}
    labels, scores, weights, groups = _binary(bench)
    rows = f"{labels.size:,} rows"
    bench.race(
        f"average_precision_score, {rows}",
        lambda: gpuauc.average_precision_score(labels, scores, **ours),
        {SKLEARN: lambda: metrics.average_precision_score(labels, scores)},
        targets={SKLEARN: 25},
    )
    _check_curve(gpuauc.roc_curve(labels, scores, **ours), metrics.roc_curve(labels, scores))
    bench.race(
        f"roc_curve, {rows}",
        lambda: gpuauc.roc_curve(labels, scores, **ours)[1],
        {SKLEARN: lambda: metrics.roc_curve(labels, scores)[1]},
        targets={SKLEARN: 15},
    )
    bench.race(
        f"weighted AUC, {rows}",
        lambda: gpuauc.roc_auc_score(labels, scores, sample_weight=weights, **ours),
        {SKLEARN: lambda: metrics.roc_auc_score(labels, scores, sample_weight=weights)},
        targets={SKLEARN: 15},
    )

    expected = _grouped_auc(labels, scores, groups)
    ungrouped = bench.time(lambda: metrics.roc_auc_score(labels, scores))
    for kind, ids in _kinds_of_ids(groups).items():
        work = f"grouped_auc, {rows} in {groups.max() + 1:,} shuffled groups, {kind}"
        race = bench.race(
            work,
            lambda ids=ids: gpuauc.grouped_auc(labels, scores, ids, **ours).mean,
            {},
            expected=expected,
        )
        share = race.ours.seconds / ungrouped
        bench.figure(work, f"of one ungrouped {SKLEARN} call", share, at_most=0.25)

    classes, softmax = _multiclass(bench)
    bench.race(
        "one-vs-rest AUC, {:,} rows of {:,} classes".format(*softmax.shape),
        lambda: gpuauc.roc_auc_score(classes, softmax, multi_class="ovr", **ours),
        {SKLEARN: lambda: metrics.roc_auc_score(classes, softmax, multi_class="ovr")},
        targets={SKLEARN: 30},
    )


def run_gpu(bench: Bench, device: str = "cuda", backend: str = "cupy") -> None:
    """Tensors on the device, beside torchmetrics. The CPU gives the reference answers."""
    import torch
    from torchmetrics.functional import classification as peer

    def race(work: str, call: Any, arrays: list[Any], theirs: Any = None) -> None:
        tensors = [torch.from_numpy(array).to(device) for array in arrays]
        # torchmetrics takes the scores first, and wants int64 labels.
        preds, target = tensors[1], tensors[0].long()
        bench.race(
            work,
            lambda: float(call(*tensors, backend=backend)),
            {"torchmetrics": lambda: float(theirs(preds, target))} if theirs else {},
            expected=call(*arrays, backend="numba"),
        )

    def mean_tpr(y_true: Any, y_score: Any, backend: str) -> Any:
        return gpuauc.roc_curve(y_true, y_score, drop_intermediate=False, backend=backend)[1].mean()

    # Probabilities, since torchmetrics squashes any other scores before it ranks them.
    labels, scores, weights, groups = _binary(bench, data.probabilities)
    rows = f"{labels.size:,} rows"
    race(
        f"average_precision_score, {rows}",
        gpuauc.average_precision_score,
        [labels, scores],
        lambda preds, target: peer.binary_average_precision(preds, target, validate_args=False),
    )
    race(
        f"roc_curve with every point, {rows}",
        mean_tpr,
        [labels, scores],
        lambda preds, target: peer.binary_roc(preds, target, validate_args=False)[1].mean(),
    )
    # torchmetrics' AUROC takes neither weights nor groups. Its retrieval AUROC loops over groups.
    race(
        f"weighted AUC, {rows}",
        lambda y, s, w, backend: gpuauc.roc_auc_score(y, s, sample_weight=w, backend=backend),
        [labels, scores, weights],
    )
    race(
        f"grouped_auc, {rows} in {groups.max() + 1:,} shuffled groups",
        lambda y, s, ids, backend: gpuauc.grouped_auc(y, s, ids, backend=backend).mean,
        [labels, scores, groups],
    )
    classes, softmax = _multiclass(bench)
    n_classes = softmax.shape[1]
    race(
        "one-vs-rest AUC, {:,} rows of {:,} classes".format(*softmax.shape),
        lambda y, s, backend: gpuauc.roc_auc_score(y, s, multi_class="ovr", backend=backend),
        [classes, softmax],
        lambda preds, target: peer.multiclass_auroc(preds, target, n_classes, validate_args=False),
    )


def _binary(bench: Bench, draw: Any = data.logits) -> tuple[Any, Any, Any, Any]:
    """Labels, float32 scores, float32 weights, and int64 ids of groups that average ten rows."""
    n_rows = bench.rows(ROWS)
    rng = np.random.default_rng(1)
    return *draw(n_rows), rng.random(n_rows, np.float32), rng.integers(0, n_rows // 10, n_rows)


def _kinds_of_ids(groups: Any) -> dict[str, Any]:
    hashes = np.random.default_rng(2).integers(-(2**63), 2**63, groups.max() + 1)
    return {"consecutive ids": groups, "64-bit hashes": hashes[groups]}


def _multiclass(bench: Bench) -> tuple[Any, Any]:
    """Equally many rows of each class, and the float32 softmax of logits that favour it."""
    n_rows, n_classes = (500, 10) if bench.quick else (50_000, 1_000)
    rng = np.random.default_rng(3)
    classes = rng.permutation(n_rows) % n_classes
    softmax = rng.standard_normal((n_rows, n_classes), np.float32)
    softmax[np.arange(n_rows), classes] += 2
    np.exp(softmax, out=softmax)
    softmax /= softmax.sum(axis=1, keepdims=True)
    return classes, softmax


def _check_curve(found: Any, expected: Any) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


def _grouped_auc(labels: Any, scores: Any, groups: Any) -> float:
    """The mean by size of each group's AUC, from pandas' midranks."""
    import pandas as pd

    ranks = pd.Series(scores).groupby(groups).rank().to_numpy()
    size, n_pos, rank_sum = (np.bincount(groups, w) for w in (None, labels, ranks * labels))
    pairs = n_pos * (size - n_pos)
    wins = rank_sum - n_pos * (n_pos + 1) / 2
    return float(np.average(wins[pairs > 0] / pairs[pairs > 0], weights=size[pairs > 0]))

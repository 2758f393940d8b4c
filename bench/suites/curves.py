"""Average precision, the ROC curve, and weights; on a GPU, many classes and many groups too."""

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
    labels, scores, weights, _ = _binary(bench)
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
    classes, softmax = data.multiclass(bench.quick)
    data.softmax_in_place(softmax)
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


def _check_curve(found: Any, expected: Any) -> None:
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)

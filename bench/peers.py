"""The other libraries' binary AUC, each given its input in the form that it is quickest on."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.harness import Call

SKLEARN = "scikit-learn"


def _scikit_learn(labels: Any, scores: Any) -> Call:
    from sklearn.metrics import roc_auc_score

    return lambda: roc_auc_score(labels, scores)


def _torchmetrics(labels: Any, scores: Any) -> Call:
    import torch
    from torchmetrics.functional.classification import binary_auroc

    target, preds = torch.from_numpy(labels).long(), torch.from_numpy(scores)
    return lambda: float(binary_auroc(preds, target, validate_args=False))


def _torcheval(labels: Any, scores: Any) -> Call:
    import torch
    from torcheval.metrics.functional import binary_auroc

    target, preds = torch.from_numpy(labels), torch.from_numpy(scores)
    return lambda: float(binary_auroc(preds, target))


def _scors(labels: Any, scores: Any) -> Call:
    import scors

    return lambda: scors.roc_auc(labels, scores)


def _rapidstats(labels: Any, scores: Any) -> Call:
    import polars as pl
    from rapidstats.metrics import roc_auc

    truth, predicted = pl.Series(labels.astype(bool)), pl.Series(scores.astype(np.float64))
    return lambda: roc_auc(truth, predicted)


def _polars_ds(labels: Any, scores: Any) -> Call:
    import polars as pl
    import polars_ds

    frame = pl.DataFrame({"y": labels, "s": scores})
    return lambda: frame.select(polars_ds.query_roc_auc("y", "s")).item()


_PEERS: dict[str, tuple[str, Callable[[Any, Any], Call]]] = {
    SKLEARN: ("sklearn", _scikit_learn),
    "torchmetrics": ("torchmetrics", _torchmetrics),
    "torcheval": ("torcheval", _torcheval),
    "scors": ("scors", _scors),
    "rapidstats": ("rapidstats", _rapidstats),
    "polars-ds": ("polars_ds", _polars_ds),
}


def binary_auc(labels: Any, scores: Any, names: list[str] | None = None) -> dict[str, Call]:
    """A call for each peer that is installed, scikit-learn first.

    The others get float32 or float64 scores, converted beforehand: most take nothing else.
    """
    floats = scores
    if scores.dtype not in (np.float32, np.float64):
        floats = scores.astype(np.float32 if scores.itemsize <= 2 else np.float64)
    return {
        name: prepare(labels, scores if name == SKLEARN else floats)
        for name, (module, prepare) in _PEERS.items()
        if name in (names or _PEERS) and importlib.util.find_spec(module)
    }

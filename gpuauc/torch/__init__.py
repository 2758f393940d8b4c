"""Exact AUROC and average precision as torchmetrics metrics, and a ranking loss."""

import importlib.util

if not all(map(importlib.util.find_spec, ("torch", "torchmetrics"))):
    raise ImportError(
        'gpuauc.torch needs torch and torchmetrics: pip install ".[torch]" in the checkout'
    )

from gpuauc.torch._classes import (
    AUROC,
    AveragePrecision,
    BinaryAUROC,
    BinaryAveragePrecision,
    MulticlassAUROC,
    MulticlassAveragePrecision,
    MultilabelAUROC,
    MultilabelAveragePrecision,
)
from gpuauc.torch._loss import pairwise_auc_loss

__all__ = [
    "AUROC",
    "AveragePrecision",
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
    "pairwise_auc_loss",
]

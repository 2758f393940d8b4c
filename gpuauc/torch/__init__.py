"""torchmetrics' metrics of ROC and precision-recall curves, made exact, and a ranking loss."""

import importlib.util

if not all(map(importlib.util.find_spec, ("torch", "torchmetrics"))):
    raise ImportError(
        'gpuauc.torch needs torch and torchmetrics: pip install ".[torch]" in the checkout'
    )

from gpuauc.torch import functional
from gpuauc.torch._areas import (
    AUROC,
    AveragePrecision,
    BinaryAUROC,
    BinaryAveragePrecision,
    BinaryLogAUC,
    LogAUC,
    MulticlassAUROC,
    MulticlassAveragePrecision,
    MulticlassLogAUC,
    MultilabelAUROC,
    MultilabelAveragePrecision,
    MultilabelLogAUC,
)
from gpuauc.torch._at_fixed import (
    BinaryPrecisionAtFixedRecall,
    BinaryRecallAtFixedPrecision,
    BinarySensitivityAtSpecificity,
    BinarySpecificityAtSensitivity,
    MulticlassPrecisionAtFixedRecall,
    MulticlassRecallAtFixedPrecision,
    MulticlassSensitivityAtSpecificity,
    MulticlassSpecificityAtSensitivity,
    MultilabelPrecisionAtFixedRecall,
    MultilabelRecallAtFixedPrecision,
    MultilabelSensitivityAtSpecificity,
    MultilabelSpecificityAtSensitivity,
    PrecisionAtFixedRecall,
    RecallAtFixedPrecision,
    SensitivityAtSpecificity,
    SpecificityAtSensitivity,
)
from gpuauc.torch._aupro import AUPRO
from gpuauc.torch._curves import (
    EER,
    ROC,
    BinaryEER,
    BinaryPrecisionRecallCurve,
    BinaryROC,
    MulticlassEER,
    MulticlassPrecisionRecallCurve,
    MulticlassROC,
    MultilabelEER,
    MultilabelPrecisionRecallCurve,
    MultilabelROC,
    PrecisionRecallCurve,
)
from gpuauc.torch._loss import pairwise_auc_loss
from gpuauc.torch._retrieval import RetrievalAUROC

__all__ = [
    "AUPRO",
    "AUROC",
    "EER",
    "ROC",
    "AveragePrecision",
    "BinaryAUROC",
    "BinaryAveragePrecision",
    "BinaryEER",
    "BinaryLogAUC",
    "BinaryPrecisionAtFixedRecall",
    "BinaryPrecisionRecallCurve",
    "BinaryROC",
    "BinaryRecallAtFixedPrecision",
    "BinarySensitivityAtSpecificity",
    "BinarySpecificityAtSensitivity",
    "LogAUC",
    "MulticlassAUROC",
    "MulticlassAveragePrecision",
    "MulticlassEER",
    "MulticlassLogAUC",
    "MulticlassPrecisionAtFixedRecall",
    "MulticlassPrecisionRecallCurve",
    "MulticlassROC",
    "MulticlassRecallAtFixedPrecision",
    "MulticlassSensitivityAtSpecificity",
    "MulticlassSpecificityAtSensitivity",
    "MultilabelAUROC",
    "MultilabelAveragePrecision",
    "MultilabelEER",
    "MultilabelLogAUC",
    "MultilabelPrecisionAtFixedRecall",
    "MultilabelPrecisionRecallCurve",
    "MultilabelROC",
    "MultilabelRecallAtFixedPrecision",
    "MultilabelSensitivityAtSpecificity",
    "MultilabelSpecificityAtSensitivity",
    "PrecisionAtFixedRecall",
    "PrecisionRecallCurve",
    "RecallAtFixedPrecision",
    "RetrievalAUROC",
    "SensitivityAtSpecificity",
    "SpecificityAtSensitivity",
    "functional",
    "pairwise_auc_loss",
]

"""The metrics as functions of one batch, under torchmetrics' names and with its arguments.

Each also takes ``sample_weight`` and the options of its class. None is ever a collective.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, cast

import torch
from torch import Tensor

from gpuauc._validation.docstrings import shared_parameters
from gpuauc.torch import _areas, _at_fixed, _curves
from gpuauc.torch._batch import TaskName, check_tensor
from gpuauc.torch._docs import SHARED, with_parameters
from gpuauc.torch._eager import eager
from gpuauc.torch._graphs import is_capturing, refusal
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._retrieval import RetrievalAUROC
from gpuauc.torch._tasks import Average, Thresholds, for_task

_Options = ParamSpec("_Options")


def _function(
    name: str, make: Callable[_Options, Any], **defaults: Any
) -> Callable[Concatenate[Tensor, Tensor, _Options], Any]:
    """A function of `preds`, `target` and the arguments of `make`, which gives a metric."""
    options = inspect.signature(make)

    def function(preds: Tensor, target: Tensor, *args: Any, **kwargs: Any) -> Any:
        given = options.bind_partial(*args).arguments
        return _of_one_batch(make, (preds, target), *args, **_without(defaults, given) | kwargs)

    batch = list(inspect.signature(function).parameters.values())[:2]
    own = [p.replace(default=defaults.get(p.name, p.default)) for p in options.parameters.values()]
    summary = (make.__doc__ or "").partition("\n")[0]
    names = ["preds", "target", *options.parameters, "sample_weight", *SHARED]
    function.__name__ = function.__qualname__ = name
    function.__doc__ = with_parameters(summary, names)
    function.__signature__ = inspect.Signature(batch + own)  # type: ignore[attr-defined]
    return cast(Any, shared_parameters(function))  # type: ignore[no-any-return]


def _without(options: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


@eager
def _of_one_batch(
    make: Callable[..., Any], batch: tuple[Tensor, ...], *args: Any, **kwargs: Any
) -> Any:
    if is_capturing():
        raise refusal("A function of one batch", "its value is computed on the host")
    weights = kwargs.pop("sample_weight", None)
    metric = make(*args, **kwargs, distributed_available_fn=lambda: False)
    metric.update(*batch, sample_weight=weights)
    return metric.compute()


# For three of the metrics, torchmetrics' function of a task has other arguments than its class.


def _curve_of_task(family: type[RankingMetric], documented: type) -> Callable[..., Any]:
    def make(
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: _curves.CurveAverage = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> Any:
        return for_task(family, locals())

    make.__doc__ = documented.__doc__
    return make


def _logauc(
    task: TaskName = "binary",
    thresholds: Thresholds = None,
    num_classes: int | None = None,
    num_labels: int | None = None,
    fpr_range: tuple[float, float] = (0.001, 0.1),
    average: Average = None,
    ignore_index: int | None = None,
    validate_args: bool = True,
    **kwargs: Any,
) -> Any:
    """The area under a part of the ROC curve, with FPR on a logarithmic axis, for a `task`."""
    return for_task(_areas._LogAUC, locals())


def retrieval_auroc(
    preds: Tensor,
    target: Tensor,
    top_k: int | None = None,
    max_fpr: float | None = None,
    **kwargs: Any,
) -> Any:
    """The AUROC of one query's documents, or NaN if those that are kept lack a class.

    Parameters
    ----------
    preds, target : Tensor
        Each document's score, and whether it is relevant.
    top_k : int, optional
        Keep the k highest scores, and any that tie with those.
    max_fpr : float, optional
        The standardised area up to this false positive rate.
    **kwargs
        ``sample_weight``, and the options of `RetrievalAUROC`.
    """
    check_tensor(preds, "preds")
    batch = preds, target, torch.zeros_like(preds, dtype=torch.int64)
    return _of_one_batch(RetrievalAUROC, batch, top_k=top_k, max_fpr=max_fpr, **kwargs)


auroc = _function("auroc", _areas.AUROC)
binary_auroc = _function("binary_auroc", _areas.BinaryAUROC)
multiclass_auroc = _function("multiclass_auroc", _areas.MulticlassAUROC)
multilabel_auroc = _function("multilabel_auroc", _areas.MultilabelAUROC)

average_precision = _function("average_precision", _areas.AveragePrecision)
binary_average_precision = _function("binary_average_precision", _areas.BinaryAveragePrecision)
multiclass_average_precision = _function(
    "multiclass_average_precision", _areas.MulticlassAveragePrecision
)
multilabel_average_precision = _function(
    "multilabel_average_precision", _areas.MultilabelAveragePrecision
)

logauc = _function("logauc", _logauc)
binary_logauc = _function("binary_logauc", _areas.BinaryLogAUC, validate_args=True)
multiclass_logauc = _function("multiclass_logauc", _areas.MulticlassLogAUC, average="macro")
multilabel_logauc = _function("multilabel_logauc", _areas.MultilabelLogAUC, average="macro")

eer = _function("eer", _curves.EER)
binary_eer = _function("binary_eer", _curves.BinaryEER)
multiclass_eer = _function("multiclass_eer", _curves.MulticlassEER)
multilabel_eer = _function("multilabel_eer", _curves.MultilabelEER)

roc = _function("roc", _curve_of_task(_curves._ROC, _curves.ROC))
binary_roc = _function("binary_roc", _curves.BinaryROC)
multiclass_roc = _function("multiclass_roc", _curves.MulticlassROC)
multilabel_roc = _function("multilabel_roc", _curves.MultilabelROC)

precision_recall_curve = _function(
    "precision_recall_curve",
    _curve_of_task(_curves._PrecisionRecallCurve, _curves.PrecisionRecallCurve),
)
binary_precision_recall_curve = _function(
    "binary_precision_recall_curve", _curves.BinaryPrecisionRecallCurve
)
multiclass_precision_recall_curve = _function(
    "multiclass_precision_recall_curve", _curves.MulticlassPrecisionRecallCurve
)
multilabel_precision_recall_curve = _function(
    "multilabel_precision_recall_curve", _curves.MultilabelPrecisionRecallCurve
)

sensitivity_at_specificity = _function(
    "sensitivity_at_specificity", _at_fixed.SensitivityAtSpecificity
)
binary_sensitivity_at_specificity = _function(
    "binary_sensitivity_at_specificity", _at_fixed.BinarySensitivityAtSpecificity
)
multiclass_sensitivity_at_specificity = _function(
    "multiclass_sensitivity_at_specificity", _at_fixed.MulticlassSensitivityAtSpecificity
)
multilabel_sensitivity_at_specificity = _function(
    "multilabel_sensitivity_at_specificity", _at_fixed.MultilabelSensitivityAtSpecificity
)

specificity_at_sensitivity = _function(
    "specificity_at_sensitivity", _at_fixed.SpecificityAtSensitivity
)
binary_specificity_at_sensitivity = _function(
    "binary_specificity_at_sensitivity", _at_fixed.BinarySpecificityAtSensitivity
)
multiclass_specificity_at_sensitivity = _function(
    "multiclass_specificity_at_sensitivity", _at_fixed.MulticlassSpecificityAtSensitivity
)
multilabel_specificity_at_sensitivity = _function(
    "multilabel_specificity_at_sensitivity", _at_fixed.MultilabelSpecificityAtSensitivity
)

recall_at_fixed_precision = _function("recall_at_fixed_precision", _at_fixed.RecallAtFixedPrecision)
binary_recall_at_fixed_precision = _function(
    "binary_recall_at_fixed_precision", _at_fixed.BinaryRecallAtFixedPrecision
)
multiclass_recall_at_fixed_precision = _function(
    "multiclass_recall_at_fixed_precision", _at_fixed.MulticlassRecallAtFixedPrecision
)
multilabel_recall_at_fixed_precision = _function(
    "multilabel_recall_at_fixed_precision", _at_fixed.MultilabelRecallAtFixedPrecision
)

precision_at_fixed_recall = _function("precision_at_fixed_recall", _at_fixed.PrecisionAtFixedRecall)
binary_precision_at_fixed_recall = _function(
    "binary_precision_at_fixed_recall", _at_fixed.BinaryPrecisionAtFixedRecall
)
multiclass_precision_at_fixed_recall = _function(
    "multiclass_precision_at_fixed_recall", _at_fixed.MulticlassPrecisionAtFixedRecall
)
multilabel_precision_at_fixed_recall = _function(
    "multilabel_precision_at_fixed_recall", _at_fixed.MultilabelPrecisionAtFixedRecall
)

__all__ = [
    "auroc",
    "average_precision",
    "binary_auroc",
    "binary_average_precision",
    "binary_eer",
    "binary_logauc",
    "binary_precision_at_fixed_recall",
    "binary_precision_recall_curve",
    "binary_recall_at_fixed_precision",
    "binary_roc",
    "binary_sensitivity_at_specificity",
    "binary_specificity_at_sensitivity",
    "eer",
    "logauc",
    "multiclass_auroc",
    "multiclass_average_precision",
    "multiclass_eer",
    "multiclass_logauc",
    "multiclass_precision_at_fixed_recall",
    "multiclass_precision_recall_curve",
    "multiclass_recall_at_fixed_precision",
    "multiclass_roc",
    "multiclass_sensitivity_at_specificity",
    "multiclass_specificity_at_sensitivity",
    "multilabel_auroc",
    "multilabel_average_precision",
    "multilabel_eer",
    "multilabel_logauc",
    "multilabel_precision_at_fixed_recall",
    "multilabel_precision_recall_curve",
    "multilabel_recall_at_fixed_precision",
    "multilabel_roc",
    "multilabel_sensitivity_at_specificity",
    "multilabel_specificity_at_sensitivity",
    "precision_at_fixed_recall",
    "precision_recall_curve",
    "recall_at_fixed_precision",
    "retrieval_auroc",
    "roc",
    "sensitivity_at_specificity",
    "specificity_at_sensitivity",
]

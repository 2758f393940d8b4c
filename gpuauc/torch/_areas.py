"""The areas under curves, under torchmetrics' names and with its order of arguments."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torchmetrics import Metric

from gpuauc._compute.doubt import doubt_in
from gpuauc._metrics import precision
from gpuauc._metrics.log_area import LogArea
from gpuauc._metrics.metric import Metric as Definition
from gpuauc._metrics.partial import area_up_to
from gpuauc.torch import _step
from gpuauc.torch._batch import TaskName
from gpuauc.torch._columns import Columns
from gpuauc.torch._docs import public_metric
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._tasks import Average, Binary, Multiclass, Multilabel, Thresholds, for_task
from gpuauc.torch._thresholds import warn_of_doubt


class AveragedValue(RankingMetric):
    """A metric that gives one number for each column, and may average them."""

    _options: tuple[str, ...] = ("average", "max_fpr", "fpr_range")

    def _definition(self) -> Definition[float]:
        raise NotImplementedError

    def _average(self) -> Any:
        average = "micro" if self._task == "binary" else getattr(self, "average", None)
        return None if average == "none" else average

    def _result(self, evaluation: Evaluation) -> Tensor:
        metric, average = self._definition(), self._average()
        columns = Columns(self._reader, self.skip_undefined)
        if self._edges is not None:
            totals = evaluation.totals(pooled=average == "micro")
            doubt = columns.overall(doubt_in(metric, totals), totals, average)
            warn_of_doubt(metric.name, doubt, evaluation.is_final)
        if average == "micro":
            return evaluation.tensor(evaluation.pooled(metric))
        found = evaluation.columns(metric)
        if average is None:
            return evaluation.tensor(columns.each(metric, found)).squeeze()
        return evaluation.tensor(columns.mean(metric, found, average == "weighted"))

    def _undefined_result(self) -> Tensor:
        return self._nan(1 if self._average() else self._reader.n_columns).squeeze()


class _AUROC(AveragedValue):
    if TYPE_CHECKING:
        max_fpr: float | None

    def _definition(self) -> Definition[float]:
        return area_up_to(getattr(self, "max_fpr", None))


class _AveragePrecision(AveragedValue):
    def _definition(self) -> Definition[float]:
        return precision.AveragePrecision()


class _LogAUC(AveragedValue):
    if TYPE_CHECKING:
        fpr_range: tuple[float, float]

    def _definition(self) -> Definition[float]:
        return LogArea.over(self.fpr_range)


class _MulticlassArea(Multiclass):
    def __init__(
        self,
        num_classes: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


class _MultilabelArea(Multilabel):
    def __init__(
        self,
        num_labels: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class BinaryAUROC(_AUROC, Binary):
    """The exact area under the ROC curve of two classes."""

    def __init__(
        self,
        max_fpr: float | None = None,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())

    def _step_figure(self) -> tuple[str, _step.Figure]:
        return self._definition().name, partial(_step.area, max_fpr=self.max_fpr)


@public_metric
class MulticlassAUROC(_AUROC, _MulticlassArea):
    """The exact area under the ROC curve of each class against the rest."""


@public_metric
class MultilabelAUROC(_AUROC, _MultilabelArea):
    """The exact area under the ROC curve of each label."""


@public_metric
class AUROC(Metric):
    """The exact area under the ROC curve: the metric of that name for the given `task`.

    Results are float64. Under `torch.distributed`, `compute` is exact and equal on every rank, and
    no rank holds all rows.

    Examples
    --------
    >>> import torch
    >>> auroc = AUROC(task="binary")
    >>> auroc.update(torch.tensor([-0.6, 0.9]), torch.tensor([0, 1]))
    >>> auroc.update(torch.tensor([0.8, 0.75]), torch.tensor([0, 1]))
    >>> auroc.compute()
    tensor(0.7500, dtype=torch.float64)
    """

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: Average = "macro",
        max_fpr: float | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_AUROC, locals())


@public_metric
class BinaryAveragePrecision(_AveragePrecision, Binary):
    """The exact average precision of two classes."""

    def __init__(
        self,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())

    def _step_figure(self) -> tuple[str, _step.Figure]:
        return self._definition().name, _step.average_precision


@public_metric
class MulticlassAveragePrecision(_AveragePrecision, _MulticlassArea):
    """The exact average precision of each class against the rest."""


@public_metric
class MultilabelAveragePrecision(_AveragePrecision, _MultilabelArea):
    """The exact average precision of each label."""


@public_metric
class AveragePrecision(Metric):
    """The exact average precision: the metric of that name for the given `task`.

    A class or label with no positives is left out of an average.

    Examples
    --------
    >>> import torch
    >>> AveragePrecision(task="binary")(torch.tensor([0.9, 0.8, 0.1]), torch.tensor([0, 1, 0]))
    tensor(0.5000, dtype=torch.float64)
    """

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: Average = "macro",
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_AveragePrecision, locals())


@public_metric
class BinaryLogAUC(_LogAUC, Binary):
    """The area under a part of the ROC curve of two classes, with FPR on a logarithmic axis."""

    def __init__(
        self,
        fpr_range: tuple[float, float] = (0.001, 0.1),
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = False,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MulticlassLogAUC(_LogAUC, Multiclass):
    """The area under a part of the ROC curve of each class, with FPR on a log axis."""

    def __init__(
        self,
        num_classes: int,
        fpr_range: tuple[float, float] = (0.001, 0.1),
        average: Average = None,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MultilabelLogAUC(_LogAUC, Multilabel):
    """The area under a part of the ROC curve of each label, with FPR on a log axis."""

    def __init__(
        self,
        num_labels: int,
        fpr_range: tuple[float, float] = (0.001, 0.1),
        average: Average = None,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class LogAUC(Metric):
    """The area under a part of the ROC curve, with FPR on a logarithmic axis, for a given `task`.

    It is divided by the length of that axis, so a perfect model gets 1.
    """

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        fpr_range: tuple[float, float] = (0.001, 0.1),
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_LogAUC, locals())

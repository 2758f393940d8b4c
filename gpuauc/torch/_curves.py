"""Curves, and the equal error rate, under torchmetrics' names and with its result shapes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.plot import plot_curve

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._metrics import column_curves
from gpuauc._metrics.curves import precision_recall_points, roc_points
from gpuauc._metrics.metric import Metric as Definition
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import EqualErrorRate
from gpuauc._warnings import UndefinedMetricWarning, warn
from gpuauc.torch._areas import AveragedValue
from gpuauc.torch._batch import TaskName
from gpuauc.torch._docs import public_metric
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._tasks import (
    Binary,
    Multiclass,
    Multilabel,
    Thresholds,
    checked_average,
    for_task,
    task_name,
)
from gpuauc.torch._thresholds import read_thresholds, reported_bins

CurveAverage = Literal["micro", "macro", "none"] | None


class _Curve(RankingMetric):
    """Three tensors. For several columns they are lists, or with `thresholds` stacked rates."""

    higher_is_better: bool | None = None
    _options: tuple[str, ...] = ("average",)
    _axes: ClassVar[tuple[str, str]]
    if TYPE_CHECKING:
        _given: Tensor | None
        """The thresholds at which the curve is reported, in the caller's order."""

    def _of_table(self, backend: Backend, table: Table, dtype: DType) -> tuple[Any, ...]:
        raise NotImplementedError

    def _of_bins(self, totals: HostArray, *bins: HostArray) -> column_curves.Curve:
        raise NotImplementedError

    def _mean(self, curves: list[column_curves.Curve]) -> column_curves.Curve:
        raise NotImplementedError

    def _is_one_curve(self) -> bool:
        return self._task == "binary" or getattr(self, "average", None) in ("micro", "macro")

    def _result(self, evaluation: Evaluation) -> Any:
        is_mean = getattr(self, "average", None) == "macro"
        curves = self._curves(evaluation, self._is_one_curve() and not is_mean, is_mean)
        if is_mean:
            if not curves:
                message = "The curve is undefined: no class has both positive and negative rows."
                warn(message, UndefinedMetricWarning)
                return _Curve._undefined_result(self)
            on_host: Any = [[field.cpu().numpy() for field in curve] for curve in curves]
            return tuple(map(evaluation.tensor, self._mean(on_host)))
        if self._is_one_curve():
            return curves[0]
        first, second, thresholds = map(list, zip(*curves, strict=True))
        if self._edges is None:
            return first, second, thresholds
        return torch.stack(first), torch.stack(second), thresholds[0]

    def _curves(self, evaluation: Evaluation, pooled: bool, is_mean: bool) -> list[Any]:
        must_be_defined = is_mean and self.skip_undefined

        def read(backend: Backend, table: Table, dtype: DType) -> tuple[Tensor, ...] | None:
            if must_be_defined and not all(class_totals(backend, table)):
                return None
            return tuple(map(evaluation.tensor, self._of_table(backend, table, dtype)))

        if self._edges is None or self._given is None:
            return [curve for curve in evaluation.from_tables(read, pooled) if curve]
        totals = evaluation.totals(pooled)
        bins = reported_bins(self._given, self._edges, self._threshold_count(), totals)
        return [
            tuple(evaluation.tensor(np.array(field)) for field in self._of_bins(column, *bins))
            for column in totals
            if column.any(axis=0).all() or not must_be_defined
        ]

    def _undefined_result(self) -> Any:
        if self._is_one_curve():
            return tuple(self._nan(1) for _ in range(3))
        return tuple(list(self._nan(self._reader.n_columns, 1)) for _ in range(3))

    def plot(  # type: ignore[override]
        self,
        curve: Any = None,
        score: Tensor | bool | None = None,
        ax: Any = None,
        labels: list[str] | None = None,
    ) -> Any:
        """Draw a curve, by default that of `compute`. `labels` name the classes or labels.

        The legend shows `score`, or with ``score=True`` the area under each line.
        """
        x, y, _ = self.compute() if curve is None else curve
        if self._axes[0] == "Recall":
            x, y = y, x
        if score is True:
            is_one = isinstance(x, Tensor) and x.ndim == 1
            lines = [(x, y)] if is_one else zip(x, y, strict=True)
            score = torch.stack([torch.trapezoid(b.nan_to_num(1), a).abs() for a, b in lines])
        shown = score if isinstance(score, Tensor) else None
        return plot_curve((x, y), shown, ax, self._axes, name=type(self).__name__, labels=labels)  # type: ignore[arg-type]


class _ROC(_Curve):
    _axes = "False positive rate", "True positive rate"

    def _of_table(self, backend: Backend, table: Table, dtype: DType) -> tuple[Any, ...]:
        fpr, tpr, thresholds = roc_points(backend, table, dtype, drop_intermediate=False)
        if thresholds.shape[0] > 1 and float(thresholds[1]) < 1:
            thresholds[:1] = 1.0  # What torchmetrics gives, where it does predict nothing.
        return fpr, tpr, thresholds

    def _of_bins(self, totals: HostArray, *bins: HostArray) -> column_curves.Curve:
        return column_curves.roc_at(totals, *bins)

    def _mean(self, curves: list[column_curves.Curve]) -> column_curves.Curve:
        return column_curves.mean_roc_points(curves)


class _PrecisionRecallCurve(_Curve):
    _axes = "Recall", "Precision"

    def _of_table(self, backend: Backend, table: Table, dtype: DType) -> tuple[Any, ...]:
        return precision_recall_points(backend, table, drop_intermediate=False)

    def _of_bins(self, totals: HostArray, *bins: HostArray) -> column_curves.Curve:
        return column_curves.precision_recall_at(totals, *bins)

    def _mean(self, curves: list[column_curves.Curve]) -> column_curves.Curve:
        return column_curves.mean_precision_recall_points(curves)


class _EER(AveragedValue, _ROC):
    higher_is_better = False

    def _definition(self) -> Definition[float]:
        return EqualErrorRate()

    def _result(self, evaluation: Evaluation) -> Tensor:
        if self._average() != "macro":
            return super()._result(evaluation)
        fpr, tpr, _ = _ROC._result(self, evaluation)
        return evaluation.tensor(column_curves.curve_eer(fpr.cpu().numpy(), tpr.cpu().numpy()))

    def plot(self, val: Any = None, ax: Any = None) -> Any:  # type: ignore[override]
        """Plot one or several values, by default that of `compute`."""
        return self._plot(val, ax)


class _BinaryCurve(Binary):
    def __init__(
        self,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        normalization: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            thresholds, ignore_index, validate_args, normalization=normalization, **kwargs
        )
        self._given = None if thresholds is None else read_thresholds(thresholds)


class _MulticlassCurve(Multiclass):
    def __init__(
        self,
        num_classes: int,
        thresholds: Thresholds = None,
        average: CurveAverage = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_classes, thresholds, ignore_index, validate_args, **kwargs)
        self._given = None if thresholds is None else read_thresholds(thresholds)
        self.average = checked_average(average, "macro", "micro")


class _MultilabelCurve(Multilabel):
    def __init__(
        self,
        num_labels: int,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_labels, thresholds, ignore_index, validate_args, **kwargs)
        self._given = None if thresholds is None else read_thresholds(thresholds)


@public_metric
class BinaryROC(_ROC, _BinaryCurve):
    """The ROC curve of two classes: FPR, TPR and falling thresholds."""


@public_metric
class MulticlassROC(_ROC, _MulticlassCurve):
    """The ROC curve of each class: FPR, TPR and falling thresholds."""


@public_metric
class MultilabelROC(_ROC, _MultilabelCurve):
    """The ROC curve of each label: FPR, TPR and falling thresholds."""


@public_metric
class ROC(Metric):
    """The ROC curve for the given `task`: FPR, TPR and falling thresholds."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        kwargs.update(thresholds=thresholds, ignore_index=ignore_index, validate_args=validate_args)
        classes = BinaryROC, MulticlassROC, MultilabelROC
        return for_task(task, classes, num_classes, num_labels, **kwargs)


@public_metric
class BinaryPrecisionRecallCurve(_PrecisionRecallCurve, _BinaryCurve):
    """The precision-recall curve of two classes: precision, recall, rising thresholds."""


@public_metric
class MulticlassPrecisionRecallCurve(_PrecisionRecallCurve, _MulticlassCurve):
    """The precision-recall curve of each class: precision, recall, rising thresholds."""


@public_metric
class MultilabelPrecisionRecallCurve(_PrecisionRecallCurve, _MultilabelCurve):
    """The precision-recall curve of each label: precision, recall, rising thresholds."""


@public_metric
class PrecisionRecallCurve(Metric):
    """The precision-recall curve for the given `task`: precision, recall, rising thresholds."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        kwargs.update(thresholds=thresholds, ignore_index=ignore_index, validate_args=validate_args)
        classes = (
            BinaryPrecisionRecallCurve,
            MulticlassPrecisionRecallCurve,
            MultilabelPrecisionRecallCurve,
        )
        return for_task(task, classes, num_classes, num_labels, **kwargs)


@public_metric
class BinaryEER(_EER, _BinaryCurve):
    """The equal error rate of two classes: where FPR meets 1 - TPR."""


@public_metric
class MulticlassEER(_EER, _MulticlassCurve):
    """The equal error rate of each class: where FPR meets 1 - TPR."""


@public_metric
class MultilabelEER(_EER, _MultilabelCurve):
    """The equal error rate of each label: where FPR meets 1 - TPR."""


@public_metric
class EER(Metric):
    """The equal error rate, as `gpuauc.TieTable.eer` defines it, for the given `task`.

    With ``average="macro"`` it is that of the classes' mean ROC curve.
    """

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: CurveAverage = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        kwargs.update(thresholds=thresholds, ignore_index=ignore_index, validate_args=validate_args)
        if task_name(task) == "multiclass":
            kwargs["average"] = average
        classes = BinaryEER, MulticlassEER, MultilabelEER
        return for_task(task, classes, num_classes, num_labels, **kwargs)

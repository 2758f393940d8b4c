"""Curves, and the equal error rate, under torchmetrics' names and with its result shapes."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities.plot import plot_curve

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.doubt import doubt_in
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._metrics import column_curves
from gpuauc._metrics.area import AUC
from gpuauc._metrics.curves import precision_recall_points, roc_points
from gpuauc._metrics.metric import Metric as Definition
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import EqualErrorRate
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc.torch._areas import AveragedValue
from gpuauc.torch._batch import TaskName
from gpuauc.torch._columns import Columns
from gpuauc.torch._docs import public_metric
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._tasks import Binary, Multiclass, Multilabel, TaskMetric, Thresholds, for_task
from gpuauc.torch._thresholds import read_thresholds, reported_bins, warn_of_doubt

CurveAverage = Literal["micro", "macro", "none"] | None


class _Curve(TaskMetric):
    """Three tensors. For several columns they are lists, or with `thresholds` stacked rates."""

    higher_is_better: bool | None = None
    _options: tuple[str, ...] = ("average",)
    _averages = "macro", "micro"
    _axes: ClassVar[tuple[str, str]]
    if TYPE_CHECKING:
        _given: Tensor | None
        """The thresholds at which the curve is reported, in the caller's order."""

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        thresholds = arguments["thresholds"]
        self._given = None if thresholds is None else read_thresholds(thresholds)

    def _definition(self) -> Definition[float]:
        """The figure that sums the curve up, and so measures the doubt that thresholds leave."""
        raise NotImplementedError

    def _of_table(self, backend: Backend, table: Table, dtype: DType) -> tuple[Any, ...]:
        raise NotImplementedError

    def _of_bins(self, totals: HostArray, *bins: HostArray) -> column_curves.Curve:
        raise NotImplementedError

    def _mean(self, curves: list[column_curves.Curve]) -> column_curves.Curve:
        raise NotImplementedError

    def _is_one_curve(self) -> bool:
        return self._task == "binary" or getattr(self, "average", None) in ("micro", "macro")

    def _result(self, evaluation: Evaluation) -> Any:
        curves = [tuple(map(evaluation.tensor, curve)) for curve in self._curves(evaluation)]
        if not curves:
            return _Curve._undefined_result(self)
        if self._is_one_curve():
            return curves[0]
        first, second, thresholds = map(list, zip(*curves, strict=True))
        if self._edges is None:
            return first, second, thresholds
        return torch.stack(first), torch.stack(second), thresholds[0]

    def _curves(self, evaluation: Evaluation) -> list[tuple[Tensor, ...]]:
        """In float64. A mean of no curves is an empty list."""
        curves, n_joined = self._each_curve(evaluation), 1
        if self._edges is None and not evaluation.ranks_log_odds:
            curves = [(x, y, self._reported(cuts, 1)) for x, y, cuts in curves]
        if getattr(self, "average", None) == "macro":
            if not curves:
                message = "The curve is undefined: no class has both positive and negative rows."
                warn(message, UndefinedMetricWarning)
                return []
            on_host: Any = [[field.cpu().numpy() for field in curve] for curve in curves]
            n_joined, curves = len(curves), [tuple(map(evaluation.precise, self._mean(on_host)))]
        if evaluation.ranks_log_odds:  # Only now, since the sigmoid ties some thresholds.
            curves = [(x, y, self._reported(cuts.sigmoid(), n_joined)) for x, y, cuts in curves]
        return curves

    def _each_curve(self, evaluation: Evaluation) -> list[tuple[Tensor, ...]]:
        """For a macro average, only those that count in it."""
        is_mean = getattr(self, "average", None) == "macro"
        pooled, metric = self._is_one_curve() and not is_mean, self._definition()
        columns = Columns(self._reader, self.skip_undefined)
        positives: list[float] = []

        def is_wanted(n_pos: float, n_neg: float) -> bool:
            """Asked of each column in turn."""
            positives.append(n_pos)
            return not is_mean or columns.is_averaged(metric, len(positives) - 1, n_pos, n_neg)

        def read(backend: Backend, table: Table, dtype: DType) -> tuple[Tensor, ...]:
            if is_mean and not is_wanted(*class_totals(backend, table)):
                return ()
            return tuple(map(evaluation.precise, self._of_table(backend, table, dtype)))

        if self._edges is None or self._given is None:
            curves = [curve for curve in evaluation.from_tables(read, pooled) if curve]
        else:
            totals = evaluation.totals(pooled)
            first_bins, cuts = reported_bins(
                self._given, self._edges, self._threshold_count(), totals
            )
            starts = np.union1d(0, first_bins[first_bins < totals.shape[1]])
            doubts = doubt_in(metric, np.add.reduceat(totals, starts, axis=1))
            doubt = columns.overall(doubts, totals, "macro" if is_mean else None)
            warn_of_doubt(metric.name, doubt, evaluation.is_final)
            curves = [
                tuple(map(evaluation.precise, self._of_bins(column, first_bins, cuts)))
                for column in totals
                if is_wanted(*column.sum(axis=0)[::-1])
            ]
        if is_mean:
            columns.warn_of_absent(metric, np.array(positives))
        return curves

    def _reported(self, thresholds: Tensor, n_joined: int) -> Tensor:
        """The thresholds of an exact curve, or of the mean of so many, as they are returned."""
        return thresholds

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

    def _definition(self) -> Definition[float]:
        return AUC()

    def _of_table(self, backend: Backend, table: Table, dtype: DType) -> tuple[Any, ...]:
        return roc_points(backend, table, dtype, drop_intermediate=False)

    def _reported(self, thresholds: Tensor, n_joined: int) -> Tensor:
        """Each curve's first predicts nothing. It is 1, as in torchmetrics, if that does so."""
        is_below = len(thresholds) > n_joined and float(thresholds[n_joined]) < 1
        thresholds[:n_joined] = 1.0 if is_below else math.inf
        return thresholds

    def _of_bins(self, totals: HostArray, *bins: HostArray) -> column_curves.Curve:
        return column_curves.roc_at(totals, *bins)

    def _mean(self, curves: list[column_curves.Curve]) -> column_curves.Curve:
        return column_curves.mean_roc_points(curves)


class _PrecisionRecallCurve(_Curve):
    _axes = "Recall", "Precision"

    def _definition(self) -> Definition[float]:
        return AveragePrecision()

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
        if not (curves := self._curves(evaluation)):
            return self._nan()
        fpr, tpr, _ = curves[0]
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
        self._configure(locals())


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
        self._configure(locals())


class _MultilabelCurve(Multilabel):
    def __init__(
        self,
        num_labels: int,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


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
        return for_task(_ROC, locals())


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
        return for_task(_PrecisionRecallCurve, locals())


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
        return for_task(_EER, locals())

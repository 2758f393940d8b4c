"""The best of one rate at a fixed level of another, under torchmetrics' names and arguments."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from torch import Tensor
from torchmetrics import Metric

from gpuauc._compute.doubt import doubt_in_rates
from gpuauc._metrics import at_fixed
from gpuauc._metrics.area import undefined
from gpuauc._metrics.segments import PerSegment
from gpuauc.torch._batch import TaskName
from gpuauc.torch._columns import Columns
from gpuauc.torch._docs import public_metric
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric
from gpuauc.torch._tasks import Binary, Multiclass, Multilabel, Thresholds, for_task
from gpuauc.torch._thresholds import warn_of_doubt


class _AtFixed(RankingMetric):
    """The rate, and the threshold that gives it. `_options` holds the name of the limit."""

    higher_is_better = None
    _definition: ClassVar[type[at_fixed.AtFixed]]

    def _result(self, evaluation: Evaluation) -> tuple[Tensor, Tensor]:
        ceiling = 1.0 if self._edges is None or self._threshold_count() else float(self._edges[-1])
        limit = getattr(self, self._options[0])
        metric: Any = self._definition(limit, ceiling, evaluation.ranks_log_odds)
        found = evaluation.each(metric)
        values, thresholds, n_pos, n_neg = map(np.array, zip(*found, strict=True))
        if not metric.needs_negatives and (only_positives := (n_pos > 0) & (n_neg == 0)).any():
            # Precision is 1 at every threshold, and recall is 1 at the lowest score.
            lowest = np.array([metric.reported(s) for s in evaluation.each(at_fixed.LowestScore())])
            values[only_positives], thresholds[only_positives] = 1, lowest[only_positives]
        if self._edges is not None:
            doubt = doubt_in_rates(metric, evaluation.totals(pooled=False), values)
            warn_of_doubt(metric.name, doubt.max(), evaluation.is_final)
        if self._task != "binary":
            Columns(self._reader, self.skip_undefined).each(
                metric, PerSegment(values, n_pos, n_neg)
            )
        elif np.isnan(values[0]):
            undefined(found[0].n_pos, found[0].n_neg, metric.name)
        return evaluation.tensor(values).squeeze(), evaluation.tensor(thresholds).squeeze()

    def _undefined_result(self) -> tuple[Tensor, ...]:
        return tuple(self._nan(self._reader.n_columns).squeeze() for _ in range(2))

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several rates, by default that of `compute`."""
        return self._plot(self.compute()[0] if val is None else val, ax)


class _SensitivityAtSpecificity(_AtFixed):
    _definition = at_fixed.TPRAtSpecificity
    _options = ("min_specificity",)


@public_metric
class BinarySensitivityAtSpecificity(_SensitivityAtSpecificity, Binary):
    """The highest sensitivity at a given specificity or more, and its threshold."""

    def __init__(
        self,
        min_specificity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MulticlassSensitivityAtSpecificity(_SensitivityAtSpecificity, Multiclass):
    """Each class's highest sensitivity at a given specificity or more, and its threshold."""

    def __init__(
        self,
        num_classes: int,
        min_specificity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MultilabelSensitivityAtSpecificity(_SensitivityAtSpecificity, Multilabel):
    """Each label's highest sensitivity at a given specificity or more, and its threshold."""

    def __init__(
        self,
        num_labels: int,
        min_specificity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class SensitivityAtSpecificity(Metric):
    """The highest sensitivity at a given specificity or more, and its threshold, for a `task`."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName,
        min_specificity: float,
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_SensitivityAtSpecificity, locals())


class _SpecificityAtSensitivity(_AtFixed):
    _definition = at_fixed.SpecificityAtTPR
    _options = ("min_sensitivity",)


@public_metric
class BinarySpecificityAtSensitivity(_SpecificityAtSensitivity, Binary):
    """The highest specificity at a given sensitivity or more, and its threshold."""

    def __init__(
        self,
        min_sensitivity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MulticlassSpecificityAtSensitivity(_SpecificityAtSensitivity, Multiclass):
    """Each class's highest specificity at a given sensitivity or more, and its threshold."""

    def __init__(
        self,
        num_classes: int,
        min_sensitivity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MultilabelSpecificityAtSensitivity(_SpecificityAtSensitivity, Multilabel):
    """Each label's highest specificity at a given sensitivity or more, and its threshold."""

    def __init__(
        self,
        num_labels: int,
        min_sensitivity: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class SpecificityAtSensitivity(Metric):
    """The highest specificity at a given sensitivity or more, and its threshold, for a `task`."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName,
        min_sensitivity: float,
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_SpecificityAtSensitivity, locals())


class _RecallAtFixedPrecision(_AtFixed):
    _definition = at_fixed.RecallAtPrecision
    _options = ("min_precision",)


@public_metric
class BinaryRecallAtFixedPrecision(_RecallAtFixedPrecision, Binary):
    """The highest recall at a given precision or more, and its threshold."""

    def __init__(
        self,
        min_precision: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MulticlassRecallAtFixedPrecision(_RecallAtFixedPrecision, Multiclass):
    """Each class's highest recall at a given precision or more, and its threshold."""

    def __init__(
        self,
        num_classes: int,
        min_precision: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MultilabelRecallAtFixedPrecision(_RecallAtFixedPrecision, Multilabel):
    """Each label's highest recall at a given precision or more, and its threshold."""

    def __init__(
        self,
        num_labels: int,
        min_precision: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class RecallAtFixedPrecision(Metric):
    """The highest recall at a given precision or more, and its threshold, for a `task`."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName,
        min_precision: float,
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_RecallAtFixedPrecision, locals())


class _PrecisionAtFixedRecall(_AtFixed):
    _definition = at_fixed.PrecisionAtRecall
    _options = ("min_recall",)


@public_metric
class BinaryPrecisionAtFixedRecall(_PrecisionAtFixedRecall, Binary):
    """The highest precision at a given recall or more, and its threshold."""

    def __init__(
        self,
        min_recall: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MulticlassPrecisionAtFixedRecall(_PrecisionAtFixedRecall, Multiclass):
    """Each class's highest precision at a given recall or more, and its threshold."""

    def __init__(
        self,
        num_classes: int,
        min_recall: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class MultilabelPrecisionAtFixedRecall(_PrecisionAtFixedRecall, Multilabel):
    """Each label's highest precision at a given recall or more, and its threshold."""

    def __init__(
        self,
        num_labels: int,
        min_recall: float,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        self._configure(locals())


@public_metric
class PrecisionAtFixedRecall(Metric):
    """The highest precision at a given recall or more, and its threshold, for a `task`."""

    def __new__(  # type: ignore[misc]
        cls,
        task: TaskName,
        min_recall: float,
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        return for_task(_PrecisionAtFixedRecall, locals())

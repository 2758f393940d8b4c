"""The metrics, under torchmetrics' names and with its order of arguments."""

from __future__ import annotations

from typing import Any, Literal, TypeAlias

from torch import Tensor
from torchmetrics import Metric

from gpuauc._compute.columns import AveragedMetric
from gpuauc._metrics import area, precision
from gpuauc._metrics.metric import Metric as Definition
from gpuauc._metrics.partial import area_up_to
from gpuauc._pickling import public
from gpuauc._streaming.bins import whole_number
from gpuauc.torch._batch import Kind
from gpuauc.torch._metric import RankingMetric

Thresholds: TypeAlias = int | list[float] | Tensor | None
Average: TypeAlias = Literal["micro", "macro", "weighted", "none"] | None


@public
class BinaryAUROC(RankingMetric):
    """The exact area under the ROC curve of two classes. See `AUROC` for the arguments."""

    def __init__(
        self,
        max_fpr: float | None = None,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        goal = AveragedMetric(area_up_to(max_fpr))
        super().__init__("binary", 1, goal, thresholds, ignore_index, validate_args, **kwargs)
        self.max_fpr = max_fpr


@public
class BinaryAveragePrecision(RankingMetric):
    """The exact average precision of two classes. See `AUROC` for the arguments."""

    def __init__(
        self,
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        goal = AveragedMetric(precision.AveragePrecision())
        super().__init__("binary", 1, goal, thresholds, ignore_index, validate_args, **kwargs)


class _Multiclass(RankingMetric):
    plot_legend_name = "Class"
    _definition: Definition[float]

    def __init__(
        self,
        num_classes: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        count = whole_number(num_classes, "num_classes", 2)
        goal = _averaged(self._definition, average, "class")
        super().__init__(
            "multiclass", count, goal, thresholds, ignore_index, validate_args, **kwargs
        )
        self.num_classes, self.average = count, average


class _Multilabel(RankingMetric):
    plot_legend_name = "Label"
    _definition: Definition[float]

    def __init__(
        self,
        num_labels: int,
        average: Average = "macro",
        thresholds: Thresholds = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        count = whole_number(num_labels, "num_labels", 1)
        goal = _averaged(self._definition, average, "label")
        super().__init__(
            "multilabel", count, goal, thresholds, ignore_index, validate_args, **kwargs
        )
        self.num_labels, self.average = count, average


@public
class MulticlassAUROC(_Multiclass):
    """The exact AUROC of each class against the rest. See `AUROC` for the arguments."""

    _definition = area.AUC()


@public
class MulticlassAveragePrecision(_Multiclass):
    """The exact average precision of each class against the rest. See `AUROC` for the arguments."""

    _definition = precision.AveragePrecision()


@public
class MultilabelAUROC(_Multilabel):
    """The exact AUROC of each label. See `AUROC` for the arguments."""

    _definition = area.AUC()


@public
class MultilabelAveragePrecision(_Multilabel):
    """The exact average precision of each label. See `AUROC` for the arguments."""

    _definition = precision.AveragePrecision()


@public
class AUROC(Metric):
    """The exact area under the ROC curve: the metric of that name for the given `task`.

    Scores are ranked as given, with no sigmoid or softmax. Results are float64. Under
    `torch.distributed`, `compute` is exact and equal on every rank, and no rank holds all rows.

    Parameters
    ----------
    task : {"binary", "multiclass", "multilabel"}
    thresholds : int, list of float or Tensor, optional
        Keep only totals between thresholds, in constant memory. Scores between the same two count
        as tied. A count is spread evenly over [0, 1], and as the logits of those outside it.
    num_classes, num_labels : int
        For a multiclass and a multilabel task.
    average : {"macro", "weighted", "micro", "none", None}
        How classes or labels are combined: equally, by their positives, pooled, or not at all.
    max_fpr : float, optional
        For a binary task, the standardised area up to this false positive rate.
    ignore_index : int, optional
        Targets with this value are left out.
    validate_args : bool
        If false, bad values on the host are raised by `compute`, as on a GPU, and not by `update`.
    skip_undefined : bool
        Leave classes with no positives or no negatives out of an average, which is otherwise NaN.
    dataset_size : int, optional
        The length of the dataset, to drop the samples that `DistributedSampler` repeats as padding.
    pos_label, nan_policy, decimals, backend
        As in `gpuauc.pair_counts`.
    **kwargs
        The options of `torchmetrics.Metric`, but for ``dist_sync_fn``.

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
        task: Kind = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: Average = "macro",
        max_fpr: float | None = None,
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        shared = thresholds, ignore_index, validate_args
        if task == "binary":
            return BinaryAUROC(max_fpr, *shared, **kwargs)
        count = _columns(task, num_classes, num_labels)
        if max_fpr is not None:
            raise ValueError(f"max_fpr is for a binary task, not for {task}.")
        metric = MulticlassAUROC if task == "multiclass" else MultilabelAUROC
        return metric(count, average, *shared, **kwargs)


@public
class AveragePrecision(Metric):
    """The exact average precision: the metric of that name for the given `task`.

    It takes the arguments of `AUROC`, but for `max_fpr`. A class with no positives counts as 0.

    Examples
    --------
    >>> import torch
    >>> AveragePrecision(task="binary")(torch.tensor([0.9, 0.8, 0.1]), torch.tensor([0, 1, 0]))
    tensor(0.5000, dtype=torch.float64)
    """

    def __new__(  # type: ignore[misc]
        cls,
        task: Kind = "binary",
        thresholds: Thresholds = None,
        num_classes: int | None = None,
        num_labels: int | None = None,
        average: Average = "macro",
        ignore_index: int | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> RankingMetric:
        shared = thresholds, ignore_index, validate_args
        if task == "binary":
            return BinaryAveragePrecision(*shared, **kwargs)
        metric = MulticlassAveragePrecision if task == "multiclass" else MultilabelAveragePrecision
        return metric(_columns(task, num_classes, num_labels), average, *shared, **kwargs)


def _columns(task: Kind, num_classes: int | None, num_labels: int | None) -> int:
    if task not in ("multiclass", "multilabel"):
        raise ValueError(f"task must be 'binary', 'multiclass' or 'multilabel', got {task!r}.")
    name, count = (
        ("num_classes", num_classes) if task == "multiclass" else ("num_labels", num_labels)
    )
    if count is None:
        raise ValueError(f"A {task} task needs {name}.")
    return count


def _averaged(metric: Definition[float], average: Average, kind: str) -> AveragedMetric:
    if average not in ("macro", "weighted", "micro", "none", None):
        raise ValueError(
            f"average must be 'macro', 'weighted', 'micro', 'none' or None, got {average!r}."
        )
    return AveragedMetric(metric, average=None if average == "none" else average, kind=kind)

"""The three tasks, of which each metric has a class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from torch import Tensor

from gpuauc._api.table import TieTable
from gpuauc._validation.options import whole_number
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric

Thresholds: TypeAlias = int | list[float] | Tensor | None
Average: TypeAlias = Literal["micro", "macro", "weighted", "none"] | None

MAX_COLUMNS = 2**26


class Binary(RankingMetric):
    _task = "binary"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(1, *args, **kwargs)

    @eager
    def table(self) -> TieTable:
        """The `gpuauc.TieTable` of all rows so far. Under `torch.distributed` it is a collective.

        Its arrays are tensors. With `thresholds` it has an entry for each bin that has rows, whose
        score is the bin's lower threshold, or minus infinity.
        """
        table: TieTable = self._evaluate(Evaluation.table, {"metric": "table"})
        return table


class Multiclass(RankingMetric):
    plot_legend_name = "Class"
    _task = "multiclass"

    def __init__(self, num_classes: int, *args: Any, **kwargs: Any) -> None:
        count = whole_number(num_classes, "num_classes", 2, MAX_COLUMNS)
        super().__init__(count, *args, **kwargs)
        self.num_classes = count


class Multilabel(RankingMetric):
    plot_legend_name = "Label"
    _task = "multilabel"

    def __init__(self, num_labels: int, *args: Any, **kwargs: Any) -> None:
        count = whole_number(num_labels, "num_labels", 1, MAX_COLUMNS)
        super().__init__(count, *args, **kwargs)
        self.num_labels = count


def task_name(task: Any) -> str:
    name = task.lower() if isinstance(task, str) else None
    if name not in ("binary", "multiclass", "multilabel"):
        raise ValueError(f"task must be 'binary', 'multiclass' or 'multilabel', got {task!r}.")
    return name


def for_task(
    task: Any,
    classes: Sequence[type[RankingMetric]],
    num_classes: int | None,
    num_labels: int | None,
    **options: Any,
) -> RankingMetric:
    """The binary, the multiclass or the multilabel one of `classes`."""
    name = task_name(task)
    if name == "binary":
        return classes[0](**options)
    is_multiclass = name == "multiclass"
    argument, count = ("num_classes", num_classes) if is_multiclass else ("num_labels", num_labels)
    if count is None:
        raise ValueError(f"A {name} task needs {argument}.")
    return classes[1 if is_multiclass else 2](count, **options)


def checked_average(average: Any, *choices: str) -> Any:
    if average not in (*choices, "none", None):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"average must be {listed}, 'none' or None, got {average!r}.")
    return average

"""The three tasks, of which each metric has a class, and the handling of each class's options.

A constructor is there for its signature, which is torchmetrics', and which editors read. It hands
its ``locals()`` to `TaskMetric._configure`, or to `for_task` if it takes a task.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias

from torch import Tensor

from gpuauc._api.table import TieTable
from gpuauc._metrics.log_area import LogArea
from gpuauc._metrics.partial import area_up_to
from gpuauc._validation.options import real, whole_number
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric

Thresholds: TypeAlias = int | list[float] | Tensor | None
Average: TypeAlias = Literal["micro", "macro", "weighted", "none"] | None

MAX_COLUMNS = 2**26


class TaskMetric(RankingMetric):
    _averages: ClassVar[tuple[str, ...]] = ("macro", "weighted", "micro")

    def _configure(self, arguments: dict[str, Any]) -> None:
        """Keep the class's own options as attributes, and pass on those of every metric."""
        named = {name: value for name, value in arguments.items() if name not in ("self", "kwargs")}
        checks = _CHECKS | {"average": self._checked_average}
        own = {name: checks[name](named.pop(name), name) for name in arguments if name in checks}
        n_columns = own.get("num_classes") or own.get("num_labels") or 1
        super().__init__(n_columns, **named, **arguments["kwargs"])
        vars(self).update(own)

    def _checked_average(self, average: Any, name: str) -> Any:
        if average not in (*self._averages, "none", None):
            listed = ", ".join(map(repr, self._averages))
            raise ValueError(f"{name} must be {listed}, 'none' or None, got {average!r}.")
        return average


class Binary(TaskMetric):
    _task = "binary"

    @eager
    def table(self) -> TieTable:
        """The `gpuauc.TieTable` of all rows so far. Under `torch.distributed` it is a collective.

        Its arrays are tensors. With `thresholds` it has an entry for each bin that has rows, whose
        score is the bin's lower threshold, or minus infinity.
        """
        table: TieTable = self._evaluate(Evaluation.table, {"metric": "table"})
        return table


class Multiclass(TaskMetric):
    plot_legend_name = "Class"
    _task = "multiclass"
    if TYPE_CHECKING:
        num_classes: int


class Multilabel(TaskMetric):
    plot_legend_name = "Label"
    _task = "multilabel"
    if TYPE_CHECKING:
        num_labels: int


def for_task(family: type[RankingMetric], arguments: dict[str, Any]) -> RankingMetric:
    """The subclass of `family` for the task among the arguments, with those that it takes."""
    given = arguments["task"]
    task = given.lower() if isinstance(given, str) else None
    if task not in ("binary", "multiclass", "multilabel"):
        raise ValueError(f"task must be 'binary', 'multiclass' or 'multilabel', got {given!r}.")
    chosen = next(each for each in family.__subclasses__() if getattr(each, "_task", "") == task)
    named = {name: arguments[name] for name in _parameters(chosen) if name in arguments}
    if arguments.get("max_fpr") is not None and "max_fpr" not in named:
        raise ValueError(f"max_fpr is for a binary task, not for {task}.")
    for count in ("num_classes", "num_labels"):
        if named.get(count, 0) is None:
            raise ValueError(f"A {task} task needs {count}.")
    return chosen(**named, **arguments["kwargs"])


@functools.cache
def _parameters(cls: type[RankingMetric]) -> list[str]:
    return list(inspect.signature(cls.__init__).parameters)[1:-1]  # Between self and **kwargs.


def _rate(limit: Any, name: str) -> float:
    if not 0 <= real(limit, name) <= 1:
        raise ValueError(f"{name} must be in [0, 1], got {limit!r}.")
    return float(limit)


def _accepted_by(definition: Callable[[Any], object]) -> Callable[[Any, str], Any]:
    def check(value: Any, _: str) -> Any:
        definition(value)
        return value

    return check


# Each takes an option's value and name, and gives the attribute.
_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "num_classes": lambda count, name: whole_number(count, name, 2, MAX_COLUMNS),
    "num_labels": lambda count, name: whole_number(count, name, 1, MAX_COLUMNS),
    "max_fpr": _accepted_by(area_up_to),
    "fpr_range": _accepted_by(LogArea.over),
    "min_specificity": _rate,
    "min_sensitivity": _rate,
    "min_precision": _rate,
    "min_recall": _rate,
}

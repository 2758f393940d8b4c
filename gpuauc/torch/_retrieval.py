"""`RetrievalAUROC`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from gpuauc._compute.segments import Weighting, group_weights
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.metric import HOST
from gpuauc._metrics.partial import area_up_to
from gpuauc._validation.options import check_choice, whole_number
from gpuauc.torch._docs import public_metric
from gpuauc.torch._eager import eager
from gpuauc.torch._evaluate import Evaluation
from gpuauc.torch._metric import RankingMetric

EmptyTargetAction = Literal["neg", "pos", "skip", "error"]
Aggregation = Literal["mean", "median", "min", "max"]


@public_metric
class RetrievalAUROC(RankingMetric):
    """The exact AUROC within each query, user or other group of rows, combined over them.

    A query's rows may come in any batches, and on any ranks. One that lacks a class has no AUROC,
    and is left out.

    Examples
    --------
    >>> import torch
    >>> preds, target = torch.tensor([0.1, 0.2, 0.9, 0.8, 0.5]), torch.tensor([0, 1, 0, 1, 1])
    >>> RetrievalAUROC(weighting="size")(preds, target, torch.tensor([7, 7, 3, 3, 5]))
    tensor(0.5000, dtype=torch.float64)
    """

    _task = "binary"
    _takes_indexes = True
    _options = ("empty_target_action", "top_k", "max_fpr", "weighting")

    def __init__(
        self,
        empty_target_action: EmptyTargetAction | None = None,
        ignore_index: int | None = None,
        top_k: int | None = None,
        max_fpr: float | None = None,
        aggregation: Aggregation | Callable[..., Tensor] = "mean",
        *,
        weighting: Weighting | None = None,
        validate_args: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(1, None, ignore_index, validate_args, **kwargs)
        if empty_target_action is not None:
            check_choice(empty_target_action, "empty_target_action", get_args(EmptyTargetAction))
        if not callable(aggregation):
            check_choice(aggregation, "aggregation", get_args(Aggregation))
        if weighting is not None:
            check_choice(weighting, "weighting", get_args(Weighting))
            if aggregation != "mean" or empty_target_action == "pos":
                raise ValueError(
                    "weighting gives the mean over the queries that have both classes, so it goes "
                    "with no other aggregation, nor with empty_target_action='pos'."
                )
        area_up_to(max_fpr)  # Checks the argument.
        self.empty_target_action, self.aggregation = empty_target_action, aggregation
        self.top_k = None if top_k is None else whole_number(top_k, "top_k", 1)
        self.max_fpr, self.weighting = max_fpr, weighting

    @eager
    def update(  # type: ignore[override]
        self, preds: Tensor, target: Tensor, indexes: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        """Add a batch, on the device and current stream of `preds`, without waiting for a GPU.

        Parameters
        ----------
        preds, target : Tensor
            Real scores and their labels, of shape ``(N, ...)``.
        indexes : Tensor
            The integer id of each row's query, of shape ``(N,)`` or ``(N, ...)``.
        sample_weight : Tensor, optional
            Finite weights of at least 0, of shape ``(N,)`` or ``(N, ...)``.
        """
        self._update(preds, target, sample_weight, indexes)

    def _result(self, evaluation: Evaluation) -> Tensor:
        metric, action = area_up_to(self.max_fpr), self.empty_target_action
        queries = evaluation.queries(metric, self.top_k)
        found, is_empty = queries.found, ~queries.has_positives
        if action == "error" and is_empty.any():
            raise ValueError(
                f"The query with index {queries.ids[is_empty][0]} has no positive target, and "
                "empty_target_action is 'error'."
            )
        if self.weighting is not None:
            weights = group_weights(HOST, found, self.weighting) if is_empty.size else None
            return evaluation.tensor(Averager(HOST, metric, True, "query").mean(found, weights))
        if not is_empty.size or (action is None and not found.defined.any()):
            return evaluation.tensor(Averager(HOST, metric, True, "query").mean(found))
        each = np.where(found.defined, found.values, is_empty * float(action == "pos"))
        if action in (None, "skip"):
            each = each[found.defined if action is None else ~is_empty]
        values = torch.from_numpy(each)
        if not values.numel():
            return evaluation.tensor(0.0)
        if callable(self.aggregation):
            return self.aggregation(evaluation.tensor(values.numpy()), dim=None)
        return evaluation.tensor(float(getattr(torch, self.aggregation)(values)))

    def _undefined_result(self) -> Tensor:
        return self._nan()

"""A metric's value from its history, on one process or across a group of them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch

from gpuauc._backends.records import Rows
from gpuauc._compute.columns import AveragedMetric
from gpuauc._compute.ranks import Group, across_ranks
from gpuauc._dispatch import choose
from gpuauc._inputs.dtypes import BOOL, DTYPES
from gpuauc._inputs.read import read_numbers
from gpuauc._streaming.bins import WIDE_BOUNDS, tied_share
from gpuauc._streaming.exact import stream_dtype
from gpuauc._validation.policy import InputPolicy, InputSummary
from gpuauc._validation.sample import Sample
from gpuauc._warnings import warn
from gpuauc.torch._batch import Task
from gpuauc.torch._group import TorchGroup
from gpuauc.torch._history import History


class Summary(NamedTuple):
    """What the ranks must know of each other before any rows move."""

    options: dict[str, Any]
    found: InputSummary
    n_samples: int
    dtypes: list[str]
    is_weighted: bool


class Evaluation(NamedTuple):
    task: Task
    goal: AveragedMetric
    backend: str | None
    history: History
    is_final: bool
    """Whether this is `compute`, rather than the value of one batch."""

    def alone(self, summarize: Callable[[], Summary]) -> Any:
        return self._value([summarize()], None)

    def together(self, summarize: Callable[[], Summary], process_group: Any) -> Any:
        """A collective. What `summarize` raises on one rank is raised on all."""
        device = self.history.totals.device
        on_gpu = device.type == "cuda"
        # Gloo's threads write to tensors from outside inference mode.
        with torch.inference_mode(False), torch.cuda.device(device) if on_gpu else nullcontext():
            group = TorchGroup(process_group, on_gpu)
            return self._value(group.agree(summarize), group)

    def _value(self, summaries: list[Summary], group: Group | None) -> Any:
        found = InputSummary()
        for rank, summary in enumerate(summaries):
            check_same_options(summary.options, summaries[0].options, f"Rank {rank}", "rank 0")
            found = found.merged(summary.found)
        self.task.check(found)
        if self.is_final and not any(summary.n_samples for summary in summaries):
            raise ValueError("This metric has no rows; call update before compute.")
        weighted = any(summary.is_weighted for summary in summaries)
        if self.history.totals.numel():
            return self._of_bins(weighted, group)
        dtypes = [DTYPES[name] for summary in summaries for name in summary.dtypes]
        dtype = getattr(torch, stream_dtype(dtypes or [BOOL], "preds").name)
        if group is None:
            sample = self._sample(dtype, weighted)
            with sample.scope():
                return self.goal.of_rows(sample.backend, self._rows(sample))
        sample = group.guard(lambda: self._sample(dtype, weighted))
        with sample.scope():
            rows = group.guard(lambda: self._rows(sample))
            return across_ranks(self.goal, sample.backend, rows, group)

    def _sample(self, dtype: torch.dtype, weighted: bool) -> Sample:
        scores, classes, weights = self.history.joined(dtype, weighted)
        columns = read_numbers(classes, "target"), read_numbers(scores, "preds")
        work = self.goal.metric.primitive(weighted) if self.goal.is_pooled else "segments"
        backend = choose(self.backend, scores.numel(), columns[1], work=work)
        rule = InputPolicy(decimals=self.task.rule.decimals)
        weighing = None if weights is None else read_numbers(weights, "sample_weight")
        return Sample(backend, *columns, weighing, rule)

    def _rows(self, sample: Sample) -> Rows:
        rows = sample.rows()
        classified = Rows.classified(sample.backend.asarray(rows.labels), rows.scores, rows.weights)
        return classified._replace(n_segments=1 if self.goal.is_pooled else self.task.n_columns)

    def _of_bins(self, weighted: bool, group: Group | None) -> Any:
        totals = self.history.totals.cpu().numpy().astype(np.float64 if weighted else np.int64)
        if group is not None:
            totals = group.sum(totals)
        tied = tied_share(totals.sum(axis=0) if self.goal.is_pooled else totals).mean()
        if self.is_final and tied > WIDE_BOUNDS:
            warn(
                f"{tied:.1%} of the pairs lie between the same two thresholds, where their order "
                "is unknown. Pass more thresholds, ones that fit the scores, or thresholds=None "
                "for the exact value."
            )
        return self.goal.of_totals(totals)


def check_same_options(
    first: dict[str, Any], second: dict[str, Any], first_name: str, second_name: str
) -> None:
    for name, value in first.items():
        if value != second[name]:
            raise ValueError(
                f"{first_name} has {name}={value!r}, but {second_name} has {name}={second[name]!r}."
            )

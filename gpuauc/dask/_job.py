"""The client's side of a metric: survey the blocks, plan key ranges, and exchange the rows."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from dask.task_spec import TaskRef

from gpuauc._backends.records import Bins
from gpuauc._compute.budget import MIN_ROWS
from gpuauc._compute.engine import run_one
from gpuauc._compute.histograms import KeyHistogram
from gpuauc._compute.plan import Plan, PlannedRange, plan_ranges
from gpuauc._compute.ranges import Ranges
from gpuauc._compute.rows import changed_rows_error
from gpuauc._compute.source import Source
from gpuauc._metrics.metric import Metric, Part, Result
from gpuauc._settings import config
from gpuauc._validation.policy import InputPolicy, require_rows
from gpuauc.dask import _tasks
from gpuauc.dask._blocks import Blocks
from gpuauc.dask._tasks import BlockSurvey, Keys, TaskOptions

# A worker also holds its blocks and their pieces, and starts to spill at 60% of its limit.
_TASK_SHARE = 1 / 4
# With one range a thread, the scheduler's choice of workers would often leave some idle.
_RANGES_PER_THREAD = 2


def compute(
    metric: Metric[Result],
    y_true: Any,
    y_score: Any,
    sample_weight: Any,
    policy: InputPolicy,
    backend: str | None,
) -> Result:
    if backend is not None:
        config.check_backend_name(backend, "backend")
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    blocks = Blocks({"y_true": y_true, "y_score": y_score, **weights})
    return run_one(metric, DaskSource(blocks, policy, backend))


class DaskSource(Source):
    def __init__(self, blocks: Blocks, policy: InputPolicy, backend: str | None) -> None:
        self._blocks, self._policy, self._backend = blocks, policy, backend

    def parts(self, metric: Metric[Any]) -> list[Part]:
        blocks, settings = self._blocks, config.current()
        # Dask already runs a task on each of its threads.
        options = TaskOptions(
            metric, self._policy, self._backend or settings.backend, settings.threads or 1
        )
        options, keys = _survey(options, blocks)
        ranges = Ranges(metric, _plan(options, blocks, keys), keys.dtype)
        return ranges.parts(_count(options, blocks, ranges.needed))


def _survey(options: TaskOptions, blocks: Blocks) -> tuple[TaskOptions, Keys]:
    """The options with the policy by which its labels turn out to be read. Raises for bad input."""

    def read(options: TaskOptions) -> BlockSurvey:
        keys = blocks.graph.add("survey", _tasks.survey, ((options, *row) for row in blocks.rows()))
        return blocks.graph.reduce("reading", keys, BlockSurvey.merged)

    if not (found := read(options)).aligned:
        blocks.align()
        found = read(options)
    if (policy := options.policy.revised(found.summary)) is not None:
        options = options._replace(policy=policy)
        found = read(options)
    if not found.aligned:
        raise changed_rows_error()
    options.policy.check(found.summary)
    require_rows(found.summary.n_pos + found.summary.n_neg, found.n_rows, "y_true", "y_score")
    assert found.keys is not None
    return options, found.keys


def _plan(options: TaskOptions, blocks: Blocks, keys: Keys) -> Plan:
    graph, capacity = blocks.graph, blocks.graph.capacity()
    room = keys.free_bytes // capacity.threads
    if capacity.task_bytes is not None and not keys.on_gpu:
        room = min(room, capacity.task_bytes)
    budget = config.current().memory_limit or room * _TASK_SHARE

    def refine(windows: Sequence[Bins]) -> KeyHistogram:
        parts = graph.add(
            "refine", _tasks.refine, ((options, windows, *row) for row in blocks.rows())
        )
        histogram = graph.reduce("refining", parts, _tasks.merge_histograms)
        if histogram is None:
            raise changed_rows_error()
        return histogram

    max_rows = max(int(budget / keys.row_bytes), MIN_ROWS)
    n_shares = min(_RANGES_PER_THREAD * capacity.tasks, keys.histogram.rows.sum() // MIN_ROWS + 1)
    return plan_ranges(keys.histogram, refine, keys.dtype, max_rows, int(n_shares))


def _count(options: TaskOptions, blocks: Blocks, ranges: list[PlannedRange]) -> list[Part]:
    if not ranges:
        return []
    graph, spans = blocks.graph, [(keys.low, keys.high) for keys in ranges]
    splits = graph.add("split", _tasks.split, ((options, spans, *row) for row in blocks.rows()))
    # A piece is a task of its own, so that only it travels to the worker that counts its range.
    wanted = ((TaskRef(split), i) for i in range(len(ranges)) for split in splits)
    pieces = list(map(TaskRef, graph.add("piece", operator.getitem, wanted)))
    n = len(splits)
    counts = ((options, keys, *pieces[i * n : (i + 1) * n]) for i, keys in enumerate(ranges))
    return graph.run("counting", graph.add("count", _tasks.count, counts))

"""The partition or the sort: a short timing on each device decides, once a process."""

from __future__ import annotations

import logging
from collections.abc import Callable
from time import perf_counter
from typing import NamedTuple, TypeAlias

from gpuauc._backends.contract import WrongResultError
from gpuauc._backends.cupy import passes
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.merging import by_sorting
from gpuauc._backends.cupy.metric import SummedMetric, Sums
from gpuauc._backends.cupy.partition import by_partition
from gpuauc._backends.records import Rows
from gpuauc._backends.routing import taking

logger = logging.getLogger("gpuauc")

Count: TypeAlias = Callable[[Gpu, Rows, SummedMetric], Sums]

_RUNS = 3  # The best counts. The first also pays for memory, and for work already queued.
_FEWER = 4


class Cost(NamedTuple):
    fixed_seconds: float
    seconds_a_row: float

    def seconds(self, n_rows: int) -> float:
        return self.fixed_seconds + self.seconds_a_row * n_rows


def faster_route(gpu: Gpu, rows: Rows, metric: SummedMetric) -> Count:
    """For rows that suit the partition. The second such call on a device times both on some.

    The first takes the partition: a process that makes only one would not repay compiling both.
    """
    if not gpu.limits.timed_rows:
        return by_partition
    device = gpu.cupy.cuda.runtime.getDevice()
    if device not in gpu.route_costs:
        gpu.route_costs[device] = None
        return by_partition
    if gpu.route_costs[device] is None:
        try:
            taking("sort")
            if not _starts_with_both_classes(gpu, rows):
                return by_partition
            gpu.route_costs[device] = _costs(gpu, rows, metric)
        except MemoryError:  # The partition takes less, and the next call may have more.
            return by_partition
        logger.debug(
            "On GPU %d the partition and the sort cost %s.", device, gpu.route_costs[device]
        )
    partition, sort = (cost.seconds(rows.size) for cost in gpu.route_costs[device])
    return by_partition if partition <= sort else by_sorting


def _starts_with_both_classes(gpu: Gpu, rows: Rows) -> bool:
    """One class, as at the start of rows in order of label, is never sorted and would look free."""
    few = min(rows.size, gpu.limits.timed_rows) // _FEWER
    found = passes.split(gpu, _first(rows, few)).row_counts
    return bool(found.n_pos and found.n_neg)


def _costs(gpu: Gpu, rows: Rows, metric: SummedMetric) -> list[Cost]:
    """Two sizes tell the launches' cost from the rows', so the choice suits later sizes too."""
    # Searching for a rare class says nothing of what the sort costs on the next call's labels.
    gpu = gpu.limited(search_keys=0)
    many = min(rows.size, gpu.limits.timed_rows)
    few = many // _FEWER
    costs = []
    answers: dict[int, set[Sums]] = {many: set(), few: set()}
    for count in (by_partition, by_sorting):
        long = _timed(count, gpu, _first(rows, many), metric, answers[many])
        short = _timed(count, gpu, _first(rows, few), metric, answers[few])
        # If noise has hidden the rows' cost, they must not look free.
        seconds_a_row = (long - short) / (many - few) if long > short else long / many
        costs.append(Cost(long - seconds_a_row * many, seconds_a_row))
    if any(len(found) > 1 for found in answers.values()):
        raise WrongResultError("the partition and the sort disagree on the same rows")
    return costs


def _timed(count: Count, gpu: Gpu, rows: Rows, metric: SummedMetric, answers: set[Sums]) -> float:
    """Each count ends by waiting for the device, so the host's clock sees all of it.

    Every run's answer is added to `answers`, since a race may spoil only one of them.
    """
    seconds = []
    for _ in range(_RUNS):
        start = perf_counter()
        answers.add(count(gpu, rows, metric))
        seconds.append(perf_counter() - start)
    return min(seconds)


def _first(rows: Rows, size: int) -> Rows:
    labels, scores = (column._replace(values=column.values[:size]) for column in rows[:2])
    return rows._replace(labels=labels, scores=scores)

"""One sample within a memory budget: a pass to plan, then a pass to gather each key range."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuauc._backends.records import Bins, Counts, Rows, Tally
from gpuauc._memory import format_bytes
from gpuauc._progress import Progress
from gpuauc._sample.sample import Sample
from gpuauc._sharding import combine
from gpuauc._sharding.budget import (
    MIN_ROWS,
    Work,
    key_dtype,
    load_bytes,
    metric_work,
    range_bytes,
    selected_bytes,
)
from gpuauc._sharding.chunks import chunks
from gpuauc._sharding.combine import Correction, KeyRange, Metric
from gpuauc._sharding.histograms import Histogram, count_keys, count_windows, new_counters
from gpuauc._sharding.plan import Plan, plan_ranges
from gpuauc._sharding.rows import join

logger = logging.getLogger("gpuauc")

# Long enough to repay starting threads or a launch, and short enough to notice Ctrl-C.
_CPU_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**23, 2**25
# The rest of the budget is for the gathered range, whose size sets the number of passes.
_CHUNK_SHARE = 1 / 8


class Survey(NamedTuple):
    """What the first pass found."""

    sample: Sample
    """With the rule by which its labels turned out to be read."""
    histogram: Histogram
    tally: Tally


def chunk_rows(sample: Sample, budget: int) -> int:
    return max(_chunk_rows(sample, budget), MIN_ROWS)


def survey(sample: Sample, budget: int) -> Survey:
    """The first pass. It raises for bad input."""
    backend = sample.backend

    def read(sample: Sample) -> Survey:
        counters = new_counters(backend)
        histogram = _summed(sample, budget, lambda rows: count_keys(backend, rows, counters))
        return Survey(sample, histogram, Tally.from_counters(backend.to_host(counters).tolist()))

    return sample.checked(read)


def make_plan(found: Survey, work: Work, budget: int) -> Plan:
    sample, backend = found.sample, found.sample.backend
    dtype, weighted = key_dtype(sample), sample.weights is not None
    row_bytes = range_bytes(backend, work, dtype, weighted)
    room = budget - _chunk_rows(sample, budget) * _chunk_bytes(sample)

    def refine(windows: Sequence[Bins]) -> Histogram:
        return _summed(sample, budget, lambda rows: count_windows(backend, rows, windows))

    return plan_ranges(found.histogram, refine, dtype, max(int(room / row_bytes), MIN_ROWS))


def gather(
    sample: Sample, low: int, high: int, n_rows: int, budget: int, progress: Progress
) -> Rows:
    """One pass for the rows of one range."""
    parts = chunks(sample, chunk_rows(sample, budget), progress)
    return join(sample.backend, (sample.backend.select(rows, low, high) for rows in parts), n_rows)


def metric_by_ranges(sample: Sample, metric: Metric, budget: int) -> float:
    found = survey(sample, budget)
    plan = make_plan(found, metric_work(metric, sample.weights is not None), budget)
    totals = combine.plan_totals(plan)

    def count(rows: Rows, keys: KeyRange) -> Correction:
        return combine.count_range(sample.backend, rows, keys, metric, totals)

    corrections = _corrections(found.sample, combine.open_ranges(plan, metric), budget, count)
    return combine.combine(plan, list(corrections), metric)


def counts_by_ranges(
    sample: Sample, count_pairs: Callable[[Rows], Counts], work: Work, budget: int
) -> Counts:
    """The pairs of an unweighted sample, with those inside a range counted by `count_pairs`."""
    found = survey(sample, budget)
    plan = make_plan(found, work, budget)

    def count(rows: Rows, keys: KeyRange) -> Correction:
        return combine.pair_correction(count_pairs(rows), keys)

    corrections = _corrections(found.sample, combine.open_ranges(plan, "auc"), budget, count)
    return combine.combine_counts(plan, list(corrections))._replace(tally=found.tally)


def _corrections(
    sample: Sample,
    ranges: Sequence[KeyRange],
    budget: int,
    count: Callable[[Rows, KeyRange], Correction],
) -> Iterator[Correction]:
    logger.debug("Within %s, there are %d key ranges to count.", format_bytes(budget), len(ranges))
    with Progress("counting", len(ranges) * sample.size) as progress:
        for keys in ranges:
            yield count(gather(sample, keys.low, keys.high, keys.n_rows, budget, progress), keys)


def _summed(sample: Sample, budget: int, count: Callable[[Rows], Histogram]) -> Histogram:
    # Each chunk's weights are summed apart, which keeps the rounding error of a huge tie small.
    with Progress("reading", sample.size) as progress:
        parts = chunks(sample, chunk_rows(sample, budget), progress)
        total = count(next(parts))
        for rows in parts:
            total.add(count(rows))
    return total.to_host(sample.backend)


def _chunk_rows(sample: Sample, budget: int) -> int:
    most = _GPU_CHUNK_ROWS if sample.backend.on_gpu else _CPU_CHUNK_ROWS
    return min(int(budget * _CHUNK_SHARE / _chunk_bytes(sample)), most)


def _chunk_bytes(sample: Sample) -> float:
    """Two chunks exist at a time, each loaded and selected from. No pass outgrows a tie table."""
    dtype, weighted = key_dtype(sample), sample.weights is not None
    scratch = sample.backend.bytes_per_row("table", dtype, weighted)
    return 2 * (load_bytes(sample) + selected_bytes(dtype, weighted)) + scratch

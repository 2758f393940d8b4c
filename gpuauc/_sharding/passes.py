"""One sample within a memory budget: a pass to plan, then passes that gather key ranges."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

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
    selected_bytes,
    work_bytes,
)
from gpuauc._sharding.chunks import chunks
from gpuauc._sharding.combine import Metric
from gpuauc._sharding.histograms import Histogram, count_keys, count_windows, new_counters
from gpuauc._sharding.plan import KeyRange, plan_ranges
from gpuauc._sharding.rows import RowBuffer, partition

logger = logging.getLogger("gpuauc")

Result = TypeVar("Result")

# Long enough to repay starting threads or a launch, and short enough to notice Ctrl-C.
_CPU_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**23, 2**25
# The rest of the budget is for the gathered ranges, whose size sets the number of passes.
_CHUNK_SHARE = 1 / 12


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


class Shards:
    """A surveyed sample, cut into key ranges on each of which `work` fits in the budget."""

    def __init__(self, sample: Sample, work: Work, budget: int) -> None:
        sample, first, self.tally = survey(sample, budget)
        self._sample, self._budget = sample, budget
        backend, dtype, weighted = sample.backend, key_dtype(sample), sample.weights is not None
        held, scratch = selected_bytes(dtype, weighted), work_bytes(backend, work, dtype, weighted)
        # A pass may mean reading a disk or crossing a bus. Where counting a row takes many times
        # its size, one pass therefore gathers several ranges, which share that scratch space.
        self._ranges_per_pass = max(int(scratch / held), 1)
        room = budget - _chunk_rows(sample, budget) * _chunk_bytes(sample)
        max_rows = int(room / (self._ranges_per_pass * held + scratch))

        def refine(windows: Sequence[Bins]) -> Histogram:
            return _summed(sample, budget, lambda rows: count_windows(backend, rows, windows))

        self.plan = plan_ranges(first, refine, dtype, max(max_rows, MIN_ROWS))

    def map(
        self, function: Callable[[Rows, KeyRange], Result], ranges: Sequence[KeyRange]
    ) -> list[Result]:
        """Call `function` on the rows of each range in turn."""
        step = self._ranges_per_pass
        batches = [ranges[start : start + step] for start in range(0, len(ranges), step)]
        logger.debug(
            "Within %s, %d key ranges take %d passes.",
            *(format_bytes(self._budget), len(ranges), len(batches)),
        )
        # Every pass fills the same buffers, since fresh memory costs a page fault for each page.
        sizes = ([keys.n_rows for keys in ranges[i::step]] for i in range(min(step, len(ranges))))
        buffers = [RowBuffer(self._sample.backend, max(each)) for each in sizes]
        results = []
        with Progress("counting", len(batches) * self._sample.size) as progress:
            for batch in batches:
                self._gather(batch, buffers, progress)
                results += [function(buffers[i].drain(), keys) for i, keys in enumerate(batch)]
        return results

    def _gather(
        self, ranges: Sequence[KeyRange], buffers: Sequence[RowBuffer], progress: Progress
    ) -> None:
        sample, backend = self._sample, self._sample.backend
        spans = [(keys.low, keys.high) for keys in ranges]
        for rows in chunks(sample, chunk_rows(sample, self._budget), progress):
            wanted = backend.select(rows, ranges[-1].low, ranges[0].high)
            pieces = partition(backend, wanted, spans) if len(spans) > 1 else [wanted]
            for i, piece in enumerate(pieces):
                buffers[i].append(piece)


def metric_by_ranges(sample: Sample, metric: Metric, budget: int) -> float:
    shards = Shards(sample, metric_work(metric, sample.weights is not None), budget)
    totals = combine.plan_totals(shards.plan)
    corrections = shards.map(
        lambda rows, keys: combine.count_range(sample.backend, rows, keys, metric, totals),
        combine.open_ranges(shards.plan, metric),
    )
    return combine.combine(shards.plan, corrections, metric)


def counts_by_ranges(
    sample: Sample, count_pairs: Callable[[Rows], Counts], work: Work, budget: int
) -> Counts:
    """The pairs of an unweighted sample, with those inside a range counted by `count_pairs`."""
    shards = Shards(sample, work, budget)
    corrections = shards.map(
        lambda rows, keys: combine.pair_correction(count_pairs(rows), keys),
        combine.open_ranges(shards.plan, "auc"),
    )
    return combine.combine_counts(shards.plan, corrections)._replace(tally=shards.tally)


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

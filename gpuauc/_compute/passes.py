"""One sample within a memory budget: a pass to plan, then passes that gather key ranges."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from gpuauc._backends.records import Bins, RowCounts, Rows
from gpuauc._compute.budget import (
    CHUNK_SHARE,
    MIN_ROWS,
    load_bytes,
    selected_bytes,
    work_bytes,
)
from gpuauc._compute.chunks import chunks
from gpuauc._compute.histograms import (
    KeyHistogram,
    all_keys,
    count_keys,
    count_windows,
    new_counters,
)
from gpuauc._compute.plan import Plan, PlannedRange, plan_ranges
from gpuauc._compute.ranges import Ranges, check_unchanged, summarize
from gpuauc._compute.rows import RowBuffer, changed_rows_error, partition
from gpuauc._metrics.metric import Metric, Part, Result
from gpuauc._process.memory import format_bytes
from gpuauc._process.progress import Progress
from gpuauc._validation.sample import Sample

logger = logging.getLogger("gpuauc")

# Long enough to repay starting threads or a launch, and short enough to notice Ctrl-C.
_CPU_CHUNK_ROWS, _GPU_CHUNK_ROWS = 2**23, 2**25


class Survey(NamedTuple):
    """What the first pass found."""

    sample: Sample
    """Its policy names the positive label, if the pass found that to be other than 1."""
    histogram: KeyHistogram
    row_counts: RowCounts


def chunk_rows(sample: Sample, budget: int) -> int:
    return _divide(sample, budget, _chunk_bytes(sample))[0]


def survey(sample: Sample, budget: int) -> Survey:
    """The first pass. It raises for bad input."""
    backend, counters = sample.backend, new_counters(sample.backend)
    histogram = _summed(sample, budget, lambda rows: count_keys(backend, rows, counters))
    row_counts = RowCounts.from_counters(backend.to_host(counters).tolist())
    revised = sample.check(row_counts)
    return Survey(sample, histogram, row_counts) if revised is None else survey(revised, budget)


class Shards:
    """A surveyed sample, cut into key ranges on each of which the metric fits in the budget."""

    def __init__(self, surveyed: Survey, metric: Metric[Any] | None, budget: int) -> None:
        sample, _, self.row_counts = surveyed
        self._sample, self._budget = sample, budget
        backend, dtype, weighted = sample.backend, sample.key_dtype, sample.weights is not None
        held, scratch = (
            selected_bytes(dtype, weighted),
            work_bytes(metric, backend, dtype, weighted),
        )
        # A pass may mean reading a disk or crossing a bus. Where counting a row takes many times
        # its size, one pass therefore gathers several ranges, which share that scratch space.
        self._ranges_per_pass = max(int(scratch / held), 1)
        _, room = _divide(sample, budget, _chunk_bytes(sample))
        self.plan = _plan(surveyed, budget, room / (self._ranges_per_pass * held + scratch))

    def map(
        self, function: Callable[[Rows, PlannedRange], Result], ranges: Sequence[PlannedRange]
    ) -> list[Result]:
        """Call `function` on the rows of each range in turn."""
        step = self._ranges_per_pass
        batches = [ranges[start : start + step] for start in range(0, len(ranges), step)]
        _log_passes(self._budget, len(ranges), len(batches))
        # Every pass fills the same buffers, since fresh memory costs a page fault for each page.
        sizes = ([keys.n_rows for keys in ranges[i::step]] for i in range(min(step, len(ranges))))
        buffers = [RowBuffer(self._sample.backend, max(each)) for each in sizes]
        results: list[Result] = []
        with Progress("counting", len(batches) * self._sample.size) as progress:
            for batch in batches:
                self._gather(batch, buffers, progress)
                results += [function(buffers[i].drain(), keys) for i, keys in enumerate(batch)]
        return results

    def _gather(
        self, ranges: Sequence[PlannedRange], buffers: Sequence[RowBuffer], progress: Progress
    ) -> None:
        sample, backend = self._sample, self._sample.backend
        spans = [(keys.low, keys.high) for keys in ranges]
        for rows in chunks(sample, chunk_rows(sample, self._budget), progress):
            wanted = backend.select(rows, ranges[-1].low, ranges[0].high)
            pieces = partition(backend, wanted, spans) if len(spans) > 1 else [wanted]
            for i, piece in enumerate(pieces):
                buffers[i].append(piece)


def by_ranges(metric: Metric[Any], surveyed: Survey, budget: int) -> list[Part]:
    sample = surveyed.sample
    if sample.weights is None and (parts := _count_pieces(metric, surveyed, budget)):
        return parts
    shards = Shards(surveyed, metric, budget)
    ranges = Ranges(metric, shards.plan, sample.key_dtype)
    return ranges.parts(shards.map(partial(summarize, metric, sample.backend), ranges.needed))


def _count_pieces(metric: Metric[Any], surveyed: Survey, budget: int) -> list[Part] | None:
    """Where the backend counts rows as they come, none are gathered, so a pass takes far more."""
    sample, first, _ = surveyed
    backend, dtype = sample.backend, sample.key_dtype
    count = metric.piece_counter(backend, dtype)
    # A piece is selected from a chunk, by way of a copy, while the piece before it still exists.
    step, room = _divide(sample, budget, 2 * load_bytes(sample) + 3 * selected_bytes(dtype, False))
    if count is None:
        return None
    max_rows = room / work_bytes(metric, backend, dtype, weighted=False)
    if first.rows.sum(axis=1).max() > max_rows:  # Ranges must be whole bins.
        return None
    ranges = Ranges(metric, _plan(surveyed, budget, max_rows), dtype)
    shift, n_passes, parts = all_keys(dtype).shift, len(ranges.needed), []
    _log_passes(budget, n_passes, n_passes)
    with Progress("counting", n_passes * sample.size) as progress:
        for keys in ranges.needed:
            sizes = first.rows[keys.low >> shift : (keys.high >> shift) + 1]
            each = chunks(sample, step, progress)
            pieces = (backend.select(rows, keys.low, keys.high) for rows in each)
            counts = count(pieces, Bins(keys.low, shift, len(sizes)), sizes)
            if counts is None:
                raise changed_rows_error()
            parts.append(Part(counts.row_counts.n_pos, counts.row_counts.n_neg, counts[:2]))
            check_unchanged(*parts[-1][:2], keys)
    return ranges.parts(parts)


def _plan(surveyed: Survey, budget: int, max_rows: float) -> Plan:
    sample = surveyed.sample

    def refine(windows: Sequence[Bins]) -> KeyHistogram:
        return _summed(sample, budget, lambda rows: count_windows(sample.backend, rows, windows))

    return plan_ranges(surveyed.histogram, refine, sample.key_dtype, max(int(max_rows), MIN_ROWS))


def _log_passes(budget: int, n_ranges: int, n_passes: int) -> None:
    message = "Within %s, %d key ranges take %d passes."
    logger.debug(message, format_bytes(budget), n_ranges, n_passes)


def _summed(sample: Sample, budget: int, count: Callable[[Rows], KeyHistogram]) -> KeyHistogram:
    # Each chunk's weights are summed apart, which keeps the rounding error of a huge tie small.
    with Progress("reading", sample.size) as progress:
        parts = chunks(sample, chunk_rows(sample, budget), progress)
        total = count(next(parts))
        for rows in parts:
            total.add(count(rows))
    return total.to_host(sample.backend)


def _divide(sample: Sample, budget: int, row_bytes: float) -> tuple[int, float]:
    """The rows of a chunk, each of which takes `row_bytes`; and the bytes left for the ranges."""
    most = _GPU_CHUNK_ROWS if sample.backend.on_gpu else _CPU_CHUNK_ROWS
    n_rows = min(int(budget * CHUNK_SHARE / row_bytes), most)
    return max(n_rows, MIN_ROWS), budget - n_rows * row_bytes


def _chunk_bytes(sample: Sample) -> float:
    """Two chunks, each loaded and selected from; and scratch, of which a table takes the most."""
    dtype, weighted = sample.key_dtype, sample.weights is not None
    scratch = sample.backend.bytes_per_row("table", dtype, weighted)
    return 2 * (load_bytes(sample) + selected_bytes(dtype, weighted)) + scratch

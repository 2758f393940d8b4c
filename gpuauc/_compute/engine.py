"""`run`: any metrics of any source of ranges. And the usual source, which is one sample."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from gpuauc._compute.budget import fits, is_small, memory_limit, sample_bytes, with_retries
from gpuauc._compute.passes import Survey, by_ranges, survey
from gpuauc._compute.source import Source, TableSource, totals_of
from gpuauc._compute.tables import compute_table
from gpuauc._metrics.metric import Metric, Part, Result
from gpuauc._metrics.together import Together
from gpuauc._settings import config
from gpuauc._validation.policy import require_weight
from gpuauc._validation.sample import Sample

DEFAULT_MAX_PAIRS = 10**12
# A CPU sorts this many rows in some ten seconds, during which Ctrl-C goes unnoticed. Beside that
# sort, the passes that split a longer job into a few steps cost little.
LONG_SORT_ROWS = 2**27
_MAX_SORT_STEPS = 16


def run(metrics: Sequence[Metric[Any]], source: Source) -> list[Any]:
    """Each metric's result, from one ordering of the rows. Call it within the backend's scope."""
    if len(metrics) == 1:  # Alone, it may have a short cut that builds no table.
        return [run_one(metrics[0], source)]
    return run_one(Together(metrics), source)


def run_one(metric: Metric[Result], source: Source) -> Result:
    parts = source.parts(metric)
    if not (parts[0].pos or parts[0].neg):
        require_weight(sum(totals_of(parts)))
    return metric.combine(parts)


def compute(metric: Metric[Result], sample: Sample) -> Result:
    return run_one(metric, SampleSource(sample))


class SampleSource(Source):
    """One range if that keeps to the memory limit, or else passes. It raises for bad input."""

    __slots__ = ("_sample", "_survey")

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self._survey: Survey | None = None

    def parts(self, metric: Metric[Any]) -> list[Part]:
        sample = self._sample
        backend, weighted = sample.backend, sample.weights is not None
        has_short_cut = metric.short_cut_bytes(backend, sample.key_dtype, weighted) is not None
        budget = None if is_small(sample) else _budget(metric, sample, has_short_cut)
        if budget is None:
            try:
                if has_short_cut:
                    of_rows = partial(metric.part_of_rows, backend)
                    return [sample.run(of_rows, backend.short_cuts.takes_float32_weights)]
                return [metric.part_of(backend, sample.run(backend.tie_table))]
            except MemoryError:
                pass  # The traceback holds the failed attempt's arrays until this block ends.

        def within(budget: int) -> list[Part]:
            return by_ranges(metric, self.survey(budget), budget)

        return with_retries(backend, within, budget or sample_bytes(sample, metric), budget is None)

    def whole(self, result_bytes: int = 0) -> TableSource:
        return TableSource(self._sample.backend, compute_table(self._sample, result_bytes))

    def survey(self, budget: int) -> Survey:
        """The first pass, which is made once."""
        self._survey = self._survey or survey(self._sample, budget)
        return self._survey


def _budget(metric: Metric[Result], sample: Sample, has_short_cut: bool) -> int | None:
    """The bytes within which to work by key range, or None to take the rows at once."""
    backend, need = sample.backend, sample_bytes(sample, metric)
    if not has_short_cut and sample.size > LONG_SORT_ROWS and not backend.on_gpu:
        step = need * max(LONG_SORT_ROWS / sample.size, 1 / _MAX_SORT_STEPS)
        return max(min(int(step), memory_limit(backend)), 1)
    return None if fits(backend, need) else max(memory_limit(backend), 1)


def check_pairs(sample: Sample) -> None:
    """Refuse more pairs than the ``max_pairs`` setting."""
    limit = config.current().max_pairs or DEFAULT_MAX_PAIRS
    if sample.size**2 // 4 <= limit:
        return
    row_counts = survey(sample, memory_limit(sample.backend)).row_counts
    if (n_pairs := row_counts.n_pos * row_counts.n_neg) > limit:
        raise ValueError(
            f"method='pairwise' would compare {n_pairs:,} pairs, and max_pairs is {limit:,}. "
            "method='rank' gives the same counts at once; or call set_config(max_pairs=...)."
        )

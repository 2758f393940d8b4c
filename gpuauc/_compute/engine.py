"""A metric of one sample: at once if that fits in memory, and otherwise by key range."""

from __future__ import annotations

from functools import partial

from gpuauc import _config
from gpuauc._compute.budget import fits, is_small, memory_limit, sample_bytes, with_retries
from gpuauc._compute.passes import by_ranges, survey
from gpuauc._metrics.metric import Metric, Result
from gpuauc._validation.sample import Sample

DEFAULT_MAX_PAIRS = 10**12
# A CPU sorts this many rows in some ten seconds, during which Ctrl-C goes unnoticed. Beside that
# sort, the passes that split a longer job into a few steps cost little.
LONG_SORT_ROWS = 2**27
_MAX_SORT_STEPS = 16


def compute(metric: Metric[Result], sample: Sample) -> Result:
    """Call it within the sample's scope. It raises for bad input, and keeps to the memory limit."""
    backend = sample.backend
    fused = metric.fused_bytes(backend, sample.key_dtype, sample.weights is not None) is not None
    budget = None if is_small(sample) else _budget(metric, sample, fused)
    if budget is None:
        try:
            if fused:
                part = sample.run(
                    partial(metric.fuse, backend), backend.short_cuts.takes_float32_weights
                )
                return metric.combine([part])
            return metric.of_table(backend, sample.run(backend.tie_table))
        except MemoryError:
            pass  # The traceback holds the failed attempt's arrays until this block ends.
    by_budget = partial(by_ranges, metric, sample)
    return with_retries(backend, by_budget, budget or sample_bytes(sample, metric), budget is None)


def _budget(metric: Metric[Result], sample: Sample, fused: bool) -> int | None:
    """The bytes within which to work by key range, or None to take the rows at once."""
    backend, need = sample.backend, sample_bytes(sample, metric)
    if not fused and sample.size > LONG_SORT_ROWS and not backend.on_gpu:
        step = need * max(LONG_SORT_ROWS / sample.size, 1 / _MAX_SORT_STEPS)
        return max(min(int(step), memory_limit(backend)), 1)
    return None if fits(backend, need) else max(memory_limit(backend), 1)


def check_pairs(sample: Sample) -> None:
    """Refuse more pairs than the ``max_pairs`` setting."""
    limit = _config.current().max_pairs or DEFAULT_MAX_PAIRS
    if sample.size**2 // 4 <= limit:
        return
    row_counts = survey(sample, memory_limit(sample.backend)).row_counts
    if (n_pairs := row_counts.n_pos * row_counts.n_neg) > limit:
        raise ValueError(
            f"method='pairwise' would compare {n_pairs:,} pairs, and max_pairs is {limit:,}. "
            "method='rank' gives the same counts at once; or call set_config(max_pairs=...)."
        )

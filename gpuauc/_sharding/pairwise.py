"""Comparing every pair: the limit on how many, and steps that Ctrl-C can come between."""

from __future__ import annotations

from gpuauc import _config
from gpuauc._backends.contract import Backend
from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED, Counts, RowCounts, Rows
from gpuauc._progress import Progress
from gpuauc._sample.sample import Sample
from gpuauc._sharding.budget import memory_limit
from gpuauc._sharding.histograms import new_counters
from gpuauc._sharding.passes import survey

DEFAULT_MAX_PAIRS = 10**12
# About a second's work. A step also reads every row, so it takes at least some of the rarer class.
CPU_STEP_PAIRS, GPU_STEP_PAIRS = 2**31, 2**39
_MIN_STEP_ROWS = 64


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


def count_in_steps(backend: Backend, rows: Rows) -> Counts:
    """`Backend.pairwise_count`, with a few rows of the rarer class at a time."""
    step_pairs = GPU_STEP_PAIRS if backend.on_gpu else CPU_STEP_PAIRS
    if rows.size**2 // 4 <= step_pairs:
        return backend.pairwise_count(rows)
    xp, counters = backend.xp, new_counters(backend)
    classes = backend.classify(rows, counters)
    row_counts = RowCounts.from_counters(backend.to_host(counters).tolist())
    is_rare = classes == (POSITIVE if row_counts.n_pos <= row_counts.n_neg else NEGATIVE)
    step = max(step_pairs // max(row_counts.n_pos, row_counts.n_neg, 1), _MIN_STEP_ROWS)
    starts = backend.to_host(xp.nonzero(is_rare)[0][::step]).tolist()
    masked = xp.where(is_rare, xp.asarray(SKIPPED, dtype=xp.uint8, device=backend.device), classes)
    wins = ties = 0
    with Progress("comparing", len(starts)) as progress:
        for start, stop in zip(starts, [*starts[1:], rows.size], strict=False):
            before = xp.asarray(masked[start:stop], copy=True)
            masked[start:stop] = classes[start:stop]
            counts = backend.pairwise_count(Rows.classified(masked, rows.scores))
            masked[start:stop] = before
            wins, ties = wins + counts.wins, ties + counts.ties
            progress.advance()
    return Counts(wins, ties, row_counts)

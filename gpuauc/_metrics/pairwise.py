"""Comparing every pair of rows, in steps that Ctrl-C can come between."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import (
    N_COUNTERS,
    NEGATIVE,
    POSITIVE,
    SKIPPED,
    Counts,
    RowCounts,
    Rows,
)
from gpuauc._process.progress import Progress

# About a second's work. A step also reads every row, so it takes at least some of the rarer class.
CPU_STEP_PAIRS, GPU_STEP_PAIRS = 2**31, 2**39
_MIN_STEP_ROWS = 64


def count_in_steps(backend: Backend, rows: Rows) -> Counts:
    """`Backend.pairwise_count`, with a few rows of the rarer class at a time."""
    step_pairs = GPU_STEP_PAIRS if backend.on_gpu else CPU_STEP_PAIRS
    if rows.size**2 // 4 <= step_pairs:
        return backend.pairwise_count(rows)
    xp = backend.xp
    counters = xp.zeros(N_COUNTERS, dtype=xp.int64, device=backend.device)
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

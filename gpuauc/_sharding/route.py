"""Whether a sample is taken at once or by key range, and what follows a failed allocation."""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import TypeVar

from gpuauc import _config
from gpuauc._memory import format_bytes
from gpuauc._sample.sample import Sample
from gpuauc._sharding.budget import MIN_ROWS, TooLargeError, Work, fits, memory_limit, sample_bytes

logger = logging.getLogger("gpuauc")

Result = TypeVar("Result")

_SMALL_ROWS = 2**16
_SMALLEST_BUDGET = 2**12
# A CPU sorts this many rows in some ten seconds, during which Ctrl-C goes unnoticed. Beside that
# sort, the passes that split a longer job into a few steps cost little.
LONG_SORT_ROWS = 2**27
_MAX_SORT_STEPS = 16


def is_small(sample: Sample) -> bool:
    """Whether weighing the sample's memory would be a large part of the call, and pointless."""
    size = sample.size
    return size <= MIN_ROWS or (size <= _SMALL_ROWS and _config.current().memory_limit is None)


def within_memory(
    sample: Sample, work: Work, at_once: Callable[[], Result], by_ranges: Callable[[int], Result]
) -> Result:
    """Call `at_once` if `work` on the whole sample fits, or else `by_ranges` with a budget."""
    if is_small(sample):
        return with_retries(sample, work, at_once, by_ranges)
    need = sample_bytes(sample, work)
    if work == "table" and sample.size > LONG_SORT_ROWS and not sample.backend.on_gpu:
        step = need * max(LONG_SORT_ROWS / sample.size, 1 / _MAX_SORT_STEPS)
        return _halving(sample, min(int(step), memory_limit(sample.backend)), by_ranges)
    return with_retries(sample, work, at_once if fits(sample.backend, need) else None, by_ranges)


def with_retries(
    sample: Sample,
    work: Work,
    at_once: Callable[[], Result] | None,
    by_ranges: Callable[[int], Result],
) -> Result:
    """Try `at_once` if there is one, and then `by_ranges` with ever smaller budgets in bytes."""
    if at_once is None:
        return _halving(sample, memory_limit(sample.backend), by_ranges)
    try:
        return at_once()
    except TooLargeError:
        raise
    except MemoryError:
        pass  # The traceback holds the failed attempt's arrays until this block ends.
    return _halving(sample, _smaller(sample, int(sample_bytes(sample, work))), by_ranges)


def _halving(sample: Sample, budget: int, by_ranges: Callable[[int], Result]) -> Result:
    while True:
        try:
            return by_ranges(budget)
        except MemoryError as error:
            if isinstance(error, TooLargeError) or budget <= _SMALLEST_BUDGET:
                raise
        budget = _smaller(sample, budget)


def _smaller(sample: Sample, budget: int) -> int:
    budget = min(budget // 2, memory_limit(sample.backend))
    logger.info("An allocation failed; trying again within %s.", format_bytes(budget))
    return budget

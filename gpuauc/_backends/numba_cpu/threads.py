"""Running kernels on ordinary Python threads, in steps short enough for Ctrl-C to be heard.

Numba's own threading layers abort after a fork or under concurrent callers, so none is used.
"""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import Any, TypeVar

import numpy as np

from gpuauc._inputs.dtypes import HostArray
from gpuauc._settings.config import thread_count

Task = TypeVar("Task")

# Waking a thread costs about as much as one pass over this many rows.
ROWS_PER_THREAD = 2**16
# One kernel call takes at most about this many rows, which is some milliseconds of work.
ROWS_PER_STEP = 2**22
# Buckets differ in cost, so each thread gets several tasks, and takes them as it becomes free.
_TASKS_PER_THREAD = 16
# Threads' outputs lie a page apart: a core prefetches to the end of a page, which would keep taking
# cache lines away from another core that writes there.
_GAP_BYTES = 4096

_pool: ThreadPoolExecutor


def _new_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(1024, "gpuauc")  # It starts a thread only when none is idle.


_new_pool()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=_new_pool)


def threads_for(n_rows: int, n_cells: int = 0) -> int:
    """How many threads are worth using on these rows, if each needs its own table of `n_cells`."""
    most = n_rows // max(ROWS_PER_THREAD, n_cells)
    return min(most, thread_count()) if most > 1 else 1


def zeros_apart(n_parts: int, n_items: int, dtype: np.dtype[Any]) -> HostArray:
    """A row for each part to write to: `n_items`, then a gap that keeps it from the next row."""
    return np.zeros((n_parts, n_items + (n_parts > 1) * _GAP_BYTES // dtype.itemsize), dtype)


def over_rows(work: Callable[[int, int, int], object], n_rows: int, n_parts: int) -> None:
    """Call ``work(part, start, stop)`` on all rows. Each equal part is gone through in order."""

    def steps(part: int) -> Iterator[object]:
        start, stop = n_rows * part // n_parts, n_rows * (part + 1) // n_parts
        for first in range(start, stop, ROWS_PER_STEP):
            yield work(part, first, min(first + ROWS_PER_STEP, stop))

    _drain([steps(part) for part in range(n_parts)])


def share_rows(work: Callable[[int, int, int], object], n_rows: int, n_parts: int) -> None:
    """`over_rows`, where any part may get any rows, so a slower core is given fewer.

    Steps shrink toward the end, so that the parts end together.
    """
    cuts = [0]
    while left := n_rows - cuts[-1]:
        step = left if n_parts == 1 else max(left // (2 * n_parts), ROWS_PER_THREAD // 4)
        cuts.append(cuts[-1] + min(step, left, ROWS_PER_STEP))
    shared = iter(list(pairwise(cuts)))
    _drain([starmap(functools.partial(work, part), shared) for part in range(n_parts)])


def over_tasks(work: Callable[[Task], object], tasks: Sequence[Task], n_threads: int) -> None:
    """Call `work` on each task, in any order."""
    shared = iter(tasks)
    _drain([map(work, shared) for _ in range(min(n_threads, len(tasks)))])


def over_ranges(work: Callable[[int, int], object], offsets: HostArray) -> None:
    """Call ``work(first, last)`` on runs of the ranges ``offsets[i]:offsets[i + 1]``, from 0."""
    n_rows, n_ranges = int(offsets[-1]), offsets.size - 1
    n_threads = threads_for(n_rows)
    if n_threads == 1 and n_rows <= ROWS_PER_STEP:
        work(0, n_ranges)
        return
    step = min(max(n_rows // (n_threads * _TASKS_PER_THREAD), ROWS_PER_THREAD // 2), ROWS_PER_STEP)
    over_tasks(lambda run: work(*run), cut_ranges(offsets, step), n_threads)


def cut_ranges(offsets: HostArray, step: int) -> list[tuple[int, int]]:
    """Runs ``(first, last)`` of the ranges ``offsets[i]:offsets[i + 1]``, of about `step` rows."""
    cuts = offsets.searchsorted(np.arange(0, offsets[-1], step)).tolist()
    return list(pairwise(sorted({*cuts, offsets.size - 1})))


def _drain(jobs: Sequence[Iterable[object]]) -> None:
    """Exhaust each job on a thread. After an error, the others stop at their next step."""
    failed = False

    def drain(job: Iterable[object]) -> None:
        nonlocal failed
        try:
            for _ in job:
                if failed:
                    return
        except BaseException:
            failed = True
            raise

    futures: list[Future[None]] = []
    try:
        with contextlib.suppress(RuntimeError):  # At exit the pool refuses work.
            for job in jobs[1:]:
                futures.append(_pool.submit(drain, job))
        for job in (*jobs[:1], *jobs[1 + len(futures) :]):
            drain(job)
        for future in futures:
            future.result()
    except BaseException:
        failed = True
        for future in futures:
            future.exception()  # Waits, so that nothing is still written to afterwards.
        raise

"""Comparing every positive with every negative."""

from __future__ import annotations

import threading

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import Word, at, smaller
from gpuauc._backends.numba_cpu.partition import partition
from gpuauc._backends.numba_cpu.source import whole_range
from gpuauc._backends.numba_cpu.threads import over_tasks, threads_for
from gpuauc._backends.records import Counts, Rows
from gpuauc._inputs.dtypes import HostArray

_TILE = 2048  # The negatives that stay in the first-level cache while the positives go by.
_TASK_SIDE = 2**14  # A task of this many rows squared takes some tens of milliseconds.


def pairwise_count(rows: Rows) -> Counts:
    buckets = partition(rows, grid=whole_range(rows.scores.dtype))
    assert buckets.keys is not None
    n_pos, n_neg = buckets.row_counts[:2]
    neg, pos = buckets.keys[:n_neg], buckets.keys[n_neg : n_neg + n_pos]
    across, down = -(-n_neg // _TASK_SIDE), -(-n_pos // _TASK_SIDE)
    wins = ties = 0
    lock = threading.Lock()

    def work(task: int) -> None:
        nonlocal wins, ties
        i, j = (_TASK_SIDE * index for index in divmod(task, across))
        won, tied = _compare(pos[i : i + _TASK_SIDE], neg[j : j + _TASK_SIDE])
        with lock:
            wins, ties = wins + won, ties + tied

    over_tasks(work, range(down * across), threads_for(n_pos * n_neg))
    return Counts(wins, ties, buckets.row_counts)


@kernel
def _compare(pos: HostArray, neg: HostArray) -> tuple[int, int]:
    wins: Word = 0
    ties: Word = 0
    for start in range(0, neg.size, _TILE):
        tile, n = at(neg, start), smaller(neg.size - start, _TILE)
        for i in range(pos.size):
            key = at(pos, i)[0]
            won = tied = np.uint32(0)  # More 32-bit sums fit in a vector.
            for j in range(n):
                won, tied = np.uint32(won + (key > tile[j])), np.uint32(tied + (key == tile[j]))
            wins, ties = wins + won, ties + tied
    return wins, ties

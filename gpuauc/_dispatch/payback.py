"""When a faster backend has become worth the cost of getting it.

Nobody knows how many calls a process will make. So "auto" adds up the time that the faster backend
would have saved so far, this call included, and moves once that passes the cost. Whatever comes
next, it has then lost at most about that cost.
"""

from __future__ import annotations

import functools
import math
import os
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gpuauc._backends import short_cuts
from gpuauc._backends.short_cuts import Costs
from gpuauc._settings.config import thread_count

# Below this, a call is no faster with compiled kernels. Any batch of a stream is.
_COMPILED_ROWS = 10_000
# An unweighted AUC of 32 or 64 bits is a single kernel call, which is ahead sooner.
_COMPILED_RANK_ROWS = 2_049

# In seconds, and roughly what ``python -m bench cold_start`` measures.
LOADING_NUMBA = 0.5
COMPILING = 4.0
# Importing CuPy takes 0.43. A context and NVRTC's first kernels are not yet measured on a GPU.
STARTING_A_GPU = 2.0
# For less than this a call, a GPU that other work may need is left alone.
LEAST_GPU_SAVING = 0.05


# The jobs that every backend has a primitive for, and those that a short cut does.
_COSTS = {
    **{name: costs for name, costs in short_cuts.COSTS.items() if costs},
    "rank": Costs(25, 4.6, 0.6, 32),
    "table": Costs(40, 10, 1.5, 128),
    "placements": Costs(150, 15, 1.5, 192),
    "segments": Costs(150, 25, 0.6, 128),
    "gaps": Costs(8, 3, 0.6, 32),
    # A row is a pair of embeddings. Its product takes 3 on any CPU backend, and nothing is copied.
    "pairs": Costs(5, 4, 0.05, 0),
    "batch": Costs(15, 3, 0.6, 32),
}


class Job(NamedTuple):
    work: str
    """The primitive that takes most of its time, or "batch" for an update of a stream."""
    width: int
    """Of the scores. Each work has kernels of its own for each width."""
    n_rows: int

    @property
    def _costs(self) -> Costs:
        return _COSTS.get(self.work, _COSTS["table"])

    @property
    def is_small(self) -> bool:
        if self.work == "rank" and self.width >= 32:
            return self.n_rows < _COMPILED_RANK_ROWS
        return self.n_rows < _COMPILED_ROWS and self.work != "batch"

    @property
    def saved_by_compiling(self) -> float:
        costs = self._costs
        return self.n_rows * (costs.numpy - costs.numba / thread_count()) / 1e9

    @property
    def saved_by_a_gpu(self) -> float:
        costs = self._costs
        return self.n_rows * (costs.numba / thread_count() - costs.gpu) / 1e9

    @property
    def gpu_bytes(self) -> int:
        return self.n_rows * self._costs.gpu_bytes


class Account:
    """The seconds that one kind of backend would have saved in this process."""

    def __init__(self) -> None:
        self._by_kernels: defaultdict[tuple[str, int], float] = defaultdict(float)
        self.total = 0.0

    def add(self, job: Job, seconds: float) -> None:
        self._by_kernels[job.work, job.width] += seconds
        self.total += seconds

    def mark_paid(self, job: Job) -> None:
        """The backend has taken this job anyway, so its cost is paid."""
        self.add(job, math.inf)

    def on_jobs_like(self, job: Job) -> float:
        return self._by_kernels[job.work, job.width]


compiled, gpu = Account(), Account()


@functools.cache
def may_have_a_cache() -> bool:
    """False where Numba would surely find no kernel on disk, so it is not imported just to look."""
    if folder := os.environ.get("NUMBA_CACHE_DIR"):
        return any(Path(folder).glob("numba_cpu_*/*.nbi"))
    package = Path(__file__).parents[1] / "_backends" / "numba_cpu"
    return not os.access(package, os.W_OK) or any(package.glob("__pycache__/*.nbi"))

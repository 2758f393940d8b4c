"""The host's side of kernels/metric.cuh: which metric is summed, and what comes back."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.records import (
    N_COUNTERS,
    PRECISION_BITS,
    Counts,
    PlacementSums,
    PrecisionSum,
    RowCounts,
)
from gpuauc._inputs.dtypes import HostArray

_SUMS, _LIMBS = 3, 3
_N_WORDS = _SUMS * _LIMBS + N_COUNTERS


class SummedMetric(NamedTuple):
    kind: Literal["PAIRS", "PRECISIONS", "PLACEMENTS"]
    """``Kind``. Each has kernels of its own, so a call compiles no other metric's code."""
    neg_above: float = 0
    pos_above: float = 0

    def above(self) -> HostArray:
        """``Above``."""
        return np.array([self.neg_above, self.pos_above], np.float64).view("V16")


PAIRS, PLACEMENTS = SummedMetric("PAIRS"), SummedMetric("PLACEMENTS")


class Sums(NamedTuple):
    """The sums of ``MetricSums``, over all threads."""

    row_counts: RowCounts
    first: int = 0
    second: int = 0
    third: int = 0

    def as_counts(self) -> Counts:
        return Counts(self.first, self.second - self.first, self.row_counts)

    def as_precision_sum(self) -> PrecisionSum:
        return PrecisionSum((self.first << PRECISION_BITS // 2) + self.second, self.row_counts)

    def as_placement_sums(self) -> PlacementSums:
        return PlacementSums(self.first, self.second, self.third, self.row_counts)


class DeviceSums:
    """The sums' limbs, the rows' counters and any `extra` words, so that one copy brings all."""

    def __init__(self, gpu: Gpu, extra: int = 0, *, cleared: bool = True) -> None:
        self._words = (gpu.zeros if cleared else gpu.empty)(_N_WORDS + extra, np.int64)
        self.out = self._words[: _SUMS * _LIMBS]
        self.counters, self.extra = self._words[_SUMS * _LIMBS : _N_WORDS], self._words[_N_WORDS:]

    def read(self) -> Sums:
        """This waits for the device."""
        return self.read_with_extra()[0]

    def read_with_extra(self) -> tuple[Sums, HostArray]:
        found = self._words.get().view(np.uint64)
        words = found.tolist()
        sums = (
            sum(limb << 32 * i for i, limb in enumerate(words[start : start + _LIMBS]))
            for start in range(0, _SUMS * _LIMBS, _LIMBS)
        )
        row_counts = RowCounts.from_counters(words[_SUMS * _LIMBS : _N_WORDS])
        return Sums(row_counts, *sums), found[_N_WORDS:]

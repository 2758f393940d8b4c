"""The host's side of kernels/metric.cuh: which metric is summed, and what comes back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuauc._backends.cupy.arguments import struct
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.records import N_COUNTERS, PRECISION_BITS, Counts, PrecisionSum, RowCounts
from gpuauc._inputs.dtypes import HostArray

_LIMBS = 3


class Metric(NamedTuple):
    """``MetricChoice``."""

    is_precision: bool
    neg_above: int = 0
    pos_above: int = 0

    def struct(self) -> HostArray:
        return struct(*self)


PAIRS = Metric(is_precision=False)


class Sums(NamedTuple):
    """The two sums of ``MetricSums``, over all threads."""

    first: int
    second: int
    row_counts: RowCounts

    def as_counts(self) -> Counts:
        return Counts(self.first, self.second - self.first, self.row_counts)

    def as_precision_sum(self) -> PrecisionSum:
        return PrecisionSum((self.first << PRECISION_BITS // 2) + self.second, self.row_counts)


class DeviceSums:
    """The sums' limbs and the rows' counters in one array, so that one copy brings both."""

    def __init__(self, gpu: Gpu) -> None:
        self._words = gpu.zeros(2 * _LIMBS + N_COUNTERS, np.int64)
        self.out, self.counters = self._words[: 2 * _LIMBS], self._words[2 * _LIMBS :]

    def read(self) -> Sums:
        """This waits for the device."""
        words = self._words.get().view(np.uint64).tolist()
        first, second = (
            sum(limb << 32 * i for i, limb in enumerate(words[start : start + _LIMBS]))
            for start in (0, _LIMBS)
        )
        return Sums(first, second, RowCounts.from_counters(words[2 * _LIMBS :]))

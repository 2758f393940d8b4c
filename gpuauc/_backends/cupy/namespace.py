"""The array API namespace that the layers above get."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.scans import running_sums
from gpuauc._inputs.dtypes import Array


class CupyNamespace:
    """array-api-compat's wrapper of CuPy, with two functions replaced that it serves badly."""

    def __init__(self, gpu: Gpu, wrapper: Any) -> None:
        self._gpu, self._wrapper = gpu, wrapper

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._wrapper, name)
        setattr(self, name, found)
        return found

    def cumulative_sum(
        self,
        x: Array,
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        include_initial: bool = False,
    ) -> Array:
        """Flat sums of 64 bits take our own scan.

        CuPy's float sums vary from run to run and can fall by a last bit, which would make a
        weighted ROC curve turn back. With the axis that the wrapper passes, it fails past 2**32.
        """
        wanted = x.dtype if dtype is None else dtype
        if x.ndim != 1 or wanted not in (np.int64, np.float64):
            options = {"axis": axis, "dtype": dtype, "include_initial": include_initial}
            return self._wrapper.cumulative_sum(x, **options)
        sums = running_sums(self._gpu, self._gpu.cupy.ascontiguousarray(x, wanted))
        return self._wrapper.concat([self._gpu.zeros(1, wanted), sums]) if include_initial else sums

    def clip(self, x: Array, /, min: Any = None, max: Any = None) -> Array:
        """The wrapper's indexes by masks, and so waits for the device four times."""
        clipped = x if min is None else self._wrapper.maximum(x, min)
        clipped = clipped if max is None else self._wrapper.minimum(clipped, max)
        return clipped.astype(x.dtype, copy=clipped is x)

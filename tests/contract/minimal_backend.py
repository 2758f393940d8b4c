"""A backend with only the abstract methods, on array-api-strict, which tests the defaults."""

import functools

import array_api_strict
import numpy as np

from gpuauc._backends.defaults.backend import DefaultBackend
from gpuauc._backends.defaults.counts import precision_sum
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from tests.strict_backend import DEVICE, StrictBackend, place


class _Namespace:
    """float16 is not in the array API, so it stays in NumPy until it is converted."""

    def __getattr__(self, name):
        return getattr(array_api_strict, name)

    def astype(self, x, dtype, copy=True):
        x = place(x.astype(np.float32)) if isinstance(x, np.ndarray) else x
        return array_api_strict.astype(x, dtype, copy=copy)


class MinimalBackend(DefaultBackend):
    name = "minimal"
    xp = _Namespace()
    device = DEVICE

    load = StrictBackend.load
    asarray = StrictBackend.asarray
    to_host = StrictBackend.to_host
    devices = StrictBackend.devices
    free_memory = StrictBackend.free_memory
    scatter_add = StrictBackend.scatter_add

    def __init__(self):
        self.short_cuts = ShortCuts(ShortCut(functools.partial(precision_sum, self)))

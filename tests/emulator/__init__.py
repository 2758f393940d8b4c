"""Runs our own kernels from source, with every load and store checked. See CONTRIBUTING.md.

All else, from arrays to streams, is the real CuPy's, on the mock device.

::

    labels, scores = emulator.place(labels), emulator.place(scores)
    with emulator.watch() as usage, emulator.memory_cap(2**20):
        gpuauc.roc_auc_score(labels, scores)
    assert usage.syncs <= 2
"""

import functools

import array_api_compat.cupy as xp

from gpuauc._backends.cupy.backend import CupyBackend
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.tuning import Limits
from tests.emulator.launch import DeviceError
from tests.emulator.module import cupy
from tests.emulator.usage import watch
from tests.mock_device import SCALED_DOWN, memory_cap, place

__all__ = ["DeviceError", "backend", "cupy", "memory_cap", "place", "watch", "xp"]


@functools.cache
def backend(**limits):
    """As `mock_device.backend`. The mock machine must be plugged in."""
    return CupyBackend(Gpu(cupy, Limits(**SCALED_DOWN | limits)), xp)

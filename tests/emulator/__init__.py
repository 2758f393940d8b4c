"""An emulated GPU on which the CuPy backend runs its own code and kernels. See docs/gpu.md.

::

    labels, scores = emulator.place(labels), emulator.place(scores)
    with emulator.watch() as usage, emulator.memory_cap(2**20):
        gpuauc.roc_auc_score(labels, scores)
    assert usage.syncs <= 2
"""

import functools

from gpuauc._backends.cupy.backend import CupyBackend
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.tuning import Limits
from tests.emulator.module import cupy
from tests.emulator.namespace import xp
from tests.emulator.state import DeviceError, memory_cap, watch

__all__ = ["DeviceError", "backend", "cupy", "memory_cap", "place", "watch", "xp"]

place = xp.asarray


@functools.cache
def backend(**limits):
    """The backend, with any `Limits` given.

    By default only a class of up to 500 rows is searched, so that a few thousand rows take the path
    that a real GPU takes for millions.
    """
    return CupyBackend(Gpu(cupy, Limits(**{"search_keys": 500, **limits})), xp)

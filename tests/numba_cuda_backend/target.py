"""The "numba-cuda" test target: on a GPU, or in the simulator if `SIMULATE` is set to 1."""

import functools
import os

import numpy as np

from tests import targets

SIMULATE = "GPUAUC_TEST_SIMULATE_NUMBA_CUDA"
_SIMULATED_ROWS = 301


def set_up(monkeypatch):
    if os.environ.get(SIMULATE) != "1":
        return targets.Target("numba-cuda", targets._load("numba-cuda"), _to_gpu)
    simulator = _simulator()
    simulator.set_tiles(monkeypatch, simulator.SMALL_TILES)
    backend = targets._load("numba-cuda")
    return targets.Target("numba-cuda", backend, simulator.driver.Foreign, _SIMULATED_ROWS)


@functools.cache
def _simulator():
    from tests.numba_cuda_backend import simulator

    simulator.install()
    return simulator


def _to_gpu(array):
    from numba import cuda

    return cuda.to_device(np.ascontiguousarray(array))

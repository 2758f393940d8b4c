"""The "numba-cuda" test target: on a GPU, or in the simulator if `SIMULATE` is set to 1."""

import functools
import os

import numpy as np
import pytest

from gpuauc import _backends
from tests import targets
from tests.numba_cuda_backend import tiles
from tests.numba_cuda_backend.foreign import Foreign

SIMULATE = "GPUAUC_TEST_SIMULATE_NUMBA_CUDA"
_SIMULATED_ROWS = 301


def is_simulated():
    return os.environ.get(SIMULATE) == "1"


def skip_if_unavailable():
    """For a GPU host, where this backend is optional."""
    if not is_simulated() and isinstance(reason := _backends.probe("numba-cuda"), str):
        pytest.skip(f"the Numba CUDA backend is NOT checked, as it cannot load: {reason}")


def set_up(monkeypatch):
    if not is_simulated():
        return targets.Target("numba-cuda", targets._load("numba-cuda"), _to_gpu)
    _install_simulator()
    targets.skip_self_checks(monkeypatch)
    # Tiles of 24 rows, so that ties and segments cross tiles, and blocks of several tiles.
    tiles.resize(monkeypatch, digit_bits=3, lanes=4, items=3, blocks=(2, 4))
    backend = targets._load("numba-cuda")
    return targets.Target("numba-cuda", backend, Foreign, _SIMULATED_ROWS)


@functools.cache
def _install_simulator():
    from tests.numba_cuda_backend import simulator

    simulator.install()


def _to_gpu(array):
    from numba import cuda

    return cuda.to_device(np.ascontiguousarray(array))

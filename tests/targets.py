"""The backends that a test run declares, and how each is set up.

``GPUAUC_TEST_BACKENDS`` lists them, with commas. One that is declared and cannot load fails.
Where the mock device cannot run, and ``CI`` is not ``true``, the default leaves out what needs it.

=================  ==========================================================================
numpy, numba       as users get them
torch, torch-gpu   the torch backend on CPU tensors, or on a GPU
strict             NumPy's primitives behind array-api-strict's non-default device, so that code
                   above the backends may use only the array API, and may not mix devices
cupy-mock          the CuPy backend on the real CuPy and NVRTC, and a mock device. Another of its
                   cards is declared as in ``cupy-mock:h100``
cupy-emulated      the same, but with our own kernels on the emulator
numba-cuda-mock    Numba CUDA's compiled kernels on the mock device, in a process of its own
cupy, numba-cuda   on a GPU (numba-cuda also in Numba's simulator, in a process of its own)
=================  ==========================================================================

``GPUAUC_TEST_TOOLCHAINS`` declares, in the same way, the compilers that need no GPU. Set it to
``nvrtc`` alone on NumPy 2.5, where numba-cuda cannot be imported.
"""

import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

from gpuauc import _backends
from gpuauc._backends.contract import Backend
from gpuauc._dispatch import selfcheck
from gpuauc._settings.backend_table import BACKENDS, Entry
from tests.mock_device.requirements import why_not

IN_CI = os.environ.get("CI") == "true"
_USUAL = "numpy,numba,torch,strict"
_MOCKED = ",cupy-mock,cupy-emulated" if IN_CI or why_not() is None else ""

DECLARED = os.environ.get("GPUAUC_TEST_BACKENDS", _USUAL + _MOCKED).split(",")
FOR_METRICS = [name for name in DECLARED if name != "cupy-emulated" or "cupy-mock" not in DECLARED]
"""The emulator checks kernels. Beside the mock device it adds nothing to the layers above them."""
TOOLCHAINS = os.environ.get("GPUAUC_TEST_TOOLCHAINS", "nvrtc,numba-cuda-simulated").split(",")


class Target(NamedTuple):
    name: str
    """What to pass as ``backend=``."""
    backend: Backend
    place: Callable
    """Puts a NumPy array where this backend's users would have it."""
    max_rows: int = 10**9
    """The most rows that it gets through in about a second."""


def set_up(declared, monkeypatch):
    if declared == "strict":
        from tests import strict_backend

        monkeypatch.setitem(BACKENDS, "strict", Entry("tests.strict_backend", False, ""))
        return Target("strict", _load("strict"), strict_backend.place)
    if declared.partition(":")[0] == "cupy-mock":
        from tests import mock_device

        mock_device.plug_in(monkeypatch, *declared.split(":")[1:])
        skip_self_checks(monkeypatch)
        monkeypatch.setitem(_backends._loaded, "cupy", mock_device.backend())
        return Target("cupy", _load("cupy"), mock_device.place, 50_000)
    if declared == "cupy-emulated":
        from tests import emulator, mock_device

        mock_device.plug_in(monkeypatch)
        skip_self_checks(monkeypatch)
        monkeypatch.setitem(_backends._loaded, "cupy", emulator.backend())
        return Target("cupy", _load("cupy"), emulator.place, 50_000)
    if declared == "numba-cuda-mock":
        skip_self_checks(monkeypatch)
        return Target("numba-cuda", _load("numba-cuda"), _to_numba, 5_000)
    if declared == "numba-cuda":
        from tests.numba_cuda_backend import target

        return target.set_up(monkeypatch)
    if declared in ("torch", "torch-gpu"):
        import torch

        backend = _load("torch").for_data(on_gpu=declared == "torch-gpu")
        return Target(
            "torch", backend, lambda x: torch.tensor(np.array(x), device=backend.device), 50_000
        )
    backend = _load(declared)
    if declared == "cupy":
        return Target(declared, backend, backend.xp.asarray)
    return Target(declared, backend, np.asarray)


def require_mock_device():
    """Skip a test where the mock device cannot run. In CI that is a failure."""
    if reason := why_not():
        stop = pytest.fail if IN_CI else pytest.skip
        stop(f"the mock device cannot run: {reason}")


def skip_self_checks(monkeypatch):
    """For slow imitations of a GPU, on which tests also count a call's syncs and bytes."""
    monkeypatch.setattr(selfcheck, "check", lambda *arguments: None)


def _to_numba(array):
    from numba import cuda

    return cuda.to_device(np.ascontiguousarray(array))


def _load(name):
    backend = _backends.probe(name)
    assert isinstance(backend, Backend), f"{name} is declared but cannot load: {backend}"
    return backend

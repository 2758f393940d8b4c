import os

import numpy as np
import pytest

from gpuauc import _backends
from gpuauc._dispatch import payback
from tests import targets
from tests.mock_device.requirements import why_not
from tests.numba_cuda_backend.target import is_simulated


@pytest.fixture(autouse=True)
def _nothing_saved_yet(monkeypatch):
    """What "auto" chooses does not depend on the tests that ran before."""
    for name in ("compiled", "gpu"):
        monkeypatch.setattr(payback, name, payback.Account())


def pytest_configure():
    # Before any test's module imports Numba.
    if "numba-cuda-mock" in targets.DECLARED or is_simulated():
        from tests.mock_device import numba_cuda

        numba_cuda.install()


def pytest_terminal_summary(terminalreporter):
    if "GPUAUC_TEST_BACKENDS" not in os.environ and (reason := why_not()):
        terminalreporter.write_line(f"The mock device did NOT run: {reason}.", yellow=True)


@pytest.fixture(params=targets.FOR_METRICS)
def target(request, monkeypatch):
    """Each declared backend in turn."""
    return targets.set_up(request.param, monkeypatch)


@pytest.fixture
def backend(target):
    """Each declared backend's name, for ``backend=``."""
    return target.name


@pytest.fixture
def mock_device(monkeypatch):
    """The mock machine, plugged in. The CuPy backend is then found and checked as a user's is."""
    targets.require_mock_device()
    if not any(name.startswith(("cupy-mock", "cupy-emulated")) for name in targets.DECLARED):
        pytest.skip("cupy-mock is not declared")
    from tests import mock_device

    mock_device.plug_in(monkeypatch)
    others = {name: found for name, found in _backends._loaded.items() if name != "cupy"}
    monkeypatch.setattr(_backends, "_loaded", others)
    return mock_device


@pytest.fixture
def mock_gpu(mock_device, monkeypatch):
    """The same, set up as the target "cupy-mock": with no self-checks to be counted as work."""
    targets.set_up("cupy-mock", monkeypatch)
    return mock_device


@pytest.fixture
def rng():
    return np.random.default_rng(20240607)

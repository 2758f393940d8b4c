import numpy as np
import pytest

from gpuauc import _backends
from tests import targets


@pytest.fixture(params=targets.DECLARED)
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
    from tests import mock_device

    mock_device.plug_in(monkeypatch)
    others = {name: found for name, found in _backends._loaded.items() if name != "cupy"}
    monkeypatch.setattr(_backends, "_loaded", others)
    return mock_device


@pytest.fixture
def rng():
    return np.random.default_rng(20240607)

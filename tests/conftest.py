import numpy as np
import pytest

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
def rng():
    return np.random.default_rng(20240607)

import functools

import pytest

from tests import targets
from tests.streaming.data import KINDS


@pytest.fixture(params=KINDS)
def make(request, backend):
    """The constructor of each kind of accumulator, on each backend."""
    return functools.partial(KINDS[request.param], backend=backend)


@pytest.fixture
def mocked(mock_device, monkeypatch):
    return targets.set_up("cupy-mock", monkeypatch)

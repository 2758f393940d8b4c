import functools

import pytest

from tests import targets
from tests.streaming.data import KINDS


@pytest.fixture(params=KINDS)
def make(request, backend):
    """The constructor of each kind of accumulator, on each backend."""
    return functools.partial(KINDS[request.param], backend=backend)


@pytest.fixture(params=[name for name in targets.DECLARED if name == "cupy-emulated"])
def emulated(request, monkeypatch):
    return targets.set_up(request.param, monkeypatch)

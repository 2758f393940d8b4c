import numpy as np
import pytest

from gpuauc._backends.defaults import passes
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8
from tests import targets


@pytest.fixture(params=targets.DECLARED)
def target(request, monkeypatch):
    """`strict` has NumPy's primitives, which are tested already, so the defaults take its turn."""
    target = targets.set_up(request.param, monkeypatch)
    if target.name != "strict":
        return target
    from tests.contract.minimal_backend import MinimalBackend

    monkeypatch.setattr(passes, "_HOST_BLOCK", 4000)
    return target._replace(backend=MinimalBackend(), max_rows=50_000)


@pytest.fixture(autouse=True)
def _in_scope(target):
    with target.backend.scope(Column(np.zeros(0, np.uint8), UINT8)):
        yield


@pytest.fixture(autouse=True)
def _deterministic_torch(target):
    """This mode forbids more, and fills new tensors with NaN. Other suites use the usual one."""
    if target.name != "torch":
        yield
        return
    from tests.torch_backend.modes import deterministic

    with deterministic():
        yield


@pytest.fixture
def size(target):
    """Rows enough to cross several of any backend's tiles, and no multiple of one."""
    return min(target.max_rows, 9_001)

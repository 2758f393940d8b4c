import numpy as np
import pytest

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import UINT8


@pytest.fixture(autouse=True)
def _in_scope(target):
    with target.backend.scope(Column(np.zeros(0, np.uint8), UINT8)):
        yield


@pytest.fixture
def size(target):
    """Rows enough to cross several of any backend's tiles, and no multiple of one."""
    return min(target.max_rows, 9_001)

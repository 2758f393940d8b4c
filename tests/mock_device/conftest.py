from pathlib import Path

import pytest


@pytest.fixture
def cupy(mock_device):
    import cupy

    return cupy


@pytest.fixture
def sample(cupy):
    """Gives a kernel of samples.cu by its name."""
    return cupy.RawModule(code=Path(__file__).with_name("samples.cu").read_text()).get_function

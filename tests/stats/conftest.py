import pytest

import gpuauc


@pytest.fixture
def place(target):
    """Makes each declared backend the default in turn, and gives its way to place an array."""
    with gpuauc.config_context(backend=target.name):
        yield target.place

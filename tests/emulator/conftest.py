import pytest


@pytest.fixture(autouse=True)
def _plugged_in(mock_device):
    """The emulator's arrays are the mock device's."""

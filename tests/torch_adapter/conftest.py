import warnings

import pytest
import torch


@pytest.fixture(autouse=True, scope="package")
def _one_thread():
    """These tensors are small, and torch's threads spin while other test processes want the CPU."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def _coarse_bins_are_meant():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*lie between the same two thresholds")
        yield

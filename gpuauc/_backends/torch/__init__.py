"""The torch backend: the contract's defaults in plain torch operations, on a CPU or any GPU."""

import torch

from gpuauc._backends.torch.backend import TorchBackend


def create() -> TorchBackend:
    """The instance for host data, which `Backend.for_data` swaps for one on the GPU."""
    return TorchBackend(torch.device("cpu"))

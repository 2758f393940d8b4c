import pytest
import torch

from gpuauc import _backends
from gpuauc._backends.torch import backend as module
from gpuauc._inputs import read
from tests import targets


@pytest.fixture
def pretend_gpu(monkeypatch):
    """CPU tensors count as a GPU's, and CuPy is absent. Gives the backend that then takes them."""
    if "torch" not in targets.DECLARED:
        pytest.skip("torch is not declared")
    backend, from_torch = module.TorchBackend(torch.device("cpu")), read._from_torch
    backend.on_gpu, backend.current_device, backend.free_memory = True, lambda: 0, lambda: 2**32

    def as_if_on_a_gpu(*arguments):
        column = from_torch(*arguments)
        return column._replace(values=torch.from_numpy(column.values), on_gpu=True)

    monkeypatch.setattr(read, "_from_torch", as_if_on_a_gpu)
    monkeypatch.setattr(module, "_on", lambda device_type: backend)
    for name in ("cupy", "numba-cuda"):
        monkeypatch.setitem(_backends._loaded, name, "ImportError: absent")
    return backend

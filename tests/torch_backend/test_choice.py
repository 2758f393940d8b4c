"""When "auto" takes the torch backend."""

import functools
import types

import numpy as np
import pytest
import torch

import gpuauc
import gpuauc.torch
from gpuauc import _backends, _dispatch
from gpuauc._backends.numpy import NumpyBackend
from gpuauc._dispatch import guard
from gpuauc._inputs import read, transfer
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32
from tests.core.processes import run_script

Y, S = torch.tensor([0, 1, 0, 1]), torch.tensor([1.0, 2.0, 3.0, 4.0])


class StandIn(NumpyBackend):
    loads_to_gpu = True


class Broken(StandIn):
    def to_float64(self, column, decimals=None):
        raise RuntimeError("no kernel image is available")


def present(monkeypatch, name, kind=StandIn):
    backend = kind()
    backend.name = name
    monkeypatch.setitem(_backends._loaded, name, backend)


def chosen(requested=None):
    return _dispatch.choose(requested, 4, read.read_numbers(S, "y_score")).name


@pytest.mark.usefixtures("pretend_gpu")
def test_cuda_tensors_go_to_cupy_and_else_to_torch(monkeypatch, recwarn):
    assert (chosen(), gpuauc.roc_auc_score(Y, S)) == ("torch", 0.75)
    present(monkeypatch, "numba-cuda")
    assert chosen() == "torch"
    present(monkeypatch, "cupy")
    assert chosen() == "cupy"
    assert not recwarn


@pytest.mark.usefixtures("pretend_gpu")
def test_torch_takes_over_from_a_cupy_that_fails_its_check(monkeypatch):
    present(monkeypatch, "cupy", Broken)
    with pytest.warns(match="'cupy' cannot run.*no kernel image"):
        assert chosen() == "torch"
    assert gpuauc.roc_auc_score(Y, S) == 0.75


@pytest.mark.usefixtures("pretend_gpu")
def test_rocm_tensors_go_to_torch_alone(monkeypatch):
    present(monkeypatch, "cupy")
    monkeypatch.setattr(torch.version, "hip", "6.4")
    assert chosen() == "torch"
    with pytest.raises(TypeError, match='cannot read tensors on ROCm; use backend="torch"'):
        chosen("cupy")


@pytest.mark.usefixtures("pretend_gpu")
def test_other_libraries_arrays_are_not_given_to_torch(monkeypatch):
    present(monkeypatch, "numba-cuda")
    foreign = Column(np.zeros(4, np.float32), FLOAT32, on_gpu=True)
    assert _dispatch.choose(None, 4, foreign).name == "numba-cuda"


def test_the_gpus_instance_passes_its_self_check(pretend_gpu):
    """A named backend raises if a primitive disagrees with NumPy."""
    assert gpuauc.average_precision_score(Y, S, backend="torch") == pytest.approx(5 / 6)
    assert gpuauc.roc_curve(Y, S, sample_weight=S, backend="torch")[1][-1] == 1
    assert gpuauc.auc_interval(Y, S, backend="torch").estimate == 0.75


def test_a_rocm_tensor_stays_where_it_is(monkeypatch):
    class OnRocm(torch.Tensor):
        is_cuda, is_cpu = True, False

    monkeypatch.setattr(torch.version, "hip", "6.4")
    assert read.read_numbers(S.as_subclass(OnRocm), "y_score").on_gpu


def test_mps_tensors_are_copied_to_the_host(monkeypatch):
    class OnMps(torch.Tensor):
        is_cpu, device = False, types.SimpleNamespace(type="mps")

    monkeypatch.setattr(transfer, "_warned_of_host_copy", False)
    with pytest.warns(match="copied to the host"):
        column = read.read_numbers(S.as_subclass(OnMps), "y_score")
    assert not _dispatch.choose("torch", 4, column).on_gpu
    assert _dispatch.choose(None, 4, column).name == "numpy"


def test_host_data_never_imports_torch():
    script = (
        "import sys; from gpuauc._dispatch import choose\n"
        "print(choose(None, 10**9).name != 'torch', 'torch' in sys.modules)"
    )
    assert run_script(script).split() == ["True", "False"]


@pytest.mark.usefixtures("pretend_gpu")
def test_a_metric_is_computed_although_a_kernel_is_wrong(monkeypatch):
    backend = _backends.probe("torch").for_data(True)
    right = type(backend).rank_count
    monkeypatch.setattr(type(backend), "rank_count", lambda *given: right(*given)._replace(ties=1))
    monkeypatch.setattr(guard, "_health_of", functools.cache(lambda backend: guard._Health()))
    monkeypatch.setattr(guard, "_guard_of", guard._Guard)
    monkeypatch.setitem(_backends._loaded, "numba-cuda", "ImportError: absent")
    metric = gpuauc.torch.BinaryAUROC()
    metric.update(S, Y)
    with pytest.warns(match="'torch' cannot run.*rank_count disagrees with NumPy"):
        assert metric.compute() == 0.75
    metric.update(S, Y)
    assert metric.compute() == 0.75

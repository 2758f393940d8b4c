"""Every public metric on the path that a GPU's tensors take, and under a GPU's rules."""

import logging
import warnings

import numpy as np
import pytest
import torch

import gpuauc
from gpuauc._backends.torch import namespace
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64
from tests import targets
from tests.oracles import exact_auc
from tests.torch_backend.calls import CALLS, assert_same, draw, expected_of
from tests.torch_backend.modes import GpuRules, deterministic


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint32], ids=str)
@pytest.mark.parametrize("name", CALLS)
def test_a_metric_agrees_with_numpy(request, monkeypatch, caplog, name, dtype):
    expected, data = expected_of(name, dtype), draw(dtype, "cpu")
    request.getfixturevalue("pretend_gpu")
    targets.skip_self_checks(monkeypatch)
    with deterministic(), GpuRules(), caplog.at_level(logging.DEBUG, "gpuauc"):
        got = CALLS[name](data)
    assert "Backend torch takes" in caplog.text
    assert_same(got, expected)


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: x / 49,
        lambda x: 49 / x,
        lambda x: x.cumsum(0),
        lambda x: x.long() * 0.5,
        lambda x: x.view(torch.uint64).flip(0),
    ],
)
def test_the_rules_can_fail(operation):
    with pytest.raises((AssertionError, NotImplementedError)), GpuRules():
        operation(torch.ones(3, dtype=torch.float64))


@pytest.fixture
def on_cpu(monkeypatch):
    if "torch" not in targets.DECLARED:
        pytest.skip("torch is not declared")
    return targets.set_up("torch", monkeypatch).backend


def test_divisions_round_once(on_cpu):
    values = np.arange(1.0, 200)
    tensor = torch.tensor(values)
    with on_cpu.scope(Column(values, FLOAT64)), GpuRules():
        got = [tensor / 49, 49 / tensor, tensor.clone()]
        got[2] /= 49
    np.testing.assert_array_equal(got, [values / 49, 49 / values, values / 49])


@pytest.mark.parametrize("size", [0, 1, 2, 3, 1023, 1024, 1025, 70_001])
def test_running_sums_of_weights_never_fall_and_stay_level_at_zeros(on_cpu, rng, size):
    values = rng.exponential(size=size) * 10.0 ** rng.integers(-20, 3, size)
    values[rng.random(size) < 0.3] = 0
    sums = on_cpu.xp.cumulative_sum(torch.tensor(values), include_initial=True).numpy()
    np.testing.assert_allclose(sums[1:], values.cumsum(), rtol=1e-12)
    assert (np.diff(sums) >= 0).all()
    assert (np.diff(sums)[values == 0] == 0).all()


def test_more_rows_than_torch_sorts_are_taken_by_ranges(on_cpu, monkeypatch, rng):
    monkeypatch.setattr(namespace, "MAX_SORTED", 3000)
    y, s = rng.random(20_000) < 0.5, rng.random(20_000)
    assert gpuauc.roc_auc_score(y, s, backend="torch") == exact_auc(y, s)
    assert gpuauc.tie_table(y, s, backend="torch").auc() == exact_auc(y, s)


def test_a_failed_allocation_is_a_memory_error(on_cpu):
    with on_cpu.scope(Column(np.zeros(0), FLOAT64)), pytest.raises(MemoryError, match="allocate"):
        torch.ones(1, dtype=torch.uint8).expand(2**62) + 1


def test_host_arrays_that_torch_cannot_describe(on_cpu, rng):
    records = np.zeros(100, [("y", "u1"), ("s", ">f4"), ("t", "f8")])
    records["y"], records["s"] = rng.random(100) < 0.5, rng.random(100)
    records["t"] = frozen = records["s"].astype(float)
    frozen.flags.writeable = False
    y, expected = records["y"], exact_auc(records["y"], frozen)
    with warnings.catch_warnings(action="error"):
        for pair in [(y, records["s"]), (y, records["t"]), (y, frozen), (y[::-1], frozen[::-1])]:
            assert gpuauc.roc_auc_score(*pair, backend="torch") == expected


def test_torchs_global_modes_change_nothing(on_cpu):
    data = draw(torch.float32, "cpu")
    accumulator = gpuauc.Accumulator(backend="torch")
    with torch.inference_mode():
        accumulator.update(data.y[:10], data.s[:10].clone())
    accumulator.update(data.y[10:], data.s[10:].clone().requires_grad_())
    assert accumulator.compute() == exact_auc(data.y, data.s)
    with gpuauc.config_context(backend="torch"), torch.autocast("cpu"), torch.device("meta"):
        got = [CALLS[name](data) for name in ("auc", "curves", "intervals")]
    assert_same(got, [expected_of(name, torch.float32) for name in ("auc", "curves", "intervals")])

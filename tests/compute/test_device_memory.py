"""A GPU that is too small for the job, on the mock device."""

import logging

import pytest

import gpuauc
from tests.compute import cases

N = 400_000
ROOM = 3 * 2**20  # Less than the rows themselves, at 9 bytes each.


@pytest.fixture
def data(rng):
    y, s = rng.random(N) < 0.3, rng.standard_normal(N)
    s += y
    return y, s, cases.exact_auc(y, s)


@pytest.mark.parametrize("on_device", [False, True])
def test_the_limit_comes_from_free_device_memory(on_device, mock_gpu, data, monkeypatch, caplog):
    monkeypatch.setattr("gpuauc._compute.budget._ALWAYS_FREE", 0)
    y, s = map(mock_gpu.place, data[:2]) if on_device else data[:2]
    with mock_gpu.memory_cap(ROOM), caplog.at_level(logging.INFO, "gpuauc"):
        assert gpuauc.roc_auc_score(y, s, backend="cupy") == data[2]
    assert "An allocation failed" not in caplog.text


def test_a_limit_that_the_device_cannot_honour_is_lowered(mock_gpu, data, caplog):
    with (
        mock_gpu.memory_cap(ROOM),
        gpuauc.config_context(memory_limit=2**40),
        caplog.at_level(logging.INFO, "gpuauc"),
    ):
        assert gpuauc.roc_auc_score(*data[:2], backend="cupy") == data[2]
    assert "An allocation failed" in caplog.text

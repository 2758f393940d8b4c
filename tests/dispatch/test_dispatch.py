"""Which backend runs, and the settings."""

import logging
import threading

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends, _dispatch
from gpuauc._inputs import transfer
from gpuauc._settings import config

Y, K = np.array([0, 1, 0, 1]), np.array([1.0, 2.0, 3.0, 4.0])


@pytest.fixture(autouse=True)
def _defaults(monkeypatch):
    monkeypatch.setattr(config, "_defaults", config.Config())
    monkeypatch.delenv("GPUAUC_BACKEND", raising=False)
    monkeypatch.setattr(transfer, "_warned_of_host_copy", False)
    for name in ("cupy", "numba-cuda"):
        monkeypatch.setitem(_backends._loaded, name, "ImportError: absent")


def chosen(requested=None, n_rows=10):
    return _dispatch.choose(requested, n_rows).name


def test_the_backends_that_can_run_are_listed():
    assert gpuauc.available_backends() == ["numba", "numpy", "torch"]


def test_device_data_with_no_gpu_backend_warns_once(mock_device, monkeypatch, recwarn):
    monkeypatch.setitem(_backends._loaded, "cupy", "ImportError: absent")
    for _ in range(2):
        assert gpuauc.roc_auc_score(mock_device.place(Y), mock_device.place(K)) == 0.75
    (warning,) = recwarn
    assert "copied to the host" in str(warning.message)
    assert "pip install" in str(warning.message)


def test_the_argument_beats_the_config_which_beats_the_environment(monkeypatch):
    monkeypatch.setenv("GPUAUC_BACKEND", "numba")
    assert chosen() == "numba"
    gpuauc.set_config(backend="numpy")
    assert (chosen(n_rows=10**9), chosen("numba"), chosen("auto", 10**9)) == (
        "numpy",
        "numba",
        "numba",
    )
    gpuauc.set_config(backend=None)
    assert chosen() == "numba"


def test_a_named_backend_runs_or_raises(monkeypatch):
    with pytest.raises(RuntimeError, match=r"'cupy' is unavailable \(ImportError.*pip install"):
        gpuauc.roc_auc_score(Y, K, backend="cupy")
    with pytest.raises(ValueError, match=r"backend must be one of 'auto', .* got 'gpu'"):
        gpuauc.roc_auc_score(Y, K, backend="gpu")
    monkeypatch.setenv("GPUAUC_BACKEND", "fast")
    with pytest.raises(ValueError, match="GPUAUC_BACKEND must be one of"):
        gpuauc.roc_auc_score(Y, K)


def test_the_logger_says_what_was_chosen_and_why(caplog):
    with caplog.at_level(logging.DEBUG, "gpuauc"):
        gpuauc.roc_auc_score(Y, K)
    assert caplog.messages == [
        "Backend numpy takes 4 rows: small host data needs no compiled code."
    ]


def test_a_config_context_nests_ends_and_stays_in_its_thread():
    elsewhere = []
    with gpuauc.config_context(backend="numba"), gpuauc.config_context(threads=3):
        assert (chosen(), config.thread_count()) == ("numba", 3)
        thread = threading.Thread(target=lambda: elsewhere.append(chosen()))
        thread.start()
        thread.join()
    assert (elsewhere, chosen()) == (["numpy"], "numpy")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"threads": 0}, ValueError, "threads must be a whole number of at least 1, got 0"),
        ({"memory_limit": "1GB"}, TypeError, "memory_limit must be a whole number"),
        ({"progress": 1}, TypeError, "progress must be True, False or None"),
        ({"backend": "tpu"}, ValueError, "backend must be one of"),
        ({"thread": 2}, TypeError, "thread"),
    ],
)
def test_a_bad_setting_changes_nothing(settings, error, message):
    with pytest.raises(error, match=message):
        gpuauc.set_config(max_pairs=5, **settings)
    with pytest.raises(error, match=message), gpuauc.config_context(**settings):
        pass
    assert config.current() == config.Config()

"""Compiling and checking ahead of time."""

import numpy as np
import pytest
from typer.testing import CliRunner

import gpuauc
from gpuauc import _backends, _warmup
from gpuauc._backends.cupy.gpu import Gpu
from gpuauc._backends.cupy.source import kernel_sources
from gpuauc._cli.app import app
from gpuauc._dispatch import choose


@pytest.fixture(autouse=True)
def _few(monkeypatch):
    """Kernels that other tests compile too."""
    monkeypatch.setattr(_warmup, "_SIZES", (12_000,))
    monkeypatch.setattr(_warmup, "_MOST_ROWS", 12_000)
    monkeypatch.setattr(_warmup, "_SCORE_TYPES", ("float32",))
    monkeypatch.setitem(_backends._loaded, "numba-cuda", "ImportError: absent")


def test_afterwards_auto_takes_compiled_code_and_compiles_nothing(monkeypatch, rng):
    from numba.core import event

    monkeypatch.setattr(_backends.probe("numba"), "is_cached", False)
    assert gpuauc.warmup() is None
    assert choose("auto", 60_000, work="rank").name == "numba"
    labels, scores = rng.random(60_000) < 0.5, rng.random(60_000, np.float32)
    with event.install_recorder("numba:compile") as compiles:
        gpuauc.roc_auc_score(labels, scores, backend="auto")
        gpuauc.average_precision_score(labels.astype(int), scores, backend="auto")
        gpuauc.verification(scores[:800].reshape(-1, 8), np.arange(100) // 4, backend="numba").auc()
        gpuauc.retrieval(scores[:800].reshape(-1, 8), np.arange(100) // 4, backend="numba")
    assert not compiles.buffer


def test_a_gpus_kernels_are_checked_ahead(mock_device, monkeypatch, rng):
    from gpuauc._dispatch import selfcheck

    gpu, launch, launched = _backends.probe("cupy").gpu, Gpu.launch, set()
    gpu.limits = gpu.limits._replace(
        partition_rows=20_000, focused_rows=20_000, timed_rows=0, weighted_shared_bytes=0
    )
    monkeypatch.setattr(_warmup, "_MOST_ROWS", 20_000)
    monkeypatch.setattr(_warmup, "_LABEL_TYPES", ("int64",))

    def noted(gpu, name, *arguments, **options):
        launched.add(name.partition("<")[0])
        launch(gpu, name, *arguments, **options)

    monkeypatch.setattr(Gpu, "launch", noted)
    gpuauc.warmup(backends="cupy")
    # These two serve only scores of 16 bits or fewer, which this test leaves out.
    assert set(kernel_sources()) - launched == {"count_by_histogram", "list_bins"}
    monkeypatch.delattr(selfcheck, "check")
    labels, scores = rng.integers(0, 2, 500), rng.random(500, np.float32)
    assert gpuauc.roc_auc_score(labels, scores, backend="cupy") == gpuauc.roc_auc_score(
        labels, scores
    )


def test_a_wrong_result_is_raised(monkeypatch):
    backend = _backends.probe("numba")
    right = backend.rank_count
    monkeypatch.setattr(
        backend, "rank_count", lambda rows: (counts := right(rows))._replace(ties=counts.ties + 1)
    )
    with pytest.raises(RuntimeError, match="'numba' disagrees with NumPy on the AUC of float32"):
        gpuauc.warmup(backends=["numba"])


@pytest.mark.parametrize(
    ("backends", "error", "message"),
    [
        (["numba", "fast"], ValueError, "Each of backends must be one of .* got 'fast'"),
        ("auto", ValueError, "leave backends out"),
        (["numba-cuda"], RuntimeError, "'numba-cuda' is unavailable"),
    ],
)
def test_a_backend_that_cannot_be_had(backends, error, message):
    with pytest.raises(error, match=message):
        gpuauc.warmup(backends=backends)


def test_the_command():
    done = CliRunner().invoke(app, ["warmup", "--backend", "numba", "--backend", "numpy"])
    assert (done.exit_code, done.output) == (0, "Ready: numba, numpy.\n")
    refused = CliRunner().invoke(app, ["warmup", "--backend", "numba-cuda"])
    assert refused.exit_code == 2
    assert "pip install" in refused.output

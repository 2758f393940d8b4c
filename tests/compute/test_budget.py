"""The budget of a tie table and of each metric on a GPU, against what real CuPy allocates."""

import logging

import numpy as np
import pytest

import gpuauc
from gpuauc import _backends
from gpuauc._backends import cupy
from gpuauc._backends.short_cuts import ShortCuts
from gpuauc._compute.budget import sample_bytes
from gpuauc._compute.engine import compute
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from tests.compute.test_every_route import METRICS

NAMES = ["auc", "average precision", "ks", "eer", "f1", "min_precision", "fpr range"]


@pytest.mark.parametrize(
    ("name", "weighted"), [*((name, w) for name in NAMES for w in (False, True)), ("delong", False)]
)
def test_it_is_an_upper_bound_and_a_job_that_fits_is_not_cut_up(
    name, weighted, mock_gpu, monkeypatch, caplog, rng
):
    monkeypatch.setitem(_backends._loaded, "cupy", without := cupy.create())
    without.gpu.limits, without.short_cuts = mock_gpu.backend().gpu.limits, ShortCuts()
    n_rows, metric = 30_000, METRICS[name]
    y, s = rng.random(n_rows) < 0.95, rng.standard_normal(n_rows, np.float32)
    w = mock_gpu.place(rng.random(n_rows)) if weighted else None
    sample = Sample.read(mock_gpu.place(y), mock_gpu.place(s), w, InputPolicy(), "cupy")
    with mock_gpu.watch() as usage:
        expected = compute(metric, sample)
    assert usage.peak_bytes <= sample_bytes(sample, metric)
    limit = int(1.3 * usage.peak_bytes)
    with gpuauc.config_context(memory_limit=limit), caplog.at_level(logging.DEBUG, "gpuauc"):
        assert compute(metric, sample) == expected
    assert "key ranges" not in caplog.text


def test_a_table_of_narrow_scores_costs_its_few_entries_and_not_its_rows(mock_gpu, caplog, rng):
    y, s = rng.random(400_000) < 0.3, rng.integers(0, 256, 400_000, np.uint8)
    y, s = mock_gpu.place(y), mock_gpu.place(s)
    caplog.set_level(logging.DEBUG, "gpuauc")
    with gpuauc.config_context(memory_limit=400_000), mock_gpu.watch() as usage:
        assert len(gpuauc.tie_table(y, s)) == 256
    assert usage.peak_bytes <= 400_000
    assert "key ranges" not in caplog.text

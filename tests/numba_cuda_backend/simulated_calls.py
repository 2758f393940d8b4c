"""Public functions end to end on device arrays, against scikit-learn and the NumPy backend."""

import dataclasses
import logging

import numpy as np
import pytest
from numba import cuda
from sklearn import metrics

import gpuauc
from gpuauc import _backends
from gpuauc._dispatch import choose
from gpuauc._inputs.read import read_numbers
from tests.numba_cuda_backend import simulator
from tests.numba_cuda_backend.foreign import Foreign
from tests.oracles import exact_auc


@pytest.fixture
def place(target):
    return target.place


@pytest.fixture
def rows(rng):
    labels = rng.integers(0, 2, 90)
    return labels, (rng.normal(size=90) + labels).round(1).astype(np.float16)


@pytest.mark.parametrize("place", [Foreign, cuda.to_device])
def test_auto_picks_it_for_device_data_without_cupy(target, place, rows, monkeypatch, caplog):
    monkeypatch.setitem(_backends._loaded, "cupy", "ModuleNotFoundError: No module named 'cupy'")
    labels, scores = rows
    simulator.launches.clear()
    with caplog.at_level(logging.DEBUG, "gpuauc"):
        assert gpuauc.roc_auc_score(labels, place(scores)) == exact_auc(labels, scores)
    assert "Backend numba-cuda takes 90 rows: the data is on a GPU." in caplog.messages
    assert simulator.launches["_scatter"]


def test_auto_prefers_cupy(target, monkeypatch):
    monkeypatch.setitem(_backends._loaded, "cupy", stand_in := _backends.probe("numpy"))
    assert choose("auto", 90, read_numbers([0], "")._replace(on_gpu=True)) is stand_in


@pytest.mark.parametrize("name", ["roc_auc_score", "average_precision_score", "roc_curve"])
def test_weighted_metrics(backend, place, rows, rng, name):
    weights = rng.random(90).astype(np.float32)
    got = getattr(gpuauc, name)(*map(place, rows), sample_weight=place(weights), backend=backend)
    expected = getattr(metrics, name)(*rows, sample_weight=weights.astype(float))
    np.testing.assert_allclose(got, expected, rtol=1e-12, equal_nan=False)


def test_multiclass(backend, place, rng):
    labels, scores = rng.integers(0, 3, 40), rng.dirichlet([1] * 3, 40).astype(np.float32)
    for way in ("ovr", "ovo"):
        got = gpuauc.roc_auc_score(place(labels), place(scores), multi_class=way, backend=backend)
        assert got == pytest.approx(metrics.roc_auc_score(labels, scores, multi_class=way))


@pytest.mark.parametrize("place", [Foreign, cuda.to_device])
def test_named_classes(backend, place, rng):
    labels, scores = rng.integers(0, 3, 40) * 5, rng.dirichlet([1] * 3, 40).astype(np.float16)
    options = {"multi_class": "ovr", "labels": [0, 5, 10], "average": None}
    got = gpuauc.roc_auc_score(place(labels), place(scores), **options, backend=backend)
    assert got.tolist() == [exact_auc(labels == 5 * c, scores[:, c]) for c in range(3)]


def test_groups_and_statistics(backend, place, rows, rng):
    groups, rival = rng.integers(0, 4, 90).astype(np.int8), rng.integers(0, 50, 90).astype(np.int8)
    for function, more in [(gpuauc.grouped_auc, groups), (gpuauc.compare_auc, rival)]:
        got = function(*map(place, (*rows, more)), backend=backend)
        expected = function(*rows, more, backend="numpy")
        np.testing.assert_equal(dataclasses.asdict(got), dataclasses.asdict(expected))


@pytest.mark.parametrize("place", [Foreign, cuda.to_device])
def test_accumulators(backend, place, rows):
    exact, binned = gpuauc.Accumulator(backend=backend), gpuauc.BinnedAccumulator(backend=backend)
    for batch in (slice(0, 50), slice(50, None)):
        for accumulator in (exact, binned):
            accumulator.update(*(place(column[batch]) for column in rows))
    assert exact.compute() == exact_auc(*rows)
    on_host = gpuauc.BinnedAccumulator(backend="numpy")
    on_host.update(*rows)
    assert binned.bounds() == on_host.bounds()


def test_bad_rows(backend, place, rows):
    labels, scores = rows
    scores[:3] = np.nan
    with pytest.raises(ValueError, match="y_score has 3 NaN"):
        gpuauc.roc_auc_score(place(labels), place(scores), backend=backend)
    got = gpuauc.roc_auc_score(place(labels + 4), place(scores), nan_policy="omit", backend=backend)
    assert got == exact_auc(labels[3:], scores[3:])

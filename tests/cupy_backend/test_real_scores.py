"""Models' scores on scikit-learn's bundled data, through the public functions and the real CuPy."""

import functools
import itertools
import sys

import numpy as np
import pytest
from sklearn import datasets, metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuauc
from gpuauc import _backends
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES
from tests import targets
from tests.cupy_backend.routes import ROUTES, on_route

MODELS = {
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    "forest": RandomForestClassifier(20, random_state=0),  # It gives only 21 distinct scores.
}


@functools.cache
def predicted(data_set, model):
    """Labels and probabilities of the rows that it was not trained on."""
    x, y = getattr(datasets, f"load_{data_set}")(return_X_y=True)
    return y[200:], MODELS[model].fit(x[:200], y[:200]).predict_proba(x[200:])


def close_to(expected):
    return pytest.approx(expected, abs=1e-13)  # scikit-learn adds up its trapezoids in float64.


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("model", MODELS)
def test_a_first_call_as_a_user_makes_it(mock_device, model, dtype):
    """The backend is found by "auto", and checks itself."""
    labels, probabilities = predicted("breast_cancer", model)
    scores = probabilities[:, 1].astype(dtype)
    placed, expected = (
        map(mock_device.place, (labels, scores)),
        metrics.roc_auc_score(labels, scores),
    )
    with mock_device.watch() as usage:
        assert gpuauc.roc_auc_score(*placed) == close_to(expected)
    assert usage.launches
    assert gpuauc.roc_auc_score(labels, scores, backend="cupy") == close_to(expected)


def test_a_cuda_tensor_takes_the_partition_and_waits_once(mock_device, monkeypatch):
    """With torch's stream and allocator, and the check on first use."""
    from tests.first_contact import fake_torch

    digits, probabilities = predicted("digits", "logistic")
    labels, scores = np.eye(10, dtype=bool)[digits].ravel(), probabilities.astype("f").ravel()
    expected, gpu = metrics.roc_auc_score(labels, scores), _backends.probe("cupy").gpu
    # So few rows take the partition only under these limits, and a sample says little of them.
    limits = {"partition_rows": 0, "timed_rows": 0, "spilled_share": 4, "missed_share": 1}
    gpu.limits = gpu.limits._replace(**limits)
    monkeypatch.setitem(sys.modules, "torch", torch := fake_torch.module())
    tensors = [
        Column(torch.Tensor(mock_device.place(column)), DTYPES[column.dtype.name], on_gpu=True)
        for column in (labels, scores)
    ]
    assert gpuauc.roc_auc_score(*tensors) == close_to(expected)
    with mock_device.watch() as usage:
        assert gpuauc.roc_auc_score(*tensors) == close_to(expected)
    assert any("partition_rows" in launch.name for launch in usage.launches)
    assert (usage.syncs, usage.sorts, torch.cuda.streams) == (1, [], {0})


@pytest.mark.parametrize(("route", "model"), list(zip(ROUTES, itertools.cycle(MODELS))))
def test_the_ways_that_only_large_inputs_would_take(mock_device, monkeypatch, model, route):
    target = on_route(targets.set_up("cupy-mock", monkeypatch), route)
    monkeypatch.setitem(_backends._loaded, "cupy", target.backend)
    digits, probabilities = predicted("digits", model)
    labels, scores = np.eye(10, dtype=bool)[digits].ravel(), probabilities.astype("f").ravel()
    for name in ("roc_auc_score", "average_precision_score"):
        found = getattr(gpuauc, name)(target.place(labels), target.place(scores), backend="cupy")
        assert found == close_to(getattr(metrics, name)(labels, scores))


@pytest.mark.parametrize("multi_class", ["ovr", "ovo"])
def test_ten_classes(mock_device, multi_class):
    labels, scores = predicted("digits", "logistic")
    placed = map(mock_device.place, (labels, scores))
    found = gpuauc.roc_auc_score(*placed, multi_class=multi_class, backend="cupy")
    assert found == close_to(metrics.roc_auc_score(labels, scores, multi_class=multi_class))

"""Every backend against NumPy's, on many rows with rough weights. It needs only NumPy."""

import dataclasses

import numpy as np
import pytest

import gpuauc
from tests.metrics.samples import assert_close, call


@pytest.mark.parametrize("weighted", [False, True])
def test_every_result_agrees_with_the_numpy_backends(target, rng, weighted):
    n_rows = min(target.max_rows // 10, 70_000) // 10 * 10
    labels = rng.integers(0, 2, n_rows)
    scores = (rng.normal(labels, 1).round(5)).astype(np.float32)
    weights = rng.lognormal(0, 2, n_rows) / n_rows if weighted else None
    row_weights = weights[::10].copy() if weighted else None
    matrix, classes = scores.reshape(-1, 10), rng.integers(0, 10, n_rows // 10)
    groups = rng.integers(0, 2**40, n_rows // 20)[rng.integers(0, n_rows // 20, n_rows)]
    binary, by_row = {"sample_weight": weights}, {"sample_weight": row_weights, "average": None}
    for function, arrays, options in [
        (gpuauc.roc_auc_score, (labels, scores), binary),
        (gpuauc.average_precision_score, (labels, scores), binary),
        (gpuauc.roc_curve, (labels, scores), binary),
        (gpuauc.precision_recall_curve, (labels, scores), binary),
        (gpuauc.det_curve, (labels, scores), binary),
        (gpuauc.confusion_matrix_at_thresholds, (labels, scores), binary),
        (gpuauc.partial_auc, (labels, scores), binary | {"tpr": (0.8, 0.95)}),
        (gpuauc.operating_point, (labels, scores), binary | {"maximize": "youden"}),
        (gpuauc.grouped_auc, (labels, scores, groups), binary),
        (gpuauc.roc_auc_score, (labels.reshape(-1, 10), matrix), by_row | {"max_fpr": 0.2}),
        (
            gpuauc.roc_auc_score,
            (classes, matrix),
            by_row | {"multi_class": "ovr", "normalization": "none"},
        ),
        (
            gpuauc.roc_auc_score,
            (classes, matrix),
            {"multi_class": "ovo", "normalization": "softmax"},
        ),
        (gpuauc.average_precision_score, (classes, matrix), by_row),
    ]:
        found = call(target, function, *arrays, **options)
        expected = function(*arrays, **options, backend="numpy")
        for ours, reference in zip(fields(found), fields(expected), strict=True):
            assert_close(target, ours, reference, tolerance=1e-9)


def fields(result):
    if dataclasses.is_dataclass(result):
        return vars(result).values()
    return result if isinstance(result, tuple) else [result]

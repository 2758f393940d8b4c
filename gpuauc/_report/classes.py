"""The averages over the classes of one model."""

from __future__ import annotations

import math
import warnings

import numpy as np

from gpuauc._compute.budget import TooLargeError, require_memory
from gpuauc._compute.matrix import Matrix
from gpuauc._inputs.host import from_numpy
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import AUC
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._report.data_warnings import class_sizes
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._validation.sample import Sample

_METRICS = {"auc": AUC(), "average_precision": AveragePrecision()}


def averages(data: ModelScores, classes: dict[str, Fields]) -> tuple[Fields, list[str]]:
    """As `roc_auc_score` gives them, and a note of any for which there is no room."""
    sizes = [class_sizes(each["counts"])[0] for each in classes.values()]
    found = {
        "macro": {key: _mean(classes, key, [1] * len(classes)) for key in _METRICS},
        "weighted": {key: _mean(classes, key, sizes) for key in _METRICS},
        "micro": dict.fromkeys(_METRICS),
        "ovo": dict.fromkeys(_METRICS),
    }
    try:
        # A class with no rows has been warned of already.
        with data.scope(), warnings.catch_warnings(action="ignore", category=UserWarning):
            matrix = _matrix(data)
            for key, metric in _METRICS.items():
                found["micro"][key] = matrix.averaged(metric, "micro", False, Origin())
            if data.weights is None:
                found["ovo"]["auc"] = matrix.one_vs_one(AUC(), by_prevalence=False)
    except TooLargeError:
        return found, ["An average that takes all the classes at once did not fit in memory."]
    return found, []


def _mean(classes: dict[str, Fields], key: str, weights: list[float]) -> float | None:
    terms = [(each[key], w) for each, w in zip(classes.values(), weights, strict=True) if w]
    if any(value is None for value, _ in terms):
        return None
    total = math.fsum(weights)
    return math.fsum(value * (weight / total) for value, weight in terms)


def _matrix(data: ModelScores) -> Matrix:
    """The columns are NumPy arrays, since only the command has classes."""
    backend, columns = data.backend, [column.values for column in data.models.values()]
    # A cell's score, its label, and any copy of its weight.
    cell_bytes = np.result_type(*columns).itemsize + 1 + 8 * (data.weights is not None)
    require_memory(backend, data.labels.size * (len(columns) * cell_bytes + 12), "", "")
    scores = from_numpy(np.stack(columns, axis=1), "scores")
    labels = from_numpy(data.labels.values.astype(np.int32), "labels")
    labels = labels._replace(values=backend.asarray(labels), on_gpu=backend.on_gpu)
    weights = data.weights and backend.to_float64(data.weights)
    return Matrix(Sample(backend, labels, scores, weights, data.policy), list(data.models))

"""The AUC of a few plain rows, in far fewer steps than the engine takes to reach a backend.

At a thousand rows, Python's function calls cost more than the sort. Loops over folds, groups or
resamples make many such calls.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpuauc._backends.host import HostBackend
from gpuauc._backends.numpy.ordering import count_ties
from gpuauc._dispatch import choose, takes_numpy
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, HostArray
from gpuauc._metrics.area import auc_of_counts
from gpuauc._settings.config import current
from gpuauc._validation.policy import InputPolicy, ManyLabelsError
from gpuauc._validation.sample import Sample

MAX_ROWS = 2048
"""So few are sorted here. More go straight to a backend, while that saves a tenth of the call."""
_MAX_COUNTED_ROWS = 2**17
_POLICY = InputPolicy.of(convention="greater")
_SCORES = {DTYPES[name].storage: DTYPES[name] for name in ("float32", "float64")}
_LABELS = {dtype.storage: dtype for dtype in DTYPES.values() if dtype.kind != "f"}
_PLACES = np.arange(MAX_ROWS, dtype=np.uint32)


def small_auc(y_true: Any, y_score: Any, backend: str | None) -> float | None:
    """For NumPy vectors of whole labels and of floats. None leaves the rows to the engine.

    That has all the errors and warnings, so up to `MAX_ROWS` only sound rows are taken.
    """
    if not (type(y_true) is type(y_score) is np.ndarray and y_true.shape == y_score.shape):
        return None
    n_rows, dtype, label_type = y_score.size, _SCORES.get(y_score.dtype), _LABELS.get(y_true.dtype)
    if not (dtype and label_type and y_score.ndim == 1 and 0 < n_rows <= _MAX_COUNTED_ROWS):
        return None
    if n_rows > MAX_ROWS:
        truth, scores = Column(y_true, label_type, "y_true"), Column(y_score, dtype, "y_score")
        return _by_a_backend(truth, scores, backend)
    labels, n_pos = y_true.view(label_type.unsigned), int(np.count_nonzero(y_true))
    if labels.item(labels.argmax()) != 1 or n_pos == n_rows:
        return None
    keys = y_score.view(dtype.unsigned)  # The bits of floats that are not negative are in order.
    has_spare_bit = keys.item(keys.argmax()) <= dtype.infinity
    if not has_spare_bit and math.isnan(y_score.item(y_score.argmax())):  # argmax finds any NaN.
        return None
    if not takes_numpy(backend, n_rows):
        return None
    if not has_spare_bit:
        keys, has_spare_bit = dtype.keys(y_score).astype(np.uint64, copy=False), dtype.width < 64
    ranks = (_by_one_sort if has_spare_bit else _by_searching)(keys, labels)
    # Mann and Whitney's U, from the sum of the positives' ranks.
    return (ranks - n_pos * (n_pos - 1)) / (2 * n_pos * (n_rows - n_pos))


def _by_a_backend(truth: Column, scores: Column, requested: str | None) -> float | None:
    if current().memory_limit is not None:
        return None
    backend = choose(requested, scores.size, scores, work="rank")
    if not isinstance(backend, HostBackend) or backend.loads_to_gpu:
        return None
    try:
        wins, ties, found = Sample(backend, truth, scores, None, _POLICY).run(backend.rank_count)
    except (ManyLabelsError, MemoryError):  # The engine explains the one, and retries the other.
        return None
    return auc_of_counts(found.n_pos, found.n_neg, wins, ties)


def _by_one_sort(keys: HostArray, labels: HostArray) -> int:
    """Twice the sum of the positives' ranks, from 0. Tied rows share the mean of their ranks."""
    tagged = keys + keys
    np.add(tagged, labels, tagged, casting="unsafe")
    tagged.sort()
    # A positive comes after the negatives that it ties, and each of those should count half.
    return 2 * int((tagged & 1).dot(_PLACES[: tagged.size])) - count_ties(tagged, 0)


def _by_searching(keys: HostArray, labels: HostArray) -> int:
    """The same, for keys with no bit to spare for the label."""
    pos = keys.compress(labels)
    pos.sort()
    keys.sort()
    first = keys.searchsorted(pos)
    if np.count_nonzero(keys[1:] == keys[:-1]):
        return int(np.add.reduce(first + keys.searchsorted(pos, "right"))) - pos.size
    return 2 * int(np.add.reduce(first))

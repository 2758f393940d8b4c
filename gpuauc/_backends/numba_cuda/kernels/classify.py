"""The first pass: each row's class, and the row counts, by the steps that `Rows` lists."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import add_to_counter, at
from gpuauc._backends.numba_cuda.keys import Coded, Coding, SignedBounds, is_nan, is_within, key_of
from gpuauc._backends.numba_cuda.toolkit import Int8s, Int64s, Labels, Words, cuda, kernel
from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED, RowCounts, Rows

_HIGHEST, _LOWEST = 2**63 - 1, -(2**63)
_LOW_LABEL, _HIGH_LABEL = 5, 6


def classify(rows: Rows, labels: Coded, scores: Coded, weights: Coded) -> tuple[Int8s, RowCounts]:
    """The classes and row counts of the rows, whose columns these are. `weights` may be empty."""
    dtype = rows.labels.dtype
    positive = SignedBounds.of(dtype, rows.positive, rows.positive)
    ignored = SignedBounds.of(dtype, rows.ignored, rows.ignored)
    classes = device.empty(rows.size, np.int8)
    found = device.upload(np.array([0, 0, 0, 0, 0, _HIGHEST, _LOWEST], np.int64))
    arguments = (*labels, *scores, *weights, positive, ignored, classes, found)
    device.launch(_classify, rows.size, *arguments)
    *counts, low, high = device.download(found).tolist()
    return classes, RowCounts(
        *counts, *((low + dtype.top, high + dtype.top) if low <= high else ())
    )


@kernel
def _classify(
    labels: Labels,
    label_coding: Coding,
    scores: Words,
    score_coding: Coding,
    weights: Int64s,
    weight_coding: Coding,
    positive: SignedBounds,
    ignored: SignedBounds,
    classes: Int8s,
    found: Int64s,
) -> None:
    """`found` gathers the fields of a `RowCounts`, with the label keys signed."""
    n_pos = n_neg = nan_scores = nan_labels = bad_weights = 0
    low, high = _HIGHEST, _LOWEST
    for row in range(cuda.grid(1), classes.size, cuda.gridsize(1)):
        i = at(row)
        label = key_of(int(labels[i]), label_coding)
        nan_label = is_nan(label, label_coding)
        nan_score = is_nan(key_of(int(scores[i]), score_coding), score_coding)
        weight = key_of(int(weights[i]), weight_coding) if weights.size else 1
        bad_weight = weight < 0 or 0 < weight_coding.infinity <= weight
        row_class = SKIPPED
        if is_within(label, ignored):
            pass
        elif nan_label or nan_score or bad_weight:
            nan_labels += int(nan_label)
            nan_scores += int(nan_score)
            bad_weights += int(bad_weight)
        elif is_within(label, positive):
            row_class = POSITIVE
            n_pos += 1
        else:
            row_class = NEGATIVE
            n_neg += 1
            low, high = min(low, label), max(high, label)
        classes[i] = row_class if weight != 0 else SKIPPED

    ends = cuda.shared.array(2, np.int64)
    if cuda.threadIdx.x == 0:
        ends[0], ends[1] = _HIGHEST, _LOWEST
    cuda.syncthreads()
    if low < ends[0]:  # Nearly all threads agree, so looking first saves most of the atomics.
        cuda.atomic.min(ends, 0, low)
    if high > ends[1]:
        cuda.atomic.max(ends, 1, high)
    for field, count in enumerate((n_pos, n_neg, nan_scores, nan_labels, bad_weights)):
        add_to_counter(found, field, count)
    if cuda.threadIdx.x == 0:
        cuda.atomic.min(found, _LOW_LABEL, ends[0])
        cuda.atomic.max(found, _HIGH_LABEL, ends[1])


def skip_outside(classes: Int8s, scores: Coded, keys: SignedBounds) -> None:
    device.launch(_skip_outside, classes.size, classes, *scores, keys)


@kernel
def _skip_outside(classes: Int8s, scores: Words, coding: Coding, keys: SignedBounds) -> None:
    for i in range(cuda.grid(1), classes.size, cuda.gridsize(1)):
        if not is_within(key_of(int(scores[i]), coding), keys):
            classes[i] = SKIPPED

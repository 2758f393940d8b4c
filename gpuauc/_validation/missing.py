"""Dropping, or refusing, the rows in which any of several columns has no value."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import is_nan
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, INT32, Array
from gpuauc._validation.policy import (
    InputPolicy,
    NanPolicy,
    bad_weights_error,
    missing_values_error,
)


def complete_rows(
    backend: Backend,
    columns: Sequence[Column],
    nan_policy: NanPolicy,
    weights: Column | None = None,
) -> list[Column]:
    """The columns without the rows of the first axis in which any has a NaN or a null.

    The kernels skip a lone NaN by themselves. This slower way is for nulls, and for columns that
    must stay aligned: a matrix of scores, or two models' scores. It waits for the device.
    Any `weights` lose the same rows, and are returned last. A bad one is an error in a dropped
    row too, as it is in the kernels.
    """
    xp = backend.xp
    dropped = None
    for column in columns:
        absent = _absent(backend, column)
        count = 0 if absent is None else int(xp.count_nonzero(absent))
        if not count:
            continue
        if nan_policy == "raise":
            raise missing_values_error(column.name, count)
        absent = xp.any(xp.reshape(absent, (column.shape[0], -1)), axis=1)
        dropped = absent if dropped is None else dropped | absent
    everything = [*columns, weights] if weights else [*columns]
    if dropped is None:
        return everything
    if weights and xp.any((bad := bad_weights(backend, weights)) & dropped):
        raise bad_weights_error(int(xp.count_nonzero(bad)))
    kept = xp.nonzero(~dropped)[0]
    return [
        column._replace(
            values=xp.take(backend.asarray(column), kept, axis=0),
            on_gpu=backend.on_gpu,
            missing=None,
        )
        for column in everything
    ]


def nulls_as_skipped_labels(
    backend: Backend, labels: Column, scores: Column, policy: InputPolicy
) -> tuple[Column, Column, InputPolicy]:
    """Matrices that keep their shape, in which the kernels skip each cell that has a null.

    Only the labels are marked, since integer scores have no NaN and must stay exact.
    """
    masks = [column.missing for column in (labels, scores) if column.missing is not None]
    if not masks:
        return labels, scores, policy
    xp, is_null = backend.xp, backend.asarray(Column(np.any(masks, axis=0), BOOL))
    if labels.categories is None:
        dtype, mark = FLOAT64, math.nan
        values = xp.reshape(backend.asarray(backend.to_float64(labels)), labels.shape)
    else:
        dtype, mark = INT32, labels.categories.size
        values = xp.astype(backend.asarray(labels), xp.int32)
        unused = max(labels.categories.tolist()) * 2 or "?"  # It sorts after every label.
        labels = labels._replace(categories=np.append(labels.categories.astype(object), unused))
        policy = policy._replace(ignore_index=unused)
    marked = xp.where(is_null, xp.full_like(values, mark), values)
    labels = labels._replace(values=marked, dtype=dtype, on_gpu=backend.on_gpu, missing=None)
    return labels, scores._replace(missing=None), policy


def bad_weights(backend: Backend, weights: Column) -> Array:
    """Which weights are negative or not finite, as a flat array."""
    values = backend.asarray(backend.to_float64(weights))
    return ~backend.xp.isfinite(values) | (values < 0)


def _absent(backend: Backend, column: Column) -> Array | None:
    absent = None if column.missing is None else backend.asarray(Column(column.missing, BOOL))
    if column.dtype.kind != "f":
        return absent
    if column.dtype.name == "bfloat16":
        nans = is_nan(backend, column)
    else:
        nans = backend.xp.isnan(backend.asarray(column))
    return nans if absent is None else nans | absent

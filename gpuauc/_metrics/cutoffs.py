"""Scores against given thresholds, compared as keys so that no floating-point mode matters."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import decoded, keys_of
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, DType
from gpuauc._validation.options import real


def check_threshold(value: object, name: str = "threshold") -> float:
    """An integer stays one, since float64 would round a large one."""
    if math.isnan(number := real(value, name)):
        raise ValueError(f"{name} must be a number, got nan.")
    return int(value) if isinstance(value, numbers.Integral) else number


def count_reached(backend: Backend, scores: Column, thresholds: Sequence[float]) -> Array:
    """For each score, as int8, how many of a few thresholds it is at or above."""
    xp, dtype = backend.xp, scores.dtype.decoded
    keys = keys_of(backend, Column(decoded(backend, scores), dtype, on_gpu=backend.on_gpu))
    counts = xp.zeros(keys.shape[0], dtype=xp.int8, device=backend.device)
    for threshold in thresholds:
        if (least := _least_key(dtype, threshold)) <= dtype.max_key:
            counts += xp.astype(keys >= least - dtype.top, xp.int8)
    return counts


def _least_key(dtype: DType, threshold: float) -> int:
    """The lowest key that reaches the threshold, or one past the last."""
    if dtype.kind == "f":
        # NumPy and torch round it too, so a float32 score of 0.7 is at the threshold 0.7.
        with np.errstate(over="ignore", under="ignore"):
            return int(dtype.keys(np.array([threshold], dtype.storage))[0])
    zero = dtype.top if dtype.kind == "i" else 0
    return math.ceil(min(max(threshold, -zero), dtype.max_key + 1 - zero)) + zero

"""Long doubles as float64, with their order and their ties kept."""

from __future__ import annotations

import math

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, HostArray


def from_long_doubles(array: HostArray, name: str, missing: HostArray | None) -> Column:
    """Rounded down, which changes no comparison ``score >= threshold`` with a float64."""
    with np.errstate(over="ignore", under="ignore"):
        values = array.astype(np.float64)
        column = Column(values, FLOAT64, name, False, missing)
        is_number = ~np.isnan(values)
        if name == "sample_weight" or not ((values != array) & is_number).any():
            return column  # Weights are summed, and never compared.
        np.nextafter(values, -np.inf, out=values, where=values > array)
    distinct, first, ranks = np.unique(array[is_number], return_index=True, return_inverse=True)
    keys = FLOAT64.keys(values[is_number][first])
    if (keys[1:] > keys[:-1]).all():
        return column._replace(inexact="rounded")
    values[is_number] = FLOAT64.values(_apart(keys, distinct <= 1))[ranks]
    return column._replace(inexact="moved apart")


def _apart(keys: HostArray, is_at_most_one: HostArray) -> HostArray:
    """Keys that never fall, moved by a few steps so that they rise. A probability stays one."""
    steps = np.arange(keys.size, dtype=np.uint64)
    raised = np.maximum.accumulate(keys - steps) + steps
    one, infinity = FLOAT64.keys(np.array([1.0, math.inf]))
    capped = np.minimum(raised, np.where(is_at_most_one, one, infinity))
    lowered: HostArray = np.minimum.accumulate((capped - steps)[::-1])[::-1] + steps
    return lowered

"""A quick check of the usual small host batch, where calling a backend costs more than the work."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.records import POSITIVE
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray


def zero_one_classes(labels: Column, scores: Column) -> HostArray | None:
    """The uint8 classes, if every label is 0 or 1 and no score is NaN; otherwise None.

    The columns are NumPy's, in native byte order, and not empty.
    """
    if labels.categories is not None or _has_nan(scores):
        return None
    values = labels.dtype.decode(labels.values)
    is_pos: HostArray = values == POSITIVE
    return is_pos.view(np.uint8) if np.count_nonzero(values) == np.count_nonzero(is_pos) else None


def _has_nan(scores: Column) -> bool:
    values, dtype = scores.values, scores.dtype
    if dtype.kind != "f":
        return False
    if dtype.width == 16:  # NumPy has no quick arithmetic for these.
        return bool((values.view(np.uint16) & (dtype.top - 1)).max() > dtype.infinity)
    highest = values.item(values.argmax())  # argmax stops at the first NaN.
    return bool(highest != highest)

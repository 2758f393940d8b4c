"""Probabilities that rank as their log-odds do, so that one column serves every figure."""

from __future__ import annotations

import numpy as np

from gpuauc._inputs.dtypes import HostArray

_ONE = np.float64(1).view(np.int64)


def distinct_probabilities(odds: HostArray) -> HostArray:
    """They tie only where the log-odds do, and are NaN where those are.

    Confident rows would all round to 1. They get neighbouring floats instead, which moves a
    probability by at most 1e-16 for each distinct one.
    """
    is_known = ~np.isnan(odds)
    distinct, places = np.unique(odds[is_known], return_inverse=True)
    # Positive floats are in the order of their bits, and the next float is one bit higher.
    bits, ranks = np.exp(-np.logaddexp(0, -distinct)).view(np.int64), np.arange(len(distinct))
    bits = np.minimum(np.maximum.accumulate(bits - ranks), _ONE - len(distinct) + 1) + ranks
    probabilities = np.full(odds.shape, np.nan)
    probabilities[is_known] = bits.view(np.float64)[places]
    return probabilities

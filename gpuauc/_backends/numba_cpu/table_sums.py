"""Sums over an unweighted tie table, each in one pass."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import at, on_stack
from gpuauc._backends.records import PRECISION_BITS, Table
from gpuauc._inputs.dtypes import HostArray

_DIGIT_BITS = PRECISION_BITS // 3
_DIGIT = float(2**_DIGIT_BITS)
# With fewer rows than this in each class, no sum here passes 2**63.
_MAX_ROWS = 2**31
# A shorter table does not repay compiling.
_MIN_ENTRIES = 2**14
_STEP = 512


def pairs(table: Table) -> tuple[int, int] | None:
    if table.pos.size < _MIN_ENTRIES:
        return None
    n_pos, n_neg, wins, ties = _pairs(table.pos, table.neg)
    return (wins, ties) if max(n_pos, n_neg) < _MAX_ROWS else None


def precisions(table: Table, pos_above: int, neg_above: int) -> int | None:
    if table.pos.size < _MIN_ENTRIES:
        return None
    pos, neg = np.ascontiguousarray(table.pos), np.ascontiguousarray(table.neg)
    n_pos, high, middle, low = _precisions(pos, neg, pos_above, neg_above)
    total = (((high << _DIGIT_BITS) + middle) << _DIGIT_BITS) + low
    return total if n_pos < _MAX_ROWS else None


@kernel
def _pairs(pos: HostArray, neg: HostArray) -> tuple[int, int, int, int]:
    tp = fp = wins = ties = 0
    for i in range(pos.size):
        wins += tp * neg[i]
        ties += pos[i] * neg[i]
        tp += pos[i]
        fp += neg[i]
    return tp, fp, wins, ties


@kernel
def _precisions(
    pos: HostArray, neg: HostArray, pos_above: int, neg_above: int
) -> tuple[int, int, int, int]:
    """Each precision is cut into three digits, which rounds nothing, and they are summed apart."""
    tp, predicted = pos_above, pos_above + neg_above
    high = middle = low = 0
    counts, tps = on_stack(np.int64, _STEP), on_stack(np.int64, _STEP)
    predicteds = on_stack(np.int64, _STEP)
    for start in range(0, pos.size, _STEP):
        # Entries with no positives are written over, which spares a mispredicted branch.
        n_kept, some_pos, some_neg = 0, at(pos, start), at(neg, start)
        for i in range(min(_STEP, pos.size - start)):
            count = some_pos[i]
            tp += count
            predicted += count + some_neg[i]
            counts[n_kept], tps[n_kept], predicteds[n_kept] = count, tp, predicted
            n_kept += count > 0
        for k in range(n_kept):
            first = np.float64(tps[k]) / np.float64(predicteds[k]) * _DIGIT
            second = (first - np.floor(first)) * _DIGIT
            third = (second - np.floor(second)) * _DIGIT
            high += counts[k] * np.int64(first)
            middle += counts[k] * np.int64(second)
            low += counts[k] * np.int64(third)
    return tp - pos_above, high, middle, low

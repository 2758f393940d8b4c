"""Running totals down a tie table: the true and false positives at each threshold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._validation.policy import NO_WEIGHT

# On the host, a fresh array as long as a large table costs more in page faults than the arithmetic
# on it, while a few arrays of this length stay in the L2 cache.
_HOST_BLOCK = 2**15
# On a GPU, a block only keeps each call of its array library under 2**31 items.
_GPU_BLOCK = 2**30

SAFE_PAIRS = 1e200
"""Where the product of the class totals is beyond this or its inverse, shares replace weights."""


def lift(total: float) -> float:
    """What to multiply weights of this total by, so that a fraction of one keeps its digits.

    Subnormal weights add and divide exactly, but their products round to a few bits. This is a
    power of two, which rounds nothing.
    """
    return 2.0**600 if total < 1 / SAFE_PAIRS else 1.0


class Steps(NamedTuple):
    """Consecutive entries of a table as steps of its ROC curve, in float64."""

    pos: Array
    neg: Array
    tp: Array
    fp: Array
    """The totals down to each entry, its own included."""


def block_length(backend: Backend) -> int:
    return _GPU_BLOCK if backend.on_gpu else _HOST_BLOCK


def blocks(backend: Backend, size: int) -> Iterator[slice]:
    """Slices that cut an array into the pieces that are quickest to work on."""
    length = block_length(backend)
    return (slice(start, min(start + length, size)) for start in range(0, size, length))


def is_weighted(backend: Backend, table: Table) -> bool:
    return bool(table.pos.dtype == backend.xp.float64)


def class_totals(backend: Backend, table: Table) -> tuple[float, float]:
    """The positives' total and the negatives': Python integers, unless the table is weighted."""
    xp = backend.xp
    if not is_weighted(backend, table):
        return int(xp.sum(table.pos)), int(xp.sum(table.neg))
    with np.errstate(over="ignore"):
        return finite_totals(float(xp.sum(table.pos)), float(xp.sum(table.neg)))


def finite_totals(total_pos: float, total_neg: float) -> tuple[float, float]:
    if not math.isfinite(2 * (total_pos + total_neg)):
        raise ValueError("sample_weight adds up to more than float64 holds; scale it down.")
    return total_pos, total_neg


def both_totals(backend: Backend, table: Table, what: str) -> tuple[float, float]:
    """`class_totals`, or an error if a class is absent. `what` names the result that needs both."""
    totals = class_totals(backend, table)
    if not all(totals):
        raise ValueError(f"{absent_class(*totals)}, and {what} needs both classes.")
    return totals


def absent_class(total_pos: float, total_neg: float) -> str:
    """Why a class has a total of zero, as the start of a sentence."""
    if total_pos or total_neg:
        return f"y_true has no {'negative' if total_pos else 'positive'} rows"
    return NO_WEIGHT if isinstance(total_pos, float) else "no row is left"


def running_sums(backend: Backend, values: Array) -> Iterator[tuple[slice, Array]]:
    """Each block of `values` with its running sums, in their own dtype. They never fall."""
    xp, size = backend.xp, values.shape[0]
    # On the host, a compiled backend sums floats four times as fast as NumPy.
    by_backend = values.dtype == xp.float64 and size > _HOST_BLOCK and not backend.on_gpu
    carried = None
    for block in blocks(backend, size):
        if by_backend:
            ends = xp.asarray([0, block.stop - block.start], device=backend.device)
            sums = backend.segmented_cumsum(values[block], ends)
        else:
            sums = xp.cumulative_sum(values[block])
        if carried is not None:
            sums += carried
        carried = sums[-1]
        yield block, sums


def steps(backend: Backend, table: Table) -> Iterator[Steps]:
    """The table, block by block from the highest score. The arrays are only to be read."""
    xp = backend.xp
    sides = running_sums(backend, table.pos), running_sums(backend, table.neg)
    for (block, tp), (_, fp) in zip(*sides, strict=True):
        arrays = table.pos[block], table.neg[block], tp, fp
        yield Steps(*(xp.astype(array, xp.float64, copy=False) for array in arrays))


def from_origin(backend: Backend, values: Array, keep: Array | None = None) -> Array:
    """A new float64 array: 0, then the running sums of `values` at the entries to `keep`."""
    return after(backend, 0.0, running_sums(backend, values), values.shape[0], keep)


def after(
    backend: Backend,
    first: float,
    pieces: Iterator[tuple[slice, Array]],
    size: int,
    keep: Array | None,
) -> Array:
    """A new float64 array: `first`, then those of the `size` items in `pieces` to `keep`."""
    xp = backend.xp
    n_kept = size if keep is None else int(xp.count_nonzero(keep))
    out = xp.empty(1 + n_kept, dtype=xp.float64, device=backend.device)
    out[:1] = first
    start = 1
    for block, piece in pieces:
        if keep is not None:
            # Several times faster than a boolean index, unless the mask has long runs.
            piece = xp.take(piece, xp.nonzero(keep[block])[0])
        stop = start + piece.shape[0]
        out[start:stop] = xp.astype(piece, xp.float64, copy=False)
        start = stop
    return out

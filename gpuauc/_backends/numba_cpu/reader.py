"""Turning a block of rows into keys and cells, by the steps that `Rows` lists.

Each column has a loop of its own over a block that stays in the first-level cache, so that the
compiler vectorises it. What cannot be vectorised, counting or moving rows, is left to the caller.
"""

from __future__ import annotations

from typing import Any

import numba
import numpy as np

from gpuauc._backends.numba_cpu.compiling import callback, helper
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    Word,
    at,
    call,
    like,
    on_stack,
    pointer_to,
    shift_right,
)
from gpuauc._backends.records import N_COUNTERS

BLOCK = 512  # A longer block pushes the caller's own tables out of that cache.
NO_CELL = 2**32 - 1
LOW_KEY, HIGH_KEY = N_COUNTERS, N_COUNTERS + 1
"""After the row counts, kernels keep the maxima of ``~key`` and ``key`` in the same way."""

# A row's flags. One that counts has none, or only the first.
_POSITIVE, _ZERO_WEIGHT, _NAN_SCORE, _NAN_LABEL, _BAD_WEIGHT, _IGNORED = 1, 2, 4, 8, 16, 32
_UNCOUNTED = _NAN_SCORE | _NAN_LABEL | _BAD_WEIGHT | _IGNORED


@helper
def read_block(
    source: Any, start: int, n: int, keys: Pointer, cells: Pointer, counters: Pointer
) -> None:
    """Read up to `BLOCK` rows from `start`, and add their row counts into `counters`.

    A row's key is given less the grid's lowest. Its uint32 cell is the flat index of
    ``[segment, bin, class]``, or `NO_CELL` if the row is skipped or off the grid.
    """
    labels, scores = source.labels, source.scores
    first_label = pointer_to(labels.address + start * labels.itemsize, np.uint8)
    first_score = pointer_to(scores.address + start * scores.itemsize, np.uint8)
    call(source.reader, (source, start, n, first_label, first_score, keys, cells, counters))


def compile_reader(record: Any, labels: Any, scores: Any, keys: Any) -> Any:
    """What `read_block` calls, for these unsigned dtypes. So kernels serve every input dtype."""
    items = map(numba.from_dtype, (labels, scores, keys, np.uint32, np.uint64))
    pointers = map(numba.types.CPointer, items)
    signature = numba.void(numba.from_dtype(record), numba.int64, numba.int64, *pointers)
    return callback(_read, signature, f"{labels}_{scores}_")


def _read(
    source: Any,
    start: int,
    n: int,
    labels: Pointer,
    scores: Pointer,
    keys: Pointer,
    cells: Pointer,
    counters: Pointer,
) -> None:
    flags = on_stack(np.uint8, BLOCK)
    for i in range(n):
        flags[i] = 0
    if source.weights.address:
        _flag_weights(source.weights, start, n, flags)
    seen, n_pos, low_label, high_label = _flag_labels(labels, source, n, flags)
    low, high = _read_scores(scores, source, n, flags, keys, cells)
    if low < source.scores.lowest or high > source.scores.highest:
        low, high = _flag_nans(source, n, flags, keys, cells)
        seen, n_pos, low_label, high_label = _flag_labels(labels, source, n, flags)
    if source.n_segments > 1:
        _add_segments(source, start, n, cells)

    if seen & _UNCOUNTED:
        _count_flags(flags, n, counters)
    else:
        counters[0] += n_pos
        counters[1] += np.uint64(n) - n_pos
    if low_label <= high_label:
        counters[5], counters[6] = max(counters[5], ~low_label), max(counters[6], high_label)
    counters[LOW_KEY] = max(counters[LOW_KEY], ~low)
    counters[HIGH_KEY] = max(counters[HIGH_KEY], high)


@helper
def _key(items: Pointer, i: int, flip: Word, plain: Word) -> Word:
    return like(items, -items[i] if items[i] > plain else items[i] ^ flip)


@helper
def _flag_weights(encoding: Any, start: int, n: int, flags: Pointer) -> None:
    bits = at(pointer_to(encoding.address, np.uint64), start)
    flip, plain, zero, highest = encoding.flip, encoding.plain, encoding.lowest, encoding.highest
    for i in range(n):
        key = _key(bits, i, flip, plain)
        flags[i] = _ZERO_WEIGHT * (key == zero) | _BAD_WEIGHT * ((key < zero) | (key > highest))


@helper
def _flag_labels(bits: Pointer, source: Any, n: int, flags: Pointer) -> tuple[Word, ...]:
    """Returns every flag seen, the positives, and the lowest and highest negative's key."""
    encoding = source.labels
    flip, plain = like(bits, encoding.flip), like(bits, encoding.plain)
    lowest, highest = like(bits, encoding.lowest), like(bits, encoding.highest)
    has_positive, positive = source.has_positive != 0, like(bits, source.positive)
    has_ignored, ignored = source.has_ignored != 0, like(bits, source.ignored)
    low, high, seen, n_pos = highest, lowest, np.uint8(0), np.uint16(0)
    for i in range(n):
        key = _key(bits, i, flip, plain)
        flag = np.uint8(flags[i] | (has_positive & (key == positive)))
        flag = np.uint8(flag | _NAN_LABEL * ((key < lowest) | (key > highest)))
        flag = np.uint8(_IGNORED) if has_ignored & (key == ignored) else flag
        flags[i] = flag
        is_negative = np.uint8(flag & ~_ZERO_WEIGHT) == 0
        low = min(low, key if is_negative else highest)
        high = max(high, key if is_negative else lowest)
        seen, n_pos = np.uint8(seen | flag), np.uint16(n_pos + (flag & _POSITIVE))
    return np.uint64(seen), np.uint64(n_pos), np.uint64(low), np.uint64(high)


@helper
def _read_scores(
    bits: Pointer, source: Any, n: int, flags: Pointer, keys: Pointer, cells: Pointer
) -> tuple[Word, Word]:
    """Fill in keys and cells as if no score were NaN. Returns the lowest and highest key."""
    flip, plain = like(bits, source.scores.flip), like(bits, source.scores.plain)
    first, span = like(keys, source.low), like(keys, source.span)
    shift, bin_mask = source.shift, np.uint32(source.bin_mask)
    low, high = like(bits, -1), like(bits, 0)
    for i in range(n):
        key, flag = _key(bits, i, flip, plain), np.uint32(flags[i])
        low, high = min(low, key), max(high, key)
        keys[i] = offset = like(keys, key - first)
        cell = np.uint32(2 * (np.uint32(shift_right(offset, shift)) & bin_mask) + flag)
        cells[i] = cell if (flag <= _POSITIVE) & (offset <= span) else np.uint32(NO_CELL)
    return np.uint64(low), np.uint64(high)


@helper
def _flag_nans(
    source: Any, n: int, flags: Pointer, keys: Pointer, cells: Pointer
) -> tuple[Word, Word]:
    """Take back the cells of NaN scores. Returns the lowest and highest key of the others."""
    lowest, highest = like(keys, source.scores.lowest), like(keys, source.scores.highest)
    first, low, high = like(keys, source.low), highest, lowest
    for i in range(n):
        key = like(keys, keys[i] + first)
        is_nan = (key < lowest) | (key > highest)
        flags[i] |= _NAN_SCORE * is_nan
        cells[i] |= NO_CELL * is_nan
        low, high = min(low, highest if is_nan else key), max(high, lowest if is_nan else key)
    return np.uint64(low), np.uint64(high)


@helper
def _count_flags(flags: Pointer, n: int, counters: Pointer) -> None:
    n_pos = n_neg = nan_scores = nan_labels = bad_weights = np.uint16(0)
    for i in range(n):
        flag = np.uint8(flags[i] & ~_ZERO_WEIGHT)
        n_pos, n_neg = np.uint16(n_pos + (flag == _POSITIVE)), np.uint16(n_neg + (flag == 0))
        nan_scores = np.uint16(nan_scores + (flag & _NAN_SCORE != 0))
        nan_labels = np.uint16(nan_labels + (flag & _NAN_LABEL != 0))
        bad_weights = np.uint16(bad_weights + (flag & _BAD_WEIGHT != 0))
    for field, count in enumerate((n_pos, n_neg, nan_scores, nan_labels, bad_weights)):
        counters[field] += count


@helper
def _add_segments(source: Any, start: int, n: int, cells: Pointer) -> None:
    stride = np.uint32(2 * source.n_bins)
    if source.segments:
        segments = at(pointer_to(source.segments, np.uint32), start)
        for i in range(n):
            cells[i] += np.uint32(0 if cells[i] == NO_CELL else np.uint32(segments[i] * stride))
        return
    n_columns = source.n_segments
    column = start % n_columns
    for i in range(n):
        cells[i] += np.uint32(0 if cells[i] == NO_CELL else column * stride)
        column = column + 1 if column + 1 < n_columns else 0

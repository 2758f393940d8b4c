"""Turning a block of rows into keys and cells, by the steps that `Rows` lists.

A row's *cell* is its flat index in a table of ``[segment, bin, class]``.

Each column is read by a *stage*: a vectorised loop over a block that stays in the first-level
cache. A stage is compiled for its column's width alone and called by its address, so the kernels
that read blocks are compiled once for all input dtypes. The stages handle what is common: one
negative label, ignored rows, NaNs and zero weights. A block with anything else, which is nearly
always an error, is *irregular*, and is then gone through row by row.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import (
    Pointer,
    Word,
    at,
    call,
    larger,
    like,
    on_stack,
    pointer_to,
    prefetch_to_read,
    shift_right,
    smaller,
    to_key,
)
from gpuauc._backends.records import N_COUNTERS

BLOCK = 512  # A longer block pushes the caller's own tables out of the first-level cache.
GROUP = 16
"""Kernels go through a block in groups of this many rows, and call `read_ahead` for each."""
NO_CELL = 2**32 - 2
"""A row that is skipped or off the grid has this cell, or the one after it."""
IGNORED, _NAN_LABEL = -1, -2
"""The stages' classes besides 0 and 1. Either, ORed into a cell, makes it no cell."""

# The counters of `RowCounts.from_counters`, and after them the maxima of ``~key`` and ``key``.
_N_POS, _N_NEG, _NAN_SCORES, _NAN_LABELS, _BAD_WEIGHTS, _LOW_LABEL, _HIGH_LABEL = range(N_COUNTERS)
LOW_KEY, HIGH_KEY = N_COUNTERS, N_COUNTERS + 1
# The stages report on one block in the same layout, with one more word.
_IRREGULAR, _N_FOUND = HIGH_KEY + 1, HIGH_KEY + 2


def read_block(
    source: Any, start: int, n: int, keys: Pointer, cells: Pointer, counters: Pointer
) -> None:
    """Read up to `BLOCK` rows from `start`, and add what is found in them into `counters`.

    Kernels run it as ``call(source.read_block, (source, start, n, keys, cells, counters))``. `keys`
    gets each key less the grid's lowest, in the scores' `key_type`. `cells` is uint32, and has
    `NO_CELL` from `n` to `BLOCK`.
    """
    classes, found = on_stack(np.int8, BLOCK), on_stack(np.uint64, _N_FOUND)
    labels, scores, weights = source.labels, source.scores, source.weights
    call(labels.stage, (source, labels.address, start, n, classes, found))
    call(scores.stage, (source, scores.address, start, n, classes, keys, cells, found))
    if weights.address:
        call(weights.stage, (source, weights.address, start, n, cells, found))
    counters[LOW_KEY] = larger(counters[LOW_KEY], ~found[LOW_KEY])
    counters[HIGH_KEY] = larger(counters[HIGH_KEY], found[HIGH_KEY])
    if not found[_IRREGULAR]:
        for field in range(_BAD_WEIGHTS):
            counters[field] += found[field]
        if found[_N_NEG]:
            counters[_LOW_LABEL] = larger(counters[_LOW_LABEL], ~found[_LOW_LABEL])
            counters[_HIGH_LABEL] = larger(counters[_HIGH_LABEL], found[_LOW_LABEL])
    else:
        call(source.check_rows, (source, start, n, cells, counters))
    if source.n_segments > 1:
        call(source.add_segments, (source, start, n, cells))
    for i in range(n, BLOCK):
        cells[i] = NO_CELL


@helper
def read_ahead(column: Any, row: int) -> None:
    """Have the items of a group, one block on from `row`, fetched while the kernel works."""
    address = column.address + (row + BLOCK) * column.itemsize
    prefetch_to_read(address)
    prefetch_to_read(address + GROUP // 2 * column.itemsize)


def read_labels(
    source: Any, column: Pointer, start: int, n: int, classes: Pointer, found: Pointer
) -> None:
    """Labels are compared as bits, and only the negative one is made a key."""
    bits, labels = at(column, start), source.labels
    positive, ignored = like(bits, source.positive_bits), like(bits, source.ignored_bits)
    if_positive, if_ignored = source.if_positive, source.if_ignored
    magnitude, infinity = like(bits, labels.plain), like(bits, source.infinite_label)
    n_pos = n_neg = n_nans = np.uint16(0)
    in_any, in_all = like(bits, 0), like(bits, -1)  # The bits set in the negatives.
    for i in range(n):
        label = bits[i]
        kind = np.int8(_NAN_LABEL if like(bits, label & magnitude) > infinity else 0)
        kind = np.int8(kind | (if_positive if label == positive else np.int8(0)))
        classes[i] = kind = np.int8(kind | (if_ignored if label == ignored else np.int8(0)))
        in_any = like(bits, in_any | (label if kind == 0 else like(bits, 0)))
        in_all = like(bits, in_all & (label if kind == 0 else like(bits, -1)))
    for i in range(n):
        n_pos, n_neg = np.uint16(n_pos + (classes[i] == 1)), np.uint16(n_neg + (classes[i] == 0))
        n_nans = np.uint16(n_nans + (classes[i] == _NAN_LABEL))
    key = np.uint64(to_key(in_any, labels.flip, labels.plain))
    # -0.0 has the key of 0.0, but other bits.
    kind = (key == source.positive) * if_positive | (key == source.ignored) * if_ignored
    found[_IRREGULAR] = (n_neg != 0) & ((in_any != in_all) | (kind != 0))
    found[_N_POS], found[_N_NEG], found[_NAN_LABELS] = n_pos, n_neg, n_nans
    found[_LOW_LABEL], found[_NAN_SCORES] = key, 0


def read_scores(
    source: Any,
    column: Pointer,
    start: int,
    n: int,
    classes: Pointer,
    keys: Pointer,
    cells: Pointer,
    found: Pointer,
) -> None:
    """Keys and cells are filled in as if no score were NaN. A block with one is then corrected."""
    bits, scores = at(column, start), source.scores
    flip, plain = scores.flip, scores.plain
    first, span = like(keys, source.low), like(keys, source.span)
    shift, bin_mask = source.shift, np.uint32(source.bin_mask)
    low, high = like(keys, -1), like(keys, 0)
    for i in range(n):
        key = like(keys, to_key(bits[i], flip, plain))
        low, high = smaller(low, key), larger(high, key)
        keys[i] = offset = like(keys, key - first)
        bin_ = np.uint32(shift_right(offset, shift)) & bin_mask
        cells[i] = np.int64(2 * bin_) | classes[i] | -np.int64(offset > span)
    lowest, highest = like(keys, scores.lowest), like(keys, scores.highest)
    if (low < lowest) | (high > highest):
        low, high = highest, lowest
        n_pos = n_neg = n_nans = np.uint32(0)
        for i in range(n):
            key = like(keys, keys[i] + first)
            is_nan = (key < lowest) | (key > highest)
            cells[i] |= -np.int64(is_nan)
            n_pos = np.uint32(n_pos + (is_nan & (classes[i] == 1)))
            n_neg = np.uint32(n_neg + (is_nan & (classes[i] == 0)))
            n_nans = np.uint32(n_nans + (is_nan & (classes[i] != IGNORED)))
            if_nan = like(keys, -np.int64(is_nan))
            low, high = smaller(low, like(keys, key | if_nan)), larger(high, key & ~if_nan)
        found[_N_POS] -= n_pos
        found[_N_NEG] -= n_neg
        found[_NAN_SCORES] = n_nans
    found[LOW_KEY], found[HIGH_KEY] = low, high


def read_weights(
    source: Any, column: Pointer, start: int, n: int, cells: Pointer, found: Pointer
) -> None:
    bits, weights = at(column, start), source.weights
    flip, plain = weights.flip, weights.plain
    zero, highest = like(bits, weights.lowest), like(bits, weights.highest)
    low, high = highest, zero
    for i in range(n):
        key = to_key(bits[i], flip, plain)
        low, high = smaller(low, key), larger(high, key)
    found[_IRREGULAR] |= (low < zero) | (high > highest)
    if low <= zero:
        for i in range(n):
            cells[i] |= -np.int64(to_key(bits[i], flip, plain) == zero)


def check_rows(source: Any, start: int, n: int, cells: Pointer, counters: Pointer) -> None:
    """Count an irregular block's rows, and correct the cells that the stages gave them."""
    labels, scores, weights = source.labels, source.scores, source.weights
    for i in range(n):
        label = _key_at(labels, start + i)
        score, weight = _key_at(scores, start + i), _key_at(weights, start + i)
        is_heeded = (label != source.ignored) | (source.if_ignored == 0)
        nan_label = is_heeded & ((label < labels.lowest) | (label > labels.highest))
        nan_score = is_heeded & ((score < scores.lowest) | (score > scores.highest))
        bad_weight = is_heeded & ((weight < weights.lowest) | (weight > weights.highest))
        is_valid = is_heeded & ~(nan_label | nan_score | bad_weight)
        is_pos = is_valid & (label == source.positive) & (source.if_positive != 0)
        if_negative = np.uint64(-np.int64(is_valid & ~is_pos))
        cells[i] |= np.int64(is_pos) | np.int64(is_valid) - 1
        counters[_N_POS] += is_pos
        counters[_N_NEG] -= if_negative
        counters[_NAN_SCORES] += nan_score
        counters[_NAN_LABELS] += nan_label
        counters[_BAD_WEIGHTS] += bad_weight
        counters[_LOW_LABEL] = larger(counters[_LOW_LABEL], ~label & if_negative)
        counters[_HIGH_LABEL] = larger(counters[_HIGH_LABEL], label & if_negative)


def add_segments(source: Any, start: int, n: int, cells: Pointer) -> None:
    stride = np.uint32(2 * source.n_bins)
    if source.segments:
        segments = at(pointer_to(source.segments, np.uint32), start)
        for i in range(n):
            cells[i] += np.uint32(0 if cells[i] >= NO_CELL else np.uint32(segments[i] * stride))
        return
    n_columns = source.n_segments
    column = start % n_columns
    for i in range(n):
        cells[i] += np.uint32(0 if cells[i] >= NO_CELL else column * stride)
        column = column + 1 if column + 1 < n_columns else 0


@helper
def _key_at(column: Any, row: int) -> Word:
    """The key of one item of any width. An absent column's is 0."""
    address, size = column.address + row * column.itemsize, column.itemsize
    bits = np.uint64(0)
    if size == 1:
        bits = np.uint64(pointer_to(address, np.uint8)[0])
    elif size == 2:
        bits = np.uint64(pointer_to(address, np.uint16)[0])
    elif size == 4:
        bits = np.uint64(pointer_to(address, np.uint32)[0])
    elif size == 8:
        bits = pointer_to(address, np.uint64)[0]
    return to_key(bits, column.flip, column.plain) & column.max_key

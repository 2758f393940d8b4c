"""Turning a block of rows into keys and cells, by the steps that `Rows` lists.

A row's *cell* is its flat index in a table of ``[segment, bin, class]``.

Each column is read by a *stage*: a vectorised loop over a block that stays in the first-level
cache. A stage is compiled for its column's width alone and called by its address, so the kernels
that read blocks are compiled once for all input dtypes.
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
_IGNORED, _FAULTY = -1, -2
"""The stages' classes besides 0 and 1. Either, ORed into a cell, makes it no cell."""

# The counters of `RowCounts.from_counters`, and after them the maxima of ``~key`` and ``key``. The
# stages report on one block in the same layout, but with no word complemented.
_N_POS, _N_NEG, _NAN_SCORES, _NAN_LABELS, _BAD_WEIGHTS, _LOW_LABEL, _HIGH_LABEL = range(N_COUNTERS)
LOW_KEY, HIGH_KEY, _N_FOUND = N_COUNTERS, N_COUNTERS + 1, N_COUNTERS + 2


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
        call(weights.stage, (source, weights.address, start, n, classes, cells, found))
    for field in range(_LOW_LABEL):
        counters[field] += found[field]
    counters[LOW_KEY] = larger(counters[LOW_KEY], ~found[LOW_KEY])
    counters[HIGH_KEY] = larger(counters[HIGH_KEY], found[HIGH_KEY])
    if found[_N_NEG]:
        if found[_LOW_LABEL] != found[_HIGH_LABEL]:
            call(source.find_label_range, (source, labels.address, start, n, classes, found))
        counters[_LOW_LABEL] = larger(counters[_LOW_LABEL], ~found[_LOW_LABEL])
        counters[_HIGH_LABEL] = larger(counters[_HIGH_LABEL], found[_HIGH_LABEL])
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
    """Labels are compared as bits, which takes fewer instructions than making keys of them.

    The negatives' label range is right only if its two ends are equal, as they usually are.
    """
    bits, labels, positive, ignored = (
        at(column, start),
        source.labels,
        source.positive,
        source.ignored,
    )
    positive_bits, positive_mask = like(bits, positive.bits), like(bits, positive.mask)
    ignored_bits, ignored_mask = like(bits, ignored.bits), like(bits, ignored.mask)
    magnitude, infinity = like(bits, labels.plain), like(bits, source.infinite_label)
    in_any = in_all = like(bits, 0)  # The bits that are set in the negatives.
    seen = like(bits, 0)
    for i in range(n):
        classes[i], seen = bits[i], like(bits, seen | bits[i])
    if (seen > 1) | (source.labels_are_classes == 0):
        in_all = like(bits, -1)
        for i in range(n):
            label = bits[i]
            kind = np.int8(like(bits, label & positive_mask) == positive_bits)
            kind = np.int8(_FAULTY) if like(bits, label & magnitude) > infinity else kind
            kind = np.int8(_IGNORED) if like(bits, label & ignored_mask) == ignored_bits else kind
            classes[i] = kind
            in_any = like(bits, in_any | (label if kind == 0 else like(bits, 0)))
            in_all = like(bits, in_all & (label if kind == 0 else like(bits, -1)))
    n_pos = n_neg = n_nans = np.uint16(0)
    for i in range(n):
        n_pos, n_neg = np.uint16(n_pos + (classes[i] == 1)), np.uint16(n_neg + (classes[i] == 0))
        n_nans = np.uint16(n_nans + (classes[i] == _FAULTY))
    found[_N_POS], found[_N_NEG], found[_NAN_LABELS] = n_pos, n_neg, n_nans
    found[_NAN_SCORES] = found[_BAD_WEIGHTS] = 0
    found[_LOW_LABEL] = key = np.uint64(to_key(in_any, labels.flip, labels.plain))
    found[_HIGH_LABEL] = key if in_any == in_all else ~key


def read_no_labels(
    source: Any, column: Pointer, start: int, n: int, classes: Pointer, found: Pointer
) -> None:
    """In place of `read_labels`: every row has the label 0."""
    for i in range(n):
        classes[i] = 0
    for field in range(N_COUNTERS):
        found[field] = 0
    found[_N_NEG] = n


def find_label_range(
    source: Any, column: Pointer, start: int, n: int, classes: Pointer, found: Pointer
) -> None:
    bits, flip, plain = at(column, start), source.labels.flip, source.labels.plain
    low, high = like(bits, -1), like(bits, 0)
    for i in range(n):
        key, unless_negative = to_key(bits[i], flip, plain), like(bits, -np.int8(classes[i] != 0))
        low, high = smaller(low, key | unless_negative), larger(high, key & ~unless_negative)
    found[_LOW_LABEL], found[_HIGH_LABEL] = low, high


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
        low, high, is_nan = highest, lowest, on_stack(np.int8, BLOCK)
        for i in range(n):
            key = like(keys, keys[i] + first)
            is_nan[i] = if_nan = like(keys, -np.int64((key < lowest) | (key > highest)))
            low, high = smaller(low, key | if_nan), larger(high, key & ~if_nan)
        found[_NAN_SCORES] = _skip_faults(is_nan, n, classes, cells, found)
    found[LOW_KEY], found[HIGH_KEY] = low, high


def read_weights(
    source: Any,
    column: Pointer,
    start: int,
    n: int,
    classes: Pointer,
    cells: Pointer,
    found: Pointer,
) -> None:
    bits, weights = at(column, start), source.weights
    flip, plain = weights.flip, weights.plain
    zero, highest = like(bits, weights.lowest), like(bits, weights.highest)
    low, high = highest, zero
    for i in range(n):
        key = to_key(bits[i], flip, plain)
        low, high = smaller(low, key), larger(high, key)
    if (low <= zero) | (high > highest):
        is_bad = on_stack(np.int8, BLOCK)
        for i in range(n):
            key = to_key(bits[i], flip, plain)
            cells[i] |= -np.int64(key == zero)
            is_bad[i] = (key < zero) | (key > highest)
        found[_BAD_WEIGHTS] = _skip_faults(is_bad, n, classes, cells, found)


@helper
def _skip_faults(
    is_fault: Pointer, n: int, classes: Pointer, cells: Pointer, found: Pointer
) -> Word:
    """Take back the class and the cell of each row with a fault. Counts those not ignored."""
    n_pos = n_neg = n_faults = np.uint16(0)
    for i in range(n):
        kind = classes[i] if is_fault[i] else np.int8(_IGNORED)
        n_pos, n_neg = np.uint16(n_pos + (kind == 1)), np.uint16(n_neg + (kind == 0))
        n_faults = np.uint16(n_faults + (kind != _IGNORED))
        classes[i] = kind = np.int8(_FAULTY) if kind != _IGNORED else classes[i]
        cells[i] |= kind
    found[_N_POS] -= n_pos
    found[_N_NEG] -= n_neg
    return n_faults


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

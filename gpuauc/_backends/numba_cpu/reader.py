"""Turning a block of rows into keys and cells, by the steps that `Rows` lists.

Each step is a loop of its own over a block that stays in the first-level cache, so that the
compiler vectorises it. What cannot be vectorised, counting or moving rows, is left to the caller.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.numba_cpu.compiling import helper
from gpuauc._backends.numba_cpu.intrinsics import Pointer, Word, at, like, pointer_to, shift_right
from gpuauc._backends.numba_cpu.source import HIGH_KEY, LOW_KEY

BLOCK = 1024
NO_CELL = 2**32 - 1

# While a block is read, a row's cell holds these flags.
_POSITIVE, _ZERO_WEIGHT, _NAN_SCORE, _NAN_LABEL, _BAD_WEIGHT, _IGNORED = 1, 2, 4, 8, 16, 32
_FAULTS = _NAN_SCORE | _NAN_LABEL | _BAD_WEIGHT


@helper
def read_block(
    source: Any, start: int, n: int, keys: Pointer, cells: Pointer, counters: Pointer
) -> None:
    """Read up to `BLOCK` rows from `start`, and add their tally into `counters`.

    A row's key is given less the grid's lowest. Its uint32 cell is the flat index of
    ``[segment, bin, class]``, or `NO_CELL` if the row is skipped or off the grid.
    """
    scores, labels = source.scores, source.labels
    address = scores.address + start * scores.itemsize
    if like(keys, 2**32) != 0:
        low, high = _read_keys(pointer_to(address, np.uint64), scores, n, keys, cells)
    elif scores.itemsize == 4:
        low, high = _read_keys(pointer_to(address, np.uint32), scores, n, keys, cells)
    elif scores.itemsize == 2:
        low, high = _read_keys(pointer_to(address, np.uint16), scores, n, keys, cells)
    else:
        low, high = _read_keys(pointer_to(address, np.uint8), scores, n, keys, cells)
    if low < scores.lowest or high > scores.highest:
        low, high = _flag_nans(scores, n, keys, cells)
    counters[LOW_KEY] = max(counters[LOW_KEY], ~low)
    counters[HIGH_KEY] = max(counters[HIGH_KEY], high)

    if source.weights.address:
        _flag_weights(source.weights, start, n, cells)

    address = labels.address + start * labels.itemsize
    if labels.itemsize == 1:
        _flag_labels(pointer_to(address, np.uint8), source, n, cells, counters)
    elif labels.itemsize == 2:
        _flag_labels(pointer_to(address, np.uint16), source, n, cells, counters)
    elif labels.itemsize == 4:
        _flag_labels(pointer_to(address, np.uint32), source, n, cells, counters)
    else:
        _flag_labels(pointer_to(address, np.uint64), source, n, cells, counters)

    _flags_to_cells(source, n, keys, cells)
    if source.n_segments > 1:
        _add_segments(source, start, n, cells)


@helper
def _key(items: Pointer, i: int, flip: Word, plain: Word) -> Word:
    return like(items, -items[i] if items[i] > plain else items[i] ^ flip)


@helper
def _read_keys(
    bits: Pointer, encoding: Any, n: int, keys: Pointer, flags: Pointer
) -> tuple[Word, Word]:
    flip, plain = like(bits, encoding.flip), like(bits, encoding.plain)
    low, high = like(bits, -1), like(bits, 0)
    for i in range(n):
        key = _key(bits, i, flip, plain)
        low, high = min(low, key), max(high, key)
        keys[i] = key
        flags[i] = 0
    return np.uint64(low), np.uint64(high)


@helper
def _flag_nans(encoding: Any, n: int, keys: Pointer, flags: Pointer) -> tuple[Word, Word]:
    lowest, highest = like(keys, encoding.lowest), like(keys, encoding.highest)
    low, high = highest, lowest
    for i in range(n):
        key = keys[i]
        is_nan = (key < lowest) | (key > highest)
        flags[i] = _NAN_SCORE * is_nan
        low, high = min(low, highest if is_nan else key), max(high, lowest if is_nan else key)
    return np.uint64(low), np.uint64(high)


@helper
def _flag_weights(encoding: Any, start: int, n: int, flags: Pointer) -> None:
    bits = at(pointer_to(encoding.address, np.uint64), start)
    flip, plain, zero, highest = encoding.flip, encoding.plain, encoding.lowest, encoding.highest
    for i in range(n):
        key = _key(bits, i, flip, plain)
        flags[i] |= _ZERO_WEIGHT * (key == zero) | _BAD_WEIGHT * ((key < zero) | (key > highest))


@helper
def _flag_labels(bits: Pointer, source: Any, n: int, flags: Pointer, counters: Pointer) -> None:
    encoding = source.labels
    flip, plain = like(bits, encoding.flip), like(bits, encoding.plain)
    lowest, highest = like(bits, encoding.lowest), like(bits, encoding.highest)
    has_positive, positive = source.has_positive != 0, like(bits, source.positive)
    has_ignored, ignored = source.has_ignored != 0, like(bits, source.ignored)
    low, high = highest, lowest
    seen = n_pos = np.uint32(0)
    for i in range(n):
        key = _key(bits, i, flip, plain)
        flag = np.uint32(flags[i] | (has_positive & (key == positive)))
        flag = np.uint32(flag | _NAN_LABEL * ((key < lowest) | (key > highest)))
        flag = np.uint32(_IGNORED) if has_ignored & (key == ignored) else flag
        flags[i] = flag
        is_negative = np.uint32(flag & ~_ZERO_WEIGHT) == 0
        low = min(low, key if is_negative else highest)
        high = max(high, key if is_negative else lowest)
        seen, n_pos = np.uint32(seen | flag), np.uint32(n_pos + (flag & _POSITIVE))
    if low <= high:
        counters[5] = max(counters[5], ~np.uint64(low))
        counters[6] = max(counters[6], np.uint64(high))
    if seen & (_FAULTS | _IGNORED):
        _tally_flags(flags, n, counters)
    else:
        counters[0] += n_pos
        counters[1] += np.uint64(n - n_pos)


@helper
def _tally_flags(flags: Pointer, n: int, counters: Pointer) -> None:
    """Count the first five fields of a tally, in the 12-bit lanes of one word."""
    packed = 0
    for i in range(n):
        flag = flags[i] & ~_ZERO_WEIGHT
        packed += (flag == _POSITIVE) | (flag == 0) << 12 | (flag & _NAN_SCORE != 0) << 24
        packed += (flag & _NAN_LABEL != 0) << 36 | (flag & _BAD_WEIGHT != 0) << 48
    for field in range(5):
        counters[field] += np.uint64(packed >> 12 * field & 0xFFF)


@helper
def _flags_to_cells(source: Any, n: int, keys: Pointer, cells: Pointer) -> None:
    low, span = like(keys, source.low), like(keys, source.span)
    # With one bin the shift may be the key's whole width, which no processor shifts by.
    one_bin = source.n_bins == 1
    shift, bin_mask = 0 if one_bin else source.shift, np.uint32(0 if one_bin else -1)
    for i in range(n):
        offset, flag = like(keys, keys[i] - low), cells[i]
        cell = np.uint32(2 * (np.uint32(shift_right(offset, shift)) & bin_mask) + flag)
        keys[i] = offset
        cells[i] = cell if (flag <= _POSITIVE) & (offset <= span) else np.uint32(NO_CELL)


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

"""Runs of equal keys among ordered rows, and the segments that they lie in."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.kernels.block import own_span
from gpuauc._backends.numba_cuda.kernels.copy import zeros
from gpuauc._backends.numba_cuda.kernels.pairs import first_not_below
from gpuauc._backends.numba_cuda.kernels.scan import sum_within_runs
from gpuauc._backends.numba_cuda.tiles import THREADS
from gpuauc._backends.numba_cuda.toolkit import (
    Int8s,
    Int32s,
    Int64s,
    Words,
    cuda,
    device_function,
    kernel,
)


@device_function
def segment_of(row: int, segments: Int32s, n_segments: int) -> int:
    """As `Rows` says, with no segments given as an empty array."""
    if segments.size:
        return int(segments[row])
    return row % n_segments if n_segments > 1 else 0


def segments_of(rows: Int64s, segments: Int32s, n_segments: int) -> Int32s:
    out = device.empty(rows.size, np.int32)
    device.launch(_segments_of, rows.size, rows, segments, n_segments, out)
    return out


@kernel
def _segments_of(rows: Int64s, segments: Int32s, n_segments: int, out: Int32s) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = segment_of(int(rows[i]), segments, n_segments)


def flag_run_ends(*columns: Words) -> Int8s:
    """1 at each item after which any of the columns changes or ends, otherwise 0."""
    is_last = zeros(columns[0].size, np.int8)
    for column in columns:
        device.launch(_flag_run_ends, column.size, column, is_last)
    return is_last


@kernel
def _flag_run_ends(column: Words, is_last: Int8s) -> None:
    for i in range(cuda.grid(1), column.size, cuda.gridsize(1)):
        if i + 1 == column.size or column[i] != column[i + 1]:
            is_last[i] = 1


def flag_segment_ends(offsets: Int64s, size: int) -> Int8s:
    is_last = zeros(size, np.int8)
    device.launch(_flag_segment_ends, offsets.size, offsets, is_last)
    return is_last


@kernel
def _flag_segment_ends(offsets: Int64s, is_last: Int8s) -> None:
    for i in range(cuda.grid(1), offsets.size, cuda.gridsize(1)):
        if offsets[i] > 0:
            is_last[offsets[i] - 1] = 1


def weigh_class(rows: Int64s, classes: Int8s, wanted: int, weights: Int64s) -> Int64s:
    """For each row its weight's bits, or 1 if `weights` is empty, but 0 for another class."""
    out = device.empty(rows.size, np.int64)
    device.launch(_weigh_class, rows.size, rows, classes, wanted, weights, out)
    return out


@kernel
def _weigh_class(rows: Int64s, classes: Int8s, wanted: int, weights: Int64s, out: Int64s) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        row = rows[i]
        if classes[row] == wanted:
            out[i] = weights[row] if weights.size else 1
        else:
            out[i] = 0


def segment_offsets(segments: Int32s, n_segments: int) -> Int64s:
    """Where each segment starts among rising segment numbers, and then their count."""
    offsets = device.empty(n_segments + 1, np.int64)
    device.launch(_segment_offsets, offsets.size, segments, offsets)
    return offsets


@kernel
def _segment_offsets(segments: Int32s, offsets: Int64s) -> None:
    for segment in range(cuda.grid(1), offsets.size, cuda.gridsize(1)):
        offsets[segment] = first_not_below(segments, segment, 0, segments.size)


def count_segment_pairs(pos: Int64s, neg: Int64s, segments: Int32s, n_segments: int) -> Int64s:
    """From a segmented tie table, the rows n_pos, n_neg, wins and ties of a matrix."""
    pos_so_far = device.empty(pos.size, np.int64)
    device.launch(_copy, pos.size, pos, pos_so_far)
    sum_within_runs(pos_so_far, flag_run_ends(segments))
    out = zeros(4 * n_segments, np.int64)
    device.launch(_count_segment_pairs, pos.size, pos, pos_so_far, neg, segments, out)
    return out


@kernel
def _copy(values: Int64s, out: Int64s) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = values[i]


@kernel
def _count_segment_pairs(
    pos: Int64s, pos_so_far: Int64s, neg: Int64s, segments: Int32s, out: Int64s
) -> None:
    """A thread sums its entries until it leaves a segment, so a long one gets few atomics.

    A segment has at most 2**32 rows, so no product or sum passes 2**62.
    """
    start, stop = own_span(pos.size)
    n_segments = out.size // 4
    n_pos = n_neg = wins = ties = 0
    for i in range(start + cuda.threadIdx.x, stop, THREADS):
        positives, negatives, segment = int(pos[i]), int(neg[i]), int(segments[i])
        n_pos += positives
        n_neg += negatives
        wins += (int(pos_so_far[i]) - positives) * negatives
        ties += positives * negatives
        if i + THREADS >= stop or segments[i + THREADS] != segment:
            for field, count in enumerate((n_pos, n_neg, wins, ties)):
                if count:
                    cuda.atomic.add(out, field * n_segments + segment, count)
            n_pos = n_neg = wins = ties = 0

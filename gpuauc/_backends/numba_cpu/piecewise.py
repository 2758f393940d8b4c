"""Sums over the tie table, which is made and used up a cache-sized piece at a time."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import Word, add_product, at, on_stack, smaller
from gpuauc._backends.numba_cpu.partition import Buckets, partition
from gpuauc._backends.numba_cpu.ranks import rank
from gpuauc._backends.numba_cpu.table import total_by_rank, total_type
from gpuauc._backends.numba_cpu.threads import cut_ranges, over_tasks, threads_for
from gpuauc._backends.records import (
    PRECISION_BITS,
    PlacementSums,
    PrecisionSum,
    Rows,
    WeightedCounts,
)
from gpuauc._inputs.dtypes import HostArray

Result = TypeVar("Result")

# A piece is the buckets of a sixteenth of the rows, or of as near that as these two allow. The
# number of threads does not change the pieces, and so changes no bit of a weighted sum.
_SHORTEST_PIECE, _LONGEST_PIECE = 2**14, 2**17
_BLOCK = 512
_NARROW_ROWS = 2**32  # Below this many rows a count fits in 32 bits, and is quicker to add to.
# A precision is added up in two parts: this many leading bits, and the rest, which is mostly 0.
_HIGH_BITS = 62
_LOW_BITS = PRECISION_BITS - _HIGH_BITS
_HIGH_UNIT, _LOW_UNIT = 2.0**_HIGH_BITS, 2.0**_LOW_BITS
_ALL_WHOLE = 2.0**52  # From here on, a float64 has no fraction.
# Where the product of the classes' weights is beyond this or its inverse, they are scaled.
_SAFE_PAIRS = 1e200


def precision_sum(rows: Rows, pos_above: int, neg_above: int) -> PrecisionSum:
    buckets = partition(rows)
    above = _rows_above(buckets)

    def of_piece(first: int, pos: HostArray, neg: HostArray) -> int:
        fp, tp = above[first].tolist()
        sums = np.zeros(4, np.uint64)
        _sum_precisions(pos, neg, pos_above + tp, neg_above + fp, sums)
        high, low = _wide_integers(sums)
        return (high << _LOW_BITS) + low

    return PrecisionSum(sum(_over_pieces(buckets, of_piece)), buckets.row_counts)


def placement_sums(rows: Rows) -> PlacementSums:
    buckets = partition(rows)
    above = _rows_above(buckets)

    def of_piece(first: int, pos: HostArray, neg: HostArray) -> list[int]:
        fp, tp = above[first].tolist()
        sums = np.zeros(6, np.uint64)
        _sum_placements(pos, neg, tp, fp, sums)
        return _wide_integers(sums)

    pieces = _over_pieces(buckets, of_piece)
    won, pos_squares, neg_squares = (sum(piece[i] for piece in pieces) for i in range(3))
    return PlacementSums(won, pos_squares, neg_squares, buckets.row_counts)


def weighted_count(rows: Rows) -> WeightedCounts:
    counts = _scaled_count(rows, 0, 0)
    totals = counts.total_pos, counts.total_neg
    if not all(totals) or 1 / _SAFE_PAIRS < math.prod(totals) < _SAFE_PAIRS:
        return counts
    scaled = _scaled_count(rows, *(-math.frexp(total)[1] for total in totals))
    return counts._replace(won=scaled.won, lost=scaled.lost)


def _scaled_count(rows: Rows, pos_exponent: int, neg_exponent: int) -> WeightedCounts:
    """With each class's weights times a power of two, which rounds nothing."""
    buckets = partition(rows)

    def of_piece(first: int, pos: HostArray, neg: HostArray) -> list[tuple[float, ...]]:
        if pos_exponent or neg_exponent:
            with np.errstate(over="ignore", under="ignore"):
                pos, neg = np.ldexp(pos, pos_exponent), np.ldexp(neg, neg_exponent)
        # One bucket can make a long piece, along which the rounding errors would add up.
        parts = (slice(i, i + _LONGEST_PIECE) for i in range(0, pos.size, _LONGEST_PIECE))
        return [_weigh_pairs(pos[part], neg[part]) for part in parts]

    tp = fp = won = lost = 0.0
    for piece in _over_pieces(buckets, of_piece):
        for pos, neg, inner_won, inner_lost in piece:
            won, lost = won + inner_won + 2 * tp * neg, lost + inner_lost + 2 * fp * pos
            tp, fp = tp + pos, fp + neg
    if not (tp and fp):
        won = lost = 0.0  # An overflow times zero is NaN.
    return WeightedCounts(tp, fp, won, lost, buckets.row_counts)


def _rows_above(buckets: Buckets) -> HostArray:
    """For each ``[bucket, class]``, the rows of that class in the buckets before it."""
    sizes = buckets.sizes
    above: HostArray = sizes.cumsum(axis=0) - sizes
    return above


def _over_pieces(
    buckets: Buckets, work: Callable[[int, HostArray, HostArray], Result]
) -> list[Result]:
    """``work(first bucket, pos, neg)`` of each piece of the table, from the highest scores."""
    keys, edges = buckets.keys, buckets.edges
    is_narrow = buckets.weights is None and edges[-1] < _NARROW_ROWS
    dtype = np.uint32 if is_narrow else total_type(buckets)
    if keys is None:
        neg, pos = buckets.sizes.T.astype(dtype, order="C")
        return [work(0, pos, neg)] if pos.size else []
    n_rows = int(edges[-1])
    pieces = cut_ranges(edges[::2], min(max(n_rows // 16, _SHORTEST_PIECE), _LONGEST_PIECE))
    results = {}

    def do_piece(piece: tuple[int, int]) -> None:
        first, last = piece
        own = edges[2 * first : 2 * last + 1]
        n_distinct = rank(keys, own)
        pos, neg = np.empty((2, n_distinct.sum()), dtype)
        total_by_rank(buckets, own, n_distinct, pos, neg)
        results[piece] = work(first, pos, neg)

    over_tasks(do_piece, pieces, threads_for(n_rows))
    return [results[piece] for piece in pieces]


def _wide_integers(sums: HostArray) -> list[int]:
    """The 128-bit integers to which `add_product` has added."""
    return [int.from_bytes(pair.tobytes(), sys.byteorder) for pair in sums.reshape(-1, 2)]


@kernel
def _sum_precisions(pos: HostArray, neg: HostArray, tp: Word, fp: Word, out: HostArray) -> None:
    """The two parts of a `PrecisionSum`, for entries below `tp` positives and `fp` negatives."""
    tps, n_rows = on_stack(np.int64, _BLOCK), on_stack(np.int64, _BLOCK)
    highs, sums, predicted = on_stack(np.int64, _BLOCK), on_stack(np.uint64, 4), tp + fp
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    for start in range(0, pos.size, _BLOCK):
        # Only entries with positives need a division. They are picked out without a branch.
        n, before = 0, tp
        for i in range(start, smaller(start + _BLOCK, pos.size)):
            count = np.int64(at(pos, i)[0])
            tp, predicted = tp + count, predicted + (count + np.int64(at(neg, i)[0]))
            tps[n], n_rows[n] = tp, predicted
            n += count != 0
        has_low_bits = False
        for i in range(n):  # With no 128-bit sum in it, this loop is vectorised.
            scaled = tps[i] / n_rows[i] * _HIGH_UNIT
            highs[i] = np.int64(scaled)
            has_low_bits |= scaled < _ALL_WHOLE
        for i in range(n):
            count, before = tps[i] - before, tps[i]
            add_product(sums, (count, highs[i]))
            if has_low_bits:
                fraction = tps[i] / n_rows[i] * _HIGH_UNIT - highs[i]
                add_product(at(sums, 2), (count, np.int64(fraction * _LOW_UNIT)))
    for i in range(4):
        at(out, i)[0] = sums[i]


@kernel
def _sum_placements(pos: HostArray, neg: HostArray, tp: Word, fp: Word, out: HostArray) -> None:
    """The three `PlacementSums`, which fit in 128 bits up to 2**42 rows."""
    sums = on_stack(np.uint64, 6)
    sums[0] = sums[1] = sums[2] = sums[3] = sums[4] = sums[5] = 0
    for i in range(pos.size):
        own_pos, own_neg = np.int64(at(pos, i)[0]), np.int64(at(neg, i)[0])
        of_pos, of_neg = 2 * fp + own_neg, 2 * tp + own_pos
        add_product(sums, (own_neg, of_neg))
        add_product(at(sums, 2), (own_pos, of_pos, of_pos))
        add_product(at(sums, 4), (own_neg, of_neg, of_neg))
        tp, fp = tp + own_pos, fp + own_neg
    for i in range(6):
        at(out, i)[0] = sums[i]


@kernel
def _weigh_pairs(pos: HostArray, neg: HostArray) -> tuple[float, float, float, float]:
    """Each class's weight, and twice the weight of the pairs won and of those lost."""
    tp = fp = won = lost = 0.0
    for i in range(pos.size):
        own_pos, own_neg = at(pos, i)[0], at(neg, i)[0]
        won, lost = won + own_neg * (2 * tp + own_pos), lost + own_pos * (2 * fp + own_neg)
        tp, fp = tp + own_pos, fp + own_neg
    return tp, fp, won, lost

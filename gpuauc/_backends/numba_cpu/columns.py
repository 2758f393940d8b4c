"""Each column of a row-major matrix against its own positives, with no copy of the matrix.

Only the positives are sorted. Each column's are the leaves of a search tree, whose nodes have
`WINDOW` keys, so that one vector comparison goes down a level. Every cell is then counted at
its place among them, which gives the pairs and the precisions alike.

A tree is stored level by level, leaves first. Level ``k`` has every ``WINDOW**k``-th leaf, and is
filled up to a whole node with at least one of the highest key, at which any search stops.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    WINDOW,
    at,
    call,
    compare_window,
    count_below,
    lowest_bit,
    on_stack,
    prefetch_to_read,
    smaller,
)
from gpuauc._backends.numba_cpu.reader import BLOCK, NO_CELL
from gpuauc._backends.numba_cpu.source import (
    describe,
    describe_scores,
    new_counters,
    read_counters,
    signed_range,
    signed_type,
)
from gpuauc._backends.numba_cpu.threads import over_rows, share_rows, threads_for, zeros_apart
from gpuauc._backends.records import POSITIVE, ColumnCounts, Rows, SegmentCounts
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._settings.config import thread_count

# With more positives in the average column, a partition counts the pairs sooner. Precisions would
# need a whole tie table, so for them trees are ahead up to the second number.
_MOST_POSITIVES, _MOST_FOR_PRECISIONS = 2**12, 2**15
_MOST_ROWS = 2**32 - 1  # A count has 32 bits.
_FEWEST_ROWS = 2 * WINDOW  # A shorter column takes less memory than its tree.
_LEVEL_BITS = 4
_MOST_LEVELS = 8
_FULL_TREES = WINDOW ** np.arange(1, _MOST_LEVELS)  # Each of these sizes needs one more level.
_INSERTION_KEYS = 24  # Insertion sorts this many keys sooner than NumPy is called.
# A tile of the matrix stays in the second-level cache, with the trees of its strip of columns.
_STRIP, _TILE = 256, 2**15
_TILE_SHARE = 16  # A tile has at most this many cells for each row and each column.
_LINE = 64


class _Trees(NamedTuple):
    keys: HostArray
    starts: HostArray
    sizes: HostArray
    """Each column's first place in `keys`, and its positives."""


def suits_classes(n_rows: int, n_columns: int, dtype: DType) -> bool:
    return n_rows <= min(_MOST_POSITIVES * n_columns, _MOST_ROWS)


def suits_labels(n_rows: int, n_columns: int, dtype: DType) -> bool:
    return _FEWEST_ROWS <= n_rows <= _MOST_ROWS


def class_bytes(dtype: DType) -> float:
    """A column has at least one node, and each thread has its counts and a share of a tile."""
    return 176 + (8 * WINDOW + 12 * _TILE_SHARE) * thread_count()


def cell_bytes(dtype: DType) -> float:
    """At worst every cell is positive: listed, joined, in a tree, and counted on a few threads."""
    return 96


def one_vs_rest(classes: Column, scores: Column, n_columns: int) -> ColumnCounts:
    dtype, columns = scores.dtype, classes.values
    keys = dtype.keys(scores.values[np.arange(0, scores.size, n_columns) + columns])
    if dtype.kind == "f":
        is_number = (keys >= dtype.top - dtype.infinity) & (keys <= dtype.top + dtype.infinity)
        keys, columns = keys[is_number], columns[is_number]
    grid = signed_range(dtype)
    signed = (keys - dtype.unsigned.type(grid.low)).astype(signed_type(dtype))
    trees = _trees(signed, columns, n_columns)
    found = _count_cells(describe_scores(scores, grid), classes.size, trees)
    n_neg = found.row_counts.n_neg - keys.size
    row_counts = found.row_counts.of_classes(keys.size, n_neg, found.row_counts.nan_scores)
    return found._replace(counts=found.counts._replace(row_counts=row_counts))


def column_count(rows: Rows, needs_precisions: bool) -> ColumnCounts | None:
    n_columns, dtype = rows.n_segments, rows.scores.dtype
    source = describe(rows._replace(n_segments=1), signed_range(dtype))
    most = n_columns * (_MOST_FOR_PRECISIONS if needs_precisions else _MOST_POSITIVES)
    if (positives := _positives(source, rows.size, n_columns, most, dtype)) is None:
        return None
    trees = _trees(*positives, n_columns)
    return _count_cells(source, rows.size // n_columns, trees)


def _positives(
    source: Any, n_cells: int, n_columns: int, most: int, dtype: DType
) -> tuple[HostArray, HostArray] | None:
    """The positives' keys and columns, unless there are more than about `most`."""
    n_parts = threads_for(n_cells)
    room = n_parts, min(n_cells, most) // n_parts + 2 * BLOCK
    keys, columns = np.empty(room, signed_type(dtype)), np.empty(room, np.int32)
    counters, sizes = new_counters(n_parts), [0] * n_parts

    def work(part: int, start: int, stop: int) -> None:
        if sizes[part] >= 0:
            out = sizes[part], keys[part], columns[part]
            sizes[part] = _list_positives(source, start, stop, counters[part], n_columns, *out)

    def joined(parts: HostArray) -> HostArray:
        return np.concatenate([part[:size] for part, size in zip(parts, sizes, strict=True)])

    over_rows(work, n_cells, n_parts)
    return None if min(sizes) < 0 else (joined(keys), joined(columns))


def _trees(keys: HostArray, columns: HostArray, n_columns: int) -> _Trees:
    sizes = np.bincount(columns, minlength=n_columns)
    n_levels = _FULL_TREES.searchsorted(sizes, "right") + 1
    room = WINDOW * (sizes // (WINDOW - 1) + n_levels)
    ends = room.cumsum()
    spaced = np.full(ends[-1] + WINDOW, np.iinfo(keys.dtype).max, keys.dtype)
    # A node that starts a cache line is read at once.
    trees = _Trees(spaced[-spaced.ctypes.data % _LINE // keys.itemsize :], ends - room, sizes)
    _place_leaves(keys, columns, *trees, trees.starts.copy())
    is_long = sizes > _INSERTION_KEYS
    for start, size in zip(trees.starts[is_long].tolist(), sizes[is_long].tolist(), strict=True):
        trees.keys[start : start + size].sort()
    _fill_levels(*trees)
    return trees


def _count_cells(source: Any, n_rows: int, trees: _Trees) -> ColumnCounts:
    n_columns, n_places = trees.sizes.size, 2 * trees.keys.size
    n_parts = threads_for(n_rows * n_columns, n_places // 2)
    counts, counters = zeros_apart(n_parts, n_places, np.dtype(np.uint32)), new_counters(n_parts)
    room = n_parts, min(_TILE, _TILE_SHARE * (n_rows + n_columns)) + BLOCK
    keys, cells = np.empty(room, trees.keys.dtype), np.empty(room, np.uint32)

    def work(part: int, start: int, stop: int) -> None:
        own = counters[part], counts[part], keys[part], cells[part]
        _count_rows(source, start // n_columns, stop // n_columns, *own, *trees)

    share_rows(work, n_rows * n_columns, n_parts)
    for other in counts[1:]:
        counts[0] += other
    totals, precisions = np.empty((3, n_columns), np.int64), np.empty(n_columns)
    _add_up(*trees, counts[0], totals, precisions)
    row_counts, lowest, highest = read_counters(counters)
    n_neg, wins, ties = totals
    pairs = SegmentCounts(trees.sizes, n_neg, wins, ties, row_counts)
    return ColumnCounts(pairs, precisions, lowest, highest)


@kernel
def _list_positives(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    n_columns: int,
    n_listed: int,
    out_keys: HostArray,
    out_columns: HostArray,
) -> int:
    """Append to the lists, and return their length; or -1 if they might overflow."""
    keys, cells = on_stack(out_keys.dtype, BLOCK), on_stack(np.uint32, BLOCK)
    for first in range(start, stop, BLOCK):
        if n_listed + BLOCK > out_keys.size:
            return -1
        n, first_column = smaller(stop - first, BLOCK), first % n_columns
        call(source.read_block, (source, first, n, keys, cells, at(counters, 0)))
        for word_start in range(0, n, 64):
            chosen = 0
            for lane in range(0, 64, WINDOW):
                chosen |= compare_window(at(cells, word_start + lane), POSITIVE)[1] << lane
            while chosen:
                i = word_start + lowest_bit(chosen)
                at(out_keys, n_listed)[0] = keys[i]
                at(out_columns, n_listed)[0] = np.uint32(first_column + i) % np.uint32(n_columns)
                n_listed += 1
                chosen &= chosen - 1
    return n_listed


@kernel
def _place_leaves(
    keys: HostArray,
    columns: HostArray,
    trees: HostArray,
    starts: HostArray,
    sizes: HostArray,
    places: HostArray,
) -> None:
    """Bring each column's keys together, in order if they are few."""
    leaves = at(trees, 0)
    for i in range(keys.size):
        key, column = keys[i], columns[i]
        place = places[column]
        places[column] = place + 1
        if sizes[column] <= _INSERTION_KEYS:
            while place > starts[column] and leaves[place - 1] > key:
                leaves[place] = leaves[place - 1]
                place -= 1
        leaves[place] = key


@kernel
def _fill_levels(trees: HostArray, starts: HostArray, sizes: HostArray) -> None:
    for column in range(sizes.size):
        level, n = at(trees, starts[column]), sizes[column] >> _LEVEL_BITS
        while n:
            above = at(level, (n + 1) * WINDOW)
            for node in range(n):
                above[node] = level[node * WINDOW + WINDOW - 1]
            level, n = above, n >> _LEVEL_BITS


@kernel
def _count_rows(
    source: Any,
    start: int,
    stop: int,
    counters: HostArray,
    counts: HostArray,
    tile_keys: HostArray,
    tile_cells: HostArray,
    trees: HostArray,
    starts: HostArray,
    sizes: HostArray,
) -> None:
    """Count some rows' cells: just below leaf ``i`` at ``2 * i``, and tied after that.

    A column's searches take each level together, so that none waits for its own last step.
    """
    queries, nodes = on_stack(trees.dtype, BLOCK), on_stack(np.uint32, BLOCK)
    levels, n_columns = on_stack(np.int64, _MOST_LEVELS), sizes.size
    is_narrow = n_columns <= _STRIP
    # A stride of a power of two would put a whole column in a few sets of the cache.
    stride = n_columns if is_narrow else _STRIP + WINDOW
    height, itemsize = smaller((tile_keys.size - BLOCK) // stride, BLOCK), source.scores.itemsize
    for left in range(0, n_columns, _STRIP):
        width = smaller(n_columns - left, _STRIP)
        for top in range(start, stop, height):
            n = smaller(stop - top, height)
            n_runs, length = (1, n * n_columns) if is_narrow else (n, width)
            n_kept = -np.int64(counters[0] + counters[1])  # These are `n_pos` and `n_neg`.
            for run in range(n_runs):
                first = (top + run) * n_columns + left
                ahead = source.scores.address + (first + 4 * n_columns) * itemsize
                for line in range(0, width * itemsize, _LINE):
                    prefetch_to_read(ahead + line)
                for i in range(0, length, BLOCK):
                    out = at(tile_keys, run * stride + i), at(tile_cells, run * stride + i)
                    size = smaller(length - i, BLOCK)
                    call(source.read_block, (source, first + i, size, *out, at(counters, 0)))
            n_kept += np.int64(counters[0] + counters[1])

            for column in range(width):
                own = at(starts, left + column)[0]
                leaves, tallies = at(trees, own), at(counts, 2 * own)
                n_leaves = at(sizes, left + column)[0]
                depth, offset, n_nodes = 0, 0, n_leaves >> _LEVEL_BITS
                while n_nodes:
                    levels[depth], offset = offset, offset + (n_nodes + 1) * WINDOW
                    depth, n_nodes = depth + 1, n_nodes >> _LEVEL_BITS
                keys, cells = at(tile_keys, column), at(tile_cells, column)
                for i in range(n):
                    queries[i] = keys[i * stride]
                for i in range(n):
                    nodes[i] = 0
                # The root is seldom full, so each of its keys meets a vector of queries instead.
                for j in range(n_leaves >> _LEVEL_BITS * depth if depth else 0):
                    key = leaves[offset + j]
                    for i in range(n):
                        nodes[i] += WINDOW * (key < queries[i])
                for below in range(depth - 1, 0, -1):
                    level = at(leaves, levels[below])
                    for i in range(n):
                        nodes[i] = WINDOW * (
                            nodes[i] + count_below(at(level, nodes[i]), queries[i])
                        )
                for i in range(n):
                    nodes[i] += count_below(at(leaves, nodes[i]), queries[i])
                # In a loop of its own: later loads would wait for an address that is slow to come.
                if n_kept == n * width:
                    for i in range(n):
                        tallies[2 * nodes[i] + (leaves[nodes[i]] == queries[i])] += 1
                else:
                    for i in range(n):
                        is_kept = cells[i * stride] < NO_CELL
                        tallies[2 * nodes[i] + (leaves[nodes[i]] == queries[i])] += is_kept


@kernel
def _add_up(
    trees: HostArray,
    starts: HostArray,
    sizes: HostArray,
    counts: HostArray,
    totals: HostArray,
    precisions: HostArray,
) -> None:
    """Each column's negatives, wins and ties, and its precisions, added from the highest score.

    The counts include the positives, each among its own ties.
    """
    for column in range(sizes.size):
        leaves, tallies = at(trees, starts[column]), at(counts, 2 * starts[column])
        stop = sizes[column]
        tp = wins = ties = 0
        fp, precision = np.int64(tallies[2 * stop]) + np.int64(tallies[2 * stop + 1]), 0.0
        while stop:
            first = stop - 1
            while first and leaves[first - 1] == leaves[first]:
                first -= 1
            pos, below = stop - first, np.int64(tallies[2 * first])
            tied = np.int64(tallies[2 * first + 1]) - pos
            wins, ties = wins + tp * tied + (tp + pos) * below, ties + pos * tied
            tp, fp = tp + pos, fp + tied
            precision += tp / (tp + fp) * pos
            fp, stop = fp + below, first
        totals[0, column], totals[1, column], totals[2, column] = fp, wins, ties
        precisions[column] = precision

"""Cutting rows into buckets by segment and by the top bits of their keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import WINDOW, at
from gpuauc._backends.numba_cpu.moving import move_keys, move_keys_and_weights
from gpuauc._backends.numba_cpu.passes import count_cells
from gpuauc._backends.numba_cpu.source import Grid, describe, key_type, new_counters, read_counters
from gpuauc._backends.numba_cpu.threads import over_rows, threads_for, zeros_apart
from gpuauc._backends.numba_cpu.ties import tied_totals
from gpuauc._backends.records import Bins, RowCounts, Rows
from gpuauc._inputs.dtypes import FLOAT64, HostArray

# Real scores fill a few thousand of 2**16 bins, and leave 16 bits of a 32-bit key to be moved.
_MAX_BITS = 16
# float64 has a longer exponent, so it needs more bits to cut as many bins out of an octave.
_FLOAT64_BITS = 18
# Where keys fill their range evenly, more bins than this write to more lines than a cache holds.
_DENSE_BITS = 10
# Keys that reach over fewer bins than this are counted again, on a grid that fits them. Where
# a bin leaves only 16 bits, a full bucket is quick to count, so the second number holds.
_FEW_BINS, _FEW_SHORT_BINS = 64, 8
# With more segments than this, each segment is one bucket.
_MANY_SEGMENTS = 64
# Below this many rows a place fits in 32 bits, and twice as many places stay in cache.
_NARROW_ROWS = 2**32


class Buckets(NamedTuple):
    """The bins that hold rows, by rising segment and then by falling keys."""

    grid: Grid
    bins: HostArray
    """Each bucket's bin in the grid."""
    edges: HostArray
    """Bucket ``b`` has negatives from ``edges[2 * b]``, and positives from ``edges[2 * b + 1]``
    to ``edges[2 * b + 2]``."""
    segments: HostArray
    """Segment ``s`` has buckets ``segments[s]:segments[s + 1]``."""
    row_counts: RowCounts
    keys: HostArray | None = None
    """The bits of each row's key that its bin does not tell, with `WINDOW` items to spare. None if
    no row was moved."""
    weights: HostArray | None = None

    @property
    def sizes(self) -> HostArray:
        """The rows of each ``[bucket, class]``."""
        sizes: HostArray = self.edges[1:] - self.edges[:-1]
        return sizes.reshape(-1, 2)

    @property
    def lowest_keys(self) -> HostArray:
        """The first key of each bucket's bin, in uint64."""
        keys: HostArray = self.bins.view(np.uint64) << np.uint64(self.grid.shift)
        return keys + np.uint64(self.grid.low)

    def part(self, first: int, last: int) -> Buckets:
        """Those buckets alone, of filled ones with no weights or segments."""
        assert self.keys is not None
        bins, edges = self.bins[first:last], self.edges[2 * first : 2 * last + 1]
        keys, segments = self.keys[edges[0] :], np.array([0, bins.size])
        return self._replace(bins=bins, edges=edges - edges[0], segments=segments, keys=keys)


def partition(rows: Rows, grid: Grid | None = None) -> Buckets:
    """Bucket the rows, on a grid given or chosen. They are moved unless their bins tell all."""
    dtype = rows.scores.dtype
    is_plain = grid is None and rows.weights is None and rows.n_segments == 1
    if is_plain and dtype.width > _MAX_BITS and (found := tied_totals(rows)):
        keys, sizes, row_counts = found
        edges, segments = np.concatenate([[0], sizes.cumsum()]), np.array([0, keys.size])
        return Buckets(Grid(0, dtype.max_key, 0), keys.view(np.int64), edges, segments, row_counts)
    buckets, places = plan_buckets(rows, grid)
    if buckets.grid.shift or rows.weights is not None:
        return fill_buckets(rows, buckets, places)
    return buckets


def plan_buckets(rows: Rows, grid: Grid | None = None) -> tuple[Buckets, HostArray]:
    """The first pass: empty buckets, and where each ``[part of the rows, cell]`` starts in them."""
    dtype, is_given = rows.scores.dtype, grid is not None
    most_bits = _FLOAT64_BITS if dtype == FLOAT64 and rows.n_segments == 1 else _MAX_BITS
    grid = grid or _choose_grid(rows, 0, dtype.max_key, most_bits)
    tables, row_counts, low, high = _count(rows, grid, _place_type(rows.size))
    few = _FEW_SHORT_BINS if grid.shift <= 16 < dtype.width else _FEW_BINS
    if not is_given and grid.shift and grid.n_bins > few > (high - low) >> grid.shift >= 0:
        grid = _choose_grid(rows, low, high, _DENSE_BITS)
        tables, *_ = _count(rows, grid, tables.dtype)
    first_bin, last_bin = ((key - grid.low) >> grid.shift for key in (min(low, high), high))
    used = range(max(first_bin, 0), min(last_bin + 1, grid.n_bins))
    return _empty_buckets(tables, grid, rows.n_segments, used, rows.size, row_counts), tables


def fill_buckets(rows: Rows, buckets: Buckets, places: HostArray) -> Buckets:
    """The second pass, which moves the rows' keys and weights, and uses `places` up."""
    n_rows = int(buckets.edges[-1])
    buckets = buckets._replace(
        keys=np.empty(n_rows + WINDOW, _moved_type(rows, buckets.grid)),
        weights=None if rows.weights is None else np.empty(n_rows, rows.weights.dtype.storage),
    )
    _move_rows(rows, buckets, places)
    return buckets


def fill_some(rows: Rows, buckets: Buckets, places: HostArray, chosen: HostArray) -> Buckets:
    """`fill_buckets` for the `chosen` buckets alone, in that order. No weights or segments."""
    grid, n_parts = buckets.grid, len(places)
    edges = np.zeros(2 * chosen.size + 1, np.int64)
    buckets.sizes[chosen].cumsum(out=edges[1:])
    by_bin, n_kept = places[:, : 2 * grid.n_bins].reshape(n_parts, -1, 2), int(edges[-1])
    bins = buckets.bins[chosen]
    kept = by_bin[:, bins] + (edges[:-1:2] - buckets.edges[2 * chosen])[:, None]
    by_bin[:, buckets.bins] = n_kept
    by_bin[:, bins] = kept
    keys = np.empty(n_kept + WINDOW, _moved_type(rows, grid))
    run_pass(move_keys, rows, grid, places, *_key_arguments(rows, grid), keys, n_kept)
    return buckets._replace(bins=bins, edges=edges, segments=np.array([0, bins.size]), keys=keys)


def partition_pieces(pieces: Iterable[Rows], bins: Bins, sizes: HostArray) -> Buckets | None:
    """Bucket rows as they come, for a `PieceCounter`. A bin has at most 2**16 keys."""
    grid = Grid(bins.low, bins.high, bins.shift)
    n_neg, n_pos = sizes.sum(axis=0).tolist()
    n_rows, places = n_neg + n_pos, sizes.reshape(1, -1).astype(_place_type(n_neg + n_pos))
    buckets = _empty_buckets(places, grid, 1, range(bins.n_bins), n_rows, RowCounts(n_pos, n_neg))
    buckets = buckets._replace(keys=np.empty(n_rows + WINDOW, np.uint16))
    ends = places[0] + sizes.reshape(-1)
    for rows in pieces:
        tables, *_ = _count(rows, grid, places.dtype)
        if not _reserve(tables, places[0], ends):
            return None
        _move_rows(rows, buckets, tables)
    return buckets if np.array_equal(places[0], ends) else None


def run_pass(
    work: Callable[..., None], rows: Rows, grid: Grid, tables: HostArray, *arguments: Any
) -> HostArray:
    """Run a kernel over the rows, in a part for each of `tables`, and return their counters."""
    source, counters = describe(rows, grid), new_counters(len(tables))

    def step(part: int, start: int, stop: int) -> None:
        work(source, start, stop, counters[part], tables[part], *arguments)

    over_rows(step, rows.size, len(tables))
    return counters


def _empty_buckets(
    tables: HostArray, grid: Grid, n_segments: int, used: range, n_rows: int, row_counts: RowCounts
) -> Buckets:
    """Buckets for what `_count` found, all of it in the `used` bins. Its counts become places."""
    most = min(n_rows, n_segments * len(used))
    bins, edges = np.empty(most, np.int64), np.empty(2 * most + 1, np.int64)
    segments = np.empty(n_segments + 1, np.int64)
    _lay_out(tables, grid.n_bins, used.start, used.stop - 1, bins, edges, segments)
    n_buckets = int(segments[-1])
    bins, edges = bins[:n_buckets].copy(), edges[: 2 * n_buckets + 1].copy()  # Frees the rest.
    return Buckets(grid, bins, edges, segments, row_counts)


def _move_rows(rows: Rows, buckets: Buckets, places: HostArray) -> None:
    grid, weights = buckets.grid, buckets.weights
    arguments = (rows, grid, places, *_key_arguments(rows, grid), buckets.keys)
    if weights is not None:
        run_pass(move_keys_and_weights, *arguments, weights.view(f"u{weights.itemsize}"))
    else:
        run_pass(move_keys, *arguments, int(buckets.edges[-1]))


def _key_arguments(rows: Rows, grid: Grid) -> tuple[np.dtype[Any], np.uint64]:
    return key_type(rows.scores.dtype), np.uint64((1 << grid.shift) - 1)


def _moved_type(rows: Rows, grid: Grid) -> np.dtype[Any]:
    return np.dtype(np.uint16) if grid.shift <= 16 else key_type(rows.scores.dtype)


def _place_type(n_rows: int) -> np.dtype[Any]:
    return np.dtype(np.uint32 if n_rows < _NARROW_ROWS else np.int64)


def _choose_grid(rows: Rows, low: int, high: int, most_bits: int) -> Grid:
    key_bits = (high - low).bit_length()
    bin_for_each_key = key_bits <= _MAX_BITS and rows.n_segments << key_bits <= 2 * rows.size
    if bin_for_each_key and rows.weights is None:
        return Grid(low, high, 0)
    if rows.n_segments > _MANY_SEGMENTS:
        return Grid(low, high, key_bits)
    # About 16 rows to a bin, since a bin costs as much as a row. Bins take at most half a key's
    # bits, so that short keys do not give many tiny buckets.
    bits = min(most_bits, (rows.size // rows.n_segments // 16).bit_length(), key_bits // 2)
    return Grid(low, high, key_bits - bits)


def _count(rows: Rows, grid: Grid, dtype: np.dtype[Any]) -> tuple[HostArray, RowCounts, int, int]:
    """Each thread's count of its own part of the rows, by cell; then what `read_counters` gives."""
    n_cells = 2 * rows.n_segments * grid.n_bins
    tables = zeros_apart(threads_for(rows.size, n_cells), n_cells, dtype)
    return tables, *read_counters(run_pass(count_cells, rows, grid, tables))


@kernel
def _lay_out(
    tables: HostArray,
    n_bins: int,
    first_bin: int,
    last_bin: int,
    bins: HostArray,
    edges: HostArray,
    segments: HostArray,
) -> None:
    """Fill in those three of `Buckets`, and turn each count into the place of its first row."""
    n_buckets = n_rows = at(edges, 0)[0] = at(segments, 0)[0] = 0
    for segment in range(segments.size - 1):
        for bin_ in range(last_bin, first_bin - 1, -1):
            start, middle = n_rows, n_rows
            for side in range(2):
                middle, item = n_rows, 2 * (segment * n_bins + bin_) + side
                while item < tables.size:  # Down a column, through the parts.
                    count = at(tables, item)[0]
                    if count:
                        at(tables, item)[0], n_rows = n_rows, n_rows + count
                    item += tables.shape[1]
            if n_rows > start:
                own = at(edges, 2 * n_buckets)
                own[1], own[2], at(bins, n_buckets)[0] = middle, n_rows, bin_
                n_buckets += 1
        at(segments, segment + 1)[0] = n_buckets


@kernel
def _reserve(tables: HostArray, places: HostArray, ends: HostArray) -> bool:
    """Turn each count into a place, taken from `places`. Whether all stay within `ends`."""
    for part in range(tables.shape[0]):
        counts = at(tables, part * tables.shape[1])
        for cell in range(places.size):
            count, counts[cell] = counts[cell], places[cell]
            if count > ends[cell] - places[cell]:
                return False
            places[cell] += count
    return True

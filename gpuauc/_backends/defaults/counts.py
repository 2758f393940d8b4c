"""The primitives that split the keys by class, and set one class against the other."""

from __future__ import annotations

from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.defaults.passes import blocks, counted_classes
from gpuauc._backends.records import (
    NEGATIVE,
    POSITIVE,
    PRECISION_BITS,
    Counts,
    Placements,
    PrecisionSum,
    RowCounts,
    Rows,
)
from gpuauc._inputs.dtypes import Array
from gpuauc._settings import config

# The pairs compared at once: about one core's L2 cache of bytes, or enough to repay a launch.
_HOST_TILE, _GPU_TILE = 2**21, 2**26
_TILE_WIDTH = 2**12
_LIMIT_PER_PAIR = 128  # A pair may take 9 bytes to count, so a tile takes under a tenth of a limit.
_LIMB_BITS = 32


def pairwise_count(backend: Backend, rows: Rows) -> Counts:
    xp = backend.xp
    pos, neg, row_counts = _sides(backend, rows)
    tile = _GPU_TILE if backend.on_gpu else _HOST_TILE
    if limit := config.current().memory_limit:
        tile = min(tile, limit // _LIMIT_PER_PAIR)
    width = max(min(row_counts.n_neg, _TILE_WIDTH), 1)
    height = max(tile // width, 1)
    wins = ties = 0
    for i in range(0, row_counts.n_pos, height):
        down = pos[i : min(i + height, row_counts.n_pos), None]
        tiles = (neg[j : min(j + width, row_counts.n_neg)] for j in range(0, neg.shape[0], width))
        counts = [(xp.count_nonzero(down > x), xp.count_nonzero(down == x)) for x in tiles]
        wins += int(sum(won for won, _ in counts))
        ties += int(sum(tied for _, tied in counts))
    return Counts(wins, ties, row_counts)


def rank_count(backend: Backend, rows: Rows) -> Counts:
    xp = backend.xp
    pos, neg, row_counts = _sides(backend, rows)
    pos = xp.sort(pos, stable=False)
    neg = xp.sort(neg, stable=False)
    n_pos, n_neg = row_counts.n_pos, row_counts.n_neg
    queries, keys = (pos, neg) if n_pos <= n_neg else (neg, pos)
    below = ties = 0
    for block in blocks(backend, queries.shape[0]):  # A block's sum fits in int64 to 2**38 rows.
        first = _search(backend, keys, queries[block], "left")
        below += int(xp.sum(first))
        ties += int(xp.sum(_search(backend, keys, queries[block], "right") - first))
    return Counts(below if n_pos <= n_neg else n_pos * n_neg - below - ties, ties, row_counts)


def precision_sum(backend: Backend, rows: Rows, pos_above: int, neg_above: int) -> PrecisionSum:
    xp = backend.xp
    pos, neg, row_counts = _sides(backend, rows)
    pos = xp.sort(pos, stable=False)
    neg = xp.sort(neg, stable=False)
    total = 0
    for block in blocks(backend, row_counts.n_pos):
        tp = (pos_above + row_counts.n_pos) - _search(backend, pos, pos[block], "left")
        fp = (neg_above + row_counts.n_neg) - _search(backend, neg, pos[block], "left")
        fp += tp
        rest = xp.astype(tp, xp.float64) / xp.astype(fp, xp.float64)
        for shift in reversed(range(0, PRECISION_BITS, _LIMB_BITS)):  # Each step is exact.
            rest *= 2.0**_LIMB_BITS
            limb = xp.floor(rest)
            rest -= limb
            total += int(xp.sum(xp.astype(limb, xp.int64))) << shift
    return PrecisionSum(total, row_counts)


def placements(backend: Backend, rows: Rows) -> Placements:
    xp = backend.xp
    classes, row_counts = counted_classes(backend, rows)

    def in_order(row_class: int) -> tuple[Array, Array]:
        (index,) = xp.nonzero(classes == row_class)
        keys = xp.take(keys_of(backend, rows.scores), index)
        order = xp.argsort(keys, stable=False)
        return xp.take(keys, order), xp.take(index, order)

    sides = in_order(POSITIVE), in_order(NEGATIVE)
    doubled = xp.zeros(rows.size, dtype=xp.int64, device=backend.device)
    for (queries, index), (keys, _) in (sides, sides[::-1]):
        for block in blocks(backend, queries.shape[0]):
            places = _search(backend, keys, queries[block], "left")
            places += _search(backend, keys, queries[block], "right")
            backend.scatter_add(doubled, index[block], places)
    return Placements(doubled, classes, row_counts)


def _sides(backend: Backend, rows: Rows) -> tuple[Array, Array, RowCounts]:
    """The signed keys of the positives and of the negatives."""
    xp = backend.xp
    classes, row_counts = counted_classes(backend, rows)
    dtype = getattr(xp, f"int{rows.scores.dtype.width}")
    sizes = {POSITIVE: row_counts.n_pos, NEGATIVE: row_counts.n_neg}
    sides = {side: xp.empty(n, dtype=dtype, device=backend.device) for side, n in sizes.items()}
    filled = dict.fromkeys(sides, 0)
    for block in blocks(backend, rows.size):
        keys = keys_of(backend, rows.scores.part(block.start, block.stop))
        for side, start in filled.items():
            (index,) = xp.nonzero(classes[block] == side)
            filled[side] += index.shape[0]
            sides[side][start : filled[side]] = xp.take(keys, index)
    return sides[POSITIVE], sides[NEGATIVE], row_counts


def _search(backend: Backend, keys: Array, queries: Array, side: str) -> Array:
    """`searchsorted` of at least one query, in rising order."""
    xp = backend.xp
    if backend.on_gpu:
        return xp.searchsorted(keys, queries, side=side)
    # On a CPU it pays to search only the keys between the first query and the last.
    start, stop = (int(xp.searchsorted(keys, q, side=side)[0]) for q in (queries[:1], queries[-1:]))
    if start == stop:
        return xp.full(queries.shape, start, dtype=xp.int64, device=backend.device)
    return xp.searchsorted(keys[start:stop], queries, side=side) + start

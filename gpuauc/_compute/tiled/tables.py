"""The passes over `Tiles`, and the tables that they give. All keys here are signed."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuauc._backends.defaults.gaps import index_gaps
from gpuauc._backends.defaults.keys import keys_of, values_of
from gpuauc._backends.records import Gaps, Rows, Table
from gpuauc._backends.short_cuts import GapCounter
from gpuauc._compute.tiled.tiles import Tiles
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array, DType


class Window(NamedTuple):
    """The scores with ``floor <= key < ceiling``. None sets no bound."""

    floor: int | None = None
    ceiling: int | None = None

    def holds(self, keys: Array, dtype: DType) -> Array:
        inside = keys >= (-dtype.top if self.floor is None else self.floor)
        inside &= keys < (dtype.infinity + 1 if self.ceiling is None else self.ceiling)
        return inside


class Positives:
    """The highest distinct positive scores in a window, as many as one pass takes."""

    def __init__(self, tiles: Tiles, window: Window) -> None:
        self._tiles, self._lock = tiles, threading.Lock()
        self._pieces: list[tuple[Array, Array | None]] = []
        self._n_waiting = 0
        self.window = window
        """Its floor is raised, if not all of them are taken."""
        tiles.each(True, self._add)
        self._merge()
        self.scores: Array = self._pieces[0][0]
        self.totals: Array = self._pieces.pop()[1]
        """Falling, and the count or weight at each."""

    def _add(self, tile: Any, thread: int) -> None:
        scores, weights = self._tiles.positives(tile, thread)
        with self._lock:
            if self.window != Window():
                keys = keys_of(self._tiles.backend, column_of(self._tiles, scores))
                inside = self.window.holds(keys, self._tiles.dtype)
                scores, weights = scores[inside], None if weights is None else weights[inside]
            self._pieces.append((scores, weights))
            self._n_waiting += scores.shape[0]
            if self._n_waiting > self._tiles.sizes.n_keys:
                self._merge()

    def _merge(self) -> None:
        tiles, backend, xp = self._tiles, self._tiles.backend, self._tiles.backend.xp
        scores, weights = xp.concat([scores for scores, _ in self._pieces]), None
        if any(own is not None for _, own in self._pieces):
            totals = xp.concat(
                [xp.ones_like(s, dtype=xp.int64) if own is None else own for s, own in self._pieces]
            )
            dtype = FLOAT64 if totals.dtype == xp.float64 else INT64
            weights = Column(totals, dtype, on_gpu=backend.on_gpu)
        self._pieces.clear()
        classes = xp.ones_like(scores, dtype=xp.uint8)
        table = backend.tie_table(Rows.classified(classes, column_of(tiles, scores), weights))
        kept = table.scores, table.pos
        if table.scores.shape[0] > (n_keys := tiles.sizes.n_keys):
            kept = xp.asarray(kept[0][:n_keys], copy=True), xp.asarray(kept[1][:n_keys], copy=True)
            self.window = self.window._replace(floor=key_at(tiles, table.scores, n_keys - 1))
        self._pieces, self._n_waiting = [kept], 0

    def raise_floor(self, floor: int) -> None:
        if self.window.floor is None or floor > self.window.floor:
            inside = keys_of(self._tiles.backend, column_of(self._tiles, self.scores)) >= floor
            self.scores, self.totals = self.scores[inside], self.totals[inside]
            self.window = self.window._replace(floor=floor)

    def with_negatives(self) -> Table:
        """The window's tie table, with each run of negatives merged. It takes one pass."""
        tiles, backend, xp = self._tiles, self._tiles.backend, self._tiles.backend.xp
        floor, ceiling = self.window
        keys, totals = (
            keys_of(backend, column_of(tiles, xp.flip(self.scores))),
            xp.flip(self.totals),
        )
        if floor is not None and not (keys.shape[0] and int(keys[0]) == floor):
            keys = xp.concat([xp.asarray([floor], dtype=keys.dtype, device=backend.device), keys])
        gaps = _gaps(tiles, keys, ceiling)
        neg, lowest = _count(tiles, False, gaps)
        if floor is not None:
            neg[0, 0] = 0
        pos = xp.zeros_like(neg, dtype=totals.dtype)
        pos[keys.shape[0] - totals.shape[0] : keys.shape[0], 1] = totals
        return _table(tiles, gaps, pos, xp.astype(neg, totals.dtype, copy=False), lowest)


def sweep(tiles: Tiles, window: Window) -> Iterator[Positives]:
    """A window's positives in as many parts as memory demands, from the highest scores down."""
    while True:
        yield (positives := Positives(tiles, window))
        if positives.window == window:
            return
        window = window._replace(ceiling=positives.window.floor)


def gathered(tiles: Tiles, window: Window) -> Iterator[Table]:
    """A window's unweighted tie table in parts, from the highest scores down, in one pass.

    The window has at most `Sizes.n_gathered` scores, and all are kept. A kept score takes far less
    memory than a positive among which negatives are counted.
    """
    backend, xp = tiles.backend, tiles.backend.xp
    sides = [_sorted_keys(tiles, window, positive) for positive in (True, False)]
    step = max(tiles.sizes.n_keys // 8, 1)
    while any(keys.shape[0] for keys in sides):
        # Any number of scores may tie at the cut, so those are counted and not copied.
        cut = max(int(keys[max(keys.shape[0] - step, 0)]) for keys in sides if keys.shape[0])
        edge = xp.asarray([cut], dtype=sides[0].dtype, device=backend.device)
        starts, ends = (
            [int(xp.searchsorted(keys, edge, side=side)[0]) for keys in sides]
            for side in ("left", "right")
        )
        above = [
            keys[end:] if end < keys.shape[0] else keys[:0]
            for keys, end in zip(sides, ends, strict=True)
        ]
        scores = values_of(backend, xp.concat(above), tiles.dtype)
        classes = xp.zeros_like(scores, dtype=xp.uint8)
        classes[: above[0].shape[0]] = 1
        table = backend.tie_table(Rows.classified(classes, column_of(tiles, scores)))
        tied = xp.asarray(
            [ends[0] - starts[0], ends[1] - starts[1]], dtype=xp.int64, device=backend.device
        )
        last = values_of(backend, edge, tiles.dtype), tied[:1], tied[1:]
        yield Table(*(xp.concat(pair) for pair in zip(table[:3], last, strict=True)))
        sides = [keys[:start] for keys, start in zip(sides, starts, strict=True)]


def _sorted_keys(tiles: Tiles, window: Window, positive: bool) -> Array:
    xp, pieces = tiles.backend.xp, []

    def add(tile: Any, thread: int) -> None:
        scores = tiles.positives(tile, thread)[0] if positive else tiles.negatives(tile, thread)
        keys = keys_of(tiles.backend, column_of(tiles, scores))
        pieces.append(keys[window.holds(keys, tiles.dtype)])

    tiles.each(positive, add)
    keys = xp.concat(pieces)
    pieces.clear()
    return xp.sort(keys, stable=False)


def table_at(tiles: Tiles, keys: Array) -> Table:
    """Unweighted scores of both classes, merged wherever none of these rising keys parts them."""
    gaps = _gaps(tiles, keys, None)
    (pos, lowest_pos), (neg, lowest_neg) = _count(tiles, True, gaps), _count(tiles, False, gaps)
    return _table(tiles, gaps, pos, neg, tiles.backend.xp.minimum(lowest_pos, lowest_neg))


def column_of(tiles: Tiles, scores: Array) -> Column:
    return Column(scores, tiles.dtype, on_gpu=tiles.backend.on_gpu)


def key_at(tiles: Tiles, scores: Array, index: int) -> int:
    return int(keys_of(tiles.backend, column_of(tiles, scores[index : index + 1]))[0])


def _gaps(tiles: Tiles, keys: Array, ceiling: int | None) -> Gaps:
    """With no ceiling, it is set between infinity and the NaNs that stand for no score."""
    ceiling = tiles.dtype.infinity + 1 if ceiling is None else ceiling
    return index_gaps(tiles.backend, keys, ceiling, tiles.dtype)


def _count(tiles: Tiles, positive: bool, gaps: Gaps) -> tuple[Array, Array]:
    """The `counts` and `lowest` of `Backend.count_in_gaps`, for all the scores of a class."""
    backend, xp = tiles.backend, tiles.backend.xp

    short_cut = backend.short_cuts.gap_counter

    def counters() -> tuple[Array, Array, GapCounter | None]:
        counts = xp.zeros((gaps.edges.shape[0], 2), dtype=xp.int64, device=backend.device)
        lowest = xp.full_like(gaps.edges, tiles.dtype.top - 1)
        if not short_cut.takes(tiles.dtype):
            return counts, lowest, None
        return counts, lowest, short_cut.kernel(tiles.dtype, gaps, counts, lowest)

    def add(tile: Any, thread: int) -> None:
        scores = tiles.positives(tile, thread)[0] if positive else tiles.negatives(tile, thread)
        if thread not in by_thread:
            by_thread[thread] = counters()
        counts, lowest, counter = by_thread[thread]
        if counter:
            counter.add(column_of(tiles, scores))
        else:
            backend.count_in_gaps(column_of(tiles, scores), gaps, counts, lowest)

    by_thread = {0: counters()}
    tiles.each(positive, add)
    for *_, counter in by_thread.values():
        if counter:
            counter.finish()
    counts, lowest, _ = by_thread.pop(0)
    for own_counts, own_lowest, _ in by_thread.values():
        counts += own_counts
        lowest = xp.minimum(lowest, own_lowest)
    return counts, lowest


def _table(tiles: Tiles, gaps: Gaps, pos: Array, neg: Array, lowest: Array) -> Table:
    """An entry for each gap and each edge that has scores, below the ceiling."""
    backend, xp = tiles.backend, tiles.backend.xp
    keys = xp.stack([lowest, gaps.edges], axis=1)
    # The last three are the tie with the ceiling, and the gap and the edge above it.
    keys, pos, neg = (xp.reshape(pairs, (-1,))[:-3] for pairs in (keys, pos, neg))
    used = xp.flip(xp.nonzero((pos > 0) | (neg > 0))[0])
    keys, pos, neg = (xp.take(field, used) for field in (keys, pos, neg))
    return Table(values_of(backend, keys, tiles.dtype), pos, neg)

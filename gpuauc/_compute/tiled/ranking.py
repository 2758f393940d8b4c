"""`Ranking`: the `Source` of `Pairs`, which is one table if that fits in memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.budget import entry_bytes, require_memory
from gpuauc._compute.engine import run_one
from gpuauc._compute.source import Source, TableSource
from gpuauc._compute.tiled.pairs import Pairs
from gpuauc._compute.tiled.tables import Positives, Window, gathered, key_at, sweep, table_at
from gpuauc._compute.tiled.tiles import Tiles
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, DType, HostArray
from gpuauc._metrics.metric import HOST, Metric, Part, RangeTotals, Result
from gpuauc._metrics.running import class_totals
from gpuauc._metrics.thresholds import EqualErrorRate, Points

# A run of a few thousand scores is nearly always parted by this many edges, in one pass.
_SPLITTING_EDGES = 2**18
_COARSE_EDGES = 2**12
_CURVE_BYTES = 48  # For each point: three float64 results, and as much while they are made.


class Ranking(Source):
    """For metrics that are the same whether or not runs of negatives are merged.

    If the distinct positive scores are too many for one pass, `table` is only a coarse one, and
    each metric makes passes over the ranges that it needs.
    """

    def __init__(
        self, backend: Backend, dtype: DType, table: Table, pairs: Pairs | None, reach: int = 0
    ) -> None:
        """`reach` is given with a coarse table: the positives that the first pass could take."""
        self.backend, self.dtype, self.table = backend, dtype, table
        self.pairs, self._is_coarse, self._reach = pairs, bool(reach), reach
        self.totals = class_totals(backend, table)
        self._results: dict[Metric[Any], Any] = {}

    @classmethod
    def of(cls, pairs: Pairs) -> Ranking:
        backend, positives = pairs.backend, Positives(pairs, Window())
        if positives.window == Window():
            return cls(backend, pairs.dtype, positives.with_negatives(), pairs)
        reach = int(backend.xp.sum(positives.totals))
        del positives
        return cls(backend, pairs.dtype, table_at(pairs, _coarse_keys(pairs)), pairs, reach)

    def read(self, metric: Metric[Result]) -> Result:
        """`run_one`, remembered if it took passes."""
        if not self._is_coarse:
            return run_one(metric, self)
        if metric not in self._results:
            self._results[metric] = run_one(metric, self)
        found: Result = self._results[metric]
        return found

    def parts(self, metric: Metric[Any]) -> list[Part]:
        if self._is_coarse:
            return list(self._parts(metric))
        return [metric.part_of(self.backend, self.table)]

    def whole(self, result_bytes: int = 0) -> TableSource:
        return TableSource(self.backend, self.whole_table())

    def whole_table(self) -> Table:
        """The table with only runs of negatives merged, unless a curve of it could not fit."""
        if not self._is_coarse:
            return self.table
        parts, n_points = [], 0
        for positives in sweep(self._source(), Window()):
            parts.append(positives.with_negatives())
            n_points += parts[-1].scores.shape[0]
            n_bytes = n_points * (2 * entry_bytes(self.dtype) + _CURVE_BYTES)
            what = f"A curve of at least {n_points:,} points"
            way_out = "Ask for a single figure, such as an area or an operating point"
            require_memory(self.backend, n_bytes, what, way_out)
        concat = self.backend.xp.concat
        return self._checked(Table(*(concat([part[i] for part in parts]) for i in range(3))))

    def around_equal_error(self) -> Table:
        """Up to three entries, on the host. FPR passes FNR within one that is a single score."""
        backend, table = self.backend, self.table
        keys, positives_are_single = np.empty(0, np.int64), not self._is_coarse
        while True:
            entry = EqualErrorRate().choose(backend, table, Points.of(backend, table)) - 1
            pos, neg = int(table.pos[entry]), int(table.neg[entry])
            low, ceiling = self._span(table, entry, entry)
            if pos + neg == 1 or (pos and positives_are_single) or low in keys:
                return self._around(table, entry)
            n_keys = min(self._source().sizes.n_keys, _SPLITTING_EDGES, 64 * (pos + neg))
            step = -(-(ceiling - low) // n_keys)
            # In unsigned words, since the span of 64-bit keys may not fit a signed one.
            offsets = np.arange(-(-(ceiling - low) // step), dtype=np.uint64) * np.uint64(step)
            keys = (offsets + np.uint64(low % 2**64)).view(np.int64)
            table, positives_are_single = self._table_at(keys), False

    def around_threshold(self, threshold: float) -> Table:
        """A table on the host, none of whose entries has scores on both sides of a threshold."""
        scores, dtype = self.backend.to_host(self.table.scores), self.dtype
        with np.errstate(over="ignore"):
            least = dtype.storage.type(threshold)
        entry = int(np.count_nonzero(scores >= least))  # The first that starts below it.
        if entry == scores.size or least == np.inf or (entry and scores[entry - 1] == least):
            return self._around(self.table, max(entry - 1, 0))
        pos, neg = int(self.table.pos[entry]), int(self.table.neg[entry])
        if pos + neg == 1 or (pos and not self._is_coarse):
            return self._around(self.table, entry)
        table = self._table_at(np.array([_signed_key(least, dtype)]))
        return Table._make([*map(self.backend.to_host, table[:3]), *table[3:]])

    def _parts(self, metric: Metric[Any]) -> Iterator[Part]:
        scores, pos, neg = map(self.backend.to_host, self.table[:3])
        needed = np.flatnonzero(
            metric.ranges_to_gather(RangeTotals.whole(*self.totals).cut(pos, neg))
        )
        first, stop = (int(needed[0]), int(needed[-1]) + 1) if needed.size else (0, 0)

        def tables() -> Iterator[tuple[Backend, Table]]:
            yield HOST, Table(scores[:first], pos[:first], neg[:first])
            if needed.size:
                for table in self._fine_tables(first, stop):
                    yield self.backend, table
            yield HOST, Table(scores[stop:], pos[stop:], neg[stop:])

        pos_above = neg_above = 0.0
        for backend, table in tables():
            own = class_totals(backend, table)
            totals = RangeTotals(*own, int(pos_above), int(neg_above), *self.totals)
            if any(own):
                yield Part(*own, metric.summarize(backend, table, totals))
            pos_above, neg_above = totals.pos_above + own[0], totals.neg_above + own[1]
            del table
        if (pos_above, neg_above) != self.totals:
            raise _changed_scores_error()

    def _fine_tables(self, first: int, stop: int) -> Iterator[Table]:
        """The tie table of some coarse entries, in parts. Runs of negatives may be merged.

        Each pass gathers the scores or counts them, whichever should take more of the positives.
        """
        backend, tiles, reach = self.backend, self._source(), self._reach
        scores, pos, neg = (backend.to_host(field[first:stop]) for field in self.table[:3])
        floors, room = _signed_key(scores, self.dtype), tiles.sizes.n_gathered(backend, self.dtype)
        floor, ceiling = self._span(self.table, first, stop - 1)
        while ceiling > floor:
            start = int(np.count_nonzero(floors >= ceiling))
            end = start + int(np.count_nonzero(np.cumsum(pos[start:] + neg[start:]) <= room))
            if pos[start:end].sum() > reach:
                window = Window(int(floors[end - 1]), ceiling)
                yield from gathered(tiles, window)
            else:
                positives = Positives(tiles, Window(floor, ceiling))
                window, reach = positives.window, int(backend.xp.sum(positives.totals))
                yield positives.with_negatives()
                del positives
            assert window.floor is not None
            ceiling = window.floor

    def _span(self, table: Table, first: int, last: int) -> tuple[int, int]:
        """The lowest key in a run of entries, and a key just above all that they may hold."""
        tiles = self._source()
        ceiling = key_at(tiles, table.scores, first - 1) if first else self.dtype.infinity
        return key_at(tiles, table.scores, last), ceiling

    def _around(self, table: Table, entry: int) -> Table:
        """One entry on the host, between all above it merged and all below."""
        xp, to_host = self.backend.xp, self.backend.to_host
        edges = sorted({0, entry, entry + 1, table.pos.shape[0]})
        runs = list(map(slice, edges, edges[1:]))
        scores = np.concatenate([to_host(table.scores[run.stop - 1 : run.stop]) for run in runs])
        pos, neg = (np.array([int(xp.sum(side[run])) for run in runs]) for side in table[1:3])
        return Table(scores, pos, neg)

    def _table_at(self, keys: HostArray) -> Table:
        return self._checked(table_at(self._source(), _loaded(self._source(), keys)))

    def _checked(self, table: Table) -> Table:
        if class_totals(self.backend, table) != self.totals:
            raise _changed_scores_error()
        return table

    def _source(self) -> Pairs:
        if self.pairs is None:
            raise ValueError(
                "This needs another pass over the embeddings, which a pickle does not hold. "
                "Ask before pickling, or use a threshold that roc_curve() gives."
            )
        return self.pairs


def _coarse_keys(pairs: Pairs) -> Any:
    """The lowest positive score and a sample of the others, which parts them about evenly."""
    backend, drawn, lowest, lock = pairs.backend, [], [], threading.Lock()
    step, n_seen = pairs.n_genuine // min(_COARSE_EDGES, pairs.sizes.n_keys // 4) + 1, 0

    def draw(tile: Any, thread: int) -> None:
        nonlocal n_seen
        scores, _ = pairs.positives(tile, thread)
        with lock:
            start, n_seen = -n_seen % step, n_seen + scores.shape[0]
        if start < scores.shape[0]:
            drawn.append(backend.to_host(scores[start::step]).copy())
        if scores.shape[0]:
            lowest.append(float(backend.xp.min(scores)))

    pairs.each(True, draw)
    values = np.concatenate([[min(lowest)], *drawn])
    return _loaded(pairs, np.unique(_signed_key(values, pairs.dtype)))


def _signed_key(values: Any, dtype: DType) -> Any:
    unsigned = dtype.keys(np.atleast_1d(values).astype(dtype.storage)) ^ dtype.top
    return unsigned.view(f"i{dtype.width // 8}").reshape(np.shape(values))


def _loaded(tiles: Tiles, keys: HostArray) -> Any:
    dtype = DTYPES[f"int{tiles.dtype.width}"]
    return tiles.backend.asarray(Column(keys.astype(dtype.storage), dtype))


def _changed_scores_error() -> RuntimeError:
    return RuntimeError("The matrix product gave other scores in one pass than in another.")

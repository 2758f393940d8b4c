"""Rows that lie in pieces: on the ranks of a group, or in a stream's stores of several dtypes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Rows
from gpuauc._compute.budget import CHUNK_SHARE, MIN_ROWS, memory_limit, selected_bytes, work_bytes
from gpuauc._compute.distributed import ALONE, Group
from gpuauc._compute.histograms import KeyHistogram, count_keys, count_windows, new_counters
from gpuauc._compute.plan import PlannedRange, plan_ranges
from gpuauc._compute.ranges import Ranges, summarize
from gpuauc._compute.rows import fields, join, partition
from gpuauc._compute.source import Source
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, DType
from gpuauc._metrics.merge import widen
from gpuauc._metrics.metric import Metric, Part


class PieceSource(Source):
    """The ranges of keys are dealt to the ranks, one each at a time, within every rank's limit.

    The pieces are classified rows, whose scores `dtype` holds. Their weights are float64, int64
    counts of equal rows, or absent.
    """

    def __init__(
        self, backend: Backend, pieces: Sequence[Rows], dtype: DType, group: Group = ALONE
    ) -> None:
        self._backend, self._pieces, self._dtype, self._group = backend, pieces, dtype, group
        kinds = [piece.weights.dtype for piece in pieces if piece.weights]
        self._weight_dtype = FLOAT64 if FLOAT64 in kinds else INT64 if kinds else None
        self._row_bytes = selected_bytes(dtype, bool(kinds))
        self._table_bytes = work_bytes(None, backend, dtype, bool(kinds))
        self._limit = memory_limit(backend)

    def parts(self, metric: Metric[Any]) -> list[Part]:
        backend, group = self._backend, self._group
        plan = plan_ranges(
            self._summed(lambda rows: count_keys(backend, rows, new_counters(backend))),
            lambda windows: self._summed(lambda rows: count_windows(backend, rows, windows)),
            self._dtype,
            min(group.gather(self._max_rows(metric))),
            group.size,
        )
        ranges, parts = Ranges(metric, plan, self._dtype), []
        for start in range(0, len(ranges.needed), group.size):
            dealt = ranges.needed[start : start + group.size]
            parts += group.concatenate(self._own_parts(metric, dealt))
        return ranges.parts(parts)

    def _own_parts(self, metric: Metric[Any], dealt: list[PlannedRange]) -> list[Part]:
        backend, group = self._backend, self._group
        mine = group.deal(backend, *self._outgoing(dealt))
        return [summarize(metric, backend, mine, keys) for keys in dealt[group.rank :][:1]]

    def _outgoing(self, dealt: list[PlannedRange]) -> tuple[Rows, list[int]]:
        """This rank's rows of each range in turn, and how many go to each rank."""
        backend, spans = self._backend, [(keys.low, keys.high) for keys in dealt]
        by_chunk = [list(partition(backend, rows, spans)) for rows in self._chunks()]
        by_range = list(zip(*by_chunk, strict=True))
        sent = [sum(rows.size for rows in own) for own in by_range]
        joined = join(backend, (rows for own in by_range for rows in own), sum(sent))
        return joined, sent + [0] * (self._group.size - len(sent))

    def _max_rows(self, metric: Metric[Any]) -> int:
        """The longest range that this rank can count, while it sends its rows of the others."""
        work = work_bytes(metric, self._backend, self._dtype, self._weight_dtype is not None)
        if self._weight_dtype == INT64:  # Counts always take the table.
            work = max(work, self._table_bytes)
        room, counting = self._limit * (1 - CHUNK_SHARE), self._row_bytes + work
        # A row is selected and then copied. A rank sends at most all its own, or all those dealt.
        sending, n_own = 2 * self._row_bytes, sum(piece.size for piece in self._pieces)
        most = (room - sending * n_own) / counting, room / (counting + sending * self._group.size)
        return max(int(max(most)), MIN_ROWS)

    def _summed(self, count: Callable[[Rows], KeyHistogram]) -> KeyHistogram:
        histograms = map(count, self._chunks())
        total = next(histograms)
        for histogram in histograms:
            total.add(histogram)
        rows, weights = total.to_host(self._backend)
        group = self._group
        return KeyHistogram(group.sum(rows), None if weights is None else group.sum(weights))

    def _chunks(self) -> Iterator[Rows]:
        """At least one, all with the same dtypes."""
        row_bytes = 2 * self._row_bytes + self._table_bytes
        step = max(int(self._limit * CHUNK_SHARE / row_bytes), MIN_ROWS)
        for piece in self._pieces:
            for start in range(0, piece.size or 1, step):
                stop = min(start + step, piece.size)
                yield self._converted(*(column.part(start, stop) for column in fields(piece)))

    def _converted(self, classes: Column, scores: Column, weights: Column | None = None) -> Rows:
        backend, kind = self._backend, self._weight_dtype
        if scores.dtype != self._dtype:
            scores = Column(widen(backend, scores, self._dtype), self._dtype, on_gpu=backend.on_gpu)
        if kind and weights is None:
            xp = backend.xp
            ones = xp.ones(scores.size, dtype=getattr(xp, kind.name), device=backend.device)
            weights = Column(ones, kind, on_gpu=backend.on_gpu)
        elif weights and weights.dtype != kind:
            weights = backend.to_float64(weights)
        return Rows.classified(classes.values, scores, weights)

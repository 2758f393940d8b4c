"""Running totals and sums within each segment of a table: a class, a column or a group."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.running import SAFE_PAIRS, Steps, class_totals, is_weighted

_HOST_BATCH = 2**16  # Entries; see `running.blocks`. A batch has more fixed costs than a block.
SEGMENT_BYTES = 18 * 8
"""The most that any metric allocates for an entry of a batch of segments."""


class PerSegment(NamedTuple):
    """One metric in every segment, as arrays with an item for each."""

    values: Array
    """float64. Where a class is absent an area is NaN, and average precision is 0 or 1."""
    n_pos: Array
    n_neg: Array
    """int64 rows, or float64 weights."""

    @property
    def defined(self) -> Array:
        return (self.n_pos > 0) & (self.n_neg > 0)


def by_segment(backend: Backend, table: Table, values: Callable[[Segments], Array]) -> PerSegment:
    """The `values` of a table's segments, which it takes a batch at a time."""
    batches = _batches(backend, table)
    return joined(backend, (PerSegment(values(each), each.n_pos, each.n_neg) for each in batches))


def joined(backend: Backend, parts: Iterable[PerSegment]) -> PerSegment:
    """The segments of each part in turn."""
    return PerSegment(*map(backend.xp.concat, zip(*parts, strict=True)))


def undefined_as_nan(xp: Any, found: PerSegment) -> Array:
    return xp.where(found.defined, found.values, xp.full_like(found.values, math.nan))


def _batches(backend: Backend, table: Table) -> Iterator[Segments]:
    """The table's segments: all at once on a GPU, and on the host as many as stay in cache."""
    xp = backend.xp
    if is_weighted(backend, table):
        class_totals(backend, table)  # Refuses weights whose sum overflows.
    size, offsets = table.pos.shape[0], table.offsets
    if offsets is None:
        offsets = xp.asarray([0, size], device=backend.device)
    if backend.on_gpu or size <= _HOST_BATCH:
        yield Segments(backend, table.pos, table.neg, offsets)
        return
    starts = backend.to_host(offsets)
    cuts = starts.searchsorted(np.arange(0, size, _HOST_BATCH)).tolist()
    for first, last in itertools.pairwise(sorted({*cuts, starts.size - 1})):
        entries = slice(int(starts[first]), int(starts[last]))
        own = offsets[first : last + 1] - entries.start
        yield Segments(backend, table.pos[entries], table.neg[entries], own)


class Segments:
    """A table's steps, with running totals that start afresh in each segment."""

    def __init__(self, backend: Backend, pos: Array, neg: Array, offsets: Array) -> None:
        xp = backend.xp
        self._backend, self._offsets = backend, offsets
        tp, fp = (backend.segmented_cumsum(side, offsets) for side in (pos, neg))
        self.n_pos, self.n_neg = self._lasts(tp), self._lasts(fp)
        self.steps = Steps(*(xp.astype(a, xp.float64, copy=False) for a in (pos, neg, tp, fp)))

    def sums(self, terms: Array) -> Array:
        """The sum, within each segment, of a term for each entry."""
        return self._lasts(self._backend.segmented_cumsum(terms, self._offsets))

    def can_multiply(self) -> bool:
        """Whether, in every segment, the classes' totals have a product well within float64."""
        xp = self._backend.xp
        with np.errstate(over="ignore", under="ignore"):
            pairs = or_one(xp, self.n_pos) * or_one(xp, self.n_neg)
        return bool(xp.all((pairs > 1 / SAFE_PAIRS) & (pairs < SAFE_PAIRS)))

    def shares(self) -> Steps:
        """The steps as shares of their class's total in their segment."""
        backend, xp = self._backend, self._backend.xp
        pos, neg, tp, fp = self.steps
        starts = self._offsets[1:-1]
        marks = xp.zeros(pos.shape[0] + 1, dtype=xp.int64, device=backend.device)
        backend.scatter_add(marks, starts, xp.ones_like(starts))
        segment = xp.cumulative_sum(marks)[:-1]
        n_pos, n_neg = (xp.take(or_one(xp, side), segment) for side in (self.n_pos, self.n_neg))
        return Steps(pos / n_pos, neg / n_neg, tp / n_pos, fp / n_neg)

    def _lasts(self, running: Array) -> Array:
        """The last of each segment's running sums, or 0 if it has no entries."""
        xp = self._backend.xp
        starts, stops = self._offsets[:-1], self._offsets[1:]
        zeros = xp.zeros_like(stops, dtype=running.dtype)
        if not running.shape[0]:
            return zeros
        return xp.where(stops > starts, xp.take(running, xp.clip(stops - 1, 0, None)), zeros)


def or_one(xp: Any, divisors: Array) -> Array:
    divisors = xp.astype(divisors, xp.float64, copy=False)
    return xp.where(divisors > 0, divisors, xp.ones_like(divisors))


def ratio(xp: Any, parts: Array, wholes: Array) -> Array:
    """NaN where the whole is 0, with none of the warnings of a division by it."""
    return parts / xp.where(wholes > 0, wholes, xp.full_like(wholes, math.nan))

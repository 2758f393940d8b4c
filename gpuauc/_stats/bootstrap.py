"""The bootstrap on a tie table.

Each class is resampled with replacement, to a size that is chosen first. Its rows are numbered down
the table, so a resample changes only how often each entry is counted, and nothing is sorted again.
The draws are made on the host, in an order that depends on the table alone, so a seed gives the
same resamples on every backend.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.area import AUC
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.running import blocks, class_totals
from gpuauc._process.progress import Progress
from gpuauc._stats.inference import can_vary, no_interval, percentile_interval
from gpuauc._stats.polyline import from_host, run_ends
from gpuauc._validation.options import check_confidence_level, whole_number

BootstrapMethod: TypeAlias = Literal["auto", "percentile"]

MAX_RESAMPLES = 10**7  # Beyond this, the draws' own noise is far under any interval's last digit.
# Rows are drawn from this many at a time: a power of two, at most 2**16. With longer pieces, the
# allocator hands each resample's arrays back to the system, and page faults double the time.
_PIECE = 2**14
# A binomial draw for an entry costs about as much as drawing this many rows one by one.
_ROWS_PER_BINOMIAL = 12
_ADDED_ROWS = 0.5  # To each class of a resample, on average.


class Resampling(NamedTuple):
    """The options of a bootstrap, checked."""

    level: float
    n_resamples: int
    rng: np.random.Generator

    @classmethod
    def of(cls, confidence_level: float, n_resamples: int, rng: Any) -> Resampling:
        level = check_confidence_level(confidence_level)
        count = whole_number(n_resamples, "n_resamples", 2, MAX_RESAMPLES)
        return cls(level, count, np.random.default_rng(rng))


def bootstrap_auc(backend: Backend, table: Table, options: Resampling) -> Interval:
    xp = backend.xp
    auc = AUC().of_table(backend, table)
    n_pos, n_neg = map(int, class_totals(backend, table))
    if math.isnan(auc) or not can_vary(n_pos, n_neg):
        return no_interval(auc)
    # Order within a run of one class changes no pair, so each run is resampled as one entry.
    ends = xp.nonzero(run_ends(backend, table))[0]
    run_tp, run_fp = (xp.take(xp.cumulative_sum(counts), ends) for counts in (table.pos, table.neg))
    won = []
    for tp, fp in _resamples(backend, run_tp, run_fp, options, is_stratified=True):
        doubled = 0.0
        for block in blocks(backend, ends.shape[0]):
            points = slice(block.start, block.stop + 1)
            y, x = (xp.astype(totals[:, points], xp.float64) for totals in (tp, fp))
            trapezoids = x[:, 1:] - x[:, :-1]
            trapezoids *= y[:, 1:] + y[:, :-1]
            doubled = doubled + xp.sum(trapezoids, axis=1)
        won.append(backend.to_host(doubled))
    replicates = np.minimum(np.concatenate(won) / float(2 * n_pos * n_neg), 1.0)
    return percentile_interval(auc, replicates, options.level)


def bootstrap_statistic(
    backend: Backend,
    table: Table,
    statistic: Callable[[Table], float],
    method: BootstrapMethod,
    options: Resampling,
) -> Interval:
    """A resample can hold no row that is ranked worse, or better, than those that were seen.

    So "auto" adds a Poisson number of such rows, at the table's ends: badly ranked ones to the even
    resamples, and well ranked ones to the odd. The interval spans the percentiles of both kinds.
    It also lets the classes' sizes vary, since a precision moves with the base rate.
    """
    xp = backend.xp
    estimate = statistic(table)
    n_pos, n_neg = map(int, class_totals(backend, table))
    if not can_vary(n_pos, n_neg):
        return no_interval(estimate)
    table_tp, table_fp = xp.cumulative_sum(table.pos), xp.cumulative_sum(table.neg)
    added = options.rng.poisson(_ADDED_ROWS * (method == "auto"), (options.n_resamples, 2))
    replicates: list[float] = []
    for tp, fp in _resamples(backend, table_tp, table_fp, options, is_stratified=method != "auto"):
        pos, neg = tp[:, 1:] - tp[:, :-1], fp[:, 1:] - fp[:, :-1]
        for i in range(pos.shape[0]):
            (more_pos, more_neg), is_odd = added[len(replicates)].tolist(), len(replicates) % 2
            if more_pos or more_neg:
                pos[i, is_odd - 1] += more_pos
                neg[i, -is_odd] += more_neg
            drawn = xp.nonzero((pos[i, :] | neg[i, :]) != 0)[0]
            columns = (xp.take(column, drawn) for column in (table.scores, pos[i, :], neg[i, :]))
            replicates.append(statistic(Table(*columns)))
    # A resample with nothing added serves both kinds, so each of the others stands for two.
    kinds = np.arange(options.n_resamples) % 2
    times = [np.where(added.any(axis=1), 2 * (kinds == kind), 1) for kind in (0, 1)]
    return percentile_interval(estimate, np.array(replicates), options.level, times)


def _resamples(
    backend: Backend, tp: Array, fp: Array, options: Resampling, *, is_stratified: bool
) -> Iterator[tuple[Array, Array]]:
    """Batches of resamples of a table's running counts: a row each, with a 0 in front."""
    pos, neg = _sampler(backend, tp), _sampler(backend, fp)
    batch, n_rows = max(1, _PIECE // max(pos.size, neg.size)), pos.n_rows + neg.n_rows
    with Progress("resampling", options.n_resamples) as progress:
        for start in range(0, options.n_resamples, batch):
            count = min(batch, options.n_resamples - start)
            n_pos = np.full(count, pos.n_rows)
            if not is_stratified:  # Each class keeps a row, without which no metric is defined.
                n_pos = options.rng.binomial(n_rows, n_pos / n_rows).clip(1, n_rows - 1)
            yield pos.draw(options.rng, n_pos), neg.draw(options.rng, n_rows - n_pos)
            progress.advance(count)


def _sampler(backend: Backend, running: Array) -> _RowSampler | _EntrySampler:
    """The quicker of two ways to draw from the same distribution."""
    xp = backend.xp
    marks = xp.concat([xp.zeros(1, dtype=xp.int64, device=backend.device), running])
    n_entries = int(xp.count_nonzero(marks[1:] != marks[:-1]))
    if int(marks[-1]) > _ROWS_PER_BINOMIAL * n_entries:
        return _EntrySampler(backend, marks)
    return _RowSampler(backend, marks)


class _RowSampler:
    """Draws row numbers, and counts on the device how many fall before each of the `marks`.

    The draws are first shared out among pieces of the rows, and then made within each piece.
    """

    def __init__(self, backend: Backend, marks: Array) -> None:
        xp = backend.xp
        self._backend, self._n_marks, self.n_rows = backend, marks.shape[0], int(marks[-1])
        self.size = max(self.n_rows, self._n_marks)
        starts = np.arange(0, self.n_rows, _PIECE)
        self._lengths = np.diff(starts, append=self.n_rows)
        cuts = backend.to_host(xp.searchsorted(marks, from_host(backend, starts))).tolist()
        self._spans = [slice(*span) for span in itertools.pairwise([*cuts, self._n_marks])]
        self._marks = [marks[span] - i * _PIECE for i, span in enumerate(self._spans)]
        self._ones = xp.ones(0, dtype=xp.int64, device=backend.device)

    def draw(self, rng: np.random.Generator, sizes: HostArray) -> Array:
        """A resample of each size. More than one only if the rows are a single piece."""
        backend, xp, count = self._backend, self._backend.xp, sizes.size
        out = xp.empty((count, self._n_marks), dtype=xp.int64, device=backend.device)
        shares = rng.multinomial(sizes, self._lengths / self.n_rows).T
        before = 0
        for length, share, span, marks in zip(
            self._lengths.tolist(), shares, self._spans, self._marks, strict=True
        ):
            running = xp.cumulative_sum(self._times_drawn(rng, length, share))
            running = xp.reshape(running, (count, -1))
            found = xp.take(running, marks, axis=1)
            found += before - running[:, :1]
            out[:, span] = found
            before += int(share[0])
        return out

    def _times_drawn(self, rng: np.random.Generator, length: int, shares: HostArray) -> Array:
        """For each resample in turn: a 0, then how many of its share of draws hit each row."""
        backend, xp = self._backend, self._backend.xp
        count, n_draws = shares.size, int(shares.sum())
        if length == _PIECE:
            # A power of two takes bare random bits, several times faster than bounded integers.
            words = rng.integers(2**64, size=n_draws // 4 + 1, dtype=np.uint64)
            rows = (words.view(np.uint16)[:n_draws] & (_PIECE - 1)).astype(np.int64)
        else:
            rows = rng.integers(length, size=n_draws)
            if count > 1:
                rows += np.repeat(np.arange(count) * (length + 1), shares)
        if rows.size > self._ones.shape[0]:
            self._ones = xp.ones(rows.size, dtype=xp.int64, device=backend.device)
        times = xp.zeros(count * (length + 1), dtype=xp.int64, device=backend.device)
        backend.scatter_add(times[1:], from_host(backend, rows), self._ones[: rows.size])
        return times


class _EntrySampler:
    """Draws each entry's count at once, at a cost that does not grow with the rows.

    NumPy needs those counts on the host; there are far fewer of them than rows.
    """

    def __init__(self, backend: Backend, marks: Array) -> None:
        xp = backend.xp
        self._backend, self.n_rows, self.size = backend, int(marks[-1]), marks.shape[0]
        counts = marks[1:] - marks[:-1]
        # NumPy gives what rounding leaves over to the last entry, which so must not be empty.
        self._shares: HostArray = backend.to_host(counts[counts > 0]) / self.n_rows
        self._entry = xp.cumulative_sum(xp.astype(counts > 0, xp.int64), include_initial=True)

    def draw(self, rng: np.random.Generator, sizes: HostArray) -> Array:
        counts = rng.multinomial(sizes, self._shares)
        running = np.zeros((sizes.size, counts.shape[1] + 1), np.int64)
        np.cumsum(counts, axis=1, out=running[:, 1:])
        return self._backend.xp.take(from_host(self._backend, running), self._entry, axis=1)

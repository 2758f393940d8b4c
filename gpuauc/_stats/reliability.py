"""How well probabilities match outcomes, in each segment of a tie table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array, HostArray
from gpuauc._metrics.running import blocks, class_totals
from gpuauc._stats.calibration import sigmoid_and_softplus
from gpuauc._stats.design import or_one
from gpuauc._stats.polyline import from_host
from gpuauc._storage.pickling import public_result

ENTRY_BYTES = 88
"""What is allocated for each entry of the table, beside a block's terms."""

_MOST_STEPS = 200
# Newton's method doubles its digits with each step, so one this small ends near float64's last.
_LAST_STEP = 1e-7
_ROUNDING = 1e-12  # Of a loss, as a share of it.
_BIN_ROUNDING = 1e-10  # Of a running share of the weight.


@public_result
@dataclass(frozen=True)
class CalibrationSummary:
    """How well probabilities match the outcomes. See `calibration_summary`.

    Attributes
    ----------
    log_loss : float
        In nats. It is infinite if an outcome was given a probability of 0.
    normalized_entropy : float
        The log loss over that of always predicting the base rate. Under 1 is better than that.
    brier_score : float
        The mean squared error.
    predicted_over_observed : float
        The mean probability over the share of positives; ideally 1.
    ece : float
        The expected calibration error: the mean gap, over bins of equal weight, between the
        probabilities and the share of positives.
    slope, intercept : float
        Of the labels' logistic regression on the probabilities' logits; ideally 1 and 0. A slope
        under 1 means overconfidence. They are NaN if no finite pair fits best.
    """

    log_loss: float
    normalized_entropy: float
    brier_score: float
    predicted_over_observed: float
    ece: float
    slope: float
    intercept: float


class _Block(NamedTuple):
    """Some entries, with each class's total as a share of the segment's weight."""

    rows: slice
    pos: Array
    neg: Array
    each: Callable[[HostArray], Array]
    """Gives them their segments' values."""


class _Entries:
    def __init__(self, backend: Backend, table: Table) -> None:
        xp, size = backend.xp, table.pos.shape[0]
        self.backend, self._segments = backend, None
        if table.offsets is None:
            self.offsets: Array = from_host(backend, np.array([0, size]))
        else:
            self.offsets = table.offsets
            starts = xp.zeros(size + 1, dtype=xp.int64, device=backend.device)
            backend.scatter_add(starts, self.offsets[1:-1], xp.ones_like(self.offsets[1:-1]))
            self._segments = xp.cumulative_sum(starts)[:size]
        self.n_segments = self.offsets.shape[0] - 1
        class_totals(backend, table)  # Refuses weights whose sum overflows.
        self.pos, self.neg = (xp.astype(side, xp.float64) for side in (table.pos, table.neg))
        totals = self.sums(lambda block: [block.pos, block.neg], 2)
        whole = or_one(totals.sum(axis=0))
        self.base_rates, self.other_rates = totals / whole
        for block in self.blocks():
            self.pos[block.rows] = block.pos / block.each(whole)
            self.neg[block.rows] = block.neg / block.each(whole)

    def blocks(self) -> Iterator[_Block]:
        for rows in blocks(self.backend, self.pos.shape[0]):
            yield _Block(rows, self.pos[rows], self.neg[rows], self._spreader(rows))

    def sums(self, terms: Callable[[_Block], Sequence[Array]], count: int) -> HostArray:
        """Indexed by ``[term, segment]``."""
        backend, xp = self.backend, self.backend.xp
        totals = [xp.zeros_like(self.offsets[1:], dtype=xp.float64) for _ in range(count)]
        for block in self.blocks():
            for total, term in zip(totals, terms(block), strict=True):
                if self._segments is None:
                    total += xp.sum(term)
                else:
                    backend.scatter_add(total, self._segments[block.rows], term)
        return backend.to_host(xp.concat(totals)).reshape(count, -1)

    def _spreader(self, rows: slice) -> Callable[[HostArray], Array]:
        if self._segments is None:
            return lambda values: values.item()
        own = self._segments[rows]
        return lambda values: self.backend.xp.take(from_host(self.backend, values), own)


def summarize_segments(backend: Backend, table: Table, bins: int = 10) -> dict[str, HostArray]:
    """The fields of `CalibrationSummary`, for each segment. The scores are within [0, 1]."""
    xp, entries = backend.xp, _Entries(backend, table)
    dtype = DTYPES[backend.to_host(table.scores[:0]).dtype.name]
    scores = Column(table.scores, dtype, on_gpu=backend.on_gpu)
    chances = backend.asarray(backend.to_float64(scores))
    logits = xp.empty_like(chances)

    def terms(block: _Block) -> list[Array]:
        _, pos, neg, _ = block
        p = chances[block.rows]
        half = xp.full_like(p, 0.5)
        is_certain = (p == 0) | (p == 1)
        open_p, is_open = xp.where(is_certain, half, p), xp.astype(~is_certain, xp.float64)
        of_pos, of_neg = xp.log(open_p), xp.log1p(-open_p)
        logits[block.rows] = of_pos - of_neg
        loss = -(pos * of_pos + neg * of_neg) * is_open
        impossible = ((p == 0) & (pos > 0)) | ((p == 1) & (neg > 0))
        squares = pos * xp.square(1 - p) + neg * xp.square(p)
        return [loss, xp.astype(impossible, xp.float64), 1 - is_open, squares, (pos + neg) * p]

    loss, n_impossible, n_certain, brier, predicted = entries.sums(terms, 5)
    loss = np.where(n_impossible > 0, np.inf, np.abs(loss))
    base, other, ece = entries.base_rates, entries.other_rates, _ece(entries, chances, bins)
    if n_certain.any():  # At any positive slope, a certainty that came true costs nothing.
        is_open = xp.astype((chances > 0) & (chances < 1), xp.float64)
        entries.pos *= is_open
        entries.neg *= is_open
    slope, intercept = _logistic_fit(entries, logits, _overlap(entries) & (n_impossible == 0))
    has_fit = (slope > 0) | (n_certain == 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        fields = {
            "log_loss": loss,
            "normalized_entropy": loss / -(base * np.log(base) + other * np.log(other)),
            "brier_score": brier,
            "predicted_over_observed": np.where(base > 0, predicted / base, np.nan),
            "ece": ece,
            "slope": np.where(has_fit, slope, np.nan),
            "intercept": np.where(has_fit, intercept, np.nan),
        }
    return {name: np.where(base + other > 0, values, np.nan) for name, values in fields.items()}


def _ece(entries: _Entries, chances: Array, bins: int) -> HostArray:
    """A tie goes whole into the bin in which it starts, counting from the lowest probability."""
    backend, xp = entries.backend, entries.backend.xp
    reached = backend.segmented_cumsum(entries.pos + entries.neg, entries.offsets)
    gaps = xp.zeros(entries.n_segments * bins, dtype=xp.float64, device=backend.device)
    firsts = np.arange(entries.n_segments) * bins
    for rows, pos, neg, each in entries.blocks():
        own = xp.clip(xp.floor((1 + _BIN_ROUNDING - reached[rows]) * bins), 0.0, bins - 1.0)
        errors = (pos + neg) * chances[rows] - pos
        backend.scatter_add(gaps, xp.astype(own, xp.int64) + each(firsts), errors)
    return backend.to_host(xp.sum(xp.reshape(xp.abs(gaps), (-1, bins)), axis=1))


def _overlap(entries: _Entries) -> HostArray:
    """Whether each class has a row above one of the other's. If not, no finite fit is best."""
    backend, xp = entries.backend, entries.backend.xp

    def is_ever_above(high: Array, low: Array) -> HostArray:
        present = xp.astype(high > 0, xp.int64)
        passed = (backend.segmented_cumsum(present, entries.offsets) > present) & (low > 0)
        counts = entries.sums(lambda block: [xp.astype(passed[block.rows], xp.float64)], 1)
        found: HostArray = counts[0] > 0
        return found

    return is_ever_above(entries.pos, entries.neg) & is_ever_above(entries.neg, entries.pos)


def _logistic_fit(entries: _Entries, logits: Array, is_wanted: HostArray) -> HostArray:
    """The slopes and the intercepts, by Newton's method in all segments at once.

    A step that raises the loss is halved. The logits are centred in place.
    """
    xp = entries.backend.xp
    pos, neg, total = entries.sums(lambda b: [b.pos, b.neg, (b.pos + b.neg) * logits[b.rows]], 3)
    centres = total / or_one(pos + neg)
    for block in entries.blocks():
        logits[block.rows] -= block.each(centres)

    def moments(at: HostArray) -> HostArray:
        """The loss, its two first derivatives and its three second ones."""

        def terms(block: _Block) -> list[Array]:
            x, share = logits[block.rows], block.pos + block.neg
            logit = block.each(at[0]) * x + block.each(at[1])
            p, softplus = sigmoid_and_softplus(xp, logit)
            expected = share * p
            error, curvature = expected - block.pos, expected * (1 - p)
            mixed = curvature * x
            return [
                share * softplus - block.pos * logit,
                error * x,
                error,
                mixed * x,
                mixed,
                curvature,
            ]

        return entries.sums(terms, 6)

    # It starts from the probabilities as they are, if they beat the base rate. Otherwise it starts
    # from that, where the curvature cannot vanish however confident the model is.
    logs = np.log(or_one(np.stack([pos, neg]) / or_one(pos + neg)))
    best, least = np.stack([np.zeros_like(pos), logs[0] - logs[1]]), -pos * logs[0] - neg * logs[1]
    step = np.stack([np.ones_like(pos), centres]) - best
    fit, is_open = np.full_like(best, np.nan), is_wanted.copy()
    for n_steps in range(_MOST_STEPS):
        if not is_open.any():
            break
        loss, by_slope, by_level, xx, x1, ones = moments(best + step)
        with np.errstate(all="ignore"):
            newton = np.stack([x1 * by_level - ones * by_slope, x1 * by_slope - xx * by_level])
            newton /= xx * ones - x1 * x1
            size = np.sqrt(np.abs(newton[0] * by_slope + newton[1] * by_level) / ones)
        is_better = is_open & (loss <= least * (1 + _ROUNDING)) & np.isfinite(newton).all(axis=0)
        best, least = np.where(is_better, best + step, best), np.where(is_better, loss, least)
        step = np.where(is_better, newton, step / 2 if n_steps else 0.0)
        least = np.where(is_better | (n_steps > 0), least, math.inf)
        is_done = is_better & (size < _LAST_STEP)
        fit, is_open = np.where(is_done, best + step, fit), is_open & ~is_done
    return np.stack([fit[0], fit[1] - fit[0] * centres])

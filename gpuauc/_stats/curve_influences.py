"""Each row's influence on average precision, and on a part or a point of the ROC curve.

Each is a derivative taken on the tie table, which the rows then look up. The table here has an
entry for each score of a positive, and one for all the negatives between two of those.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.defaults.keys import keys_of
from gpuauc._backends.records import POSITIVE, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array, HostArray
from gpuauc._metrics import segments
from gpuauc._metrics.running import Steps, blocks
from gpuauc._stats.design import Design, Influences, or_one
from gpuauc._stats.placing import place, place_by_slice
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample

ENTRY_BYTES, ROW_BYTES = 19 * 8, 7 * 8
"""The most that is held for an entry, of which each positive makes two; and for any row."""

UNSEEN_NEGATIVES = 0.2
"""How much of a negative above all the rows the low end of average precision allows for."""

_REACH = 1.96  # A slope is measured over this many standard errors on either side of its point.


class Curves:
    """One model's ROC curve in each segment. Entries fall, and some are empty.

    Attributes
    ----------
    steps, shares
        Of each entry: in weight, and as shares of their class's total in the segment.
    """

    def __init__(self, design: Design, sample: Sample) -> None:
        self._design, self._backend = design, design.backend
        backend, xp = design.backend, design.backend.xp
        offsets = np.append(0, np.cumsum(2 * design.rows[:, 1] + 1))
        size, lasts = int(offsets[-1]), offsets[1:] - 1
        # A place counts the positives of lower segments too. A row's slot is its class and entry.
        tops = lasts + offsets[:-1] - np.arange(design.n_segments)
        top = design.of_cell(np.stack([tops, tops + size], axis=1))
        self._slots = _places_among_positives(design, sample)
        totals = xp.zeros(2 * size, dtype=xp.float64, device=backend.device)
        for block in blocks(backend, sample.size):
            self._slots[block] = slots = top(block) - self._slots[block]
            backend.scatter_add(totals, slots, design.weight(block))
        neg, pos, edges = totals[:size], totals[size:], from_host(backend, offsets)
        tp, fp = (backend.segmented_cumsum(side, edges) for side in (pos, neg))
        starts = xp.zeros(size, dtype=xp.int64, device=backend.device)
        backend.scatter_add(starts, edges[1:-1], xp.ones_like(edges[1:-1]))
        self._segments, self._lasts = xp.cumulative_sum(starts), from_host(backend, lasts)
        self._edges, self.steps = edges, Steps(pos, neg, tp, fp)
        n_pos, n_neg = (self.each(or_one(self._last(side))) for side in (tp, fp))
        self.shares = Steps(pos / n_pos, neg / n_neg, tp / n_pos, fp / n_neg)

    def each(self, values: HostArray) -> Array:
        """Gives the entries their segments' values. It may be one item, to be broadcast."""
        loaded = from_host(self._backend, np.ascontiguousarray(values))
        return loaded if values.size == 1 else self._backend.xp.take(loaded, self._segments)

    def sums(self, terms: Array) -> HostArray:
        backend, xp = self._backend, self._backend.xp
        if self._design.n_segments == 1:
            return np.array([float(xp.sum(terms))])
        totals = xp.zeros_like(self._lasts, dtype=xp.float64)
        backend.scatter_add(totals, self._segments, terms)
        return backend.to_host(totals)

    def means(self, terms: Array) -> HostArray:
        """Over the positives. The shares may not add up to 1, but a mean of ones must."""
        means: HostArray = self.sums(self.shares.pos * terms) / or_one(self.sums(self.shares.pos))
        return means

    def sums_from(self, terms: Array) -> Array:
        """Each entry's term and all those below it in its segment."""
        running = self._backend.segmented_cumsum(terms, self._edges)
        return self.each(self._last(running)) - running + terms

    def before(self, level: Array | float, run: Array, end: Array) -> Array:
        """The share of each step, of length `run`, that comes before a level is reached."""
        xp = self._backend.xp
        with np.errstate(over="ignore"):
            beyond = xp.clip((end - level) / segments.or_one(xp, run), 0.0, 1.0)
        return xp.where(run > 0, 1 - beyond, xp.astype(end <= level, xp.float64))

    def influences(self, estimates: HostArray, of_neg: Array, of_pos: Array) -> Influences:
        """From what a row at each entry does to the estimate, for its share of its class."""
        design, backend, xp = self._design, self._backend, self._backend.xp
        table, share = xp.concat([of_neg, of_pos]), design.share_of_cell()
        values = xp.empty_like(self._slots, dtype=xp.float64)
        for block in blocks(backend, values.shape[0]):
            values[block] = xp.take(table, self._slots[block]) * share(block)
        return Influences(np.where(design.totals.all(axis=1), estimates, np.nan), values)

    def _last(self, running: Array) -> HostArray:
        return self._backend.to_host(self._backend.xp.take(running, self._lasts))


def _places_among_positives(design: Design, sample: Sample) -> Array:
    """Each row's doubled placement among the positives, whichever its own class."""
    backend, xp = design.backend, design.backend.xp
    doubled = place(design, sample)
    (positives,) = xp.nonzero(design.classes == POSITIVE)
    if not (n_pos := positives.shape[0]):
        return doubled
    # The positives are placed among copies of themselves.
    twice, scores = xp.concat([positives, positives]), sample._replace(weights=None).rows().scores
    keys, dtype = xp.take(keys_of(backend, scores), twice), DTYPES[f"int{scores.dtype.width}"]
    is_copy = xp.astype(xp.arange(2 * n_pos, device=backend.device) >= n_pos, xp.uint8)
    rows = Rows.classified(is_copy, Column(keys, dtype, on_gpu=backend.on_gpu))
    if design.segments is None:
        own = backend.placements(rows).doubled
    else:
        own = place_by_slice(backend, rows, xp.take(design.segments, twice))
    backend.scatter_add(doubled, positives, own[:n_pos] - xp.take(doubled, positives))
    return doubled


def precision_influences(design: Design, sample: Sample) -> Influences:
    """A positive adds its own precision. Any row also moves that of each positive not above it."""
    xp, curves = design.backend.xp, Curves(design, sample)
    pos, _, tp, fp = curves.steps
    predicted = segments.or_one(xp, tp + fp)
    precision, pull = tp / predicted, pos / predicted
    means = curves.means(precision)
    of_pos = precision - curves.each(means) + curves.sums_from(pull * (1 - precision))
    odds = design.totals[:, 0] / or_one(design.totals[:, 1])
    of_neg = curves.each(-odds) * curves.sums_from(pull * precision)
    # A negative above all the rows costs far more than a positive can, and a sample may lack one.
    weight = curves.each(design.totals[:, 0] / or_one(design.effective_rows[:, 0]))
    costs = curves.sums(curves.shares.pos * precision * xp.clip(weight / predicted, max=1.0))
    leeway = np.stack([UNSEEN_NEGATIVES * costs**2, np.zeros_like(costs)], axis=1)
    # Each positive is flattered by being counted in its own precision.
    own = curves.each(design.totals[:, 1] / or_one(design.effective_rows[:, 1]))
    others = (fp + own * curves.each(1 - means)) / xp.maximum(predicted, own * xp.ones_like(fp))
    bias = curves.sums(curves.shares.pos * others * xp.clip(own / predicted, max=1.0))
    found = curves.influences(means, of_neg, of_pos)
    return found._replace(rows=design.effective_rows[:, 1], leeway=leeway, bias=bias)


def partial_influences(design: Design, sample: Sample, max_fpr: float) -> Influences:
    """Of McClish's standardised area, which rises in step with the mean TPR up to `max_fpr`."""
    curves = Curves(design, sample)
    pos, neg, tpr, fpr = curves.shares
    within = curves.before(max_fpr, neg, fpr)
    # A positive counts from its own FPR on. A negative delays the positives from there to the end.
    counted = within * (max_fpr - (fpr - neg + within * neg / 2)) / max_fpr
    heights = curves.sums(pos * within)
    delayed = within * (curves.each(heights) - (tpr - pos + within * pos / 2)) / max_fpr
    means, scale = curves.means(counted), 2 - max_fpr
    of_pos = (counted - curves.each(means)) / scale
    of_neg = (curves.each(curves.sums(neg * delayed)) - delayed) / scale
    found = curves.influences(1 - (1 - means) / scale, of_neg, of_pos)
    rows, bias = _up_to(design, max_fpr, means, (heights - means) / max_fpr)
    return found._replace(rows=rows, bias=bias / scale, worst=1 - 1 / scale)


def tpr_influences(design: Design, sample: Sample, max_fpr: float) -> Influences:
    """Of the highest TPR within `max_fpr`. A negative moves the threshold, and so the TPR."""
    xp, curves = design.backend.xp, Curves(design, sample)
    pos, neg, _, fpr = curves.shares
    is_found = xp.astype(fpr <= max_fpr, xp.float64)
    tprs = (curves.sums(curves.steps.pos * is_found) / or_one(design.totals[:, 1])).clip(0, 1)
    deviation = (max_fpr * (1 - max_fpr)) ** 0.5
    error = deviation / np.sqrt(or_one(design.effective_rows[:, 0]))
    # The entries that the true threshold may leave out, and those that it may take in.
    low, high = (curves.each(max_fpr + z * error) for z in (-_REACH, _REACH))
    doubted = pos * xp.astype((fpr > low) & (fpr <= high), xp.float64)
    slopes = curves.sums(doubted) / (2 * _REACH * or_one(error))
    # A tie of both classes comes or goes whole, which no slope tells. Other steps are rough too.
    jumps = xp.square(doubted / _REACH) * ((1 + xp.astype(neg > 0, xp.float64)) / 2)
    leeway = np.stack([curves.sums(jumps * side) for side in (is_found, 1 - is_found)], axis=1)
    # The negatives of the entry at the threshold share one value, which must not hide their spread.
    passes = curves.before(max_fpr, neg, fpr) - max_fpr
    seen = np.sqrt(curves.sums(neg * passes * passes))
    pulls = np.where(seen > 1e-12, slopes * deviation / or_one(seen), 0.0)
    found = curves.influences(tprs, curves.each(-pulls) * passes, is_found - curves.each(tprs))
    rows, bias = _up_to(design, max_fpr, tprs, slopes)
    return found._replace(rows=rows, bias=bias, leeway=leeway, terms="hits")


def eer_influences(design: Design, sample: Sample) -> Influences:
    """The error rate is a mean of the FPR and the FNR, weighted by the curve's slope."""
    curves = Curves(design, sample)
    pos, neg, tpr, fpr = curves.shares
    run, end = pos + neg, tpr + fpr
    passes = curves.before(1.0, run, end)
    rates = curves.sums(neg * passes).clip(0, 1)
    variances = rates * (1 - rates) * (1 / or_one(design.effective_rows)).sum(axis=1)
    reach = curves.each(_REACH * np.sqrt(variances))
    sides = passes - curves.before(1 - reach, run, end), curves.before(1 + reach, run, end) - passes
    rises, runs = (np.array([curves.sums(step * side) for side in sides]) for step in (pos, run))
    rise = curves.each(rises.sum(axis=0) / or_one(runs.sum(axis=0)))
    # At a corner of the curve one class alone decides the rate, and its errors do not average out.
    bend = np.diff(rises / or_one(runs), axis=0)[0] / 2
    leeway = np.stack([bend**2 * variances] * 2, axis=1)
    rate = curves.each(rates)
    found = curves.influences(rates, rise * (passes - rate), (1 - rise) * (1 - passes - rate))
    return found._replace(terms="hits", leeway=leeway, bias=np.zeros_like(rates))


def _up_to(
    design: Design, max_fpr: float, heights: HostArray, slopes: HostArray
) -> tuple[HostArray, HostArray]:
    """The `Influences.rows` and the bias of a TPR that only the highest negatives decide.

    A sample's curve runs about half a negative ahead of the true one. And if no negative is to be
    expected within the limit, the sample says nothing of the true curve there.
    """
    n_neg, n_pos = or_one(design.effective_rows).T
    bias = slopes / (2 * n_neg) + heights * np.exp(-max_fpr * n_neg)
    return np.minimum(max_fpr * n_neg, n_pos), np.minimum(bias, heights)

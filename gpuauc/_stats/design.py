"""AUCs and their variances within slices, with weights, or both, and perhaps with clusters.

A row's influence on its slice's AUC is its share of its class's weight, times the distance of its
placement from the class's mean. The linearised variance adds up the squared influences of whatever
is independent: rows, the copies that a frequency stands for, or clusters. With equal weights it is
DeLong's variance or Obuchowski's, which `gpuauc._stats.delong` finds in less memory.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.records import N_COUNTERS, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array, HostArray
from gpuauc._metrics.area import undefined
from gpuauc._metrics.ids import Numbered, number_ids
from gpuauc._metrics.running import blocks, finite_totals
from gpuauc._stats.delong import obuchowski_sum
from gpuauc._stats.inference import are_few, can_vary
from gpuauc._stats.placing import common_ranks, place_by_slice, weigh_below
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType, checked_weights
from gpuauc._warnings import warn

Unit: TypeAlias = Literal["row", "cluster"]

FEW_ROWS = 30
"""Below about this many rows in a class, the normal approximation behind an interval is poor."""

# A standard error or a difference this small comes of the order in which weights were added.
_ROUNDING = 1e-14


class Placed(NamedTuple):
    """One model, within each slice."""

    aucs: HostArray
    """NaN where a class is absent."""
    deviations: Array
    """Each row's placement, as a share of the other class, less its own class's mean."""


class _Classes(NamedTuple):
    values: Array
    row_counts: RowCounts


class Design:
    """How a sample's rows fall into slices, classes and clusters, and what they weigh.

    It serves every model of those rows, within their scope. None may have a missing value. A cell
    is one class of one slice, and each host array here is indexed by ``[slice, class]``.

    Attributes
    ----------
    rows, totals
        Each cell's rows, and its weight (or its rows again).
    units
        How many independent things it has: rows with weight, their copies, or clusters.
    effective
        Kish's effective number of those, which is less where their weights are uneven.
    """

    def __init__(
        self,
        sample: Sample,
        weight_type: WeightType | None = None,
        clusters: Numbered | None = None,
        slices: Numbered | None = None,
    ) -> None:
        self._backend = backend = sample.backend
        xp = backend.xp
        self._weight_type = weight_type
        self._classes = sample._replace(weights=None).run(self._classify).values
        self._cells = xp.astype(self._classes, xp.int64)
        self._slices = slices and backend.asarray(slices.segments)
        self.n_slices = 1 if slices is None else slices.n_segments
        if self._slices is not None:
            for block in blocks(backend, sample.size):
                self._cells[block] += 2 * xp.astype(self._slices[block], xp.int64)
        self.rows = self._sums(lambda block: xp.ones_like(self._cells[block]))
        self.totals = self.units = self.effective = self.rows
        self._is_weighted, self._shares = sample.weights is not None, None
        if sample.weights is not None:
            self._weigh(checked_weights(backend, sample.weights, weight_type))
        self._copies = self.units  # What `units` would be with no clusters.
        self.unit: Unit = "row" if clusters is None else "cluster"
        if clusters is not None:
            self._cluster(clusters)

    @property
    def freedom(self) -> list[float | None]:
        """Each slice's degrees of freedom, which only a clustered variance has."""
        if self.unit == "row":
            return [None] * self.n_slices
        return [max(fewer - 1, 1.0) for fewer in self.effective.min(axis=1).tolist()]

    def place(self, sample: Sample) -> Placed:
        """Place the rows by one model's scores. With slices, these were checked already."""
        backend, xp, sample = self._backend, self._backend.xp, sample._replace(weights=None)
        if self._slices is None:
            doubled = sample.run(backend.placements).doubled
        else:
            rows = Rows.classified(self._classes, sample.rows().scores)
            doubled = place_by_slice(backend, rows, self._slices)
        if self._is_weighted:
            aucs, placements = self._by_weight(doubled)
        else:
            aucs, placements = self._by_count(doubled)
        # A negative's placement is the share of the positives that it beats.
        means = self._of_cell(np.nan_to_num(np.stack([1 - aucs, aucs], axis=1)))
        deviations = xp.empty(sample.size, dtype=xp.float64, device=backend.device)
        for block in blocks(backend, sample.size):
            deviations[block] = placements(block) - means(block)
        return Placed(aucs, deviations)

    def variances(self, model: Placed, other: Placed | None = None) -> HostArray:
        """Of each slice's AUC, or of its difference from another's. NaN if units are too few."""

        def deviations(block: slice) -> Array:
            own = model.deviations[block]
            return own if other is None else own - other.deviations[block]

        with np.errstate(divide="ignore", invalid="ignore"):
            found = (self._of_rows if self.unit == "row" else self._of_clusters)(deviations)
        if self._is_weighted:
            found = np.where(found < _ROUNDING**2, 0.0, found)
        return np.where(self.units.min(axis=1) >= 2, found, np.nan)

    def contrast(self, model: Placed, other: Placed) -> tuple[HostArray, HostArray]:
        """The other model's AUCs, and the variances of the differences from them."""
        variances = self.variances(model, other)
        alike = (variances == 0) & (np.abs(model.aucs - other.aucs) < _ROUNDING * self._is_weighted)
        return np.where(alike, model.aucs, other.aucs), variances

    def warn_if_thin(self) -> None:
        """Warn if the rows, as one slice, have no variance, or one that rests on very few."""
        (neg, pos), fewer = self.units[0].tolist(), int(self.effective[0].argmin())
        if not can_vary(int(pos), int(neg), self.unit) or self.unit == "cluster":
            return
        effective, n_rows = round(float(self.effective[0, fewer])), int((neg, pos)[fewer])
        if effective < FEW_ROWS and effective <= n_rows / 2:
            warn(
                f"The weights are so uneven that the {n_rows:,} {('negative', 'positive')[fewer]} "
                f"rows count as {effective}, so intervals may be too narrow."
            )

    def _classify(self, rows: Rows) -> _Classes:
        backend = self._backend
        counters = backend.xp.zeros(N_COUNTERS, dtype=backend.xp.int64, device=backend.device)
        classes = backend.classify(rows, counters)
        return _Classes(classes, RowCounts.from_counters(backend.to_host(counters).tolist()))

    def _weigh(self, weights: Array) -> None:
        xp = self._backend.xp
        with np.errstate(over="ignore"):
            self.totals = self._sums(lambda block: weights[block])
            finite_totals(*self.totals.sum(axis=0).tolist())
        self._shares = shares = weights / self._of_cell(_or_one(self.totals))(slice(None))
        if self._weight_type == "frequency":
            self.units = self.effective = self.totals
        else:
            self.units = self._sums(lambda block: xp.astype(weights[block] > 0, xp.int64))
            self.effective = _inverse(self._sums(lambda block: xp.square(shares[block])))

    def _cluster(self, clusters: Numbered) -> None:
        """A cluster counts once in each slice that it has rows in."""
        backend, xp = self._backend, self._backend.xp
        if self._shares is None:
            self._shares = self._of_cell(1 / _or_one(self.rows))(slice(None))
        members = xp.astype(backend.asarray(clusters.segments), xp.int64)
        self._owners = xp.zeros(clusters.n_segments, dtype=xp.int64, device=backend.device)
        if self._slices is not None:
            members += xp.astype(self._slices, xp.int64) * clusters.n_segments
            pieces = number_ids(backend, Column(members, INT64, "clusters", backend.on_gpu))
            members = xp.astype(backend.asarray(pieces.segments), xp.int64)
            self._owners = pieces.ids // clusters.n_segments
        self._members = 2 * members + xp.astype(self._classes, xp.int64)
        neg, pos = self._by_cluster(self._shares)
        self.units = np.stack([self._by_owner(side > 0) for side in (neg, pos)], axis=1)
        self.n_clusters = self._by_owner(neg + pos > 0)
        squares = [self._by_owner(xp.square(side)) for side in (neg, pos)]
        self.effective = _inverse(np.stack(squares, axis=1))

    def _by_count(self, doubled: Array) -> tuple[HostArray, Callable[[slice], Array]]:
        xp, others = self._backend.xp, self.rows[:, ::-1]
        lower = 2 * (others.cumsum(axis=0) - others)  # What the lower slices add to a placement.
        won = (self._sums(lambda block: doubled[block]) - lower * self.rows)[:, 1].tolist()
        # Python's integers divide with one rounding, as the pooled AUC does.
        pairs = (2 * self.rows.prod(axis=1)).tolist()
        aucs = np.array([a / b if b else np.nan for a, b in zip(won, pairs, strict=True)])
        start, span = self._of_cell(lower), self._of_cell(2.0 * _or_one(others))
        return aucs, lambda rows: xp.astype(doubled[rows] - start(rows), xp.float64) / span(rows)

    def _by_weight(self, doubled: Array) -> tuple[HostArray, Callable[[slice], Array]]:
        backend, xp, shares = self._backend, self._backend.xp, self._shares
        # Adding its number keeps a slice's ranks apart from those of its neighbours.
        number = self._cells // 2
        n_places = 2 * int(self.rows[:, 0].sum()) + self.n_slices
        is_pos = xp.astype(self._classes, xp.int64)
        ranks = common_ranks(backend, doubled + number * is_pos, self._classes, n_places) + number
        del doubled, number, is_pos
        offsets = from_host(backend, np.append(0, np.cumsum(2 * self.rows[:, 1] + 1)))
        below = weigh_below(backend, ranks, self._cells, shares, offsets)
        assert shares is not None
        won = self._sums(lambda block: shares[block] * below[block])[:, 1]
        lost = self._sums(lambda block: shares[block] * (1 - below[block]))[:, 1]
        aucs = np.where(self.totals.all(axis=1), won / _or_one(won + lost), np.nan)
        return aucs, lambda block: below[block]

    def _of_rows(self, deviations: Callable[[slice], Array]) -> HostArray:
        xp, shares, units = self._backend.xp, self._shares, self._copies
        if shares is None:
            squares = self._sums(lambda block: xp.square(deviations(block))) / units
        elif self._weight_type == "frequency":
            squares = self._sums(lambda block: shares[block] * xp.square(deviations(block)))
        else:
            squares = self._sums(lambda block: xp.square(shares[block] * deviations(block))) * units
        variances: HostArray = (squares / (units - 1)).sum(axis=1)
        return variances

    def _of_clusters(self, deviations: Callable[[slice], Array]) -> HostArray:
        lost, won = self._by_cluster(self._shares * deviations(slice(None)))
        squares = (self._by_owner(self._backend.xp.square(x)) for x in (won - lost, won, lost))
        variances = obuchowski_sum(list(squares), [self.n_clusters, *self.units.T[::-1]])
        # A few clusters may agree by chance, and would then seem to say more than all their rows.
        if (few := np.array(list(map(are_few, self.freedom)))).any():
            variances = np.where(few, np.maximum(variances, self._of_rows(deviations)), variances)
        return np.asarray(variances)

    def _sums(self, term: Callable[[slice], Array]) -> HostArray:
        """Each cell's total. Blocks are summed apart, which keeps the rounding error small."""
        backend, total = self._backend, None
        for block in blocks(backend, self._cells.shape[0]):
            part = self._scattered(term(block), self._cells[block], 2 * self.n_slices)
            total = part if total is None else total + part
        return backend.to_host(total).reshape(-1, 2)

    def _of_cell(self, values: HostArray) -> Callable[[slice], Array]:
        """A function that gives some rows their cells' values."""
        flat = from_host(self._backend, values.flatten())
        return lambda block: self._backend.xp.take(flat, self._cells[block])

    def _by_cluster(self, values: Array) -> tuple[Array, Array]:
        """Each cluster's total over its negatives, and over its positives."""
        sums = self._scattered(values, self._members, 2 * self._owners.shape[0])
        return sums[0::2], sums[1::2]

    def _by_owner(self, values: Array) -> HostArray:
        """Each slice's total over its clusters."""
        values = self._backend.xp.astype(values, self._backend.xp.float64)
        return self._backend.to_host(self._scattered(values, self._owners, self.n_slices))

    def _scattered(self, values: Array, index: Array, size: int) -> Array:
        out = self._backend.xp.zeros(size, dtype=values.dtype, device=self._backend.device)
        self._backend.scatter_add(out, index, values)
        return out


def weighted_estimates(
    samples: Sequence[Sample], weight_type: WeightType, clusters: Numbered | None
) -> tuple[list[float], float, float | None]:
    """What `placed_estimates` gives, for one model or two on weighted rows."""
    design = Design(samples[0], weight_type, clusters)
    first, *others = map(design.place, samples)
    neg, pos = design.totals[0].tolist()
    if not (pos and neg):
        return [undefined(pos, neg, "AUC")] * len(samples), math.nan, None
    design.warn_if_thin()
    *aucs, variances = design.contrast(first, *others) if others else [design.variances(first)]
    variance = float(variances[0])
    freedom = None if math.isnan(variance) else design.freedom[0]
    return [float(each[0]) for each in (first.aucs, *aucs)], variance, freedom


def _or_one(divisors: HostArray) -> HostArray:
    return np.where(divisors > 0, divisors, 1.0)


def _inverse(values: HostArray) -> HostArray:
    """Or 0, of 0."""
    inverse: HostArray = (values > 0) / _or_one(values)
    return inverse

"""The variance of any metric from its rows' influences, with slices, weights, clusters or columns.

A row's influence is how far the estimate moves as the row's weight grows, per unit of the weight's
logarithm. The linearised variance adds up the squared influences of whatever is independent: rows,
the copies that a frequency stands for, or clusters. For an AUC with equal weights that is DeLong's
variance, or Obuchowski's. A mean over columns takes the mean of their influences, so the columns'
correlation is kept; and a paired test takes the difference of two models' influences.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.records import N_COUNTERS, RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT64, Array, HostArray
from gpuauc._metrics.ids import Numbered, number_ids
from gpuauc._metrics.running import blocks, finite_totals
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._stats.adjusted import ROUNDING, Spread, Terms
from gpuauc._stats.inference import are_few, can_vary
from gpuauc._stats.polyline import from_host
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType, checked_weights

Term: TypeAlias = Callable[[slice], Array]
"""Gives a value for each row of a block."""

FEW_ROWS = 30
"""Below about this many rows in a class, an AUC is too rough to judge by."""

_FEW_GROUPS = 7  # Up to here a group counts as one row, and beyond as ever more.


class Influences(NamedTuple):
    """All that a metric must give for its intervals and tests."""

    estimates: HostArray
    """In each of `Design.n_segments`. NaN where it is undefined."""
    values: Array
    """Each row's influence on its own segment's estimate, in float64."""
    rows: HostArray | None = None
    """How many independent rows each estimate is like a mean of. By default, the scarcer class."""
    worst: HostArray | float | None = None
    """The estimate if every row were as wrong as can be, unless that is 0 or 1."""
    leeway: HostArray | None = None
    """Indexed by ``[segment, end]``: see `Spread.leeway`. It needs a `bias`."""
    bias: HostArray | None = None
    """See `Spread.bias`. Unlike a variance, it does not shrink in a mean over columns."""
    terms: Terms = "placements"
    groups: HostArray | None = None
    """If each estimate is a mean over groups, Kish's effective number of them."""


class Structure(NamedTuple):
    """Which rows belong together. Each cell of a label matrix is a row here."""

    clusters: Numbered | None = None
    columns: Numbered | None = None
    """Those whose estimates are averaged. They need `clusters`."""
    unit: Literal["cluster", "row", "repeated row"] = "cluster"
    """What the `clusters` are: the caller's, or the matrix's rows, perhaps with frequencies."""
    by_positives: bool = False
    """Whether the columns weigh as their positives do, and not equally."""
    groups: Numbered | None = None
    """Those of a grouped AUC, unless they are the `clusters`. Each lies within one cluster."""
    n_classes: int = 0
    """If the matrix has a column for each class and a class for each row, their number."""

    @property
    def n_columns(self) -> int:
        return 1 if self.columns is None else self.columns.n_segments


class _Classes(NamedTuple):
    values: Array
    row_counts: RowCounts


class Design:
    """How a sample's rows fall into slices, columns, classes and clusters, and what they weigh.

    It serves every model of those rows, within their scope. None may have a missing value. A
    segment is one column of one slice, and a cell is one class of one segment. The host arrays here
    are indexed by ``[segment, class]``.

    Attributes
    ----------
    classes, cells, segments
        Of each row. The last is None if there is only one.
    rows, totals
        Each cell's rows, and its weight (or its rows again).
    units
        How many independent things it has: rows with weight, their copies, or clusters.
    effective_rows
        Kish's effective number of its rows, or of their copies.
    effective
        For each slice, the same number of its scarcer class's `units`.
    """

    def __init__(
        self,
        sample: Sample,
        weight_type: WeightType | None = None,
        structure: Structure = Structure(),  # noqa: B008
        slices: Numbered | None = None,
    ) -> None:
        self.backend = backend = sample.backend
        xp = backend.xp
        self._weight_type, self.structure = weight_type, structure
        self.n_slices, self.n_columns = slices.n_segments if slices else 1, structure.n_columns
        self.n_segments = self.n_slices * self.n_columns
        self._slices = self.segments = slices and backend.asarray(slices.segments)
        self._columns = structure.columns and backend.asarray(structure.columns.segments)
        if self._slices is None:
            self.segments = self._columns
        elif self._columns is not None:
            self.segments = xp.astype(self._slices, xp.int64) * self.n_columns + self._columns
        self.classes, (n_pos, n_neg, *_) = sample._replace(weights=None).run(self._classify)
        self._checked_scores = sample.scores
        self.cells = xp.astype(self.classes, xp.int64)
        self.rows: HostArray = np.array([[n_neg, n_pos]])
        if self.segments is not None:
            for block in blocks(backend, sample.size):
                self.cells[block] += 2 * xp.astype(self.segments[block], xp.int64)
            self.rows = self.sums(lambda block: xp.ones_like(self.cells[block]))
        self.totals = self.units = self.effective_rows = self.rows
        self._shortfall = np.ones(self.n_slices)
        self._weights: Array | None = None
        self.shares: Array | None = None
        """Each row's share of its cell's weight, if there are weights."""
        if sample.weights is not None:
            self._weigh(checked_weights(backend, sample.weights, weight_type))
        self._copies = self.units  # What `units` would be with no clusters.
        self.effective = self.by_slice(self.effective_rows).min(axis=(1, 2))
        self.freedom: list[float | None] = [None] * self.n_slices
        if structure.clusters is not None:
            self._cluster(structure.clusters)

    def means(self, model: Influences) -> HostArray:
        """Each slice's estimate: the mean of its columns'."""
        means: HostArray = model.estimates.reshape(-1, self.n_columns).mean(axis=1)
        return means

    def spreads(self, model: Influences, other: Influences | None = None) -> list[Spread]:
        """Of each slice's estimate, or of its difference from another model's."""

        def influences(block: slice) -> Array:
            own = model.values[block]
            return own if other is None else own - other.values[block]

        own_rows = self.effective_rows if model.rows is None else model.rows
        rows = own_rows = own_rows.reshape(self.n_slices, -1).min(axis=1)
        with np.errstate(divide="ignore", invalid="ignore"):
            variances, support = self._of_rows(influences, other is not None)
            if self.structure.clusters is not None:
                independent, (variances, support) = variances, self._of_clusters(influences)
                # A few clusters may agree by chance, and would seem to say more than their rows.
                few = list(map(are_few, self.freedom))
                # The cells of a row of classes are copies of one loss.
                copies = (model.terms == "losses" and self.structure.n_classes) or 1
                variances = np.where(few, np.maximum(variances, independent * copies), variances)
                # Rows that are alike are worth fewer. With no variance to tell, only the clusters.
                worth = np.where(variances > ROUNDING**2, np.minimum(independent / variances, 1), 0)
                rows = np.maximum(rows * self.n_columns * worth, np.minimum(rows, self.effective))
        variances = np.where(variances < ROUNDING**2, 0.0, variances)
        variances = np.where(
            self.fewest_units().reshape(self.n_slices, -1).min(axis=1) >= 2, variances, np.nan
        )
        freedom, shortfall = self.freedom, self._shortfall
        if model.groups is not None:
            groups, means = model.groups.reshape(self.n_slices, -1).min(axis=1), self.means(model)
            variances = np.where(groups > 1 + ROUNDING, variances, np.nan)
            # As many rows as would give a pooled AUC this variance.
            worth = means * (1 - means) / 3 / np.where(variances > 0, variances, ROUNDING**2)
            if other is None:  # However large, a few groups may lack the rare one that fails.
                worth = np.fmin(worth, groups**2 / _FEW_GROUPS)
            rows = np.maximum(np.fmin(worth, own_rows * self.n_columns), groups)
            fewer = np.minimum(groups, self.effective).clip(2) - 1
            freedom, shortfall = fewer.tolist(), np.maximum(shortfall, 1 + 1 / fewer)
        columns = variances.tolist(), rows.tolist(), freedom, np.nan_to_num(support).tolist()
        spreads = list(map(Spread, *columns, shortfall.tolist(), [model.terms] * self.n_slices))
        if model.bias is None:
            return spreads
        if other is not None:
            return list(map(Spread.between, spreads, self.spreads(model), self.spreads(other)))
        # Both come of what one row can do, so they grow as rows come together in clusters.
        together = np.maximum(own_rows / or_one(rows), 1)
        bias = model.bias.reshape(self.n_slices, -1).mean(axis=1) * together
        leeway = np.zeros_like(self.totals) if model.leeway is None else model.leeway
        leeway = self.by_slice(leeway).sum(axis=1) * (together / self.n_columns**2)[:, None]
        each = zip(spreads, leeway.tolist(), bias.tolist(), strict=True)
        return [spread._replace(leeway=tuple(ends), bias=own) for spread, ends, own in each]

    def contrast(self, model: Influences, other: Influences) -> tuple[HostArray, list[Spread]]:
        """The other model's `means`, and the spreads of the differences from them."""
        spreads, own, others = self.spreads(model, other), self.means(model), self.means(other)
        is_still = np.array([spread.variance == 0 for spread in spreads])
        with np.errstate(invalid="ignore"):  # A loss may be infinite.
            return np.where(is_still & (np.abs(own - others) < ROUNDING), own, others), spreads

    def is_left_out(self) -> HostArray:
        """Which segments have no weight in their slice's mean, though others have."""
        has_none = (self.totals[:, 1] == 0).reshape(self.n_slices, -1) & self.structure.by_positives
        left_out: HostArray = (has_none & ~has_none.all(axis=1, keepdims=True)).ravel()
        return left_out

    def fewest_units(self) -> HostArray:
        """In either class of each segment; infinite if it `is_left_out`."""
        return np.where(self.is_left_out(), np.inf, self.units.min(axis=1))

    def warn_if_too_few(self) -> None:
        """Warn if the rows, as one slice, have no variance."""
        unit = "cluster" if self.structure.clusters and self.structure.unit == "cluster" else "row"
        if self.n_columns == 1:
            can_vary(int(self.units[0, 1]), int(self.units[0, 0]), unit)
        elif (scarce := np.flatnonzero(self.fewest_units() < 2)).size:
            warn(
                f"The variance is undefined: column {scarce[0]}"
                f"{f' (and {scarce.size - 1:,} more)' * (scarce.size > 1)} has a class with fewer "
                f"than 2 {unit}s. Leave out such columns.",
                UndefinedMetricWarning,
            )

    def sums(self, term: Term) -> HostArray:
        """Each cell's total. Blocks are summed apart, which keeps the rounding error small."""
        backend, total = self.backend, None
        for block in blocks(backend, self.cells.shape[0]):
            part = self._scattered(term(block), self.cells[block], 2 * self.n_segments)
            total = part if total is None else total + part
        return backend.to_host(total).reshape(-1, 2)

    def by_slice(self, of_cells: HostArray) -> HostArray:
        """Indexed by ``[slice, column, class]``."""
        return of_cells.reshape(self.n_slices, self.n_columns, 2)

    def of_cell(self, values: HostArray) -> Term:
        """Gives rows their cells' values."""
        flat = from_host(self.backend, values.flatten())
        return lambda block: self.backend.xp.take(flat, self.cells[block])

    def share_of_cell(self) -> Term:
        """Gives rows their shares of their cells' weight, or of their rows."""
        shares = self.shares
        return self.of_cell(1 / or_one(self.rows)) if shares is None else lambda rows: shares[rows]

    def weight(self, block: slice) -> Array:
        """Of each row, in float64."""
        xp, weights = self.backend.xp, self._weights
        return (
            xp.ones_like(self.cells[block], dtype=xp.float64) if weights is None else weights[block]
        )

    def checked(self, sample: Sample) -> Rows:
        """A model's rows with these classes and no weights, unless a score is missing."""
        sample = sample._replace(weights=None)
        if sample.scores is not self._checked_scores:
            sample.run(self._classify)
        return Rows.classified(self.classes, sample.rows().scores)

    def _classify(self, rows: Rows) -> _Classes:
        backend = self.backend
        counters = backend.xp.zeros(N_COUNTERS, dtype=backend.xp.int64, device=backend.device)
        classes = backend.classify(rows, counters)
        return _Classes(classes, RowCounts.from_counters(backend.to_host(counters).tolist()))

    def _weigh(self, weights: Array) -> None:
        xp, self._weights = self.backend.xp, weights
        with np.errstate(over="ignore"):
            self.totals = self.sums(lambda block: weights[block])
            finite_totals(*self.totals.sum(axis=0).tolist())
        self.shares = shares = weights / self.of_cell(or_one(self.totals))(slice(None))
        if self._weight_type == "frequency":
            self.units = self.effective_rows = self.totals
            self._frequencies = xp.clip(weights, min=1.0)
        else:
            self.units = self.sums(lambda block: xp.astype(weights[block] > 0, xp.int64))
            squares = self.sums(lambda block: xp.square(shares[block]))
            cubes = self.sums(lambda block: xp.square(shares[block]) * shares[block])
            self.effective_rows = _inverse(squares)
            self._shortfall = self.by_slice(_shortfall(squares, cubes, self.units)).max(axis=(1, 2))

    def _cluster(self, clusters: Numbered) -> None:
        """A piece is a cluster's rows within one slice, and that slice is its owner."""
        backend, xp = self.backend, self.backend.xp
        self._pieces = backend.asarray(clusters.segments)
        self._owners = xp.zeros(clusters.n_segments, dtype=xp.int64, device=backend.device)
        if self._slices is not None:
            ids = xp.astype(self._slices, xp.int64) * clusters.n_segments + self._pieces
            pieces = number_ids(backend, Column(ids, INT64, "clusters", backend.on_gpu))
            self._pieces = backend.asarray(pieces.segments)
            self._owners = pieces.ids // clusters.n_segments
        self._repeats = xp.ones_like(self._owners, dtype=xp.float64)
        if self.structure.unit == "repeated row":  # Each of its cells has the row's frequency.
            index = xp.astype(self._pieces, xp.int64)
            sizes = self._scattered(xp.ones_like(self._frequencies), index, self._owners.shape[0])
            totals = self._scattered(self._frequencies, index, self._owners.shape[0])
            self._repeats = xp.clip(totals / xp.clip(sizes, min=1.0), min=1.0)
        shares = self._by_piece(self.share_of_cell())
        present = xp.astype(shares > 0, xp.float64) * self._repeats[:, None, None]
        self.units = self._by_owner(present).reshape(-1, 2)
        self.n_clusters = self._by_owner(xp.max(present, axis=(1, 2)))
        # A few large clusters leave little to estimate the variance from, however many small ones
        # there are. Kish's number is that of the clusters if they are equal, and otherwise less.
        shares, repeats = xp.mean(shares, axis=1), self._repeats[:, None]
        squares, cubes = (self._by_owner((shares / repeats) ** n * repeats) for n in (2, 3))
        self.effective = _inverse(squares).min(axis=1)
        self.freedom = [max(count - 1, 1.0) for count in self.effective.tolist()]
        counts = self._by_owner(xp.max(present, axis=1))
        self._shortfall = _shortfall(squares, cubes, counts).max(axis=1)

    def _of_rows(self, influences: Term, with_support: bool) -> tuple[HostArray, HostArray]:
        """The variance if every row were independent, and its support."""
        xp, is_repeated = self.backend.xp, self._weight_type == "frequency"

        def squares(block: slice) -> Array:
            found = xp.square(influences(block))
            return found / self._frequencies[block] if is_repeated else found

        def fourths(block: slice) -> Array:
            found = xp.square(squares(block))
            return found / self._frequencies[block] if is_repeated else found

        second, copies = self.by_slice(self.sums(squares)), self.by_slice(self._copies)
        variances = (second * (copies / (copies - 1))).sum(axis=(1, 2)) / self.n_columns**2
        if not with_support or self.structure.clusters is not None:
            return variances, np.zeros(self.n_slices)
        return variances, second.sum(axis=(1, 2)) ** 2 / self.sums(fourths).sum(axis=1)

    def _of_clusters(self, influences: Term) -> tuple[HostArray, HostArray]:
        """Obuchowski's variance, and its support.

        Each class of each column is corrected for its own number of clusters, and the classes'
        covariance for the number of all.
        """
        xp, repeats = self.backend.xp, self._repeats
        sums = self._by_piece(influences)
        corrections = np.sqrt(self.units / or_one(self.units - 1)).reshape(self.n_slices, -1, 2)
        corrections = xp.reshape(from_host(self.backend, corrections.ravel()), corrections.shape)
        corrected = xp.mean(sums * xp.take(corrections, self._owners, axis=0), axis=1)
        sums = xp.mean(sums, axis=1)
        within = self._by_owner(xp.sum(xp.square(corrected), axis=1) / repeats)
        between = self._by_owner(sums[:, 0] * sums[:, 1] / repeats)
        squares = xp.square(sums[:, 0] + sums[:, 1]) / repeats
        support = self._by_owner(squares) ** 2 / self._by_owner(xp.square(squares) / repeats)
        return within + 2 * between * (self.n_clusters / (self.n_clusters - 1)), support

    def _by_piece(self, term: Term) -> Array:
        """Totals on the device, indexed by ``[piece, column, class]``."""
        backend, xp, width = self.backend, self.backend.xp, 2 * self.n_columns
        sums = xp.zeros(self._owners.shape[0] * width, dtype=xp.float64, device=backend.device)
        for block in blocks(backend, self.cells.shape[0]):
            index = xp.astype(self._pieces[block], xp.int64) * width
            index += self.cells[block] if self._slices is None else self.cells[block] % width
            backend.scatter_add(sums, index, term(block))
        return xp.reshape(sums, (-1, self.n_columns, 2))

    def _by_owner(self, values: Array) -> HostArray:
        """Each slice's totals over its pieces, which are the first axis."""
        backend, xp, shape = self.backend, self.backend.xp, tuple(values.shape[1:])
        if self._slices is None:
            return backend.to_host(xp.reshape(xp.sum(values, axis=0), (-1,))).reshape(1, *shape)
        width = int(np.prod(shape))
        index = self._owners[:, None] * width + xp.arange(width, device=backend.device)
        values, index = (xp.reshape(each, (-1,)) for each in (values, index))
        totals = self._scattered(values, index, self.n_slices * width)
        return backend.to_host(totals).reshape(-1, *shape)

    def _scattered(self, values: Array, index: Array, size: int) -> Array:
        out = self.backend.xp.zeros(size, dtype=values.dtype, device=self.backend.device)
        self.backend.scatter_add(out, index, values)
        return out


def or_one(divisors: HostArray) -> HostArray:
    return np.where(divisors > 0, divisors, 1.0)


def _shortfall(squares: HostArray, cubes: HostArray, counts: HostArray) -> HostArray:
    """See `Spread.shortfall`. These are the sums of the units' shares to each power.

    A heavy unit pulls the estimate toward itself, and so understates its own influence. The usual
    factor of ``n / (n - 1)`` makes up for that only if all units are equal.
    """
    kept = (1 - 2 * cubes / or_one(squares) + squares) * counts / or_one(counts - 1)
    found: HostArray = 1 / kept.clip(1e-9, 1)
    return found


def _inverse(values: HostArray) -> HostArray:
    """Or 0, of 0."""
    inverse: HostArray = (values > 0) / or_one(values)
    return inverse

"""Within each slice of a `Design`: the rates at a threshold, and the drift of the scores.

Both are shares of the slice's rows, so weights and clusters enter through the number of independent
rows that the slice is worth. The design has one column.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from gpuauc._backends.records import Rows
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.cutoffs import count_reached
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.rates import PROPORTIONS, Rate, exact_interval, wilson_interval
from gpuauc._metrics.running import blocks
from gpuauc._stats.design import Design, Term, or_one
from gpuauc._stats.inference import TestMethod, critical_value
from gpuauc._stats.shift import divergences

_ROUNDING = 1e-12


class Outcomes:
    """Each slice's true and false negatives and positives at a threshold, in `rates`' order."""

    def __init__(self, totals: Sequence[Sequence[float]]) -> None:
        """Of independent rows, unless `of` finds otherwise."""
        self.totals = totals
        self._products: HostArray | None = None
        self._is_clustered = False

    @classmethod
    def of(cls, design: Design, rows: Rows, threshold: float) -> Outcomes:
        backend, xp = design.backend, design.backend.xp
        reached = count_reached(backend, rows.scores, [threshold])
        weights = rows.weights and backend.asarray(rows.weights)

        def totals(side: int) -> HostArray:
            if weights is None:
                return design.sums(lambda block: xp.astype(reached[block] == side, xp.int64))
            return design.sums(_only(design, lambda block: weights[block], reached, side))

        found = cls(np.stack([totals(0), totals(1)], axis=2).reshape(-1, 4).tolist())
        if not _are_independent(design):
            shares = _share_of_slice(design)
            found._products = _products(design, [_only(design, shares, reached, s) for s in (0, 1)])
            found._is_clustered = design.structure.clusters is not None
        return found

    def intervals(self, rate: Rate, level: float, method: TestMethod) -> list[Interval]:
        """Korn and Graubard's form of Clopper and Pearson's interval; for "delong", Wilson's."""
        tail = (1 - level) / 2
        normal = critical_value(tail)
        criticals, trials = [normal] * len(self.totals), [None] * len(self.totals)
        if self._products is not None:
            sizes, units = _effective_sizes(np.array(self.totals, float), rate, self._products)
            if self._is_clustered:
                freedom = np.maximum(units - 1, 1.0)
                sizes *= freedom / (freedom + 1)
                criticals = [critical_value(tail, each) for each in freedom.tolist()]
            if method == "auto":  # The allowance for Student's t.
                sizes *= (normal / np.array(criticals)) ** 2
            trials = sizes.tolist()
        each = zip(self.totals, criticals, trials, strict=True)
        if method == "auto":
            return [exact_interval(own, rate, tail, size) for own, _, size in each]
        return [wilson_interval(own, rate, critical, size) for own, critical, size in each]


def psi_above_chance(design: Design, rows: Rows, floors: list[float], level: float) -> HostArray:
    """Each slice's PSI against all the rows, in the bins that start at these scores.

    It is NaN unless Pearson's test at this level finds that the slice differs. The test takes a
    cluster's rows to be wholly alike, so it errs toward NaN.
    """
    backend, xp, n_bins = design.backend, design.backend.xp, len(floors) + 1
    weights = rows.weights and backend.asarray(rows.weights)
    bins = xp.zeros(design.n_slices * n_bins, dtype=xp.float64, device=backend.device)
    for block in blocks(backend, rows.size):
        reached = count_reached(backend, rows.scores.part(block.start, block.stop), floors)
        index = (design.cells[block] >> 1) * n_bins + xp.astype(reached, xp.int64)
        added = xp.ones_like(index, dtype=xp.float64) if weights is None else weights[block]
        backend.scatter_add(bins, index, added)
    each = backend.to_host(bins).reshape(-1, n_bins)
    whole, totals = each.sum(axis=0), each.sum(axis=1)
    shares, expected = each / or_one(totals)[:, None], whole / whole.sum()
    if weights is not None and design._weight_type != "frequency":
        # An empty bin gets half a row, so the weights are scaled to rows.
        each, whole = shares * design.rows.sum(axis=1, keepdims=True), expected * rows.size
    sizes = totals
    if not _are_independent(design):
        sizes = 1 / or_one(_products(design, [_share_of_slice(design)]).sum(axis=(1, 2)))
    statistics = sizes * ((shares - expected) ** 2 / or_one(expected)).sum(axis=1)
    # A slice is part of the whole, and the greater a part, the less it can differ by chance.
    rest = 1 - totals / totals.sum()
    differs = (statistics > rest * _chi_squared(n_bins - 1, level)) & (totals > 0)
    return np.where(differs & (rest > _ROUNDING), divergences(each, whole)[0], np.nan)


def _chi_squared(freedom: int, level: float) -> float:
    """The quantile, by Wilson and Hilferty's approximation, which spares importing SciPy."""
    if not freedom:
        return 1.0  # With one bin, the statistic is 0.
    variance = 2 / (9 * freedom)
    return float(freedom * (1 - variance + critical_value(1 - level) * variance**0.5) ** 3)


def _are_independent(design: Design) -> bool:
    """Whether a slice's total is its number of independent rows."""
    is_counted = design.shares is None or design._weight_type == "frequency"
    return is_counted and design.structure.clusters is None


def _share_of_slice(design: Design) -> Term:
    of_cell = design.share_of_cell()
    scale = design.of_cell(design.totals / or_one(design.totals.sum(axis=1, keepdims=True)))
    return lambda block: of_cell(block) * scale(block)


def _only(design: Design, term: Term, sides: Array, side: int) -> Term:
    xp = design.backend.xp
    return lambda block: term(block) * xp.astype(sides[block] == side, xp.float64)


def _products(design: Design, parts: Sequence[Term]) -> HostArray:
    """Summed over a slice's independent units, the products of their totals of each two kinds.

    A kind is one class's share of one of the parts, and no row is in two. They are in that order.
    """
    xp, n_kinds = design.backend.xp, 2 * len(parts)
    products = np.zeros((design.n_slices, n_kinds, n_kinds))
    if design.structure.clusters is None:  # A row is of one kind, so only the squares remain.
        squares = [design.sums(lambda block, part=part: xp.square(part(block))) for part in parts]  # type: ignore[misc]
        kinds = np.arange(n_kinds)
        products[:, kinds, kinds] = np.stack(squares, axis=2).reshape(-1, n_kinds)
        return products
    by_part = [design._by_piece(part) for part in parts]
    totals = [each[:, 0, side] for side in (0, 1) for each in by_part]
    for i, j in itertools.combinations_with_replacement(range(n_kinds), 2):
        # A row's copies are independent, so its products count once for each.
        found = design._by_owner(totals[i] * totals[j] / design._repeats)
        products[:, i, j] = products[:, j, i] = found
    return products


def _effective_sizes(
    totals: HostArray, rate: Rate, products: HostArray
) -> tuple[HostArray, HostArray]:
    """The independent trials that would have the rate's linearised variance; and Kish's number.

    Where the units show no variation, as at a rate of 0 or 1, the second stands for the first.
    """
    counted, others = PROPORTIONS[rate]
    is_counted, is_within = np.arange(4) == counted, np.isin(np.arange(4), [counted, *others])
    denominator = or_one(totals @ is_within)
    share = totals[:, counted] / denominator
    within = (totals.sum(axis=1) / denominator)[:, None] * is_within
    influence = within * (is_counted - share[:, None])
    variance, squares = (np.einsum("si,sij,sj->s", v, products, v) for v in (influence, within))
    varies = variance > _ROUNDING * share * (1 - share) * squares
    units = 1 / or_one(squares)
    return np.where(varies, share * (1 - share) / or_one(variance), units), units

"""Single points of the ROC curve: operating points, the equal error rate and KS.

Point 0 predicts nothing, and point ``i + 1`` has the score of entry ``i`` as its threshold.
"""

from __future__ import annotations

import bisect
import itertools
import math
import statistics
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal, NamedTuple, Self, TypeAlias, get_args

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, Array, HostArray
from gpuauc._metrics.area import undefined
from gpuauc._metrics.cutoffs import check_threshold, count_reached
from gpuauc._metrics.focused import FocusedMetric
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.metric import HOST, Metric, Part, RangeTotals, Result
from gpuauc._metrics.rates import (
    LimitedRate,
    Rate,
    RateMethod,
    chosen_tail,
    exact_interval,
    limited_interval,
    plausible_counts,
    rate_of,
    wilson_interval,
)
from gpuauc._metrics.running import (
    absent_class,
    both_totals,
    class_totals,
    from_origin,
    is_weighted,
    lift,
    steps,
)
from gpuauc._storage.pickling import check_version, public_result
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice, check_confidence_level, real, real_pair

Objective: TypeAlias = Literal["youden", "f1"]

# Weighted merits this close, as a share of their range, are equal except for rounding.
_WEIGHTED_TIE = 1e-13
# A range is gathered if it comes this close to holding the point, so that rounding loses none.
MARGIN = 1e-9
_NOT_PICKLED = (
    "This point's interval needs the embeddings, which a pickle does not hold; take it before "
    "pickling."
)


@public_result
@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and what comes of predicting positive where ``score >= threshold``.

    Attributes
    ----------
    threshold : float, int or None
        The one that was given, or else one of the scores (after `decimals`), an int if they are
        integers. None predicts nothing.
    tpr, fpr, precision : float
        Precision is NaN if nothing is predicted.
    tp, fp, tn, fn : int or float
        Rows, or their weights.
    """

    threshold: float | None
    tpr: float
    fpr: float
    precision: float
    tp: float
    fp: float
    tn: float
    fn: float

    @property
    def specificity(self) -> float:
        """The share of the negatives that are predicted negative."""
        return rate_of(self._outcomes, "specificity")

    @property
    def npv(self) -> float:
        """The share of the rows predicted negative that are so. NaN if there are none."""
        return rate_of(self._outcomes, "npv")

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and TPR."""
        return rate_of(self._outcomes, "f1")

    @shared_parameters
    def interval(
        self, rate: Rate, *, confidence_level: float = 0.95, method: RateMethod = "auto"
    ) -> Interval:
        """A confidence interval for one rate, which allows for how the threshold was found.

        At a given threshold it is Clopper and Pearson's. With `max_fpr` or `min_tpr` it is for the
        point at which the true curve meets that limit. With any other rule it is for the rate that
        the chosen threshold will have on new rows. Not for weights.

        Parameters
        ----------
        rate : {"tpr", "fpr", "specificity", "precision", "npv", "f1"}
            F1 takes the interval of ``tp / (tp + fp + fn)``, of which it is a rising function.
        {confidence_level}
        method : {"auto", "wilson"}
            Wilson's score interval takes the threshold as fixed beforehand.

        Examples
        --------
        >>> point = operating_point([0, 0, 1, 1] * 10, [1, 3, 2, 4] * 10, threshold=2.5)
        >>> found = point.interval("specificity")
        >>> found.estimate, round(found.low, 2), round(found.high, 2)
        (0.5, 0.27, 0.73)
        """
        check_choice(rate, "rate", get_args(Rate))
        check_choice(method, "method", get_args(RateMethod))
        level = check_confidence_level(confidence_level)
        source = vars(self).get("_source") if method == "auto" else None
        if isinstance(source, str):
            raise ValueError(source)
        if source is not None:
            found: Interval = source(rate, level)
            return found
        if isinstance(self.tp, float):
            raise ValueError(
                "The totals of sample_weight do not say how many independent rows there were; "
                "gpuauc.evaluate gives these intervals, from threshold= and weight_type=."
            )
        outcomes, tail = self._outcomes, (1 - level) / 2
        if method == "wilson":
            return wilson_interval(outcomes, rate, -statistics.NormalDist().inv_cdf(tail))
        if limit := vars(self).get("_limit"):
            return limited_interval(outcomes, rate, tail, *limit)
        if vars(self).get("_is_chosen"):
            tail = chosen_tail(tail, sum(outcomes))
        return exact_interval(outcomes, rate, tail)

    # What `interval` needs beside the counts is kept out of the fields, and so out of `==`.

    def _with_intervals(self, source: Callable[[Rate, float], Interval] | str) -> Self:
        """Take intervals from a function of the rate and the level, or refuse with a message."""
        vars(self)["_source"] = source
        return self

    def __getstate__(self) -> dict[str, Any]:
        state = {"version": 2, **vars(self)}
        return state | {"_source": _NOT_PICKLED} if callable(state.get("_source")) else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = dict(state)
        check_version(fields.pop("version", 1), 2, "OperatingPoint")
        vars(self).update(fields)

    @property
    def _outcomes(self) -> tuple[float, ...]:
        return self.tn, self.fp, self.fn, self.tp


class Points(NamedTuple):
    """Points of the ROC curve as float64 arrays, and the totals that make rates of them."""

    tp: Array
    fp: Array
    all_pos: float
    all_neg: float

    @classmethod
    def of(cls, backend: Backend, table: Table) -> Points:
        tp, fp = from_origin(backend, table.pos), from_origin(backend, table.neg)
        return cls(tp, fp, float(tp[-1]), float(fp[-1]))

    @classmethod
    def corners(cls, ranges: RangeTotals) -> tuple[Points, Points, Points]:
        """Where each range starts, where it ends, and the best that its rows could reach."""
        pos, neg, tp, fp, all_pos, all_neg = ranges
        totals = float(all_pos), float(all_neg)
        tp, fp = tp.astype(np.float64), fp.astype(np.float64)
        return cls(tp, fp, *totals), cls(tp + pos, fp + neg, *totals), cls(tp + pos, fp, *totals)

    @property
    def tpr(self) -> Array:
        return self.tp / self.all_pos

    @property
    def fpr(self) -> Array:
        return self.fp / self.all_neg


class PointMetric(FocusedMetric[Result]):
    """A metric that chooses one point, and reads its result there in `of_table`.

    A range's summary is a table of up to three entries: the one that ends at the range's own best
    point, with all above it merged and all below. `of_table` then chooses among those. Each point
    that it `also_keeps` adds an entry.
    """

    table_bytes = 41  # Two running totals, and the terms of a merit.

    @abstractmethod
    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        """The best point. The table may be one range, in which none meets the rule."""

    def also_keeps(self, backend: Backend, table: Table, points: Points) -> list[int]:
        """Further points that `of_table` reads, in a table of counts."""
        return []

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[Any]:
        xp, point, size = backend.xp, 0, table.pos.shape[0]
        further: list[int] = []
        if totals.all_pos and totals.all_neg:
            tp, fp, _, _ = Points.of(backend, table)
            tp += float(totals.pos_above)
            fp += float(totals.neg_above)
            points = Points(tp, fp, *map(float, totals[4:]))
            point = self.choose(backend, table, points)
            further = self.also_keeps(backend, table, points)
        edges = sorted({0, max(point - 1, 0), point, size, *further})
        if further:  # Counts are exact in `points`, and one copy saves a wait for each entry.
            at = xp.asarray(edges, dtype=xp.int64, device=backend.device)
            scores = backend.to_host(xp.take(table.scores, at[1:] - 1))
            ends = (backend.to_host(xp.take(side, at)).astype(np.int64) for side in (tp, fp))
            pos, neg = ((side[1:] - side[:-1]).tolist() for side in ends)
            return list(zip(scores, pos, neg, strict=True))
        number = float if is_weighted(backend, table) else int
        return [
            (
                backend.to_host(table.scores[stop - 1 : stop])[0],
                *(number(xp.sum(side[start:stop])) for side in (table.pos, table.neg)),
            )
            for start, stop in itertools.pairwise(edges)
        ]

    def combine(self, parts: list[Part]) -> Result:
        entries = [entry for part in parts for entry in part.summary]
        scores, pos, neg = ([entry[i] for entry in entries] for i in range(3))
        dtype = np.float64 if isinstance(parts[0].pos, float) else np.int64
        table = Table(np.array(scores), np.array(pos, dtype), np.array(neg, dtype))
        return self.of_table(HOST, table)


class Threshold(PointMetric[OperatingPoint]):
    """An operating point. Each subclass is one rule for choosing it."""

    name = "The operating point"

    def of_table(self, backend: Backend, table: Table) -> OperatingPoint:
        xp = backend.xp
        all_pos, all_neg = both_totals(backend, table, "an operating point")
        points = Points.of(backend, table)
        point = self.choose(backend, table, points)

        # The rates are the very quotients that were held against the limit.
        tp, fp = float(points.tp[point]), float(points.fp[point])
        rates = tp / points.all_pos, fp / points.all_neg, tp / (tp + fp) if point else math.nan
        if is_weighted(backend, table):
            all_pos, all_neg = points.all_pos, points.all_neg
        else:
            tp, fp = int(xp.sum(table.pos[:point])), int(xp.sum(table.neg[:point]))
        threshold = None
        if point:
            score = backend.to_host(table.scores[point - 1 : point]).item()
            threshold = int(score) if isinstance(score, bool) else score
        found = OperatingPoint(threshold, *rates, tp, fp, all_neg - fp, all_pos - tp)
        vars(found).update(self.interval_facts(backend, table, points))
        return found

    def interval_facts(self, backend: Backend, table: Table, points: Points) -> dict[str, Any]:
        """The attributes from which `OperatingPoint.interval` learns how the point was found."""
        return {"_is_chosen": True}


@dataclass(frozen=True)
class _Limit(Threshold):
    """A limit on one class's rate. Its interval needs the curve on either side of the point."""

    limit: float
    with_interval: bool = False

    rate: ClassVar[LimitedRate]

    @abstractmethod
    def counts(self, all_pos: float, all_neg: float) -> list[int]:
        """The limited class's count at each of the neighbouring points."""

    @abstractmethod
    def points_at(self, xp: Any, points: Points, counts: Array) -> Array:
        """The point that the rule would choose for each count, or one as good."""

    def also_keeps(self, backend: Backend, table: Table, points: Points) -> list[int]:
        if not self.with_interval or is_weighted(backend, table):
            return []
        xp, counts = backend.xp, self.counts(*points[2:])
        on_device = xp.asarray(counts, dtype=xp.float64, device=backend.device)
        found = backend.to_host(self.points_at(xp, points, on_device))
        kept: list[int] = np.minimum(np.maximum(found, 0), table.pos.shape[0]).tolist()
        return kept

    def interval_facts(self, backend: Backend, table: Table, points: Points) -> dict[str, Any]:
        if not (kept := self.also_keeps(backend, table, points)):
            return super().interval_facts(backend, table, points)
        xp, is_fpr = backend.xp, self.rate == "fpr"
        at = xp.asarray(kept, dtype=xp.int64, device=backend.device)
        others = map(int, backend.to_host(xp.take(points.tp if is_fpr else points.fp, at)))
        totals = int(points.all_neg if is_fpr else points.all_pos)
        counts = np.minimum(np.maximum(self.counts(*points[2:]), 0), totals).tolist()
        pairs = zip(others, counts, strict=True) if is_fpr else zip(counts, others, strict=True)
        return {"_limit": (self.rate, list(pairs))}

    def neighbours(self, ranges: RangeTotals) -> HostArray:
        """The ranges that the neighbouring points lie within."""
        if not self.with_interval or isinstance(ranges.all_pos, float):
            return np.zeros(ranges.pos.size, bool)
        start, end, _ = Points.corners(ranges)
        first, last = (start.fp, end.fp) if self.rate == "fpr" else (start.tp, end.tp)
        counts = np.sort(self.counts(*start[2:]))
        holds: HostArray = np.searchsorted(counts, first) < np.searchsorted(counts, last, "right")
        return holds & (ranges.pos > 0) & (ranges.neg > 0)


@dataclass(frozen=True)
class MaxFPR(_Limit):
    rate = "fpr"

    def counts(self, all_pos: float, all_neg: float) -> list[int]:
        # The true threshold lies between two negatives, so the low side stops short of the first.
        counts = plausible_counts(self.limit, int(all_neg))
        return [count - (i % 2 == 0 and self.limit < 1) for i, count in enumerate(counts)]

    def points_at(self, xp: Any, points: Points, counts: Array) -> Array:
        return xp.searchsorted(points.fp, counts, side="right") - 1

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        return last_positive(backend, table, last_true(backend.xp, points.fpr <= self.limit))

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        start, end, _ = Points.corners(ranges)
        own = _from_last(ranges, end.fpr < self.limit - MARGIN, start.fpr < self.limit + MARGIN)
        return own | self.neighbours(ranges)


@dataclass(frozen=True)
class MinTPR(_Limit):
    rate = "tpr"

    def counts(self, all_pos: float, all_neg: float) -> list[int]:
        # The true threshold lies between two positives, so the high side goes on to the second.
        counts = plausible_counts(self.limit, int(all_pos))
        return [count + (i % 2 == 1 and self.limit > 0) for i, count in enumerate(counts)]

    def points_at(self, xp: Any, points: Points, counts: Array) -> Array:
        return xp.searchsorted(points.tp, counts)

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        point = last_true(backend.xp, points.tpr < self.limit) + 1
        # Positives that cost no further false positive are taken too.
        with_negatives = backend.xp.nonzero(table.neg > 0)[0]
        later = with_negatives[with_negatives >= point]
        return int(later[0]) if later.shape[0] else int(table.neg.shape[0])

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        start, end, _ = Points.corners(ranges)
        stops = (start.tpr > self.limit + MARGIN) & (ranges.neg > 0)
        reaches: HostArray = (end.tpr > self.limit - MARGIN) & (ranges.pos > 0)
        reaches[np.cumsum(stops) > stops] = False  # Those after the first stop.
        return reaches | self.neighbours(ranges)


@dataclass(frozen=True)
class MinPrecision(Threshold):
    limit: float

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        precision = points.tp[1:] / (points.tp[1:] + points.fp[1:])
        if (entry := last_true(backend.xp, precision >= self.limit)) < 0:
            # The highest precision, for the error to quote.
            entry = last_true(backend.xp, precision == backend.xp.max(precision))
        return last_positive(backend, table, entry + 1)

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        _, end, best = Points.corners(ranges)
        reached = end.tp / (end.tp + end.fp)
        wanted = min(self.limit, reached.max()) - MARGIN
        may = best.tp >= wanted * (best.tp + best.fp)
        return _from_last(ranges, reached > self.limit + MARGIN, may)

    def of_table(self, backend: Backend, table: Table) -> OperatingPoint:
        found = super().of_table(backend, table)
        if found.precision < self.limit:
            raise ValueError(
                f"No threshold reaches min_precision={self.limit!r}; "
                f"the highest precision is {found.precision!r}."
            )
        return found


class _BestMerit(Threshold):
    @abstractmethod
    def merit(self, points: Points) -> tuple[Array, float]:
        """Each point's merit, which rises with TP and falls with FP; and the most it can be."""

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        merit, extent = self.merit(points)
        slack = _WEIGHTED_TIE * extent if is_weighted(backend, table) else 0.0
        return int(backend.xp.nonzero(merit >= backend.xp.max(merit) - slack)[0][0])

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        _, (reached, extent), (best, _) = map(self.merit, Points.corners(ranges))
        may: HostArray = (best >= reached.max() - MARGIN * extent) & (ranges.pos > 0)
        return may


@dataclass(frozen=True)
class MaxF1(_BestMerit):
    def merit(self, points: Points) -> tuple[Array, float]:
        return 2 * points.tp / (points.tp + points.fp + points.all_pos), 1.0


@dataclass(frozen=True)
class MinCost(_BestMerit):
    costs: tuple[float, float] | None
    """Per false positive and per false negative. None maximises Youden's J."""

    def merit(self, points: Points) -> tuple[Array, float]:
        # Youden's J is the cost at which either class, wholly misjudged, costs the same.
        per_fp, per_fn = self.costs or (points.all_pos, points.all_neg)
        # Scaling by a power of two rounds nothing, so whole numbers still tie exactly.
        exponent = math.frexp(max(per_fp, per_fn))[1]
        scale = lift(points.all_pos + points.all_neg)
        per_fp, per_fn = (math.ldexp(cost, -exponent) * scale for cost in (per_fp, per_fn))
        return per_fn * points.tp - per_fp * points.fp, per_fn * points.all_pos


@dataclass(frozen=True)
class AtThreshold(Metric[OperatingPoint]):
    """A given threshold. A range's summary is its positives and negatives above it, and below."""

    threshold: float

    name = Threshold.name
    table_bytes = 18  # Keys, their signs, and two masks.

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        return np.ones(ranges.pos.size, bool)

    def ranges_to_gather_given(self, ranges: RangeTotals, lowest: Column) -> HostArray:
        """Only the first range that starts below the threshold can have rows on both sides."""
        n_above = np.count_nonzero(count_reached(HOST, lowest, [self.threshold]))
        straddles: HostArray = np.arange(lowest.size) == n_above
        return straddles

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> list[float]:
        dtype = DTYPES[backend.to_host(table.scores[:0]).dtype.name]
        scores = Column(table.scores, dtype, on_gpu=backend.on_gpu)
        cut = int(backend.xp.count_nonzero(count_reached(backend, scores, [self.threshold])))
        number = float if is_weighted(backend, table) else int
        halves = table.pos[:cut], table.neg[:cut], table.pos[cut:], table.neg[cut:]
        return [number(backend.xp.sum(half)) if half.shape[0] else number(0) for half in halves]

    def combine(self, parts: list[Part]) -> OperatingPoint:
        tp, fp, fn, tn = (sum(part.summary[i] for part in parts) for i in range(4))
        if not (tp + fn and fp + tn):
            raise ValueError(
                f"{absent_class(tp + fn, fp + tn)}, and an operating point needs both classes."
            )
        tpr, fpr, precision = (rate_of((tn, fp, fn, tp), r) for r in ("tpr", "fpr", "precision"))
        return OperatingPoint(self.threshold, tpr, fpr, precision, tp, fp, tn, fn)


@dataclass(frozen=True)
class EqualError(Threshold):
    """The nearer of the two points on either side of the equal error rate."""

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        def distance(point: int) -> Fraction:
            tp, fp = Fraction(float(points.tp[point])), Fraction(float(points.fp[point]))
            return abs(tp / Fraction(points.all_pos) + fp / Fraction(points.all_neg) - 1)

        after = EqualErrorRate().choose(backend, table, points)
        before, slack = max(after - 1, 0), _WEIGHTED_TIE * is_weighted(backend, table)
        return before if distance(before) - distance(after) <= slack else after

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        needed = EqualErrorRate().ranges_to_gather(ranges)
        needed[:-1] |= needed[1:]  # The point before may be the last of the range above.
        return needed


_LIMITS: dict[str, Callable[[float], Threshold]] = {
    "max_fpr": lambda limit: MaxFPR(limit, with_interval=True),
    "min_tpr": lambda limit: MinTPR(limit, with_interval=True),
    "min_precision": MinPrecision,
}


def threshold_rule(**arguments: Any) -> Metric[OperatingPoint]:
    """The metric that the one given argument of `operating_point` asks for."""
    if not isinstance(equal_error := arguments.get("equal_error", False), bool | np.bool_):
        raise TypeError(f"equal_error must be True or False, got {equal_error!r}.")
    arguments["equal_error"] = equal_error or None
    given = [name for name, value in arguments.items() if value is not None]
    if len(given) != 1:
        raise ValueError(
            f"Pass exactly one of {', '.join(arguments)}; got {' and '.join(given) or 'none'}."
        )
    name, value = given[0], arguments[given[0]]
    if name == "equal_error":
        return EqualError()
    if name == "threshold":
        return AtThreshold(check_threshold(value))
    if name == "maximize":
        if value not in ("youden", "f1"):
            raise ValueError(f"maximize must be 'youden' or 'f1', got {value!r}.")
        return MaxF1() if value == "f1" else MinCost(None)
    if name == "costs":
        costs = real_pair(value, name, "(per false positive, per false negative)")
        if not (all(0 <= cost < math.inf for cost in costs) and any(costs)):
            raise ValueError(f"costs must be finite, at least 0 and not both 0, got {value!r}.")
        return MinCost(costs)
    if not 0 <= real(value, name) <= 1:
        raise ValueError(f"{name} must be in [0, 1], got {value!r}.")
    return _LIMITS[name](float(value))


@dataclass(frozen=True)
class EqualErrorRate(PointMetric[float]):
    """The FPR at which the ROC curve, with straight lines between its points, has FPR = 1 - TPR."""

    name = "The equal error rate"

    def choose(self, backend: Backend, table: Table, points: Points) -> int:
        """The first point past the crossing."""
        size, (tp, fp, all_pos, all_neg) = int(table.pos.shape[0]), points
        if backend.on_gpu:  # Each step of a bisection would be a wait.
            return min(last_true(backend.xp, points.tpr + points.fpr < 1) + 1, size)
        return bisect.bisect_left(
            range(size), 1.0, key=lambda i: float(tp[i]) / all_pos + float(fp[i]) / all_neg
        )

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        start, end = (points.tpr + points.fpr for points in Points.corners(ranges)[:2])
        crosses: HostArray = (start < 1 + MARGIN) & (end > 1 - MARGIN)
        return crosses

    def of_table(self, backend: Backend, table: Table) -> float:
        if not all(totals := class_totals(backend, table)):
            return undefined(*totals, self.name)
        tp, fp, all_pos, all_neg = points = Points.of(backend, table)
        after = self.choose(backend, table, points)
        x0, x1 = (float(fp[i]) / all_neg for i in (after - 1, after))
        y0, y1 = (float(tp[i]) / all_pos for i in (after - 1, after))
        return x0 + (x1 - x0) * (1 - x0 - y0) / ((x1 - x0) + (y1 - y0))


@dataclass(frozen=True)
class KS(FocusedMetric[float]):
    """The widest gap, either way, between TPR and FPR. A range's summary is its own widest."""

    name = "KS"
    block_bytes = 65, 41

    def ranges_to_gather(self, ranges: RangeTotals) -> HostArray:
        start, end, _ = Points.corners(ranges)
        widest = np.maximum(end.tpr - start.fpr, end.fpr - start.tpr)
        may: HostArray = widest > np.abs(end.tpr - end.fpr).max() - MARGIN
        return may & super().ranges_to_gather(ranges)

    def summarize(self, backend: Backend, table: Table, totals: RangeTotals) -> float:
        xp, widest = backend.xp, 0.0
        pos_above, neg_above, all_pos, all_neg = map(float, totals[2:])
        for _, _, tp, fp in steps(backend, table) if all_pos and all_neg else ():
            if pos_above or neg_above:
                tp, fp = tp + pos_above, fp + neg_above
            widest = max(widest, float(xp.max(xp.abs(tp / all_pos - fp / all_neg))))
        return widest

    def combine(self, parts: list[Part]) -> float:
        all_pos, all_neg = sum(part.pos for part in parts), sum(part.neg for part in parts)
        if not (all_pos and all_neg):
            return undefined(all_pos, all_neg, self.name)
        return float(min(1.0, max(part.summary for part in parts)))


def last_true(xp: Any, mask: Array) -> int:
    """The index of the last true item, or -1."""
    found = xp.nonzero(mask)[0]
    return int(found[-1]) if found.shape[0] else -1


def last_positive(backend: Backend, table: Table, point: int) -> int:
    """The first point with as many true positives as this one."""
    return last_true(backend.xp, table.pos[: max(point, 0)] > 0) + 1


def _from_last(ranges: RangeTotals, sure: HostArray, may: HostArray) -> HostArray:
    """The ranges that could hold the last positive to meet a limit: none above one that does."""
    needed: HostArray = may & (ranges.pos > 0)
    needed[: max(last_true(np, sure & needed), 0)] = False
    return needed

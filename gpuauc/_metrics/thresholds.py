"""Single points of the ROC curve: operating points, KS and the equal error rate.

Point 0 predicts nothing, and point ``i + 1`` has the score of entry ``i`` as its threshold.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array
from gpuauc._metrics.area import undefined_auc
from gpuauc._metrics.options import real, real_pair
from gpuauc._metrics.running import both_totals, class_totals, from_origin, is_weighted, steps
from gpuauc._pickling import public_result

Objective: TypeAlias = Literal["youden", "f1"]

# Weighted merits this close, as a share of their range, are equal but for rounding.
_WEIGHTED_TIE = 1e-13


@public_result
@dataclass(frozen=True)
class OperatingPoint:
    """A threshold, and what comes of predicting positive where ``score >= threshold``.

    Attributes
    ----------
    threshold : float, int or None
        One of the scores (after `decimals`), an int if they are integers. None predicts nothing.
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


class Criterion(NamedTuple):
    """The one argument of `operating_point` that was given, checked."""

    name: str
    value: Any

    @classmethod
    def of(cls, **arguments: Any) -> Criterion:
        given = [name for name, value in arguments.items() if value is not None]
        if len(given) != 1:
            raise ValueError(
                f"Pass exactly one of {', '.join(arguments)}; got {' and '.join(given) or 'none'}."
            )
        name, value = given[0], arguments[given[0]]
        if name == "maximize":
            if value not in ("youden", "f1"):
                raise ValueError(f"maximize must be 'youden' or 'f1', got {value!r}.")
            return cls(value, None)
        if name == "costs":
            costs = real_pair(value, name, "(per false positive, per false negative)")
            if not (all(0 <= cost < math.inf for cost in costs) and any(costs)):
                raise ValueError(f"costs must be finite, at least 0 and not both 0, got {value!r}.")
            return cls(name, costs)
        if not 0 <= real(value, name) <= 1:
            raise ValueError(f"{name} must be in [0, 1], got {value!r}.")
        return cls(name, float(value))


def table_operating_point(backend: Backend, table: Table, criterion: Criterion) -> OperatingPoint:
    xp = backend.xp
    total_pos, total_neg = both_totals(backend, table, "an operating point")
    tps, fps = from_origin(backend, table.pos), from_origin(backend, table.neg)
    point = _choose(backend, table, tps, fps, criterion)

    # The rates are the very quotients that were held against the limit.
    tp, fp, all_tp, all_fp = (float(sums[i]) for i in (point, -1) for sums in (tps, fps))
    rates = tp / all_tp, fp / all_fp, tp / (tp + fp) if point else math.nan
    if is_weighted(backend, table):
        total_pos, total_neg = all_tp, all_fp
    else:
        tp, fp = int(xp.sum(table.pos[:point])), int(xp.sum(table.neg[:point]))
    threshold = None
    if point:
        score = backend.to_host(table.scores[point - 1 : point]).item()
        threshold = int(score) if isinstance(score, bool) else score
    return OperatingPoint(threshold, *rates, tp, fp, total_neg - fp, total_pos - tp)


def _choose(backend: Backend, table: Table, tp: Array, fp: Array, criterion: Criterion) -> int:
    xp = backend.xp
    name, value = criterion
    total_pos, total_neg = float(tp[-1]), float(fp[-1])

    def without_trailing_negatives(point: int) -> int:
        return _last(xp, table.pos[:point] > 0) + 1

    if name == "max_fpr":
        return without_trailing_negatives(_last(xp, fp / total_neg <= value))
    if name == "min_tpr":
        point = _last(xp, tp / total_pos < value) + 1
        # Positives that cost no further false positive are taken too.
        with_negatives = xp.nonzero(table.neg > 0)[0]
        later = with_negatives[with_negatives >= point]
        return int(later[0]) if later.shape[0] else int(table.neg.shape[0])
    if name == "min_precision":
        precision = tp[1:] / (tp[1:] + fp[1:])
        if (entry := _last(xp, precision >= value)) < 0:
            raise ValueError(
                f"No threshold reaches min_precision={value!r}; "
                f"the highest precision is {float(xp.max(precision))!r}."
            )
        return without_trailing_negatives(entry + 1)
    if name == "f1":
        merit, extent = 2 * tp / (tp + fp + total_pos), 1.0
    else:
        # Youden's J is the cost at which either class, wholly misjudged, costs the same.
        per_fp, per_fn = (total_pos, total_neg) if name == "youden" else value
        # Scaling by a power of two rounds nothing, so whole numbers still tie exactly.
        exponent = math.frexp(max(per_fp, per_fn))[1]
        per_fp, per_fn = math.ldexp(per_fp, -exponent), math.ldexp(per_fn, -exponent)
        merit, extent = per_fn * tp - per_fp * fp, per_fn * total_pos
    slack = _WEIGHTED_TIE * extent if is_weighted(backend, table) else 0.0
    return int(xp.nonzero(merit >= xp.max(merit) - slack)[0][0])


def _last(xp: Any, mask: Array) -> int:
    """The index of the last true item, or -1."""
    found = xp.nonzero(mask)[0]
    return int(found[-1]) if found.shape[0] else -1


def table_ks(backend: Backend, table: Table) -> float:
    """The widest gap, either way, between TPR and FPR."""
    xp = backend.xp
    total_pos, total_neg = map(float, class_totals(backend, table))
    if not (total_pos and total_neg):
        return undefined_auc(total_pos > 0, "KS")
    gaps = (xp.abs(tp / total_pos - fp / total_neg) for _, _, tp, fp in steps(backend, table))
    return min(1.0, max(float(xp.max(gap)) for gap in gaps))


def table_eer(backend: Backend, table: Table) -> float:
    """The FPR at which the ROC curve, with straight lines between its points, has FPR = 1 - TPR."""
    total_pos, total_neg = class_totals(backend, table)
    if not (total_pos and total_neg):
        return undefined_auc(total_pos > 0, "The equal error rate")
    tpr, fpr = from_origin(backend, table.pos), from_origin(backend, table.neg)
    tpr /= float(tpr[-1])
    fpr /= float(fpr[-1])
    before = _last(backend.xp, tpr + fpr < 1)
    x0, x1, y0, y1 = (float(rate[i]) for rate in (fpr, tpr) for i in (before, before + 1))
    return x0 + (x1 - x0) * (1 - x0 - y0) / ((x1 - x0) + (y1 - y0))

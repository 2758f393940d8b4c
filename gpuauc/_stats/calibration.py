"""Maps from scores to probabilities, fitted on a tie table with both classes."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.running import blocks, class_totals, lift
from gpuauc._stats.polyline import from_host, run_ends

# Stands for infinity among the knots, so that the distance between any two is finite.
_FARTHEST = float(np.finfo(np.float64).max / 2)
# A sigmoid over a narrower range of scores could have a slope beyond float64.
_NARROWEST = 1e-290


class Isotonic(NamedTuple):
    """Straight lines between knots, and level beyond the outer ones."""

    scores: HostArray
    probabilities: HostArray

    @classmethod
    def fit(cls, backend: Backend, table: Table) -> Isotonic:
        """The table's scores are float64."""
        from scipy.optimize import isotonic_regression

        xp = backend.xp
        # A run of one class always gets one probability, so the solver needs only its totals.
        is_end = run_ends(backend, table)
        ends = xp.nonzero(is_end)[0]
        run = xp.cumulative_sum(xp.astype(is_end, xp.int64)) - xp.astype(is_end, xp.int64)
        pos, neg = (xp.zeros_like(ends, dtype=table.pos.dtype) for _ in range(2))
        backend.scatter_add(pos, run, table.pos)
        backend.scatter_add(neg, run, table.neg)
        pos, rows = backend.to_host(pos), backend.to_host(pos + neg)
        fit = isotonic_regression(pos / rows, weights=rows * lift(rows.max()), increasing=False)

        # Each level stretch has a knot at its first entry and one at its last.
        last = backend.to_host(xp.take(ends, from_host(backend, fit.blocks[1:] - 1)))
        entries, knot = np.unique([0, *(last[:-1] + 1), *last], return_index=True)
        scores = backend.to_host(xp.take(table.scores, from_host(backend, entries)))
        probabilities = fit.x[fit.blocks[knot % last.size]]
        return cls(scores.clip(-_FARTHEST, _FARTHEST)[::-1], probabilities.clip(0, 1)[::-1])

    def apply(self, backend: Backend, scores: Array) -> Array:
        xp = backend.xp
        knots, levels = (from_host(backend, values) for values in self)
        out = xp.empty_like(scores)
        for block in blocks(backend, scores.shape[0]):
            x = xp.clip(scores[block], float(self.scores[0]), float(self.scores[-1]))
            left = xp.clip(xp.searchsorted(knots, x, side="right") - 1, min=0)
            right = xp.clip(left + 1, max=self.scores.size - 1)
            x0, x1, y0, y1 = (xp.take(ends, i) for ends in (knots, levels) for i in (left, right))
            out[block] = y0 + (y1 - y0) * ((x - x0) / xp.where(x1 > x0, x1 - x0, xp.ones_like(x)))
        return out


class Platt(NamedTuple):
    """``1 / (1 + exp(-(slope * score + intercept)))``."""

    slope: float
    intercept: float

    @classmethod
    def fit(cls, backend: Backend, table: Table) -> Platt:
        """The most likely sigmoid under Platt's targets. The table's scores are float64."""
        from scipy.optimize import minimize

        xp = backend.xp
        highest, lowest = float(table.scores[0]), float(table.scores[-1])
        if not math.isfinite(highest - lowest) or 0 < highest - lowest < _NARROWEST:
            raise ValueError(
                f"y_score runs from {lowest} to {highest}, which only method='isotonic' can fit."
            )
        n_pos, n_neg = class_totals(backend, table)
        # Targets just inside 0 and 1 keep the slope finite when the classes are separated.
        high_target, low_target = (n_pos + 1) / (n_pos + 2), 1 / (n_neg + 2)
        pos, neg = (xp.astype(totals, xp.float64) / (n_pos + n_neg) for totals in table[1:3])
        share, wanted = pos + neg, high_target * pos + low_target * neg
        x, centre, scale = _standardized(backend, table.scores, share)

        @functools.lru_cache(1)
        def moments(slope: float, intercept: float) -> HostArray:
            """The mean log loss, its two first derivatives and its three second ones."""
            total = np.zeros(6)
            for block in blocks(backend, x.shape[0]):
                logit = slope * x[block] + intercept
                p, softplus = sigmoid_and_softplus(xp, logit)
                error, curvature = share[block] * p - wanted[block], share[block] * p * (1 - p)
                loss = share[block] * softplus - wanted[block] * logit
                mixed = curvature * x[block]
                terms = loss, error * x[block], error, mixed * x[block], mixed, curvature
                total += [float(xp.sum(term)) for term in terms]
            return total

        slope, intercept = minimize(
            lambda at: moments(*map(float, at))[0],
            [0.0, math.log((n_pos + 1) / (n_neg + 1))],
            method="trust-exact",
            jac=lambda at: moments(*map(float, at))[1:3],
            hess=lambda at: moments(*map(float, at))[[3, 4, 4, 5]].reshape(2, 2),
            options={"gtol": 1e-13, "max_trust_radius": math.inf},
        ).x.tolist()
        return cls(slope / scale, intercept - slope / scale * centre)

    def apply(self, backend: Backend, scores: Array) -> Array:
        xp = backend.xp
        out = xp.empty_like(scores)
        for block in blocks(backend, scores.shape[0]):
            with np.errstate(over="ignore"):
                logit = self.slope * xp.clip(scores[block], -_FARTHEST, _FARTHEST) + self.intercept
                out[block] = 1 / (1 + xp.exp(-logit))
        return out


def _standardized(backend: Backend, scores: Array, share: Array) -> tuple[Array, float, float]:
    """``(scores - centre) / scale``, whose mean square is 1, with the centre and the scale.

    The solver then meets the same problem whatever the scores' units and offset.
    """
    xp = backend.xp
    centre = float(scores[scores.shape[0] // 2])  # Unlike a mean, it stays among most scores.
    reach = max(float(scores[0]) - centre, centre - float(scores[-1])) or 1.0
    x = (scores - centre) / reach
    spread = math.sqrt(float(xp.sum(share * x * x))) or 1.0
    x /= spread
    return x, centre, reach * spread


def sigmoid_and_softplus(xp: Any, logit: Array) -> tuple[Array, Array]:
    """``1 / (1 + exp(-logit))`` and ``log(1 + exp(logit))``, with no overflow."""
    size = xp.abs(logit)
    softplus = (logit + size) / 2 + xp.log1p(xp.exp(-size))
    return xp.exp(logit - softplus), softplus

"""The Brier score, which needs no order and so no table."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import N_COUNTERS, POSITIVE, SKIPPED, RowCounts, Rows
from gpuauc._metrics.running import blocks, lift
from gpuauc._validation.policy import require_weight
from gpuauc._validation.sample import Sample


class SquaredErrors(NamedTuple):
    total: float
    weight: float
    stray: float | None
    """A score that is no probability, if there is one. The sums are then unfinished."""
    row_counts: RowCounts


def sample_brier_score(sample: Sample) -> float:
    """Call it within the sample's scope."""
    total, weight, stray, _ = sample.run(functools.partial(_squared_errors, sample.backend))
    if stray is not None:
        raise no_probability_error(sample.scores.name, stray)
    require_weight(float(weight))
    if weight == math.inf:
        raise ValueError("sample_weight adds up to more than float64 holds; scale it down.")
    if (scale := lift(weight)) != 1:
        total, weight, _, _ = _squared_errors(sample.backend, sample.rows(), scale)
    return total / weight


def no_probability_error(name: str, value: float) -> ValueError:
    return ValueError(
        f"{name} has the value {value!r}; pass probabilities, within [0, 1]. "
        "gpuauc.calibrate, fitted on other rows, turns scores into them."
    )


def _squared_errors(backend: Backend, rows: Rows, scale: float = 1.0) -> SquaredErrors:
    xp = backend.xp
    counters = xp.zeros(N_COUNTERS, dtype=xp.int64, device=backend.device)
    all_classes = backend.classify(rows, counters)
    row_counts = RowCounts.from_counters(backend.to_host(counters).tolist())
    all_weights = None if rows.weights is None else backend.asarray(rows.weights)
    total = weight = 0.0
    for block in blocks(backend, rows.size):
        classes = all_classes[block]
        scores = backend.asarray(backend.to_float64(rows.scores.part(block.start, block.stop)))
        weights = None if all_weights is None else all_weights[block]
        if int(xp.max(classes)) == SKIPPED:
            kept = classes != SKIPPED
            classes, scores = classes[kept], scores[kept]
            weights = None if weights is None else weights[kept]
            if not scores.shape[0]:
                continue
        for extreme in (float(xp.min(scores)), float(xp.max(scores))):
            if not 0 <= extreme <= 1:
                return SquaredErrors(math.nan, math.nan, extreme, row_counts)
        errors = xp.square(scores - xp.astype(classes == POSITIVE, xp.float64))
        with np.errstate(over="ignore"):
            if weights is not None and scale != 1:
                weights = weights * scale
            total += float(xp.sum(errors if weights is None else weights * errors))
            weight += errors.shape[0] if weights is None else float(xp.sum(weights))
    return SquaredErrors(total, weight, None, row_counts)

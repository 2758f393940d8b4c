"""Log loss and the Brier score as means of the rows' own losses, and the rows' influences.

Several classes have one loss for each row of their matrix, as in scikit-learn. Each of that row's
cells is given it, so every average of the cells is the mean of the rows' losses.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuauc._backends.records import POSITIVE
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._metrics.running import block_length, blocks
from gpuauc._stats.brier import no_probability_error
from gpuauc._stats.design import Design, Influences, Term, or_one
from gpuauc._validation.sample import Sample

_SUM_TOLERANCE = 0.05  # Probabilities that were saved with two decimals may be this far off.


def brier_influences(design: Design, sample: Sample) -> Influences:
    """Two classes' errors are equal, and count once, as they would with one column."""
    n_classes = design.structure.n_classes
    losses = _Losses(design, sample, _half_squared_error if n_classes == 2 else _squared_error)
    return losses.influences()._replace(worst=2.0 if n_classes > 2 else 1.0)


def log_loss_influences(design: Design, sample: Sample) -> Influences:
    """No loss is the worst, so one is taken that a row not yet seen may well have.

    Among n rows of a calibrated model, that is about ``log(n)``. An overconfident model shows its
    longer tail in the ratio of the losses' third moment to their second.
    """
    losses = _Losses(design, sample, _cross_entropy if design.structure.n_classes else _log_loss)
    tail = losses.moment(3) / or_one(losses.moment(2))
    found = losses.influences()
    assert found.rows is not None
    return found._replace(worst=np.maximum(np.log(found.rows + 3), 1.5 * tail))


def _squared_error(xp: Any, is_pos: Array, chances: Array) -> Array:
    return xp.square(chances - xp.astype(is_pos, xp.float64))


def _half_squared_error(xp: Any, is_pos: Array, chances: Array) -> Array:
    return 0.5 * _squared_error(xp, is_pos, chances)


def _cross_entropy(xp: Any, is_pos: Array, chances: Array) -> Array:
    with np.errstate(divide="ignore"):
        return -xp.log(xp.where(is_pos, chances, xp.ones_like(chances)))


def _log_loss(xp: Any, is_pos: Array, chances: Array) -> Array:
    with np.errstate(divide="ignore"):
        return -xp.where(is_pos, xp.log(chances), xp.log1p(-chances))


def _row_sums(xp: Any, cells: Array, width: int) -> Array:
    """Gives each of a flattened matrix's cells the total of its row."""
    if width == 1:
        return cells
    rows = xp.reshape(cells, (-1, width))
    return xp.reshape(xp.broadcast_to(xp.sum(rows, axis=1, keepdims=True), rows.shape), (-1,))


def _check_sums(xp: Any, sums: Array, name: str) -> None:
    """Otherwise a model that gave every class a 1 would have no log loss at all."""
    for extreme in (float(xp.min(sums)), float(xp.max(sums))):
        if abs(extreme - 1) > _SUM_TOLERANCE:
            raise ValueError(
                f"A row of {name} adds up to {extreme:.3g}, but a loss of several classes needs "
                "probabilities that add up to 1. Divide each row by its sum; or if the columns are "
                "independent labels, give a column of 0/1 labels for each."
            )


class _Losses:
    """Each row's loss and its share of its segment's weight. An infinite loss is held as 0."""

    def __init__(
        self, design: Design, sample: Sample, loss: Callable[[Any, Array, Array], Array]
    ) -> None:
        backend, xp, self._design = design.backend, design.backend.xp, design
        scores = design.checked(sample).scores
        self._of_class = design.totals / or_one(design.totals.sum(axis=1, keepdims=True))
        of_class, in_class = design.of_cell(self._of_class), design.share_of_cell()
        self._share: Term = lambda block: of_class(block) * in_class(block)
        self._losses = losses = xp.empty(sample.size, dtype=xp.float64, device=backend.device)
        width = design.structure.n_classes or 1
        step = max(block_length(backend) // width, 1) * width
        for start in range(0, sample.size, step):
            block = slice(start, min(start + step, sample.size))
            chances = backend.asarray(backend.to_float64(scores.part(block.start, block.stop)))
            if design.shares is not None:  # A row with no weight is left out, whatever its score.
                has_weight = _row_sums(xp, design.weight(block), width) > 0
                chances = xp.where(has_weight, chances, xp.full_like(chances, 1 / max(width, 2)))
            for extreme in (float(xp.min(chances)), float(xp.max(chances))):
                if not 0 <= extreme <= 1:
                    raise no_probability_error(sample.scores.name, extreme)
            if width > 1:
                _check_sums(xp, _row_sums(xp, chances, width), sample.scores.name)
            of_cells = loss(xp, design.classes[block] == POSITIVE, chances)
            losses[block] = _row_sums(xp, of_cells, width)
        self._is_infinite: HostArray = np.zeros(design.n_segments, bool)
        if xp.any(infinite := xp.isinf(losses)):
            counts = design.sums(lambda block: xp.astype(infinite[block], xp.int64))
            self._is_infinite = counts.sum(axis=1) > 0
            losses[infinite] = 0.0

    def moment(self, power: int) -> HostArray:
        sums = self._design.sums(lambda block: self._share(block) * self._losses[block] ** power)
        moments: HostArray = sums.sum(axis=1)
        return moments

    def influences(self) -> Influences:
        """They take the losses' place."""
        design, means, values = self._design, self.moment(1), self._losses
        mean = design.of_cell(np.stack([means, means], axis=1))
        for block in blocks(design.backend, values.shape[0]):
            values[block] = (values[block] - mean(block)) * self._share(block)
        means = np.where(design.totals.any(axis=1), means, np.nan)
        rows = 1 / or_one((self._of_class**2 / or_one(design.effective_rows)).sum(axis=1))
        return Influences(np.where(self._is_infinite, np.inf, means), values, rows, terms="losses")

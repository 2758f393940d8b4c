"""Ranking each class by the softmax of a row of logits, without computing the softmax itself.

A probability rounds to 1 once its logit leads by 37 in float64, or by 17 in float32, and so ties
with every other confident row. Its log-odds, ``z[j] - logsumexp(the other z)``, has the same order
and does not saturate.
"""

from __future__ import annotations

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._inputs.dtypes import Array
from gpuauc._validation.options import check_choice

Normalization: TypeAlias = Literal["softmax", "none"]

ROUNDING = 1e-6
"""How far beyond [0, 1] float32 arithmetic may leave a probability, as in ``1 - p - q``."""
WORK_BYTES = 48
"""What `log_odds` allocates for each cell, at most. Pass it some rows at a time to bound that."""


def check_normalization(normalization: object) -> None:
    check_choice(normalization, "normalization", ("softmax", "none", None))


def any_outside_unit_interval(xp: Any, scores: Array, slack: float = 0.0) -> Array:
    """Whether these floats cannot all be probabilities, as a 0-d array. NaNs do not count."""
    return xp.any((scores < -slack) | (scores > 1 + slack))


def log_odds(xp: Any, logits: Array) -> Array:
    """The float64 log-odds of the softmax of each row, of two or more columns.

    A cell's result depends only on its logit and on the set of its row's logits, so rows that are
    equal or permuted tie exactly, in any batch. A masked logit, -inf, gives -inf, and the only one
    left in its row gives +inf. Equal infinities count as equal logits. A NaN makes its row NaN.
    Nothing here waits for a device.
    """
    return Softmax.of(xp, logits).log_odds(xp, logits)


class Softmax(NamedTuple):
    """What the log-odds of any column need to know of each row. Each has shape ``(rows, 1)``."""

    top: Array
    """The highest logit."""
    rest: Array
    """The sum of ``exp(z - top)`` over all logits except one that is highest."""
    top_odds: Array
    """The log-odds of the highest logit."""

    @classmethod
    def of(cls, xp: Any, logits: Array) -> Softmax:
        # Sorted, so that the order of the columns cannot change how a sum rounds. NaNs sort last.
        rising = xp.sort(xp.astype(logits, xp.float64, copy=False), axis=1, stable=False)
        top, second = xp.asarray(rising[:, -1:], copy=True), rising[:, -2:-1]
        with np.errstate(all="ignore"):  # For libraries built on NumPy.
            rest = _row_sums(xp, xp.exp(_minus(xp, rising[:, :-1], top)))
            top_odds = _minus(xp, top, second)
            if rising.shape[1] > 2:
                below = xp.exp(_minus(xp, rising[:, :-2], second))
                top_odds = top_odds - xp.log1p(_row_sums(xp, below))
        return cls(top, rest, top_odds)

    def log_odds(self, xp: Any, logits: Array) -> Array:
        """Of some or all columns of the same rows."""
        with np.errstate(all="ignore"):
            behind = _minus(xp, xp.astype(logits, xp.float64, copy=False), self.top)
            odds = behind - xp.log1p(self.rest - xp.exp(behind))
        return xp.where(behind == 0, self.top_odds, odds)


def _minus(xp: Any, logits: Array, highest: Array) -> Array:
    """The difference, which is 0 between equal infinities too."""
    return xp.where(logits == highest, xp.zeros_like(highest), logits - highest)


def _row_sums(xp: Any, terms: Array) -> Array:
    """Added in a fixed order, where a library's own order varies with the shape and layout."""
    while (width := terms.shape[1]) > 1:
        half = width // 2
        folded = terms[:, :half] + terms[:, width - half :]
        if width % 2:
            folded[:, :1] += terms[:, half : half + 1]
        terms = folded
    return terms

"""Ranking each class by the softmax of a row of logits, without computing the softmax itself.

A probability rounds to 1 once its logit leads by 37 in float64, or by 17 in float32, and so ties
with every other confident row. Its log-odds, ``z[j] - logsumexp(the other z)``, has the same order
and does not saturate.
"""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._validation.options import check_choice

Normalization: TypeAlias = Literal["softmax", "none"]

ROUNDING = 1e-6
"""How far beyond [0, 1] float32 arithmetic may leave a probability, as in ``1 - p - q``."""
WORK_BYTES = 48
"""What `log_odds` allocates for each cell, at most. Pass it some rows at a time to bound that."""
_SUM_ERROR = 2.0**-43  # At most, in a sum of 1 or more. One digit is enough for 1,023 classes.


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
    """What the scores of any column need to know of each row. Each has shape ``(rows, 1)``."""

    top: Array
    """The highest logit."""
    rest: Array
    """The sum of ``exp(z - top)`` over all logits except one that is highest."""
    top_odds: Array
    """The log-odds of the highest logit."""

    @classmethod
    def of(cls, xp: Any, logits: Array) -> Softmax:
        logits = xp.astype(logits, xp.float64, copy=False)
        top = xp.max(logits, axis=1, keepdims=True)
        is_top, masked = logits == top, xp.full_like(top, -math.inf)
        lower = xp.where(is_top, masked, logits)
        second = xp.max(lower, axis=1, keepdims=True)
        n_top = xp.sum(xp.astype(is_top, xp.int8), axis=1, keepdims=True)
        with np.errstate(all="ignore"):  # For libraries built on NumPy.
            lower -= xp.where(second == masked, xp.zeros_like(second), second)
            return cls.of_sums(xp, top, n_top, second, _row_sums(xp, xp.exp(lower)))

    @classmethod
    def of_sums(cls, xp: Any, top: Array, n_top: Array, second: Array, tail: Array) -> Softmax:
        """`tail` is the sum of ``exp(z - second)`` below the top, which no lead can underflow."""
        n_tied, lead = xp.astype(n_top, xp.float64) - 1, _minus(xp, top, second)
        scaled = tail * xp.exp(-lead)
        odds = xp.where(n_tied > 0, -xp.log1p(n_tied - 1 + scaled), lead - xp.log(tail))
        return cls(top, n_tied + scaled, odds)

    def log_odds(self, xp: Any, logits: Array) -> Array:
        """Of some or all columns of the same rows."""
        with np.errstate(all="ignore"):
            behind = _minus(xp, xp.astype(logits, xp.float64, copy=False), self.top)
            odds = behind - xp.log1p(self.rest - xp.exp(behind))
        return xp.where(behind == 0, self.top_odds, odds)

    def scores(self, xp: Any, logits: Array) -> Array:
        """Scores in the order of `log_odds`, for which a cell needs only two subtractions.

        They are the log-odds of a probability above a half, and otherwise the log of its double.
        """
        with np.errstate(all="ignore"):
            shift, of_top = self.shift_and_top_score(xp)
            scores = logits - self.top
            scores += shift
        return xp.where(logits == self.top, of_top, scores)

    def shift_and_top_score(self, xp: Any) -> tuple[Array, Array]:
        shift = -xp.log1p(xp.expm1(-self.top_odds) / 2)
        return shift, xp.where(self.top_odds > 0, self.top_odds, shift)


def fill_scores(logits: HostArray, out: HostArray) -> bool:
    """`Softmax.scores` of whole rows, to the bit, and whether any has a NaN.

    It works within `out`, since NumPy's temporaries would cost more than the arithmetic.
    """
    with np.errstate(all="ignore"):
        out[...] = logits
        top = out.max(axis=1, keepdims=True)
        tops = np.flatnonzero(out == top)
        rows = tops // out.shape[1]
        out.put(tops, -math.inf)
        second = out.max(axis=1, keepdims=True)
        out -= np.where(second == -math.inf, 0, second)
        n_top, tail = np.bincount(rows, minlength=len(out)), _row_sums(np, np.exp(out, out))
        softmax = Softmax.of_sums(np, top, n_top[:, None], second, tail)
        shift, of_top = softmax.shift_and_top_score(np)
        np.subtract(logits, top, out)
        out += shift
        out.put(tops, of_top[rows])
    return bool(np.isnan(top).any())


def _minus(xp: Any, logits: Array, highest: Array) -> Array:
    """The difference, which is 0 between equal infinities too."""
    return xp.where(logits == highest, xp.zeros_like(highest), logits - highest)


def _row_sums(xp: Any, terms: Array) -> Array:
    """Of terms in [0, 1], which it overwrites. Added as integers, their order changes no bit."""
    n_terms = terms.shape[1]
    base = 2.0 ** (63 - n_terms.bit_length())  # A sum of digits fits in int64.
    total, unit = 0.0, 1.0
    while True:
        terms *= base
        unit /= base
        # Asked for a dtype, a sum converts each term first.
        digits = xp.sum(terms, axis=1, dtype=xp.int64, keepdims=True)
        total = total + xp.astype(digits, xp.float64) * unit
        if n_terms * unit <= _SUM_ERROR:
            return total
        terms -= xp.floor(terms)

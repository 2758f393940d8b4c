"""Scores that are awkward to cut by key range, and answers from outside the library."""

from fractions import Fraction

import numpy as np

from tests.oracles import midrank_counts

INFINITIES = np.float32([-np.inf, np.inf, -0.0, 0.0, 1e-45, -1e-45])

SCORES = {
    "logits": lambda rng, n: rng.standard_normal(n, np.float32),
    "constant": lambda rng, n: np.full(n, 0.25),
    "one huge tie": lambda rng, n: np.where(rng.random(n) < 0.7, 0.5, rng.random(n)).astype("f4"),
    "several huge ties": lambda rng, n: np.where(
        rng.random(n) < 0.9, 100.0 ** rng.integers(0, 6, n), 1e10 ** rng.random(n)
    ),
    "sorted": lambda rng, n: np.sort(rng.random(n)),
    "last bits": lambda rng, n: 1 + rng.integers(0, n // 2, n) * 2.0**-52,
    "top of uint64": lambda rng, n: ~rng.integers(0, 2**20, n, np.uint64),
    "negative int32": lambda rng, n: rng.integers(-(2**31), -(2**31) + 2**18, n, np.int32),
    "edges of float32": lambda rng, n: rng.choice(INFINITIES, n),
    "float16": lambda rng, n: rng.random(n).astype(np.float16),
    "int8": lambda rng, n: rng.integers(-128, 128, n, np.int8),
}


def make(kind, rng, n):
    """Labels that lean toward the higher scores, so that a misplaced range shows."""
    scores = SCORES[kind](rng, n)
    ranks = np.unique(scores, return_inverse=True)[1]
    return rng.random(n) < 0.2 + 0.4 * ranks / max(ranks.max(), 1), scores


def weights_with_zeros(rng, n):
    return rng.exponential(size=n) * (rng.random(n) < 0.9)


def exact_auc(is_pos, scores):
    n_pos, n_neg, wins, ties = midrank_counts(is_pos, scores)
    return float(Fraction(2 * wins + ties, 2 * n_pos * n_neg))


def reference(metric, is_pos, scores, weights=None):
    """scikit-learn's answer. It gets ranks, since it refuses infinities and rounds uint64."""
    import sklearn.metrics

    ranks = np.unique(scores, return_inverse=True)[1]
    return getattr(sklearn.metrics, metric)(is_pos, ranks, sample_weight=weights)

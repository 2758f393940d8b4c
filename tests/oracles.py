"""Answers worked out the slow way, with none of the library's code."""

from fractions import Fraction

import numpy as np


def brute_force_counts(is_pos, scores):
    """n_pos, n_neg, wins and ties, by comparing every pair."""
    is_pos, scores = np.asarray(is_pos, bool), np.asarray(scores)
    pos, neg = scores[is_pos], scores[~is_pos]
    wins = sum(int(np.count_nonzero(score > neg)) for score in pos)
    ties = sum(int(np.count_nonzero(score == neg)) for score in pos)
    return len(pos), len(neg), wins, ties


def midrank_counts(is_pos, scores):
    """The same from `numpy.unique` and Python integers, for more rows."""
    is_pos = np.asarray(is_pos, bool)
    distinct, index = np.unique(scores, return_inverse=True)
    pos = np.bincount(index[is_pos], minlength=len(distinct)).astype(object)
    neg = np.bincount(index[~is_pos], minlength=len(distinct)).astype(object)
    return pos.sum(), neg.sum(), (pos * (neg.cumsum() - neg)).sum(), (pos * neg).sum()


def exact_auc(is_pos, scores):
    n_pos, n_neg, wins, ties = brute_force_counts(is_pos, scores)
    return float(Fraction(2 * wins + ties, 2 * n_pos * n_neg))

"""Test data, and statistics worked out the slow way from their definitions."""

import numpy as np

import gpuauc
from gpuauc._inputs.transfer import to_numpy


def host(array):
    """A result from any target, in NumPy."""
    return array.get() if hasattr(array, "get") else to_numpy(array)


def binormal(rng, n_rows, positives=0.4, separation=1.0, decimals=None):
    labels = np.arange(n_rows) < round(n_rows * positives)
    rng.shuffle(labels)
    scores = rng.standard_normal(n_rows) + separation * labels
    return labels, scores if decimals is None else scores.round(decimals)


def pair_matrix(labels, scores):
    """1, 1/2 or 0 for each positive (a row) against each negative (a column)."""
    pos, neg = scores[labels][:, None], scores[~labels][None, :]
    return (pos > neg) + 0.5 * (pos == neg)


def delong_covariance(labels, first, second):
    a, b = pair_matrix(labels, first), pair_matrix(labels, second)
    return sum(np.cov(a.mean(axis), b.mean(axis))[0, 1] / a.shape[1 - axis] for axis in (0, 1))


def obuchowski_covariance(labels, first, second, clusters):
    """Of two AUCs, term by term as Obuchowski (1997) gives it."""
    ids = np.unique(clusters)
    m = np.array([np.sum(clusters[labels] == i) for i in ids])
    n = np.array([np.sum(clusters[~labels] == i) for i in ids])

    def components(scores):
        psi = pair_matrix(labels, scores)
        v10 = np.array([psi[clusters[labels] == i].sum() for i in ids]) / n.sum()
        v01 = np.array([psi[:, clusters[~labels] == i].sum() for i in ids]) / m.sum()
        return v10 - m * psi.mean(), v01 - n * psi.mean()

    (x1, y1), (x2, y2) = components(first), components(second)
    i10, i01, i = np.count_nonzero(m), np.count_nonzero(n), len(ids)
    s10 = i10 / ((i10 - 1) * m.sum()) * (x1 @ x2)
    s01 = i01 / ((i01 - 1) * n.sum()) * (y1 @ y2)
    s11 = i / (i - 1) * (x1 @ y2 + x2 @ y1)
    return s10 / m.sum() + s01 / n.sum() + s11 / (m.sum() * n.sum())


def difference_variance(covariance, labels, a, b, *more):
    return sum(
        weight * covariance(labels, first, second, *more)
        for weight, first, second in [(1, a, a), (1, b, b), (-2, a, b)]
    )


def resample_rows(rng, labels, scores):
    """One stratified resample of the positives' scores and the negatives'."""
    return [rng.choice(side, len(side)) for side in (scores[labels], scores[~labels])]


def tpr_at(pos, neg, fpr, foot=False):
    """The ROC curve's height by its definition: the top of a vertical step, or its foot."""
    cuts = np.unique(np.concatenate([pos, neg]))[::-1]
    x, y = (np.r_[0, (side >= cuts[:, None]).sum(1)] / len(side) for side in (neg, pos))

    def height(rate):
        on = np.flatnonzero(np.abs(x - rate) < 1e-12)
        if on.size:
            return y[on[0 if foot else -1]]
        i = np.flatnonzero(x < rate)[-1]
        return y[i] + (y[i + 1] - y[i]) * (rate - x[i]) / (x[i + 1] - x[i])

    return np.array([height(rate) for rate in fpr])


def repeated_table(labels, scores, doublings):
    """The library's table of these rows, each taken ``2**doublings`` times."""
    table = gpuauc.tie_table(labels, scores)
    for _ in range(doublings):
        table = table.merged(table)
    return table

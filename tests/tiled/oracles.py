"""Brute force, from the definitions."""

import itertools
import math
from fractions import Fraction

import numpy as np
from scipy.spatial.distance import cdist


def similarities(x, y, similarity):
    x, y = np.asarray(x, float), np.asarray(y, float)
    scores = -cdist(x, y) if similarity == "euclidean" else np.einsum("ik,jk->ij", x, y)
    if similarity == "cosine":
        # For whole numbers this is one rounding of an exact ratio, so it keeps every true tie.
        ratios = scores**2 / np.outer((x**2).sum(axis=1), (y**2).sum(axis=1))
        scores = np.sign(scores) * np.sqrt(ratios)
    return scores


def all_pairs(x, ids, similarity, against=None, against_ids=None):
    """Whether each pair is genuine, and its score in float64."""
    y, other_ids = (x, ids) if against is None else (against, against_ids)
    scores = similarities(x, y, similarity)
    kept = np.ones(scores.shape, bool)
    kept = np.triu(kept, 1) if against is None else kept
    return np.equal.outer(ids, other_ids)[kept], scores[kept]


def points(y, s):
    """The thresholds from infinity down, and the true and false positives at each."""
    thresholds = np.append(np.inf, np.unique(s)[::-1])
    tp, fp = (side.size - np.searchsorted(np.sort(side), thresholds) for side in (s[y], s[~y]))
    return thresholds, tp, fp


def equal_error(y, s):
    thresholds, tp, fp = points(y, s)
    best = np.argmin(np.abs(fp * tp[-1] - (tp[-1] - tp) * fp[-1]))
    return thresholds[best] if best else None, tp[best], fp[best]


def min_dcf(y, s, p_target=0.01, c_miss=1, c_fa=1):
    _, tp, fp = points(y, s)
    costs = c_miss * p_target * (1 - tp / tp[-1]) + c_fa * (1 - p_target) * fp / fp[-1]
    return costs.min() / min(c_miss * p_target, c_fa * (1 - p_target))


def of_one_order(is_match):
    """A query's AP, MAP@R, R-precision, first rank, its reciprocal, and then its CMC curve."""
    ranks = np.flatnonzero(is_match) + 1
    precisions, is_early = np.arange(1, ranks.size + 1) / ranks, ranks <= ranks.size
    means = [precisions.mean(), (precisions * is_early).mean(), is_early.mean()]
    return np.array([*means, ranks[0], 1 / ranks[0], *(ranks[0] <= np.arange(1, 11))])


def of_every_order(is_match, scores):
    """The mean of `of_one_order`, with each tie's matches put in every choice of its places."""
    ties = [is_match[scores == score] for score in np.unique(scores)[::-1]]
    choices = [
        [np.isin(range(tie.size), own) for own in itertools.combinations(range(tie.size), sum(tie))]
        for tie in ties
    ]
    orders = itertools.product(*choices)
    return np.mean([of_one_order(np.concatenate(order)) for order in orders], axis=0)


def of_each_place(is_match, scores):
    """The same for long ties, by adding up what each place is expected to give."""
    n_matches, found, rank, precision, early, hits = (
        sum(is_match),
        0,
        0,
        [],
        [],
        np.zeros(scores.size),
    )
    for score in np.unique(scores)[::-1]:
        size, own = int((scores == score).sum()), int(is_match[scores == score].sum())
        for i in range(size if own else 0):
            before = i * (own - 1) / (size - 1) if i else 0
            precision.append(own / size * (found + before + 1) / (rank + i + 1))
            early.append(own / size * (rank + i < n_matches))
            if not found:
                hits[rank + i] = math.comb(size - i - 1, own - 1) / math.comb(size, own)
        found, rank = found + own, rank + size
    ranks, sums = np.arange(1, hits.size + 1), [precision, np.where(early, precision, 0), early]
    curve = [hits[:k].sum() for k in range(1, 11)]
    return np.array([*np.sum(sums, axis=1) / n_matches, hits @ ranks, hits @ (1 / ranks), *curve])


def regions(mask, connectivity):
    """The pixels of each connected region, by flood fill."""
    steps = [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if connectivity == 8 or not i * j]
    left = set(map(tuple, np.argwhere(mask).tolist()))
    while left:
        region = [left.pop()]
        for row, column in region:
            near = {(row + i, column + j) for i, j in steps} & left
            left -= near
            region += near
        yield tuple(zip(*region, strict=True))


def pro_curve(masks, maps, connectivity=8, void=None):
    """FPR and PRO as fractions, and the thresholds."""
    pairs = list(zip(masks, maps, strict=True))
    defects = [
        image[region]
        for mask, image in pairs
        for region in regions((mask != 0) & (mask != void), connectivity)
    ]
    normal = np.concatenate([image[mask == 0] for mask, image in pairs])
    thresholds = np.unique(np.concatenate([normal, *defects]))[::-1]

    def share(scores, threshold):
        return Fraction(int(np.count_nonzero(scores >= threshold)), scores.size)

    fpr = [share(normal, t) for t in thresholds]
    pro = [sum(share(scores, t) for scores in defects) / len(defects) for t in thresholds]
    return [0, *fpr], [0, *pro], np.append(np.inf, thresholds)


def aupro(masks, maps, max_fpr=0.3, connectivity=8, void=None):
    fpr, pro, _ = pro_curve(masks, maps, connectivity, void)
    area, limit = 0, Fraction(max_fpr)
    for x0, x1, y0, y1 in zip(fpr, fpr[1:], pro, pro[1:], strict=False):
        if x0 < min(x1, limit):
            end = min(x1, limit)
            area += (end - x0) * (y0 + (y1 - y0) * (end - x0) / (x1 - x0) / 2)
    return float(area / limit)

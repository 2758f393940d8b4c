"""Rows to stream, and ways to feed them."""

import functools

import numpy as np

import gpuauc

KINDS = {
    "exact": gpuauc.Accumulator,
    "binned": functools.partial(gpuauc.BinnedAccumulator, 1000, (-5, 5)),
    "window": functools.partial(gpuauc.WindowAccumulator, 10_000, 1000, (-5, 5)),
}


def sample(rng, n_rows, dtype=np.float32):
    """Labels, and scores with many ties."""
    labels = rng.integers(0, 2, n_rows)
    scores = np.round(rng.standard_normal(n_rows) + labels, 2)
    if np.dtype(dtype).kind != "f":
        scores = np.abs(scores * 20).round()
    return labels, scores.astype(dtype)


def batches(rng, n_batches, *columns):
    """The columns cut at the same random places. Some batches may be empty."""
    cuts = np.sort(rng.integers(0, len(columns[0]) + 1, n_batches - 1))
    return list(zip(*(np.split(column, cuts) for column in columns), strict=True))


def fed(accumulator, target, parts):
    for part in parts:
        accumulator.update(*(target.place(column) for column in part))
    return accumulator


def weighted_auc(labels, scores, weights):
    pos, neg = labels == 1, labels != 1
    outcome = (scores[pos, None] > scores[neg]) + (scores[pos, None] == scores[neg]) / 2
    return weights[pos] @ outcome @ weights[neg] / (weights[pos].sum() * weights[neg].sum())

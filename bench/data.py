"""Seeded scores of the kinds that models give."""

from __future__ import annotations

from typing import Any

import numpy as np

Sample = tuple[Any, Any]


def logits(n_rows: int, positives: float = 0.5, dtype: Any = np.float32, seed: int = 0) -> Sample:
    """uint8 labels, and unit normals that are 1 higher for positives: an AUC near 0.76."""
    rng = np.random.default_rng(seed)
    labels = (rng.random(n_rows, np.float32) < positives).view(np.uint8)
    scores = rng.standard_normal(n_rows, np.float64 if dtype == np.float64 else np.float32)
    scores += labels
    scores -= 0.5
    return labels, scores.astype(dtype, copy=False)


def probabilities(
    n_rows: int, positives: float = 0.5, dtype: Any = np.float32, seed: int = 0
) -> Sample:
    """The calibrated probabilities of `logits`."""
    wide = np.float64 if dtype == np.float64 else np.float32
    labels, scores = logits(n_rows, positives, wide, seed)
    np.exp(-scores, out=scores)
    scores *= (1 - positives) / positives
    scores += 1
    return labels, np.reciprocal(scores, out=scores).astype(dtype, copy=False)


def narrow_band(n_rows: int) -> Sample:
    """float32 scores within a few hundredths of 0.5, as a model gives early in training."""
    labels, scores = logits(n_rows)
    return labels, scores * np.float32(0.005) + np.float32(0.5)


def multiclass(quick: bool) -> Sample:
    """Equally many rows of each class, and float32 logits that favour it."""
    n_rows, n_classes = (500, 10) if quick else (50_000, 1_000)
    rng = np.random.default_rng(3)
    classes = rng.permutation(n_rows) % n_classes
    scores = rng.standard_normal((n_rows, n_classes), np.float32)
    scores[np.arange(n_rows), classes] += 2
    return classes, scores


def softmax_in_place(scores: Any) -> None:
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)


def read(*arrays: Any) -> None:
    """Merely read contiguous arrays, on one thread."""
    for array in arrays:
        array.view(np.uint8).max()

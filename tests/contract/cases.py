"""Seeded rows for the contract suite, with what each primitive must make of them."""

from typing import NamedTuple

import numpy as np

from gpuauc._backends.records import RowCounts, Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES

SHAPES = ["spread", "whole range", "narrow", "few values", "constant", "sorted", "one huge tie"]


def stored(values, name):
    """Values as a column of this dtype holds them. bfloat16 is the top half of float32."""
    if name == "bfloat16":
        return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return values.astype(name)


def decoded(bits, name):
    if name == "bfloat16":
        return (bits.astype(np.uint32) << 16).view(np.float32)
    return bits.view(name)


def draw_scores(rng, size, name, shape="spread"):
    """Scores that the dtype holds exactly (in float32 for bfloat16), with no NaN."""
    if name == "bool":
        return rng.random(size) < (shape != "constant") / 2
    unsigned = DTYPES[name].unsigned
    top = np.iinfo(unsigned).max
    if shape in ("spread", "sorted") and "float" in name:
        scores = decoded(stored(rng.normal(size=size), name), name)
    elif shape == "narrow":  # They differ only in their last bits.
        scores = decoded(rng.integers(top // 4, top // 4 + 60, size, dtype=unsigned), name)
    else:
        scores = decoded(rng.integers(0, top, size, dtype=unsigned, endpoint=True), name)
    if "float" in name:
        scores[np.isnan(scores)] = 0
        tiny = decoded(np.array([1], unsigned), name)[0]
        special = np.array([0.0, -0.0, np.inf, -np.inf, tiny, -tiny], scores.dtype)
    else:
        special = np.array([np.iinfo(name).min, np.iinfo(name).max, 0], name)
    if shape == "whole range":
        scores = np.where(rng.random(size) < 0.2, rng.choice(special, size), scores)
    if size and shape == "few values":
        scores = rng.choice(scores[:7], size)
    if size and shape in ("constant", "one huge tie"):
        scores[rng.random(size) < (1 if shape == "constant" else 0.8)] = scores[0]
    return np.sort(scores) if shape == "sorted" else scores


def key_of(value, name):
    """A value's key, in Python integers, by the definition in `gpuauc._inputs.dtypes`."""
    array = stored(np.array([value]), name)
    top = 1 << (8 * array.itemsize - 1)
    bits = int.from_bytes(array.tobytes(), "little")
    if "float" in name:
        return top + bits if bits < top else top - (bits - top)
    return bits ^ top if name.startswith("int") else bits


class Case(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    score_type: str
    label_type: str = "uint8"
    positive: float | None = 1
    ignored: float | None = None
    weights: np.ndarray | None = None
    segments: np.ndarray | None = None
    n_segments: int = 1

    def rows(self, target):
        def load(values, name):
            return target.backend.load(Column(stored(values, name), DTYPES[name]))

        def key(label):
            return None if label is None else key_of(label, self.label_type)

        return Rows(
            load(self.labels, self.label_type),
            load(self.scores, self.score_type),
            key(self.positive),
            key(self.ignored),
            None if self.weights is None else load(self.weights, self.weights.dtype.name),
            None if self.segments is None else load(self.segments, "int32"),
            self.n_segments,
        )

    def _steps(self):
        heeded = self.labels != self.ignored
        weights = np.ones(len(heeded)) if self.weights is None else self.weights
        faults = [
            np.isnan(self.scores),
            np.isnan(self.labels),
            ~np.isfinite(weights) | (weights < 0),
        ]
        valid = heeded & ~np.any(faults, axis=0)
        return heeded, faults, valid, self.labels == self.positive, weights

    def classes(self):
        _, _, valid, is_pos, weights = self._steps()
        return np.where(valid & (weights != 0), is_pos, 2).astype(np.uint8)

    def row_counts(self):
        heeded, faults, valid, is_pos, _ = self._steps()
        negatives = self.labels[valid & ~is_pos]
        ends = [negatives.min(), negatives.max()] if len(negatives) else []
        return RowCounts(
            int((valid & is_pos).sum()),
            len(negatives),
            *(int((fault & heeded).sum()) for fault in faults),
            *(key_of(label, self.label_type) for label in ends),
        )

    def segment_of_rows(self):
        if self.segments is not None:
            return self.segments
        return np.arange(len(self.labels)) % self.n_segments

    def kept(self, segment=None):
        """Whether each counted row is positive, its score and its weight."""
        classes = self.classes()
        keep = classes < 2
        if segment is not None:
            keep &= self.segment_of_rows() == segment
        weights = np.ones(len(keep), np.int64) if self.weights is None else self.weights
        return classes[keep] == 1, self.scores[keep], weights[keep]


def draw_case(rng, size, score_type, shape="spread", positives=0.4):
    labels = (rng.random(size) < positives).astype(np.uint8)
    return Case(labels, draw_scores(rng, size, score_type, shape), score_type)


def spoiled(rng, case):
    """The case with float labels, NaNs, ignored rows and a third label."""
    size = len(case.labels)
    labels = case.labels.astype(np.float32)
    for label in (np.nan, -100, 3, -0.0):
        labels[rng.random(size) < 0.05] = label
    scores = case.scores.copy()
    if scores.dtype.kind == "f":
        scores[rng.random(size) < 0.05] = np.nan
        scores[rng.random(size) < 0.05] = -np.nan
    return case._replace(labels=labels, label_type="float32", ignored=-100, scores=scores)


def weighted(rng, case, kind):
    """The case with weights: "float64", "int64", or "bad" float64 ones. Some are zero."""
    size = len(case.labels)
    if kind == "int64":
        return case._replace(weights=rng.integers(0, 3, size) * (2**40 + 1))
    weights = rng.exponential(size=size) * 10.0 ** rng.integers(-30, 30, size)
    for weight in (0.0, -0.0, *([-1, np.inf, np.nan] if kind == "bad" else [])):
        weights[rng.random(size) < 0.05] = weight
    return case._replace(weights=weights)


def segmented(rng, case, n_segments, kind):
    """The case in segments: matrix "columns", or "groups" of very unequal sizes, some empty."""
    if kind == "columns":
        size = len(case.labels) // n_segments * n_segments
        weights = None if case.weights is None else case.weights[:size]
        return case._replace(
            labels=case.labels[:size],
            scores=case.scores[:size],
            weights=weights,
            n_segments=n_segments,
        )
    groups = (rng.random(len(case.labels)) ** 4 * (n_segments - 1)).astype(np.int32)
    return case._replace(segments=rng.permutation(n_segments)[groups], n_segments=n_segments)

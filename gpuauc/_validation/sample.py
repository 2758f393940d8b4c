"""Labels, scores and weights, matched with each other and with a backend."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import SKIPPED, RowCounts, Rows
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32, FLOAT64, Array, DType
from gpuauc._inputs.names import in_order_of
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._validation.classes import may_be_one_hot, one_column_advice, warn_if_one_hot
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.policy import (
    InputPolicy,
    InputSummary,
    bad_weights_error,
    label_key,
    require_rows,
    require_weight,
    soft_label_error,
)


class _Counted(Protocol):
    @property
    def row_counts(self) -> RowCounts: ...


Result = TypeVar("Result", bound=_Counted)

_SCANNED_LABELS = 2**20  # At a time, so that no memory limit is passed for the sake of a check.
_SCANNED_WEIGHTS = 2**16
_CLASSIFIED = InputPolicy(ignore_index=SKIPPED, allow_empty=True)


class Sample(NamedTuple):
    """One binary problem. Its columns have one shape, which is pooled, and are not yet loaded.

    A public function reads it, enters its scope, and computes a metric::

        sample = Sample.read(y_true, y_score, None, policy, backend)
        with sample.scope():
            return compute(metric, sample)
    """

    backend: Backend
    labels: Column
    scores: Column
    weights: Column | None
    policy: InputPolicy

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_score: Any,
        sample_weight: Any,
        policy: InputPolicy,
        backend: str | None,
        work: str = "table",
    ) -> Sample:
        return cls.of(*read_columns(y_true, y_score, sample_weight), policy, backend, work)

    @classmethod
    def of_rows(cls, backend: Backend, rows: Rows, name: str = "y_score") -> Sample:
        """Rows that are classified and checked already. All of them may be skipped."""
        return cls(backend, rows.labels, rows.scores._replace(name=name), rows.weights, _CLASSIFIED)

    @classmethod
    def of(
        cls,
        labels: Column,
        scores: Column,
        weights: Column | None,
        policy: InputPolicy,
        backend: str | Backend | None,
        work: str = "table",
        pooled: bool = True,
    ) -> Sample:
        """Match the columns, choose a backend for `work`, and deal with nulls.

        `pooled` is False where one-hot labels deserve no warning: the caller asked to pool them, or
        the rows of a matrix may be kept apart, as groups.
        """
        check_same_rows(labels, scores, "score")
        has_nulls = labels.missing is not None or scores.missing is not None
        if weights is not None:
            check_same_rows(labels, weights, "weight")
            has_nulls = has_nulls or weights.missing is not None
        n_rows = scores.size
        if not (n_rows or policy.allow_empty):
            require_rows(0, 0, labels.name, scores.name)
        chosen = choose(backend, n_rows, anchor_of(labels, scores, weights), work=work)
        sample = cls(chosen, labels, scores, weights, policy)
        # Only a stream's batch, which may be empty, must not wait for a GPU.
        if pooled and may_be_one_hot(labels) and not (policy.allow_empty and chosen.on_gpu):
            with sample.scope():
                warn_if_one_hot(chosen, labels, scores.name)
        return sample._without_nulls() if has_nulls else sample

    @property
    def size(self) -> int:
        return self.scores.size

    @property
    def key_dtype(self) -> DType:
        """The dtype of the scores as they are ranked."""
        return self.scores.dtype if self.policy.decimals is None else FLOAT64

    @property
    def anchor(self) -> Column:
        return anchor_of(self.labels, self.scores, self.weights)

    def scope(self) -> AbstractContextManager[object]:
        return self.backend.scope(anchor_of(self.labels, self.scores, self.weights))

    def part(self, start: int, stop: int) -> Sample:
        """A view of some rows of the first axis."""
        return self._replace(
            labels=self.labels.part(start, stop),
            scores=self.scores.part(start, stop),
            weights=self.weights and self.weights.part(start, stop),
        )

    def rows(self, keep_float32: bool = False) -> Rows:
        """Load the columns, with scores rounded and weights in float64, unless float32 is kept."""
        backend, labels, scores, weights, policy = self
        if weights is not None:
            is_kept = keep_float32 and weights.dtype == FLOAT32
            weights = backend.load(weights) if is_kept else backend.to_float64(weights)
        if policy.decimals is None:
            scores = backend.load(scores)
        else:
            scores = backend.to_float64(scores, policy.decimals)
        return Rows(
            backend.load(labels),
            scores,
            label_key(labels, policy.positive),
            label_key(labels, policy.ignore_index),
            weights,
        )

    def summary(self, row_counts: RowCounts) -> InputSummary:
        return InputSummary.of(row_counts, self.labels.dtype, self.labels.categories)

    def run(self, primitive: Callable[[Rows], Result], keep_float32: bool = False) -> Result:
        """The primitive's result on these rows, unless its row counts show bad input."""
        result = primitive(self.rows(keep_float32))
        if (revised := self.check(result.row_counts)) is None:
            return result
        del result
        return revised.run(primitive, keep_float32)

    def check(self, row_counts: RowCounts) -> Sample | None:
        """Raise for bad input. If 1 turns out not to be the positive, give the sample to redo."""
        if self._is_zero_one(row_counts):
            return None
        found, names = self.summary(row_counts), (self.labels.name, self.scores.name)
        if (policy := self.policy.revised(found)) is not None:
            return self._replace(policy=policy)
        self.policy.check(found, *names)
        if len(found.negatives) > 1 and (soft := self.soft_label()) is not None:
            raise soft_label_error(self.labels.name, soft)
        if not self.policy.allow_empty:
            require_rows(found.n_pos + found.n_neg, True, *names)
        return None

    def _is_zero_one(self, found: RowCounts) -> bool:
        """Whether the rows are sound and labelled 0 and 1, which every policy allows."""
        _, n_neg, nan_scores, nan_labels, bad_weights, low, high = found
        if not n_neg or nan_scores or nan_labels or bad_weights:
            return False
        return self.policy.pos_label in (None, 1) and low == high == label_key(self.labels, 0)

    def require_weight(self) -> None:
        """Refuse weights that are all zero before any work is done. This seldom reads many."""
        if self.weights is not None and self.size:
            chunks = _float_chunks(self.backend, self.weights, _SCANNED_WEIGHTS)
            require_weight(float(any(self.backend.xp.any(chunk != 0) for chunk in chunks)))

    def soft_label(self) -> float | None:
        """A label that is no whole number. Among many classes, row counts cannot show one."""
        if self.labels.dtype.kind != "f" or not self.size:
            return None
        for labels in _float_chunks(self.backend, self.labels, _SCANNED_LABELS):
            soft = labels[self.backend.xp.floor(labels) < labels]
            if soft.shape[0]:
                return float(soft[0])
        return None

    def _without_nulls(self) -> Sample:
        backend, labels, scores, weights, policy = self
        if weights is not None and weights.missing is not None:
            raise bad_weights_error(int(weights.missing.sum()))
        with self.scope():
            columns = [flat(backend, column) for column in (labels, scores)]
            labels, scores, *rest = complete_rows(
                backend, columns, policy.nan_policy, weights and backend.load(weights)
            )
        return Sample(backend, labels, scores, rest[0] if rest else None, policy)


def read_columns(
    y_true: Any, y_score: Any, sample_weight: Any, score_name: str = "y_score"
) -> tuple[Column, Column, Column | None]:
    """Data frames with the same column names are put in the order of the scores' columns."""
    labels, scores = read_labels(y_true, "y_true"), read_numbers(y_score, score_name)
    weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
    if labels.names or (weights and weights.names):
        labels = in_order_of(labels, scores)
        weights = weights and in_order_of(weights, scores if scores.names else labels)
    return labels, scores, weights


def anchor_of(labels: Column, scores: Column, weights: Column | None) -> Column:
    """The column whose device the work is done on: the scores', unless only others have one."""
    if scores.on_gpu:
        return scores
    return labels if labels.on_gpu else weights if weights and weights.on_gpu else scores


def is_vector(column: Column) -> bool:
    shape = column.values.shape
    return len(shape) == 1 or (len(shape) == 2 and shape[1] == 1)


def check_same_rows(labels: Column, other: Column, item: str) -> None:
    """Require equal shapes, ignoring axes of length 1."""
    if labels.values.shape == other.values.shape:
        return
    first, second = ([n for n in column.shape if n != 1] for column in (labels, other))
    if first == second and labels.shape[0] == other.shape[0]:
        return
    if len(first) <= 1 and len(second) <= 1 and labels.size != other.size:
        mismatch = f"{other.size:,} rows but {labels.name} has {labels.size:,}"
    else:
        mismatch = f"shape {other.shape} but {labels.name} has shape {labels.shape}"
    advice = f"pass one {item} per label"
    if item == "score" and other.shape == (labels.size, 2):
        advice += f": {one_column_advice(other.name)}"
    raise ValueError(f"{other.name} has {mismatch}; {advice}.")


def flat(backend: Backend, column: Column) -> Column:
    """The column loaded, but still with its nulls."""
    missing = None if column.missing is None else column.missing.reshape(-1)
    return backend.load(column)._replace(missing=missing)


def _float_chunks(backend: Backend, column: Column, n_items: int) -> Iterator[Array]:
    n_rows = column.shape[0]
    step = max(n_items * n_rows // max(column.size, 1), 1)
    for start in range(0, n_rows, step):
        yield backend.asarray(backend.to_float64(column.part(start, min(start + step, n_rows))))

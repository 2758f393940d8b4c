"""Labels, scores and weights, matched with each other and with a backend."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, TypeVar

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import RowCounts, Rows
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._sample.missing import complete_rows
from gpuauc._sample.rule import Findings, Rule, bad_weights_error, label_key, soft_label_error


class _Counted(Protocol):
    @property
    def row_counts(self) -> RowCounts: ...


Result = TypeVar("Result", bound=_Counted)

_SCANNED_LABELS = 2**20  # At a time, so that no memory limit is passed for the sake of a check.


class Sample(NamedTuple):
    """One binary problem. Its columns have equal shapes, and are not yet loaded.

    A public function reads it, enters its scope, and runs a primitive::

        sample = Sample.read(y_true, y_score, None, rule, backend)
        with sample.scope():
            table = sample.run(sample.backend.tie_table)
    """

    backend: Backend
    labels: Column
    scores: Column
    weights: Column | None
    rule: Rule

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_score: Any,
        sample_weight: Any,
        rule: Rule,
        backend: str | None,
        *,
        allow_empty: bool = False,
    ) -> Sample:
        labels, scores = read_labels(y_true, "y_true"), read_numbers(y_score, "y_score")
        weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
        return cls.of(labels, scores, weights, rule, backend, allow_empty=allow_empty)

    @classmethod
    def of(
        cls,
        labels: Column,
        scores: Column,
        weights: Column | None,
        rule: Rule,
        backend: str | None,
        *,
        allow_empty: bool = False,
    ) -> Sample:
        """Match the columns, choose a backend, and deal with nulls. Any shape is pooled."""
        check_same_rows(labels, scores, "score")
        on_gpu = labels.on_gpu or scores.on_gpu
        has_nulls = labels.missing is not None or scores.missing is not None
        if weights is not None:
            check_same_rows(labels, weights, "weight")
            on_gpu = on_gpu or weights.on_gpu
            has_nulls = has_nulls or weights.missing is not None
        n_rows = scores.size
        if not (n_rows or allow_empty):
            raise ValueError(f"{labels.name} and {scores.name} have no rows.")
        sample = cls(choose(backend, n_rows, on_gpu), labels, scores, weights, rule)
        return sample._without_nulls() if has_nulls else sample

    @property
    def size(self) -> int:
        return self.scores.size

    @property
    def anchor(self) -> Column:
        """The column whose device the work is done on: the scores', unless only others have one."""
        if self.scores.on_gpu:
            return self.scores
        others = (self.labels, self.weights)
        return next((column for column in others if column and column.on_gpu), self.scores)

    def scope(self) -> AbstractContextManager[object]:
        return self.backend.scope(self.anchor)

    def part(self, start: int, stop: int) -> Sample:
        """A view of some rows of the first axis."""
        return self._replace(
            labels=self.labels.part(start, stop),
            scores=self.scores.part(start, stop),
            weights=self.weights and self.weights.part(start, stop),
        )

    def rows(self) -> Rows:
        """Load the columns, with scores rounded and weights in float64."""
        backend, labels, scores, weights, rule = self
        if rule.decimals is None:
            scores = backend.load(scores)
        else:
            scores = backend.to_float64(scores, rule.decimals)
        return Rows(
            backend.load(labels),
            scores,
            label_key(labels, rule.positive),
            label_key(labels, rule.ignore_index),
            weights and backend.to_float64(weights),
        )

    def findings(self, row_counts: RowCounts) -> Findings:
        return Findings.of(row_counts, self.labels.dtype, self.labels.categories)

    def run(self, primitive: Callable[[Rows], Result]) -> Result:
        """The primitive's result on these rows, unless its row counts show bad input."""
        return self.checked(lambda sample: primitive(sample.rows()))

    def checked(self, work: Callable[[Sample], Result]) -> Result:
        """The same as `run`, for work that loads the rows itself.

        The work is done again if the labels turn out to have a positive other than 1.
        """
        result = work(self)
        found = self.findings(result.row_counts)
        if (rule := self.rule.revised(found)) is not None:
            del result
            return self._replace(rule=rule).checked(work)
        self.rule.check(found, self.labels.name, self.scores.name)
        if len(found.negatives) > 1 and (soft := self.soft_label()) is not None:
            raise soft_label_error(self.labels.name, soft)
        if not (found.n_pos or found.n_neg):
            raise ValueError(
                f"{self.labels.name} and {self.scores.name} have no rows without a missing value."
            )
        return result

    def soft_label(self) -> float | None:
        """A label that is no whole number. Among many classes, row counts cannot show one."""
        if self.labels.dtype.kind != "f" or not self.size:
            return None
        xp, n_rows = self.backend.xp, self.labels.shape[0]
        step = max(_SCANNED_LABELS * n_rows // self.size, 1)
        for start in range(0, n_rows, step):
            part = self.labels.part(start, min(start + step, n_rows))
            labels = self.backend.asarray(self.backend.to_float64(part))
            soft = labels[xp.floor(labels) < labels]
            if soft.shape[0]:
                return float(soft[0])
        return None

    def _without_nulls(self) -> Sample:
        backend, labels, scores, weights, rule = self
        if weights is not None and weights.missing is not None:
            raise bad_weights_error(int(weights.missing.sum()))
        with self.scope():
            columns = [flat(backend, column) for column in (labels, scores)]
            labels, scores, *rest = complete_rows(
                backend, columns, rule.nan_policy, weights and backend.load(weights)
            )
        return Sample(backend, labels, scores, rest[0] if rest else None, rule)


def check_same_rows(labels: Column, other: Column, item: str) -> None:
    """Require equal shapes, but for axes of length 1."""
    if labels.values.shape == other.values.shape:
        return
    first, second = ([n for n in column.shape if n != 1] for column in (labels, other))
    if first == second and labels.shape[0] == other.shape[0]:
        return
    if len(first) <= 1 and len(second) <= 1 and labels.size != other.size:
        mismatch = f"{other.size:,} rows but {labels.name} has {labels.size:,}"
    else:
        mismatch = f"shape {other.shape} but {labels.name} has shape {labels.shape}"
    raise ValueError(f"{other.name} has {mismatch}; pass one {item} per label.")


def flat(backend: Backend, column: Column) -> Column:
    """The column loaded, but still with its nulls."""
    missing = None if column.missing is None else column.missing.reshape(-1)
    return backend.load(column)._replace(missing=missing)

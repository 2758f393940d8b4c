"""Multilabel and multiclass input: a matrix of scores, with a column for each label or class."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import fits, memory_limit, require_memory, segmented_bytes
from gpuauc._compute.engine import compute
from gpuauc._compute.passes import survey
from gpuauc._compute.segments import compute_segments
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, INT32, Array
from gpuauc._inputs.read import read_labels
from gpuauc._inputs.transfer import Origin, to_numpy
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.one_vs_one import one_vs_one_mean, one_vs_one_rows
from gpuauc._metrics.segments import PerSegment, joined
from gpuauc._validation.classes import one_column_advice
from gpuauc._validation.missing import bad_weights, complete_rows
from gpuauc._validation.policy import InputPolicy, bad_weights_error, require_rows
from gpuauc._validation.sample import Sample, anchor_of, check_same_rows, is_vector

Average: TypeAlias = Literal["macro", "weighted", "micro", "samples"]


def is_multiclass(truth: Column, scores: Column) -> bool:
    """Whether a matrix of scores comes with a class for each row, and not with a 0/1 matrix."""
    if not is_vector(truth):
        return False
    _check_one_for_each_row(truth, scores)
    if scores.shape[1] == 2:
        raise ValueError(f"y_score has two columns; {one_column_advice('y_score')}.")
    return True


class Matrix(NamedTuple):
    """Checked input, for use within its scope. Build it with `Matrix.opened`."""

    sample: Sample
    """Its weights are one for each row, loaded and float64. Its labels are the caller's matrix, or
    for multiclass input the int32 column of each row's class."""
    classes: list[Any] | None
    """For multiclass input, the class of each column."""

    @classmethod
    @contextmanager
    def opened(
        cls,
        truth: Column,
        scores: Column,
        weights: Column | None,
        labels: Any,
        policy: InputPolicy,
        backend: str | None,
    ) -> Iterator[Matrix]:
        multiclass = is_multiclass(truth, scores)
        if not multiclass:
            check_same_rows(truth, scores, "score")
        if weights is not None:
            _check_one_for_each_row(weights, scores)
        require_rows(scores.size, 0, truth.name, scores.name)
        anchor = anchor_of(truth, scores, weights)
        chosen = choose(backend, scores.size, anchor, work="segments")
        with chosen.scope(anchor):
            weights = weights and _row_weights(chosen, weights)
            sample = Sample(chosen, truth, scores, weights, policy)
            sample.require_weight()
            # The kernels refuse a NaN score by themselves, but would omit a cell and not its row.
            has_nulls = truth.missing is not None or scores.missing is not None
            if has_nulls or policy.nan_policy == "omit":
                sample = _complete(sample)
            classes = None
            if multiclass:
                (truth,) = complete_rows(chosen, [sample.labels], "raise")
                columns, classes = _columns_of_classes(chosen, truth, labels, scores.shape[1])
                sample = sample._replace(labels=columns)
            yield cls(sample, classes)

    def one_vs_one(self, metric: Metric[float], by_prevalence: bool) -> float:
        # NaN scores are refused now, since the pairs of classes would repeat them.
        backend, classes, scores, _, policy = complete = _complete(self.sample)
        n_classes = scores.shape[1]
        # A paired row is a label, a score and a segment, which is made twice.
        n_bytes = 2 * scores.size * (segmented_bytes(complete) + 9 + scores.dtype.width // 8)
        way_out = "Use multi_class='ovr', though it is another average"
        require_memory(backend, n_bytes, "multi_class='ovo'", way_out)
        is_pos, paired, segments = one_vs_one_rows(backend, classes, scores)
        sample = Sample(backend, is_pos, paired, None, policy)
        found = compute_segments(metric, sample, n_classes**2, segments)
        return one_vs_one_mean(backend, found, n_classes, by_prevalence)

    def averaged(
        self, metric: Metric[float], average: Average | None, skip_undefined: bool, origin: Origin
    ) -> float | Array:
        if average == "micro":
            return compute(metric, self._block(slice(None), slice(None)))
        backend, _, scores, weights, _ = self.sample
        n_rows, n_columns = scores.shape
        if average == "samples":
            found = self._within_memory(metric, self._rows_as_columns, n_rows, "row")
            averager = Averager(backend, metric, skip_undefined, "row")
            return averager.mean(found, weights and backend.asarray(weights))
        kind = "column" if self.classes is None else "class"
        found = self._within_memory(metric, self._columns, n_columns, "column")
        averager = Averager(backend, metric, skip_undefined, kind, self.classes)
        if average is None:
            return origin.restore(averager.each(found))
        return averager.mean(found, found.n_pos if average == "weighted" else None)

    def _within_memory(
        self, metric: Metric[float], columns: Callable[[int, int], Sample], count: int, kind: str
    ) -> PerSegment:
        """The metric of `count` columns: all in one call if they fit, or else as many as do."""
        backend, _, scores, weights, policy = self.sample
        # Beside a cell's own work: its label, score and weight, copied out of the matrix.
        copied = 8 + scores.dtype.width // 8 + 8 * (weights is not None)
        n_bytes = scores.size // count * (segmented_bytes(self.sample) + copied)
        if fits(backend, n_bytes * count):
            return compute_segments(metric, columns(0, count), count)
        way_out = f"Pass each {kind} in a call of its own, which works within any limit"
        require_memory(backend, n_bytes, f"One {kind} of y_score", way_out)
        limit = memory_limit(backend)
        step = max(1, int(limit // n_bytes))
        ranges = ((start, min(start + step, count)) for start in range(0, count, step))
        try:
            return joined(
                backend, (compute_segments(metric, columns(a, b), b - a) for a, b in ranges)
            )
        except ValueError as error:
            of_one_batch = error
        if policy.nan_policy == "raise":
            self._check_cells(limit)
        raise of_one_batch

    def _check_cells(self, budget: int) -> None:
        """Raise for bad input as the whole matrix shows it, with the count of all its NaNs."""
        backend, truth, scores, _, policy = self.sample
        if self.classes is not None:  # These are checked already, so any valid labels will do.
            truth = Column(np.broadcast_to(False, scores.shape), BOOL, truth.name)
        survey(Sample(backend, truth, scores, None, policy), budget)

    def _columns(self, start: int, stop: int) -> Sample:
        return self._block(slice(None), slice(start, stop))

    def _rows_as_columns(self, start: int, stop: int) -> Sample:
        block = self._block(slice(start, stop), slice(None))
        truth, scores = (c._replace(values=c.values.T) for c in (block.labels, block.scores))
        return block._replace(labels=truth, scores=scores, weights=None)

    def _block(self, rows: slice, columns: slice) -> Sample:
        backend, truth, scores, weights, policy = self.sample
        xp = backend.xp
        if self.classes is None:
            truth = _sliced(backend, truth, rows, columns)
        else:
            numbers = xp.arange(len(self.classes), dtype=xp.int32, device=backend.device)
            is_own = truth.values[rows, None] == numbers[columns]
            truth = Column(is_own, BOOL, truth.name, backend.on_gpu)
        if weights is not None:
            spread = xp.broadcast_to(backend.asarray(weights)[rows, None], truth.shape)
            weights = Column(spread, FLOAT64, weights.name, backend.on_gpu)
        return Sample(backend, truth, _sliced(backend, scores, rows, columns), weights, policy)


def _check_one_for_each_row(column: Column, scores: Column) -> None:
    if not is_vector(column) or column.shape[0] != scores.shape[0]:
        raise ValueError(
            f"{column.name} has shape {column.shape} but y_score has shape {scores.shape}; "
            "pass one item for each row of y_score."
        )


def _row_weights(backend: Backend, weights: Column) -> Column:
    """Checked here, since the kernels would count a bad weight once for every column."""
    if weights.missing is not None:
        raise bad_weights_error(int(weights.missing.sum()))
    weights = backend.to_float64(weights)
    if count := int(backend.xp.count_nonzero(bad_weights(backend, weights))):
        raise bad_weights_error(count)
    return weights


def _complete(sample: Sample) -> Sample:
    backend, truth, scores, weights, policy = sample
    truth, scores, *rest = complete_rows(backend, [truth, scores], policy.nan_policy, weights)
    require_rows(scores.size, sample.size, truth.name, scores.name)
    return Sample(backend, truth, scores, rest[0] if rest else None, policy)


def _columns_of_classes(
    backend: Backend, truth: Column, labels: Any, n_columns: int
) -> tuple[Column, list[Any]]:
    """The column of each row's class, and the class of each column."""
    segments, ids = numbered = number_ids(backend, truth)
    if labels is None and numbered.n_segments != n_columns:
        remedy = "; pass labels= to name each column's class" * (numbered.n_segments < n_columns)
        raise ValueError(
            f"y_true has {numbered.n_segments:,} classes but y_score has {n_columns:,} columns"
            f"{remedy}."
        )
    # One more than the columns is enough to show a class that has none.
    ids = ids[: min(numbered.n_segments, n_columns + 1)]
    present = (backend.to_host(ids) if truth.categories is None else ids).tolist()
    if labels is None:
        return segments, present
    classes = _read_classes(labels, n_columns)
    column_of = {label: column for column, label in enumerate(classes)}
    if strangers := [label for label in present if label not in column_of]:
        raise ValueError(f"y_true has the class {strangers[0]!r}, which is not among labels.")
    xp = backend.xp
    columns = xp.asarray([column_of[x] for x in present], dtype=xp.int32, device=backend.device)
    return Column(xp.take(columns, segments.values), INT32, truth.name, backend.on_gpu), classes


def _read_classes(labels: Any, n_columns: int) -> list[Any]:
    column = read_labels(labels, "labels")
    values = column.dtype.decode(to_numpy(column.values)).reshape(-1)
    classes: list[Any] = (
        values if column.categories is None else column.categories[values]
    ).tolist()
    if len(classes) != n_columns:
        raise ValueError(
            f"labels has {len(classes):,} items but y_score has {n_columns:,} columns."
        )
    if column.missing is not None:
        raise ValueError("labels has a missing value; name the class of every column.")
    for first, second in itertools.pairwise(classes):
        if not first < second:
            raise ValueError(
                f"labels must rise, with no repeats, but {second!r} follows {first!r}; reorder "
                "labels and the columns of y_score together."
            )
    return classes


def _sliced(backend: Backend, matrix: Column, rows: slice, columns: slice) -> Column:
    """A view. A device array goes through `xp`, since it may have no slices of its own."""
    if matrix.on_gpu:
        matrix = matrix._replace(values=backend.asarray(matrix), on_gpu=backend.on_gpu)
    return matrix._replace(values=matrix.values[rows, columns])

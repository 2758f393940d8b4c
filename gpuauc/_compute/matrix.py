"""Multilabel and multiclass input: a matrix of scores, with a column for each label or class."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import (
    fits,
    memory_limit,
    require_memory,
    reserving,
    score_load_bytes,
    segmented_bytes,
)
from gpuauc._compute.classes import columns_of_classes
from gpuauc._compute.engine import compute
from gpuauc._compute.logits import ROW_BYTES, Logits, refuse_logits, softmax_on_host
from gpuauc._compute.passes import survey
from gpuauc._compute.segments import compute_segments
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, Array
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.metric import HOST, Metric
from gpuauc._metrics.one_vs_one import one_vs_one_mean, one_vs_one_rows
from gpuauc._metrics.segments import PerSegment, joined
from gpuauc._metrics.softmax import Normalization
from gpuauc._validation.classes import one_column_advice
from gpuauc._validation.missing import bad_weights, complete_rows, nulls_as_skipped_labels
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
    """Its weights are one for each row, loaded and float64, or the caller's matrix. Its labels are
    a matrix too, or for multiclass input the int32 column of each row's class."""
    classes: list[Any] | None
    """For multiclass input, the class of each column."""
    logits: Logits | None = None
    """Set if the columns are to be ranked by their softmax."""
    needs_probabilities: bool = False
    """Whether scores outside [0, 1] are still to be refused, which may take a pass of its own."""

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
        normalization: Normalization | None = "none",
        counts_columns: bool = False,
    ) -> Iterator[Matrix]:
        """With no `normalization`, multiclass scores must be probabilities.

        `counts_columns` says that the job is each column's AUC or average precision.
        """
        multiclass = is_multiclass(truth, scores)
        if not multiclass:
            check_same_rows(truth, scores, "score")
        by_cell = weights is not None and not multiclass and weights.shape == scores.shape
        if weights is not None and not by_cell:
            _check_one_for_each_row(weights, scores, "" if multiclass else ", or for each cell")
        require_rows(scores.size, 0, truth.name, scores.name)
        anchor = anchor_of(truth, scores, weights)
        is_counted = counts_columns and weights is None
        is_counted = is_counted and HOST.short_cuts.column_count.takes(scores.dtype, *scores.shape)
        work = "column_count" if is_counted else "segments"
        chosen = choose(backend, scores.size, anchor, work=work)
        with chosen.scope(anchor):
            if weights is not None and weights.missing is not None:
                raise bad_weights_error(int(weights.missing.sum()))
            if weights is not None and not by_cell:
                weights = _row_weights(chosen, weights)
            sample = Sample(chosen, truth, scores, weights, policy)
            sample.require_weight()
            # The kernels refuse or omit a cell with a NaN by themselves, but know nothing of nulls.
            has_nulls = truth.missing is not None or scores.missing is not None
            omits = policy.nan_policy == "omit"
            if omits and not multiclass:
                truth, scores, policy = nulls_as_skipped_labels(chosen, truth, scores, policy)
                sample = Sample(chosen, truth, scores, weights, policy)
            elif omits or has_nulls:  # The classes of a row compete, so they go together.
                sample = _complete(sample)
            if not multiclass:
                yield cls(sample, None)
                return
            (truth,) = complete_rows(chosen, [sample.labels], "raise")
            columns, classes = columns_of_classes(chosen, truth, labels, scores)
            sample = sample._replace(labels=columns)
            if normalization != "softmax":
                yield cls(sample, classes, needs_probabilities=normalization is None)
                return
            sample = sample._replace(policy=policy._replace(decimals=None))
            if whole := softmax_on_host(chosen, sample.scores, policy.decimals):
                yield cls(sample._replace(scores=whole), classes)
                return
            logits = Logits.of(chosen, sample.scores, policy.decimals)
            with reserving(columns.size * ROW_BYTES):
                yield cls(sample, classes, logits)

    def one_vs_one(self, metric: Metric[float], by_prevalence: bool) -> float:
        self._refuse_logits(self.sample.scores)
        # NaN scores are refused now, since the pairs of classes would repeat them.
        backend, classes, scores, _, policy = _complete(self.sample)
        n_classes = scores.shape[1]
        # A paired row is a label, a score and a segment, which is made twice.
        n_bytes = 2 * scores.size * (self._cell_bytes() + 1)
        way_out = "Use multi_class='ovr', though it is another average"
        require_memory(backend, n_bytes, "multi_class='ovo'", way_out)
        scores = self.logits.scores(scores) if self.logits else scores
        is_pos, paired, segments = one_vs_one_rows(backend, classes, scores)
        sample = Sample(backend, is_pos, paired, None, policy)
        found = compute_segments(metric, sample, n_classes**2, segments)
        return one_vs_one_mean(backend, found, n_classes, by_prevalence)

    def averaged(
        self, metric: Metric[float], average: Average | None, skip_undefined: bool, origin: Origin
    ) -> float | Array:
        backend, _, scores, weights, _ = self.sample
        n_rows, n_columns = scores.shape
        found = None if average in ("micro", "samples") else self._in_one_read(metric)
        if found is None:
            self._refuse_logits(scores)
        if average == "micro":
            n_bytes = 9 * scores.size if self.logits else 0  # Each cell's label and score.
            if n_bytes:
                way_out = "Pass probabilities, or use another average"
                require_memory(backend, n_bytes, "The softmax of all cells", way_out)
            pooled = self._block(slice(None), slice(None))
            with reserving(n_bytes):
                return compute(metric, pooled)
        if average == "samples":
            found = self._per_segment(metric, self._rows_as_columns, n_rows, "row")
            averager = Averager(backend, metric, skip_undefined, "row", drops_empty=True)
            return averager.mean(found, weights and _weight_of_each_row(backend, weights))
        kind = "column" if self.classes is None else "class"
        found = found or self._per_segment(metric, self._columns, n_columns, "column")
        averager = Averager(backend, metric, skip_undefined, kind, self.classes or scores.names)
        if average is None:
            return origin.restore(averager.each(found))
        return averager.mean(found, found.n_pos if average == "weighted" else None)

    def _refuse_logits(self, scores: Column) -> None:
        if self.needs_probabilities:
            refuse_logits(self.sample.backend, scores)

    def _in_one_read(self, metric: Metric[float]) -> PerSegment | None:
        """Each class against the rest by `ShortCuts.one_vs_rest`, if that takes this input."""
        sample, (backend, classes, scores, weights, policy) = self.sample, self.sample
        if self.classes is None or weights is not None or not metric.reads_column_counts:
            return None
        n_rows, n_columns = scores.shape
        offered, dtype = (
            backend.short_cuts.one_vs_rest,
            FLOAT64 if self.logits else sample.key_dtype,
        )
        if not offered.takes(dtype, n_rows, n_columns):
            return None
        n_bytes = (n_rows + n_columns) * (offered.bytes_a_row(dtype) or 0)
        n_bytes += scores.size * (8 if self.logits else score_load_bytes(sample))
        if not fits(backend, n_bytes):
            return None
        ranked = self.logits.scores(scores) if self.logits else scores
        decimals = policy.decimals
        ranked = backend.load(ranked) if decimals is None else backend.to_float64(ranked, decimals)
        found = offered.kernel(backend.load(classes), ranked, n_columns)
        if decimals is not None:
            self._refuse_logits(scores)
        elif found.lowest <= found.highest:
            ends = [ranked.dtype.value(key) for key in (found.lowest, found.highest)]
            self._refuse_logits(Column(np.array([ends], np.float64), FLOAT64, scores.name))
        sample._replace(labels=classes._replace(dtype=BOOL)).check(found.row_counts)
        return metric.of_column_counts(backend, found)

    def _cell_bytes(self) -> float:
        """A cell's own work, and its label, score and weight, copied out of the matrix."""
        sample = self.sample
        if self.logits:
            sample = sample._replace(scores=sample.scores._replace(dtype=FLOAT64))
        copied = 8 + sample.scores.dtype.width // 8 + 8 * (sample.weights is not None)
        return segmented_bytes(sample) + copied

    def _per_segment(
        self, metric: Metric[float], columns: Callable[[int, int], Sample], count: int, kind: str
    ) -> PerSegment:
        """`_within_memory`, where a column may have all its cells omitted, but not every column."""
        backend, truth, scores, _, policy = self.sample
        if policy.nan_policy == "raise":
            return self._within_memory(metric, columns, count, kind)

        def perhaps_empty(start: int, stop: int) -> Sample:
            return columns(start, stop)._replace(policy=policy._replace(allow_empty=True))

        found = self._within_memory(metric, perhaps_empty, count, kind)
        n_left = int(backend.xp.count_nonzero(found.n_pos + found.n_neg))
        require_rows(n_left, scores.size, truth.name, scores.name)
        return found

    def _within_memory(
        self, metric: Metric[float], columns: Callable[[int, int], Sample], count: int, kind: str
    ) -> PerSegment:
        """The metric of `count` columns: all in one call if they fit, or else as many as do."""
        backend, _, scores, _, policy = self.sample
        n_bytes = scores.size // count * self._cell_bytes()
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
        backend, truth, scores, weights, policy = self.sample
        by_cell = weights if weights and weights.shape == scores.shape else None
        if self.classes is not None:  # These are checked already, so any valid labels will do.
            truth = Column(np.broadcast_to(False, scores.shape), BOOL, truth.name)
        survey(Sample(backend, truth, scores, by_cell, policy), budget)

    def _columns(self, start: int, stop: int) -> Sample:
        return self._block(slice(None), slice(start, stop))

    def _rows_as_columns(self, start: int, stop: int) -> Sample:
        backend, truth, scores, weights, policy = self._block(slice(start, stop), slice(None))
        by_cell = self.sample.weights is not None and len(self.sample.weights.shape) == 2
        weights = _transposed(weights) if weights and by_cell else None
        return Sample(backend, _transposed(truth), _transposed(scores), weights, policy)

    def _block(self, rows: slice, columns: slice) -> Sample:
        backend, truth, scores, weights, policy = self.sample
        xp = backend.xp
        if self.classes is None:
            truth = _sliced(backend, truth, rows, columns)
        else:
            numbers = xp.arange(len(self.classes), dtype=xp.int32, device=backend.device)
            is_own = truth.values[rows, None] == numbers[columns]
            truth = Column(is_own, BOOL, truth.name, backend.on_gpu)
        if weights is not None and len(weights.shape) == 2:
            weights = _sliced(backend, weights, rows, columns)
        elif weights is not None:
            spread = xp.broadcast_to(backend.asarray(weights)[rows, None], truth.shape)
            weights = Column(spread, FLOAT64, weights.name, backend.on_gpu)
        scores = _sliced(backend, scores, rows, columns)
        scores = self.logits.scores(scores) if self.logits else scores
        return Sample(backend, truth, scores, weights, policy)


def _check_one_for_each_row(column: Column, scores: Column, or_else: str = "") -> None:
    if not is_vector(column) or column.shape[0] != scores.shape[0]:
        raise ValueError(
            f"{column.name} has shape {column.shape} but y_score has shape {scores.shape}; "
            f"pass one item for each row of y_score{or_else}."
        )


def _weight_of_each_row(backend: Backend, weights: Column) -> Array:
    """Of weights by cell, the greatest: so 0 omits a cell, and equal weights are the row's."""
    values = backend.asarray(backend.to_float64(weights))
    return backend.xp.max(backend.xp.reshape(values, (weights.shape[0], -1)), axis=1)


def _row_weights(backend: Backend, weights: Column) -> Column:
    """Checked here, since the kernels would count a bad weight once for every column."""
    weights = backend.to_float64(weights)
    if count := int(backend.xp.count_nonzero(bad_weights(backend, weights))):
        raise bad_weights_error(count)
    return weights


def _complete(sample: Sample) -> Sample:
    backend, truth, scores, weights, policy = sample
    truth, scores, *rest = complete_rows(backend, [truth, scores], policy.nan_policy, weights)
    require_rows(scores.size, sample.size, truth.name, scores.name)
    return Sample(backend, truth, scores, rest[0] if rest else None, policy)


def _transposed(matrix: Column) -> Column:
    return matrix._replace(values=matrix.values.T)


def _sliced(backend: Backend, matrix: Column, rows: slice, columns: slice) -> Column:
    """A view. A device array goes through `xp`, since it may have no slices of its own."""
    if matrix.on_gpu:
        matrix = matrix._replace(values=backend.asarray(matrix), on_gpu=backend.on_gpu)
    return matrix._replace(values=matrix.values[rows, columns])

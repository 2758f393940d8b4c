"""Several models' scores for the same rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import require_room_for_design
from gpuauc._compute.segments import require_room_for_groups
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, HostArray
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._inputs.transfer import to_numpy
from gpuauc._metrics.ids import Numbered
from gpuauc._stats.design import Structure
from gpuauc._stats.structure import LabelAverage, align_cells, average_of, match_cells
from gpuauc._validation.aligned import for_each_score, shared_scope
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType

MAX_SLICES = 100_000
"""Of one column. Each takes some 400 bytes of JSON for each model."""

_DENSE_IDS = 2**20


class ModelScores(NamedTuple):
    """Columns of one length. A row that any of them lacked is gone from all."""

    backend: Backend
    labels: Column
    models: dict[str, Column]
    weights: Column | None
    structure: Structure
    slicings: dict[str, Numbered]
    """The ids of each are the slices' names, and None for the rows that have no value."""
    policy: InputPolicy
    n_omitted: int
    weight_type: WeightType | None = None
    doubts: Sequence[str] = ()
    """Warnings from whoever read the columns."""
    average: LabelAverage | None = None
    """If a row had several labels. Each cell is then a row of the columns here."""

    @classmethod
    def read(
        cls,
        y_true: Any,
        y_scores: Mapping[str, Any],
        sample_weight: Any,
        groups: Any,
        policy: InputPolicy,
        backend: str | None,
        by: Mapping[str, Column] = MappingProxyType({}),
        weight_type: WeightType | None = None,
        average: LabelAverage = "macro",
    ) -> ModelScores:
        labels = read_labels(y_true, "y_true")
        scores = [read_numbers(data, f"y_scores[{name!r}]") for name, data in y_scores.items()]
        weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
        ids = None if groups is None else read_ids(groups, "groups", labels)
        times = 1 + 2 * len(by)  # Each slicing places the rows up to twice more.
        samples = match_cells(labels, scores, weights, policy, backend, times)
        of_cells = average_of(labels, average)
        first, chosen = samples[0], samples[0].backend
        with shared_scope(samples):
            if by:
                require_room_for_design(samples, bool(ids or of_cells), len(by))
            if ids is not None:
                require_room_for_groups(first, 1)
            sliced = [_number_slices(column) for column in by.values()]
            # As further columns of scores, the slices' numbers lose the rows that the others do.
            numbers = [for_each_score(chosen, each.segments, first.scores) for each in sliced]
            samples += [first._replace(scores=column) for column in numbers]
            samples, structure = align_cells(samples, ids, weight_type, of_cells)
            slicings = {
                name: Numbered(chosen.load(sample.scores), each.ids)
                for name, each, sample in zip(by, sliced, samples[len(scores) :], strict=True)
            }
        models = {name: sample.scores for name, sample in zip(y_scores, samples, strict=False)}
        kept = samples[0]
        n_omitted = labels.size - kept.size
        columns = kept.labels, models, kept.weights, structure, slicings
        return cls(chosen, *columns, policy, n_omitted, weight_type, average=of_cells)

    def of_classes(self, n_classes: int) -> ModelScores:
        """The same cells, as those of a matrix with a column for each of so many classes."""
        return self._replace(structure=self.structure._replace(n_classes=n_classes))

    @property
    def groups(self) -> Numbered | None:
        """The caller's own."""
        return self.structure.clusters if self.structure.unit == "cluster" else None

    @property
    def is_plain(self) -> bool:
        """Whether the rows are independent and of equal weight."""
        return self.weights is None and self.structure.clusters is None

    @property
    def has_variance(self) -> bool:
        return self.weights is None or self.weight_type is not None

    @property
    def baseline(self) -> str | None:
        """The model that the others are tested against, if any are."""
        is_tested = len(self.models) > 1 and self.has_variance
        return next(iter(self.models)) if is_tested else None

    def sample(self, name: str) -> Sample:
        return Sample(self.backend, self.labels, self.models[name], self.weights, self.policy)

    def scope(self) -> AbstractContextManager[object]:
        return shared_scope([self.sample(name) for name in self.models])

    def by_column(self) -> Callable[[int], ModelScores]:
        """Gives the cells of any one column of a matrix as rows of their own."""
        backend, xp, columns = self.backend, self.backend.xp, self.structure.columns
        assert columns is not None
        n_rows = (self.labels.size + self.n_omitted) // columns.n_segments
        if self.n_omitted:
            with self.scope():
                places = backend.asarray(columns.segments)
                order, sizes = xp.argsort(places, stable=True), backend.to_host(places)
            edges = [0, *np.bincount(sizes, minlength=columns.n_segments).cumsum().tolist()]

        def own(column: Column, index: int) -> Column:
            values = backend.asarray(backend.load(column))
            if self.n_omitted:
                values = xp.take(values, order[edges[index] : edges[index + 1]])
            else:
                values = xp.reshape(values, (n_rows, -1))[:, index]
            return backend.load(column._replace(values=values, on_gpu=backend.on_gpu, names=None))

        def of_column(index: int) -> ModelScores:
            def numbered(each: Numbered) -> Numbered:
                return Numbered(own(each.segments, index), each.ids)

            with self.scope():
                labels = own(self.labels, index)
                return self._replace(
                    labels=labels,
                    models={name: own(scores, index) for name, scores in self.models.items()},
                    weights=self.weights and own(self.weights, index),
                    structure=Structure(self.groups and numbered(self.groups)),
                    slicings={name: numbered(each) for name, each in self.slicings.items()},
                    n_omitted=n_rows - labels.size,
                    average=None,
                )

        return of_column


def _number_slices(column: Column) -> Numbered:
    """On the host, in the column's own shape. The rows with no value are the last slice."""
    values = column.dtype.decode(to_numpy(column.values))
    absent = np.isnan(values) if column.dtype.kind == "f" else np.zeros(values.shape, bool)
    if column.missing is not None:
        absent |= column.missing
    if column.categories is None:
        distinct, values = _factorize(values, absent)
    else:
        distinct = column.categories
    if distinct.size > MAX_SLICES:
        raise ValueError(
            f"{column.name} has {distinct.size:,} distinct values, and at most {MAX_SLICES:,} can "
            "be slices; put them into bands first."
        )
    numbers = values.astype(np.int32)
    numbers[absent] = distinct.size
    names = list(map(as_name, distinct))
    return Numbered(Column(numbers, INT32, column.name), np.array([*names, None], object))


def as_name(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(as_name, value))
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, "auto"))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _factorize(values: HostArray, absent: HostArray) -> tuple[HostArray, HostArray]:
    """The distinct values that are present, rising, and each row's place among them."""
    present = values[~absent] if absent.any() else values.reshape(-1)
    is_whole = values.dtype.kind in "iu" and present.size
    if not (is_whole and present.min() >= 0 and int(present.max()) < _DENSE_IDS):
        distinct = np.unique(present)
        return distinct, np.searchsorted(distinct, values)
    # For small integers, a table is ten times as fast as hashing and bisection.
    is_used = np.bincount(present.astype(np.intp, copy=False)) > 0
    places = is_used.cumsum(dtype=np.int32) - 1
    return np.flatnonzero(is_used), places.take(values.astype(np.intp, copy=False), mode="clip")

"""A metric of one model with its interval, or of two on the same rows with their test."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from gpuauc._compute.budget import (
    require_room_for_clusters,
    require_room_for_design,
    require_room_to_place,
)
from gpuauc._compute.engine import compute
from gpuauc._compute.measures import Measure
from gpuauc._compute.one_hot import as_label_matrix
from gpuauc._compute.segments import require_room_for_groups
from gpuauc._inputs.column import Column
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.area import undefined
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.softmax import Normalization
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.delong import DeLong, paired_estimates
from gpuauc._stats.design import Design, Influences
from gpuauc._stats.inference import (
    Alternative,
    Comparison,
    Estimate,
    TestMethod,
    compare,
    few_clusters,
    no_interval,
)
from gpuauc._stats.interval import IntervalMethod, variance_interval
from gpuauc._stats.plain_precision import precision_estimates
from gpuauc._stats.structure import LabelAverage, align_cells, average_of, match_cells
from gpuauc._validation.aligned import shared_scope
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import Sample
from gpuauc._validation.weights import WeightType, check_weight_type


class Study(NamedTuple):
    """One model's scores or two, with all that their variance depends on. Nothing is loaded."""

    measure: Measure
    labels: Column
    scores: list[Column]
    weights: Column | None
    weight_type: WeightType | None
    clusters: Column | None
    groups: Column | None
    average: LabelAverage | None
    """None for one label a row."""
    policy: InputPolicy
    backend: str | None
    n_classes: int
    """See `Structure.n_classes`."""

    @classmethod
    def read(
        cls,
        measure: Measure,
        y_true: Any,
        y_scores: dict[str, Any],
        policy: InputPolicy,
        backend: str | None,
        *,
        average: LabelAverage,
        clusters: Any,
        sample_weight: Any,
        weight_type: WeightType | None,
        labels: Any,
        normalization: Normalization | None,
        groups: Any = None,
    ) -> Study:
        """`y_scores` are keyed by their arguments' names."""
        check_weight_type(weight_type, sample_weight is not None)
        truth = read_labels(y_true, "y_true")
        scores = [read_numbers(data, name) for name, data in y_scores.items()]
        weights = None if sample_weight is None else read_numbers(sample_weight, "sample_weight")
        truth, scores, policy, classes = as_label_matrix(
            truth, scores, labels, normalization, policy, backend, measure.kind.of_probabilities
        )
        of_cells, n_classes = average_of(truth, average), len(classes or ())
        if n_classes and measure.kind.of_probabilities:
            of_cells = "micro"  # Each average is the same loss, and this needs no row of a class.
        ids = None if clusters is None else read_ids(clusters, "clusters", truth)
        own = None if groups is None else read_ids(groups, "groups", truth)
        columns = truth, scores, weights, weight_type, ids, own
        return cls(measure, *columns, of_cells, policy, backend, n_classes)

    @property
    def is_plain(self) -> bool:
        """Whether the rows are independent and of equal weight."""
        return not (self.clusters or self.groups or self.weights or self.average)

    def interval(self, level: float, method: IntervalMethod = "auto") -> Interval:
        if self.is_plain and self.measure.name == "auc":
            found = plain_auc(self.labels, self.scores[0], self.policy, self.backend)
            return variance_interval(method, found.auc, found.spread, level)
        samples = self._samples()
        if (short := self._by_short_cut(samples)) is not None:
            (estimate,), spread = short
            return variance_interval(method, estimate, spread, level)
        with self._influences(samples) as (design, (model,)):
            if not self._can_vary(design, model):
                return no_interval(float(design.means(model)[0]))
            return self.measure.intervals(design, model, level, method)[0]

    def comparison(
        self, level: float, alternative: Alternative, method: TestMethod = "auto"
    ) -> Comparison:
        samples = self._samples()
        if (short := self._by_short_cut(samples)) is not None:
            (first, second), spread = short
            return compare(method, first, second, spread, level, alternative)
        with self._influences(samples) as (design, (a, b)):
            if not self._can_vary(design, a, b):
                first, second = (float(design.means(model)[0]) for model in (a, b))
                return Comparison(first - second, *[math.nan] * 5)
            return self.measure.comparisons(design, a, b, level, alternative, method)[0]

    def _samples(self) -> list[Sample]:
        return match_cells(self.labels, self.scores, self.weights, self.policy, self.backend)

    def _by_short_cut(self, samples: list[Sample]) -> tuple[list[float], Spread] | None:
        """The estimates, and the spread of the one or of the difference, if no design is needed."""
        backend, name = samples[0].backend, self.measure.name
        offered = backend.short_cuts.precision_influences
        is_offered = name == "average_precision" and all(
            offered.takes(s.key_dtype) for s in samples
        )
        if not (self.is_plain and (name == "auc" or is_offered)):
            return None
        with shared_scope(samples):
            require_room_to_place(samples)
            samples, _ = align_cells(samples, None, None, None)
            if is_offered:
                return precision_estimates(backend, *(each.run(offered.kernel) for each in samples))
            return paired_estimates(backend, *(each.run(backend.placements) for each in samples))

    @contextmanager
    def _influences(self, samples: list[Sample]) -> Iterator[tuple[Design, list[Influences]]]:
        """Of the rows that have a value in every column, and within their scope."""
        ids, groups = (self.clusters, self.groups) if self.clusters else (self.groups, None)
        with shared_scope(samples):
            by_column = self.average in ("macro", "weighted")
            require_room_for_design(samples, bool(ids or self.average), by_column=by_column)
            if self.groups:
                require_room_for_groups(samples[0], 1)
            samples, structure = align_cells(samples, ids, self.weight_type, self.average, groups)
            if structure.clusters is not None:
                n_totals = structure.clusters.n_segments * structure.n_columns
                require_room_for_clusters(samples, n_totals)
            structure = structure._replace(n_classes=self.n_classes)
            design = Design(samples[0], self.weight_type, structure)
            yield design, [self.measure.influences(design, sample) for sample in samples]

    def _can_vary(self, design: Design, *models: Influences) -> bool:
        """Whether the estimates are finite and have a variance. It warns of whatever is amiss."""
        kind, first = self.measure.kind, models[0]
        if not (kind.of_probabilities or has_both_classes(design, kind.title)):
            return False
        for model, column in zip(models, self.scores, strict=True):
            if np.isinf(model.estimates).any():
                warn(infinite_loss(column.name), UndefinedMetricWarning)
                return False
        if first.groups is not None and first.groups.min() <= 1:
            warn(
                "The variance is undefined: fewer than 2 groups have both classes.",
                UndefinedMetricWarning,
            )
            return False
        design.warn_if_too_few()
        if design.fewest_units().min() < 2:
            return False
        clusters = design.structure.clusters
        if clusters is not None and (self.clusters or self.groups):
            unit = "clusters" if self.clusters else "groups"
            if few := few_clusters(clusters.n_segments, design.freedom[0], unit):
                warn(f"{few} {_NOT_SUBGROUPS}" if self.clusters else few)
        return True


_NOT_SUBGROUPS = (
    "Clusters mark rows that are not independent, such as one patient's. For subgroups, such as "
    "the sexes, pass no clusters, and call evaluate with by=."
)


def plain_auc(labels: Column, scores: Column, policy: InputPolicy, backend: str | None) -> Estimate:
    """Of independent rows of equal weight, within any memory limit."""
    sample = Sample.of(labels, scores, None, policy, backend, DeLong().primitive(False))
    with sample.scope():
        return compute(DeLong(), sample)


def infinite_loss(name: str) -> str:
    return (
        f"The log loss is infinite: {name} gives a probability of exactly 0 to an outcome that "
        "happened. If rounding made it so, pass more digits, or clip the probabilities yourself."
    )


def has_both_classes(design: Design, title: str) -> bool:
    """In every column. Warns if not."""
    lacking = np.flatnonzero(~design.totals.all(axis=1) & ~design.is_left_out())
    if lacking.size and design.n_columns == 1:
        neg, pos = design.totals[0].tolist()
        undefined(pos, neg, title[0].upper() + title[1:])
    elif lacking.size:
        warn(lacks_a_class(lacking.tolist(), title), UndefinedMetricWarning)
    return not lacking.size


def lacks_a_class(columns: Sequence[int], title: str = "AUC") -> str:
    more = f" (and {len(columns) - 1:,} more)" if len(columns) > 1 else ""
    return (
        f"The average of {title} is undefined: column {columns[0]}{more} has only one class. "
        "Leave out such columns; or for one mask or map, pass average='micro' to pool its items."
    )

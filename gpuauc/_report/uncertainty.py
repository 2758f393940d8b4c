"""The intervals and paired tests that need every row's placement."""

from __future__ import annotations

import math

from gpuauc._backends.records import Placements
from gpuauc._compute.budget import require_room_for_design, require_room_to_place
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.rates import Rate
from gpuauc._report import data_warnings
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._stats.delong import paired_estimates
from gpuauc._stats.design import Design, Influences
from gpuauc._stats.inference import Comparison, compare
from gpuauc._stats.slices import Outcomes


class Estimator:
    """Each slice's fields from one design. It takes the models in order, within their scope."""

    def __init__(self, data: ModelScores, design: Design, settings: Settings) -> None:
        self._data, self._design, self._settings = data, design, settings
        self._baselines: dict[str, Influences] = {}

    def estimates(self, name: str, metric: str) -> list[Fields]:
        """The `estimate`, and its `interval` and `comparison`, which are None without it."""
        data, design, settings = self._data, self._design, self._settings
        measure, level = settings.measure(metric), settings.confidence_level
        model = measure.influences(design, data.sample(name))
        found: list[Fields] = [
            {"estimate": estimate, "interval": None, "comparison": None}
            for estimate in design.means(model).tolist()
        ]
        if not data.has_variance:
            return found
        present = [(i, each) for i, each in enumerate(found) if not math.isnan(each["estimate"])]
        intervals = measure.intervals(design, model, level, settings.method)
        for index, each in present:
            each["interval"] = interval_fields(intervals[index])
        if name == data.baseline:
            self._baselines[metric] = model
        elif data.baseline is not None:
            other = self._baselines[metric]
            tests = measure.comparisons(design, model, other, level, method=settings.method)
            for index, each in present:
                each["comparison"] = _test_fields(data.baseline, tests[index])
        return found


class Pooled:
    """Of all the rows together. It takes the models in order, and keeps the first's placements."""

    def __init__(self, data: ModelScores, settings: Settings) -> None:
        """Refuse what cannot fit, before any long work is done."""
        self._data, self._settings = data, settings
        self._placed: Placements | None = None
        self._design: Design | None = None
        self.warnings: list[str] = []
        self._others = [metric for metric in settings.metrics if metric != "auc"]
        self._by_design = data.has_variance and not data.is_plain
        is_clustered = data.structure.clusters is not None
        with data.scope():
            for name in data.models:
                samples = [data.sample(n) for n in dict.fromkeys((name, data.baseline or name))]
                if self._by_design or self._others:
                    is_segmented = bool(self._others or data.structure.columns)
                    require_room_for_design(samples, is_clustered, by_column=is_segmented)
                elif data.baseline is not None:
                    require_room_to_place(samples)

    def fields(self, name: str, known: Fields) -> Fields:
        """What is to be added to a model's `known` figures."""
        data, fields = self._data, {}
        with data.scope():
            if self._by_design or self._others:
                self._prepare(name)
            if self._by_design:
                (fields,) = self._estimator.estimates(name, "auc")
                del fields["estimate"]
            elif data.baseline is not None:
                fields = self._paired(name, data.baseline)
            metrics = {
                metric: self._estimator.estimates(name, metric)[0] for metric in self._others
            }
        return fields | {"metrics": with_auc(metrics, known | fields, self._settings)}

    def outcomes(self, name: str, threshold: float, totals: list[float]) -> Outcomes:
        """Call it after `fields`. The `totals` are all there is to know of independent rows."""
        if self._design is None:
            return Outcomes([totals])
        with self._data.scope():
            return Outcomes.of(self._design, self._data.sample(name).rows(), threshold)

    def _paired(self, name: str, baseline: str) -> Fields:
        data, (level, method) = self._data, (self._settings.confidence_level, self._settings.method)
        placed = data.sample(name).run(data.backend.placements)
        if self._placed is None:
            self._placed = placed
            return {}
        (auc, other), spread = paired_estimates(data.backend, placed, self._placed)
        test = compare(method, auc, other, spread, level, "two-sided")
        return {"comparison": _test_fields(baseline, test)}

    def _prepare(self, name: str) -> None:
        if self._design is not None:
            return
        data = self._data
        self._design = design = Design(data.sample(name), data.weight_type, data.structure)
        self._estimator = Estimator(data, design, self._settings)
        if not self._by_design:
            return
        design.warn_if_too_few()
        if data.groups is not None and design.units.min() >= 2:
            self.warnings = data_warnings.about_groups(int(design.n_clusters[0]), design.freedom[0])


def with_auc(others: dict[str, Fields], model: Fields, settings: Settings) -> Fields | None:
    """A model's `metrics`, in the order that they were asked for."""
    if not settings.metrics:
        return None
    auc = {"estimate": model["auc"], **{key: model[key] for key in ("interval", "comparison")}}
    return {metric: others.get(metric, auc) for metric in settings.metrics}


def rate_intervals(outcomes: Outcomes, rates: list[Rate], settings: Settings) -> list[Fields]:
    each = [outcomes.intervals(rate, settings.confidence_level, settings.method) for rate in rates]
    return [
        {rate: {"low": one.low, "high": one.high} for rate, one in zip(rates, own, strict=True)}
        for own in zip(*each, strict=True)
    ]


# Fields are taken by name, so that one added to a record does not change the stored format.


def interval_fields(found: Interval) -> Fields:
    return {"low": found.low, "high": found.high, "standard_error": found.standard_error}


def _test_fields(against: str, test: Comparison) -> Fields:
    return {
        "against": against,
        "difference": test.difference,
        "low": test.low,
        "high": test.high,
        "statistic": test.statistic,
        "pvalue": test.pvalue,
    }

"""The intervals and paired tests that need every row's placement."""

from __future__ import annotations

import math

from gpuauc._backends.records import Placements
from gpuauc._compute.budget import require_room_for_design, require_room_to_place
from gpuauc._report import data_warnings
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._stats.delong import placed_estimates
from gpuauc._stats.design import Design, Placed
from gpuauc._stats.inference import compare, normal_interval


def interval_fields(auc: float, variance: float, level: float, freedom: float | None) -> Fields:
    return _pick(normal_interval(auc, variance, level, freedom), "low", "high", "standard_error")


def _test_fields(
    against: str, aucs: tuple[float, float], variance: float, level: float, freedom: float | None
) -> Fields:
    test = compare(*aucs, variance, level, "two-sided", freedom)
    return {"against": against, **_pick(test, "difference", "low", "high", "statistic", "pvalue")}


def in_each_slice(
    data: ModelScores, design: Design, model: Placed, baseline: Placed | None, level: float
) -> list[Fields]:
    """The `interval` and the `comparison`, which are None where there is no AUC."""
    found: list[Fields] = [{"interval": None, "comparison": None} for _ in model.aucs]
    if not data.has_variance:
        return found
    aucs, freedom = model.aucs.tolist(), design.freedom
    present = [i for i, auc in enumerate(aucs) if not math.isnan(auc)]
    variances = design.variances(model).tolist()
    for i in present:
        found[i]["interval"] = interval_fields(aucs[i], variances[i], level, freedom[i])
    if baseline is not None and (first := data.baseline) is not None:
        others, variances = (each.tolist() for each in design.contrast(model, baseline))
        for i in present:
            pair = aucs[i], others[i]
            found[i]["comparison"] = _test_fields(first, pair, variances[i], level, freedom[i])
    return found


class Pooled:
    """Of all the rows together. It takes the models in order, and keeps the first's placements."""

    def __init__(self, data: ModelScores, level: float) -> None:
        """Refuse what cannot fit, before any long work is done."""
        self._data, self._level = data, level
        self._counted: list[Placements] = []
        self._weighed: Placed | None = None
        self._design: Design | None = None
        self.warnings: list[str] = []
        is_plain = data.weights is None and data.groups is None and data.baseline is None
        self._is_needed = data.has_variance and not is_plain
        if not self._is_needed:
            return
        with data.scope():
            for name in data.models:
                samples = [data.sample(n) for n in dict.fromkeys((name, data.baseline or name))]
                require = require_room_to_place if data.weights is None else require_room_for_design
                require(samples, data.groups is not None)

    def fields(self, name: str) -> Fields:
        if not self._is_needed:
            return {}
        with self._data.scope():
            return self._by_count(name) if self._data.weights is None else self._by_weight(name)

    def _by_count(self, name: str) -> Fields:
        data, level, fields = self._data, self._level, {}
        backend, first, groups = data.backend, data.baseline, data.groups
        placed = data.sample(name).run(backend.placements)
        if groups is not None:
            (auc,), variance, freedom = placed_estimates(backend, [placed], groups)
            self._note_groups(groups.n_segments, freedom)
            fields["interval"] = interval_fields(auc, variance, level, freedom)
        if name == first:
            self._counted.append(placed)
        elif first is not None:
            (a, b), variance, freedom = placed_estimates(backend, [placed, *self._counted], groups)
            fields["comparison"] = _test_fields(first, (a, b), variance, level, freedom)
        return fields

    def _by_weight(self, name: str) -> Fields:
        data, sample = self._data, self._data.sample(name)
        if self._design is None or data.class_columns:
            self._design = Design(sample, data.weight_type, data.groups)
            self._design.warn_if_thin()
        design = self._design
        if data.groups is not None and design.units.min() >= 2:
            self._note_groups(int(design.n_clusters[0]), design.freedom[0])
        placed = design.place(sample)
        (fields,) = in_each_slice(data, design, placed, self._weighed, self._level)
        if name == data.baseline:
            self._weighed = placed
        return fields

    def _note_groups(self, n_groups: int, freedom: float | None) -> None:
        self.warnings = self.warnings or data_warnings.about_groups(n_groups, freedom)


def _pick(record: object, *names: str) -> Fields:
    """Fields by name, so that one added to the record does not change the stored format."""
    return {name: getattr(record, name) for name in names}

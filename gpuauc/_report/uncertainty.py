"""The intervals and paired tests that need every row's placement."""

from __future__ import annotations

import math
from typing import NamedTuple

from gpuauc._backends.records import Placements
from gpuauc._compute.budget import require_room_for_design, require_room_to_place
from gpuauc._report import data_warnings
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._stats.adjusted import Spread
from gpuauc._stats.delong import paired_estimates
from gpuauc._stats.design import Design, Influences
from gpuauc._stats.inference import TestMethod, compare
from gpuauc._stats.influences import auc_influences
from gpuauc._stats.interval import variance_interval


class Confidence(NamedTuple):
    """How a report's intervals and tests are made."""

    level: float
    method: TestMethod

    def interval(self, auc: float, spread: Spread) -> Fields:
        found = variance_interval(self.method, auc, spread, self.level)
        return _pick(found, "low", "high", "standard_error")

    def test(self, against: str, auc: float, other: float, spread: Spread) -> Fields:
        test = compare(self.method, auc, other, spread, self.level, "two-sided")
        fields = _pick(test, "difference", "low", "high", "statistic", "pvalue")
        return {"against": against, **fields}


def in_each_slice(
    data: ModelScores,
    design: Design,
    model: Influences,
    baseline: Influences | None,
    confidence: Confidence,
) -> list[Fields]:
    """The `interval` and the `comparison`, which are None where there is no AUC."""
    aucs = design.means(model).tolist()
    found: list[Fields] = [{"interval": None, "comparison": None} for _ in aucs]
    if not data.has_variance:
        return found
    present = [i for i, auc in enumerate(aucs) if not math.isnan(auc)]
    spreads = design.spreads(model)
    for i in present:
        found[i]["interval"] = confidence.interval(aucs[i], spreads[i])
    if baseline is not None and (first := data.baseline) is not None:
        others, spreads = design.contrast(model, baseline)
        for i in present:
            found[i]["comparison"] = confidence.test(first, aucs[i], float(others[i]), spreads[i])
    return found


class Pooled:
    """Of all the rows together. It takes the models in order, and keeps the first's placements."""

    def __init__(self, data: ModelScores, confidence: Confidence) -> None:
        """Refuse what cannot fit, before any long work is done."""
        self._data, self._confidence = data, confidence
        self._placed: Placements | None = None
        self._influences: Influences | None = None
        self._design: Design | None = None
        self.warnings: list[str] = []
        self._is_needed = data.has_variance and not (data.is_plain and data.baseline is None)
        if not self._is_needed:
            return
        with data.scope():
            for name in data.models:
                samples = [data.sample(n) for n in dict.fromkeys((name, data.baseline or name))]
                if data.is_plain:
                    require_room_to_place(samples)
                else:
                    require_room_for_design(samples, data.structure.clusters is not None)

    def fields(self, name: str) -> Fields:
        if not self._is_needed:
            return {}
        with self._data.scope():
            return self._paired(name) if self._data.is_plain else self._by_design(name)

    def _paired(self, name: str) -> Fields:
        data = self._data
        placed = data.sample(name).run(data.backend.placements)
        if self._placed is None or data.baseline is None:
            self._placed = placed
            return {}
        (auc, other), spread = paired_estimates(data.backend, placed, self._placed)
        return {"comparison": self._confidence.test(data.baseline, auc, other, spread)}

    def _by_design(self, name: str) -> Fields:
        data, sample = self._data, self._data.sample(name)
        if self._design is None or data.class_columns:
            self._design = Design(sample, data.weight_type, data.structure)
            self._design.warn_if_too_few()
        design = self._design
        if data.groups is not None and design.units.min() >= 2 and not self.warnings:
            self.warnings = data_warnings.about_groups(int(design.n_clusters[0]), design.freedom[0])
        influences = auc_influences(design, sample)
        (fields,) = in_each_slice(data, design, influences, self._influences, self._confidence)
        if name == data.baseline:
            self._influences = influences
        return fields


def _pick(record: object, *names: str) -> Fields:
    """Fields by name, so that one added to the record does not change the stored format."""
    return {name: getattr(record, name) for name in names}

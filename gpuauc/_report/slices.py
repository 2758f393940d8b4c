"""Each slice's figures. All the slices of a column are ranked together, whatever their number."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.records import Table
from gpuauc._compute.segments import run_segmented
from gpuauc._metrics.ids import Numbered
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.rates import Rate, rate_of
from gpuauc._metrics.segments import undefined_as_nan
from gpuauc._report.figures import calibrations
from gpuauc._report.layout import SLICE_FIELDS, Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._report.uncertainty import Estimator, rate_intervals, with_auc
from gpuauc._stats.design import FEW_ROWS, Design
from gpuauc._stats.inference import FEW_CLUSTERS
from gpuauc._stats.shift import bin_floors
from gpuauc._stats.slices import Outcomes, psi_above_chance

_PSI_BINS = 10
_RATES: list[Rate] = ["tpr", "fpr", "precision"]


class ScoreRange(NamedTuple):
    """What the slices need to know of all of a model's scores."""

    floors: list[float]
    """Where their deciles start."""
    are_probabilities: bool

    @classmethod
    def of(
        cls, data: ModelScores, table: Table, counts: Fields, are_probabilities: bool
    ) -> ScoreRange:
        n_rows = counts["n_rows"]
        if data.weight_type == "frequency":
            n_rows = counts["weight_pos"] + counts["weight_neg"]
        with data.scope():
            return cls(bin_floors(data.backend, table, n_rows, _PSI_BINS), are_probabilities)


def slice_models(
    data: ModelScores, ranges: Mapping[str, ScoreRange | None], settings: Settings
) -> dict[str, dict[str, list[Fields]]]:
    """By model and then by column, for the models in `ranges`. An average of classes has None."""
    found: dict[str, dict[str, list[Fields]]] = {name: {} for name in ranges}
    # What the warnings would say of a slice, its own fields show.
    with data.scope(), warnings.catch_warnings(action="ignore", category=UserWarning):
        for column, slices in data.slicings.items() if ranges else ():
            for name, fields in _slice_by(data, slices, ranges, settings):
                found[name][column] = fields
    return found


def _slice_by(
    data: ModelScores, slices: Numbered, ranges: Mapping[str, ScoreRange | None], settings: Settings
) -> Iterator[tuple[str, list[Fields]]]:
    design = Design(data.sample(next(iter(ranges))), data.weight_type, data.structure, slices)
    counts, estimator = _counts(data, design, slices), Estimator(data, design, settings)
    others = [metric for metric in settings.metrics if metric != "auc"]
    for name, own in ranges.items():
        aucs = estimator.estimates(name, "auc")
        columns = {"auc": [each.pop("estimate") for each in aucs]}
        if own is None:
            precisions = estimator.estimates(name, "average_precision")
            columns["average_precision"] = [each["estimate"] for each in precisions]
        else:
            columns |= _of_one_column(data, name, design, slices, own, settings)
        found = [own | auc for own, auc in zip(counts, aucs, strict=True)]
        for key, values in columns.items():
            for each, value in zip(found, values, strict=True):
                each[key] = value
        metrics = {metric: estimator.estimates(name, metric) for metric in others}
        for index, each in enumerate(found if settings.metrics else ()):
            each["metrics"] = with_auc({m: metrics[m][index] for m in others}, each, settings)
        yield name, [each for each in found if each["n_rows"]]


def _of_one_column(
    data: ModelScores,
    name: str,
    design: Design,
    slices: Numbered,
    own: ScoreRange,
    settings: Settings,
) -> dict[str, list[Any]]:
    """Each field's value in every slice."""
    backend, sample = data.backend, data.sample(name)
    table = run_segmented(sample, backend.tie_table, slices.n_segments, slices.segments)
    precisions = undefined_as_nan(backend.xp, AveragePrecision().of_segments(backend, table))
    columns = {"average_precision": backend.to_host(precisions).tolist()}
    if own.are_probabilities:
        columns["calibration"] = calibrations(backend, table)
    del table
    rows = sample.rows()
    columns["psi"] = psi_above_chance(design, rows, own.floors, settings.confidence_level).tolist()
    if (threshold := settings.thresholds.get(name)) is not None:
        outcomes = Outcomes.of(design, rows, threshold)
        intervals = rate_intervals(outcomes, _RATES, settings) if data.has_variance else None
        columns["at_threshold"] = [
            {rate: rate_of(totals, rate) for rate in _RATES}
            | dict(zip(("tn", "fp", "fn", "tp"), totals, strict=True))
            | {"intervals": intervals and intervals[index]}
            for index, totals in enumerate(outcomes.totals)
        ]
    return columns


def _counts(data: ModelScores, design: Design, slices: Numbered) -> list[Fields]:
    """With several classes, no row is simply positive or negative."""
    few = FEW_ROWS if data.groups is None else FEW_CLUSTERS
    rows, nothing = design.by_slice(design.rows), np.full((design.n_slices, 2), None)
    classes = rows[:, 0] if design.n_columns == 1 else nothing
    weights = design.totals if design.n_columns == 1 and data.weights is not None else nothing
    columns = {
        "name": slices.ids,
        "n_rows": rows.sum(axis=2).max(axis=1),
        "n_pos": classes[:, 1],
        "n_neg": classes[:, 0],
        "weight_pos": weights[:, 1],
        "weight_neg": weights[:, 0],
        "too_small": design.effective.round() < few,
    }
    blank = dict.fromkeys((*columns, *SLICE_FIELDS))
    each = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [blank | dict(zip(columns, values, strict=True)) for values in each]

"""A model's figures on a label matrix: the means of its columns'."""

from __future__ import annotations

import warnings

import numpy as np

from gpuauc._backends.records import RowCounts
from gpuauc._compute.estimates import lacks_a_class
from gpuauc._compute.segments import run_segmented
from gpuauc._metrics.area import AUC
from gpuauc._metrics.metric import Metric
from gpuauc._metrics.partial import PartialAUC, Span
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._report.figures import Figures
from gpuauc._report.models import ModelScores


def macro_figures(data: ModelScores, name: str, max_fpr: float | None) -> tuple[Figures, RowCounts]:
    """The totals are of all the cells."""
    backend, columns = data.backend, data.structure.columns
    assert columns is not None
    metrics: dict[str, Metric[float]] = {"auc": AUC(), "average_precision": AveragePrecision()}
    if max_fpr is not None:
        metrics["area"] = PartialAUC(Span(0, max_fpr))
        metrics["standardized"] = PartialAUC(Span(0, max_fpr, standardize=True))
    # A column of one class is refused below.
    with data.scope(), warnings.catch_warnings(action="ignore", category=UserWarning):
        sample = data.sample(name)
        sample.require_weight()
        table = run_segmented(sample, backend.tie_table, columns.n_segments, columns.segments)
        found = {key: metric.of_segments(backend, table) for key, metric in metrics.items()}
        values = {key: backend.to_host(each.values) for key, each in found.items()}
        pos, neg = (backend.to_host(side) for side in (found["auc"].n_pos, found["auc"].n_neg))
    if lacking := np.flatnonzero((pos == 0) | (neg == 0)).tolist():
        raise ValueError(lacks_a_class(lacking))
    results = {key: float(each.mean()) for key, each in values.items()}
    labels = [
        {"auc": auc, "average_precision": precision}
        for auc, precision in zip(*(values[key].tolist() for key in list(metrics)[:2]), strict=True)
    ]
    return Figures(
        pos.sum().item(), neg.sum().item(), results | {"labels": labels}
    ), table.row_counts

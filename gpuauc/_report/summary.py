"""The figures of an evaluation, in the layout of its JSON. docs/command.md lists the fields."""

from __future__ import annotations

from gpuauc._report import data_warnings
from gpuauc._report.binary import Visitor, measure_models
from gpuauc._report.classes import Classes, measure_classes
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._stats.inference import TestMethod

VERSION = 2
"""In version 1, every slice had a PSI."""


def summarize(
    study: ModelScores | Classes, settings: Settings, visit: Visitor | None = None
) -> Fields:
    """What ``gpuauc score`` prints."""
    if isinstance(study, Classes):
        figures, data = measure_classes(study, settings, visit)
    else:
        data = study
        models, counts, found = measure_models(data, settings, visit)
        found = [*data_warnings.about_rows(counts, data.weight_type), *data.doubts, *found]
        figures = {"counts": counts, "models": models, "warnings": found, "notes": []}
    summary: Fields = {
        "version": VERSION,
        "task": study.task if isinstance(study, Classes) else "binary",
        "counts": None,
        "confidence_level": settings.confidence_level,
        "interval_method": _interval_method(data, settings.method),
        "average": study.average,
        "weight_type": data.weight_type,
        "max_fpr": settings.max_fpr,
        "min_tpr": settings.min_tpr,
        "p_target": settings.p_target,
        **dict.fromkeys(("gates", "models", "classes", "averages")),
        **figures,
    }
    summary["notes"] = [*data_warnings.notes(data, study.n_omitted), *summary["notes"]]
    return summary


def _interval_method(data: ModelScores, method: TestMethod) -> str | None:
    if not data.has_variance:
        return None
    variance = "linearized" if data.weight_type == "sampling" else "delong"
    variance = variance if data.structure.clusters is None else "clustered"
    return f"{variance}-adjusted" if method == "auto" else variance

"""All that a report holds: the summary, the curves, and the facts that an audit asks for."""

from __future__ import annotations

import math
import platform
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._report import strict_json
from gpuauc._report.classes import Classes
from gpuauc._report.curves import Curve, Drawing, Histogram, thin
from gpuauc._report.formats import CALIBRATION
from gpuauc._report.gains import gains_table
from gpuauc._report.layout import MODEL_FIELDS, SLICE_FIELDS, Fields, rankings
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._report.summary import summarize
from gpuauc._version import __version__

# A million points make 50 MB of JSON. A longer curve is stored thinned, and marked so.
MAX_STORED_POINTS = 1_000_000
_STORED_STEPS = 10_000
_BAND_STEPS = 100
_BAND_RESAMPLES = 2000
_DETAILS = ("ks", "brier_score", "gains", "roc", "band")
# Pickles from earlier releases lack some of these fields.
_LATER = ("weight_type", "classes", "averages", "average", "min_tpr", "p_target", "gates")


class Contents(NamedTuple):
    summary: Fields
    """`summarize`'s fields and the audit's, as JSON holds them."""
    details: dict[str, Fields]
    """Each model's further fields, with curves as arrays."""
    drawings: dict[str, Drawing]
    """Empty if there is only one class, or if there are too many."""

    @classmethod
    def of(
        cls,
        study: ModelScores | Classes,
        settings: Settings,
        source: Fields | None = None,
        most_classes: float = math.inf,
    ) -> Contents:
        """With over `most_classes`, counting each model's, they get no curves."""
        n_curves = len(study.models) * (len(study.names) if isinstance(study, Classes) else 1)
        has_curves = n_curves <= most_classes or not isinstance(study, Classes)
        examined: dict[str, Fields] = {}
        drawings = {}

        def visit(data: ModelScores, name: str, table: TieTable) -> None:
            if has_curves:
                level = settings.confidence_level
                examined[name], drawings[name] = _examine(data, table, level, n_curves)

        data = study.each(0) if isinstance(study, Classes) else study
        backend, decimals, unbanded = data.backend.name, data.policy.decimals, _why_no_band(data)
        del data
        summary = summarize(study, settings, visit)
        details = {
            name: examined.get(name, dict.fromkeys(_DETAILS))
            | {"brier_score": each["calibration"] and each["calibration"]["brier_score"]}
            for name, each in rankings(summary).items()
        }
        if not has_curves:
            summary["notes"].append(
                f"There are no curves, as there would be over {most_classes}; evaluate some of the "
                "columns for theirs."
            )
        elif drawings and unbanded:
            summary["notes"].append(unbanded)
        audit = {
            "version": summary["version"],
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {
                "gpuauc": __version__,
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            "backend": backend,
            "source": source,
            "decimals": decimals,
        }
        return cls(strict_json.plain(audit | summary), details, drawings)

    @property
    def rankings(self) -> dict[str, Fields]:
        return rankings(self.summary)

    def as_tuples(self) -> tuple[Fields, dict[str, Fields], dict[str, Any]]:
        """The pickled form. Its order, and that of each drawing's fields, is fixed."""
        drawings = {
            name: tuple(part and tuple(part) for part in drawing)
            for name, drawing in self.drawings.items()
        }
        return self.summary, self.details, drawings

    @classmethod
    def from_tuples(
        cls, summary: Fields, details: dict[str, Fields], stored: dict[str, Any]
    ) -> Contents:
        drawings = {
            name: Drawing(Curve(*roc), Curve(*pr), Histogram(*bars), fit and Curve(*fit))
            for name, (roc, pr, bars, fit) in stored.items()
        }
        details = {name: _filled(fields, _DETAILS) for name, fields in details.items()}
        if summary["version"] == 1:
            models = {name: _updated(m, details[name]) for name, m in summary["models"].items()}
            summary = _filled(summary, _LATER) | {"task": "binary", "models": models}
        return cls(summary, details, drawings)

    def document(self) -> Fields:
        document: Fields = strict_json.plain(self.summary)
        for model in document["models"].values():
            model |= dict.fromkeys(_DETAILS)
        for name, each in rankings(document).items():
            each |= strict_json.plain(self.details[name])
        return document

    def json(self) -> str:
        return strict_json.dumps(self.document()) + "\n"


def _why_no_band(data: ModelScores) -> str | None:
    if data.is_plain or not data.has_variance:
        return None
    ignored = "groups" if data.groups else "rows" if data.average else "weights"
    return f"The ROC curves have no band, which would ignore the {ignored}."


def _filled(fields: Fields, names: tuple[str, ...]) -> Fields:
    return fields | {name: None for name in names if name not in fields}


def _updated(model: Fields, details: Fields) -> Fields:
    """A model of version 1, in which the figures that it lacks are None."""
    model = _filled(model, MODEL_FIELDS)
    if (brier := details["brier_score"]) is not None and model["calibration"] is None:
        model["calibration"] = dict.fromkeys(CALIBRATION) | {"brier_score": brier}
    model["slices"] = model["slices"] and {
        column: [_filled(each, SLICE_FIELDS) for each in slices]
        for column, slices in model["slices"].items()
    }
    return model


def _examine(
    data: ModelScores, table: TieTable, level: float, n_curves: int
) -> tuple[Fields, Drawing]:
    fpr, tpr, thresholds = table.roc_curve()
    complete = len(fpr) <= MAX_STORED_POINTS
    kept = slice(None) if complete else thin((fpr, tpr), _STORED_STEPS)
    details: Fields = dict.fromkeys(_DETAILS) | {
        "ks": table.ks(),
        "gains": strict_json.plain(gains_table(table)),
        "roc": {
            "complete": complete,
            "fpr": fpr[kept],
            "tpr": tpr[kept],
            "thresholds": thresholds[kept],
        },
    }
    if data.is_plain:
        details["band"] = _band(table, level)
    return details, Drawing.of(table, Curve(fpr, tpr), n_curves)


def _band(table: TieTable, level: float) -> Fields:
    """On a grid that is fine on a linear and on a logarithmic axis, and the same in every run."""
    one_row = 1 / table.neg.sum()
    grid = np.union1d(np.linspace(0, 1, _BAND_STEPS + 1), np.geomspace(one_row, 1, _BAND_STEPS))
    band = table.roc_band(fpr=grid, confidence_level=level, n_resamples=_BAND_RESAMPLES, rng=0)
    return {"fpr": band.fpr, "low": band.low, "high": band.high}

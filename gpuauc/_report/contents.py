"""All that a report holds: the summary, the curves, and the facts that an audit asks for."""

from __future__ import annotations

import platform
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from gpuauc._api.table import TieTable
from gpuauc._report import strict_json
from gpuauc._report.curves import Curve, Drawing, Histogram, are_probabilities, thin
from gpuauc._report.gains import gains_table
from gpuauc._report.layout import Fields, rankings
from gpuauc._report.models import ModelScores
from gpuauc._report.summary import Settings, summarize
from gpuauc._stats.brier import sample_brier_score
from gpuauc._version import __version__

# A million points make 50 MB of JSON. A longer curve is stored thinned, and marked so.
MAX_STORED_POINTS = 1_000_000
_STORED_STEPS = 10_000
_BAND_STEPS = 100
_BAND_RESAMPLES = 2000
_DETAILS = ("ks", "brier_score", "gains", "roc", "band")
# Pickles from earlier releases lack some of these fields.
_LATER = ("weight_type", "classes", "averages", "average")
_LATER_OF_MODEL = ("gini", "at_threshold", "slices", "labels")


class Contents(NamedTuple):
    summary: Fields
    """`summarize`'s fields and the audit's, as JSON holds them."""
    details: dict[str, Fields]
    """Each model's further fields, with curves as arrays."""
    drawings: dict[str, Drawing]
    """Empty if there is only one class, or for a macro average."""

    @classmethod
    def of(cls, data: ModelScores, settings: Settings, source: Fields | None = None) -> Contents:
        details: dict[str, Fields] = {name: dict.fromkeys(_DETAILS) for name in data.models}
        drawings = {}

        def visit(name: str, table: TieTable) -> None:
            details[name], drawings[name] = _examine(data, name, table, settings.confidence_level)

        summary = summarize(data, settings, visit)
        if drawings and data.has_variance and not data.is_plain:
            ignored = "groups" if data.groups else "rows" if data.average else "weights"
            summary["notes"].append(
                f"The ROC curves have no band, which would ignore the {ignored}."
            )
        audit = {
            "version": summary["version"],
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
            "versions": {
                "gpuauc": __version__,
                "numpy": np.__version__,
                "python": platform.python_version(),
            },
            "backend": data.backend.name,
            "source": source,
            "decimals": data.policy.decimals,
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
        models = {name: _filled(m, _LATER_OF_MODEL) for name, m in summary["models"].items()}
        details = {name: _filled(fields, _DETAILS) for name, fields in details.items()}
        return cls(_filled(summary, _LATER) | {"models": models}, details, drawings)

    def document(self) -> Fields:
        full = {name: each | self.details[name] for name, each in self.rankings.items()}
        key = "classes" if self.summary["classes"] else "models"
        document: Fields = strict_json.plain(self.summary | {key: full})
        return document

    def json(self) -> str:
        return strict_json.dumps(self.document()) + "\n"


def _filled(fields: Fields, names: tuple[str, ...]) -> Fields:
    return fields | {name: None for name in names if name not in fields}


def _examine(data: ModelScores, name: str, table: TieTable, level: float) -> tuple[Fields, Drawing]:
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
    if are_probabilities(table):
        with data.scope():
            details["brier_score"] = sample_brier_score(data.sample(name))
    if data.is_plain:
        details["band"] = _band(table, level)
    return details, Drawing.of(table, Curve(fpr, tpr), len(data.models))


def _band(table: TieTable, level: float) -> Fields:
    """On a grid that is fine on a linear and on a logarithmic axis, and the same in every run."""
    one_row = 1 / table.neg.sum()
    grid = np.union1d(np.linspace(0, 1, _BAND_STEPS + 1), np.geomspace(one_row, 1, _BAND_STEPS))
    band = table.roc_band(fpr=grid, confidence_level=level, n_resamples=_BAND_RESAMPLES, rng=0)
    return {"fpr": band.fpr, "low": band.low, "high": band.high}

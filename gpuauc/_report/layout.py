"""Ways through a summary that the terminal, the page, the plots and a data frame share."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuauc._report.formats import printable

Fields: TypeAlias = dict[str, Any]


def rankings(summary: Fields) -> dict[str, Fields]:
    """The models; or for one model of several classes, each class against the rest."""
    found: dict[str, Fields] = summary["classes"] or summary["models"]
    return found


def defined(summary: Fields) -> dict[str, Fields]:
    """The `rankings` that have an AUC."""
    return {name: each for name, each in rankings(summary).items() if each["auc"] is not None}


class Slice(NamedTuple):
    label: str
    models: dict[str, Fields]

    @property
    def too_small(self) -> bool:
        return all(model["too_small"] for model in self.models.values())


def slicings(summary: Fields) -> dict[str, list[Slice]]:
    """Each column's slices, worst first. Those too small to judge follow, in the same order."""
    by_model = {name: model["slices"] for name, model in defined(summary).items()}

    def slices(column: str) -> list[Slice]:
        aligned = zip(*(found[column] for found in by_model.values()), strict=True)
        return [Slice(_label(each[0]), dict(zip(by_model, each, strict=True))) for each in aligned]

    columns = next(iter(by_model.values()), None) or ()
    return {column: sorted(slices(column), key=_badness) for column in columns}


def _label(fields: Fields) -> str:
    return "(missing)" if fields["name"] is None else printable(fields["name"])


def _badness(found: Slice) -> tuple[bool, float]:
    """The lowest AUC in it. With several classes, one that is too small there does not count."""
    judged = [model for model in found.models.values() if model["too_small"] == found.too_small]
    aucs = [model["auc"] for model in judged if model["auc"] is not None]
    return found.too_small, min(aucs, default=math.inf)


def frame_columns(summary: Fields) -> Fields:
    """A row for each model, and then one for each of its slices."""
    whole = {"name": None, "psi": None, "too_small": False} | summary["counts"]
    rows = []
    for name, model in summary["models"].items():
        rows.append((name, None, whole | model))
        for column, slices in (model["slices"] or {}).items():
            rows += [(name, column, each) for each in slices]
    models, by, found = map(list, zip(*rows, strict=True))

    def numbers(key: str, within: str | None = None) -> Any:
        records = found if within is None else [each[within] or {} for each in found]
        return np.array([record.get(key) for record in records], np.float64)

    return {
        "model": models,
        "by": by,
        "slice": [each["name"] for each in found],
        **{key: [each[key] for each in found] for key in ("n_rows", "n_pos", "n_neg")},
        "auc": numbers("auc"),
        **{key: numbers(key, "interval") for key in ("low", "high", "standard_error")},
        "difference": numbers("difference", "comparison"),
        **{f"difference_{key}": numbers(key, "comparison") for key in ("low", "high")},
        "pvalue": numbers("pvalue", "comparison"),
        "psi": numbers("psi"),
        "too_small": [each["too_small"] for each in found],
    }

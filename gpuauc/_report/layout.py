"""Ways through a summary that the terminal, the page, the plots and a data frame share."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any, NamedTuple, TypeAlias

from gpuauc._compute.measures import KINDS
from gpuauc._report.formats import AVERAGES, percent, printable

Fields: TypeAlias = dict[str, Any]

MODEL_FIELDS = (
    *("auc", "interval", "gini", "average_precision", "eer", "min_dcf", "tied_pairs"),
    *("comparison", "metrics", "grouped_auc", "partial_auc", "calibration"),
    *("operating_point", "at_min_tpr", "at_threshold", "slices", "classes", "averages"),
)
SLICE_FIELDS = (
    *("auc", "interval", "comparison", "average_precision", "psi"),
    *("metrics", "calibration", "at_threshold"),
)


def class_title(name: str, model: str, models: Collection[str]) -> str:
    """What tables and plots call one model's ranking of one class."""
    return name if len(models) == 1 else f"{name} ({model})"


class OfClasses(NamedTuple):
    classes: list[tuple[str, str, Fields]]
    """Each with its name and its title."""
    averages: dict[str, Fields]


def by_model(summary: Fields) -> dict[str, OfClasses | None]:
    """A lone model's classes are at the top of the summary. The command's has no name."""
    models = dict.fromkeys(summary["models"] or [""], summary)
    models = models if summary["classes"] else summary["models"]

    def own(model: str, holder: Fields) -> OfClasses:
        each = holder["classes"].items()
        titled = [(name, class_title(name, model, models), fields) for name, fields in each]
        return OfClasses(titled, holder["averages"])

    return {name: own(name, each) if each["classes"] else None for name, each in models.items()}


def rankings(summary: Fields) -> dict[str, Fields]:
    """The models; or if they have several classes, each class of each against the rest."""
    classes = [own.classes for own in by_model(summary).values() if own]
    found = {title: fields for each in zip(*classes, strict=True) for _, title, fields in each}
    return found or summary["models"]


def defined(rankings: dict[str, Fields]) -> dict[str, Fields]:
    """Those that have an AUC."""
    return {name: each for name, each in rankings.items() if each["auc"] is not None}


class NamedAverage(NamedTuple):
    key: str
    title: str
    fields: Fields


def averages(summary: Fields) -> list[NamedAverage]:
    """Each average of each model. Labels do not compete, so they have no one-vs-one."""
    models = {name: own.averages for name, own in by_model(summary).items() if own}
    return [
        NamedAverage(key, class_title(title, name, models), own[key])
        for key, title in AVERAGES.items()
        if key != "ovo" or summary["task"] == "multiclass"
        for name, own in models.items()
    ]


def headlines(summary: Fields) -> dict[str, Fields]:
    """What is tested and judged by name: the models, or the command's averages and classes."""
    means = {f"{each.title} average": each.fields for each in averages(summary)[:3]}
    return defined(summary["models"] or means | rankings(summary))


def metric_title(summary: Fields, metric: str) -> str:
    kind = KINDS[metric]
    return kind.title + f" at FPR <= {percent(summary['max_fpr'])}" * (kind.needs == "max_fpr")


def estimate_of(model: Fields, metric: str) -> Fields:
    """The `estimate`, `interval` and `comparison` of a metric that was asked for, or of the AUC."""
    if metric == "auc" or model["auc"] is None:
        return {"estimate": model["auc"], **{k: model[k] for k in ("interval", "comparison")}}
    found: Fields = model["metrics"][metric]
    return found


class Slice(NamedTuple):
    label: str
    models: dict[str, Fields]

    @property
    def too_small(self) -> bool:
        return all(model["too_small"] for model in self.models.values())


def slicings(rankings: dict[str, Fields]) -> dict[str, list[Slice]]:
    """Each column's slices, worst first. Those too small to judge follow, in the same order."""
    sliced = {name: model["slices"] for name, model in defined(rankings).items()}

    def slices(column: str) -> list[Slice]:
        aligned = zip(*(found[column] for found in sliced.values()), strict=True)
        return [Slice(_label(each[0]), dict(zip(sliced, each, strict=True))) for each in aligned]

    columns = next(iter(sliced.values()), None) or ()
    return {column: sorted(slices(column), key=_badness) for column in columns}


def _label(fields: Fields) -> str:
    return "(missing)" if fields["name"] is None else printable(fields["name"])


def _badness(found: Slice) -> tuple[bool, float]:
    """The lowest AUC in it. With several classes, one that is too small there does not count."""
    judged = [model for model in found.models.values() if model["too_small"] == found.too_small]
    aucs = [model["auc"] for model in judged if model["auc"] is not None]
    return found.too_small, min(aucs, default=math.inf)

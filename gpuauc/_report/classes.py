"""Several classes or labels: each as a binary problem of its own, and the averages over them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from gpuauc._compute.budget import TooLargeError
from gpuauc._compute.matrix import Matrix
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32
from gpuauc._metrics.area import AUC
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._report import data_warnings
from gpuauc._report.binary import Visitor, measure_models
from gpuauc._report.figures import model_figures
from gpuauc._report.layout import MODEL_FIELDS, Fields, class_title
from gpuauc._report.models import ModelScores
from gpuauc._report.settings import Settings
from gpuauc._report.slices import slice_models
from gpuauc._report.uncertainty import Pooled
from gpuauc._stats.structure import LabelAverage

_AVERAGE_FIELDS = ("auc", "interval", "average_precision", "comparison", "metrics")
_NO_ROOM = "What takes all the {} at once, such as an average's interval, did not fit in memory."
_ONE_LOSS = (
    "A class's log loss or Brier score is against the rest. That of an average is the usual one of "
    "all the classes together, so it is no mean of theirs."
)


class Classes(NamedTuple):
    """One or more models that have a column of scores for each class or label."""

    task: Literal["multiclass", "multilabel"]
    names: Sequence[str]
    models: Sequence[str]
    each: Callable[[int], ModelScores]
    """One of them against the rest. Its models are named by `class_title`."""
    cells: Callable[[LabelAverage], ModelScores]
    """All of them, with each cell as a row. It may raise `TooLargeError`."""
    n_rows: int
    n_omitted: int
    average: LabelAverage | None = None
    """The one whose figures are the models' own. With None, the summary lists no models."""
    columns: Sequence[str] | None = None
    """Where each was read."""
    doubts: Sequence[str] = ()

    @classmethod
    def of_cells(
        cls,
        read: Callable[[LabelAverage], ModelScores],
        average: LabelAverage,
        names: Sequence[str],
        is_multiclass: bool,
    ) -> Classes:
        cells = read(average)
        models, column = list(cells.models), cells.by_column()

        def each(index: int) -> ModelScores:
            own = column(index)
            if not own.labels.size:
                raise ValueError(f"No row is left of {names[index]!r}; leave out its column.")
            titles = [class_title(names[index], model, models) for model in models]
            return own._replace(models=dict(zip(titles, own.models.values(), strict=True)))

        n_rows = (cells.labels.size + cells.n_omitted) // len(names)
        n_omitted = cells.n_omitted // len(names) if is_multiclass else 0
        task: Literal["multiclass", "multilabel"] = "multiclass" if is_multiclass else "multilabel"

        def cells_for(wanted: LabelAverage) -> ModelScores:
            return cells if wanted == average else read(wanted)

        return cls(task, names, models, each, cells_for, n_rows - n_omitted, n_omitted, average)


def measure_classes(
    study: Classes, settings: Settings, visit: Visitor | None
) -> tuple[Fields, ModelScores]:
    """The fields of the summary that hold figures; and one class's rows, which are like any's."""
    classes: dict[str, dict[str, Fields]] = {model: {} for model in study.models}
    found: list[str] = []
    for index, name in enumerate(study.names):
        data = study.each(index)
        measured = measure_models(data, settings, visit)
        own = {"column": study.columns and study.columns[index], "counts": measured.counts}
        for model, figures in zip(study.models, measured.models.values(), strict=True):
            classes[model][name] = own | figures
        found += measured.warnings
    counts = {name: each["counts"] for name, each in classes[study.models[0]].items()}
    averages = {model: _means(each) for model, each in classes.items()}
    notes = data_warnings.about_labels(counts, study.n_omitted) * (study.task == "multilabel")
    notes += [_ONE_LOSS] * (settings.has_loss and study.task == "multiclass")
    # A class with too few rows has been warned of already.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            _add_joint_figures(study, averages, settings)
        except TooLargeError:
            if study.average is not None:
                raise
            notes.append(_NO_ROOM.format("classes" if study.task == "multiclass" else "labels"))
    models = _models(study, classes, averages, settings)
    fields: Fields = {"models": models, "classes": None, "averages": None}
    for model in study.models:
        holder = fields if len(study.models) == 1 else models[model]
        holder |= {"classes": classes[model], "averages": averages[model]}
    totals = {"n_rows": study.n_rows, "n_omitted": study.n_omitted}
    about = data_warnings.about_classes(data, counts, study.task)
    return fields | {
        "counts": dict.fromkeys(measured.counts) | totals,
        "warnings": list(dict.fromkeys([*about, *study.doubts, *found])),
        "notes": notes,
    }, data


def _means(classes: dict[str, Fields]) -> dict[str, Fields]:
    """The averages, so far with only what the classes' own figures give."""
    found = {name: dict.fromkeys(_AVERAGE_FIELDS) for name in ("macro", "weighted", "micro", "ovo")}
    for average in ("macro", "weighted"):
        for key in ("auc", "average_precision"):
            found[average][key] = _mean(classes, average, key)
    return found


def _mean(classes: dict[str, Fields], average: str, key: str, part: str = "") -> float | None:
    """As `roc_auc_score` gives it. A class that weighs nothing need have no figure."""
    terms = []
    for each in classes.values():
        weight = 1 if average == "macro" else data_warnings.class_sizes(each["counts"])[0]
        if weight and each[key] is None:
            return None
        if weight:
            terms.append((each[key][part] if part else each[key], weight))
    total = math.fsum(weight for _, weight in terms)
    return math.fsum(value * (weight / total) for value, weight in terms) if terms else None


def _add_joint_figures(
    study: Classes, averages: dict[str, dict[str, Fields]], settings: Settings
) -> None:
    """Those that take all the cells at once. What needs the least memory comes first."""
    cells = study.cells("micro")
    for model, found in averages.items():
        metrics = {"auc": AUC(), "average_precision": AveragePrecision()}
        found["micro"] |= model_figures(metrics, cells.sample(model), False)[0].results
        if study.task == "multiclass" and cells.weights is None:
            found["ovo"]["auc"] = _one_vs_one(cells, model, len(study.names))
    order: tuple[LabelAverage, ...] = ("micro", "macro", "weighted")
    for average in order:
        if averages[study.models[0]][average]["auc"] is not None:
            cells = cells if average == "micro" else study.cells(average)
            pooled = Pooled(cells, settings)
            for model, found in averages.items():
                found[average] |= pooled.fields(model, found[average])


def _one_vs_one(cells: ModelScores, model: str, n_classes: int) -> float:
    """The classes of a row are omitted together, so the cells still make up whole rows."""
    backend, xp, sample = cells.backend, cells.backend.xp, cells.sample(model)
    with cells.scope():
        is_own = xp.reshape(backend.asarray(sample.labels), (-1, n_classes))
        places = xp.astype(xp.argmax(xp.astype(is_own, xp.int8), axis=1), xp.int32)
        values = xp.reshape(backend.asarray(sample.scores), (-1, n_classes))
        sample = sample._replace(
            labels=Column(places, INT32, "labels", backend.on_gpu),
            scores=sample.scores._replace(values=values, on_gpu=backend.on_gpu),
        )
        return Matrix(sample, list(range(n_classes))).one_vs_one(AUC(), by_prevalence=False)


def _models(
    study: Classes,
    classes: dict[str, dict[str, Fields]],
    averages: dict[str, dict[str, Fields]],
    settings: Settings,
) -> dict[str, Fields]:
    """Each with the figures of the chosen average."""
    if (average := study.average) is None:
        return {}
    models = {name: dict.fromkeys(MODEL_FIELDS) | averages[name][average] for name in study.models}
    defined = [name for name, model in models.items() if model["auc"] is not None]
    for name in defined:
        model, own = models[name], classes[name]
        model |= {key: _mean(own, average, key) for key in ("gini", "eer", "min_dcf")}
        model["partial_auc"] = {
            part: _mean(own, average, "partial_auc", part) for part in ("area", "standardized")
        }
    if (cells := study.cells(average)).slicings:
        for name, slices in slice_models(cells, dict.fromkeys(defined), settings).items():
            models[name]["slices"] = slices
    return models

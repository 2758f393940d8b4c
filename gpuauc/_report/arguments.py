"""From the arguments of `evaluate` to named columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuauc._compute.one_hot import as_label_matrix
from gpuauc._inputs.column import Column
from gpuauc._inputs.frames import named_columns
from gpuauc._inputs.host import from_numpy
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.names import are_positions, places_of, refuse_misplaced
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._inputs.transfer import to_numpy
from gpuauc._metrics.cutoffs import check_threshold
from gpuauc._metrics.softmax import Normalization
from gpuauc._report.layout import class_title
from gpuauc._report.logits import distinct_probabilities
from gpuauc._report.models import as_name
from gpuauc._validation.classes import one_column_advice
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import is_vector


def read_models(y_scores: Any, truth: Column, names_classes: bool) -> dict[str, Column]:
    """A table's columns are models if the labels are binary, and otherwise one model's classes."""
    if not isinstance(y_scores, Mapping):
        columns = named_columns(y_scores, "y_scores") or {}
        is_pair = len(columns) == 2 and is_vector(truth) and not names_classes
        if not (is_pair or (len(columns) > 2 and _is_binary(truth, names_classes))):
            scores = read_numbers(y_scores, "y_scores")
            if scores.size > scores.shape[0] and _is_binary(truth, names_classes):
                raise ValueError(
                    f"y_scores has shape {scores.shape}; {one_column_advice('y_scores')}; or for "
                    "several models a dict from each one's name to its scores, or a data frame; "
                    "or labels= if there are classes that y_true lacks."
                )
            return {"score": scores._replace(name="y_scores['score']")}
        y_scores = columns
    if not y_scores:
        raise ValueError("y_scores is empty; pass at least one model's scores.")
    for name in y_scores:
        if not isinstance(name, str):
            raise TypeError(f"y_scores must have model names as keys, got {name!r}.")
    return {name: read_numbers(data, f"y_scores[{name!r}]") for name, data in y_scores.items()}


def _is_binary(truth: Column, names_classes: bool) -> bool:
    if names_classes or not is_vector(truth):
        return False
    values = truth.dtype.decode(to_numpy(truth.values))
    values = values if truth.missing is None else values[~truth.missing]
    values = values[~np.isnan(values)] if truth.dtype.kind == "f" else values
    return not values.size or bool(np.all((values == values.min()) | (values == values.max())))


def one_vs_rest(
    truth: Column,
    models: dict[str, Column],
    labels: Any,
    normalization: Normalization | None,
    policy: InputPolicy,
    backend: str | None,
) -> tuple[Column, dict[str, Column], InputPolicy, list[str] | None]:
    """`as_label_matrix`, where a softmax gives probabilities. The classes become text."""
    own = labels if is_vector(truth) else None
    truth, scores, policy, classes = as_label_matrix(
        truth, list(models.values()), own, normalization, policy, backend
    )
    if normalization == "softmax":
        scores = [from_numpy(distinct_probabilities(to_numpy(s.values)), s.name) for s in scores]
    names = classes and list(map(as_name, classes))
    return truth, dict(zip(models, scores, strict=True)), policy, names


def label_names(truth: Column, models: dict[str, Column], labels: Any) -> list[str]:
    """Of a label matrix's columns, in the order of the first model that names its own."""
    n_columns = truth.shape[1]
    order = next((each.names for each in models.values() if each.names), None)
    names: Sequence[Any] = truth.names or order or range(n_columns)
    if order and len(order) == n_columns:
        places = places_of(order, names)
        names = [names[i] for i in places] if places else order if are_positions(names) else names
    if labels is not None:
        column = read_labels(labels, "labels")
        given = to_numpy(column.values).reshape(-1)
        given = (given if column.categories is None else column.categories[given]).tolist()
        if len(given) != n_columns:
            raise ValueError(
                f"labels has {len(given):,} items but y_true has {n_columns:,} columns."
            )
        if not are_positions(names):
            refuse_misplaced(names, given, "y_true", "labels")
        names = given
    texts = list(map(as_name, names))
    if len(set(texts)) < len(texts):
        raise ValueError("Two columns of labels have one name; give each its own.")
    return texts


def read_slicings(by: Any, labels: Column) -> dict[str, Column]:
    if by is None:
        return {}
    columns = by if isinstance(by, Mapping) else named_columns(by, "by")
    if columns is None:
        name = getattr(by, "name", None)
        return {name if isinstance(name, str) and name else "slice": read_ids(by, "by", labels)}
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"by must have the columns' names as keys, got {name!r}.")
    return {name: read_ids(column, f"by[{name!r}]", labels) for name, column in columns.items()}


def read_thresholds(threshold: Any, models: list[str], classes: list[str]) -> dict[str, float]:
    """By the name of each model, or the title of each of its classes."""
    if threshold is None:
        return {}
    if isinstance(threshold, Mapping):
        given = {as_name(k): check_threshold(v, f"threshold[{k!r}]") for k, v in threshold.items()}
    else:
        given = dict.fromkeys(models, check_threshold(threshold))
    by_model = set(given) == set(models)
    if not by_model and not (classes and set(given) == set(classes)):
        raise ValueError(
            f"threshold has the keys {list(threshold)!r}; pass one for each model: {models!r}"
            f"{f', or for each class: {classes!r}' if classes else ''}."
        )
    return {
        class_title(name, model, models): given[model if by_model else name]
        for name in classes
        for model in models
    } or given


def check_are_classes(columns: Sequence[Any] | None, classes: list[str] | None) -> None:
    """A data frame's columns may as well be models, whose labels have a stray value."""
    if columns and classes and not are_positions(columns) and not places_of(classes, columns):
        raise ValueError(
            f"y_true has {len(classes)} classes, and y_scores' columns {list(columns)!r} are not "
            "named for them. If they are models, y_true must have two; if they are one model's "
            "classes, pass labels=, or an array."
        )

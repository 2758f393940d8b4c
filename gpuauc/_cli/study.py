"""From the command's columns to the models, or the classes of one model, that are measured."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gpuauc._cli.options import Options
from gpuauc._cli.readers.predictions import Predictions
from gpuauc._compute.budget import require_memory
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._inputs.host import from_numpy
from gpuauc._inputs.read import read_numbers
from gpuauc._report.classes import Classes
from gpuauc._report.models import ModelScores
from gpuauc._stats.structure import LabelAverage
from gpuauc._validation.policy import InputPolicy

_CELL_BYTES = 48  # A cell's label, score, weight, row and column, and a copy of each.


def score_columns(options: Options) -> dict[str, str]:
    """The column of each model, class or label, by its name."""
    scores, labels = options.scores or [], options.labels
    if options.multilabel:
        if options.classes or len(labels) != len(scores) or len(labels) < 2:
            raise ValueError(
                "--multilabel takes two or more --label, and a --score for each in the same order."
            )
        if repeated := [name for name in labels if labels.count(name) > 1]:
            raise ValueError(f"--label {repeated[0]!r} is given twice.")
        return dict(zip(labels, scores, strict=True))
    if len(labels) > 1:
        raise ValueError(
            f"--label is given {len(labels)} times; it takes one value, except with --multilabel."
        )
    if bool(scores) == bool(options.classes):
        raise ValueError(
            "Pass --score COL for two classes, or --class VALUE=COL for each of several"
            f"{', not both' * bool(scores)}."
        )
    if not options.classes:
        return {name: name for name in scores}
    if options.positive is not None:
        raise ValueError("--positive is for --score; with --class, each in turn is positive.")
    columns: dict[str, str] = {}
    for given in options.classes:
        label, _, column = given.rpartition("=")  # A label such as <=50K has one of its own.
        if not (label.strip() and column):
            raise ValueError(f"--class must be VALUE=COL, such as cat=p_cat, got {given!r}.")
        if label in columns or column in columns.values():
            twice = f"class {label!r}" if label in columns else f"column {column!r}"
            raise ValueError(f"--class names the {twice} twice.")
        columns[label] = column
    if len(columns) < 2:
        raise ValueError("--class is given once; repeat it for every class.")
    return columns


def study_of(read: Predictions, options: Options) -> ModelScores | Classes:
    columns = score_columns(options)
    scores = {name: read_numbers(read.scores[c], f"Column {c!r}") for name, c in columns.items()}
    slicings = {
        name: from_numpy(codes, f"--by {name!r}")._replace(categories=np.array(names, object))
        for name, (codes, names) in read.texts.items()
    }
    # Only under --multilabel are there still cells that lack a value.
    policy = InputPolicy.of(None, options.nan_policy if options.multilabel else "raise")

    def rows(
        labels: HostArray,
        models: Mapping[str, Column | HostArray],
        by: Mapping[str, Column],
        average: LabelAverage = "macro",
    ) -> ModelScores:
        backend, weight_type = options.backend, options.weight_type
        found = ModelScores.read(
            labels, models, read.weights, read.groups, policy, backend, by, weight_type, average
        )
        return found._replace(n_omitted=found.n_omitted + read.n_omitted)

    names, truths = list(columns), list(read.labels.values())
    if not (options.classes or options.multilabel):
        return rows(truths[0], scores, slicings)._replace(doubts=read.doubts)
    shared = None if options.multilabel else rows(truths[0], scores, slicings)

    def each(index: int) -> ModelScores:
        name = names[index]
        if shared is None:
            return rows(truths[index], {name: scores[name]}, slicings)
        own = policy._replace(pos_label=index, convention="rest")
        return shared._replace(models={name: shared.models[name]}, policy=own)

    def cells(average: LabelAverage) -> ModelScores:
        require_memory(each(0).backend, len(truths[0]) * len(names) * _CELL_BYTES, "", "")
        matrix = np.ma.stack([read.scores[column] for column in columns.values()], axis=1)
        if options.multilabel:
            return rows(np.ma.stack(truths, axis=1), {"": matrix}, {}, average)
        is_own = truths[0][:, None] == np.arange(len(names))
        return rows(is_own, {"": matrix}, {}, average).of_classes(len(names))

    return Classes(
        "multilabel" if options.multilabel else "multiclass",
        names,
        [""],
        each,
        cells,
        len(truths[0]),
        read.n_omitted,
        columns=list(columns.values()),
        doubts=read.doubts,
    )

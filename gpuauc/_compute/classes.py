"""Which column of a matrix of scores belongs to which class."""

from __future__ import annotations

import itertools
from typing import Any

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32
from gpuauc._inputs.names import are_positions, places_of, refuse_misplaced
from gpuauc._inputs.read import read_labels
from gpuauc._inputs.transfer import to_numpy
from gpuauc._metrics.ids import number_ids


def columns_of_classes(
    backend: Backend, truth: Column, labels: Any, scores: Column
) -> tuple[Column, list[Any]]:
    """The int32 column of each row's class, and the class of each column.

    Columns belong to the classes in rising order, unless a data frame's names say otherwise.
    """
    n_columns = scores.shape[1]
    segments, ids = numbered = number_ids(backend, truth)
    # One more than the columns is enough to show a class that has none.
    ids = ids[: min(numbered.n_segments, n_columns + 1)]
    present = (backend.to_host(ids) if truth.categories is None else ids).tolist()
    classes = present if labels is None else _read_classes(labels, n_columns)
    names = scores.names
    if names and are_positions(names) and set(names) != set(classes):
        names = None
    if names and (places := places_of(classes, names)) is not None:
        named = dict(zip(places, classes, strict=True))
        classes = [named.get(place, name) for place, name in enumerate(names)]
    else:
        _check_positions(classes, numbered.n_segments, n_columns)
        if names:
            refuse_misplaced(names, classes, scores.name, f"the classes of {truth.name}")
    if classes == present:
        return segments, classes
    column_of = {label: column for column, label in enumerate(classes)}
    if strangers := [label for label in present if label not in column_of]:
        raise ValueError(f"y_true has the class {strangers[0]!r}, which is not among labels.")
    xp = backend.xp
    columns = xp.asarray([column_of[x] for x in present], dtype=xp.int32, device=backend.device)
    return Column(xp.take(columns, segments.values), INT32, truth.name, backend.on_gpu), classes


def _read_classes(labels: Any, n_columns: int) -> list[Any]:
    column = read_labels(labels, "labels")
    values = column.dtype.decode(to_numpy(column.values)).reshape(-1)
    classes: list[Any] = (
        values if column.categories is None else column.categories[values]
    ).tolist()
    if len(classes) != n_columns:
        raise ValueError(
            f"labels has {len(classes):,} items but y_score has {n_columns:,} columns."
        )
    if column.missing is not None:
        raise ValueError("labels has a missing value; name the class of every column.")
    return classes


def _check_positions(classes: list[Any], n_present: int, n_columns: int) -> None:
    if len(classes) != n_columns:
        remedy = "; pass labels= to name each column's class" * (n_present < n_columns)
        raise ValueError(
            f"y_true has {n_present:,} classes but y_score has {n_columns:,} columns{remedy}."
        )
    for first, second in itertools.pairwise(classes):
        if not first < second:
            raise ValueError(
                f"labels must rise, with no repeats, but {second!r} follows {first!r}; reorder "
                "labels and the columns of y_score together."
            )

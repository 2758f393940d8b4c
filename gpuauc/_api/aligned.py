"""Labels, one or more models' scores and ids, kept row for row with each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._sample.missing import complete_rows
from gpuauc._sample.rule import Rule
from gpuauc._sample.sample import Sample, _flat, check_same_rows


@contextmanager
def aligned_samples(
    labels: Column, scores: Sequence[Column], ids: Column | None, rule: Rule, requested: str | None
) -> Iterator[tuple[list[Sample], Column | None]]:
    """Within their backend's scope: a sample for each model, and the ids.

    All are flat and loaded, without the rows in which any has no value. `ids` may have one item
    for each of the labels' first axis, such as one for each image of a stack.
    """
    for column in scores:
        check_same_rows(labels, column, "score")
    if ids is not None and ids.shape != labels.shape[:1]:
        check_same_rows(labels, ids, "id")
    if not labels.size:
        raise ValueError(f"{labels.name} and {scores[0].name} have no rows.")
    columns = [*scores, labels, *([] if ids is None else [ids])]
    anchor = next((column for column in columns if column.on_gpu), scores[0])
    backend = choose(requested, labels.size, anchor.on_gpu)
    with backend.scope(anchor):
        flat = [_repeated(backend, _flat(backend, column), labels.size) for column in columns]
        columns = complete_rows(backend, flat, rule.nan_policy)
        if not columns[0].size:
            raise ValueError(f"{labels.name} has no rows without a missing value in some argument.")
        ids = None if ids is None else columns.pop()
        labels = columns.pop()
        yield [Sample(backend, labels, column, None, rule) for column in columns], ids


def _repeated(backend: Backend, column: Column, size: int) -> Column:
    """A flat column with each item repeated, so that it has `size` of them."""
    if column.size == size:
        return column
    xp, times = backend.xp, size // column.size
    values = xp.repeat(backend.asarray(column), times)
    missing = None if column.missing is None else np.repeat(column.missing, times)
    return column._replace(values=values, missing=missing)

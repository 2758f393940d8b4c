"""Labels, one or more models' scores and ids, kept row for row with each other.

A `Sample` drops its own incomplete rows, which would put it out of step with the other columns.
So the samples are first matched with their nulls held back, and then aligned together::

    samples = match_samples(labels, [score_a, score_b], None, policy, backend)
    with shared_scope(samples):
        samples, ids = align(samples, ids)
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.names import in_order_of
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.policy import InputPolicy, require_rows
from gpuauc._validation.sample import Sample, anchor_of, check_same_rows, flat

Ids = TypeVar("Ids", Column, Column | None)


def match_samples(
    labels: Column,
    scores: Sequence[Column],
    weights: Column | None,
    policy: InputPolicy,
    backend: str | None,
    work: str = "table",
    pooled: bool = True,
    times: int = 1,
) -> list[Sample]:
    """A sample for each model, all with one backend. Nothing is loaded, and no row is dropped.

    Each model's rows will go through the `work` so many `times`.
    """
    named = next((column for column in (*scores, labels) if column.names), labels)
    labels, weights = in_order_of(labels, named), weights and in_order_of(weights, named)
    scores = [in_order_of(column, named) for column in scores]
    for column in scores:
        check_same_rows(labels, column, "score")
    leading = next((column for column in scores if column.on_gpu), scores[0])
    chosen = choose(
        backend, leading.size * len(scores) * times, anchor_of(labels, leading, weights), work=work
    )
    sample = Sample.of(
        labels._replace(missing=None),
        leading._replace(missing=None),
        weights,
        policy,
        chosen,
        pooled=pooled,
    )
    return [sample._replace(labels=labels, scores=column) for column in scores]


def shared_scope(samples: Sequence[Sample]) -> AbstractContextManager[object]:
    """The scope of the first model whose scores are on a GPU, or else of the first."""
    return next((sample for sample in samples if sample.scores.on_gpu), samples[0]).scope()


def align(samples: Sequence[Sample], ids: Ids) -> tuple[list[Sample], Ids]:
    """Apply `nan_policy` to every column together, so that all keep the same rows.

    `ids` has an item for each score, or for each item of their first axis, such as an image.
    """
    backend, labels, first, weights, policy = samples[0]
    samples[0].require_weight()
    id_columns: list[Column] = [] if ids is None else [for_each_score(backend, ids, first)]
    columns = [labels, *(sample.scores for sample in samples), *id_columns]
    # Otherwise a NaN label or score is an error, which the kernels find in their first pass.
    if (
        policy.nan_policy == "omit"
        or any(column.missing is not None for column in columns)
        or (ids is not None and ids.dtype.kind == "f")
    ):
        weights = weights and backend.load(weights)
        flattened = [flat(backend, column) for column in columns]
        columns = complete_rows(backend, flattened, policy.nan_policy, weights)
        weights = columns.pop() if weights else None
        require_rows(columns[0].size, labels.size, *(column.name for column in columns))
    if ids is not None:
        ids = columns.pop()
    return [Sample(backend, columns[0], scores, weights, policy) for scores in columns[1:]], ids


def for_each_score(backend: Backend, ids: Column, scores: Column) -> Column:
    """The ids in the shape of the scores, if they were given for the first axis alone."""
    if ids.shape != scores.shape[:1] or len(scores.shape) == 1:
        check_same_rows(scores, ids, "id")
        return ids
    along_first = (-1, *[1] * (len(scores.shape) - 1))
    values = backend.xp.reshape(backend.asarray(ids), along_first)
    missing = ids.missing
    if missing is not None:
        missing = np.broadcast_to(missing.reshape(along_first), scores.shape)
    return ids._replace(
        values=backend.xp.broadcast_to(values, scores.shape), on_gpu=backend.on_gpu, missing=missing
    )

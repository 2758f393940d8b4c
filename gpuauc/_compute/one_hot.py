"""A class for each row as a label matrix, in which each class is set against the rest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._compute.budget import require_memory
from gpuauc._compute.classes import columns_of_classes
from gpuauc._compute.logits import Logits, refuse_logits
from gpuauc._compute.matrix import is_multiclass
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT32, INT32, Array
from gpuauc._inputs.names import in_order_of
from gpuauc._metrics.softmax import Normalization, check_normalization
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.policy import InputPolicy, require_rows
from gpuauc._validation.sample import anchor_of, is_vector


def as_label_matrix(
    truth: Column,
    scores: Sequence[Column],
    labels: Any,
    normalization: Normalization | None,
    policy: InputPolicy,
    backend: str | None,
    as_probabilities: bool = False,
) -> tuple[Column, list[Column], InputPolicy, list[Any] | None]:
    """The labels, each model's scores, the policy for those, and the class of each column.

    Other input is given back as it is, with no classes. Logits become the log odds of their
    softmax, or its probabilities. A row that is to be omitted keeps its place, with NaN labels.
    """
    check_normalization(normalization)
    first = scores[0]
    if len(first.shape) != 2 or is_vector(first) or not is_multiclass(truth, first):
        if labels is not None or normalization == "softmax":
            raise ValueError(
                f"{'normalization' if labels is None else 'labels'} is for multiclass input: a "
                f"class for each row of {truth.name}, and a column of {first.name} for each class."
            )
        return truth, list(scores), policy, None
    if policy.pos_label is not None:
        raise ValueError("pos_label is for binary and multilabel input, not for multiclass.")
    for column in scores:
        if column.shape != first.shape:
            raise ValueError(
                f"{column.name} has shape {column.shape} but {first.name} has shape {first.shape}."
            )
    require_rows(first.size, 0, truth.name, first.name)
    named = next((column for column in scores if column.names), first)
    scores = [in_order_of(column, named) for column in scores]
    anchor = anchor_of(truth, next((column for column in scores if column.on_gpu), first), None)
    chosen = choose(backend, first.size * len(scores), anchor, work="placements")
    xp, (n_rows, n_columns) = chosen.xp, first.shape
    with chosen.scope(anchor):
        n_bytes = first.size * (5 + 16 * len(scores) * (normalization == "softmax"))
        require_memory(chosen, n_bytes, "A label for each cell", "Pass a subsample")
        numbers = xp.arange(n_rows, dtype=xp.int32, device=chosen.device)
        columns = [truth, Column(numbers, INT32, on_gpu=chosen.on_gpu), *scores]
        # The classes of a row compete, so they go together.
        truth, kept, *scores = complete_rows(chosen, columns, policy.nan_policy)
        require_rows(truth.size, n_rows, truth.name, first.name)
        own, classes = columns_of_classes(chosen, truth, labels, named)
        is_own = own.values[:, None] == xp.arange(n_columns, dtype=xp.int32, device=chosen.device)
        truth = Column(is_own, BOOL, truth.name, chosen.on_gpu)
        if normalization == "softmax":
            scores = [_softmax(chosen, each, policy.decimals, as_probabilities) for each in scores]
            policy = policy._replace(decimals=None)
        elif normalization is None:
            for column in scores:
                refuse_logits(chosen, column)
        if kept.size < n_rows:
            truth, scores = _put_back(chosen, truth, scores, kept.values, numbers)
    return truth, [each._replace(names=None) for each in scores], policy, classes


def _softmax(backend: Backend, logits: Column, decimals: int | None, as_chances: bool) -> Column:
    odds = Logits.of(backend, logits, decimals).log_odds(logits)
    if not as_chances:
        return odds
    with np.errstate(over="ignore"):
        return odds._replace(values=1 / (1 + backend.xp.exp(-odds.values)))


def _put_back(
    backend: Backend, truth: Column, scores: Sequence[Column], kept: Array, numbers: Array
) -> tuple[Column, list[Column]]:
    """Give each dropped row NaN labels and a neighbour's scores, to stay in step with its ids."""
    xp = backend.xp
    near = xp.clip(xp.searchsorted(kept, numbers), max=kept.shape[0] - 1)
    ones = xp.astype(xp.take(truth.values, near, axis=0), xp.float32)
    is_kept = (xp.take(kept, near) == numbers)[:, None]
    marked = xp.where(is_kept, ones, xp.full_like(ones, math.nan))
    return truth._replace(values=marked, dtype=FLOAT32), [
        each._replace(values=xp.take(backend.asarray(each), near, axis=0), on_gpu=backend.on_gpu)
        for each in scores
    ]

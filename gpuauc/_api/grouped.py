"""`grouped_auc`: the AUC within each user, query or image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from gpuauc._api.arguments import not_among, read_columns
from gpuauc._api.segmented import segment_aucs, segmented_bytes
from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array
from gpuauc._inputs.read import read_labels
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.segments import PerSegment
from gpuauc._sample.missing import complete_rows
from gpuauc._sample.rule import Label, NanPolicy, Rule
from gpuauc._sample.sample import Sample, check_same_rows
from gpuauc._sample.sample import _flat as flat
from gpuauc._sharding.budget import require_memory

Weighting: TypeAlias = Literal["size", "uniform", "positives", "pairs"]

_ID_BYTES = 12  # A row's id as it is loaded, and its segment.


@dataclass(frozen=True, eq=False)
class GroupedAUC:
    """The AUC within each group, and their mean.

    Attributes
    ----------
    mean : float
        The weighted mean over the groups that have both classes; NaN if none has.
    n_skipped : int
        The groups that lack a class.
    groups : array
        The distinct ids, rising. Text is always in a NumPy array.
    auc : array of float64
        Each group's AUC; NaN if it was skipped.
    n_pos, n_neg : array
        Each group's rows as int64, or their weights as float64.
    """

    mean: float
    n_skipped: int
    groups: Array
    auc: Array
    n_pos: Array
    n_neg: Array


def grouped_auc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    weighting: Weighting = "size",
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> GroupedAUC:
    """The AUC within each group, and their mean (GAUC). Rows are compared only within a group.

    Parameters
    ----------
    y_true, y_score, sample_weight, pos_label, nan_policy, decimals, backend
        As in `tie_table`. `nan_policy` covers missing ids too.
    groups : array_like
        An integer or text id for each score, in any order. For scores of several dimensions, such
        as a batch of images, it may instead have an id for each item of the first axis.
    weighting : {"size", "uniform", "positives", "pairs"}
        A group's weight in the mean: ``n_pos + n_neg``, 1, ``n_pos`` or ``n_pos * n_neg``.

    Examples
    --------
    >>> result = grouped_auc([0, 1, 0, 1, 1], [1, 2, 9, 8, 5], ["a", "a", "b", "b", "c"])
    >>> result.mean, result.n_skipped, result.auc
    (0.5, 1, array([ 1.,  0., nan]))
    """
    if weighting not in get_args(Weighting):
        raise not_among("weighting", get_args(Weighting), weighting)
    rule = Rule.of(pos_label, nan_policy, decimals)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    ids = read_labels(groups, "groups")
    # Nulls are held back, so that the ids lose the same rows.
    sample = Sample.of(
        truth._replace(missing=None), scores._replace(missing=None), weights, rule, backend
    )
    chosen, origin = sample.backend, Origin.of(y_score)
    n_bytes = sample.size * (segmented_bytes(sample) + _ID_BYTES)
    with sample.scope():
        require_memory(chosen, n_bytes, "grouped_auc", "Pass some of the groups at a time")
        ids = _for_each_score(chosen, ids, scores)
        sample, ids = _complete(sample._replace(labels=truth, scores=scores), ids)
        numbered = number_ids(chosen, ids)
        found = segment_aucs(sample, numbered.n_segments, numbered.segments)
        averager = Averager(chosen, "AUC", skip_undefined=True, kind="group")
        return GroupedAUC(
            averager.mean(found, _group_weights(chosen, found, weighting)),
            int(chosen.xp.count_nonzero(~found.defined)),
            origin.restore(numbered.ids) if ids.categories is None else numbered.ids,
            *map(origin.restore, found),
        )


def _for_each_score(backend: Backend, ids: Column, scores: Column) -> Column:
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


def _complete(sample: Sample, ids: Column) -> tuple[Sample, Column]:
    """Drop or refuse the rows with a missing value, but for NaNs that the kernels will refuse."""
    backend, truth, scores, weights, rule = sample
    columns = [truth, scores, ids]
    has_nulls = any(column.missing is not None for column in columns)
    if not (has_nulls or rule.nan_policy == "omit" or ids.dtype.kind == "f"):
        return sample, ids
    truth, scores, ids, *rest = complete_rows(
        backend,
        [flat(backend, column) for column in columns],
        rule.nan_policy,
        along=[backend.load(weights)] if weights else [],
    )
    if not ids.size:
        raise ValueError("y_true, y_score and groups have no rows without a missing value.")
    return Sample(backend, truth, scores, rest[0] if rest else None, rule), ids


def _group_weights(backend: Backend, found: PerSegment, weighting: Weighting) -> Array | None:
    xp = backend.xp
    if weighting == "pairs":
        n_pos, n_neg = (xp.astype(side, xp.float64) for side in (found.n_pos, found.n_neg))
        # Weights are scaled before they are multiplied, so that no scale of them overflows.
        return n_pos / (float(xp.max(n_pos)) or 1.0) * n_neg
    if weighting == "size":
        return found.n_pos + found.n_neg
    return found.n_pos if weighting == "positives" else None

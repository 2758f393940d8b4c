"""`grouped_auc`: the AUC within each user, query or image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

from gpuauc._api.aligned import align, match_samples
from gpuauc._api.arguments import read_columns
from gpuauc._api.segmented import segment_aucs, segmented_bytes
from gpuauc._backends.contract import Backend
from gpuauc._inputs.dtypes import INT64, Array
from gpuauc._inputs.read import read_labels
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.averages import Averager
from gpuauc._metrics.ids import number_ids
from gpuauc._metrics.options import check_choice
from gpuauc._metrics.segments import PerSegment
from gpuauc._pickling import public_result
from gpuauc._sample.rule import Label, NanPolicy, Rule
from gpuauc._sharding.budget import require_memory

Weighting: TypeAlias = Literal["size", "uniform", "positives", "pairs"]

_ID_BYTES = 12  # A row's id as it is loaded, and its segment.
_GROUP_BYTES = 96  # A group's counts and results, and the terms of the mean.


@public_result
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
    check_choice(weighting, "weighting", get_args(Weighting))
    rule = Rule.of(pos_label, nan_policy, decimals)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    ids = read_labels(groups, "groups")
    (sample,) = match_samples(truth, [scores], weights, rule, backend)
    chosen, origin = sample.backend, Origin.of(y_score)
    # The ids are sorted first, then the scores beside each row's segment.
    numbering = chosen.bytes_per_row("table", INT64, weighted=False)
    row_bytes = _ID_BYTES + max(numbering, segmented_bytes(sample, by_table=weights is not None))

    def require_room(n_groups: int) -> None:
        n_bytes = sample.size * row_bytes + n_groups * _GROUP_BYTES
        require_memory(chosen, n_bytes, "grouped_auc", "Pass some of the groups at a time")

    with sample.scope():
        require_room(1)
        (sample,), ids = align([sample], ids)
        numbered = number_ids(chosen, ids)
        require_room(numbered.n_segments)
        found = segment_aucs(sample, numbered.n_segments, numbered.segments)
        averager = Averager(chosen, "AUC", skip_undefined=True, kind="group")
        return GroupedAUC(
            averager.mean(found, _group_weights(chosen, found, weighting)),
            int(chosen.xp.count_nonzero(~found.defined)),
            origin.restore(numbered.ids) if ids.categories is None else numbered.ids,
            *map(origin.restore, found),
        )


def _group_weights(backend: Backend, found: PerSegment, weighting: Weighting) -> Array | None:
    xp = backend.xp
    if weighting == "pairs":
        n_pos, n_neg = (xp.astype(side, xp.float64) for side in (found.n_pos, found.n_neg))
        # Weights are scaled before they are multiplied, so that no scale of them overflows.
        return n_pos / (float(xp.max(n_pos)) or 1.0) * n_neg
    if weighting == "size":
        return found.n_pos + found.n_neg
    return found.n_pos if weighting == "positives" else None

"""`grouped_auc`: the AUC within each user, query or image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, get_args

from gpuauc._compute.segments import Weighting, compute_by_id, require_room_for_groups
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.transfer import Origin, to_numpy
from gpuauc._metrics.ids import number_ids
from gpuauc._storage.frames import Library, data_frame
from gpuauc._storage.pickling import public_result
from gpuauc._validation.aligned import align, match_samples
from gpuauc._validation.classes import Pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.missing import complete_rows
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, read_columns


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
        The distinct ids, rising. All but numbers are in a NumPy array: several columns as tuples.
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

    @shared_parameters
    def to_frame(self, library: Library = "pandas") -> Any:
        """A data frame with a row for each group: `group`, `auc`, `n_pos` and `n_neg`.

        Parameters
        ----------
        {library}
        """
        arrays = {"group": self.groups, "auc": self.auc, "n_pos": self.n_pos, "n_neg": self.n_neg}
        columns: dict[str, Any] = {name: to_numpy(array) for name, array in arrays.items()}
        if columns["group"].dtype.kind in "OT":  # As objects, polars could not compare them.
            columns["group"] = columns["group"].tolist()
        return data_frame(columns, library)


@shared_parameters
def grouped_auc(
    y_true: Any,
    y_score: Any,
    groups: Any,
    *,
    weighting: Weighting = "size",
    average: Pooling = None,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> GroupedAUC:
    """The AUC within each group, and their mean (GAUC). Rows are compared only within a group.

    Parameters
    ----------
    {y_true, y_score}
    groups : array_like
        An id for each score, in any order: an integer, text, a date, a period or an interval, or a
        row of several such columns. For scores of several dimensions, such as a batch of images,
        it may instead have an id for each item of the first axis. `nan_policy` covers missing
        ids too.
    weighting : {"size", "uniform", "positives", "pairs"}
        A group's weight in the mean: ``n_pos + n_neg``, 1, ``n_pos`` or ``n_pos * n_neg``.
    average : {"micro"}, optional
        Pool the columns of a label matrix within each group. Without it, such a matrix is refused
        if several of its rows share an id.
    {sample_weight, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> result = grouped_auc([0, 1, 0, 1, 1], [1, 2, 9, 8, 5], ["a", "a", "b", "b", "c"])
    >>> result.mean, result.n_skipped, result.auc
    (0.5, 1, array([ 1.,  0., nan]))
    """
    check_choice(weighting, "weighting", get_args(Weighting))
    check_choice(average, "average", ("micro", None))
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    truth, scores, weights = read_columns(y_true, y_score, sample_weight)
    ids = read_ids(groups, "groups", truth)
    (sample,) = match_samples(truth, [scores], weights, policy, backend, "segments", pooled=False)
    chosen, origin = sample.backend, Origin.of(y_score)
    with sample.scope():
        require_room_for_groups(sample, 1)
        if average is None:
            _refuse_pooled_labels(sample, ids)
        (sample,), ids = align([sample], ids)
        mean, found, distinct = compute_by_id(sample, ids, weighting)
        return GroupedAUC(
            mean,
            int(chosen.xp.count_nonzero(~found.defined)),
            origin.restore(distinct) if ids.categories is None else distinct,
            *map(origin.restore, found),
        )


def _refuse_pooled_labels(sample: Sample, ids: Column) -> None:
    """A matrix whose rows are groups of their own, such as users by items, can mean one thing."""
    shape, backend = sample.labels.shape, sample.backend
    if len(shape) != 2 or shape[1] == 1 or ids.shape != shape[:1]:
        return
    (known,) = complete_rows(backend, [ids], sample.policy.nan_policy)
    if known.size and number_ids(backend, known).n_segments < known.size:
        raise ValueError(
            f"y_true has {shape[1]:,} columns, and pooling them within a group of several rows "
            "gives no label's result. Pass one column at a time, or "
            'average="micro" to pool them. metric_interval(metric="grouped_auc") gives their mean.'
        )

"""`mean_roc`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from gpuauc._compute.budget import require_memory, segmented_bytes
from gpuauc._compute.segments import run_segmented
from gpuauc._inputs.dtypes import Array
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import AUC
from gpuauc._metrics.ids import number_ids
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._stats.folds import mean_curve
from gpuauc._stats.polyline import from_host, read_grid
from gpuauc._storage.pickling import public_result
from gpuauc._validation.aligned import align, match_samples
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import read_columns

_FOLD_BYTES = 4


@public_result
@dataclass(frozen=True, eq=False)
class MeanROC:
    """The folds' ROC curves, averaged vertically.

    Standard deviations divide by the number of folds, as `numpy.std` does. They describe the
    spread between folds, and are no confidence interval: folds share training data.

    Attributes
    ----------
    fpr, tpr, tpr_std : array
        An FPR at which the mean curve is vertical appears twice: at the foot, and at the top.
    folds, auc : array
        The fold ids, rising (in NumPy unless they are numbers), and each one's exact AUC.
    auc_mean, auc_std : float
    """

    fpr: Array
    tpr: Array
    tpr_std: Array
    folds: Array
    auc: Array
    auc_mean: float
    auc_std: float


@shared_parameters
def mean_roc(
    y_true: Any,
    y_score: Any,
    folds: Any,
    *,
    fpr: Any = None,
    average: Pooling = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> MeanROC:
    """The mean ROC curve of cross-validation folds, on a common grid of FPRs.

    A fold with only one class has an AUC of NaN, and is left out of the means with a warning.

    Parameters
    ----------
    {y_true, y_score}
    folds : array_like
        Each row's fold, in any order: any ids that `grouped_auc` takes.
    fpr : array_like, optional
        The grid, rising within [0, 1]. By default it has every FPR at which some fold's curve
        bends, so that the area under the mean curve is the mean AUC. The cost grows as folds
        times grid points, so on millions of rows a short grid is much quicker.
    {pooled.average, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> found = mean_roc([0, 1, 0, 1, 0], [1, 2, 1, 2, 3], folds=["a", "a", "b", "b", "b"])
    >>> found.fpr, found.tpr
    (array([0. , 0. , 0.5, 0.5, 1. ]), array([0. , 0.5, 0.5, 1. , 1. ]))
    >>> found.auc, found.auc_mean
    (array([1. , 0.5]), 0.75)
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    grid = None if fpr is None else read_grid(fpr)
    labels, scores, _ = read_columns(y_true, y_score, None)
    check_pooling(labels, average)
    ids = read_ids(folds, "folds", labels)
    (sample,) = match_samples(labels, [scores], None, policy, backend, pooled=average is None)
    chosen, xp = sample.backend, sample.backend.xp
    with sample.scope():
        n_bytes = sample.size * (segmented_bytes(sample) + _FOLD_BYTES)
        require_memory(chosen, n_bytes, "mean_roc", "Pass a subsample of the rows")
        (sample,), ids = align([sample], ids)
        numbered = number_ids(chosen, ids)
        table = run_segmented(sample, chosen.tie_table, numbered.n_segments, numbered.segments)
        each = AUC().of_segments(chosen, table)
        aucs = each.values[each.defined]
        _check_defined(aucs.shape[0], numbered.n_segments)
        on_device = None if grid is None else from_host(chosen, grid)
        rates, tpr, tpr_std = mean_curve(chosen, table, each.defined, on_device)
        restore = Origin.of(y_score).restore
        return MeanROC(
            fpr=restore(rates),
            tpr=restore(tpr),
            tpr_std=restore(tpr_std),
            folds=restore(numbered.ids) if ids.categories is None else numbered.ids,
            auc=restore(each.values),
            auc_mean=float(xp.mean(aucs)),
            auc_std=float(xp.std(aucs)),
        )


def _check_defined(n_defined: int, n_folds: int) -> None:
    if not n_defined:
        raise ValueError("No fold has both positive and negative rows, so there is no ROC curve.")
    if n_defined < n_folds:
        warn(
            f"AUC is undefined in {n_folds - n_defined:,} of {n_folds:,} folds, for want of "
            "positive or negative rows; the means leave those out.",
            UndefinedMetricWarning,
        )

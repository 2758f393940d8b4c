"""The public functions of `gpuauc.dask`."""

from __future__ import annotations

from typing import Any

from gpuauc._metrics.partial import area_up_to
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._pickling import public
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc.dask._job import compute


@public
def roc_auc_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    max_fpr: float | None = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The exact binary ROC-AUC of Dask collections, computed now on the current scheduler.

    Without weights it equals `gpuauc.roc_auc_score` of the same rows, bit for bit. The inputs are
    computed at least twice, so persist those that are costly.

    Parameters
    ----------
    y_true, y_score : dask.array.Array or dask.dataframe.Series
        One column each, matched by position. Chunks may be NumPy, CuPy or pandas, and their sizes
        unknown or unequal.
    sample_weight : dask.array.Array or dask.dataframe.Series, optional
        A finite weight of at least 0 for each row.
    max_fpr : float, optional
        Give the McClish-standardised area up to this FPR instead.
    pos_label, nan_policy, decimals
        As in `gpuauc.roc_auc_score`.
    backend : str, optional
        The workers' backend. By default each chunk is worked on where it is, CPU or GPU.

    Examples
    --------
    >>> import dask.array as da
    >>> y_true = da.from_array([0, 0, 1, 1], chunks=2)
    >>> roc_auc_score(y_true, da.from_array([0.1, 0.4, 0.35, 0.8], chunks=3))
    0.75
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals, "greater")
    return compute(area_up_to(max_fpr), y_true, y_score, sample_weight, policy, backend)


@public
def average_precision_score(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    pos_label: Label | None = 1,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The binary average precision of Dask collections. The arguments are `roc_auc_score`'s.

    Examples
    --------
    >>> import dask.array as da
    >>> y_true = da.from_array([0, 0, 1, 1], chunks=2)
    >>> round(average_precision_score(y_true, da.from_array([0.1, 0.4, 0.35, 0.8], chunks=2)), 4)
    0.8333
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    return compute(AveragePrecision(), y_true, y_score, sample_weight, policy, backend)

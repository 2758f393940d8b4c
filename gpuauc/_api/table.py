"""`TieTable` and `tie_table`."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self, get_args

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._backends.records import Table
from gpuauc._compute.engine import run_one
from gpuauc._compute.source import TableSource
from gpuauc._compute.tables import compute_table
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, INT64, Array, DType, common_dtype
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import AUC
from gpuauc._metrics.curves import det_points, precision_recall_points, roc_points
from gpuauc._metrics.detection import MinDCF
from gpuauc._metrics.interval import Interval
from gpuauc._metrics.merge import merge_tables, widen
from gpuauc._metrics.metric import Metric, Result
from gpuauc._metrics.partial import area_over
from gpuauc._metrics.precision import AveragePrecision
from gpuauc._metrics.running import is_weighted
from gpuauc._metrics.selective import AURC
from gpuauc._metrics.thresholds import KS, EqualErrorRate, Objective, OperatingPoint, threshold_rule
from gpuauc._stats.band import ROCBand, table_band
from gpuauc._stats.bootstrap import BootstrapMethod, Resampling, bootstrap_auc, bootstrap_statistic
from gpuauc._stats.delong import DeLong
from gpuauc._stats.interval import IntervalMethod, interval_options, variance_interval
from gpuauc._stats.polyline import from_host, read_grid
from gpuauc._storage.pickling import public
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import Sample, read_columns


@public
class TieTable:
    """The distinct scores, falling, with the total of each class at each. See `tie_table`.

    It answers every question about the ranking without another sort, and is never changed. It
    pickles as NumPy arrays.

    Attributes
    ----------
    scores : array
        In the dtype of the scores, but float32 for bfloat16.
    pos, neg : array
        Rows as int64, or weights as float64.
    """

    __slots__ = ("_backend", "_dtype", "_origin", "_table")
    _backend: Backend
    _dtype: DType
    _origin: Origin
    _table: Table

    def __init__(self) -> None:
        raise TypeError("A TieTable is made by gpuauc.tie_table or by an Accumulator.")

    @classmethod
    def _of(cls, backend: Backend, table: Table, dtype: DType, origin: Origin) -> Self:
        """Wrap a backend's table of scores that had `dtype`."""
        self = object.__new__(cls)
        self._backend, self._table, self._dtype = backend, table, dtype.decoded
        self._origin = origin
        return self

    @property
    def scores(self) -> Array:
        return self._restored(self._table.scores)

    @property
    def pos(self) -> Array:
        return self._restored(self._table.pos)

    @property
    def neg(self) -> Array:
        return self._restored(self._table.neg)

    def __len__(self) -> int:
        return int(self._table.scores.shape[0])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} distinct {self._dtype.name} scores>"

    def __getstate__(self) -> dict[str, Any]:
        with self._scope():
            scores, pos, neg = map(self._backend.to_host, self._table[:3])
        return {"version": 1, "scores": scores, "pos": pos, "neg": neg}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise ValueError("This TieTable was pickled by a newer gpuauc; upgrade to read it.")
        self._backend, self._origin = choose("numpy", 0), Origin()
        self._table = Table(state["scores"], state["pos"], state["neg"])
        self._dtype = read_numbers(state["scores"], "scores").dtype

    def auc(self) -> float:
        """The area under the ROC curve: exact for counts, however many pairs there are."""
        return self._read(AUC())

    @shared_parameters
    def partial_auc(
        self,
        *,
        fpr: tuple[float, float] | None = None,
        tpr: tuple[float, float] | None = None,
        standardize: bool = False,
    ) -> float:
        """The area of the ROC curve over one range, with the curve interpolated at its ends.

        Parameters
        ----------
        {fpr, tpr, standardize}
        """
        return self._read(area_over(fpr, tpr, standardize))

    def average_precision(self) -> float:
        """The mean, over the positives, of the precision at their score."""
        return self._read(AveragePrecision())

    @shared_parameters
    def roc_curve(self, *, drop_intermediate: bool = True) -> tuple[Array, Array, Array]:
        """``fpr, tpr, thresholds``, at infinity and then at each distinct score, falling.

        Parameters
        ----------
        {roc.drop_intermediate}
        """
        with self._scope():
            points = roc_points(self._backend, self._table, self._dtype, drop_intermediate)
            fpr, tpr, thresholds = map(self._origin.restore, points)
        return fpr, tpr, thresholds

    @shared_parameters
    def precision_recall_curve(
        self, *, drop_intermediate: bool = False
    ) -> tuple[Array, Array, Array]:
        """``precision, recall, thresholds``, at each distinct score, rising.

        Parameters
        ----------
        {drop_intermediate}
        """
        with self._scope():
            points = precision_recall_points(self._backend, self._table, drop_intermediate)
            precision, recall, thresholds = map(self._origin.restore, points)
        return precision, recall, thresholds

    @shared_parameters
    def det_curve(self, *, drop_intermediate: bool = False) -> tuple[Array, Array, Array]:
        """``fpr, fnr, thresholds``, with thresholds rising, as `gpuauc.det_curve` gives them.

        Parameters
        ----------
        {drop_intermediate}
        """
        with self._scope():
            points = det_points(self._backend, self._table, self._dtype, drop_intermediate)
            fpr, fnr, thresholds = map(self._origin.restore, points)
        return fpr, fnr, thresholds

    @shared_parameters
    def operating_point(
        self,
        *,
        max_fpr: float | None = None,
        min_tpr: float | None = None,
        min_precision: float | None = None,
        costs: tuple[float, float] | None = None,
        maximize: Objective | None = None,
        equal_error: bool = False,
        threshold: float | None = None,
    ) -> OperatingPoint:
        """A threshold, given or chosen by one rule. A limit is always met, with no interpolation.

        Parameters
        ----------
        {max_fpr, min_tpr, min_precision, costs, maximize, equal_error, threshold}
        """
        metric = threshold_rule(
            max_fpr=max_fpr,
            min_tpr=min_tpr,
            min_precision=min_precision,
            costs=costs,
            maximize=maximize,
            equal_error=equal_error,
            threshold=threshold,
        )
        return self._read(metric)

    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the classes: the largest ``|TPR - FPR|``.

        Examples
        --------
        >>> tie_table([0, 0, 1, 1], [1, 3, 2, 4]).ks()
        0.5
        """
        return self._read(KS())

    def eer(self) -> float:
        """The equal error rate: where the ROC curve, interpolated, has ``FPR = 1 - TPR``.

        Examples
        --------
        >>> tie_table([0, 0, 1, 1], [1, 2, 2, 3]).eer()
        0.25
        """
        return self._read(EqualErrorRate())

    def aurc(self) -> float:
        """The area under the risk-coverage curve, for selective prediction. Lower is better.

        The positives are a model's correct predictions, and the scores its confidence. The area is
        the mean, over every k, of the share of errors among the k most confident rows. A tie counts
        as the mean over its orders. Whole weights count as that many rows; with any others, the
        coverage grows continuously.

        Examples
        --------
        >>> round(tie_table([1, 0, 1, 0], [4, 3, 2, 1]).aurc(), 4)
        0.3333
        """
        return self._read(AURC())

    @shared_parameters
    def min_dcf(self, *, p_target: float = 0.01, c_miss: float = 1.0, c_fa: float = 1.0) -> float:
        """The lowest detection cost of any threshold, as NIST's speaker evaluations define it.

        The cost is ``c_miss * p_target * FNR + c_fa * (1 - p_target) * FPR``. It is divided by that
        of accepting all rows or none, whichever is less, so the result is within [0, 1].

        Parameters
        ----------
        {p_target, c_miss}

        Examples
        --------
        >>> tie_table([0, 0, 1, 1], [1, 3, 2, 4]).min_dcf(p_target=0.05)
        0.5
        """
        return self._read(MinDCF.of(p_target, c_miss, c_fa))

    @shared_parameters
    def auc_interval(
        self,
        *,
        method: IntervalMethod = "auto",
        confidence_level: float = 0.95,
        n_resamples: int = 2000,
        rng: Any = None,
    ) -> Interval:
        """The AUC with a confidence interval, within [0, 1]. Not for weights.

        Parameters
        ----------
        method : {"auto", "delong", "delong-logit", "bootstrap"}
            The default has DeLong's variance, and is adjusted to hold its level on few rows and
            near 0 or 1. The others are not: the normal interval, as in R's pROC; the same on the
            scale of log odds; and the percentiles of a stratified bootstrap.
        {confidence_level, n_resamples, rng}
        """
        level, resampling = interval_options(method, confidence_level, n_resamples, rng)
        with self._scope():
            table = self._counts("auc_interval")
            if resampling is not None:
                return bootstrap_auc(self._backend, table, resampling)
            estimate = DeLong().of_table(self._backend, table)
        return variance_interval(method, estimate.auc, estimate.spread, level)

    @shared_parameters
    def bootstrap(
        self,
        statistic: Callable[[TieTable], float],
        *,
        method: BootstrapMethod = "auto",
        confidence_level: float = 0.95,
        n_resamples: int = 2000,
        rng: Any = None,
    ) -> Interval:
        """A confidence interval for any statistic, from resamples of the rows.

        Not for weights. One resampled table exists at a time, and none needs a sort.

        Parameters
        ----------
        statistic : callable
            Takes a `TieTable` and returns one number, as ``TieTable.average_precision`` does. If
            it is None, NaN or infinite on some resample, the interval is NaN, with a warning.
        method : {"auto", "percentile"}
            The default allows for rows ranked better or worse than any that were seen, by adding a
            few to the resamples. ``"percentile"`` adds none and resamples each class to its own
            size, so it is too narrow on few rows, and for any kind of precision.
        {confidence_level, n_resamples, rng}

        Examples
        --------
        >>> table = tie_table([0, 0, 1, 0, 1, 1] * 20, range(120))
        >>> found = table.bootstrap(lambda t: t.partial_auc(fpr=(0, 0.2)), n_resamples=200, rng=0)
        >>> found.low < found.estimate < found.high
        True
        """
        if not callable(statistic):
            raise TypeError(
                "statistic must be a function of a TieTable, such as "
                f"gpuauc.TieTable.average_precision, got {statistic!r}."
            )
        check_choice(method, "method", get_args(BootstrapMethod))
        options = Resampling.of(confidence_level, n_resamples, rng)

        def of_table(table: Table) -> float:
            value = statistic(TieTable._of(self._backend, table, self._dtype, self._origin))
            try:
                return math.nan if value is None else float(value)
            except (TypeError, ValueError):
                raise TypeError(
                    f"statistic must return one number, got {type(value).__name__}."
                ) from None

        with self._scope():
            table = self._counts("bootstrap")
            return bootstrap_statistic(self._backend, table, of_table, method, options)

    @shared_parameters
    def roc_band(
        self,
        *,
        fpr: Any = None,
        confidence_level: float = 0.95,
        n_resamples: int = 2000,
        rng: Any = None,
    ) -> ROCBand:
        """A pointwise band for the ROC curve: a confidence interval for the TPR at each FPR.

        Not for weights. After one pass over the table, the cost is grid points times resamples,
        however many rows there are.

        Parameters
        ----------
        fpr : array_like, optional
            The grid, rising within [0, 1]. By default 0, 0.01, ..., 1.
        {confidence_level, n_resamples, rng}

        Examples
        --------
        >>> band = tie_table([0, 0, 1, 0, 1, 1] * 20, range(120)).roc_band(fpr=[0.5], rng=0)
        >>> band.tpr.round(2), band.low < band.tpr, band.tpr < band.high
        (array([0.53]), array([ True]), array([ True]))
        """
        grid = np.arange(101) / 100 if fpr is None else read_grid(fpr)
        options = Resampling.of(confidence_level, n_resamples, rng)
        with self._scope():
            band = table_band(self._backend, self._counts("roc_band"), grid, options)
            arrays = (from_host(self._backend, values) for values in (grid, *band))
            return ROCBand(*map(self._origin.restore, arrays))

    def merged(self, other: TieTable) -> TieTable:
        """A new table of the rows of both, with this one's backend, array type and device.

        Examples
        --------
        >>> tie_table([0, 1], [1, 2]).merged(tie_table([0, 1], [2, 3])).auc()
        0.875
        """
        if not isinstance(other, TieTable):
            raise TypeError(f"other must be a TieTable, got {type(other).__name__}.")
        dtype = common_dtype(self._dtype, other._dtype)
        if dtype is None:
            raise TypeError(
                f"These tables have {self._dtype.name} and {other._dtype.name} scores, "
                "and no dtype holds both exactly; keep to one dtype, since converting may tie some."
            )
        backend = self._backend
        with self._scope():
            table = merge_tables(
                backend, [part._on(backend, dtype) for part in (self, other)], dtype
            )
        both = TieTable._of(backend, table, dtype, self._origin)
        return other._merged_into(self._merged_into(both))

    def _merged_into(self, both: TieTable) -> TieTable:
        """A merged table that has this one's rows, with any limits that they bring."""
        return both

    def _read(self, metric: Metric[Result]) -> Result:
        with self._scope():
            return run_one(metric, TableSource(self._backend, self._table))

    def _counts(self, method: str) -> Table:
        if is_weighted(self._backend, self._table):
            raise ValueError(
                f"{method} does not support sample_weight: weights do not say how many "
                "independent rows there were. Build the table without them, or give the rows to "
                "gpuauc.auc_interval with a weight_type."
            )
        return self._table

    def _on(self, backend: Backend, dtype: DType) -> Table:
        """This table in another backend's arrays, with wider scores."""
        weighted = is_weighted(self._backend, self._table)
        pos, neg = (
            backend.asarray(self._column(totals, FLOAT64 if weighted else INT64))
            for totals in (self._table.pos, self._table.neg)
        )
        return Table(widen(backend, self._column(self._table.scores, self._dtype), dtype), pos, neg)

    def _column(self, array: Array, dtype: DType) -> Column:
        return Column(array, dtype, on_gpu=self._backend.on_gpu)

    def _scope(self) -> AbstractContextManager[object]:
        # The caller's own array type tells the backend whose stream and allocator to use.
        scores = self._table.scores
        if self._backend.on_gpu and self._origin.xp is not None:
            anchor = read_numbers(self._origin.empty(), "")
            if anchor.on_gpu:
                return self._backend.scope(anchor)
        return self._backend.scope(self._column(scores, self._dtype))

    def _restored(self, array: Array) -> Array:
        with self._scope():
            restored = self._origin.restore(array)
        if isinstance(restored, np.ndarray):
            restored = restored.view()
            restored.flags.writeable = False
        return restored


@shared_parameters
def tie_table(
    y_true: Any,
    y_score: Any,
    *,
    average: Pooling = None,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> TieTable:
    """Total each class at each distinct score. An entry takes 16 bytes beside its score.

    Parameters
    ----------
    {y_true, y_score, pooled.average}
    {sample_weight, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> table = tie_table([1, 1, 0, 0], [3, 2, 2, 1])
    >>> table.scores, table.pos, table.neg
    (array([3, 2, 1]), array([1, 1, 0]), array([0, 1, 1]))
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels, scores, weights = read_columns(y_true, y_score, sample_weight)
    check_pooling(labels, average)
    sample = Sample.of(labels, scores, weights, policy, backend, pooled=average is None)
    with sample.scope():
        table = compute_table(sample)
    return TieTable._of(sample.backend, table, sample.key_dtype, Origin.of(y_score))

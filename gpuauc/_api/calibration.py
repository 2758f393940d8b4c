"""`brier_score`, `calibration_summary` and `calibrate`: scores as probabilities."""

from __future__ import annotations

import copy
import math
from typing import Any, Literal

from gpuauc._compute.estimates import infinite_loss
from gpuauc._compute.tables import compute_table
from gpuauc._dispatch import choose
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import BOOL, FLOAT64, Array
from gpuauc._inputs.read import read_numbers
from gpuauc._inputs.transfer import Origin
from gpuauc._metrics.area import undefined
from gpuauc._metrics.merge import widen
from gpuauc._metrics.running import both_totals, class_totals
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._stats.brier import no_probability_error, sample_brier_score
from gpuauc._stats.calibration import Isotonic, Platt
from gpuauc._stats.reliability import ENTRY_BYTES, CalibrationSummary, summarize_segments
from gpuauc._storage.pickling import public
from gpuauc._validation.classes import Pooling, check_pooling
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import whole_number
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy, missing_values_error
from gpuauc._validation.sample import Sample, read_columns

_MAPS: dict[str, type[Isotonic | Platt]] = {"isotonic": Isotonic, "platt": Platt}
_FIT_ENTRY_BYTES = 64
_MOST_BINS = 10**6


@shared_parameters
def brier_score(
    y_true: Any,
    y_prob: Any,
    *,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> float:
    """The mean squared difference between probabilities and outcomes, summed in float64.

    Parameters
    ----------
    {y_true}
    y_prob : array_like
        The probability of the positive class, within [0, 1].
    {sample_weight, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> brier_score([0, 1], [0.25, 0.5])
    0.15625
    """
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    sample = Sample.of(*read_columns(y_true, y_prob, sample_weight, "y_prob"), policy, backend)
    with sample.scope():
        return sample_brier_score(sample)


@shared_parameters
def calibration_summary(
    y_true: Any,
    y_prob: Any,
    *,
    sample_weight: Any = None,
    bins: int = 10,
    average: Pooling = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> CalibrationSummary:
    """How well probabilities match the outcomes: the losses, the bias, ECE, slope and intercept.

    Nothing is clipped. A figure that is infinite or undefined comes with an
    `UndefinedMetricWarning`, which names the cause.

    Parameters
    ----------
    {y_true}
    y_prob : array_like
        The probability of the positive class, within [0, 1].
    {sample_weight}
    bins : int
        How many bins of equal weight the ECE has. A tie goes whole into the lowest that it reaches.
    {pooled.average, pos_label, nan_policy, decimals, backend}

    Examples
    --------
    >>> found = calibration_summary([0, 0, 0, 1, 0, 1, 1, 1], [0.1] * 4 + [0.9] * 4)
    >>> round(found.log_loss, 4), round(found.ece, 4), round(found.slope, 4)
    (0.6547, 0.15, 0.5)
    """
    n_bins = whole_number(bins, "bins", 1, _MOST_BINS)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels, scores, weights = read_columns(y_true, y_prob, sample_weight, "y_prob")
    check_pooling(labels, average)
    sample = Sample.of(labels, scores, weights, policy, backend, pooled=average is None)
    chosen = sample.backend
    with sample.scope():
        table = compute_table(sample, ENTRY_BYTES * (1 + chosen.on_gpu))
        for end in (table.scores[-1:], table.scores[:1]):
            if not 0 <= (extreme := float(chosen.to_host(end)[0])) <= 1:
                raise no_probability_error(scores.name, extreme)
        totals, fields = class_totals(chosen, table), summarize_segments(chosen, table, n_bins)
    found = CalibrationSummary(**{name: values.item() for name, values in fields.items()})
    if found.log_loss == math.inf:
        warn(infinite_loss(scores.name), UndefinedMetricWarning)
    elif not all(totals):
        undefined(*totals, "The calibration slope, like the normalised entropy,")
    elif math.isnan(found.slope):
        warn(
            "The calibration slope and intercept are undefined: no finite pair fits best, as when "
            "y_prob separates the classes or has only one value.",
            UndefinedMetricWarning,
        )
    return found


@public
class Calibrator:
    """A fitted map from scores to probabilities: call it on scores. See `calibrate`.

    It pickles, and holds nothing on a device.

    Attributes
    ----------
    method : {"isotonic", "platt"}
    parameters : dict
        For ``"isotonic"``, the knots' ``scores`` and ``probabilities``, as `numpy.interp` takes
        them. For ``"platt"``, the ``slope`` and ``intercept`` of the logit.
    """

    __slots__ = ("_decimals", "_map", "_nan_policy")
    _map: Isotonic | Platt
    _decimals: int | None
    _nan_policy: NanPolicy

    def __init__(self) -> None:
        raise TypeError("A Calibrator is made by gpuauc.calibrate.")

    @classmethod
    def _of(cls, fitted: Isotonic | Platt, policy: InputPolicy) -> Calibrator:
        self = object.__new__(cls)
        self._map, self._decimals, self._nan_policy = fitted, policy.decimals, policy.nan_policy
        return self

    @property
    def method(self) -> str:
        return type(self._map).__name__.lower()

    @property
    def parameters(self) -> dict[str, Any]:
        return copy.deepcopy(self._map._asdict())

    def __repr__(self) -> str:
        return f"<Calibrator, {self.method}>"

    def __getstate__(self) -> dict[str, Any]:
        fit = {"method": self.method, "parameters": self.parameters}
        return {"version": 1, **fit, "decimals": self._decimals, "nan_policy": self._nan_policy}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] != 1:
            raise ValueError("This Calibrator was pickled by a newer gpuauc; upgrade to read it.")
        self._map = _MAPS[state["method"]](**state["parameters"])
        self._decimals, self._nan_policy = state["decimals"], state["nan_policy"]

    def __call__(self, y_score: Any, *, backend: str | None = None) -> Array:
        """float64 probabilities, with the shape, array type and device of the scores.

        The fit's `decimals` applies here too. A NaN or null is an error, unless the fit had
        ``nan_policy="omit"``; its probability is then NaN.
        """
        column = read_numbers(y_score, "y_score")
        chosen = choose(backend, column.size, column)
        xp = chosen.xp
        with chosen.scope(column):
            scores = chosen.asarray(chosen.to_float64(column, self._decimals))
            absent = xp.isnan(scores)
            if column.missing is not None:
                absent |= chosen.asarray(Column(column.missing.reshape(-1), BOOL))
            if self._nan_policy == "raise" and (count := int(xp.count_nonzero(absent))):
                raise missing_values_error(column.name, count)
            probabilities = self._map.apply(chosen, scores)
            probabilities[absent] = math.nan
            return Origin.of(y_score).restore(xp.reshape(probabilities, column.shape))


@shared_parameters
def calibrate(
    y_true: Any,
    y_score: Any,
    *,
    method: Literal["isotonic", "platt"] = "isotonic",
    average: Pooling = None,
    sample_weight: Any = None,
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Calibrator:
    """Fit a map from scores to probabilities on the tie table, as scikit-learn would on the rows.

    Fit it on rows that the model was not trained on. Scores are mapped as float64.

    Parameters
    ----------
    {y_true, y_score}
    method : {"isotonic", "platt"}
        ``"isotonic"`` is the best fit that never falls: straight between its knots, and level
        beyond them. ``"platt"`` is a sigmoid [1]_, and needs finite scores. Its prior takes
        weights as counts of rows, as scikit-learn's does, so give them a mean of 1 if they are not.
    {pooled.average, sample_weight, pos_label, nan_policy, decimals, backend}

    References
    ----------
    .. [1] Platt (1999), "Probabilistic outputs for support vector machines".

    Examples
    --------
    >>> calibrator = calibrate([0, 1, 0, 1], [1, 2, 3, 4])
    >>> calibrator([0, 2.5, 3.5, 9])
    array([0.  , 0.5 , 0.75, 1.  ])
    """
    if method not in list(_MAPS):
        raise ValueError(f"method must be 'isotonic' or 'platt', got {method!r}.")
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels, scores, weights = read_columns(y_true, y_score, sample_weight)
    check_pooling(labels, average)
    sample = Sample.of(labels, scores, weights, policy, backend, pooled=average is None)
    chosen = sample.backend
    with sample.scope():
        table = compute_table(sample, _FIT_ENTRY_BYTES)
        both_totals(chosen, table, "calibration")
        scores = Column(table.scores, sample.key_dtype.decoded, on_gpu=chosen.on_gpu)
        table = table._replace(scores=widen(chosen, scores, FLOAT64))
        return Calibrator._of(_MAPS[method].fit(chosen, table), policy)

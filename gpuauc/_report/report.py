"""`evaluate` and `Report`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, get_args

from gpuauc._docstrings import shared_parameters
from gpuauc._frames import Library, data_frame
from gpuauc._inputs.column import Column
from gpuauc._inputs.frames import named_columns
from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._metrics.cutoffs import check_threshold
from gpuauc._pickling import check_version, public
from gpuauc._report.extra import require
from gpuauc._report.formats import fixed, rows
from gpuauc._report.layout import defined, frame_columns
from gpuauc._report.output import write_text
from gpuauc._stats.inference import TestMethod
from gpuauc._stats.structure import LabelAverage, average_of
from gpuauc._validation.classes import one_column_advice
from gpuauc._validation.options import check_choice, check_confidence_level, check_max_fpr
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import is_vector
from gpuauc._validation.weights import WeightType, check_weight_type
from gpuauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpuauc._report.contents import Contents

DEFAULT_MAX_FPR = 0.05
DEFAULT_CONFIDENCE_LEVEL = 0.95


@public
class Report:
    """The figures and curves of one or more models on the same rows. See `evaluate`.

    It holds none of the rows. A notebook displays it as the page that `to_html` writes. The page
    and `plot` need the ``cli`` extra.
    """

    __slots__ = ("_contents",)
    _contents: Contents

    def __init__(self) -> None:
        raise TypeError("A Report is made by gpuauc.evaluate.")

    def __getstate__(self) -> dict[str, Any]:
        return {"version": 1, "contents": self._contents.as_tuples()}

    def __setstate__(self, state: Any) -> None:
        from gpuauc._report.contents import Contents

        if isinstance(state, tuple):  # Release 472c77f pickled the slots.
            state = {"version": 1, "contents": state[1]["_contents"]}
        check_version(state["version"], 1, "Report")
        self._contents = Contents.from_tuples(*state["contents"])

    def to_dict(self) -> dict[str, Any]:
        """A new copy of what `to_json` writes."""
        return self._contents.document()

    @shared_parameters
    def to_frame(self, library: Library = "pandas") -> Any:
        """A data frame with a row for each model, followed by one for each of its slices.

        The columns are `model`, `by` and `slice` (null in a row of the whole); `n_rows`, `n_pos`
        and `n_neg`; `auc`, `low`, `high` and `standard_error`; `difference`, `difference_low`,
        `difference_high` and `pvalue`, against the first model; `psi` and `too_small`.

        Parameters
        ----------
        {library}

        Examples
        --------
        >>> report = evaluate([0, 1, 0, 1], [1, 2, 4, 3], by={"shop": ["a", "a", "b", "b"]})
        >>> report.to_frame()["auc"].tolist()
        [0.5, 1.0, 0.0]
        """
        return data_frame(frame_columns(self._contents.summary), library)

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write strict JSON, whole or not at all. docs/command.md lists its fields."""
        write_text(path, self._contents.json())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with no scripts, whole or not at all."""
        require("Report.to_html", "jinja2", "matplotlib")
        from gpuauc._report.page import render_page

        write_text(path, render_page(self._contents))

    def plot(self) -> Figure:
        """Draw all the plots on a new figure of `matplotlib.pyplot`, and return it."""
        require("Report.plot", "matplotlib")
        from gpuauc._report.plots import overview

        return overview(self._contents)

    def __repr__(self) -> str:
        summary = self._contents.summary
        aucs = ", ".join(f"{name!r} {fixed(m['auc'])}" for name, m in summary["models"].items())
        return f"<Report on {rows(summary['counts']['n_rows'])}; AUC of {aucs}>"

    def _repr_html_(self) -> str:
        require("Displaying a Report", "jinja2", "matplotlib")
        from gpuauc._report.page import render_fragment

        return render_fragment(self._contents)


@shared_parameters
def evaluate(
    y_true: Any,
    y_scores: Any,
    *,
    average: LabelAverage = "macro",
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    groups: Any = None,
    by: Any = None,
    max_fpr: float = DEFAULT_MAX_FPR,
    threshold: float | Mapping[str, float] | None = None,
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
    method: TestMethod = "auto",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Report:
    """Measure and compare binary models on the same rows, as ``gpuauc report`` does.

    Each model's tie table is built by the backend and then copied to the host, one at a time, to
    take its curves. With only one class the figures are None, with a warning.

    Parameters
    ----------
    y_true : array_like
        A label for each row; a 0/1 matrix with a column for each label; or a stack of masks.
    y_scores : mapping of str to array_like, data frame, or array_like
        Each model's scores, by its name or in a column of its own. Every model is tested against
        the first. A lone array, or a data frame of one column, is a model named "score".
    average : {"macro", "micro"}
        For a label matrix: the means of the columns' figures, with no curves, thresholds or PSI;
        or the figures of all the cells pooled.
    sample_weight : array_like, optional
        A weight for each row. There are then no bands, and no intervals or tests unless there is
        a `weight_type`.
    {weight_type}
    groups : array_like, optional
        The user, patient or image of each row. This adds grouped AUC, and makes intervals and
        tests clustered. There are then no bands.
    by : array_like, mapping of str to array_like, or data frame, optional
        Each row's slice, such as its country or its month. Every slice gets its counts, AUC,
        interval, paired test and PSI. Each column is a slicing of its own, of at most 100,000
        slices; ``{"both": frame}`` crosses a frame's columns. The rows that lack a value are one
        more slice, whose name is None.
    max_fpr : float
        The limit of the operating point and of the partial AUC, in (0, 1].
    threshold : float or mapping of str to float, optional
        A threshold that is in use, for all the models or for each by its name. This adds the
        counts and rates there, with their intervals.
    {confidence_level}
    method : {"auto", "delong"}
        Intervals and tests that are adjusted to hold their level on few rows; or DeLong's as in
        R's pROC, with Wilson's intervals for the rates at a `threshold`.
    {pos_label, decimals, backend}
    nan_policy : {"raise", "omit"}
        With ``"omit"``, a row that lacks its label, its group or any model's score is left out for
        every model, and counted in the report.

    Examples
    --------
    >>> report = evaluate([0, 0, 1, 1], {"old": [1, 3, 2, 2], "new": [1, 3, 2, 4]})
    >>> report
    <Report on 4 rows; AUC of 'old' 0.5000, 'new' 0.7500>
    >>> report.to_dict()["models"]["new"]["comparison"]["difference"]
    0.25
    """
    from gpuauc._report.contents import Contents
    from gpuauc._report.models import ModelScores
    from gpuauc._report.summary import Settings

    max_fpr, level = check_max_fpr(max_fpr), check_confidence_level(confidence_level)
    check_choice(method, "method", get_args(TestMethod))
    check_weight_type(weight_type, sample_weight is not None, required=False)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels = read_labels(y_true, "y_true")
    models = _named(y_scores, labels)
    settings = Settings(max_fpr, level, _thresholds(threshold, list(models)), method)
    if settings.thresholds and average_of(labels, average) == "macro":
        raise ValueError(
            "threshold gives the counts of one column of labels; pass a column, or "
            "average='micro' to pool the cells."
        )
    slicings = _slicings(by, labels)
    data = ModelScores.read(
        labels, models, sample_weight, groups, policy, backend, slicings, weight_type, average
    )
    report = object.__new__(Report)
    report._contents = Contents.of(data, settings)
    if not defined(report._contents.summary):
        warn(report._contents.summary["warnings"][0], UndefinedMetricWarning)
    return report


def _named(y_scores: Any, labels: Column) -> Mapping[str, Any]:
    columns = named_columns(y_scores, "y_scores") if is_vector(labels) else None
    if columns is not None and len(columns) > 1:
        return columns
    if not isinstance(y_scores, Mapping):
        scores = read_numbers(y_scores, "y_scores")
        if is_vector(labels) and scores.size > scores.shape[0]:
            raise ValueError(
                f"y_scores has shape {scores.shape}; {one_column_advice('y_scores')}; or for "
                "several models a dict from each one's name to its scores, or a data frame."
            )
        return {"score": scores}
    if not y_scores:
        raise ValueError("y_scores is empty; pass at least one model's scores.")
    for name in y_scores:
        if not isinstance(name, str):
            raise TypeError(f"y_scores must have model names as keys, got {name!r}.")
    return y_scores


def _slicings(by: Any, labels: Column) -> dict[str, Column]:
    if by is None:
        return {}
    columns = by if isinstance(by, Mapping) else named_columns(by, "by")
    if columns is None:
        name = getattr(by, "name", None)
        return {name if isinstance(name, str) and name else "slice": read_ids(by, "by", labels)}
    for name in columns:
        if not isinstance(name, str):
            raise TypeError(f"by must have the columns' names as keys, got {name!r}.")
    return {name: read_ids(column, f"by[{name!r}]", labels) for name, column in columns.items()}


def _thresholds(threshold: Any, names: list[str]) -> dict[str, float]:
    if threshold is None:
        return {}
    if not isinstance(threshold, Mapping):
        return dict.fromkeys(names, check_threshold(threshold))
    if set(threshold) != set(names):
        raise ValueError(
            f"threshold has the keys {list(threshold)!r}; pass one for each model: {names!r}."
        )
    return {name: check_threshold(threshold[name], f"threshold[{name!r}]") for name in names}

"""`evaluate` and `Report`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, get_args

from gpuauc._inputs.ids import read_ids
from gpuauc._inputs.read import read_labels
from gpuauc._metrics.softmax import Normalization
from gpuauc._process.warnings import UndefinedMetricWarning, warn
from gpuauc._report.extra import require
from gpuauc._report.formats import fixed, rows
from gpuauc._report.output import write_text
from gpuauc._stats.inference import TestMethod
from gpuauc._stats.structure import LabelAverage, average_of
from gpuauc._storage.frames import Library, data_frame
from gpuauc._storage.pickling import check_version, public
from gpuauc._validation.docstrings import shared_parameters
from gpuauc._validation.options import check_choice, check_confidence_level, check_max_fpr
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.weights import WeightType, check_weight_type

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpuauc._report.contents import Contents

DEFAULT_MAX_FPR = 0.05
DEFAULT_CONFIDENCE_LEVEL = 0.95
_MOST_DRAWN_CLASSES = 40  # Each takes a band's resamples, and more could not be told apart.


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
        return {"version": 2, "contents": self._contents.as_tuples()}

    def __setstate__(self, state: Any) -> None:
        from gpuauc._report.contents import Contents

        if isinstance(state, tuple):  # Release 472c77f pickled the slots.
            state = {"version": 1, "contents": state[1]["_contents"]}
        check_version(state["version"], 2, "Report")
        self._contents = Contents.from_tuples(*state["contents"])

    def to_dict(self) -> dict[str, Any]:
        """A new copy of what `to_json` writes."""
        return self._contents.document()

    @shared_parameters
    def to_frame(self, library: Library = "pandas") -> Any:
        """A data frame with a row for each model, followed by one for each of its slices.

        The columns are `model`, `by` and `slice` (null in a row of the whole); `n_rows`, `n_pos`
        and `n_neg`; `auc`, `low`, `high` and `standard_error`; `difference`, `difference_low`,
        `difference_high` and `pvalue`, against the first model; `psi` and `too_small`. Every other
        figure of the JSON that some row has, except curves and gains, is named by its path, as in
        `average_precision`, `calibration_ece` or `at_threshold_intervals_fpr_low`. With several
        classes or labels, each `average` and each `class` has rows too.

        Parameters
        ----------
        {library}

        Examples
        --------
        >>> report = evaluate([0, 1, 0, 1], [1, 2, 4, 3], by={"shop": ["a", "a", "b", "b"]})
        >>> report.to_frame()["auc"].tolist()
        [0.5, 1.0, 0.0]
        """
        from gpuauc._report.frame import frame_columns

        return data_frame(frame_columns(self._contents.summary, self._contents.details), library)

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
    labels: Any = None,
    normalization: Normalization | None = None,
    metric: str | Sequence[str] | None = None,
    sample_weight: Any = None,
    weight_type: WeightType | None = None,
    groups: Any = None,
    by: Any = None,
    max_fpr: float = DEFAULT_MAX_FPR,
    min_tpr: float | None = None,
    p_target: float | None = None,
    threshold: float | Mapping[Any, float] | None = None,
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
    method: TestMethod = "auto",
    pos_label: Label | None = None,
    nan_policy: NanPolicy = "raise",
    decimals: int | None = None,
    backend: str | None = None,
) -> Report:
    """Measure and compare models on the same rows, as ``gpuauc report`` does.

    Each model's tie table is built by the backend and then copied to the host, one at a time, to
    take its curves. With only one class the figures are None, with a warning.

    Parameters
    ----------
    y_true : array_like
        A label or class for each row; a 0/1 matrix with a column for each label; or masks, stacked.
    y_scores : mapping of str to array_like, data frame, or array_like
        Each model's scores, by its name or in a column of its own. Every model is tested against
        the first. A lone array, or a data frame of one column, is a model named "score".
        For over two classes, or a label matrix, a model's scores have a column for each, and data
        frames are matched by their columns' names.
    average : {"macro", "weighted", "micro"}
        For several classes or labels, the average whose figures are a model's own. The first two
        also give every average, and each class against the rest, with curves for up to 40.
        "micro" gives only the figures of all the cells pooled.
    labels : array_like, optional
        The class of each column, in rising order; or the names of a label matrix's columns.
    normalization : {"softmax", "none"}, optional
        For multiclass scores outside [0, 1]: take the softmax of logits, or rank them as given.
    metric : str or list of str, optional
        Any that `metric_interval` takes. Each gets an interval and a paired test, as AUC does.
    sample_weight : array_like, optional
        A weight for each row. There are then no bands, and no intervals or tests unless there is
        a `weight_type`.
    {weight_type}
    groups : array_like, optional
        The user, patient or image of each row. This adds grouped AUC, and makes intervals and
        tests clustered. There are then no bands.
    by : array_like, mapping of str to array_like, or data frame, optional
        Each row's slice, such as its country or its month. Every slice gets its counts, AUC,
        average precision, calibration, rates and `metric`, and its PSI if that is above chance.
        Each column is a slicing of its own, of at most 100,000 slices; ``{"both": frame}`` crosses
        a frame's columns. The rows that lack a value are one more slice, whose name is None.
    max_fpr : float
        The limit of the operating point and of the partial AUC, in (0, 1].
    min_tpr : float, optional
        Adds the operating point with the lowest FPR that has this recall.
    p_target : float, optional
        Adds the minimum detection cost (minDCF) at this prior of a positive, with equal costs.
    threshold : float or mapping, optional
        A threshold that is in use: for all, or for each model or each class by its name. This adds
        the counts and rates there, with their intervals.
    {confidence_level}
    method : {"auto", "delong"}
        Intervals and tests that are adjusted to hold their level on few rows; or DeLong's as in
        R's pROC, with Wilson's intervals for the rates at a `threshold`.
    {pos_label, decimals, backend}
    nan_policy : {"raise", "omit"}
        With ``"omit"``, a row that lacks its label, its group or any model's score is left out for
        every model, and counted in the report. Of a label matrix, only the cell is left out.

    Examples
    --------
    >>> report = evaluate([0, 0, 1, 1], {"old": [1, 3, 2, 2], "new": [1, 3, 2, 4]})
    >>> report
    <Report on 4 rows; AUC of 'old' 0.5000, 'new' 0.7500>
    >>> report.to_dict()["models"]["new"]["comparison"]["difference"]
    0.25
    """
    from gpuauc._compute.measures import Measure
    from gpuauc._report import arguments
    from gpuauc._report.classes import Classes
    from gpuauc._report.contents import Contents
    from gpuauc._report.layout import defined
    from gpuauc._report.models import ModelScores
    from gpuauc._report.settings import Settings, check_min_tpr, check_p_target

    max_fpr, level = check_max_fpr(max_fpr), check_confidence_level(confidence_level)
    check_choice(method, "method", get_args(TestMethod))
    check_weight_type(weight_type, sample_weight is not None, required=False)
    asked = metric if isinstance(metric, list | tuple) else [] if metric is None else [metric]
    metrics = [Measure.of(name, max_fpr, groups is not None).name for name in asked]
    limits = check_min_tpr(min_tpr, "min_tpr"), check_p_target(p_target, "p_target")
    policy = InputPolicy.of(pos_label, nan_policy, decimals)

    truth = read_labels(y_true, "y_true")
    names_classes = labels is not None or normalization is not None
    models = arguments.read_models(y_scores, truth, names_classes)
    is_plainly_one = names_classes or isinstance(y_scores, Mapping)
    columns = None if is_plainly_one else next(iter(models.values())).names
    slicings = arguments.read_slicings(by, truth)
    ids = None if groups is None else read_ids(groups, "groups", truth)
    truth, models, policy, classes = arguments.one_vs_rest(
        truth, models, labels, normalization, policy, backend
    )
    arguments.check_are_classes(columns, classes)
    names = []
    if average_of(truth, average) in ("macro", "weighted"):
        names = classes or arguments.label_names(truth, models, labels)
    thresholds = arguments.read_thresholds(threshold, list(models), names)
    settings = Settings(max_fpr, level, thresholds, method, metrics, *limits)

    def read(wanted: LabelAverage) -> ModelScores:
        own = slicings if wanted == average else {}
        return ModelScores.read(
            truth, models, sample_weight, ids, policy, backend, own, weight_type, wanted
        ).of_classes(len(classes or ()))

    study = Classes.of_cells(read, average, names, bool(classes)) if names else read(average)
    report = object.__new__(Report)
    report._contents = Contents.of(study, settings, most_classes=_MOST_DRAWN_CLASSES)
    if not defined(report._contents.summary["models"]):
        warn(report._contents.summary["warnings"][0], UndefinedMetricWarning)
    return report

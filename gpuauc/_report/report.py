"""`evaluate` and `Report`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from gpuauc._docstrings import shared_parameters
from gpuauc._files import atomic_write
from gpuauc._inputs.column import Column
from gpuauc._inputs.read import read_labels, read_numbers
from gpuauc._pickling import check_version, public
from gpuauc._report.extra import require
from gpuauc._report.formats import fixed, rows
from gpuauc._validation.options import check_max_fpr
from gpuauc._validation.policy import InputPolicy, Label, NanPolicy
from gpuauc._validation.sample import is_vector
from gpuauc._warnings import UndefinedMetricWarning, warn

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from gpuauc._report.contents import Contents

DEFAULT_MAX_FPR = 0.05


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

    def to_json(self, path: str | os.PathLike[str]) -> None:
        """Write strict JSON, whole or not at all. docs/command.md lists its fields."""
        _write(path, self._contents.json())

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page with no scripts, whole or not at all."""
        require("Report.to_html", "jinja2", "matplotlib")
        from gpuauc._report.page import render_page

        _write(path, render_page(self._contents))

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
    sample_weight: Any = None,
    groups: Any = None,
    max_fpr: float = DEFAULT_MAX_FPR,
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
        The labels.
    y_scores : mapping of str to array_like, or array_like
        Each model's scores, by its name. Every model is tested against the first. A lone array
        is a model named "score".
    sample_weight : array_like, optional
        A weight for each row. There are then no intervals, tests or bands.
    groups : array_like, optional
        The user, patient or image of each row. This adds grouped AUC, and makes intervals and
        tests clustered. There are then no bands.
    max_fpr : float
        The limit of the operating point and of the partial AUC, in (0, 1].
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

    max_fpr = check_max_fpr(max_fpr)
    policy = InputPolicy.of(pos_label, nan_policy, decimals)
    labels = read_labels(y_true, "y_true")
    data = ModelScores.read(
        labels, _named(y_scores, labels), sample_weight, groups, policy, backend
    )
    report = object.__new__(Report)
    report._contents = Contents.of(data, max_fpr)
    if not report._contents.drawings:
        warn(report._contents.summary["warnings"][0], UndefinedMetricWarning)
    return report


def _named(y_scores: Any, labels: Column) -> Mapping[str, Any]:
    if not isinstance(y_scores, Mapping):
        scores = read_numbers(y_scores, "y_scores")
        if is_vector(labels) and scores.size > scores.shape[0]:
            raise ValueError(
                f"y_scores has shape {scores.shape}; pass the positive class's column, or for "
                "several models a dict from each one's name to its scores."
            )
        return {"score": scores}
    if not y_scores:
        raise ValueError("y_scores is empty; pass at least one model's scores.")
    for name in y_scores:
        if not isinstance(name, str):
            raise TypeError(f"y_scores must have model names as keys, got {name!r}.")
    return y_scores


def _write(path: str | os.PathLike[str], text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())

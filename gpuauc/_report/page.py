"""The report as HTML: no scripts, and nothing fetched."""

from __future__ import annotations

import base64
import functools
from typing import Any

import jinja2

from gpuauc._compute.measures import KINDS
from gpuauc._report import formats
from gpuauc._report.contents import Contents
from gpuauc._report.layout import averages, defined, headlines, metric_title, slicings
from gpuauc._report.plots import plots_of, render
from gpuauc._report.style import COLORS

_FILTERS = ("amount", "fixed", "percent", "printable", "pvalue", "span", "threshold", "times")
_MOST_SLICES, _MOST_ROWS = 100, 1000  # For each column; and in all, to keep the page small.


def render_page(contents: Contents) -> str:
    return _fill("page.html", contents)


def render_fragment(contents: Contents) -> str:
    """The page's body, with styles that reach nothing else in a notebook."""
    return _fill("report.html", contents)


def _fill(template: str, contents: Contents) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gpuauc._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name in _FILTERS:
        environment.filters[name] = getattr(formats, name)
    environment.filters["sentence"] = lambda text: text[:1].upper() + text[1:]
    summary = contents.summary
    models = [
        {"name": name, "color": COLORS[index % len(COLORS)], **model, **contents.details[name]}
        for index, (name, model) in enumerate(defined(contents.rankings).items())
    ]
    colors = {model["name"]: model["color"] for model in models}
    judged = [
        {**model, "name": name, "color": colors.get(name)}
        for name, model in headlines(summary).items()
    ]
    # The slices of a chosen average come before those of the classes.
    sliced = [slicings(summary["models"])] if summary["task"] != "binary" else []
    sliced += [slicings(contents.rankings)] if contents.drawings or not sliced else []
    n_rows = sum(len(slices[0].models) for each in sliced for slices in each.values())
    n_shown = min(_MOST_SLICES, max(_MOST_ROWS // max(n_rows, 1), 5))
    # As images, the drawings cannot clash with each other's ids or the page's styles.
    pictures = [
        (plot, base64.b64encode(render(plot, contents, "svg")).decode())
        for plot in plots_of(contents)
    ]
    values: dict[str, Any] = summary | {
        "names": list(summary["models"] or contents.rankings),
        "models": models,
        "pictures": pictures,
        "colors": colors,
        "judged": judged,
        "means": averages(summary),
        "n_classes": len(contents.rankings) // max(len(summary["models"]), 1),
        "slicings": [each for each in sliced if each],
        "n_shown": n_shown,
        "rates": formats.RATES,
        "slice_rates": formats.SLICE_RATES,
        "calibration_names": formats.CALIBRATION,
        "kinds": KINDS,
        "metric_title": functools.partial(metric_title, summary),
    }
    return environment.get_template(template).render(values)

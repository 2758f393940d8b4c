"""The report as HTML: no scripts, and nothing fetched."""

from __future__ import annotations

import base64
from typing import Any

import jinja2

from gpuauc._report import formats
from gpuauc._report.contents import Contents
from gpuauc._report.layout import defined, slicings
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
    summary = contents.summary
    models = [
        {"name": name, "color": COLORS[index % len(COLORS)], **model, **contents.details[name]}
        for index, (name, model) in enumerate(defined(summary).items())
    ]
    sliced = slicings(summary)
    n_shown = min(_MOST_SLICES, max(_MOST_ROWS // max(len(models) * len(sliced), 1), 5))
    # As images, the drawings cannot clash with each other's ids or the page's styles.
    pictures = [
        (plot, base64.b64encode(render(plot, contents, "svg")).decode())
        for plot in plots_of(contents)
    ]
    values: dict[str, Any] = summary | {
        "names": list(contents.rankings),
        "models": models,
        "pictures": pictures,
        "slicings": sliced,
        "n_shown": n_shown,
        "rates": formats.RATES,
        "average_names": formats.AVERAGES,
    }
    return environment.get_template(template).render(values)

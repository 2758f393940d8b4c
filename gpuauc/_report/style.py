"""What all the plots share: colours, type, and the names of models."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style

from gpuauc._report.contents import Contents
from gpuauc._report.formats import printable

# Most are from Okabe and Ito's palette for colour-blind readers.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#5b4b9e", "#56b4e9", "#e69f00", "#7a5c3e")
_DASHES = ("-", "--", "-.", ":")
INK, GREY = "#1f2933", "#7b8794"
_LABEL_LENGTH = 28
LEGEND_ENTRIES = 12

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # A model's name may hold dollar signs.
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#cbd2d9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": "#edf0f3",
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.7,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "none",
    "svg.fonttype": "none",  # The browser has fonts for every script.
    "svg.hashsalt": "gpuauc",
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def styles(contents: Contents) -> Iterator[tuple[str, dict[str, Any]]]:
    """Of each model that has a drawing."""
    for index, name in enumerate(contents.drawings):
        lap, color = divmod(index, len(COLORS))
        yield name, {"color": COLORS[color], "linestyle": _DASHES[lap % len(_DASHES)]}


def label(name: str) -> str:
    """Long names tend to differ at their ends."""
    text, half = printable(name), _LABEL_LENGTH // 2
    return text if len(text) <= _LABEL_LENGTH else f"{text[: half - 1]}…{text[-half:]}"

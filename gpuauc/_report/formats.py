"""Numbers and users' text as people read them, the same in a terminal, a page and a plot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

ABSENT = "n/a"
RATES = {
    "tpr": "TPR (recall)",
    "specificity": "specificity",
    "precision": "precision",
    "npv": "NPV",
    "f1": "F1",
}
SLICE_RATES = {"fpr": "FPR", "tpr": "TPR (recall)", "precision": "precision"}
CALIBRATION = {
    "log_loss": "log loss",
    "normalized_entropy": "normalized entropy",
    "brier_score": "Brier score",
    "predicted_over_observed": "predicted / observed",
    "ece": "ECE",
    "slope": "slope",
    "intercept": "intercept",
}
AVERAGES = {"macro": "macro", "weighted": "weighted", "micro": "micro", "ovo": "one-vs-one"}


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that none acts on a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def fixed(value: float | str | None, sign: str = "") -> str:
    return ABSENT if value is None else f"{float(value):{sign}.4f}"


def span(bounds: Mapping[str, Any] | None, sign: str = "") -> str:
    if bounds is None or bounds["low"] is None:
        return ABSENT
    return f"{fixed(bounds['low'], sign)} to {fixed(bounds['high'], sign)}"


def pvalue(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else fixed(value)


def percent(share: float | None) -> str:
    if share is None:
        return ABSENT
    digits = 8 if share > 0.999 else 3  # Only the whole should read as 100%.
    return np.format_float_positional(100 * share, digits, fractional=False, trim="-") + "%"


def times(ratio: float | str | None) -> str:
    return f"{ratio:,.2f}" if isinstance(ratio, float) else str(ratio or ABSENT)


def amount(total: float | None) -> str:
    """A count of rows, or a sum of weights."""
    if total is None:
        return ABSENT
    return f"{total:,}" if isinstance(total, int) else f"{total:,.6g}"


def rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def threshold(value: float | str | None) -> str:
    """In full, since a rounded threshold selects other rows."""
    return "none" if value is None else str(value).removesuffix(".0")

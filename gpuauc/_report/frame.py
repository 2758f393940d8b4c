"""A summary as the columns of a data frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuauc._report.layout import Fields, by_model

_NAMES = ("model", "by", "slice")
_LAST_NAMES = ("class", "average")
_COUNTS = ("n_rows", "n_pos", "n_neg")
_SHORTER = {
    "interval_low": "low",
    "interval_high": "high",
    "interval_standard_error": "standard_error",
    "comparison_difference": "difference",
    "comparison_low": "difference_low",
    "comparison_high": "difference_high",
    "comparison_pvalue": "pvalue",
    "comparison_statistic": "statistic",
}
_ALWAYS = (*_COUNTS, "auc", *list(_SHORTER.values())[:-1], "psi")
_NO_FIGURES = {"name", "column", "against", "counts", "slices", "classes", "averages", "too_small"}
_CURVES = {"roc", "band", "gains"}


def frame_columns(summary: Fields, details: dict[str, Fields]) -> Fields:
    """The numbers of each row are named by their paths in the JSON."""
    names, records, too_small = [], [], []
    for place, counts, fields in _wholes(summary, details):
        parts = [(None, None, counts | fields)]
        for column, slices in (fields.get("slices") or {}).items():
            parts += [(column, each["name"], each) for each in slices]
        for column, name, own in parts:
            names.append(place | {"by": column, "slice": name})
            records.append(dict(_numbers(own)))
            too_small.append(own.get("too_small", False))

    def numbers(key: str) -> Any:
        values = [record.get(key) for record in records]
        are_whole = all(isinstance(value, int) for value in values)
        return values if are_whole else np.array(values, np.float64)

    further = dict.fromkeys(key for record in records for key in record if key not in _ALWAYS)
    return {
        **{key: [each[key] for each in names] for key in _NAMES},
        **{key: numbers(key) for key in _ALWAYS},
        "too_small": too_small,
        **{
            key: [each[key] for each in names] for key in _LAST_NAMES if summary["task"] != "binary"
        },
        **{key: numbers(key) for key in further},
    }


def _wholes(summary: Fields, details: dict[str, Fields]) -> Iterator[tuple[Fields, Fields, Fields]]:
    """Each model, and then its other averages and its classes: names, counts and figures."""
    counts, chosen = summary["counts"], summary["average"]
    for model, own in by_model(summary).items():
        place = {"model": model, "class": None, "average": chosen}
        yield place, counts, summary["models"][model] | ({} if own else details[model])
        for average, fields in own.averages.items() if own else ():
            if average != chosen:
                yield place | {"average": average}, counts, fields
        for name, title, fields in own.classes if own else ():
            yield (
                place | {"class": name, "average": None},
                fields["counts"],
                fields | details[title],
            )


def _numbers(fields: Fields, path: str = "") -> Iterator[tuple[str, float]]:
    for key, value in fields.items():
        if value is None or key in _NO_FIGURES or key in _CURVES:
            continue
        if isinstance(value, dict):
            yield from _numbers(value, f"{path}{key}_")
        else:  # JSON spells the infinities.
            yield (
                _SHORTER.get(path + key, path + key),
                float(value) if type(value) is str else value,
            )

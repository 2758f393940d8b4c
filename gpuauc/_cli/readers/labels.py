"""Which rows are positive, however the labels are spelled."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import NamedTuple

import numpy as np

from gpuauc._cli.readers.source import MISSING, Source, absent_rows, caseless, quoted
from gpuauc._inputs.dtypes import HostArray

_STANDARD = ((0, 1), (-1, 1), ("false", "true"), ("no", "yes"))
_MAX_LISTED = 6


class Labels(NamedTuple):
    is_positive: HostArray
    absent: HostArray


@dataclass
class _Class:
    spelling: str
    first_row: int
    rows: HostArray


def read_labels(source: Source, name: str, positive: str | None, decimal: str) -> Labels:
    keys = source.keys(name)
    absent = absent_rows(keys)
    keys, unseen = np.ma.getdata(keys), ~absent
    classes: dict[object, _Class] = {}
    # One pass for each spelling. Labels have few, and a column that has many is soon refused.
    while unseen.any() and len(classes) < _MAX_LISTED:
        row = int(unseen.argmax())
        rows = unseen & (keys == keys[row])
        unseen ^= rows
        spelling = source.cell(name, row).strip()
        meaning = _meaning(spelling, decimal)
        if meaning in MISSING:
            absent |= rows
        elif meaning in classes:
            classes[meaning].rows |= rows
        else:
            classes[meaning] = _Class(spelling, row, rows)

    found = ", ".join(quoted(label.spelling) for label in classes.values())
    if unseen.any():
        raise ValueError(
            f"Column {name!r} has more than two labels: {found} and others; "
            "--label must name a column of two classes."
        )
    if len(classes) > 2:
        odd = min(reversed(classes.values()), key=lambda label: int(np.count_nonzero(label.rows)))
        raise ValueError(
            f"Column {name!r} has more than two labels: {found}. "
            f"{quoted(odd.spelling)} is in {source.place(name, odd.first_row)}; "
            "remove any totals row, and keep two classes."
        )
    chosen: object
    if positive is None:
        chosen = next((pair[1] for pair in _STANDARD if set(classes) <= set(pair)), None)
        if chosen is None:
            raise ValueError(
                f"Column {name!r} has the labels {found}; name the positive one with --positive."
            )
    elif (chosen := _meaning(positive.strip(), decimal)) not in classes and classes:
        raise ValueError(f"--positive {positive!r} is not in column {name!r}, which has {found}.")
    return Labels(classes[chosen].rows if chosen in classes else np.zeros_like(absent), absent)


def _meaning(spelling: str, decimal: str) -> object:
    """What the spellings of one label share: 1, +1 and 1.0, or Yes and YES."""
    try:
        number = Decimal(spelling.replace("\N{MINUS SIGN}", "-").replace(decimal, "."))
    except InvalidOperation:
        return caseless(spelling)
    return number if number.is_finite() else caseless(spelling)

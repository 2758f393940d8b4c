"""Which class or slice each row is in, however its label is spelled."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from gpuauc._cli.readers.items import advice_for_label_matrix
from gpuauc._cli.readers.source import (
    MISSING,
    RowReader,
    TooManyValues,
    absent_rows,
    caseless,
    listed,
    quoted,
)
from gpuauc._inputs.dtypes import HostArray
from gpuauc._report.formats import rows as count_of_rows

_STANDARD = ((0, 1), (-1, 1), ("false", "true"), ("no", "yes"))
_MAX_LISTED = 6
_MAX_SPELLINGS = 10_000
_LIST_OF_LABELS = re.compile(r"\s*\[\s*(?:(?:[01][.0]*+|true|false)[,\s]*+){2,}\]\s*", re.I)
_TWO_CLASSES = "--label must name a column of two classes, unless each has a --class VALUE=COL"


@dataclass
class _Class:
    spelling: str
    first_row: int
    n_rows: int = 0
    keys: list[Any] = field(default_factory=list)
    """One for each way in which it is spelled."""


def read_labels(source: RowReader, name: str, positive: str | None, decimal: str) -> HostArray:
    """Whether each row is positive. A row with no label is masked."""
    try:
        keys = source.keys(name, _MAX_SPELLINGS)
    except TooManyValues as error:
        _check_is_one_label(name, source.cell(name, 0))
        raise ValueError(
            f"Column {name!r} has more than two labels: {error.count:,}; {_TWO_CLASSES}."
        ) from None
    classes, absent = _census(source, name, keys, decimal)
    if len(classes) > 2 or positive is None:
        for label in classes.values():
            _check_is_one_label(name, label.spelling)
    if len(classes) > 2:
        raise _too_many_labels(source, name, list(classes.values()))
    found = ", ".join(quoted(label.spelling) for label in classes.values())
    chosen: object
    if positive is None:
        chosen = next((pair[1] for pair in _STANDARD if set(classes) <= set(pair)), None)
        if chosen is None:
            raise ValueError(
                f"Column {name!r} has the labels {found}; name the positive one with --positive."
            )
    elif (chosen := _meaning(positive.strip(), decimal)) not in classes and classes:
        raise ValueError(f"--positive {positive!r} is not in column {name!r}, which has {found}.")
    positives = classes[chosen].keys if chosen in classes else []

    def classify(block: HostArray) -> HostArray:
        mask = absent_rows(block) | _among(block, absent)
        return np.ma.masked_array(_among(block, positives), mask)

    return source.store.map(classify, keys)


def read_classes(source: RowReader, name: str, classes: Sequence[str], decimal: str) -> HostArray:
    """The place of each row's label among `classes`. A row with no label is masked."""
    places = {_meaning(label.strip(), decimal): place for place, label in enumerate(classes)}
    if len(places) < len(classes):
        raise ValueError(f"The classes {listed(classes)} name one label twice.")
    try:
        codes, texts = read_texts(source, name, len(classes) + _MAX_SPELLINGS)
    except TooManyValues as error:
        raise ValueError(
            f"Column {name!r} has {error.count:,} labels, but there are {len(classes):,} classes."
        ) from None
    table = np.full(len(texts) + 1, -1, np.min_scalar_type(-len(classes)))
    for code, text in enumerate(texts):
        if (meaning := _meaning(text, decimal)) in places:
            table[code] = places[meaning]
        elif meaning not in MISSING:
            _check_is_one_label(name, text)
            row = int(np.ma.filled(codes == code, False).argmax())
            raise ValueError(
                f"Column {name!r} has the label {quoted(text)} in {source.place(name, row)}, "
                f"which is not one of the classes {listed(classes)}."
            )
    return source.store.map(
        lambda block: np.ma.masked_less(table[np.ma.filled(block, -1)], 0), codes
    )


def read_texts(source: RowReader, name: str, most: int) -> tuple[HostArray, list[str]]:
    """The column's distinct cells in order, and each row's place among them, or a mask."""
    keys = source.keys(name, most)
    blocks = (keys[rows] for rows in source.store.blocks(len(keys)))
    distinct = np.unique(np.concat([np.unique(np.ma.getdata(b)[~absent_rows(b)]) for b in blocks]))
    if len(distinct) > most:
        raise TooManyValues(len(distinct))
    texts = source.texts(name)

    def places(block: HostArray) -> HostArray:
        found = np.searchsorted(distinct, np.ma.getdata(block))
        return np.ma.masked_array(
            found.astype(np.min_scalar_type(-len(texts) - 1)), absent_rows(block)
        )

    return source.store.map(places, keys), texts


def _census(
    source: RowReader, name: str, keys: HostArray, decimal: str
) -> tuple[dict[object, _Class], list[Any]]:
    """The classes by their meaning, and the keys that spell a missing label."""
    classes: dict[object, _Class] = {}
    absent = _Class("", 0)
    known: dict[Any, _Class] = {}
    for rows in source.store.blocks(len(keys)):
        block, unseen = np.ma.getdata(keys[rows]), ~absent_rows(keys[rows])
        # One pass for each spelling. Labels have few, and a column that has many is soon refused.
        while unseen.any():
            index = int(unseen.argmax())
            if (key := block[index]) not in known:
                if len(classes) == _MAX_LISTED:
                    _check_is_one_label(name, source.cell(name, rows.start + index))
                    raise ValueError(
                        f"Column {name!r} has more than two labels: "
                        f"{listed([label.spelling for label in classes.values()])} and others; "
                        f"{_TWO_CLASSES}."
                    )
                row = rows.start + index
                spelling = source.cell(name, row).strip()
                meaning = _meaning(spelling, decimal)
                is_absent = meaning in MISSING
                known[key] = (
                    absent if is_absent else classes.setdefault(meaning, _Class(spelling, row))
                )
                known[key].keys.append(key)
            same = unseen & (block == key)
            unseen ^= same
            known[key].n_rows += int(np.count_nonzero(same))
    return classes, absent.keys


def _check_is_one_label(name: str, cell: str) -> None:
    if _LIST_OF_LABELS.fullmatch(cell):
        raise ValueError(f"Column {name!r} has {quoted(cell)}; {advice_for_label_matrix(name)}.")


def _among(block: HostArray, keys: list[Any]) -> HostArray:
    found = np.zeros(block.shape, bool)
    for key in keys:
        found |= np.ma.getdata(block) == key
    return found


def _too_many_labels(source: RowReader, name: str, classes: list[_Class]) -> ValueError:
    found = ", ".join(
        f"{quoted(label.spelling)} ({count_of_rows(label.n_rows)})" for label in classes
    )
    _, second, *others = sorted(classes, key=lambda label: -label.n_rows)
    remedy = _TWO_CLASSES
    if second.n_rows > 1 and all(label.n_rows == 1 for label in others):
        odd = others[-1]
        remedy = (
            f"{quoted(odd.spelling)} is in {source.place(name, odd.first_row)}; "
            "remove any totals row or repeated header, and keep two classes"
        )
    return ValueError(f"Column {name!r} has more than two labels: {found}. {remedy}.")


def _meaning(spelling: str, decimal: str) -> object:
    """What the spellings of one label share: 1, +1 and 1.0, or Yes and YES."""
    try:
        number = Decimal(spelling.replace("\N{MINUS SIGN}", "-").replace(decimal, "."))
    except InvalidOperation:
        return caseless(spelling)
    return number if number.is_finite() and "_" not in spelling else caseless(spelling)

"""Items of list and struct columns, named as in ``probs[1]`` and ``pred.a``."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from gpuauc._cli.readers.source import matches

Step: TypeAlias = int | str
"""The place of an item in a list, from 0, or the name of a field."""

_LAST_STEP = re.compile(r"(.+)(?:\[(\d{1,9})\]|\.([^.\[\]]+))", re.DOTALL)
_FIELD = re.compile(
    r"""[{,]\s*['"]?([^'"{},:=]+)['"]?\s*[:=]"""
)  # Of a struct, an object or a map.


class Item(NamedTuple):
    column: str
    steps: tuple[Step, ...] = ()


def split_item(name: str, header: Sequence[str], *, fields: bool = True) -> Item | None:
    """The longest start of the name that is a column, and the steps into it; None if none is."""
    steps: tuple[Step, ...] = ()
    while not matches(name, header):
        found = _LAST_STEP.fullmatch(name)
        if not found or (found[3] and not fields):
            return None
        name, steps = found[1], (found[3] or int(found[2]), *steps)
    return Item(name, steps)


def last_index(name: str) -> int:
    """The 1 of ``logits[1]``."""
    return int(name.rpartition("[")[2].removesuffix("]"))


def advice_for_cell(name: str, cell: str) -> str | None:
    """How to name one number of a cell that prints as a list or a struct."""
    fields = _FIELD.findall(cell) if cell.lstrip().startswith("{") else []
    is_vector = {"type", "values"} <= set(fields)  # As Spark ML stores one.
    if fields and not is_vector:
        forms = " or ".join(repr(f"{name}.{field}") for field in fields[:3])
        return f"in Parquet or JSON, name the field that holds the score, as in {forms}"
    if not is_vector and not re.fullmatch(r"\s*\[.*\]\s*", cell, re.DOTALL):
        return None
    return advice_for_list(name, 2 if is_vector else len(re.findall(r"[^][,\s]+", cell)))


def advice_for_list(name: str, length: int) -> str:
    if length < 2:
        return f"name its one item, as in {name + '[0]'!r}"
    return f"name the positive class's item by its place from 0, as in {name + '[1]'!r}"


def advice_for_label_matrix(name: str) -> str:
    return (
        f"each row has several labels, so score one at a time, as in --label {name + '[0]'!r} with "
        "that label's --score, or repeat both with --multilabel, or give each row's class in one "
        "column"
    )

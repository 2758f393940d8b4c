"""What every kind of file offers, and how a column is found by its name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gpuauc._inputs.dtypes import HostArray

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
"""What R, spreadsheets, pandas and databases write for no value, in lower case."""

_LISTED = 40
_SPACING = re.compile(r"^#|[\s_]+")  # numpy.savetxt starts its header with #.


class TextOptions(NamedTuple):
    """How delimited text is written."""

    decimal: str = "."
    skip: int | None = None
    """The lines above the header; None to look for it."""
    encoding: str = "utf-8"


class Source(Protocol):
    """Columns of one length, by the names that the user gave. Empty cells are masked."""

    def __len__(self) -> int: ...

    def numbers(self, name: str) -> HostArray:
        """The column's numbers, in a dtype that keeps their order and their ties."""

    def keys(self, name: str) -> HostArray:
        """Numbers that are equal where the cells are."""

    def doubts(self, name: str) -> list[str]:
        """Warnings about ids that `keys` keeps apart, but which the user may not mean to."""

    def cell(self, name: str, row: int) -> str:
        """One cell as text."""

    def place(self, name: str, row: int) -> str:
        """The file and row of a cell, for a message."""


def absent_rows(values: HostArray) -> HostArray:
    """A new array that says which items are masked or NaN."""
    data = np.ma.getdata(values)
    nans = np.isnan(data) if data.dtype.kind == "f" else np.zeros(data.shape, bool)
    absent: HostArray = nans | values.mask if isinstance(values, np.ma.MaskedArray) else nans
    return absent


def matches(name: str, header: Sequence[str]) -> list[int]:
    """Where the name is in the header: as given, or else but for case, spaces and underscores."""
    if exact := [index for index, found in enumerate(header) if found == name]:
        return exact
    folded = _folded(name)
    return [index for index, found in enumerate(header) if _folded(found) == folded]


def find_column(name: str, header: Sequence[str], path: str, hint: str = "") -> int:
    found = matches(name, header)
    if not found:
        raise ValueError(f"{path} has no column {name!r}; its columns are {listed(header)}.{hint}")
    if len(found) > 1:
        raise ValueError(
            f"{path} has {len(found)} columns that {name!r} could mean "
            f"({listed([header[index] for index in found])}); give them distinct names."
        )
    return found[0]


def listed(items: Sequence[str]) -> str:
    shown = ", ".join(map(quoted, items[:_LISTED])) or "none"
    return shown + (f" and {len(items) - _LISTED:,} more" if len(items) > _LISTED else "")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def caseless(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _folded(name: str) -> str:
    return _SPACING.sub("", caseless(name))

"""What every kind of file offers, and how a column is found by its name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, Protocol

import numpy as np

from gpuauc._cli.readers.store import Store
from gpuauc._inputs.dtypes import HostArray

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n")
"""What R, spreadsheets, pandas and databases write for no value, in lower case."""

THOUSANDS = {
    ",": ",",
    ".": ".",
    " ": " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
    "'": "'\N{RIGHT SINGLE QUOTATION MARK}",
    "_": "_",
}
"""Each value of ``--thousands``, with the characters that programs write for it."""

MAX_ROW_BYTES = 2**26
TOO_LONG = f"is longer than the {MAX_ROW_BYTES // 2**20} MiB that a row may have"

_LISTED = 40
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_SPACING = re.compile(r"^#|[\s_\u200b\ufeff]+")  # numpy.savetxt starts its header with #.


class FileOptions(NamedTuple):
    """How the files are written. Each field is the flag of its name."""

    decimal: str = "."
    thousands: str | None = None
    missing: Sequence[str] = ()
    """Cells that mean no value, besides those of `MISSING`."""
    skip: int | None = None
    """The lines above the header; None to look for it."""
    no_header: bool = False
    encoding: str = "utf-8"
    format: str | None = None
    sheet: str | None = None

    def check(self) -> None:
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise ValueError(
                f"--encoding {self.encoding!r} is not a text encoding that Python knows; "
                "examples are utf-8, utf-16, cp1252 and shift_jis."
            ) from None
        if self.thousands not in (None, *THOUSANDS):
            raise ValueError(
                f"--thousands must be one of {listed(list(THOUSANDS))}, got {self.thousands!r}."
            )
        if self.thousands == self.decimal:
            other = "," if self.decimal == "." else "."
            raise ValueError(
                f"{self.decimal!r} is the decimal mark, so it cannot group thousands; "
                f"with --thousands {self.thousands} pass --decimal {other} too."
            )

    def missing_numbers(self) -> list[Decimal]:
        """The `missing` that are numbers, such as -999, which match however they are stored."""
        texts = (text.strip().replace(self.decimal, ".") for text in self.missing)
        return [Decimal(text) for text in texts if _PLAIN_NUMBER.fullmatch(text)]


class TooManyValues(Exception):
    def __init__(self, count: int) -> None:
        self.count = count


class RowReader(Protocol):
    """Columns of one length, by the names that the user gave. Empty cells are masked."""

    store: Store
    """Where the arrays are kept."""
    names: Sequence[str]
    """The wanted columns that it has."""

    def __len__(self) -> int: ...

    def numbers(self, name: str) -> HostArray:
        """The column's numbers, in a dtype that keeps their order and their ties."""

    def list_length(self, name: str) -> int:
        """Of the longest list that the column is an item of; 0 if it is no such item."""

    def lists(self, name: str, length: int) -> HostArray:
        """Those lists, which must all be of this length, as rows. A missing number is NaN."""

    def keys(self, name: str, most: int | None = None) -> HostArray:
        """Numbers that are equal where the cells are.

        Numbering text is slow, so more than `most` distinct texts raise `TooManyValues` first.
        """

    def texts(self, name: str) -> list[str]:
        """The text of each distinct key that is not missing, in the keys' rising order."""

    def doubts(self, name: str | None = None) -> list[str]:
        """Warnings about a column's ids, or with no name about how the files were read."""

    def missing_marks(self, name: str) -> list[str]:
        """The column's ids that are among `MISSING`."""

    def cell(self, name: str, row: int) -> str:
        """One cell as text."""

    def place(self, name: str, row: int) -> str:
        """The file and row of a cell, for a message."""


def absent_rows(values: HostArray) -> HostArray:
    """A new array that says which items are masked or NaN."""
    data = np.ma.getdata(values)
    absent: HostArray = np.isnan(data) if data.dtype.kind == "f" else np.zeros(data.shape, bool)
    if (mask := np.ma.getmask(values)) is not np.ma.nomask:
        absent |= mask
    return absent


def matches(name: str, header: Sequence[str]) -> list[int]:
    """Where the name is in the header: as given, or else ignoring case, spaces and underscores."""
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

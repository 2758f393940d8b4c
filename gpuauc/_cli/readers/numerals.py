"""Text as numbers that rank exactly as the text does."""

from __future__ import annotations

import re
from decimal import Decimal

import numpy as np

from gpuauc._cli.readers.source import MISSING, Source, quoted
from gpuauc._cli.readers.sql import Database, fetch_array, literal, one_row
from gpuauc._inputs.dtypes import HostArray

_EXACT_IN_FLOAT64 = 2**53
_SAFE_DIGITS = 15  # Decimals this short never share a float64, within its normal range.


def parse_numbers(
    database: Database, column: str, decimal: str, source: Source, name: str
) -> HostArray:
    """A text column of ``cells`` as float64, or as integers where those are too large for it.

    Missing cells are NaN or masked. `source` and `name` describe a cell that is refused.
    """
    # Swapping the marks makes a point under --decimal , an error: it may group thousands.
    text = column if decimal == "." else f"translate({column}, ',.', '.,')"
    tidied = f"replace(trim({text}), '\N{MINUS SIGN}', '-')"
    absent = f"{column} IS NULL OR lower(trim({column})) IN ({', '.join(map(literal, MISSING))})"
    number = f"TRY_CAST({text} AS DOUBLE)"
    values = fetch_array(database, number)
    if np.ma.is_masked(values):  # The full rule takes four times as long, and few files need it.
        number = f"CASE WHEN {absent} THEN 'nan'::DOUBLE ELSE TRY_CAST({tidied} AS DOUBLE) END"
        values = fetch_array(database, number)
    if np.ma.is_masked(values):
        row = int(np.ma.getmaskarray(values).argmax())
        cell = source.cell(name, row)
        raise ValueError(
            f"Column {name!r} has {quoted(cell)} in {source.place(name, row)}, "
            f"which is not a number; {_remedy(cell, decimal)}."
        )
    if (np.abs(values) >= _EXACT_IN_FLOAT64).any():
        integers = _parse_integers(database, f"CASE WHEN NOT isnan({number}) THEN {tidied} END")
        if integers is not None:
            return integers
    _check_no_new_ties(database, values, column, number, tidied, name)
    return values


def _remedy(cell: str, decimal: str) -> str:
    if decimal == "." and re.fullmatch(r"\s*[-+]?\d*,\d+([eE][-+]?\d+)?\s*", cell):
        return "pass --decimal , if that comma is a decimal mark"
    if decimal == "," and re.fullmatch(r"\s*[-+]?\d*\.\d+([eE][-+]?\d+)?\s*", cell):
        return "leave out --decimal , if that point is a decimal mark"
    if re.match(r"\W*[1-9]|\W*0[.,]", cell):
        return "write plain numbers, such as -1234.5, with no units or separators"
    return "mend it, or empty it and pass --nan-policy omit"


def _parse_integers(database: Database, text: str) -> HostArray | None:
    """The column as int64 or uint64, if one of them holds it. A cast alone would round."""
    for kind in ("BIGINT", "UBIGINT"):
        fits = f"regexp_full_match(t, '[-+]?[0-9]+') AND TRY_CAST(t AS {kind}) IS NOT NULL"
        query = f"SELECT bool_and({fits}) FROM (SELECT {text} AS t FROM cells) WHERE t IS NOT NULL"
        if one_row(database, query)[0]:
            return fetch_array(database, f"({text})::{kind}")
    return None


def _check_no_new_ties(
    database: Database, values: HostArray, column: str, number: str, tidied: str, name: str
) -> None:
    """Refuse different numbers that became one float64. Rounding can do no other harm to ranks."""
    if (one_row(database, f"SELECT max(strlen({column})) FROM cells")[0] or 0) <= _SAFE_DIGITS:
        values = values[np.isinf(values) | (np.abs(values) < np.finfo(np.float64).smallest_normal)]
    ordered = np.sort(values)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    if not repeated.size:
        return
    database.register("repeated", {"x": repeated})
    spellings = database.execute(
        f"SELECT x, list(DISTINCT t ORDER BY t) AS texts FROM "
        f"(SELECT {number} AS x, {tidied} AS t FROM cells) SEMI JOIN repeated USING (x) "
        "GROUP BY x HAVING len(texts) > 1 ORDER BY x"
    ).fetchall()
    for value, texts in spellings:
        distinct = {Decimal(text): text for text in texts}
        if len(distinct) > 1 and not all(_is_printed(value, written) for written in distinct):
            first, second, *_ = distinct.values()
            raise ValueError(
                f"Column {name!r} has {quoted(first)} and {quoted(second)}, which differ but "
                "would tie as 64-bit numbers; round the column, or store its ranks or logarithms."
            )


def _is_printed(value: float, written: Decimal) -> bool:
    """Whether this is the float itself at some precision, as 0.1 and 0.10000000000000001 are."""
    digits = max(len(written.as_tuple().digits) - 1, 0)
    return Decimal(f"{value:.{digits}e}") == written

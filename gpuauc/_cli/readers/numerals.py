"""Text as numbers that rank exactly as the text does."""

from __future__ import annotations

import itertools
import re
import shlex
from decimal import Decimal

import numpy as np

from gpuauc._cli.readers.cells import SQLCells
from gpuauc._cli.readers.items import advice_for_cell
from gpuauc._cli.readers.source import MISSING, THOUSANDS, FileOptions, RowReader, quoted
from gpuauc._cli.readers.sql import literal, literals, number_of, one_row
from gpuauc._inputs.dtypes import HostArray

_EXACT_IN_FLOAT64 = 2**53
_SAFE_DIGITS = 15  # Decimals this short never share a float64, within its normal range.


def parse_numbers(
    cells: SQLCells, column: str, options: FileOptions, source: RowReader, name: str
) -> HostArray:
    """A text column as float64, or as integers where those are too large for it.

    Missing cells are NaN or masked. `source` and `name` describe a cell that is refused.
    """
    text = _plain(column, options)
    number = number_of(text)
    values = cells.fetch(number, name)
    if np.ma.is_masked(values):  # The full rule takes four times as long, and few files need it.
        text = _tidied(column, options)
        if cells.aggregate(f"bool_or(contains({column}, '%'))")[0]:
            text = _without_percent(cells, column, text, source, name)
        absent = f"{column} IS NULL OR lower(trim({column})) IN ({literals(MISSING)})"
        number = f"CASE WHEN {absent} THEN 'nan'::DOUBLE ELSE {number_of(text)} END"
        values = cells.fetch(number, name)
    if np.ma.is_masked(values):
        _, row = cells.store.find(np.ma.getmaskarray, values)
        cell = source.cell(name, row)
        remedy = advice_for_cell(name, cell) or _remedy(cells, column, cell, options)
        raise ValueError(
            f"Column {name!r} has {quoted(cell)} in {source.place(name, row)}, "
            f"which is not a number; {remedy}."
        )
    if cells.store.find(lambda block: np.abs(block) >= _EXACT_IN_FLOAT64, values)[0]:
        integers = _parse_integers(
            cells, f"CASE WHEN NOT isnan({number}) THEN trim({text}) END", name
        )
        if integers is not None:
            return integers
    _check_no_new_ties(cells, values, column, text, name)
    return values


def _plain(text: str, options: FileOptions) -> str:
    """The text with a decimal point, and no marks between thousands."""
    if options.thousands:
        mark = f"[{THOUSANDS[options.thousands]}]"
        # Only marks in their right places are taken out. India groups by two above a thousand.
        whole = rf"[1-9]\d{{0,2}}({mark}\d{{2,3}})*{mark}\d{{3}}"
        grouped = rf"\s*[-+]?{whole}([{options.decimal}]\d*)?\s*%?\s*"
        text = (
            f"CASE WHEN regexp_full_match({text}, {literal(grouped)}) "
            f"THEN regexp_replace({text}, {literal(mark)}, '', 'g') ELSE {text} END"
        )
    # Swapping the marks makes a point under --decimal , an error: it may group thousands.
    return text if options.decimal == "." else f"translate({text}, ',.', '.,')"


def _tidied(column: str, options: FileOptions) -> str:
    return _plain(f"replace(trim({column}), '\N{MINUS SIGN}', '-')", options)


def _without_percent(cells: SQLCells, column: str, text: str, source: RowReader, name: str) -> str:
    """Percentages as fractions. A bare 40 among them could be either, and is refused."""
    fraction = f"trim(left({text}, -1)) || 'e-2'"
    signed = f"ends_with({text}, '%') AND TRY_CAST({fraction} AS DOUBLE) IS NOT NULL"
    bare = f"TRY_CAST({text} AS DOUBLE) NOT IN (0, 'nan'::DOUBLE)"
    if all(cells.aggregate(f"bool_or({signed}), bool_or({bare})")):
        rows = [
            int(cells.fetch(f"coalesce({test}, false)", name).argmax()) for test in (signed, bare)
        ]
        first, second = (f"{quoted(source.cell(name, r))} in {source.place(name, r)}" for r in rows)
        raise ValueError(
            f"Column {name!r} has {first}, but {second}; "
            "write all its numbers with a percent sign, or none."
        )
    return f"CASE WHEN ends_with({text}, '%') THEN {fraction} ELSE {text} END"


def _remedy(cells: SQLCells, column: str, cell: str, options: FileOptions) -> str:
    """Every reading of the marks that suits the whole column, since a wrong one ranks wrongly."""
    readings: dict[str, str] = {}  # The flags that give each value of the cell.
    marks = [mark for mark in THOUSANDS if any(written in cell for written in THOUSANDS[mark])]
    for thousands, decimal in itertools.product([None, *marks], ".,"):
        if thousands == decimal:
            continue
        reading = options._replace(decimal=decimal, thousands=thousands)
        this, each = (
            number_of(f"rtrim({_tidied(text, reading)}, '%')") for text in (literal(cell), column)
        )
        has_digits = f"regexp_matches({column}, '[0-9]')"
        value, suits = cells.aggregate(f"{this}, bool_and({each} IS NOT NULL OR NOT {has_digits})")
        if value is not None and suits and reading != options:
            flags = [f"--decimal {decimal}"] * (decimal != options.decimal)
            flags += [f"--thousands {shlex.quote(thousands)}"] if thousands else []
            readings.setdefault(
                f"{value:.15g}" + "%" * ("%" in cell), " ".join(flags) or "no --thousands"
            )
    if readings:
        return "pass " + ", or ".join(f"{flags} if it means {v}" for v, flags in readings.items())
    if re.search(r"\d", cell) and not cell.startswith("#"):  # As #DIV/0! does.
        return "write the column's numbers in one way, such as -1234.5, with no units"
    return (
        f"if it means no value, pass --missing={shlex.quote(cell.strip()[:80])} --nan-policy omit"
    )


def _parse_integers(cells: SQLCells, text: str, name: str) -> HostArray | None:
    """The column as int64 or uint64, if one of them holds it. A cast alone would round."""
    for kind in ("BIGINT", "UBIGINT"):
        fits = f"regexp_full_match({text}, '[-+]?[0-9]+') AND TRY_CAST({text} AS {kind}) NOTNULL"
        if cells.aggregate(f"bool_and({fits}) FILTER (({text}) IS NOT NULL)")[0]:
            return cells.fetch(f"({text})::{kind}", name)
    return None


def _check_no_new_ties(
    cells: SQLCells, values: HostArray, column: str, text: str, name: str
) -> None:
    """Refuse different numbers that became one float64. Rounding can do no other harm to ranks."""
    rows = (
        f"(SELECT TRY_CAST({text} AS DOUBLE) AS x, trim({text}) AS t, {column} AS cell "
        f"FROM {cells.relation})"
    )
    is_short = (cells.aggregate(f"max(strlen({column}))")[0] or 0) <= _SAFE_DIGITS
    tiny = float(np.finfo(np.float64).smallest_normal)
    if cells.store.on_disk:  # DuckDB groups within its memory limit, as NumPy could not sort.
        suspects = f"isinf(x) OR abs(x) < '{tiny}'::DOUBLE" if is_short else "NOT isnan(x)"
        distinct_rows = f"(SELECT DISTINCT x, t FROM {rows} WHERE {suspects})"
        repeated = f"(SELECT x FROM {distinct_rows} GROUP BY x HAVING count(*) > 1)"
    else:
        ordered = np.sort(
            values[np.isinf(values) | (np.abs(values) < tiny)] if is_short else values
        )
        twice = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
        if not twice.size:
            return
        cells.database.register(repeated := "repeated", {"x": twice})
    # Listing every tie's spellings takes far longer than finding those that have several.
    (count,) = one_row(
        cells.database,
        f"CREATE OR REPLACE TABLE ties AS SELECT x FROM {rows} SEMI JOIN {repeated} USING (x) "
        "GROUP BY x HAVING min(cell) < max(cell)",
    )
    if not count:
        return
    spellings = cells.database.execute(
        f"SELECT x, list(DISTINCT t ORDER BY t) FROM {rows} SEMI JOIN ties USING (x) "
        "GROUP BY x ORDER BY x"
    ).fetchall()
    for value, texts in spellings:
        distinct = {Decimal(text): text for text in texts}
        if len(distinct) > 1 and not all(_is_printed(value, written) for written in distinct):
            first, second, *_ = distinct.values()
            raise ValueError(
                f"Column {name!r} has {quoted(first)} and {quoted(second)}, which differ but "
                "would tie as 64-bit numbers; store the scores' ranks, or their logits, instead."
            )


def _is_printed(value: float, written: Decimal) -> bool:
    """Whether this is the float itself at some precision, as 0.1 and 0.10000000000000001 are."""
    digits = max(len(written.as_tuple().digits) - 1, 0)
    return Decimal(f"{value:.{digits}e}") == written

"""CSV and its relatives.

DuckDB's sniffer is not used: from a sample it would guess types that narrow later rows, and skip
lines that it took for comments. We know which columns are wanted, so the header is the first line
that has them all, and the separator is the one that splits it so.
"""

from __future__ import annotations

import csv
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import duckdb

from gpuauc._cli.readers.source import TextOptions, find_column, matches, quoted
from gpuauc._cli.readers.sql import Database, literal, one_row, text_file_arguments

_SEPARATORS = ",\t;| "
_AS_TOLD = "auto_detect = false, header = false"
_WHOLE_LINES = "DELIMITER '\x1f', QUOTE '', ESCAPE ''"
_MIXED_LINE_ENDS = "state machine reached an invalid state"
_ONE_COLUMN_HINT = (
    " If the header is further down, pass --skip N. If the columns are lined up with spaces, or "
    "the rows have names that the header does not count, save the file as CSV."
)
_HEAD_LINES = 200
_MAX_REJECTS = 100_000
_BLANK = " \t\r\n\x1a" + _SEPARATORS  # Ctrl-Z ends a DOS file.
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")


class _Header(NamedTuple):
    separator: str
    above: list[list[str]]
    names: list[str]


def insert_delimited(
    database: Database, path: str, names: Sequence[str], options: TextOptions
) -> None:
    """Append the file's cells in the named columns, as text, to the table ``cells``."""
    file = f"{text_file_arguments(path)}, encoding = {literal(options.encoding)}"
    with _explained(path, options):
        try:
            _insert(database, file, path, names, options)
        except duckdb.InvalidInputException as error:
            if _MIXED_LINE_ENDS not in str(error):
                raise
            # Only DuckDB's lax mode takes LF and CRLF together, and it would also take bad rows.
            with tempfile.TemporaryDirectory(prefix="gpuauc-") as folder:
                copy = os.path.join(folder, "lines.csv")
                database.execute(
                    f"COPY ({_lines(file)}) TO {literal(copy)} (HEADER false, {_WHOLE_LINES})"
                )
                _insert(database, text_file_arguments(copy), path, names, options)


def _insert(
    database: Database, file: str, path: str, names: Sequence[str], options: TextOptions
) -> None:
    header = _find_header(database, file, path, names, options.skip)
    hint = "" if len(header.names) > 1 else _ONE_COLUMN_HINT
    wanted = [f"f{find_column(name, header.names, path, hint)}" for name in names]
    if options.skip is None:
        _check_title(path, header, names)
    fields = [f"f{index}" for index in range(len(header.names))]
    types = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
    file += f", {_AS_TOLD}, columns = {{{types}}}, delim = {literal(header.separator)}"
    file += """, quote = '"', escape = '"'"""
    _check_position(database, file, path, header, names)
    (start,) = one_row(database, "SELECT count(*) FROM cells")
    insert = (
        f"INSERT INTO cells SELECT {', '.join(wanted)} FROM read_csv({file}, "
        f"skip = {len(header.above) + 1}, store_rejects = true, rejects_limit = {_MAX_REJECTS})"
    )
    database.execute(insert)
    _check_rejects(database, path, header, options)
    # Only a row with nothing in any column is a blank line. Few files need that second look.
    ours = " AND ".join(f"coalesce(c{index}, '') < '!'" for index in range(len(names)))
    if one_row(database, f"SELECT count(*) FROM cells WHERE rowid >= {start} AND {ours}")[0]:
        database.execute(f"CREATE OR REPLACE TABLE cells AS FROM cells LIMIT {start}")
        database.execute(f"{insert} WHERE trim(concat({', '.join(fields)})) <> ''")
        _check_rejects(database, path, header, options)


def _lines(file: str) -> str:
    return (
        f"FROM read_csv({file}, {_AS_TOLD}, columns = {{line: 'VARCHAR'}}, delim = '\x1f', "
        "quote = '', escape = '', strict_mode = false)"
    )


def _find_header(
    database: Database, file: str, path: str, names: Sequence[str], skip: int | None
) -> _Header:
    """The first line with all the names; failing that, the likeliest header, for the message."""
    query = f"{_lines(file)} LIMIT {_HEAD_LINES + (skip or 0)}"
    lines = [(line or "") + "\n" for (line,) in database.execute(query).fetchall()]
    candidates = []
    for separator in _SEPARATORS:
        records = list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "))
        filled = [i for i in range(skip or 0, len(records)) if "".join(records[i]).strip(_BLANK)]
        for index in filled if skip is None else filled[:1]:
            cells = records[index]
            # Prose has spaces too, and a title may well mention the columns.
            if separator == " " and not _is_table(records[index : index + 3]):
                continue
            found = sum(bool(matches(name, cells)) for name in names)
            width = 0 if found or separator == " " else sum(map(bool, cells))
            candidates.append(((found, width, -index), _Header(separator, records[:index], cells)))
    if not candidates:
        raise ValueError(f"{path} is empty" + (f" after --skip {skip}." if skip else "."))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _is_table(records: list[list[str]]) -> bool:
    return len(records) > 1 and len(set(map(len, records))) == 1


def _check_title(path: str, header: _Header, names: Sequence[str]) -> None:
    """Refuse to skip what may be data, as in a file that was sorted along with its header."""
    wanted = [matches(name, header.names)[0] for name in names]
    for number, cells in enumerate(header.above, 1):
        if len(cells) == len(header.names) and (
            all(cells[index].strip() for index in wanted)
            and any(_NUMBER.fullmatch(cells[index]) for index in wanted[1:])
        ):
            raise ValueError(
                f"{path}: line {number} looks like data, but the header is on line "
                f"{len(header.above) + 1}; move the header to the top, or pass "
                f"--skip {len(header.above)} to leave out what is above it."
            )


def _check_position(
    database: Database, file: str, path: str, header: _Header, names: Sequence[str]
) -> None:
    """DuckDB must count the lines above the header as we did, or it would skip data."""
    query = f"FROM read_csv({file}, skip = {len(header.above)}, ignore_errors = true) LIMIT 1"
    cells = [cell or "" for row in database.execute(query).fetchall() for cell in row]
    if not all(matches(name, cells) for name in names):
        raise ValueError(
            f"{path} has a stray quote or line ending in or above its header; "
            "remove the lines above the header, and quote whole names only."
        )


def _check_rejects(database: Database, path: str, header: _Header, options: TextOptions) -> None:
    """Raise for any line that DuckDB set aside, unless it is blank."""
    (count,) = one_row(database, "SELECT count(*) FROM reject_errors")
    rejected = database.execute(
        f"SELECT line, error_type, csv_line FROM reject_errors WHERE {count >= _MAX_REJECTS} "
        f"OR trim(csv_line, {literal(_BLANK)}) <> '' ORDER BY line LIMIT 1"
    ).fetchall()
    database.execute("DROP TABLE reject_errors; DROP TABLE reject_scans")
    if not rejected:
        return
    line, kind, text = rejected[0]
    width = len(header.names)
    problem = {
        "MISSING COLUMNS": f"has fewer cells than the header's {width}; complete or remove it",
        "TOO MANY COLUMNS": (
            f"has more cells than the header's {width}; "
            f"quote any cell that holds a {header.separator!r}"
        ),
        "UNQUOTED VALUE": 'has a stray quote; close it, or write "" for one within a cell',
        "INVALID ENCODING": _not_encoded(options),
    }.get(kind, f"cannot be read ({kind.lower()})")
    raise ValueError(f"{path}: line {line:,}, {quoted(text.strip())}, {problem}.")


def _not_encoded(options: TextOptions) -> str:
    return (
        f"is not {options.encoding} text; "
        "pass --encoding with utf-8, utf-16 or latin-1, or save the file as UTF-8"
    )


@contextmanager
def _explained(path: str, options: TextOptions) -> Iterator[None]:
    """Put our flags in the place of DuckDB's advice."""
    try:
        yield
    except csv.Error as error:
        raise ValueError(f"{path} is not delimited text: {error}.") from error
    except duckdb.InvalidInputException as error:
        message = str(error)
        if "does not support the encoding" in message:
            raise ValueError(
                f"--encoding must be utf-8, utf-16 or latin-1, got {options.encoding!r}; "
                f"otherwise save {path} as UTF-8."
            ) from error
        if re.search(r"is not \S+ encoded", message):
            raise ValueError(f"{path} {_not_encoded(options)}.") from error
        raise

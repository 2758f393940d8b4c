"""Delimited, Parquet, JSON and Excel files as one `RowReader`.

A column holds numbers if all the files store it in one numeric type, and otherwise text.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from gpuauc._cli.readers.cells import NUMBERS, TEXT, FileTable, Selection, SQLCells, printed_items
from gpuauc._cli.readers.delimited import Delimited
from gpuauc._cli.readers.files import File
from gpuauc._cli.readers.json_rows import JsonRows
from gpuauc._cli.readers.numerals import parse_numbers
from gpuauc._cli.readers.parquet import Parquet, Schemas, read_parquet
from gpuauc._cli.readers.source import MISSING, FileOptions, TooManyValues, listed, matches
from gpuauc._cli.readers.sql import (
    Database,
    fetch_array,
    id_text,
    literal,
    literals,
    number_of,
    one_row,
    reading,
)
from gpuauc._cli.readers.store import Store
from gpuauc._inputs.dtypes import HostArray
from gpuauc._process.progress import Progress
from gpuauc._report.extra import require

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_FLOATS = ("FLOAT", "DOUBLE")
_NUMPY_TYPES = {"BOOLEAN", *_FLOATS, *_INTEGERS, *("U" + name for name in _INTEGERS)}

_relations = (f"cells{number}" for number in itertools.count())


def open_tables(
    database: Database,
    files: Sequence[File],
    names: Sequence[str],
    options: FileOptions,
    cleanup: ExitStack,
) -> Iterator[FileTable]:
    """Read each file's header, which in text is found by the `names`."""
    schemas: Schemas = {}
    for file in files:
        with reading(file.name):
            if file.format == "parquet":
                yield Parquet(database, file, schemas)
            elif file.format == "json":
                yield JsonRows(database, file, options, cleanup)
            elif file.format == "csv":
                yield Delimited(file, names, options)
            else:
                require("Reading a workbook", "python_calamine")
                from gpuauc._cli.readers.workbook import open_sheet

                yield open_sheet(file, names, options, cleanup)


class Tables:
    """A `RowReader` of files that DuckDB reads. `make_store` takes their number of rows."""

    def __init__(
        self,
        database: Database,
        tables: Sequence[FileTable],
        names: Sequence[str],
        options: FileOptions,
        make_store: Callable[[int], Store],
    ) -> None:
        self.names = names
        self._database, self._tables, self._options = database, tables, options
        self._relation = next(_relations)
        self._columns = {name: f"c{index}" for index, name in enumerate(names)}
        self._numeric: dict[str, str] = {}  # The SQL type of each column that is not text.
        self._lists: dict[str, str] = {}  # The SQL of the list that a column is an item of.
        self._ends: list[int] = []  # The rows up to the end of each file.
        self._selections = [{name: _select(table, name) for name in names} for table in tables]
        alike = all(selections == self._selections[0] for selections in self._selections)
        stored = [table for table in tables if isinstance(table, Parquet) and table.has_row_numbers]
        if alike and len(stored) == len(tables):
            self._view_parquet(stored)
            between = self._parquet_between
        else:
            self._copy_as_text()
            between = self._copy_between
        self.store = make_store(len(self))
        self._cells = SQLCells(database, self._relation, len(self), between, self.store)

    def __len__(self) -> int:
        return self._ends[-1]

    def numbers(self, name: str) -> HostArray:
        if name in self._numeric:
            return self._cells.fetch(self._columns[name], name)
        return parse_numbers(self._cells, self._columns[name], self._options, self, name)

    def list_length(self, name: str) -> int:
        if name not in self._lists:
            return 0
        return self._cells.aggregate(f"max(len({self._lists[name]}))")[0] or 0

    def lists(self, name: str, length: int) -> HostArray:
        items, has_item = self._lists[name], f"isfinite(TRY_CAST({self._columns[name]} AS DOUBLE))"
        is_short = self._cells.fetch(
            f"coalesce({has_item} AND len({items}) < {length}, false)", name
        )
        if is_short.any():
            raise ValueError(
                f"The list of {name!r} in {self.place(name, int(is_short.argmax()))} has fewer "
                f"items than the {length} of others; a softmax needs one for every class."
            )
        padded = f"unnest(list_resize(coalesce({items}, []), {length}))"
        values = fetch_array(self._database, padded, self._relation)
        return np.ma.filled(values, np.nan).reshape(-1, length)

    def keys(self, name: str, most: int | None = None) -> HostArray:
        column = self._columns[name]
        if self._numeric.get(name) in ("INTEGER", "BIGINT"):
            # Labels are often stored in eight bytes, and copying them is most of the reading.
            low, high = self._cells.aggregate(f"min({column}), max({column})")
            if low is not None and -128 <= low <= high <= 127:
                column += "::TINYINT"
        if name in self._numeric:
            return self._cells.fetch(column, name)
        distinct = self._distinct(name)
        if (
            most
            and (count := one_row(self._database, f"SELECT count(*) FROM {distinct}")[0]) > most
        ):
            raise TooManyValues(count)
        self._database.execute(
            f"CREATE OR REPLACE TYPE keys AS ENUM (FROM {distinct} ORDER BY key)"
        )
        return self._cells.fetch(f"enum_code(TRY_CAST({id_text(column)} AS keys))", name)

    def texts(self, name: str) -> list[str]:
        if name in self._numeric:
            values = f"SELECT DISTINCT {self._columns[name]} AS x FROM {self._relation}"
            if self._numeric[name] in _FLOATS:
                values += " WHERE NOT isnan(x)"
            query = f"SELECT x::VARCHAR FROM ({values}) WHERE x IS NOT NULL ORDER BY x"
        else:
            query = f"FROM {self._distinct(name)} ORDER BY key"
        return [text for (text,) in self._database.execute(query).fetchall()]

    def ids(self, names: Sequence[str], database: Database) -> str:
        columns = [self._columns[name] for name in names]
        return f"(SELECT {', '.join(columns)} FROM {self._relation})"

    def doubts(self, name: str | None = None) -> list[str]:
        if name is None:
            return [doubt for table in self._tables for doubt in table.doubts][:1]
        if name in self._numeric:
            return []
        ids = self._distinct(name)
        alike = self._database.execute(
            f"SELECT min(key), max(key) FROM {ids} "
            r"GROUP BY lower(rtrim(regexp_replace(key, '[\s\pC]', '', 'g'), '.,;')) "
            "HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        ).fetchall()
        return [
            f"Column {name!r} has ids that look alike, such as {listed(pair)}; "
            "they are taken as different groups."
            for pair in alike
        ]

    def missing_marks(self, name: str) -> list[str]:
        if name in self._numeric:
            return []
        query = (
            f"FROM {self._distinct(name)} WHERE lower(key) IN ({literals(MISSING)}) ORDER BY key"
        )
        return [key for (key,) in self._database.execute(query).fetchall()]

    def cell(self, name: str, row: int) -> str:
        return str(self._cells.at(f"{self._columns[name]}::VARCHAR", row))

    def place(self, name: str, row: int) -> str:
        index = bisect.bisect_right(self._ends, row)
        return f"row {row + 1 - self._start(index):,} of {self._tables[index].file.name}"

    def _start(self, index: int) -> int:
        return self._ends[index - 1] if index else 0

    def _distinct(self, name: str) -> str:
        """A table of the column's distinct ids, each as its `key`."""
        column = self._columns[name]
        table = f"{self._relation}_{column}"
        self._database.execute(
            f"CREATE TABLE IF NOT EXISTS {table} AS SELECT DISTINCT {id_text(column)} AS key "
            f"FROM (SELECT DISTINCT {column} FROM {self._relation}) WHERE key <> ''"
        )
        return table

    def _view_parquet(self, tables: Sequence[Parquet]) -> None:
        """Files that agree on their types are read in place, a column at a time."""
        for name, selection in self._selections[0].items():
            if selection and selection.type in _NUMPY_TYPES:
                self._numeric[name] = selection.type
            if selection and selection.whole:
                self._lists[name] = _numbers_of(f"{self._columns[name]}_list", selection.whole.type)
        self._ends = list(itertools.accumulate(table.n_rows for table in tables))
        self._database.execute(f"CREATE VIEW {self._relation} AS {self._parquet_rows(tables)}")

    def _parquet_rows(self, tables: Sequence[FileTable]) -> str:
        selected = []
        for name, selection in self._selections[0].items():
            if selection is None:
                values = ", ".join(_partition(table, name) for table in tables)
                selection = Selection(f"list_extract([{values}], file_index::BIGINT + 1)")
            value = self._number(selection) if name in self._numeric else self._text(selection)
            selected.append(f"{value} AS {self._columns[name]}")
            if selection.whole:
                selected.append(f"{selection.whole.expression} AS {self._columns[name]}_list")
        return f"SELECT {', '.join(selected)} FROM {read_parquet([t.file for t in tables])}"

    def _parquet_between(self, start: int, stop: int) -> Iterator[str]:
        first, last = (bisect.bisect_right(self._ends, row) for row in (start, stop - 1))
        for index in range(first, last + 1):
            rows, before = self._parquet_rows([self._tables[index]]), self._start(index)
            low, high = max(start - before, 0), stop - before
            if self._ends[index] > before:
                yield f"({rows} WHERE file_row_number >= {low} AND file_row_number < {high})"

    def _copy_as_text(self) -> None:
        """Text holds any mixture exactly, where DuckDB would cast to the first file's types."""
        database, relation = self._database, self._relation
        items = [*{n: None for each in self._selections for n, s in each.items() if s and s.whole}]
        lists = [f"{self._columns[name]}_list" for name in items]
        self._lists = {n: _numbers_of(column, TEXT) for n, column in zip(items, lists, strict=True)}
        columns = ", ".join(f"{column} VARCHAR" for column in [*self._columns.values(), *lists])
        database.execute(f"CREATE TABLE {relation} ({columns})")
        with Progress("reading files", len(self._tables)) as progress:
            for table, selections in zip(self._tables, self._selections, strict=True):
                expressions = ", ".join(
                    self._text(selection or Selection(_partition(table, name)))
                    for name, selection in selections.items()
                ) + "".join(f", {_printed_list(selections[name])}" for name in items)
                with reading(table.file.name):
                    table.insert(database, relation, expressions)
                self._ends.append(one_row(database, f"SELECT count(*) FROM {relation}")[0])
                progress.advance()

    def _copy_between(self, start: int, stop: int) -> Iterator[str]:
        yield f"(FROM {self._relation} WHERE rowid >= {start} AND rowid < {stop})"

    def _number(self, selection: Selection) -> str:
        """The value, or null for one of ``--missing``."""
        value, kind, _ = selection
        numbers = self._options.missing_numbers()
        if kind not in _FLOATS:  # A cast would round a fraction.
            numbers = [number for number in numbers if number == number.to_integral_value()]
        for number in numbers if kind != "BOOLEAN" else ():
            value = f"nullif({value}, TRY_CAST('{number:f}' AS {kind}))"
        return value

    def _text(self, selection: Selection) -> str:
        """The value as the text that `parse_numbers` expects, or null for one of ``--missing``."""
        options = self._options
        value, kind, _ = selection
        # The shortest text of a float32 would be read back as another float64.
        text = f"({value}){'::DOUBLE' * (kind == 'FLOAT')}{'::VARCHAR' * (kind != TEXT)}"
        if options.decimal != "." and kind.startswith((*_FLOATS, "DECIMAL")):
            text = f"replace({text}, '.', {literal(options.decimal)})"
        if not options.missing:
            return text
        absent = f"trim({text}) IN ({literals(cell.strip() for cell in options.missing)})"
        for number in options.missing_numbers():
            pointed = f"replace({text}, {literal(options.decimal)}, '.')"
            absent += f" OR {number_of(pointed)} = '{number}'::DOUBLE"
        return f"CASE WHEN {absent} THEN NULL ELSE {text} END"


def _select(table: FileTable, name: str) -> Selection | None:
    """None for a column that only the file's folders give."""
    if not table.has(name) and matches(name, list(table.file.partitions)):
        return None
    return table.select(name)


def _printed_list(selection: Selection | None) -> str:
    whole = selection.whole if selection else None
    return f"({whole.expression})::VARCHAR" if whole else "NULL"


def _numbers_of(column: str, kind: str) -> str:
    """A column of lists, which may be printed, as `NUMBERS`."""
    if kind == NUMBERS:
        return column
    return f"list_transform({printed_items(column)}, lambda item: {number_of('item')})"


def _partition(table: FileTable, name: str) -> str:
    """The SQL of the value that the file's innermost folder of this name gives."""
    partitions = table.file.partitions
    value = list(partitions.values())[matches(name, list(partitions))[-1]]
    return "NULL::VARCHAR" if value is None else literal(value)

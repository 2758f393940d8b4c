"""Delimited, Parquet and JSON Lines files as one DuckDB relation, ``cells``.

It has the wanted columns as c0, c1 and so on, in the order of the files and of their rows. A column
holds numbers if all the files store it in one numeric type, and otherwise text.
"""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from gpuauc._cli.readers.delimited import insert_delimited
from gpuauc._cli.readers.numerals import parse_numbers
from gpuauc._cli.readers.source import MISSING, TextOptions, find_column, listed
from gpuauc._cli.readers.sql import (
    Database,
    fetch_array,
    file_literal,
    identifier,
    literal,
    one_row,
    reading,
    text_file_arguments,
)
from gpuauc._inputs.dtypes import HostArray

_PARQUET = (".parquet", ".parq", ".pq")
_JSON = (".jsonl", ".ndjson", ".json")
_KEY_RECORDS = 1000
_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_NUMPY_TYPES = {"BOOLEAN", "FLOAT", "DOUBLE", *_INTEGERS, *("U" + name for name in _INTEGERS)}


class Tables:
    """A `Source` of files that DuckDB reads."""

    def __init__(
        self, database: Database, paths: Sequence[str], names: Sequence[str], options: TextOptions
    ) -> None:
        self._database, self._paths, self._decimal = database, paths, options.decimal
        self._columns = {name: f"c{index}" for index, name in enumerate(names)}
        self._numeric: dict[str, str] = {}  # The SQL type of each column that is not text.
        self._ends: list[int] = []  # The rows up to the end of each file.
        stored = {path: self._parquet_columns(path) for path in paths if _is(path, _PARQUET)}
        first = stored.get(paths[0])
        if first and all(stored.get(path) == first for path in paths):
            self._view_parquet(first)
        else:
            self._copy_as_text(stored, options)

    def numbers(self, name: str) -> HostArray:
        if name in self._numeric:
            return fetch_array(self._database, self._columns[name])
        return parse_numbers(self._database, self._columns[name], self._decimal, self, name)

    def keys(self, name: str) -> HostArray:
        column = self._columns[name]
        if self._numeric.get(name) in ("INTEGER", "BIGINT"):
            # Labels are often stored in eight bytes, and copying them is most of the reading.
            low, high = one_row(self._database, f"SELECT min({column}), max({column}) FROM cells")
            if low is not None and -128 <= low <= high <= 127:
                column += "::TINYINT"
        if name in self._numeric:
            return fetch_array(self._database, column)
        self._database.execute(f"CREATE OR REPLACE TYPE keys AS ENUM ({_distinct(column)})")
        return fetch_array(self._database, f"enum_code(TRY_CAST({_key(column)} AS keys))")

    def doubts(self, name: str) -> list[str]:
        if name in self._numeric:
            return []
        ids = f"({_distinct(self._columns[name])})"
        alike = self._database.execute(
            f"SELECT min(key), max(key) FROM {ids} GROUP BY lower(rtrim(key, '.,;')) "
            "HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        ).fetchall()
        absent = self._database.execute(
            f"FROM {ids} WHERE lower(key) IN ({', '.join(map(literal, MISSING))}) LIMIT 1"
        ).fetchall()
        return [
            f"Column {name!r} has ids that look alike, such as {listed(pair)}; "
            "they are taken as different groups."
            for pair in alike
        ] + [
            f"Column {name!r} has the id {listed(key)}, which is taken as one group; "
            "empty those cells if they have none."
            for key in absent
        ]

    def cell(self, name: str, row: int) -> str:
        query = f"SELECT {self._columns[name]}::VARCHAR FROM cells LIMIT 1 OFFSET {row}"
        return str(one_row(self._database, query)[0])

    def place(self, name: str, row: int) -> str:
        file = bisect.bisect_right(self._ends, row)
        return f"row {row + 1 - (self._ends[file - 1] if file else 0):,} of {self._paths[file]}"

    def __len__(self) -> int:
        return self._ends[-1]

    def _parquet_columns(self, path: str) -> list[tuple[str, str]]:
        """The stored name and type of each wanted column."""
        with reading(path):
            schema = self._database.execute(f"DESCRIBE FROM {_parquet([path])}").fetchall()
        header = [column[0] for column in schema]
        return [schema[find_column(name, header, path)][:2] for name in self._columns]

    def _view_parquet(self, stored: list[tuple[str, str]]) -> None:
        """Files that agree on their types are read in place, a column at a time."""
        selected = []
        for (name, column), (found, kind) in zip(self._columns.items(), stored, strict=True):
            if kind in _NUMPY_TYPES:
                self._numeric[name] = kind
            cast = "" if kind in _NUMPY_TYPES else "::VARCHAR"
            selected.append(f"{identifier(found)}{cast} AS {column}")
        self._database.execute(
            f"CREATE VIEW cells AS SELECT {', '.join(selected)} FROM {_parquet(self._paths)}"
        )
        total = 0
        for path in self._paths:
            total += one_row(self._database, f"SELECT count(*) FROM {_parquet([path])}")[0]
            self._ends.append(total)

    def _copy_as_text(self, stored: dict[str, list[tuple[str, str]]], options: TextOptions) -> None:
        """Text holds any mixture exactly, where DuckDB would cast to the first file's types."""
        database = self._database
        columns = ", ".join(f"{column} VARCHAR" for column in self._columns.values())
        database.execute(f"CREATE TABLE cells ({columns})")
        for path in self._paths:
            with reading(path):
                if path in stored:
                    self._insert_parquet(path, stored[path])
                elif _is(path, _JSON):
                    self._insert_json(path)
                else:
                    insert_delimited(database, path, list(self._columns), options)
            self._ends.append(one_row(database, "SELECT count(*) FROM cells")[0])

    def _insert_parquet(self, path: str, stored: list[tuple[str, str]]) -> None:
        # The shortest text of a float32 would be read back as another float64.
        selected = ", ".join(
            identifier(found) + "::DOUBLE" * (kind == "FLOAT") for found, kind in stored
        )
        self._database.execute(f"INSERT INTO cells SELECT {selected} FROM {_parquet([path])}")

    def _insert_json(self, path: str) -> None:
        file = f"{text_file_arguments(path)}, format = 'auto'"
        records = self._database.execute(
            "SELECT json_keys(json), json_type(json, '$.*') "
            f"FROM read_json_objects({file}) LIMIT {_KEY_RECORDS}"
        ).fetchall()
        if not records:
            raise ValueError(f"{path} is empty.")
        header = list(dict.fromkeys(key for keys, _ in records for key in keys or ()))
        found = [header[find_column(name, header, path)] for name in self._columns]
        first = dict(zip(*(items or () for items in records[0]), strict=True))
        if first.get(found[0]) in ("ARRAY", "OBJECT"):
            raise ValueError(
                f"{path} has many values under one {found[0]!r}; save an object for each row, "
                "as pandas' to_json(orient='records') does."
            )
        types = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in dict.fromkeys(found))
        self._database.execute(
            f"INSERT INTO cells SELECT {', '.join(map(identifier, found))} "
            f"FROM read_json({file}, records = true, columns = {{{types}}})"
        )


def _key(column: str) -> str:
    return f"nfc_normalize(trim({column}))"


def _distinct(column: str) -> str:
    return (
        f"SELECT DISTINCT {_key(column)} AS key FROM (SELECT DISTINCT {column} FROM cells) "
        "WHERE key <> '' ORDER BY key"
    )


def _is(path: str, suffixes: tuple[str, ...]) -> bool:
    return path.lower().removesuffix(".gz").endswith(suffixes)


def _parquet(paths: Sequence[str]) -> str:
    return f"read_parquet([{', '.join(map(file_literal, paths))}], hive_partitioning = false)"

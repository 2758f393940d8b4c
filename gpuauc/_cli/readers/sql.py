"""A DuckDB connection that stays on this computer, and users' text as SQL literals."""

from __future__ import annotations

import glob
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import duckdb

from gpuauc._config import thread_count
from gpuauc._inputs.dtypes import HostArray

Database: TypeAlias = duckdb.DuckDBPyConnection


@contextmanager
def connect() -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="gpuauc-") as spill:
        config: dict[str, Any] = {
            # Every remote file system is an extension.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
            "threads": thread_count(),
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")  # It writes to standard output.
            yield database


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn DuckDB's page of advice about a file into its first line."""
    try:
        yield
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].partition("Error: ")[2].strip(" .")
        raise ValueError(f"{path} cannot be read: {cause}.") from error


def one_row(database: Database, query: str) -> tuple[Any, ...]:
    row: tuple[Any, ...] = database.execute(query).fetchall()[0]
    return row


def fetch_array(database: Database, expression: str) -> HostArray:
    """The expression's value in each row, in order, with nulls masked."""
    values: HostArray = database.sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()[
        "value"
    ]
    return values


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: str) -> str:
    """A path in which DuckDB finds no pattern, URL or home directory."""
    return literal(glob.escape(os.path.abspath(path)))


def text_file_arguments(path: str) -> str:
    compression = "gzip" if path.lower().endswith(".gz") else "auto_detect"
    return f"{file_literal(path)}, compression = '{compression}', hive_partitioning = false"

"""A DuckDB connection that stays on this computer, and users' text as SQL literals."""

from __future__ import annotations

import glob
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import duckdb

from gpuauc._cli.readers.source import TOO_LONG
from gpuauc._inputs.dtypes import HostArray
from gpuauc._settings.config import thread_count

Database: TypeAlias = duckdb.DuckDBPyConnection

_LEAST_MEMORY = 2**26  # For each thread. With less, DuckDB cannot hold a CSV's buffers.


@contextmanager
def connect(memory: int) -> Iterator[Database]:
    """A database that moves its tables to disk when they outgrow `memory` bytes."""
    with tempfile.TemporaryDirectory(prefix="gpuauc-") as spill:
        threads = min(thread_count(), max(memory // _LEAST_MEMORY, 1))
        config: dict[str, Any] = {
            # Every remote file system is an extension.
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "temp_directory": spill,
            "threads": threads,
            "memory_limit": f"{max(memory, 4 * _LEAST_MEMORY)} bytes",
            # The copies of text files reuse one name, and no file is worth keeping in memory.
            "enable_external_file_cache": False,
        }
        with duckdb.connect(config=config) as database:
            database.execute("SET enable_progress_bar = false")  # It writes to standard output.
            database.execute("SET parquet_metadata_cache = true")
            # Time stamps become the names of slices and the keys of joins, on any computer.
            database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
            yield database


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn DuckDB's page of advice about a file into its first line."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":  # What DuckDB makes of a signal.
            raise KeyboardInterrupt from None
        raise
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(
            f"{path} cannot be read in the memory and temporary disk space that there is; "
            "raise any --memory-limit, or set TMPDIR to a folder with more room."
        ) from error
    except duckdb.Error as error:
        cause = str(error).splitlines()[0].partition("Error: ")[2].strip(" .")
        cause = re.sub(r' in file ".*?",?', "", cause)  # It may be a temporary copy.
        if "maximum_object_size" in cause:
            cause = f"an object {TOO_LONG}"
        raise ValueError(f"{path} cannot be read: {cause}.") from error


def one_row(database: Database, query: str) -> tuple[Any, ...]:
    row: tuple[Any, ...] = database.execute(query).fetchall()[0]
    return row


def fetch_array(database: Database, expression: str, relation: str) -> HostArray:
    """The expression's value in each row, in order, with nulls masked."""
    result = database.sql(f"SELECT {expression} AS value FROM {relation}")
    values: HostArray = result.fetchnumpy()["value"]
    return values


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: str) -> str:
    """A path in which DuckDB finds no pattern, URL or home directory."""
    return literal(glob.escape(os.path.join(os.getcwd(), path)))


def number_of(text: str) -> str:
    """The text as a float64, or null. DuckDB's cast alone takes 0_9 for 9, and +-1 for -1."""
    is_sound = f"NOT (contains({text}, '_') OR contains({text}, '+-'))"
    return f"CASE WHEN {is_sound} THEN TRY_CAST({text} AS DOUBLE) END"


def id_text(column: str) -> str:
    """An id without what cannot be seen: surrounding spaces, or the way an accent is encoded.

    Text pasted from a page or a document brings no-break and zero-width spaces with it.
    """
    visible = rf"regexp_replace({column}, '[\x{{200B}}\x{{2060}}\x{{FEFF}}]', '', 'g')"
    spaced = rf"regexp_replace({visible}, '\p{{Zs}}*[^\P{{Zs}} ]\p{{Zs}}*', ' ', 'g')"
    is_ascii = f"strlen({column}) = length({column})"
    return f"CASE WHEN {is_ascii} THEN trim({column}) ELSE nfc_normalize(trim({spaced})) END"

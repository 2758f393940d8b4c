"""From the names of files and columns to a `RowReader`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING

from gpuauc._cli.readers.arrays import Arrays, array_names
from gpuauc._cli.readers.files import STANDARD_INPUT, File, find_files
from gpuauc._cli.readers.items import split_item
from gpuauc._cli.readers.source import FileOptions, RowReader, listed
from gpuauc._cli.readers.store import Store
from gpuauc._report.extra import require

if TYPE_CHECKING:
    from gpuauc._cli.readers.cells import FileTable
    from gpuauc._cli.readers.join import Joinable, Joined
    from gpuauc._cli.readers.sql import Database


class Opener:
    """Opens the files that have the columns `names`, of which the first is the label.

    It reads them within `memory` bytes.
    """

    def __init__(
        self, names: Sequence[str], options: FileOptions, memory: int, cleanup: ExitStack
    ) -> None:
        self._names, self._options, self._memory, self._cleanup = names, options, memory, cleanup
        self.files: list[File] = []
        """All that were opened."""

    def pooled(self, patterns: Sequence[str]) -> RowReader:
        files = self._find(patterns)
        return self._source(files, self._tables(files, self._names), self._names)

    def joined(
        self,
        patterns: Sequence[str],
        other: str,
        on: Sequence[str],
        labels: Sequence[str],
        scores: Sequence[str],
    ) -> Joined:
        """Of a column that both have, scores come from `patterns` and all else from `other`."""
        if not patterns:
            raise ValueError("--join needs a FILE to join to.")
        if other == STANDARD_INPUT and other in patterns:
            raise ValueError("Standard input can be FILE or --join, but not both.")
        files = self._find(patterns), self._find([other])
        titles = _title(files[0]), _title(files[1])
        keys = [key.partition("=")[0] for key in on], [key.rpartition("=")[2] for key in on]
        tables = [
            self._tables(side, list(dict.fromkeys([*own, *on, *self._names])))
            for side, own in zip(files, keys, strict=True)
        ]
        headers = [_header(*side) for side in zip(files, tables, strict=True)]
        pairs = [_key_columns(key, headers) for key in on]
        keys = [left for left, _ in pairs], [right for _, right in pairs]
        for own, header, opened in zip(keys, headers, tables, strict=True):
            for key in own:
                if opened and not split_item(key, header):
                    opened[0].select(key)  # It says that it lacks this, and what else may be wrong.
        wanted = [name for name in self._names if (name, name) not in pairs]
        ours, theirs = ([n for n in wanted if split_item(n, header)] for header in headers)
        if absent := [name for name in wanted if name not in ours + theirs]:
            raise ValueError(
                f"Neither file has the column {absent[0]!r}; {titles[0]} has "
                f"{listed(headers[0])}, and {titles[1]} has {listed(headers[1])}."
            )
        both = [name for name in ours if name in theirs]
        ours = [name for name in ours if name not in both or name in (*scores, *keys[0])]
        theirs = [name for name in theirs if name not in ours or name in labels]
        doubts = [
            f"Both files have {name!r}; the labels are those of {titles[1]}."
            if name in labels
            else f"Both files have {name!r}; that of {titles[name in theirs]} was used."
            for name in both
        ]
        left = self._source(files[0], tables[0], list(dict.fromkeys([*keys[0], *ours])))
        right = self._source(files[1], tables[1], list(dict.fromkeys([*keys[1], *theirs])))
        from gpuauc._cli.readers.join import Joined

        return Joined(self._database, (left, right), titles, keys, doubts)

    @cached_property
    def _database(self) -> Database:
        require("Reading this file", "duckdb")
        from gpuauc._cli.readers.sql import connect, reading

        database = self._cleanup.enter_context(connect(self._memory))
        one = self.files[0].name if len(self.files) == 1 else "One of the files"
        self._cleanup.enter_context(reading(one))
        return database

    def _find(self, patterns: Sequence[str]) -> list[File]:
        files = find_files(patterns, self._options, self._cleanup)
        formats = {file.format for file in files}
        if patterns and not files:
            raise ValueError(f"{patterns[0]} holds no data.")
        if "npy" in formats:
            raise ValueError(
                "A .npy file is one column; give it as --label or --score, with no FILE."
            )
        if "npz" in formats and len(files) > 1:
            raise ValueError("A .npz file is read alone; put all the rows into one file first.")
        self.files += files
        return files

    def _tables(self, files: list[File], names: Sequence[str]) -> list[FileTable]:
        """Empty for NumPy's files."""
        if not files or files[0].format == "npz":
            return []
        database = self._database
        from gpuauc._cli.readers.tables import open_tables

        return list(open_tables(database, files, names, self._options, self._cleanup))

    def _source(self, files: list[File], tables: list[FileTable], names: Sequence[str]) -> Joinable:
        def make_store(n_rows: int) -> Store:
            return Store.of(n_rows, len(self._names), self._memory)

        if not tables:
            return Arrays(next(iter(files), None), names, self._names[0], self._options, make_store)
        from gpuauc._cli.readers.tables import Tables

        return Tables(self._database, tables, names, self._options, make_store)


def _title(files: list[File]) -> str:
    return files[0].name + (f" with {len(files) - 1:,} more" if len(files) > 1 else "")


def _header(files: list[File], tables: list[FileTable]) -> list[str]:
    """The columns of the first file."""
    return [*tables[0].header, *files[0].partitions] if tables else array_names(files[0])


def _key_columns(key: str, headers: list[list[str]]) -> tuple[str, str]:
    """An ``--on`` as a column of each file. A name that both have may itself hold an = sign."""
    if "=" not in key or all(split_item(key, header) for header in headers):
        return key, key
    left, *others = key.split("=")
    if len(others) > 1 or not (left and others[0]):
        raise ValueError(f"--on must be KEY or LEFT=RIGHT, such as id=row_id, got {key!r}.")
    return left, others[0]

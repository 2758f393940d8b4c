"""CSV and its relatives.

Python unpacks and decodes the file, and DuckDB splits its rows. In between, the rows are copied a
piece at a time into the one form that DuckDB is asked to read: UTF-8, LF, and doubled quotes.
"""

from __future__ import annotations

import csv
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from gpuauc._cli.readers.cells import Selection, text_item
from gpuauc._cli.readers.files import (
    UNDECODED,
    File,
    not_encoded,
    not_text,
    open_text,
    temporary_copy,
)
from gpuauc._cli.readers.header import (
    COMMENT,
    DIALECTS,
    HEAD_LINES,
    Dialect,
    Layout,
    find_layout,
    looks_like_data,
)
from gpuauc._cli.readers.items import Item, split_item
from gpuauc._cli.readers.source import FileOptions, find_column, quoted
from gpuauc._cli.readers.sql import Database, file_literal, literal
from gpuauc._progress import Progress

_BLOCK_CHARACTERS = 2**20
_PIECE_BLOCKS = 256
_MAX_REJECTS = 100_000


class Delimited:
    """A `Table` of delimited text."""

    def __init__(
        self,
        file: File,
        names: Sequence[str],
        options: FileOptions,
        dialects: Sequence[Dialect] = DIALECTS,
    ) -> None:
        self.file, self._options = file, options
        with open_text(file, options.encoding) as text:
            self._head = list(itertools.islice(_lines(text), HEAD_LINES + (options.skip or 0)))
        try:
            self._layout = find_layout(self._head, file.name, names, options, dialects)
        except csv.Error as error:
            self._check_is_text()
            raise ValueError(f"{file.name} is not delimited text: {error}.") from error
        self.header, self.doubts = self._layout.names, self._layout.doubts

    def has(self, name: str) -> bool:
        return split_item(name, self.header, fields=False) is not None

    def select(self, name: str) -> Selection:
        if not self.has(name):
            self._check_is_text()
        item = split_item(name, self.header, fields=False) or Item(name)
        index = find_column(item.column, self.header, self.file.name, self._hint())
        return text_item(f"f{index}", item)

    def insert(self, database: Database, table: str, expressions: str) -> None:
        layout = self._layout
        types = ", ".join(f"f{index}: 'VARCHAR'" for index in range(len(layout.names)))
        quote = literal(layout.dialect.quote)
        arguments = (
            f"auto_detect = false, header = false, columns = {{{types}}}, new_line = '\\n', "
            f"delim = {literal(layout.dialect.separator)}, quote = {quote}, escape = {quote}, "
            f"hive_partitioning = false, store_rejects = true, rejects_limit = {_MAX_REJECTS}"
        )
        with (
            open_text(self.file, self._options.encoding) as text,
            Progress("reading text", os.path.getsize(self.file.path)) as progress,
        ):
            blocks = _blocks(text, layout, progress)
            lines_before = layout.n_lines
            for first in blocks:
                line_counts: list[int] = []
                with temporary_copy(_piece(first, blocks, line_counts)) as path:
                    rows = f"read_csv({file_literal(path)}, {arguments})"
                    database.execute(f"INSERT INTO {table} SELECT {expressions} FROM {rows}")
                    self._check_rejects(database, lines_before)
                lines_before += sum(line_counts)

    def _check_is_text(self) -> None:
        if UNDECODED.search("".join(self._head)):
            raise not_text(self.file, self._options.encoding)

    def _hint(self) -> str:
        """What else may be wrong when a column is not found."""
        if self._options.no_header:
            return ""
        if "".join(self._head[:2]).lstrip("[ \n").startswith("{"):
            return " If it is JSON, pass --format json."
        if self._options.encoding != "utf-8" and not "".join(self.header).isascii():
            return " If those are garbled, pass another --encoding."
        if any("\n" in name for name in self.header):
            return " If a quote in or above the header is not closed, remove it."
        if looks_like_data(self.header):
            return " If those are data, pass --no-header, and give columns by number, from 1."
        return " If the header is further down, pass --skip N." * (len(self.header) < 2)

    def _check_rejects(self, database: Database, lines_before: int) -> None:
        """Raise for the first line that DuckDB set aside."""
        query = "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line LIMIT 1"
        for line, kind, text in database.execute(query).fetchall():
            width, separator = len(self.header), self._layout.dialect.separator
            others = f"the {'first row' if self._options.no_header else 'header'}'s {width}"
            problem = {
                "MISSING COLUMNS": f"has fewer cells than {others}; complete or remove it",
                "TOO MANY COLUMNS": (
                    f"has more cells than {others}; quote any cell that holds a {separator!r}"
                ),
                "UNQUOTED VALUE": 'has a stray quote; close it, or write "" for one within a cell',
                "INVALID ENCODING": not_encoded(self._options.encoding),
            }.get(kind, f"cannot be read ({kind.lower()})")
            place = f"{self.file.name}: line {lines_before + line:,}"
            raise ValueError(f"{place}, {quoted(text.strip())}, {problem}.")


def _lines(text: IO[str]) -> Iterator[str]:
    """The lines, without a byte-order mark."""
    yield text.readline().lstrip("\ufeff")
    yield from iter(text.readline, "")


def _blocks(text: IO[str], layout: Layout, progress: Progress) -> Iterator[bytes]:
    """The rows in the standard form. A line that is no row is emptied, and so still counts."""
    fillers = f" \t\x1a,;|{layout.dialect.separator}"
    no_row = rf'(?:" *"|[{re.escape(fillers)}])+'
    no_rows = re.compile(rf"\n(?:{no_row}{f'|{COMMENT}.*' * layout.has_comments})(?=\n)")
    block = next(itertools.islice(_lines(text), layout.n_lines, None), "")
    backslashes, done = False, 0
    while block := block + text.read(_BLOCK_CHARACTERS) + text.readline():
        backslashes = backslashes or layout.dialect.has_backslash_escapes(block)
        block = layout.dialect.standard(block, backslashes).removesuffix("\n")
        lines = f"{block}\n".encode(errors="surrogateescape")
        # The pattern is slow, and most files have no line that even starts like one of those.
        if _has_line_starting(lines, f'"{fillers}{COMMENT}'):
            lines = no_rows.sub("\n", f"\n{block}\n")[1:].encode(errors="surrogateescape")
        yield lines
        position = os.lseek(text.fileno(), 0, os.SEEK_CUR)  # In the file as it is packed.
        progress.advance(position - done)
        block, done = "", position


def _has_line_starting(lines: bytes, characters: str) -> bool:
    codes = np.frombuffer(b"\n" + lines, np.uint8)
    firsts = codes[1:][np.flatnonzero(codes[:-1] == ord("\n"))].tobytes()
    return any(code in firsts for code in characters.encode())


def _piece(first: bytes, rest: Iterator[bytes], line_counts: list[int]) -> Iterator[bytes]:
    """Enough blocks to keep DuckDB's threads busy, up to an end that is not within quotes."""
    n_quotes = 0
    for block in itertools.chain([first], rest):
        yield block
        characters = np.frombuffer(block, np.uint8)
        line_counts.append(int(np.count_nonzero(characters == ord("\n"))))
        n_quotes += int(np.count_nonzero(characters == ord('"')))
        if len(line_counts) >= _PIECE_BLOCKS and n_quotes % 2 == 0:
            return

"""CSV and its relatives.

Python unpacks and decodes the file, and DuckDB splits its rows. In between, the rows are copied a
piece at a time into the form of `lines`.
"""

from __future__ import annotations

import csv
import itertools
import os
from collections.abc import Iterator, Sequence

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
from gpuauc._cli.readers.header import DIALECTS, Dialect, find_layout, looks_like_data
from gpuauc._cli.readers.items import Item, split_item
from gpuauc._cli.readers.lines import STRAY_QUOTE, LineBlock, read_lines, read_rows
from gpuauc._cli.readers.source import MAX_ROW_BYTES, TOO_LONG, FileOptions, find_column, quoted
from gpuauc._cli.readers.sql import Database, file_literal, literal, one_row
from gpuauc._process.progress import Progress

_HEAD_LINES, _HEAD_CHARACTERS = 200, 2**20
_PIECE_BYTES = 2**28  # Enough to keep DuckDB's threads busy.
_USUAL_ROW_BYTES = 2_000_000  # The longest line that DuckDB reads unless it is told.
_MAX_REJECTS = 100_000


class Delimited:
    """A `FileTable` of delimited text."""

    def __init__(
        self,
        file: File,
        names: Sequence[str],
        options: FileOptions,
        dialects: Sequence[Dialect] = DIALECTS,
    ) -> None:
        self.file, self._options = file, options
        with open_text(file, options.encoding) as text:
            self._head = _head(read_lines(text), options.skip or 0, file.name)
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

            def blocks() -> Iterator[tuple[LineBlock, Sequence[int]]]:
                done = 0
                for block in read_rows(text, layout, self.file.name):
                    yield block
                    position = os.lseek(text.fileno(), 0, os.SEEK_CUR)  # In the packed file.
                    progress.advance(position - done)
                    done = position

            for first in (rest := blocks()):
                piece = _Piece(itertools.chain([first], rest))
                with temporary_copy(piece) as path:
                    rows = f"read_csv({file_literal(path)}, {arguments}{piece.arguments()})"
                    query = f"INSERT INTO {table} SELECT {expressions} FROM {rows}"
                    self._check(database, piece, *one_row(database, query))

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

    def _check(self, database: Database, piece: _Piece, n_rows: int) -> None:
        """Raise for the first line that DuckDB set aside, or unless each line gave one row."""
        query = "SELECT line, error_type, csv_line FROM reject_errors ORDER BY line LIMIT 1"
        for line, kind, text in database.execute(query).fetchall():
            width, separator = len(self.header), self._layout.dialect.separator
            others = f"the {'first row' if self._options.no_header else 'header'}'s {width}"
            problem = {
                "MISSING COLUMNS": f"has fewer cells than {others}; complete or remove it",
                "TOO MANY COLUMNS": (
                    f"has more cells than {others}; quote any cell that holds a {separator!r}"
                ),
                "UNQUOTED VALUE": STRAY_QUOTE,
                "INVALID ENCODING": not_encoded(self._options.encoding),
            }.get(kind, f"cannot be read ({kind.lower()})")
            number = next(itertools.islice(itertools.chain(*piece.numbers), line - 1, None))
            place = f"{self.file.name}: line {number:,}"
            raise ValueError(f"{place}, {quoted(text.strip())}, {problem}.")
        # Where there is only one column, a blank line is an empty cell.
        expected = sum(map(len, piece.numbers)) - piece.n_blank * (len(self.header) > 1)
        if n_rows != expected:
            raise ValueError(
                f"{self.file.name}: {expected:,} lines gave {n_rows:,} rows, so one of them "
                f"{STRAY_QUOTE}."
            )


class _Piece:
    """The bytes of the next blocks, and what has been seen of their lines."""

    def __init__(self, blocks: Iterator[tuple[LineBlock, Sequence[int]]]) -> None:
        self._blocks, self._longest = blocks, 0
        self.numbers: list[Sequence[int]] = []
        self.n_blank = 0

    def __iter__(self) -> Iterator[bytes]:
        n_bytes = 0
        for block, numbers in self._blocks:
            self.numbers.append(numbers)
            self.n_blank += int(np.count_nonzero(block.lengths == 0))
            self._longest = max(self._longest, int(block.lengths.max()))
            yield block.text
            if (n_bytes := n_bytes + len(block.text)) >= _PIECE_BYTES:
                return

    def arguments(self) -> str:
        """What `read_csv` needs for a long line. Each thread would need such buffers."""
        if (size := self._longest + 16) < _USUAL_ROW_BYTES:
            return ""
        return f", parallel = false, max_line_size = {size}, buffer_size = {size + 16}"


def _head(lines: Iterator[str], skip: int, name: str) -> list[str]:
    """The lines among which to look for the header. They are split in many ways, which is slow."""
    head, size = list(itertools.islice(lines, skip + 1)), 0
    for line in itertools.islice(lines, _HEAD_LINES - 1):
        if (size := size + len(line)) > _HEAD_CHARACTERS and len(head) > skip + 3:
            break
        head.append(line)
    for number, line in enumerate(head, 1):
        if len(line) > MAX_ROW_BYTES:
            raise ValueError(f"{name}: line {number:,} {TOO_LONG}.")
    return head

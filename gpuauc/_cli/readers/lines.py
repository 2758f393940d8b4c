"""Delimited text in the one form that DuckDB reads reliably: UTF-8, with each row on one line.

Given a quoted line break, DuckDB may gain or lose rows and report no error. With a row on each
line, its rows can be checked against a count of the lines.
"""

from __future__ import annotations

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from gpuauc._cli.readers.header import COMMENT, Dialect, TextLayout
from gpuauc._cli.readers.source import MAX_ROW_BYTES, TOO_LONG, quoted

STRAY_QUOTE = 'has a stray quote; close it, or write "" for one within a cell'

_BLOCK_CHARACTERS = 2**20


class LineBlock:
    """Whole lines, each of which ends in LF."""

    def __init__(self, text: bytes) -> None:
        self.text, self._codes = text, np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(self._codes == ord("\n"))
        self.lengths = np.diff(ends, prepend=-1) - 1
        self._starts = ends - self.lengths

    def has_line_starting(self, characters: str) -> bool:
        firsts = self._codes[self._starts].tobytes()
        return any(code in firsts for code in characters.encode())

    def lines_of_odd_quotes(self) -> list[int]:
        """Those that may end within a quoted cell."""
        if b'"' not in self.text:
            return []
        is_odd = np.bitwise_xor.reduceat(self._codes == ord('"'), self._starts)
        return np.flatnonzero(is_odd).tolist()


def read_lines(text: IO[str]) -> Iterator[str]:
    """The lines, without a byte-order mark. One that is too long comes in parts."""
    readline = functools.partial(text.readline, MAX_ROW_BYTES + 1)
    yield readline().lstrip("\ufeff")
    yield from iter(readline, "")


def read_rows(
    text: IO[str], layout: TextLayout, name: str
) -> Iterator[tuple[LineBlock, Sequence[int]]]:
    """The rows below the header, and the number of the file's line on which each starts."""
    blocks, first = _standard(text, layout), layout.n_lines + 1
    for block in blocks:
        while block.text:
            numbers: Sequence[int] = range(first, first + len(block.lengths))
            rows, n_lines, rest = block, len(numbers), b""
            if layout.dialect.quote and (odd := block.lines_of_odd_quotes()):
                lines = _Lines(block, blocks, first, name)
                rows, numbers, n_lines = lines.joined(odd, layout.dialect)
                rest = b"\n".join([*lines.known[n_lines:], b""])
            if rows.lengths.max() > MAX_ROW_BYTES:
                raise ValueError(
                    f"{name}: line {numbers[int(rows.lengths.argmax())]:,} {TOO_LONG}."
                )
            yield rows, numbers
            block, first = LineBlock(rest), first + n_lines


def _standard(text: IO[str], layout: TextLayout) -> Iterator[LineBlock]:
    """With doubled quotes. A line that is no row is emptied, and so still counts."""
    fillers = f" \t\x1a,;|{layout.dialect.separator}"
    no_row = rf'(?:" *"|[{re.escape(fillers)}])+'
    no_rows = re.compile(rf"\n(?:{no_row}{f'|{COMMENT}.*' * layout.has_comments})(?=\n)")
    lines = next(itertools.islice(read_lines(text), layout.n_lines, None), "")
    backslashes = False
    while lines := lines + text.read(_BLOCK_CHARACTERS) + text.readline(MAX_ROW_BYTES + 1):
        backslashes = backslashes or layout.dialect.has_backslash_escapes(lines)
        lines = layout.dialect.standard(lines, backslashes).removesuffix("\n")
        block = LineBlock(f"{lines}\n".encode(errors="surrogateescape"))
        # The pattern is slow, and most files have no line that even starts like one of those.
        if block.has_line_starting(f'"{fillers}{COMMENT}'):
            lines, n_emptied = no_rows.subn("\n", f"\n{lines}\n")
            block = LineBlock(lines[1:].encode(errors="surrogateescape")) if n_emptied else block
        yield block
        lines = ""


class _Lines:
    """The lines of a block, and of as many later ones as its last row reaches into."""

    def __init__(self, block: LineBlock, later: Iterator[LineBlock], first: int, name: str) -> None:
        self.known = block.text.splitlines()
        self._later, self._first, self._name = later, first, name

    def joined(self, odd: list[int], dialect: Dialect) -> tuple[LineBlock, list[int], int]:
        """Its rows, with a space for each quoted line break; their numbers; and the lines used."""
        known, first, n_own = self.known, self._first, len(self.known)
        rows: list[bytes] = []
        numbers: list[int] = []
        done = 0
        for start in odd:
            if start >= done:
                stop = self._end_of_row(start, dialect)
                rows += [*known[done:start], b" ".join(known[start:stop])]
                numbers += range(first + done, first + start + 1)
                done = stop
        text = b"\n".join([*rows, *known[done:n_own], b""])
        return LineBlock(text), [*numbers, *range(first + done, first + n_own)], max(done, n_own)

    def _end_of_row(self, start: int, dialect: Dialect) -> int:
        reader = dialect.reader(self._from(start))
        try:
            next(reader)
        except (csv.Error, EOFError) as error:
            problem = (
                STRAY_QUOTE if isinstance(error, EOFError) else f"{TOO_LONG}, or {STRAY_QUOTE}"
            )
            line = quoted(self.known[start].decode(errors="replace").strip())
            place = f"{self._name}: line {self._first + start:,}"
            raise ValueError(f"{place}, {line}, {problem}.") from error
        return start + reader.line_num

    def _from(self, start: int) -> Iterator[str]:
        for index in itertools.count(start):
            if index == len(self.known):
                if (block := next(self._later, None)) is None:
                    raise EOFError
                self.known += block.text.splitlines()
            yield self.known[index].decode("latin-1")  # Only quotes and separators matter here.

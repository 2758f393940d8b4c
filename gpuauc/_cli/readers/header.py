"""How delimited text is laid out, from its first lines.

DuckDB's sniffer is not used: from a sample it would guess types that narrow later rows, and skip
lines that it took for comments. We know which columns are wanted, so the header is the first line
that has them all, and the separator is the one that splits it so.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpuauc._cli.readers.items import split_item
from gpuauc._cli.readers.source import MAX_ROW_BYTES, FileOptions, matches

if TYPE_CHECKING:
    from _csv import Reader

COMMENT = "# "
"""How numpy.savetxt starts the lines of its header and footer."""

_HIVE = "\x01"
_BLANK = " \t\n\x1a,;|"  # Ctrl-Z ends a DOS file.
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_PADDING = re.compile(r"^[ \t]+|[ \t]+$|(?<=[ \t])[ \t]+", re.MULTILINE)


class Dialect(NamedTuple):
    separator: str
    aligned: bool = False
    """Whether runs of spaces line the columns up."""

    @property
    def quote(self) -> str:
        return "" if self.separator == _HIVE else '"'

    def reader(self, lines: Iterable[str]) -> Reader:
        csv.field_size_limit(MAX_ROW_BYTES)
        return csv.reader(
            lines,
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.separator != " ",
        )

    def has_backslash_escapes(self, text: str) -> bool:
        """Whether a quoted cell holds ``\\"`` where that cannot be a backslash and its end."""
        # One character is found far sooner than two.
        if "\\" not in text or '\\"' not in text or not self.quote:
            return False
        mark = re.escape(self.separator)
        cell = rf'(?:^|{mark})"[^"]*\\"(?:[^"{mark}\n]|"(?:{mark}|$))'
        return bool(re.search(cell, text, re.MULTILINE))

    def standard(self, text: str, backslashes: bool) -> str:
        """The same lines, with one separator between cells, and ``""`` for a quote within one."""
        if backslashes:  # As Spark and R's write.table escape it.
            text = re.sub(r'\\[\\"]', lambda found: found[0].replace('\\"', '""'), text)
        return _PADDING.sub("", text).replace("\t", " ") if self.aligned else text


CSV = Dialect(",")
DIALECTS = (CSV, *map(Dialect, ("\t", ";", "|", _HIVE, " ")), Dialect(" ", aligned=True))


class TextLayout(NamedTuple):
    dialect: Dialect
    names: list[str]
    """One for each cell of a row."""
    n_lines: int
    """The lines above the first row."""
    has_comments: bool = False
    doubts: Sequence[str] = ()


class _Record(NamedTuple):
    cells: list[str]
    number: int
    """Among all the records, from 0. One with a quoted line break has several lines."""
    start: int
    stop: int
    """Its lines are ``start:stop``."""


def find_layout(
    lines: list[str],
    path: str,
    names: Sequence[str],
    options: FileOptions,
    dialects: Sequence[Dialect] = DIALECTS,
) -> TextLayout:
    """By the first line that has most of the names; failing any, the likeliest header."""
    split = {dialect: _records(lines, dialect, options.skip or 0) for dialect in dialects}
    split = {
        dialect: records
        for dialect, records in split.items()
        if (_uncommented(records, lines) if options.no_header else records)
    }
    if not split:
        skipped = f" after --skip {options.skip}" if options.skip else ""
        raise ValueError(f"{path} is empty{skipped}.")
    if options.no_header:
        return _numbered(lines, split, options.decimal)

    def rank(candidate: tuple[TextLayout, _Record, bool]) -> tuple[int, int, bool, int]:
        layout, header, is_sure = candidate
        found = sum(split_item(name, layout.names, fields=False) is not None for name in names)
        # Prose is split by spaces too, but a row of numbers is no prose.
        is_prose = layout.dialect.separator == " " and not looks_like_data(layout.names)
        width = 0 if found or is_prose else sum(map(bool, layout.names))
        return found, width, is_sure, -header.start

    candidates = _candidates(lines, split, only_first=options.skip is not None)
    layout, header, _ = max(candidates, key=rank)
    records = split[layout.dialect]
    if options.skip is None and not layout.has_comments:
        _check_title(path, header, records, names)
    rows = [record for record in records if record.start >= layout.n_lines]
    return _with_row_names(layout, rows, lines, path)


def looks_like_data(cells: Sequence[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) for cell in cells)


def _records(lines: list[str], dialect: Dialect, skip: int) -> list[_Record]:
    """Those that have any text, after the first `skip`."""
    backslashes = dialect.has_backslash_escapes("".join(lines))
    reader = dialect.reader(dialect.standard(line, backslashes) for line in lines)
    records, start = [], 0
    for number, cells in enumerate(reader):
        if number >= skip and "".join(cells).strip(_BLANK):
            records.append(_Record(cells, number, start, reader.line_num))
        start = reader.line_num
    return records


def _candidates(
    lines: list[str], split: dict[Dialect, list[_Record]], only_first: bool
) -> Iterator[tuple[TextLayout, _Record, bool]]:
    """Each way to take a line as the header, and whether the lines below bear it out."""
    for dialect, records in split.items():
        rows = _uncommented(records, lines)[:2]
        for header in records[:1] if only_first else records:
            if not rows or header.start >= rows[0].start:
                break
            # numpy.savetxt writes its header as it is given, whatever separates the rows.
            text = [lines[header.start].removeprefix(COMMENT)]
            for names in (r.cells for d in (dialect, *DIALECTS) for r in _records(text, d, 0)):
                fits = len(names) > 1 and {len(row.cells) for row in rows} == {len(names)}
                if fits and not all(matches(name, rows[0].cells) for name in names):
                    yield TextLayout(dialect, names, header.stop, has_comments=True), header, True
    for dialect, records in split.items():
        for index, header in enumerate(records[:1] if only_first else records):
            extra = {len(row.cells) - len(header.cells) for row in records[index + 1 : index + 3]}
            # Prose has spaces too, and a title may well mention the columns.
            is_sure = dialect.separator != " " or extra == {0}
            if is_sure or extra == {1}:
                yield TextLayout(dialect, header.cells, header.stop), header, is_sure


def _uncommented(records: list[_Record], lines: list[str]) -> list[_Record]:
    return [record for record in records if not lines[record.start].startswith(COMMENT)]


def _numbered(lines: list[str], split: dict[Dialect, list[_Record]], decimal: str) -> TextLayout:
    """With no header, the separator is the one that splits most lines as it does the first."""

    def rank(dialect: Dialect) -> tuple[bool, float, bool]:
        rows = _uncommented(split[dialect], lines)
        widths = [len(row.cells) for row in rows]
        # A comma may be a decimal mark, and a space is part of many a cell.
        is_common = dialect.separator in ", "
        splits = widths[0] > 1 and dialect.separator != decimal
        return splits, widths.count(widths[0]) / len(widths) > 0.9, not is_common

    dialect = max(split, key=rank)
    records = split[dialect]
    first = _uncommented(records, lines)[0]
    if dialect.separator == " " and not all(first.cells):
        dialect = dialect._replace(aligned=True)
        first = next(record for record in split[dialect] if record.start >= first.start)
    names = [str(number + 1) for number in range(len(first.cells))]
    return TextLayout(dialect, names, first.start, has_comments=first.start > records[0].start)


def _check_title(path: str, header: _Record, records: list[_Record], names: Sequence[str]) -> None:
    """Refuse to skip what may be data, as in a file that was sorted along with its header."""
    wanted = [index for name in names for index in matches(name, header.cells)[:1]]
    for cells, _, start, _ in records:
        if (
            start < header.start
            and len(cells) == len(header.cells)
            and all(cells[index].strip() for index in wanted)
            and looks_like_data([cells[index] for index in wanted[1:]])
        ):
            if all(name.isdigit() for name in names):
                raise ValueError(f"{path}: line {start + 1} looks like data; pass --no-header.")
            raise ValueError(
                f"{path}: line {start + 1} looks like data, but the header is on line "
                f"{header.start + 1}; move the header to the top, or pass "
                f"--skip {header.number} to leave out what is above it."
            )


def _with_row_names(
    layout: TextLayout, rows: list[_Record], lines: list[str], path: str
) -> TextLayout:
    """R's write.table starts each row with its name, for which the header has no cell."""
    if (
        not any(row.cells[-1].strip() for row in rows)
        or {len(row.cells) for row in rows} != {len(layout.names) + 1}
        or len({row.cells[0] for row in rows}) < len(rows)
    ):
        return layout
    named = layout._replace(names=["", *layout.names])
    if lines[rows[0].start].startswith('"') and lines[layout.n_lines - 1].startswith('"'):
        return named
    if layout.dialect == CSV and not any("." in cell for row in rows for cell in row.cells):
        return layout  # The extra cell may well come of a decimal comma.
    doubt = f"{path} has one more cell in each row than in its header; the first was left out."
    return named._replace(doubts=[doubt])

"""Excel and OpenDocument workbooks. A sheet is read as the CSV that it would be saved as."""

from __future__ import annotations

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Any, TypeAlias

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpuauc._cli.readers.delimited import Delimited
from gpuauc._cli.readers.files import File, temporary_copy
from gpuauc._cli.readers.header import Dialect
from gpuauc._cli.readers.items import split_item
from gpuauc._cli.readers.source import FileOptions, listed, matches

_Rows: TypeAlias = list[list[Any]]
_Ranges: TypeAlias = list[tuple[tuple[int, int], tuple[int, int]]]

_TABS = Dialect("\t")
_EXACT_IN_FLOAT64 = 2**53


def open_sheet(
    file: File, names: Sequence[str], options: FileOptions, cleanup: ExitStack
) -> Delimited:
    """The sheet of ``--sheet``, or else the one that has most of the named columns."""

    def as_table(title: str, rows: _Rows) -> Delimited:
        text = io.StringIO()
        csv.writer(text, delimiter=_TABS.separator).writerows(
            [_text(cell, options.decimal) for cell in row] for row in rows
        )
        path = cleanup.enter_context(temporary_copy([text.getvalue().encode()]))
        saved = file._replace(name=f"{file.name} (sheet {title!r})", path=path)
        return Delimited(saved, names, options._replace(encoding="utf-8"), [_TABS])

    sheets = _sheets(file, options.sheet)
    tables = {
        title: as_table(title, rows)
        for title, (rows, _) in sheets.items()
        if any(str(cell).strip() for row in rows for cell in row)
    }
    if not tables:
        raise ValueError(f"{file.name} is empty.")
    found = {sheet: sum(map(table.has, names)) for sheet, table in tables.items()}
    best = [sheet for sheet in tables if found[sheet] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise ValueError(
            f"{file.name} has such columns in the sheets {listed(best)}; choose one with --sheet."
        )
    table, (rows, merged) = tables[best[0]], sheets[best[0]]
    items = filter(None, (split_item(name, table.header, fields=False) for name in names))
    used = {index for item in items for index in matches(item.column, table.header)}
    if merged is None:
        _check_unmerged(file, rows, used)
    return as_table(best[0], rows) if _fill(rows, merged or [], used) else table


def _fill(rows: _Rows, merged: _Ranges, used: set[int]) -> bool:
    """Give a merged cell's value to each row that it spans, and say whether any was changed.

    A row with no value of its own in the `used` columns only continues the row above.
    """
    has_own = [any(row[column] != "" for column in used) for row in rows]
    cells = [
        (row, column, rows[top][left])
        for (top, left), (bottom, right) in merged
        for column in used
        if left <= column <= right
        for row in range(top, min(bottom + 1, len(rows)))
        if has_own[row]
    ]
    for row, column, value in cells:
        rows[row][column] = value
    return bool(cells)


def _check_unmerged(file: File, rows: _Rows, used: set[int]) -> None:
    """Calamine does not tell where the merged cells of an OpenDocument file are."""
    if not any(len({row[column] == "" for column in used}) > 1 for row in rows):
        return
    with suppress(KeyError, zipfile.BadZipFile), zipfile.ZipFile(file.path) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            raise ValueError(
                f"{file.name} has merged cells, which may be why some in these columns are "
                "empty; unmerge them, or save it as .xlsx."
            )


def _sheets(file: File, wanted: str | None) -> dict[str, tuple[_Rows, _Ranges | None]]:
    """Each sheet's rows, and the corners of its merged cells if the format tells them."""
    _check_sums(file)
    try:
        with open(file.path, "rb") as stream:
            book = CalamineWorkbook.from_filelike(stream)
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        titles = [sheet.name for sheet in sheets]
        if wanted is None:
            chosen = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        elif not (chosen := [titles[index] for index in matches(wanted, titles)]):
            raise ValueError(f"{file.name} has no sheet {wanted!r}; it has {listed(titles)}.")
        return {
            sheet.name: (sheet.to_python(skip_empty_area=False), sheet.merged_cell_ranges)
            for sheet in map(book.get_sheet_by_name, chosen)
        }
    except CalamineError as error:
        raise ValueError(
            f"{file.name} cannot be read as a workbook: {str(error).strip('.')}. "
            "If it is text under another name, pass --format csv."
        ) from error
    except BaseException as error:
        # A panic in Rust has a class that cannot be imported.
        if not (isinstance(error, OverflowError) or type(error).__name__ == "PanicException"):
            raise
        raise ValueError(
            f"{file.name} cannot be read ({error}). If a number is too large for the duration or "
            "date that it is shown as, format that cell as a number."
        ) from error


def _check_sums(file: File) -> None:
    """Calamine stops reading a sheet just before its checksum."""
    with open(file.path, "rb") as stream:
        is_zip = stream.read(2) == b"PK"  # An .xls file is none, though it may hold one.
    if is_zip:
        with (
            suppress(zipfile.BadZipFile, zlib.error, EOFError),
            zipfile.ZipFile(file.path) as archive,
        ):
            if archive.testzip() is None:
                return
        raise ValueError(f"{file.name} is damaged: it is cut off, or fails a checksum.")


def _text(cell: object, decimal: str) -> str:
    """A number has every digit that is stored, however the sheet shows it."""
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < _EXACT_IN_FLOAT64:
        return str(int(cell))
    return repr(cell).replace(".", decimal)

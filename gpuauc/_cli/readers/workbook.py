"""Excel and OpenDocument workbooks. A sheet is read as the CSV that it would be saved as."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gpuauc._cli.readers.delimited import Delimited
from gpuauc._cli.readers.files import File, temporary_copy
from gpuauc._cli.readers.header import Dialect
from gpuauc._cli.readers.source import FileOptions, listed, matches

_TABS = Dialect("\t")
_EXACT_IN_FLOAT64 = 2**53


def open_sheet(
    file: File, names: Sequence[str], options: FileOptions, cleanup: ExitStack
) -> Delimited:
    """The sheet of ``--sheet``, or else the one that has most of the named columns."""
    tables: dict[str, Delimited] = {}
    for sheet, rows in _sheets(file, options.sheet).items():
        text = io.StringIO()
        writer = csv.writer(text, delimiter=_TABS.separator, lineterminator="\n")
        writer.writerows([_text(cell, options.decimal) for cell in row] for row in rows)
        if text.getvalue().strip():
            path = cleanup.enter_context(temporary_copy([text.getvalue().encode()]))
            saved = file._replace(name=f"{file.name} (sheet {sheet!r})", path=path)
            tables[sheet] = Delimited(saved, names, options._replace(encoding="utf-8"), [_TABS])
    if not tables:
        raise ValueError(f"{file.name} is empty.")
    found = {sheet: sum(map(table.has, names)) for sheet, table in tables.items()}
    best = [sheet for sheet in tables if found[sheet] == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise ValueError(
            f"{file.name} has such columns in the sheets {listed(best)}; choose one with --sheet."
        )
    return tables[best[0]]


def _sheets(file: File, wanted: str | None) -> dict[str, list[list[Any]]]:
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
            title: book.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in chosen
        }
    except CalamineError as error:
        raise ValueError(
            f"{file.name} cannot be read as a workbook: {str(error).strip('.')}. "
            "If it is text under another name, pass --format csv."
        ) from error


def _text(cell: object, decimal: str) -> str:
    """A number has every digit that is stored, however the sheet shows it."""
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) < _EXACT_IN_FLOAT64:
        return str(int(cell))
    return repr(cell).replace(".", decimal)

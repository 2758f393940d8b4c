"""The wanted columns of some files as one DuckDB relation, and what a format must offer for it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from gpuauc._cli.readers.files import File
from gpuauc._cli.readers.items import Item
from gpuauc._cli.readers.sql import Database, fetch_array, literal, one_row
from gpuauc._cli.readers.store import Store
from gpuauc._inputs.dtypes import HostArray
from gpuauc._process.progress import Progress

TEXT = "VARCHAR"
NUMBERS = "DOUBLE[]"


class Selection(NamedTuple):
    """A wanted column, as SQL over a file's own columns."""

    expression: str
    type: str = TEXT
    whole: Selection | None = None
    """The list that it is an item of: as `NUMBERS`, or as text that prints it."""


class FileTable(Protocol):
    """One file, of which only the header has been read."""

    file: File
    header: list[str]
    doubts: Sequence[str]
    """Warnings about how it is read."""

    def has(self, name: str) -> bool:
        """Whether `select` would find the column."""

    def select(self, name: str) -> Selection:
        """The column, or a `ValueError` that lists the file's own."""

    def insert(self, database: Database, table: str, expressions: str) -> None:
        """Append these expressions, made of its selections, for each of its rows."""


class SQLCells(NamedTuple):
    """The columns c0, c1 and so on, in the order of the files and of their rows."""

    database: Database
    relation: str
    n_rows: int
    between: Callable[[int, int], Iterable[str]]
    """Relations that have the rows ``start:stop`` among them, and read no others."""
    store: Store

    def fetch(self, expression: str, name: str) -> HostArray:
        """The expression's value in each row, with nulls masked. It is of the column `name`."""
        if not self.store.on_disk:
            return fetch_array(self.database, expression, self.relation)
        with Progress(f"reading {name!r}", self.n_rows) as progress:
            return self.store.collect(self._blocks(expression, progress))

    def at(self, expression: str, row: int) -> Any:
        (relation,) = self.between(row, row + 1)
        return one_row(self.database, f"SELECT {expression} FROM {relation}")[0]

    def aggregate(self, expressions: str) -> tuple[Any, ...]:
        return one_row(self.database, f"SELECT {expressions} FROM {self.relation}")

    def _blocks(self, expression: str, progress: Progress) -> Iterator[HostArray]:
        for rows in self.store.blocks(self.n_rows):
            for relation in self.between(rows.start, rows.stop):
                yield fetch_array(self.database, expression, relation)
            progress.advance(rows.stop - rows.start)


def text_item(text: str, item: Item) -> Selection:
    """An item of a list that was printed into a cell, as ``[0.2, 0.8]`` or ``[0.2 0.8]``."""
    whole = None
    for step in item.steps:
        whole = Selection(text)
        problem = literal(f"column {item.column!r} is no list, or lacks the item [{step}], in ")
        items = printed_items(text)
        text = (
            rf"CASE WHEN regexp_full_match({text}, '\s*[[(][^][()]*[])]\s*') "
            f"AND NOT contains({text}, '...') AND len({items}) > {int(step)} "
            f"THEN {items}[{int(step) + 1}] "
            f"WHEN regexp_matches({text}, '[0-9]') THEN error({problem} || {text}[:80]) "
            f"ELSE {text} END"
        )
    return Selection(text, whole=whole)


def printed_items(text: str) -> str:
    return rf"regexp_extract_all({text}, '[^][(),\s]+')"

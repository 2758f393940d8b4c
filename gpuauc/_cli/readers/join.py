"""The columns of two sources side by side, with their rows matched by a key."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from typing import Protocol

from gpuauc._cli.readers.cells import SQLCells
from gpuauc._cli.readers.source import RowReader, listed
from gpuauc._cli.readers.sql import Database, id_text, one_row
from gpuauc._inputs.dtypes import HostArray
from gpuauc._report.formats import rows


class Joinable(RowReader, Protocol):
    def ids(self, names: Sequence[str], database: Database) -> str:
        """A relation of just these columns, in the order of the rows."""


class Joined:
    """A `RowReader` in the order of the first source's rows, each of which has one in the second.

    `titles` name the two in messages, and `on` their keys' columns. A column that both have is
    the first's.
    """

    def __init__(
        self,
        database: Database,
        sources: tuple[Joinable, Joinable],
        titles: tuple[str, str],
        on: tuple[Sequence[str], Sequence[str]],
        doubts: Sequence[str],
    ) -> None:
        self._left, self._right = sources
        self._from_left, self._doubts = set(self._left.names), doubts
        self.store = self._left.store
        self.names: Sequence[str] = list(dict.fromkeys([*self._left.names, *self._right.names]))
        keys = ", ".join(f"k{index}" for index in range(len(on[0])))
        sides = [
            _Side(database, *side, keys)
            for side in zip(("ours", "theirs"), sources, titles, on, strict=True)
        ]
        for side in sides:
            side.check_keys()
        sides[0].check_matched(sides[1])
        sides[1].check_matched(sides[0])
        database.execute(
            "CREATE TABLE pairs AS SELECT theirs.place "
            f"FROM ours JOIN theirs USING ({keys}) ORDER BY ours.place; "
            "DROP TABLE ours; DROP TABLE theirs"
        )

        def between(start: int, stop: int) -> Iterator[str]:
            yield f"(FROM pairs WHERE rowid >= {start} AND rowid < {stop})"

        places = SQLCells(database, "pairs", len(self), between, self.store)
        self._places = places.fetch("place", on[0][0])

    def __len__(self) -> int:
        return len(self._left)

    def preferring_second(self) -> Joined:
        """The same rows. A contest's submission and solution give scores and labels one name."""
        other = copy.copy(self)
        other._from_left = self._from_left - set(self._right.names)
        return other

    def numbers(self, name: str) -> HostArray:
        return self._ordered(name, self._owner(name).numbers(name))

    def list_length(self, name: str) -> int:
        return self._owner(name).list_length(name)

    def lists(self, name: str, length: int) -> HostArray:
        return self._ordered(name, self._owner(name).lists(name, length))

    def keys(self, name: str, most: int | None = None) -> HostArray:
        return self._ordered(name, self._owner(name).keys(name, most))

    def texts(self, name: str) -> list[str]:
        return self._owner(name).texts(name)

    def doubts(self, name: str | None = None) -> list[str]:
        if name is None:
            return [*self._left.doubts(), *self._right.doubts(), *self._doubts]
        return self._owner(name).doubts(name)

    def missing_marks(self, name: str) -> list[str]:
        return self._owner(name).missing_marks(name)

    def cell(self, name: str, row: int) -> str:
        return self._owner(name).cell(name, self._row(name, row))

    def place(self, name: str, row: int) -> str:
        return self._owner(name).place(name, self._row(name, row))

    def _owner(self, name: str) -> RowReader:
        return self._left if name in self._from_left else self._right

    def _row(self, name: str, row: int) -> int:
        return row if name in self._from_left else int(self._places[row])

    def _ordered(self, name: str, values: HostArray) -> HostArray:
        if name in self._from_left:
            return values
        return self.store.map(lambda places: values[places], self._places)


class _Side:
    """One source's keys as a table: each row's place, and its key's columns k0, k1 and so on."""

    def __init__(
        self,
        database: Database,
        table: str,
        source: Joinable,
        title: str,
        on: Sequence[str],
        keys: str,
    ) -> None:
        self.table, self.title = table, title
        self._database, self._source, self._on, self._keys = database, source, on, keys
        # As text, 7 in Parquet matches 7 in a CSV.
        texts = ", ".join(
            f"nullif({_shortened(id_text(f'{key}::VARCHAR'))}, '') AS {key}"
            for key in keys.split(", ")
        )
        database.execute(
            f"CREATE TABLE {table} AS SELECT row_number() OVER () - 1 AS place, {texts} "
            f"FROM {source.ids(on, database)} AS ids({keys})"
        )

    def check_keys(self) -> None:
        for index, name in enumerate(self._on):
            count, row = self._count(f"{self.table} WHERE k{index} IS NULL OR k{index} = 'nan'")
            if count:
                raise ValueError(
                    f"{self.title} has {rows(count)} with no {name!r} to join on, "
                    f"the first in {self._source.place(name, row)}."
                )
        count, row = self._count(
            f"(SELECT min(place) AS place FROM {self.table} GROUP BY {self._keys} "
            "HAVING count(*) > 1)"
        )
        if count:
            raise ValueError(
                f"{self.title} has {count:,} repeated key{'s' * (count > 1)}, such as "
                f"{self._example(row)}; keep one row for each key, or add the column that tells "
                "them apart with another --on."
            )

    def check_matched(self, other: _Side) -> None:
        count, row = self._count(f"{self.table} ANTI JOIN {other.table} USING ({self._keys})")
        if count:
            raise ValueError(
                f"{self.title} has {count:,} key{'s' * (count > 1)} that {other.title} lacks, "
                f"such as {self._example(row)}; the two must have the same keys."
            )

    def _count(self, relation: str) -> tuple[int, int]:
        """The relation's rows, and the first of their places."""
        count, first = one_row(self._database, f"SELECT count(*), min(place) FROM {relation}")
        return count, first

    def _example(self, row: int) -> str:
        cells = [self._source.cell(name, row) for name in self._on]
        return f"{listed(cells)} in {self._source.place(self._on[0], row)}"


def _shortened(text: str) -> str:
    """Without the .0 of a whole number or the midnight of a date, which only some tools write."""
    short = rf"regexp_replace({text}, '^(-?\d+)\.0$|^([\d-]{{10}}) 00:00:00$', '\1\2')"
    may_be_long = f"ends_with({text}, '.0') OR ends_with({text}, ':00')"
    return f"CASE WHEN {may_be_long} THEN {short} ELSE {text} END"

"""Parquet, in its own types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gpuauc._cli.readers.cells import TEXT, Selection, text_item
from gpuauc._cli.readers.files import File, is_parquet
from gpuauc._cli.readers.items import Item, Step, split_item
from gpuauc._cli.readers.source import find_column, matches
from gpuauc._cli.readers.sql import Database, file_literal, identifier, literal, one_row

_SPARK_VECTOR = ["type", "size", "indices", "values"]


class Parquet:
    """A `Table` of a Parquet file."""

    doubts: Sequence[str] = ()

    def __init__(self, database: Database, file: File) -> None:
        if not is_parquet(file.path):
            raise ValueError(
                f"{file.name} cannot be read: it is cut off, encrypted or not Parquet. "
                "If it is in another format, pass --format."
            )
        self.file = file
        relation = database.sql(f"FROM {read_parquet([file])}")
        self.header, self._types = relation.columns, relation.types
        self.n_rows: int = one_row(database, f"SELECT count(*) FROM {read_parquet([file])}")[0]

    @property
    def has_row_numbers(self) -> bool:
        """Whether DuckDB's own columns that tell a row's place are not hidden by the file's."""
        return not any(matches(name, self.header) for name in ("file_index", "file_row_number"))

    def has(self, name: str) -> bool:
        return split_item(name, self.header) is not None

    def select(self, name: str) -> Selection:
        item = split_item(name, self.header) or Item(name)
        index = find_column(item.column, self.header, self.file.name)
        expression, kind = identifier(self.header[index]), self._types[index]
        if str(kind) == TEXT and all(isinstance(step, int) for step in item.steps):
            return text_item(expression, item)
        for step in item.steps:
            expression, kind = _step(expression, kind, step, f"{name!r} of {self.file.name}")
        return Selection(expression, str(kind))

    def insert(self, database: Database, table: str, expressions: str) -> None:
        rows = read_parquet([self.file])
        database.execute(f"INSERT INTO {table} SELECT {expressions} FROM {rows}")


def read_parquet(files: Sequence[File]) -> str:
    paths = ", ".join(file_literal(file.path) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def _step(value: str, kind: Any, step: Step, place: str) -> tuple[str, Any]:
    """The SQL of one item of a value of this DuckDB type, and the item's type."""
    children = dict(kind.children) if kind.id in ("list", "array", "struct", "map") else {}
    if isinstance(step, str) and kind.id == "struct":
        fields = list(children)
        field = fields[find_column(step, fields, f"The struct in {place}")]
        return f"struct_extract({value}, {literal(field)})", children[field]
    if kind.id == "map":
        return f"({value})[{literal(str(step))}]", children["value"]
    if isinstance(step, int) and kind.id in ("list", "array"):
        return f"({value})[{step + 1}]", children["child"]
    if isinstance(step, int) and list(children) == _SPARK_VECTOR:
        # Type 1 is dense. A sparse vector lists the places of the values that are not zero.
        form, size, indices, values = (f"struct_extract({value}, '{f}')" for f in _SPARK_VECTOR)
        sparse = f"coalesce({values}[list_position({indices}::BIGINT[], {step})], 0)"
        item = f"CASE WHEN {form} = 1 THEN {values}[{step + 1}] WHEN {step} < {size} THEN {sparse}"
        return f"{item} END", dict(children["values"].children)["child"]
    wanted = f"item [{step}]" if isinstance(step, int) else f"field {step!r}"
    raise ValueError(f"{place} cannot be read: a value of type {kind} has no {wanted}.")

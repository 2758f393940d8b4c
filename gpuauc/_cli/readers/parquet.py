"""Parquet, in its own types."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from gpuauc._cli.readers.cells import NUMBERS, TEXT, Selection, text_item
from gpuauc._cli.readers.files import File, is_parquet
from gpuauc._cli.readers.items import Item, Step, split_item
from gpuauc._cli.readers.source import find_column, matches
from gpuauc._cli.readers.sql import Database, file_literal, identifier, literal, one_row

_SPARK_VECTOR = ["type", "size", "indices", "values"]
_MAX_DECIMAL_DIGITS = 38


class _Field(NamedTuple):
    """A node of the file's own schema. DuckDB renames fields whose names differ only in case."""

    name: str
    type: str
    """As DuckDB reads it."""
    precision: int | None
    children: list[_Field]

    @classmethod
    def next_of(cls, nodes: Iterator[tuple[Any, ...]]) -> _Field:
        name, kind, precision, n_children = next(nodes)
        children = [cls.next_of(nodes) for _ in range(n_children or 0)]
        return cls(name, kind or "", precision, children)

    def element(self, kind: str) -> _Field:
        """Of a list of this type, which writers wrap in two groups, in one or in none."""
        node = self
        while (
            node.type != kind and len(node.children) == 1 and node.children[0].type.startswith(kind)
        ):
            (node,) = node.children
        return node


class _Value(NamedTuple):
    expression: str
    type: Any
    field: _Field
    whole: str | None = None
    """The list that it is an item of."""


Schemas: TypeAlias = dict[object, list[_Value]]
"""The columns of each schema that has been met. A dataset's many files mostly have one."""


class Parquet:
    """A `FileTable` of a Parquet file."""

    doubts: Sequence[str] = ()

    def __init__(self, database: Database, file: File, schemas: Schemas) -> None:
        if not is_parquet(file.path):
            raise ValueError(
                f"{file.name} cannot be read: it is cut off, encrypted or not Parquet. "
                "If it is in another format, pass --format."
            )
        self.file = file
        nodes = database.execute(
            "SELECT name, duckdb_type, precision, num_children "
            f"FROM parquet_schema({file_literal(file.path)})"
        ).fetchall()
        if (schema := tuple(nodes)) not in schemas:
            relation = database.sql(f"FROM {read_parquet([file])}")
            names, fields = map(identifier, relation.columns), _Field.next_of(iter(nodes)).children
            schemas[schema] = list(map(_Value, names, relation.types, fields))
        self._columns = schemas[schema]
        self.header = [column.field.name for column in self._columns]
        self.n_rows: int = one_row(database, f"SELECT count(*) FROM {read_parquet([file])}")[0]

    @property
    def has_row_numbers(self) -> bool:
        """Whether DuckDB's own columns that tell a row's place are not hidden by the file's."""
        return not any(matches(name, self.header) for name in ("file_index", "file_row_number"))

    def has(self, name: str) -> bool:
        return split_item(name, self.header) is not None

    def select(self, name: str) -> Selection:
        item = split_item(name, self.header) or Item(name)
        value = self._columns[find_column(item.column, self.header, self.file.name)]
        if str(value.type) == TEXT and all(isinstance(step, int) for step in item.steps):
            return text_item(value.expression, item)
        place = f"{name!r} of {self.file.name}"
        for step in item.steps:
            value = _step(value, step, place)
        if str(value.type) == "DOUBLE" and (value.field.precision or 0) > _MAX_DECIMAL_DIGITS:
            raise ValueError(
                f"{place} holds decimals of {value.field.precision} digits, which could be read "
                f"only by rounding them; cast it to a decimal of up to {_MAX_DECIMAL_DIGITS} "
                "digits, to text or to float64."
            )
        whole = Selection(f"TRY_CAST({value.whole} AS {NUMBERS})", NUMBERS) if value.whole else None
        return Selection(value.expression, str(value.type), whole)

    def insert(self, database: Database, table: str, expressions: str) -> None:
        rows = read_parquet([self.file])
        database.execute(f"INSERT INTO {table} SELECT {expressions} FROM {rows}")


def read_parquet(files: Sequence[File]) -> str:
    paths = ", ".join(file_literal(file.path) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def _step(parent: _Value, step: Step, place: str) -> _Value:
    """One item of a struct, a map, a list or a vector."""
    value, kind, field, _ = parent
    children = dict(kind.children) if kind.id in ("list", "array", "struct", "map") else {}
    if isinstance(step, str) and kind.id == "struct":
        names = [child.name for child in field.children]
        index = find_column(step, names, f"The struct in {place}")
        name, kind = kind.children[index]
        return _Value(f"struct_extract({value}, {literal(name)})", kind, field.children[index])
    if kind.id == "map":
        field = field.children[0].children[-1]
        return _Value(f"({value})[{literal(str(step))}]", children["value"], field)
    if isinstance(step, int) and kind.id in ("list", "array"):
        kind = children["child"]
        return _Value(f"({value})[{step + 1}]", kind, field.element(str(kind)), value)
    if isinstance(step, int) and list(children) == _SPARK_VECTOR:
        # Type 1 is dense. A sparse vector lists the places of the values that are not zero.
        form, size, indices, values = (f"struct_extract({value}, '{f}')" for f in _SPARK_VECTOR)

        def sparse(place: object) -> str:
            return f"coalesce({values}[list_position({indices}::BIGINT[], {place})], 0)"

        item = f"if({form} = 1, {values}[{step + 1}], if({step} < {size}, {sparse(step)}, NULL))"
        dense = f"if({form} = 1, {values}, list_transform(range({size}), lambda i: {sparse('i')}))"
        return _Value(item, dict(children["values"].children)["child"], field, dense)
    wanted = f"item [{step}]" if isinstance(step, int) else f"field {step!r}"
    raise ValueError(f"{place} cannot be read: a value of type {kind} has no {wanted}.")

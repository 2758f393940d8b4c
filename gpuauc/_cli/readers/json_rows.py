"""JSON: an object for each row, or one object of whole columns, as pandas writes by default."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

import duckdb

from gpuauc._cli.readers.cells import Selection
from gpuauc._cli.readers.files import (
    UNDECODED,
    File,
    compression,
    not_text,
    open_bytes,
    open_text,
    temporary_copy,
)
from gpuauc._cli.readers.items import Item, Step, split_item
from gpuauc._cli.readers.source import MAX_ROW_BYTES, FileOptions, find_column
from gpuauc._cli.readers.sql import Database, file_literal, identifier, literal, one_row

T = TypeVar("T")

_KEY_RECORDS = 1000
_SAMPLED_CHARACTERS = 2**16
_USUAL_OBJECT_BYTES = 2**24  # DuckDB's default for the largest object.


class JsonRows:
    """A `FileTable` of a JSON file."""

    doubts: Sequence[str] = ()

    def __init__(
        self, database: Database, file: File, options: FileOptions, cleanup: ExitStack
    ) -> None:
        self.file = file
        with open_text(file, options.encoding) as text:
            start = text.read(_SAMPLED_CHARACTERS)
            if UNDECODED.search(start):
                raise not_text(file, options.encoding)
            # Whole columns are one object, on one line of any length.
            is_one_line = "\n" not in start and not start.startswith("[")
            line = len((start + text.readline()).encode()) if is_one_line else 0
        is_utf8 = codecs.lookup(options.encoding).name == "utf-8" and start[:1] != "\ufeff"
        if not is_utf8 or compression(file) in ("bzip2", "xz"):  # Which DuckDB does not read.
            copy = temporary_copy(_utf8(file, options.encoding))
            file = file._replace(path=cleanup.enter_context(copy))
        _check_is_whole(file, is_array=start.lstrip("\ufeff \t\n").startswith("["))
        self._room = max(line + 1, _USUAL_OBJECT_BYTES)
        self._arguments = (
            f"{file_literal(file.path)}, compression = '{compression(file) or 'uncompressed'}', "
            "format = 'auto', hive_partitioning = false"
        )
        records = self._with_room(
            lambda arguments: database.execute(
                "SELECT json_keys(json), json_type(json, '$.*') "
                f"FROM read_json_objects({arguments}) LIMIT {_KEY_RECORDS}"
            ).fetchall()
        )
        if not records:
            raise ValueError(f"{file.name} is empty.")
        self.header = list(dict.fromkeys(key for keys, _ in records for key in keys or ()))
        self._used: dict[str, None] = {}
        # Each key of a lone object, with the type of its value.
        lone = records[0] if len(records) == 1 else ()
        self._lone: dict[str, str] = dict(zip(*(items or () for items in lone), strict=True))

    def has(self, name: str) -> bool:
        return split_item(name, self.header) is not None

    def select(self, name: str) -> Selection:
        item = split_item(name, self.header) or Item(name)
        hint = " Save an object for each row, as pandas' to_json(orient='records') does."
        is_nested = not {"ARRAY", "OBJECT"}.isdisjoint(self._lone.values())
        key = self.header[find_column(item.column, self.header, self.file.name, hint * is_nested)]
        if twins := [
            other for other in self._used if other != key and other.lower() == key.lower()
        ]:
            raise ValueError(
                f"{self.file.name} has the keys {twins[0]!r} and {key!r}, which differ only in "
                "case, and so cannot both be read from JSON; rename one."
            )
        self._used[key] = None
        value, whole = identifier(key), None
        for step in item.steps:
            value, whole = _step(value, step)
        return Selection(f"({value} ->> '$')" if item.steps else value, whole=whole)

    def insert(self, database: Database, table: str, expressions: str) -> None:
        types = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in self._used)

        def insert(arguments: str) -> None:
            rows = f"read_json({arguments}, records = true, columns = {{{types}}})"
            if all(self._lone.get(key) in ("ARRAY", "OBJECT") for key in self._used):
                rows = self._transposed(database, rows)
            database.execute(f"INSERT INTO {table} SELECT {expressions} FROM {rows}")

        self._with_room(insert)

    def _with_room(self, read: Callable[[str], T]) -> T:
        """Each thread takes twice the room of an object, so few files should be given the most."""
        try:
            return read(f"{self._arguments}, maximum_object_size = {self._room}")
        except duckdb.Error as error:
            if "maximum_object_size" not in str(error) or self._room >= MAX_ROW_BYTES:
                raise
        self._room = MAX_ROW_BYTES
        return self._with_room(read)

    def _transposed(self, database: Database, lone: str) -> str:
        columns = {identifier(key): self._lone[key] == "ARRAY" for key in self._used}
        shapes = ", ".join(f"(json_keys({c}), json_array_length({c}))" for c in columns)
        if one_row(database, f"SELECT list_unique([{shapes}]) FROM {lone}")[0] > 1:
            raise ValueError(
                f"{self.file.name} holds whole columns, but their rows differ in number or in "
                "their names; save an object for each row."
            )
        values = ", ".join(
            f"unnest(json_extract_string({column}, '{'$[*]' if is_array else '$.*'}')) AS {column}"
            for column, is_array in columns.items()
        )
        return f"(SELECT {values} FROM {lone})"


def _check_is_whole(file: File, is_array: bool) -> None:
    """DuckDB checks neither the end and checksum of a packed file, nor the end of an array."""
    if not (is_array or compression(file)):
        return
    last = b""
    with open_bytes(file) as stream:
        while block := stream.read(2**20):
            last = block.rstrip()[-1:] or last
    if is_array and last != b"]":
        raise ValueError(f"{file.name} is cut off: its array has no end.")


def _step(value: str, step: Step) -> tuple[str, Selection | None]:
    """One item of an object or an array, and the array."""
    pointer = "/" + str(step).replace("~", "~0").replace("/", "~1")
    item = f"json_extract({value}, {literal(pointer)})"
    if isinstance(step, str):
        return item, None
    is_dense_vector = f"({value} ->> 'type') = '1'"  # As Spark ML writes one.
    array = f"if({is_dense_vector}, {value} ->> 'values', {value}::VARCHAR)"
    item = f"if({is_dense_vector}, json_extract({value}, '/values/{step}'), {item})"
    return item, Selection(f"""replace({array}, '"', '')""")


def _utf8(file: File, encoding: str) -> Iterator[bytes]:
    with open_text(file, encoding) as text:
        block = text.read(2**20).lstrip("\ufeff")
        while block:
            yield block.encode()
            block = text.read(2**20)

"""NumPy's files: the arrays of one ``.npz``, or a memory map of each ``.npy``."""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from gpuauc._cli.readers.files import File
from gpuauc._cli.readers.items import Item, advice_for_label_matrix, advice_for_list, split_item
from gpuauc._cli.readers.source import MISSING, FileOptions, TooManyValues, absent_rows, find_column
from gpuauc._cli.readers.store import Store
from gpuauc._inputs.dtypes import HostArray

if TYPE_CHECKING:
    from gpuauc._cli.readers.sql import Database


class Arrays:
    """A `RowReader` of the named arrays in `archive`; with no archive, the names are paths."""

    def __init__(
        self,
        archive: File | None,
        names: Sequence[str],
        label: str,
        options: FileOptions,
        make_store: Callable[[int], Store],
    ) -> None:
        self.names, self._archive, self._options = names, archive, options
        loaded = _map_each(names) if archive is None else _unpack(archive, names)
        self._arrays = {
            name: _column(name, _item(*found), name == label) for name, found in loaded.items()
        }
        self._lists = {
            name: _item(array, item._replace(steps=item.steps[:-1]))
            for name, (array, item) in loaded.items()
            if item.steps and isinstance(item.steps[-1], int)
        }
        self._size = len(self._arrays[names[0]])
        for name, array in self._arrays.items():
            if len(array) != self._size:
                raise ValueError(
                    f"{name!r} has {len(array):,} rows but {names[0]!r} has {self._size:,}."
                )
        self.store = make_store(self._size)

    def __len__(self) -> int:
        return self._size

    def numbers(self, name: str) -> HostArray:
        array = self._arrays[name]
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name!r} has dtype {array.dtype}; save it as real numbers.")
        missing = self._options.missing_numbers()
        if array.dtype.kind == "f":
            with np.errstate(over="ignore"):
                # A long double may have been parsed as one, or widened from a float64.
                forms = [array.dtype.type(form(x)) for x in missing for form in (float, str)]
                absent = np.array(forms, array.dtype).tolist()
        else:
            absent = [int(number) for number in missing if number == number.to_integral_value()]
        if not absent:
            return array
        return self.store.map(lambda rows: np.ma.masked_where(np.isin(rows, absent), rows), array)

    def list_length(self, name: str) -> int:
        return int(self._lists[name].shape[1]) if name in self._lists else 0

    def lists(self, name: str, length: int) -> HostArray:
        return self._lists[name].reshape(-1, length)

    def keys(self, name: str, most: int | None = None) -> HostArray:
        array = self._arrays[name]
        if array.dtype.kind in "biuf":
            return self.numbers(name)
        distinct, keys = np.unique(array, return_inverse=True)
        if most and len(distinct) > most:
            raise TooManyValues(len(distinct))
        absent = np.array([_text(item) in self._options.missing for item in distinct])
        return np.ma.masked_array(keys, absent[keys]) if absent.any() else keys

    def texts(self, name: str) -> list[str]:
        present = self._arrays[name][~absent_rows(self.keys(name))]
        return list(map(_text, np.unique(present)))

    def ids(self, names: Sequence[str], database: Database) -> str:
        arrays = {f"c{index}": self._arrays[name] for index, name in enumerate(names)}
        for column, array in arrays.items():
            native = array.dtype.newbyteorder("=")
            arrays[column] = np.asarray(array, native if array.dtype.kind in "biuf" else str)
        database.register(relation := f"arrays{id(self)}", arrays)
        return relation

    def doubts(self, name: str | None = None) -> list[str]:
        return []  # Programs write arrays, and spell each id one way.

    def missing_marks(self, name: str) -> list[str]:
        is_text = self._arrays[name].dtype.kind in "SU"
        return (
            [text for text in self.texts(name) if text and text.lower() in MISSING]
            if is_text
            else []
        )

    def cell(self, name: str, row: int) -> str:
        return _text(self._arrays[name][row])

    def place(self, name: str, row: int) -> str:
        return f"row {row + 1:,} of {self._archive.name if self._archive else name}"


def array_names(archive: File) -> list[str]:
    with _opened(archive) as arrays:
        return list(arrays.files)


def _text(item: object) -> str:
    return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)


def _map_each(names: Sequence[str]) -> dict[str, tuple[HostArray, Item]]:
    arrays: dict[str, tuple[HostArray, Item]] = {}
    for name in names:
        path = re.match(r".*\.npy", name, re.IGNORECASE | re.DOTALL)
        if not path or not (item := split_item(name, [path[0]])):
            raise ValueError(
                f"No FILE is given, and {name!r} is not a .npy path; name the file that has it."
            )
        with _reading(item.column):
            array = np.lib.format.open_memmap(item.column, mode="r")
        arrays[name] = array, item
    return arrays


def _unpack(archive: File, names: Sequence[str]) -> dict[str, tuple[HostArray, Item]]:
    loaded = {}
    with _opened(archive) as arrays:
        for name in names:
            item = split_item(name, arrays.files) or Item(name)
            key = arrays.files[find_column(item.column, arrays.files, archive.name)]
            with _reading(archive.name):
                array = np.asarray(arrays[key])
            loaded[name] = array, item
    return loaded


@contextmanager
def _opened(archive: File) -> Iterator[np.lib.npyio.NpzFile]:
    with open(archive.path, "rb") as file:
        with _reading(archive.name):
            arrays = np.lib.npyio.NpzFile(file, allow_pickle=False)
        yield arrays


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} cannot be read as NumPy arrays of numbers or text: {str(error).strip('.')}."
        ) from error


def _item(array: HostArray, item: Item) -> HostArray:
    for step in item.steps:
        if isinstance(step, int) and array.ndim > 1 and step < array.shape[1]:
            array = array[:, step]
        elif isinstance(step, str) and step in (array.dtype.names or ()):
            array = array[step]
        else:
            raise ValueError(
                f"{item.column!r} has shape {array.shape} and dtype {array.dtype}, so its rows "
                f"have no {f'item [{step}]' if isinstance(step, int) else f'field {step!r}'}."
            )
    return array


def _column(name: str, array: HostArray, is_label: bool) -> HostArray:
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        remedy = "save one value for each row"
        if array.ndim == 2 and array.shape[0] > array.shape[1]:
            remedy = (
                advice_for_label_matrix(name) if is_label else advice_for_list(name, array.shape[1])
            )
        raise ValueError(f"{name!r} has shape {array.shape}; {remedy}.")
    return array.reshape(-1)

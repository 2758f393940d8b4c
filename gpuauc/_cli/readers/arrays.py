"""NumPy's files: the arrays of one ``.npz``, or a memory map of each ``.npy``."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gpuauc._cli.readers.source import find_column
from gpuauc._inputs.dtypes import HostArray


class Arrays:
    """A `Source` of the named arrays in `archive`; with no archive, the names are paths."""

    def __init__(self, archive: str | None, names: Sequence[str]) -> None:
        self._archive = archive
        loaded = _map_each(names) if archive is None else _unpack(archive, names)
        self._arrays = {name: _column(name, array) for name, array in loaded.items()}
        self._size = len(self._arrays[names[0]])
        for name, array in self._arrays.items():
            if len(array) != self._size:
                raise ValueError(
                    f"{name!r} has {len(array):,} rows but {names[0]!r} has {self._size:,}."
                )

    def __len__(self) -> int:
        return self._size

    def numbers(self, name: str) -> HostArray:
        array = self._arrays[name]
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name!r} has dtype {array.dtype}; save it as real numbers.")
        return array

    def keys(self, name: str) -> HostArray:
        array = self._arrays[name]
        if array.dtype.kind in "biuf":
            return array
        return np.unique(array, return_inverse=True)[1]

    def doubts(self, name: str) -> list[str]:
        return []  # Programs write arrays, and spell each id one way.

    def cell(self, name: str, row: int) -> str:
        item = self._arrays[name][row]
        return item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)

    def place(self, name: str, row: int) -> str:
        return f"row {row + 1:,} of {self._archive or name}"


def _map_each(paths: Sequence[str]) -> dict[str, HostArray]:
    arrays: dict[str, HostArray] = {}
    for path in paths:
        if not path.lower().endswith(".npy"):
            raise ValueError(
                f"No FILE is given, and {path!r} is not a .npy path; name the file that has it."
            )
        with _reading(path):
            arrays[path] = np.lib.format.open_memmap(path, mode="r")
    return arrays


def _unpack(path: str, names: Sequence[str]) -> dict[str, HostArray]:
    with open(path, "rb") as file:
        with _reading(path):
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
        found = {name: archive.files[find_column(name, archive.files, path)] for name in names}
        with _reading(path):
            return {name: np.asarray(archive[key]) for name, key in found.items()}


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} cannot be read as NumPy arrays of numbers or text: {str(error).strip('.')}."
        ) from error


def _column(name: str, array: HostArray) -> HostArray:
    if array.shape[1:] not in ((), (1,)) or not array.ndim:
        raise ValueError(f"{name!r} has shape {array.shape}; save one value for each row.")
    return array.reshape(-1)

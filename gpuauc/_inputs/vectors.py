"""A column that holds a vector in each cell, as a matrix with a row for each."""

from __future__ import annotations

import importlib
import sys
from typing import Any

import numpy as np

from gpuauc._inputs import frames
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray
from gpuauc._inputs.read import read_numbers


def read_vectors(data: Any, name: str) -> Column:
    """`read_numbers`, which also takes a column of lists or arrays, or a frame of only that."""
    columns = frames.columns_of(data)
    found = _from_cells(columns[0] if columns and len(columns) == 1 else data, name)
    return read_numbers(data, name) if found is None else found


def bad_rows_error(name: str, is_bad: HostArray, fault: str) -> ValueError:
    rows = np.flatnonzero(is_bad)
    which = f"Row {rows[0]:,} of {name} has"
    if rows.size > 1:
        which = f"{rows.size:,} rows of {name}, from row {rows[0]:,} on, have"
    return ValueError(f"{which} {fault}; leave such rows out.")


def _from_cells(data: Any, name: str) -> Column | None:
    """None if `data` is no column of vectors."""
    pd, pl, pa = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pl and isinstance(data, pl.Series) and data.dtype in (pl.List, pl.Array):
        lengths = (data.list if data.dtype == pl.List else data.arr).len().fill_null(-1)
        width = _common_length(lengths.to_numpy(), name)
        return _as_rows(data.explode() if width else [], len(data), width, name)
    if pd and isinstance(data, pd.Series | pd.api.extensions.ExtensionArray):
        if pa and isinstance(data.dtype, pd.ArrowDtype):
            data = pa.array(data)
        elif data.dtype == object:
            data = data.to_numpy()
    if pa and isinstance(data, pa.Array | pa.ChunkedArray):
        return _from_arrow(pa, data, name)
    if isinstance(data, np.ndarray) and data.dtype == object and data.ndim == 1:
        data = data.tolist()
    return _from_sequences(data, name) if isinstance(data, list | tuple) else None


def _from_arrow(pa: Any, array: Any, name: str) -> Column | None:
    pc = importlib.import_module("pyarrow.compute")
    if isinstance(array.type, pa.FixedShapeTensorType) and len(array.type.shape) == 1:
        array = array.cast(array.type.storage_type)
    lists = pa.ListType, pa.LargeListType, pa.FixedSizeListType
    if not isinstance(array.type, (*lists, pa.ListViewType, pa.LargeListViewType)):
        return None
    width = _common_length(pc.list_value_length(array).fill_null(-1).to_numpy(), name)
    return _as_rows(pc.list_flatten(array) if width else [], len(array), width, name)


def _from_sequences(cells: list[Any] | tuple[Any, ...], name: str) -> Column | None:
    lengths = np.fromiter(map(_length, cells), np.int64, len(cells))
    if not (lengths >= 0).any():
        return None
    _common_length(lengths, name)
    torch = sys.modules.get("torch")
    if torch and all(isinstance(cell, torch.Tensor) for cell in cells):
        return read_numbers(torch.stack([cell.detach() for cell in cells]), name)
    return read_numbers(cells, name)


def _length(cell: Any) -> int:
    """-1 for what is no vector, such as the None or NaN of an empty cell."""
    is_vector = isinstance(cell, list | tuple) or len(getattr(cell, "shape", ())) > 0
    return len(cell) if is_vector else -1


def _common_length(lengths: HostArray, name: str) -> int:
    if (lengths < 0).any():
        raise bad_rows_error(name, lengths < 0, "no vector")
    if not lengths.size:
        return 0
    distinct, first_rows, counts = np.unique(lengths, return_index=True, return_counts=True)
    usual = np.lexsort((first_rows, -counts))[0]
    if distinct.size > 1:
        odd = np.argmax(lengths != distinct[usual])
        raise ValueError(
            f"Row {odd:,} of {name} has length {lengths[odd]:,}, but row {first_rows[usual]:,} has "
            f"length {distinct[usual]:,}; pass vectors of one length."
        )
    return int(distinct[0])


def _as_rows(items: Any, n_rows: int, width: int, name: str) -> Column:
    flat, shape = read_numbers(items, name), (n_rows, width)
    missing = None if flat.missing is None else flat.missing.reshape(shape)
    return flat._replace(values=flat.values.reshape(shape), missing=missing)

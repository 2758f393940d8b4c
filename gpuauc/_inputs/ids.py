"""Groups, clusters and folds: one column of ids, or several that make an id together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuauc._inputs import frames
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import INT32, HostArray
from gpuauc._inputs.read import read_values
from gpuauc._inputs.transfer import to_numpy


def read_ids(data: Any, name: str, labels: Column) -> Column:
    """The ids of these labels' rows. Those of several columns have tuples as their categories."""
    parts = _columns(data, labels.shape)
    if parts is None:
        return read_values(data, name)
    columns = [read_values(part, name) for part in parts]
    shapes = [column.shape for column in columns]
    if len(set(shapes)) != 1 or len(shapes[0]) != 1:
        raise ValueError(f"{name} must have columns of one length, got the shapes {shapes}.")
    return columns[0] if len(columns) == 1 else _combined(columns, name)


def _columns(data: Any, shape: tuple[int, ...]) -> list[Any] | None:
    """None if `data` is one column. A table in the labels' own `shape` has an id in each cell."""
    if isinstance(data, Column):
        return None
    if isinstance(data, Mapping):
        return list(data.values())
    if names := getattr(getattr(data, "dtype", None), "names", None):
        return [data[field] for field in names]
    if (columns := frames.columns_of(data)) is not None:
        return None if shape[:2] == (len(data), len(columns)) else columns
    if any(length != 1 for length in shape[1:]):
        return None
    if getattr(data, "ndim", 1) == 2 and data.shape[0] == shape[0] and data.shape[1] > 1:
        return [data[:, i] for i in range(data.shape[1])]
    is_list = isinstance(data, list | tuple)
    if not (is_list or (getattr(data, "dtype", None) == np.dtype("O") and data.ndim == 1)):
        return None
    first = next(iter(data), None)
    if isinstance(first, str | bytes) or not getattr(
        first, "shape", isinstance(first, list | tuple)
    ):
        return None
    if len(data) != shape[0]:  # A list of columns, as pandas' groupby takes.
        return list(data) if is_list and len(first) == shape[0] else None  # type: ignore[arg-type]
    try:
        return list(zip(*data, strict=True))
    except (TypeError, ValueError):  # Not all are rows of one length, as `read_values` will say.
        return None


def _combined(columns: list[Column], name: str) -> Column:
    size = columns[0].size
    codes, missing, encoded = np.zeros(size, np.int64), np.zeros(size, bool), []
    for column in columns:
        values = column.dtype.decode(to_numpy(column.values))
        missing |= values != values
        if column.missing is not None:
            missing |= column.missing
        distinct, own = np.unique(values, return_inverse=True)
        encoded.append(
            (distinct if column.categories is None else column.categories[distinct], own)
        )
        # Numbering them afresh after each column keeps the product far from overflow.
        codes = np.unique(codes * distinct.size + own, return_inverse=True)[1]
    examples = np.empty(codes.max(initial=-1) + 1, np.int64)
    examples[codes] = np.arange(size)
    fields = (_items(distinct[own[examples]]) for distinct, own in encoded)
    tuples = np.fromiter(zip(*fields, strict=True), object, examples.size)
    return Column(
        codes.astype(np.int32), INT32, name, False, missing if missing.any() else None, tuples
    )


def _items(values: HostArray) -> list[Any]:
    # `tolist` would turn nanoseconds into integers.
    return list(values) if values.dtype.kind in "mM" else list(values.tolist())

"""pandas, polars and Arrow data as columns, with nulls kept apart from the values.

Left to themselves, these libraries turn integers with nulls into floats, which ties large ones.
"""

from __future__ import annotations

import sys
from collections import Counter
from typing import Any

import numpy as np

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT64, common_dtype
from gpuauc._inputs.host import from_codes, from_numpy


def read(data: Any, name: str) -> Column | None:
    """The column, or None if `data` belongs to none of these libraries."""
    if pd := sys.modules.get("pandas"):
        if isinstance(data, pd.DataFrame):
            columns = [_from_pandas(pd, series, name) for _, series in data.items()]
            return _stack(columns, data.columns.tolist(), name)
        if isinstance(data, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
            return _from_pandas(pd, pd.Series(data, copy=False), name)
    if pl := sys.modules.get("polars"):
        if isinstance(data, pl.DataFrame):
            return _stack([_from_polars(pl, series, name) for series in data], data.columns, name)
        if isinstance(data, pl.Series):
            return _from_polars(pl, data, name)
    if pa := sys.modules.get("pyarrow"):
        if isinstance(data, pa.Table | pa.RecordBatch):
            columns = [_from_arrow(pa, array, name) for array in data.columns]
            return _stack(columns, data.column_names, name)
        if isinstance(data, pa.Array | pa.ChunkedArray):
            return _from_arrow(pa, data, name)
    return None


def named_columns(data: Any, name: str) -> dict[str, Any] | None:
    """A data frame's columns by their names, or None if `data` is no data frame."""
    pd, pl, pa = map(sys.modules.get, ("pandas", "polars", "pyarrow"))
    if pd and isinstance(data, pd.DataFrame):
        pairs = [(str(key), series) for key, series in data.items()]
    elif pl and isinstance(data, pl.DataFrame):
        pairs = [(series.name, series) for series in data]
    elif pa and isinstance(data, pa.Table | pa.RecordBatch):
        pairs = list(zip(data.column_names, data.columns, strict=True))
    else:
        return None
    if repeated := [key for key, n in Counter(key for key, _ in pairs).items() if n > 1]:
        raise ValueError(f"{name} has several columns named {repeated[0]!r}; rename them.")
    return dict(pairs)


def _from_pandas(pd: Any, series: Any, name: str) -> Column:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return from_numpy(series.to_numpy(), name)
    if isinstance(dtype, pd.SparseDtype):
        return from_numpy(series.sparse.to_dense().to_numpy(), name)
    plain = getattr(dtype, "numpy_dtype", None)
    if plain is not None and plain.kind in "biuf":
        values = series.to_numpy(dtype=plain, na_value=plain.type(0))
        return from_numpy(values, name, series.isna().to_numpy())
    codes, categories = pd.factorize(series)
    return from_codes(codes, np.asarray(categories), name, codes < 0)


def _from_polars(pl: Any, series: Any, name: str) -> Column:
    missing = series.is_null().to_numpy() if series.null_count() else None
    if series.dtype in (pl.String, pl.Categorical, pl.Enum):
        text = series.cast(pl.String)
        categories = text.drop_nulls().unique()
        codes = text.cast(pl.Enum(categories)).to_physical().fill_null(0)
        return from_codes(codes.to_numpy(), categories.to_numpy(), name, missing)
    if missing is not None and (series.dtype.is_numeric() or series.dtype == pl.Boolean):
        return from_numpy(series.fill_null(strategy="zero").to_numpy(), name, missing)
    return from_numpy(series.to_numpy(), name)


def _from_arrow(pa: Any, array: Any, name: str) -> Column:
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()  # A dictionary may repeat a value or hold a null.
    kind = array.type
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        array = array.cast(pa.large_string()).dictionary_encode()
        categories = array.dictionary.to_numpy(zero_copy_only=False)
        return from_codes(array.indices.fill_null(0).to_numpy(), categories, name, missing)
    if missing is not None and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        array = array.fill_null(pa.scalar(0).cast(kind))
        return from_numpy(array.to_numpy(zero_copy_only=False), name, missing)
    return from_numpy(array.to_numpy(zero_copy_only=False), name)


def _stack(columns: list[Column], names: list[Any], name: str) -> Column:
    """A data frame's columns as one matrix."""
    if len(columns) == 1:
        only = columns[0]
        missing = None if only.missing is None else only.missing[:, None]
        return only._replace(values=only.values[:, None], missing=missing)
    if not columns or any(column.categories is not None for column in columns):
        raise TypeError(f"{name} is a data frame, so it must have columns, all of numbers.")
    dtype = columns[0].dtype
    for column in columns:
        dtype = common_dtype(dtype, column.dtype) or FLOAT64
    matrix = np.stack([column.values.astype(dtype.storage) for column in columns], axis=1)
    for stacked, column in zip(matrix.T, columns, strict=True):
        if (
            column.dtype.kind != "f"
            and (stacked.astype(column.values.dtype) != column.values).any()
        ):
            raise ValueError(f"{name} has columns that no one dtype of 64 bits represents exactly.")
    none = np.zeros(len(matrix), bool)
    masks = [none if column.missing is None else column.missing for column in columns]
    whole = from_numpy(matrix, name, np.stack(masks, axis=1))
    inexact = min((column.inexact for column in columns if column.inexact), default=None)
    return whole._replace(names=tuple(names), inexact=inexact)


def columns_of(data: Any) -> list[Any] | None:
    """The columns of a data frame, a pandas `MultiIndex` or a struct column. Otherwise None."""
    if pd := sys.modules.get("pandas"):
        data = data.to_frame(allow_duplicates=True) if isinstance(data, pd.MultiIndex) else data
        if isinstance(data, pd.DataFrame):
            return [series for _, series in data.items()]
    if pl := sys.modules.get("polars"):
        is_struct = isinstance(data, pl.Series) and data.dtype == pl.Struct
        if is_struct or isinstance(data, pl.DataFrame):
            return list(data.struct.unnest() if is_struct else data)
    if pa := sys.modules.get("pyarrow"):
        if isinstance(data, pa.Table | pa.RecordBatch):
            return list(data.columns)
        if isinstance(data, pa.Array | pa.ChunkedArray) and pa.types.is_struct(data.type):
            return list(data.flatten())
    return None

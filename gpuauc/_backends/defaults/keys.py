"""Columns as signed keys: a key less its dtype's `top`.

Libraries do little with unsigned integers, and the array API has no cast of bits. So a column is
read through `Backend.asarray`, as the signed integers of its own width.
"""

from __future__ import annotations

import numpy as np

from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, INT32, Array, DType, HostArray


def bits_of(backend: Backend, column: Column) -> Array:
    """The column's items, bit for bit, as signed integers. Perhaps a view."""
    return backend.asarray(column._replace(dtype=DTYPES[f"int{column.dtype.width}"]))


def column_of(backend: Backend, bits: Array, dtype: DType) -> Column:
    """The inverse of `bits_of`."""
    column = Column(bits, dtype, on_gpu=backend.on_gpu)
    return column._replace(values=backend.asarray(column))


def decoded(backend: Backend, column: Column) -> Array:
    """The column's values, in its `decoded` dtype."""
    if column.dtype.name != "bfloat16":
        return backend.asarray(column)
    wide = backend.xp.astype(bits_of(backend, column), backend.xp.int32) << (INT32.width // 2)
    return column_of(backend, wide, column.dtype.decoded).values


def is_nan(backend: Backend, column: Column) -> Array:
    """Which items of a column of floats are NaN."""
    return (bits_of(backend, column) & (column.dtype.top - 1)) > column.dtype.infinity


def signed_keys(bits: Array, dtype: DType) -> Array:
    """The signed keys of `bits_of` a column. Perhaps those bits themselves."""
    if dtype.kind == "i":
        return bits
    if dtype.kind == "u":
        return bits ^ -dtype.top
    # The magnitude, negated where the sign bit is set. `sign` is 0 or -1.
    keys, sign = bits & (dtype.top - 1), bits >> (dtype.width - 1)
    keys ^= sign
    keys -= sign
    return keys


def keys_of(backend: Backend, column: Column) -> Array:
    return signed_keys(bits_of(backend, column), column.dtype)


def values_of(backend: Backend, keys: Array, dtype: DType) -> Array:
    """The values that signed keys stand for, in the `decoded` dtype."""
    if dtype.kind == "f":
        bits = backend.xp.abs(keys) | (keys & -dtype.top)
    else:
        bits = signed_keys(keys, dtype)  # For integers it is its own inverse.
    return decoded(backend, Column(bits, dtype, on_gpu=backend.on_gpu))


def above_nans(keys: HostArray, dtype: DType) -> HostArray:
    """Lower bounds of bins as keys of the dtype, raised to that of -inf where they are a NaN's."""
    lowest = dtype.top - dtype.infinity if dtype.kind == "f" else 0
    return np.maximum(keys, np.uint64(lowest)).astype(dtype.unsigned)

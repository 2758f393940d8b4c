"""Filling, gathering and converting, an item to a thread."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.keys import UNCHANGED, Coding, key_of
from gpuauc._backends.numba_cuda.toolkit import Float64s, Int64s, Numbers, Words, cuda, kernel
from gpuauc._inputs.dtypes import Array, DType

_WHOLE = 2.0**52  # Every float64 from here on is an integer.


def zeros(size: int, dtype: DTypeLike) -> Array:
    out = device.empty(size, f"i{np.dtype(dtype).itemsize}")
    device.launch(_clear, size, out)
    return out.view(dtype)


@kernel
def _clear(out: Words) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = 0


def take(source: Words, index: Int64s, coding: Coding = UNCHANGED) -> Words:
    """``source[index]``, or the keys of that."""
    out = device.empty(index.size, source.dtype)
    device.launch(_take, index.size, source, index, coding, out)
    return out


@kernel
def _take(source: Words, index: Int64s, coding: Coding, out: Words) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = key_of(int(source[index[i]]), coding)


def flatten(source: Words, first: int, shape: Sequence[int], strides: Sequence[int]) -> Words:
    """In C order, the items of a view of `source` that starts at ``source[first]``."""
    out = device.empty(math.prod(shape), source.dtype)
    axes = device.upload(np.array([*shape, *strides], np.int64))
    device.launch(_flatten, out.size, source, first, axes, out)
    return out


@kernel
def _flatten(source: Words, first: int, axes: Int64s, out: Words) -> None:
    n_axes = axes.size // 2
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        place, rest = first, i
        for axis in range(n_axes - 1, 0, -1):
            length = int(axes[axis])
            place += rest % length * int(axes[n_axes + axis])
            rest //= length
        out[i] = source[place + rest * int(axes[n_axes])]


def to_float64(bits: Words, dtype: DType) -> Float64s:
    """A new array of the values."""
    out = device.empty(bits.size, np.float64)
    if dtype.width > 16:
        device.launch(_convert, out.size, bits.view(dtype.storage), out)
    else:  # A table of every value spares the kernels both 16-bit float types.
        every = np.arange(dtype.max_key + 1, dtype=dtype.unsigned).view(dtype.storage)
        with np.errstate(invalid="ignore"):
            table = device.upload(dtype.decode(every).astype(np.float64))
        device.launch(_look_up, out.size, bits, table, out)
    return out


@kernel
def _convert(values: Numbers, out: Float64s) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = values[i]


@kernel
def _look_up(bits: Words, table: Float64s, out: Float64s) -> None:
    for i in range(cuda.grid(1), out.size, cuda.gridsize(1)):
        out[i] = table[int(bits[i]) & (table.size - 1)]


def round_in_place(values: Float64s, decimals: int) -> None:
    device.launch(_round, values.size, values, decimals, float(10 ** abs(decimals)))


@kernel
def _round(values: Float64s, decimals: int, scale: float) -> None:
    for i in range(cuda.grid(1), values.size, cuda.gridsize(1)):
        scaled = float(values[i]) * scale if decimals >= 0 else float(values[i]) / scale
        if abs(scaled) < _WHOLE:
            scaled = math.copysign(float(round(scaled)), scaled)
        values[i] = scaled / scale if decimals >= 0 else scaled * scale

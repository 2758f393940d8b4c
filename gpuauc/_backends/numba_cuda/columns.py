"""Any column as the kernels read it: a contiguous 1-D device array of signed integers."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda.foreign import packed_strides
from gpuauc._backends.numba_cuda.kernels.copy import flatten
from gpuauc._backends.numba_cuda.keys import Coded, Coding
from gpuauc._backends.numba_cuda.toolkit import Words
from gpuauc._inputs.column import Column


def coded(column: Column) -> Coded:
    return Coded(bits_of(column), Coding.of(column.dtype))


def bits_of(column: Column) -> Words:
    """The column's bits in C order. Device data is copied only if its layout demands it."""
    word = np.dtype(f"i{column.dtype.width // 8}")
    if not column.size:
        return device.empty(0, word)
    if isinstance(values := column.values, np.ndarray):
        native = np.require(values, values.dtype.newbyteorder("="), ["C", "A", "E"])
        return device.upload(native.reshape(-1).view(word))
    if device.is_own(values):
        return values.view(word)

    address, shape, strides, _, owner = device.adopt(column)
    axes = [(length, stride) for length, stride in zip(shape, strides, strict=True) if length > 1]
    unit = word
    if address % word.itemsize or any(stride % word.itemsize for _, stride in axes):
        unit = np.dtype(np.int8)  # A misaligned read is a fault, so these are copied bytewise.
        axes.append((word.itemsize, 1))
    lengths = tuple(length for length, _ in axes)
    steps = tuple(stride // unit.itemsize for _, stride in axes)
    if unit == word and steps == packed_strides(lengths, 1):
        return device.wrap(address, column.size, word, owner)

    reaches = [(length - 1) * step for length, step in zip(lengths, steps, strict=True)]
    before = -sum(reach for reach in reaches if reach < 0)
    size = sum(map(abs, reaches)) + 1
    source = device.wrap(address - before * unit.itemsize, size, unit, owner)
    return flatten(source, before, lengths, steps).view(word)

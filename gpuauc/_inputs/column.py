"""The one form in which every argument travels through the library."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from gpuauc._inputs.dtypes import Array, DType, HostArray


class Column(NamedTuple):
    """An array with what its own library cannot be relied on to say about it.

    As read from a caller, `values` has any shape and strides. It is then a NumPy array (of
    either byte order) on the host, or the caller's own array on a GPU: a torch tensor (detached)
    on CUDA or ROCm, or a CUDA array with DLPack or ``__cuda_array_interface__``. Its items always
    have the width of `dtype`, but only `dtype` says what they mean: bfloat16 may arrive as 16-bit
    integers. Nothing ever writes to it.
    """

    values: Array
    dtype: DType
    name: str = ""
    """The argument's name, for messages."""
    on_gpu: bool = False
    missing: HostArray | None = None
    """Which items are null or masked, if any are. NaNs are left to the kernels."""
    categories: HostArray | None = None
    """For text, or ids such as dates, the distinct values in order. `values` then indexes them."""
    names: tuple[Any, ...] | None = None
    """For a data frame of several columns, their names."""
    inexact: Literal["rounded", "moved apart"] | None = None
    """How long doubles or decimals became float64, if that lost digits. Either way they keep their
    order among themselves, but not with those of another column or batch."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)

    @property
    def size(self) -> int:
        return math.prod(self.values.shape)

    def part(self, start: int, stop: int) -> Column:
        """A view of some rows of the first axis."""
        missing = None if self.missing is None else self.missing[start:stop]
        return self._replace(values=self.values[start:stop], missing=missing)

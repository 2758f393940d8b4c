"""The codes of a stream's default bins."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.numba_cpu.compiling import kernel
from gpuauc._backends.numba_cpu.intrinsics import (
    at,
    item_bits,
    like,
    on_stack,
    pointer_to,
    shift_right,
    smaller,
)
from gpuauc._backends.numba_cpu.threads import ROWS_PER_STEP
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import HostArray

_BLOCK = 512
_TOP = 2**31


def float_codes(scores: Column, n_bits: int, least: float) -> HostArray:
    values, codes = scores.values, np.empty(scores.size, np.int32)
    ends = np.array([least, 0.5], values.dtype)
    for start in range(0, scores.size, ROWS_PER_STEP):
        step = slice(start, start + ROWS_PER_STEP)
        _code(values[step], n_bits, ends, ends.view(f"i{ends.itemsize}"), codes[step])
    return codes


@kernel
def _code(
    values: HostArray, n_bits: int, ends: HostArray, end_bits: HostArray, out: HostArray
) -> None:
    narrow, distances = on_stack(np.float32, _BLOCK), on_stack(values.dtype, _BLOCK)
    narrow_bits, distance_bits = pointer_to(narrow, np.int32), pointer_to(distances, end_bits.dtype)
    least, half, half_bits = ends[0], ends[1], end_bits[1]
    shift, own_shift = 23 - n_bits, (52 if item_bits(values) == 64 else 23) - n_bits
    for start in range(0, values.size, _BLOCK):
        n, given, codes = smaller(values.size - start, _BLOCK), at(values, start), at(out, start)
        for i in range(n):
            distance = half + half - given[i]
            distance = distance if distance > least else least
            narrow[i], distances[i] = given[i], distance if distance < half else half
        for i in range(n):
            bits = narrow_bits[i]
            key = np.uint32(_TOP - (bits & _TOP - 1)) if bits < 0 else np.uint32(_TOP + bits)
            near = shift_right(like(end_bits, half_bits - distance_bits[i]), own_shift)
            codes[i] = np.int64(shift_right(key, shift)) - (_TOP >> shift) + near

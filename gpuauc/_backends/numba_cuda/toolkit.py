"""The one import of Numba CUDA, and the terms in which kernels are written.

Kernels keep to what the simulator also runs: shared and local arrays, barriers and atomics, but no
warp intrinsics. Their integers are all signed, and are read through ``int()``. Compiled code then
computes in int64 and never mixes it with uint64, which would give float64; the simulator computes
in Python integers, and refuses to store one that does not fit.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numba_cuda  # noqa: F401  Without it, `numba.cuda` is Numba's own deprecated target.
from numba import cuda

from gpuauc._backends.numba_cache import cached

__all__ = ["cuda"]

# Contiguous 1-D device arrays, which may be empty. A kernel serves every combination of the types
# that its annotations allow, with one type for each name.
Int8s: TypeAlias = Any
Int32s: TypeAlias = Any
Int64s: TypeAlias = Any
Float64s: TypeAlias = Any
Words: TypeAlias = Any
"""Signed integers of 8 to 64 bits: the bits of any dtype, or their keys."""
Labels: TypeAlias = Any
"""`Words`, of a width of their own."""
Totals: TypeAlias = Any
"""int64 or float64."""
Numbers: TypeAlias = Any
"""Any real dtype of 32 or 64 bits."""

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache watches only a kernel's own file, not the tile sizes and device functions in others.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))


def kernel(function: Callable[..., None]) -> Any:
    """Compiled at its first launch with each set of types, and kept on disk."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    compiled = cuda.jit(function)
    return cached(compiled) if hasattr(compiled, "enable_caching") else compiled  # The simulator.


def device_function(function: Function) -> Function:
    compiled: Function = cuda.jit(function, device=True)
    return compiled

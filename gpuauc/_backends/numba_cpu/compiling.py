"""How kernels are compiled: on first use, and then from Numba's cache on disk."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba recompiles a cached kernel only if the kernel's own file has changed. What it calls in
# other files is built into it, so their checksum goes into the name that it is cached under.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    function.__qualname__ += f"_{_CHECKSUM:08x}"
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written to.
        return cast(Function, numba.njit(**options)(function))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It takes pointers, and allocates nothing."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, register_jitable(**options)(function))

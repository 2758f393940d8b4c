"""How kernels are compiled: on first use, and then from Numba's cache on disk."""

from __future__ import annotations

import functools
import types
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
    jit = functools.partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    return cast(Function, _cached(jit, function, ""))


def callback(function: Callable[..., Any], signature: Any, variant: str) -> Any:
    """Compile a function now, for kernels to call by its ``address`` while the result is kept."""
    return _cached(
        functools.partial(numba.cfunc, signature, error_model="numpy"), function, variant
    )


def _cached(jit: Callable[..., Any], function: Any, variant: str) -> Any:
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{variant}{_CHECKSUM:08x}"
    try:
        return jit(cache=True)(named)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written to.
        return jit()(named)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call. It takes pointers, and allocates nothing."""
    options = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, register_jitable(**options)(function))

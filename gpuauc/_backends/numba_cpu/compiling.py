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


# No compiled code allocates, raises or uses array expressions, and leaving out Numba's support for
# them shortens every compilation. Python passes in whatever scratch space a kernel needs.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    jit = functools.partial(numba.njit, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    return cast(Function, _cached(jit, function, ""))


def callback(function: Callable[..., Any], signature: Any, variant: str) -> Any:
    """Compile a function now, for kernels to call by its ``address`` while the result is kept."""
    return _cached(functools.partial(numba.cfunc, signature, **_OPTIONS), function, variant)


def _cached(jit: Callable[..., Any], function: Any, variant: str) -> Any:
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{variant}{_CHECKSUM:08x}"
    try:
        return jit(cache=True)(named)
    except RuntimeError:  # Neither the install nor the user's cache folder can be written to.
        return jit()(named)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call.

    Numba optimises its code again within each caller, so helpers should not call helpers.
    """
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function))

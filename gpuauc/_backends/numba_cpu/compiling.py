"""How kernels are compiled: on first use, and then from Numba's cache on disk."""

from __future__ import annotations

import types
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature
from numba.extending import register_jitable

from gpuauc._backends.numba_cache import cached, is_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba recompiles a cached kernel only if the kernel's own file has changed. What it calls in
# other files is built into it, so their checksum goes into the name that it is cached under.
_CHECKSUM = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py")))))


# No compiled code allocates, raises or uses array expressions, and leaving out Numba's support for
# them shortens every compilation. Python passes in whatever scratch space a kernel needs.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_rewrites": True}


_kernels: list[Any] = []


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    jit = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    _kernels.append(compiled := cached(jit(_renamed(function, ""))))
    return cast(Function, compiled)


def callback(function: Callable[..., Any], signature: Any, variant: str) -> Any:
    """Compile a function now, for kernels to call by its ``address`` while the result is kept."""
    # `numba.cfunc` would compile it before its cache could be made safe.
    compiled = CFunc(_renamed(function, variant), normalize_signature(signature), {}, {**_OPTIONS})
    cached(compiled).compile()
    return compiled


def any_kernel_on_disk() -> bool:
    return any(map(is_on_disk, _kernels))


def _renamed(function: Any, variant: str) -> Any:
    named = types.FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{variant}{_CHECKSUM:08x}"
    return named


def helper(function: Function) -> Function:
    """Compile a function that only kernels call.

    Numba optimises its code again within each caller, so a helper should not call another.
    """
    return cast(Function, register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function))

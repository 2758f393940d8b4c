"""The backend contract, and a folder for each backend. None is imported until it is needed."""

from __future__ import annotations

import importlib
import re

from gpuauc._backends.contract import Backend
from gpuauc._settings.backend_table import BACKENDS

_loaded: dict[str, Backend | str] = {}
# The runtime's and torch's words for it, and the driver's name.
_OUT_OF_MEMORY = re.compile("out of memory|CUDA_ERROR_OUT_OF_MEMORY")


def probe(name: str) -> Backend | str:
    """The backend, or why it cannot be had. Either is remembered, unless memory ran out."""
    found = _loaded.get(name)
    if found is None:
        try:
            found = importlib.import_module(BACKENDS[name].module).create()
        except Exception as error:  # A broken GPU stack fails in ways of its own.
            found = describe_error(error)
            if is_out_of_memory(error):
                return found
        except KeyboardInterrupt:
            # Python keeps the modules that were finished, and importing the rest again would give
            # a library that only seems whole. Two backends share Numba.
            for each in ("numba", "numba-cuda") if name.startswith("numba") else (name,):
                _loaded.setdefault(each, "its import was interrupted; only a new process mends it")
            raise
        found = _loaded.setdefault(name, found)
    return found


def describe_error(error: BaseException) -> str:
    """Its type and message, on one line."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def is_out_of_memory(error: BaseException) -> bool:
    """Opening a context or loading a kernel on a full GPU fails with each library's own error."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))

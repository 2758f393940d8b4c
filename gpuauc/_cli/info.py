"""``gpuauc info``: what can run here."""

from __future__ import annotations

import platform
from collections.abc import Iterator

import numpy as np

from gpuauc._backends import probe
from gpuauc._settings.backend_table import BACKENDS
from gpuauc._version import __version__


def describe_backends() -> Iterator[str]:
    """Lines that give each backend's devices, or why it is missing and how to get it."""
    yield f"gpuauc {__version__}, Python {platform.python_version()}, NumPy {np.__version__}"
    yield ""
    yield "Backends, fastest first:"
    width = max(map(len, BACKENDS))
    for name, entry in BACKENDS.items():
        backend = probe(name)
        if isinstance(backend, str):
            needs = "needs an NVIDIA GPU and" if entry.uses_gpu else "install"
            status, lines = "missing", [backend, f"{needs}: {entry.install}"]
        else:
            status, lines = "available", backend.devices()
        for line in lines:
            yield f"  {name:{width}}  {status:9}  {line}"
            name = status = ""

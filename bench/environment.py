"""The hardware and versions that figures were measured with."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from gpuauc._backends import probe
from gpuauc._settings.config import thread_count

_PACKAGES = (
    "numpy numba scikit-learn torch torchmetrics torcheval scors rapidstats polars-ds MLstatkit "
    "dask duckdb pandas pytorch-metric-learning faiss-cpu"
)
_GPU_PACKAGES = "cupy-cuda12x cupy-cuda13x numba-cuda cuml-cu12 cuml-cu13"


def describe(gpu: bool) -> dict[str, str]:
    found = {"cpu": f"{_cpu()}, {thread_count()} threads"}
    if gpu:
        backend = probe("cupy")
        if isinstance(backend, str) and torch_has_gpu():
            backend = probe("torch")
        found["gpu"] = backend if isinstance(backend, str) else "; ".join(backend.devices())
    found |= {"commit": _commit(), "Python": platform.python_version()}
    for package in f"{_PACKAGES} {_GPU_PACKAGES * gpu}".split():
        for installed in importlib.metadata.distributions(name=package):
            found[package] = installed.version
    return found


def torch_has_gpu() -> bool:
    return not isinstance(probe("torch"), str) and sys.modules["torch"].cuda.is_available()


def _cpu() -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    return names[0] if names else platform.machine()


def _commit() -> str:
    command = "git rev-parse --short HEAD"
    done = subprocess.run(command, shell=True, cwd=os.path.dirname(__file__), capture_output=True)
    return done.stdout.decode().strip() or "unknown"

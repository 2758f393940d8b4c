"""Which backend runs a call."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Sequence

import numpy as np

from gpuauc._backends import probe
from gpuauc._backends.contract import Backend
from gpuauc._dispatch import payback
from gpuauc._dispatch.payback import Job
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import FLOAT32
from gpuauc._inputs.transfer import warn_of_host_copy
from gpuauc._process.warnings import warn
from gpuauc._settings import config
from gpuauc._settings.backend_table import BACKENDS

logger = logging.getLogger("gpuauc")

# In order. torch has no kernel of ours and keeps its results on the GPU, unlike numba-cuda.
_FOR_TENSORS = {"NVIDIA": ("cupy", "torch", "numba-cuda"), "AMD": ("torch",)}
_ON_HOST = Column(np.empty(0, np.float32), FLOAT32)

_TAKES = "Backend %s takes %d rows: %s."
_IS_SMALL = "small host data needs no compiled code"

_importing_process = os.getpid()
_warned_of_no_numba = False


def available_backends() -> list[str]:
    """The backends that can run here, fastest first. This imports each one's library.

    Examples
    --------
    >>> "numpy" in available_backends()
    True
    """
    return [name for name in BACKENDS if isinstance(probe(name), Backend)]


def choose(
    requested: str | Backend | None,
    n_rows: int,
    anchor: Column = _ON_HOST,
    *,
    work: str = "table",
    host_to_gpu: bool = True,
) -> Backend:
    """The backend for this many rows, ready to work on the device of `anchor`.

    The argument beats the config, which beats ``GPUAUC_BACKEND``. A named backend runs or raises,
    and one that was chosen before is given back. "auto" counts the rows towards a faster backend,
    at the rate that `payback` lists for `work`. Without `host_to_gpu`, host data stays there.
    """
    if isinstance(requested, Backend):
        return requested
    (name, source), job = _requested(requested), Job(work, anchor.dtype.width, n_rows)
    if name == "auto":
        backend, reason = _automatic(job, anchor, host_to_gpu)
    else:
        backend, reason = _named(name, source, anchor, work), f"it is named by {source}"
    if backend.name == "numba":
        payback.compiled.mark_paid(job)
    elif backend.loads_to_gpu and backend.name != "torch":
        payback.gpu.mark_paid(job)
    logger.debug(_TAKES, backend.name, n_rows, reason)
    return backend


def takes_numpy(requested: str | None, n_rows: int) -> bool:
    """Whether `choose` gives NumPy for a few rows on the host. If so, this stands in for it."""
    name, source = _requested(requested)
    if name == "numpy":
        logger.debug(_TAKES, name, n_rows, f"it is named by {source}")
    elif name == "auto" and Job("rank", 32, n_rows).is_small:
        logger.debug(_TAKES, "numpy", n_rows, _IS_SMALL)
    else:
        return False
    return True


def _requested(name: str | None) -> tuple[str, str]:
    """The backend's name, and what gave it."""
    if name is not None:
        return name, "backend"
    if (name := config.current().backend) is not None:
        return name, "the config"
    return os.environ.get("GPUAUC_BACKEND") or "auto", "GPUAUC_BACKEND"


def _named(name: str, source: str, anchor: Column, work: str) -> Backend:
    config.check_backend_name(name, source)
    backend = probe(name)
    if isinstance(backend, str):
        entry = BACKENDS[name]
        needs = "It needs an NVIDIA GPU and" if entry.uses_gpu else "It needs"
        raise RuntimeError(f"Backend {name!r} is unavailable ({backend}). {needs}: {entry.install}")
    if BACKENDS[name].uses_gpu and _maker_of_tensor(anchor) == "AMD":
        raise TypeError(f'Backend {name!r} cannot read tensors on ROCm; use backend="torch".')
    ready = _ready(backend, anchor, work, is_named=True)
    assert ready is not None  # It would have raised.
    return ready


def _automatic(job: Job, anchor: Column, host_to_gpu: bool) -> tuple[Backend, str]:
    if anchor.on_gpu:
        if backend := _for_device_data(anchor, job.work):
            return backend, "the data is on a GPU"
    elif host_to_gpu and (backend := _gpu_for_host_data(job, anchor)):
        return backend, "a GPU repays its start and the copy"
    if job.is_small:
        reason = _IS_SMALL
    elif backend := _compiled(job):
        return backend, "compiled code repays its cost"
    else:
        reason = "compiled code would not yet have repaid its cost, or cannot be had"
    return _named("numpy", "auto", anchor, job.work), reason


def _for_device_data(anchor: Column, work: str) -> Backend | None:
    maker = _maker_of_tensor(anchor)
    names = _FOR_TENSORS[maker] if maker else _for_any_array()
    backend = _first_ready(names, anchor, work)
    # One that is present and has failed has given its own warning.
    if backend is None and all(isinstance(probe(name), str) for name in names):
        warn_of_host_copy(
            f"The data is on a GPU but no GPU backend is available ({probe(names[0])})",
            f"To keep it there: {BACKENDS[names[0]].install}",
        )
    return backend


def _gpu_for_host_data(job: Job, anchor: Column) -> Backend | None:
    if job.is_small or (saving := job.saved_by_a_gpu) < payback.LEAST_GPU_SAVING or _is_forked():
        return None
    payback.gpu.add(job, saving)
    if payback.gpu.total < payback.STARTING_A_GPU:
        return None
    if (backend := _first_ready(_for_any_array(), anchor, job.work)) is None:
        return None
    with backend.scope(anchor):
        return backend if job.gpu_bytes <= backend.free_memory() else None


def _compiled(job: Job) -> Backend | None:
    global _warned_of_no_numba
    payback.compiled.add(job, job.saved_by_compiling)
    repays_compiling = payback.compiled.on_jobs_like(job) >= payback.COMPILING
    repays_loading = payback.compiled.total >= payback.LOADING_NUMBA
    if not (repays_compiling or (repays_loading and payback.may_have_a_cache())):
        return None
    backend = probe("numba")
    if isinstance(backend, str):
        if not _warned_of_no_numba:
            _warned_of_no_numba = True
            warn(f"Backend 'numba' is unavailable ({backend}), so NumPy serves, which is slower.")
        return None
    # A cache that an earlier process filled is one that lasts, so what it lacks is compiled once.
    return backend if backend.is_cached or repays_compiling else None


def _maker_of_tensor(anchor: Column) -> str | None:
    """Who made the GPU that holds a torch tensor. None for other data."""
    torch = sys.modules.get("torch")
    if not (anchor.on_gpu and torch and isinstance(anchor.values, torch.Tensor)):
        return None
    return "AMD" if torch.version.hip else "NVIDIA"


def _for_any_array() -> list[str]:
    """The GPU backends that take host data and any CUDA array, fastest first."""
    return [name for name, entry in BACKENDS.items() if entry.uses_gpu]


def _first_ready(names: Sequence[str], anchor: Column, work: str) -> Backend | None:
    for backend in map(probe, names):
        if isinstance(backend, Backend) and (
            ready := _ready(backend, anchor, work, is_named=False)
        ):
            return ready
    return None


def _ready(backend: Backend, anchor: Column, work: str, *, is_named: bool) -> Backend | None:
    backend = backend.for_data(anchor.on_gpu)
    if not backend.loads_to_gpu:
        return backend
    from gpuauc._dispatch.guard import started

    return started(backend, anchor, work, is_named=is_named)


def _is_forked() -> bool:
    """Whether this is a forked child, in which a parent's CUDA context is unusable."""
    if os.getpid() != _importing_process:
        return True
    # A child may be the first to import this module.
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        multiprocessing is not None
        and multiprocessing.parent_process() is not None
        and multiprocessing.get_start_method(allow_none=True) == "fork"
    )

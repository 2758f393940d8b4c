"""Which backend runs a call."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Iterator

from gpuauc import _config
from gpuauc._backend_table import BACKENDS
from gpuauc._backends import probe
from gpuauc._backends.contract import Backend
from gpuauc._inputs.column import Column
from gpuauc._inputs.transfer import warn_of_host_copy

logger = logging.getLogger("gpuauc")

# From here on, the compiled kernels are clearly faster than NumPy.
COMPILED_ROWS = 10_000
# Below this, the CPU is done in less time than it takes to open a CUDA context.
GPU_ROWS = 2**25
# In order. torch has no kernel of ours and keeps its results on the GPU, unlike numba-cuda.
_FOR_TENSORS = {"NVIDIA": ("cupy", "torch", "numba-cuda"), "AMD": ("torch",)}

_importing_process = os.getpid()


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
    anchor: Column | bool | None = None,
    *,
    work: str = "table",
    host_to_gpu: bool = True,
) -> Backend:
    """The backend for this many rows, ready to work on the device of `anchor`.

    The argument beats the config, which beats ``GPUAUC_BACKEND``. A named backend runs or raises,
    and one that was chosen before is given back. `work` names the primitive that will take most of
    the time. Without `host_to_gpu`, "auto" leaves host data on the host.
    """
    if isinstance(requested, Backend):
        return requested
    on_gpu = anchor.on_gpu if isinstance(anchor, Column) else bool(anchor)
    anchor = anchor if isinstance(anchor, Column) else None
    name, source = requested, "backend"
    if name is None:
        name, source = _config.current().backend, "the config"
    if name is None:
        name, source = os.environ.get("GPUAUC_BACKEND") or "auto", "GPUAUC_BACKEND"
    if name == "auto":
        backend, reason = _automatic(n_rows, anchor, on_gpu, host_to_gpu)
    else:
        backend, reason = _named(name, source, anchor, on_gpu), f"it is named by {source}"
    logger.debug("Backend %s takes %d rows: %s.", backend.name, n_rows, reason)
    return backend


def _named(name: str, source: str, anchor: Column | None = None, on_gpu: bool = False) -> Backend:
    _config.check_backend_name(name, source)
    backend = probe(name)
    if isinstance(backend, str):
        entry = BACKENDS[name]
        needs = "It needs an NVIDIA GPU and" if entry.uses_gpu else "It needs"
        raise RuntimeError(f"Backend {name!r} is unavailable ({backend}). {needs}: {entry.install}")
    if BACKENDS[name].uses_gpu and _maker_of_tensor(anchor) == "AMD":
        raise TypeError(f'Backend {name!r} cannot read tensors on ROCm; use backend="torch".')
    ready = _ready(backend.for_data(on_gpu), anchor, is_named=True)
    assert ready is not None  # It would have raised.
    return ready


def _automatic(
    n_rows: int, anchor: Column | None, on_gpu: bool, host_to_gpu: bool
) -> tuple[Backend, str]:
    if maker := _maker_of_tensor(anchor):
        for name in _FOR_TENSORS[maker]:
            found = probe(name)
            if isinstance(found, Backend) and (
                backend := _ready(found.for_data(on_gpu), anchor, is_named=False)
            ):
                return backend, f"the data is a tensor on an {maker} GPU"
    elif on_gpu:
        if backend := _first_ready(anchor, uses_gpu=True):
            return backend, "the data is on a GPU"
        name, entry = next(iter(BACKENDS.items()))
        if not any(_available(uses_gpu=True)):  # One that has failed has given its own warning.
            warn_of_host_copy(
                f"The data is on a GPU but no GPU backend is available ({probe(name)})",
                f"To keep it there: {entry.install}",
            )
    if n_rows < COMPILED_ROWS:
        return _named("numpy", "auto"), "small host data needs no compiled code"
    is_large = n_rows >= GPU_ROWS and host_to_gpu and not (on_gpu or _is_forked())
    if is_large and (backend := _first_ready(anchor, uses_gpu=True)):
        return backend, "the host data is large enough to repay a copy to the GPU"
    return next(_available(uses_gpu=False)), "it is the fastest CPU backend present"


def _maker_of_tensor(anchor: Column | None) -> str | None:
    """Who made the GPU that holds a torch tensor. None for other data."""
    torch = sys.modules.get("torch")
    if not (torch and anchor and anchor.on_gpu and isinstance(anchor.values, torch.Tensor)):
        return None
    return "AMD" if torch.version.hip else "NVIDIA"


def _available(*, uses_gpu: bool) -> Iterator[Backend]:
    for name, entry in BACKENDS.items():
        if entry.uses_gpu == uses_gpu and isinstance(backend := probe(name), Backend):
            yield backend


def _first_ready(anchor: Column | None, *, uses_gpu: bool) -> Backend | None:
    ready = (_ready(backend, anchor, is_named=False) for backend in _available(uses_gpu=uses_gpu))
    return next(filter(None, ready), None)


def _ready(backend: Backend, anchor: Column | None, *, is_named: bool) -> Backend | None:
    if not backend.loads_to_gpu:
        return backend
    from gpuauc._dispatch.guard import started

    return started(backend, anchor, is_named=is_named)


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

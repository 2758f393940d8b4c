"""The GPU, stream and allocator of the call in progress. All launches and copies pass here."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numba.cuda.cudadrv.driver import CudaAPIError, driver
from numpy.typing import DTypeLike

from gpuauc._backends import torch_memory
from gpuauc._backends.numba_cuda import foreign
from gpuauc._backends.numba_cuda.tiles import MAX_BLOCKS, MIN_BLOCKS, THREADS, TILE
from gpuauc._backends.numba_cuda.toolkit import cuda
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray

_OUT_OF_MEMORY = 2  # CUDA_ERROR_OUT_OF_MEMORY


class _Scope(NamedTuple):
    gpu: int
    handle: int
    """Of `stream`, as the CUDA array interface writes it."""
    stream: Any
    torch: Any
    """The module, when working on its tensors: a second pool would starve its allocator."""
    borrowed: list[object]
    """Arrays that queued kernels may read. Their libraries would reuse the memory once let go."""


_scope: ContextVar[_Scope] = ContextVar("gpuauc_numba_cuda_scope")


@contextlib.contextmanager
def scope(anchor: Column) -> Iterator[None]:
    """Work on the anchor's GPU and stream; for host data, the current GPU's default stream."""
    handle, torch = foreign.DEFAULT_STREAM, None
    if anchor.on_gpu and anchor.size and not isinstance(anchor.values, np.ndarray):
        layout = foreign.layout_of(anchor)
        gpu = cuda.gpus[foreign.gpu_number(anchor, layout.address)]
        handle, torch = layout.stream, foreign.torch_of(anchor.values)
    else:
        gpu = cuda.gpus.current or cuda.gpus[0]
    # Numba's first use of a GPU unbinds any other GPU's context, so torch restores its own.
    with torch.cuda.device(gpu.id) if torch else contextlib.nullcontext(), gpu:
        here = _Scope(gpu.id, handle, _stream(handle), torch, [])
        token = _scope.set(here)
        try:
            yield
        finally:
            _scope.reset(token)
            if here.borrowed:
                _wait(here)
            if not torch:
                _release_scratch()


def _wait(here: _Scope) -> None:
    here.stream.synchronize()
    here.borrowed.clear()


def _stream(handle: int) -> Any:
    is_default = handle == foreign.DEFAULT_STREAM
    return cuda.legacy_default_stream() if is_default else cuda.external_stream(handle)


def current_gpu() -> int:
    return _scope.get().gpu


def as_own(array: Array) -> Array:
    """Mark a contiguous 1-D array as being in this scope's stream order, as `empty`'s are."""
    return array.bind(_scope.get().stream)


def is_own(array: Array) -> bool:
    return getattr(array, "stream", None) is _scope.get().stream


def adopt(column: Column) -> foreign.DeviceItems:
    """Make a device column safe to read here: later launches wait for the work that writes it."""
    here, layout = _scope.get(), foreign.layout_of(column)
    if (gpu := foreign.gpu_number(column, layout.address)) != here.gpu:
        raise ValueError(
            f"{column.name} is on GPU {gpu} but the other arguments are on GPU {here.gpu}; "
            "move them to one GPU."
        )
    if layout.stream != here.handle:
        written = cuda.event(timing=False)
        written.record(_stream(layout.stream))
        written.wait(here.stream)
    here.borrowed.append(layout.owner)
    return layout


def wrap(address: int, size: int, dtype: DTypeLike, owner: object) -> Array:
    """A 1-D array over memory that `owner` keeps alive."""
    interface = {
        "shape": (size,),
        "typestr": np.dtype(dtype).str,
        "data": (address, False),
        "stream": _scope.get().handle,
        "version": 3,
    }
    return cuda.from_cuda_array_interface(interface, owner=owner, sync=False)


def empty(size: int, dtype: DTypeLike) -> Array:
    """A new 1-D array. It may be dropped while kernels still use it.

    Numba frees with ``cuMemFree``, which waits for them; torch reuses memory in stream order.
    """
    here, n_bytes = _scope.get(), size * np.dtype(dtype).itemsize
    if here.torch and size:
        with torch_memory.failing_with_memory_error(here.torch.cuda):
            tensor = here.torch.empty(n_bytes, dtype=here.torch.uint8, device=f"cuda:{here.gpu}")
        return wrap(tensor.data_ptr(), size, dtype, tensor)
    try:
        return cuda.device_array(size, dtype, stream=here.stream)
    except CudaAPIError as error:
        if error.code == _OUT_OF_MEMORY:
            raise MemoryError(f"GPU {here.gpu} has no room for {n_bytes:,} more bytes.") from error
        raise


def free_memory() -> int:
    """What the driver has free, and what torch's allocator holds idle if it is in use."""
    here = _scope.get()
    _release_scratch()
    try:
        free: int = cuda.current_context().get_memory_info().free
    except NotImplementedError:  # An allocator that is plugged into Numba need not say.
        free = driver.cuMemGetInfo()[0]
    return free + (torch_memory.idle_bytes(here.torch.cuda, here.gpu) if here.torch else 0)


def _release_scratch() -> None:
    """Numba puts off freeing up to a fifth of the GPU. A plugged-in allocator may have no list."""
    manager = getattr(cuda.current_context(), "memory_manager", None)  # The simulator has none.
    if pending := getattr(manager, "deallocations", None):
        pending.clear()


def upload(values: HostArray) -> Array:
    """A copy of a contiguous 1-D host array."""
    array = empty(values.size, values.dtype)
    array.copy_to_device(values, stream=_scope.get().stream)
    return array


def download(array: Array) -> HostArray:
    """A host copy, which waits for the device."""
    here = _scope.get()
    values: HostArray = array.copy_to_host(stream=here.stream)
    _wait(here)
    return values


def blocks_for(n_items: int) -> int:
    return min(max(-(-n_items // TILE), MIN_BLOCKS), MAX_BLOCKS)


def launch(kernel: Any, n_items: int, *arguments: object) -> None:
    """Queue a kernel, on a grid of `blocks_for` the items that it covers."""
    if n_items:
        kernel[blocks_for(n_items), THREADS, _scope.get().stream](*arguments)

"""Any array-like argument as a `Column`. Only libraries that the caller imported are consulted."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from gpuauc._inputs import frames, host
from gpuauc._inputs.column import Column
from gpuauc._inputs.transfer import (
    DLPACK_HOST,
    dlpack_device,
    is_on_cuda,
    to_numpy,
    warn_of_host_copy,
)
from gpuauc._settings.backend_table import BACKENDS


def read_values(data: Any, name: str) -> Column:
    """Read numbers, text, or other things that have an order, of any shape but a scalar's."""
    column = host.from_numpy(data, name) if type(data) is np.ndarray else _read(data, name)
    if not column.values.shape:
        raise TypeError(f"{name} must be an array or a sequence, got one {type(data).__name__}.")
    return column


def read_labels(data: Any, name: str) -> Column:
    """Read numbers or text."""
    column = read_values(data, name)
    found = column.categories
    if found is not None and found.size and not isinstance(found[0], str | bytes):
        if found.dtype.kind != "O":
            host.named_dtype(found.dtype.name, name)
        raise host.not_numbers_error(name, found[0])
    return column


def read_numbers(data: Any, name: str) -> Column:
    """Read real numbers."""
    column = read_labels(data, name)
    if column.categories is None:
        return column
    if column.categories.size == 0:
        return column._replace(categories=None)
    raise TypeError(
        f"{name} must hold real numbers, got text such as {column.categories.tolist()[0]!r}; "
        "convert it to numbers first."
    )


def _read(data: Any, name: str) -> Column:
    if isinstance(data, np.ndarray):
        return host.from_numpy(data, name)
    if isinstance(data, Column):  # Read already, by a caller within the library.
        return data
    if isinstance(data, list | tuple | range):
        return host.from_sequence(data, name)
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        return _from_torch(torch, data, name)
    if (jax := sys.modules.get("jax")) and isinstance(data, jax.Array):
        data = _from_jax(jax, data, name)
    if hasattr(type(data), "__dask_graph__"):
        raise TypeError(
            f"{name} is a Dask collection, which this function would have to gather; "
            "use gpuauc.dask, or call .compute() on it first."
        )
    if (column := frames.read(data, name)) is not None:
        return column
    if hasattr(data, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if is_on_cuda(data):
        return _from_cuda(data, name)
    if dlpack_device(data) not in (None, *DLPACK_HOST):
        warn_of_host_copy(f"{name} is on a device that is not CUDA's")
    return host.from_numpy(to_numpy(data), name)


def _from_torch(torch: Any, tensor: Any, name: str) -> Column:
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense().")
    dtype = host.named_dtype(str(tensor.dtype).removeprefix("torch."), name)
    tensor = tensor.detach().resolve_neg()
    if dtype.name == "bfloat16":
        tensor = tensor.view(torch.int16)
    if tensor.is_cuda:  # ROCm's GPUs too.
        return Column(tensor, dtype, name, on_gpu=True)
    if not tensor.is_cpu:
        warn_of_host_copy(f"{name} is on {tensor.device}, which no backend runs on")
    return Column(tensor.cpu().numpy().view(dtype.storage), dtype, name)


def _from_jax(jax: Any, array: Any, name: str) -> Any:
    """The whole array in one place, as DLPack needs it."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError(
            f"{name} is a JAX tracer, which has no values yet; call this outside jit, grad and "
            "vmap, or through jax.pure_callback."
        )
    if len(array.devices()) == 1:
        return array
    shard = array.addressable_data(0)
    if array.is_fully_replicated:
        return shard
    if not array.is_fully_addressable:
        raise TypeError(
            f"{name} is sharded over several processes; pass "
            f"jax.experimental.multihost_utils.process_allgather({name}, tiled=True)."
        )
    if is_on_cuda(shard):
        try:
            return jax.device_put(array, shard.device).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            warn_of_host_copy(f"{name} cannot be gathered on one GPU ({error})")
    elif dlpack_device(shard) not in DLPACK_HOST:
        warn_of_host_copy(f"{name} is on a device that is not CUDA's")
    return np.asarray(array)


def _from_cuda(array: Any, name: str) -> Column:
    if hasattr(array, "__cuda_ndarray__") and not array.is_c_contiguous():
        # Numba slices such an array item by item, and describes a broadcast one as packed.
        array = _Interface(array.__cuda_array_interface__ | {"strides": array.strides}, array)
    elif not hasattr(array, "dtype"):
        array = _Interface(array.__cuda_array_interface__, array)
    dtype = host.named_dtype(str(array.dtype).rpartition(".")[2], name)
    return Column(array, dtype, name, on_gpu=True)


class _Interface:
    """Gives a shape, a dtype and slices to an object that has only the CUDA array interface."""

    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__cuda_array_interface__ = interface
        self.shape = tuple(interface["shape"])
        self.dtype = np.dtype(interface["typestr"])
        self._owner = owner

    def copy_to_host(self) -> Any:
        raise TypeError(
            "This device array can be read only by a GPU backend; name none, or copy it to the "
            f"host first. To install one: {BACKENDS['cupy'].install}"
        )

    def __getitem__(self, rows: slice) -> _Interface:
        interface = self.__cuda_array_interface__
        start, stop, _ = rows.indices(self.shape[0])
        packed = self.dtype.itemsize * int(np.prod(self.shape[1:]))
        stride = (interface.get("strides") or (packed,))[0]
        address, read_only = interface["data"]
        part = {
            "shape": (max(stop - start, 0), *self.shape[1:]),
            "data": (address + start * stride, read_only),
        }
        return _Interface(interface | part, self._owner)

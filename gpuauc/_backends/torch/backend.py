"""The contract's abstract methods on tensors."""

from __future__ import annotations

import functools
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from gpuauc._backends import torch_product
from gpuauc._backends.contract import Backend
from gpuauc._backends.defaults.backend import DefaultBackend
from gpuauc._backends.defaults.counts import precision_sum
from gpuauc._backends.short_cuts import ShortCut, ShortCuts
from gpuauc._backends.torch.namespace import TorchNamespace
from gpuauc._backends.torch.operators import StandardOperators
from gpuauc._backends.torch_memory import idle_bytes
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._inputs.transfer import has_negative_stride, to_numpy
from gpuauc._process.memory import available_host_memory


class TorchBackend(DefaultBackend):
    name = "torch"

    def __init__(self, device: torch.device) -> None:
        """A GPU's `device` has no index, and so means the one that `scope` makes current."""
        self.xp, self.device = TorchNamespace(), device
        self.on_gpu = device.type != "cpu"
        self.short_cuts = ShortCuts(
            precision_sum=ShortCut(
                functools.partial(precision_sum, self),
                lambda dtype: self.bytes_per_row("rank", dtype, False) + 8,
            )
        )

    def for_data(self, on_gpu: bool) -> Backend:
        if on_gpu == self.on_gpu:
            return self
        return _on("cuda" if on_gpu else "cpu")  # ROCm's devices are called "cuda" too.

    @contextmanager
    def scope(self, anchor: Column) -> Iterator[None]:
        with ExitStack() as stack:
            if self.on_gpu and anchor.on_gpu and (tensor := _as_tensor(anchor)).is_cuda:
                stack.enter_context(torch.cuda.device(tensor.device))
            # A tensor made in inference mode could not be added to later, outside of it.
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(StandardOperators())
            yield

    def load(self, column: Column) -> Column:
        values = self.xp.reshape(self.asarray(column), (-1,)).contiguous()
        return column._replace(values=values, on_gpu=self.on_gpu, missing=None)

    def asarray(self, column: Column) -> Tensor:
        tensor = _as_tensor(column)
        if tensor.device.type != "cpu" or self.on_gpu:
            # Ordinary host memory has been read when the call returns; pinned memory has not.
            is_staged = tensor.device.type == "cpu" and not tensor.is_pinned()
            tensor = tensor.to(self.device, non_blocking=is_staged)
        return tensor.view(getattr(torch, column.dtype.storage.name))

    def to_host(self, array: Tensor) -> HostArray:
        return to_numpy(array)

    def current_device(self) -> int:
        return torch.cuda.current_device()

    def devices(self) -> list[str]:
        found = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        lines = [f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GiB" for gpu in found]
        return [*lines, f"{platform.machine()} CPU, {torch.get_num_threads()} threads"]

    def free_memory(self) -> int:
        if not self.on_gpu:
            return available_host_memory()
        return torch.cuda.mem_get_info()[0] + idle_bytes(torch.cuda, self.current_device())

    def dot_products(self, left: Tensor, right: Tensor, out: Tensor) -> None:
        torch_product.dot_products(torch, left, right, out)

    def scatter_add(self, out: Tensor, index: Tensor, values: Tensor) -> None:
        out.index_add_(0, index, values)


@functools.cache
def _on(device_type: str) -> TorchBackend:
    return TorchBackend(torch.device(device_type))


def _as_tensor(column: Column) -> Tensor:
    """The column's values where they are, with no copy if torch can describe their layout."""
    values: Array = column.values
    if isinstance(values, Tensor):
        return values
    if column.on_gpu and not has_negative_stride(values):
        if hasattr(values, "__dlpack__"):  # Only this way orders the two libraries' streams.
            return from_dlpack(values)
        return torch.as_tensor(values)
    array = to_numpy(values)
    is_whole = not any(stride % array.itemsize for stride in array.strides)
    if has_negative_stride(array) or not (
        is_whole and array.flags.aligned and array.dtype.isnative
    ):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    array = array.view(column.dtype.storage)
    return torch.from_numpy(array if array.flags.writeable else np.asarray(_Writable(array)))


class _Writable:
    """Hides that an array is read-only, of which torch warns. Nothing writes to a column."""

    def __init__(self, array: HostArray) -> None:
        interface, self._owner = array.__array_interface__, array
        self.__array_interface__ = interface | {"data": (interface["data"][0], False)}

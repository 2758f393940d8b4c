"""A `torch.distributed` process group as a `Group`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gpuauc._backends.contract import Backend
from gpuauc._compute.ranks import Group, Item
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._inputs.read import read_numbers

# NCCL has no 16-bit integers and no wider unsigned ones, so columns travel as their bytes.
_BY_WIDTH = {8: torch.uint8, 16: torch.int16, 32: torch.int32, 64: torch.int64}


class TorchGroup(Group):
    """Use it with this rank's CUDA device current, which is where NCCL's traffic goes."""

    def __init__(self, group: Any, on_gpu: bool) -> None:
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        config = dist.get_backend_config(group)
        self._device = traffic_device(config, any(self.gather(on_gpu)))

    def gather(self, item: Item) -> list[Item]:
        items = [item] * self.size
        dist.all_gather_object(items, item, self._group)
        return items

    def sum(self, array: HostArray) -> HostArray:
        tensor = torch.tensor(array, device=self._device)
        dist.all_reduce(tensor, group=self._group)
        return tensor.cpu().numpy()

    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        buffers = self.guard(lambda: [self._buffers(backend, c, sum(received)) for c in columns])
        for outgoing, incoming in buffers:
            dist.all_to_all_single(
                incoming.view(torch.uint8),
                outgoing,
                [size * incoming.element_size() for size in received],
                [size * incoming.element_size() for size in sent],
                self._group,
            )
        arrived = [
            read_numbers(incoming, "")._replace(dtype=column.dtype)
            for column, (_, incoming) in zip(columns, buffers, strict=True)
        ]
        return self.guard(lambda: [backend.asarray(column) for column in arrived])

    def _buffers(self, backend: Backend, column: Column, n_incoming: int) -> tuple[Tensor, Tensor]:
        """The column's bytes, and room for what comes in, where the traffic goes."""
        device = self._device
        if not column.size:  # Its stride may be 0, and then it has no view as bytes.
            outgoing = torch.empty(0, dtype=torch.uint8, device=device)
        elif backend.on_gpu and device == "cuda":
            outgoing = torch.from_dlpack(column.values).view(torch.uint8)  # type: ignore[attr-defined]
        else:
            outgoing = torch.from_numpy(backend.to_host(column.values).view("uint8")).to(device)
        return outgoing, torch.empty(n_incoming, dtype=_BY_WIDTH[column.dtype.width], device=device)


def traffic_device(config: str, any_on_gpu: bool) -> str:
    """The kind of device on which every rank must put its tensors, or their collectives differ.

    `config` is such as ``"cpu:gloo,cuda:nccl"``. NCCL takes only CUDA tensors, and gloo is sure to
    exchange only host tensors.
    """
    libraries = dict(entry.split(":") for entry in config.split(","))
    if any_on_gpu and libraries.get("cuda") == "nccl":
        return "cuda"
    return "cpu" if "cpu" in libraries else next(iter(libraries))

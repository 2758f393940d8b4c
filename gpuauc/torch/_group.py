"""A `torch.distributed` process group as a `Group`."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from gpuauc._backends.contract import Backend
from gpuauc._compute.distributed import Group, Item
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import Array, HostArray
from gpuauc._inputs.read import read_numbers

# NCCL has no 16-bit integers and no wider unsigned ones, so columns travel as their bytes.
_BY_WIDTH = {8: torch.uint8, 16: torch.int16, 32: torch.int32, 64: torch.int64}
_PASSED_ON = (TypeError, ValueError, MemoryError)
# `all_gather_object` allocates between its own collectives, where a failure could not be passed on.
# So it carries no more than this from a rank.
_SMALL_BYTES = 2**14


@contextlib.contextmanager
def joined_group(process_group: Any, device: torch.device) -> Iterator[TorchGroup]:
    """A collective. Whatever one rank raises within the block is raised on all."""
    on_gpu = device.type == "cuda"
    current = torch.cuda.device(device) if on_gpu else contextlib.nullcontext()
    with torch.inference_mode(False), current:  # Gloo's threads write from outside inference mode.
        group = TorchGroup(process_group, on_gpu)
        try:
            yield group
        except Exception as error:
            if group.is_awaited:
                group.meet(error=error)
            raise
        group.meet()


class TorchGroup(Group):
    """Use it with this rank's CUDA device current, which is where NCCL's traffic goes.

    Every collective allocates what it needs, and then starts with `meet`. So a rank that fails, at
    whichever line, finds the others in `meet`.
    """

    is_awaited = True
    """False within a collective, and so after one that failed or that told of an error."""

    def __init__(self, group: Any, on_gpu: bool) -> None:
        self._group = group
        self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)
        config = dist.get_backend_config(group)
        self._device = traffic_device(config, any(self.meet(on_gpu)))

    def meet(self, note: Any = None, error: Exception | None = None) -> list[Any]:
        """Every rank's small note. If any brings an error, all raise."""
        failure = None
        if error is not None:
            failure = (
                next((k for k in _PASSED_ON if isinstance(error, k)), RuntimeError),
                str(error),
            )
        self.is_awaited = False
        outcomes: list[Any] = [None] * self.size
        dist.all_gather_object(outcomes, (note, failure), self._group)
        notes, failures = zip(*outcomes, strict=True)
        if error is not None and len(set(failures)) == 1:
            raise error
        for rank, failure in enumerate(failures):
            if failure is not None:
                kind, message = failure
                raise kind(f"On rank {rank}: {message}") from error
        self.is_awaited = True
        return list(notes)

    @contextlib.contextmanager
    def _traffic(self) -> Iterator[None]:
        self.meet()
        self.is_awaited = False
        yield
        self.is_awaited = True

    def gather(self, item: Item) -> list[Item]:
        own = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        parts = self.meet(own if len(own) <= _SMALL_BYTES else len(own))
        large = {
            rank: torch.empty(size, dtype=torch.uint8, device=self._device)
            for rank, size in enumerate(parts)
            if isinstance(size, int)
        }
        if self.rank in large:
            large[self.rank].copy_(torch.frombuffer(bytearray(own), dtype=torch.uint8))
        del own
        if large:
            sources = dist.get_process_group_ranks(self._group or dist.group.WORLD)
            with self._traffic():
                for rank, buffer in large.items():
                    dist.broadcast(buffer, sources[rank], self._group)
        return [
            pickle.loads(large.pop(rank).cpu().numpy().data if rank in large else part)
            for rank, part in enumerate(parts)
        ]

    def sum(self, array: HostArray) -> HostArray:
        tensor = torch.tensor(array, device=self._device)
        with self._traffic():
            dist.all_reduce(tensor, group=self._group)
        return tensor.cpu().numpy()

    def exchange(
        self, backend: Backend, columns: list[Column], sent: Sequence[int], received: Sequence[int]
    ) -> list[Array]:
        buffers = [self._buffers(backend, column, sum(received)) for column in columns]
        with self._traffic():
            for outgoing, incoming in buffers:
                dist.all_to_all_single(
                    incoming.view(torch.uint8),
                    outgoing,
                    [size * incoming.element_size() for size in received],
                    [size * incoming.element_size() for size in sent],
                    self._group,
                )
        return [
            backend.asarray(read_numbers(incoming, "")._replace(dtype=column.dtype))
            for column, (_, incoming) in zip(columns, buffers, strict=True)
        ]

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

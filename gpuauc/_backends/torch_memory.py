"""torch's GPU allocator, which the backends borrow: two pools would starve each other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def idle_bytes(torch_cuda: Any, device: int) -> int:
    """What the allocator holds and has not given out. One that is plugged in does not say."""
    if _is_plugged_in(torch_cuda):
        return 0
    return int(torch_cuda.memory_reserved(device) - torch_cuda.memory_allocated(device))


@contextmanager
def failing_with_memory_error(torch_cuda: Any) -> Iterator[None]:
    """Around one allocation. torch raises a RuntimeError, which nothing would retry."""
    try:
        yield
    except RuntimeError as error:
        # A plugged-in allocator, such as RMM's, raises whatever its own C++ throws.
        if isinstance(error, torch_cuda.OutOfMemoryError) or _is_plugged_in(torch_cuda):
            raise MemoryError(str(error)) from None
        raise


def _is_plugged_in(torch_cuda: Any) -> bool:
    return torch_cuda.get_allocator_backend() not in ("native", "cudaMallocAsync")

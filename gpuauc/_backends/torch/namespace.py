"""The array API namespace that the layers above get."""

from __future__ import annotations

import functools
from typing import Any

import array_api_compat.torch as wrapper
import numpy as np
import torch
from torch import Tensor

MAX_SORTED = 2**31 - 1
"""The most that torch sorts on a GPU."""


class TorchNamespace:
    """array-api-compat's wrapper of torch, with float64 as the default and repeatable sums."""

    def __getattr__(self, name: str) -> Any:
        found = getattr(wrapper, name)
        if name in ("empty", "zeros", "ones", "linspace"):
            found = functools.partial(found, dtype=torch.float64)
        setattr(self, name, found)
        return found

    def asarray(self, obj: Any, /, **options: Any) -> Any:
        """Python's floats stay float64."""
        return wrapper.asarray(obj if isinstance(obj, Tensor) else np.array(obj), **options)

    def full(self, shape: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
        dtype = dtype or (torch.float64 if isinstance(fill_value, float) else None)
        return wrapper.full(shape, fill_value, dtype=dtype, device=device)

    def take(self, x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
        """The wrapper's makes three copies of the indices."""
        if indices.dtype not in (torch.int32, torch.int64):
            indices = indices.to(torch.int64)
        return x[(slice(None),) * ((axis or 0) % x.ndim) + (indices,)]

    def clip(self, x: Tensor, /, min: Any = None, max: Any = None) -> Tensor:
        """Older wrappers index by masks, and so wait for the device."""
        clipped = x.clone() if min is None else torch.clamp_min(x, min)
        return clipped if max is None else clipped.clamp_max_(max)

    def mean(self, x: Tensor, /, *, axis: int | None = None) -> Any:
        """On a GPU, torch's multiplies by a reciprocal, so that a mean of ones may not be 1."""
        return wrapper.sum(x, axis=axis) / (x.numel() if axis is None else x.shape[axis])

    def sort(self, x: Tensor, /, **options: Any) -> Any:
        return wrapper.sort(_sortable(x), **options)

    def argsort(self, x: Tensor, /, **options: Any) -> Any:
        return wrapper.argsort(_sortable(x), **options)

    def searchsorted(self, x1: Tensor, x2: Tensor, /, **options: Any) -> Tensor:
        """torch warns of strided arguments."""
        return torch.searchsorted(x1.contiguous(), x2.contiguous(), **options)

    def cumulative_sum(
        self,
        x: Tensor,
        /,
        *,
        axis: int | None = None,
        dtype: Any = None,
        include_initial: bool = False,
    ) -> Tensor:
        """Floats take our own scan.

        On a GPU, torch's float sums vary from run to run, can fall by a last bit, which would make
        a weighted ROC curve turn back, and may raise in deterministic mode.
        """
        axis = axis or 0
        dtype = dtype or (x.dtype if x.is_floating_point() else torch.int64)
        shape = list(x.shape)
        shape[axis] += include_initial
        out = torch.zeros(shape, dtype=dtype, device=x.device)
        sums = out.narrow(axis, int(include_initial), x.shape[axis])
        if dtype.is_floating_point:
            _scan(sums.copy_(x).movedim(axis, 0))
        else:
            torch.cumsum(x, axis, dtype=dtype, out=sums)
        return out


def _scan(sums: Tensor) -> None:
    """Sklansky's scan along the first axis, in place. Its sums of weights never fall.

    In each round, the second half of every group of ``2 * half`` items takes the total of its first
    half. The last group may be short.
    """
    size, half = sums.shape[0], 1
    while half < size:
        n_groups, rest = divmod(size, 2 * half)
        groups = torch.unflatten(sums[: size - rest], 0, (n_groups, 2 * half))
        groups[:, half:].add_(groups[:, half - 1 : half].clone())
        if rest > half:
            middle = size - rest + half
            sums[middle:].add_(sums[middle - 1].clone())
        half *= 2


def _sortable(x: Tensor) -> Tensor:
    if x.numel() > MAX_SORTED:  # A metric that gets this error goes on by ranges of scores.
        raise MemoryError(f"torch sorts at most {MAX_SORTED:,} rows at once, not {x.numel():,}.")
    return x

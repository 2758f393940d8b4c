"""Reading a batch: its shapes, dtypes and device. No value is read, so no GPU is waited for."""

from __future__ import annotations

import functools
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType, HostArray
from gpuauc._inputs.host import named_dtype
from gpuauc._inputs.read import read_labels
from gpuauc._metrics.metric import HOST
from gpuauc._storage.old_names import old_names
from gpuauc._validation.classes import may_be_one_hot, warn_if_one_hot
from gpuauc._validation.policy import InputPolicy
from gpuauc._validation.sample import check_same_rows

__getattr__ = old_names(__name__)  # For pickles of an earlier release.

TaskName: TypeAlias = Literal["binary", "multiclass", "multilabel"]
Normalization: TypeAlias = Literal["auto", "sigmoid", "softmax"] | None
"""Whether scores are logits. With "auto" they are if any, on any rank, is outside [0, 1]."""

CPU = torch.device("cpu")
# torch can hardly compute with these.
_UNSIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class Batch(NamedTuple):
    """Tensors on one device, with a row for each position of each sample."""

    scores: Tensor
    """``(rows, columns)``."""
    labels: Tensor
    """The same shape; for multiclass, one column."""
    weights: Tensor | None
    """``(rows, 1)``, float64; for multilabel, perhaps with a column for each label."""
    indexes: Tensor | None
    """``(rows, 1)``, int64: the group of each row, for a retrieval metric."""

    def first(self, n_rows: int) -> Batch:
        scores, labels, *optional = self
        weights, indexes = (None if part is None else part[:n_rows] for part in optional)
        return Batch(scores[:n_rows], labels[:n_rows], weights, indexes)


class BatchReader(NamedTuple):
    """The options of a metric that say how its batches are read."""

    task: TaskName
    n_columns: int
    policy: InputPolicy
    normalization: Normalization = None

    @property
    def ignored_class(self) -> int | None:
        """The column that `ignore_index` leaves with no positives."""
        index: Any = self.policy.ignore_index
        is_class = self.task == "multiclass" and index is not None and 0 <= index < self.n_columns
        return int(index) if is_class else None

    def counted_columns(self) -> HostArray:
        """The indices of all other columns."""
        ignored = self.ignored_class
        return np.flatnonzero(np.arange(self.n_columns) != (-1 if ignored is None else ignored))

    def read(
        self, preds: Tensor, target: Tensor, weights: Any, indexes: Any, device: torch.device
    ) -> Batch:
        """`preds` has passed `check_tensor`. The labels are a view, and the rest are copies."""
        check_tensor(target, "target")
        preds, target = on(device, preds), on(device, target)
        if target.dtype in _UNSIGNED:
            target = target.long()
        positions = preds.shape
        if self.task != "binary":
            if preds.ndim < 2 or preds.shape[1] != self.n_columns:
                raise ValueError(
                    f"preds must have shape (N, {self.n_columns}, ...), got {tuple(preds.shape)}."
                )
            positions = preds.shape[:1] + preds.shape[2:]
        if self.task != "multiclass":
            check_same_shape(preds, target)
            if self.task == "binary" and indexes is None and target.ndim == 2 and target.is_cpu:
                _warn_if_one_hot(target)
        elif target.shape not in (positions, (*positions, 1), (len(preds), 1, *positions[1:])):
            raise ValueError(
                f"target must have shape {tuple(positions)}, a class for each row of preds, "
                f"got {tuple(target.shape)}."
            )
        if self.task != "multilabel":
            labels = target.reshape(-1, 1)
        else:
            labels = self._as_rows(target.reshape(preds.shape))
        if weights is not None:
            check_tensor(weights, "sample_weight")
            if self.task == "multilabel" and weights.shape == preds.shape:
                weights = _copy_as(self._as_rows(on(device, weights)), torch.float64)
            else:
                weights = _by_row(weights, "sample_weight", torch.float64, positions, device)
        if indexes is not None:
            if indexes.is_floating_point():
                raise TypeError(f"indexes must be integers, got {dtype_of(indexes).name}.")
            indexes = _by_row(indexes, "indexes", torch.int64, positions, device)
        return Batch(copy_of(self._as_rows(preds)), labels, weights, indexes)

    def _as_rows(self, tensor: Tensor) -> Tensor:
        if self.task == "binary":
            return tensor.reshape(-1, 1)
        return tensor if tensor.ndim == 2 else tensor.movedim(1, -1).reshape(-1, self.n_columns)


def on(device: torch.device, tensor: Tensor) -> Tensor:
    """A caller's tensor on this device, with an axis and no gradient."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    return moved(tensor if tensor.ndim else tensor[None], device)


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    if tensor.device == device:
        return tensor
    # Pageable memory is staged before the call returns. Pinned memory is read later, by when the
    # caller may have refilled it, so it is first copied to pageable memory.
    is_upload = tensor.is_cpu and device.type == "cuda"
    if is_upload and tensor.is_pinned():
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device=CPU).copy_(tensor)
    return tensor.to(device, non_blocking=is_upload)


def signed(tensor: Tensor) -> Tensor:
    """A view that torch can join and compare on any device."""
    return tensor.view(_UNSIGNED[tensor.dtype]) if tensor.dtype in _UNSIGNED else tensor


def copy_of(tensor: Tensor) -> Tensor:
    return tensor.clone(memory_format=torch.contiguous_format)


def check_tensor(tensor: Any, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(tensor).__name__}.")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense().")
    _described(tensor.dtype, name)


def check_same_shape(preds: Tensor, target: Tensor) -> None:
    if preds.shape != target.shape:
        check_same_rows(as_column(target, "target"), as_column(preds, "preds"), "score")


def _warn_if_one_hot(target: Tensor) -> None:
    if may_be_one_hot(labels := read_labels(target, "target")):
        warn_if_one_hot(HOST, labels, "preds")


def as_column(tensor: Tensor, name: str) -> Column:
    """For its shape and dtype only."""
    return Column(tensor if tensor.ndim else tensor[None], dtype_of(tensor, name), name)


def dtype_of(tensor: Tensor, name: str = "preds") -> DType:
    return _described(tensor.dtype, name)


@functools.cache
def _described(dtype: torch.dtype, name: str) -> DType:
    return named_dtype(str(dtype).removeprefix("torch."), name)


def _by_row(
    values: Tensor, name: str, dtype: torch.dtype, positions: torch.Size, device: torch.device
) -> Tensor:
    """A new column, from a value for each sample or for each position."""
    values = on(device, values)
    if values.shape != positions and values.shape != (*positions, 1):
        if not values.shape[0] == values.numel() == positions[0]:
            shapes = " or ".join(map(str, dict.fromkeys((tuple(positions[:1]), tuple(positions)))))
            raise ValueError(f"{name} must have shape {shapes}, got {tuple(values.shape)}.")
        values = values.reshape(-1, *[1] * (len(positions) - 1)).expand(positions)
    return _copy_as(values, dtype).view(-1, 1)


def _copy_as(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor.to(dtype, copy=True, memory_format=torch.contiguous_format)

"""Reading a batch with torch's own operations, none of which waits for a GPU.

So an update needs no GPU backend, and runs on the stream that its tensors came from.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple, TypeAlias

import torch
from torch import Tensor

from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DType
from gpuauc._inputs.host import named_dtype
from gpuauc._inputs.read import read_numbers
from gpuauc._validation.policy import InputPolicy, InputSummary, label_key
from gpuauc._validation.sample import check_same_rows
from gpuauc._validation.zero_one import zero_one_classes

Kind: TypeAlias = Literal["binary", "multiclass", "multilabel"]

# torch can hardly compute with these.
_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


class Batch(NamedTuple):
    """Views of a caller's tensors, on one device, with a row for each position of each sample."""

    scores: Tensor
    """``(rows, columns)``."""
    labels: Tensor
    """The same shape; for multiclass, one column."""
    weights: Tensor | None
    """``(rows, 1)``, float64."""
    n_samples: int


class Audit(NamedTuple):
    """What batches have been found to hold: `InputSummary`, in tensors."""

    faults: Tensor
    """NaN scores, NaN labels and bad weights."""
    extremes: Tensor
    """The lowest label of a negative row, minus the highest, and -1 if any row is positive; each
    infinite until then. For multiclass, labels that are no class take the negatives' place."""

    @classmethod
    def empty(cls) -> Audit:
        faults = torch.zeros(3, dtype=torch.int64, device="cpu")
        return cls(faults, torch.full_like(faults, math.inf, dtype=torch.float64))

    def merged(self, other: Audit) -> Audit:
        return Audit(self.faults + other.faults, torch.minimum(self.extremes, other.extremes))

    def findings(self) -> InputSummary:
        """This waits for the device."""
        low, high, positive = self.extremes.tolist()
        labels = dict.fromkeys((low, -high)) if low <= -high else {}
        negatives = tuple(int(x) if x.is_integer() else x for x in labels)
        return InputSummary(int(positive < 0), len(negatives), *self.faults.tolist(), negatives)  # type: ignore[call-arg]


class Task(NamedTuple):
    """How the batches of one metric are read."""

    kind: Kind
    n_columns: int
    rule: InputPolicy

    def read(self, preds: Tensor, target: Tensor, weights: Any, device: torch.device) -> Batch:
        """Check the shapes and types, which never takes the values."""
        preds, target = on(device, preds, "preds"), on(device, target, "target")
        if target.dtype in _UNSIGNED:
            target = target.long()
        positions = preds.shape
        if self.kind != "binary":
            if preds.ndim < 2 or preds.shape[1] != self.n_columns:
                raise ValueError(
                    f"preds must have shape (N, {self.n_columns}, ...), got {tuple(preds.shape)}."
                )
            positions = preds.shape[:1] + preds.shape[2:]
        if self.kind != "multiclass":
            check_same_shape(preds, target)
        elif target.shape not in (positions, (*positions, 1), (len(preds), 1, *positions[1:])):
            raise ValueError(
                f"target must have shape {tuple(positions)}, a class for each row of preds, "
                f"got {tuple(target.shape)}."
            )
        if self.kind == "multilabel":
            labels = self._as_rows(target.reshape(preds.shape))
        else:
            labels = target.reshape(-1, 1)
        if weights is not None:
            weights = _row_weights(weights, positions, device)
        return Batch(self._as_rows(preds), labels, weights, preds.shape[0])

    def _as_rows(self, tensor: Tensor) -> Tensor:
        columns_last = tensor if self.kind == "binary" else tensor.movedim(1, -1)
        return columns_last.reshape(-1, self.n_columns)

    def classify(self, batch: Batch, before: Audit) -> tuple[Tensor, Audit]:
        """The uint8 class of each score, by the steps that `Rows` lists, and the audit after it."""
        scores, labels, weights, _ = batch
        if (classes := self._classify_plain(batch, before)) is not None:
            return classes, before
        live = ~_equal(labels, self.rule.ignore_index)
        faults = [scores.isnan() & live, labels.isnan() & live]
        # As in `roc_auc_score`, a NaN in any column omits its whole row.
        sound = ~(faults[0].any(1, keepdim=True) | faults[1].any(1, keepdim=True))
        if weights is None:
            faults.append(live[:0])
        else:
            faults.append(~((weights >= 0) & (weights < math.inf)) & live.any(1, keepdim=True))
            sound &= ~faults[2]
        live &= sound
        values = labels.double()
        if self.kind == "multiclass":
            is_pos = values == torch.arange(self.n_columns, device=labels.device)
            watched = live & ~is_pos.any(1, keepdim=True)
        else:
            is_pos = _equal(labels, self.rule.positive)
            watched = live & ~is_pos
        extremes = [
            values.masked_fill(~watched, math.inf).amin(),
            (-values).masked_fill_(~watched, math.inf).amin(),
            values.new_full((), math.inf).masked_fill_((is_pos & live).any(), -1),
        ]
        found = Audit(torch.stack([fault.sum() for fault in faults]), torch.stack(extremes))
        return is_pos.view(torch.uint8).masked_fill(~live, SKIPPED), before.merged(found)

    def _classify_plain(self, batch: Batch, before: Audit) -> Tensor | None:
        """The classes of a host batch, in a few passes, if it has nothing new for the audit."""
        scores, labels, weights, _ = batch
        is_plain = (
            scores.is_cpu
            and weights is None
            and self.kind != "multiclass"
            and self.rule.positive == POSITIVE
            and before.extremes.tolist() == [NEGATIVE, NEGATIVE, -1]
        )
        if not is_plain:
            return None
        classes = zero_one_classes(_host_column(labels), _host_column(scores))
        return None if classes is None else torch.from_numpy(classes)

    def check(self, found: InputSummary) -> None:
        if self.kind != "multiclass":
            self.rule.check(found, "target", "preds")
            return
        self.rule.check(found._replace(negatives=()), "target", "preds")
        if found.negatives:
            raise ValueError(
                f"target has the label {found.negatives[-1]!r}, but the classes are 0 to "
                f"{self.n_columns - 1}; pass it as ignore_index to leave those rows out."
            )


def on(device: torch.device, tensor: Tensor, name: str) -> Tensor:
    """A caller's tensor on this device, with an axis and no gradient."""
    check_tensor(tensor, name)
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
        tensor = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
    return tensor.to(device, non_blocking=is_upload)


def check_tensor(tensor: Any, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(tensor).__name__}.")
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} is a sparse tensor; pass {name}.to_dense().")
    dtype_of(tensor, name)


def check_same_shape(preds: Tensor, target: Tensor) -> None:
    if preds.shape != target.shape:
        check_same_rows(_column(target, "target"), _column(preds, "preds"), "score")


def dtype_of(tensor: Tensor, name: str = "preds") -> DType:
    return _described(tensor.dtype, name)


@functools.cache
def _described(dtype: torch.dtype, name: str) -> DType:
    return named_dtype(str(dtype).removeprefix("torch."), name)


def _host_column(tensor: Tensor) -> Column:
    """`read_numbers`, more quickly for the dtypes that NumPy has."""
    if tensor.dtype == torch.bfloat16:
        return read_numbers(tensor, "")
    return Column(tensor.resolve_neg().numpy(), dtype_of(tensor))


def _column(tensor: Tensor, name: str) -> Column:
    return Column(tensor if tensor.ndim else tensor[None], dtype_of(tensor, name), name)


def _equal(labels: Tensor, label: Any) -> Tensor:
    """Unlike ``==``, which would take -100 for 156 in uint8."""
    if label_key(_column(labels, "target"), label) is None:
        return torch.zeros_like(labels, dtype=torch.bool)
    is_equal: Tensor = labels == (label if labels.is_floating_point() else int(label))
    return is_equal


def _row_weights(weights: Tensor, positions: torch.Size, device: torch.device) -> Tensor:
    weights = on(device, weights, "sample_weight").double()
    if weights.shape[0] == weights.numel() == positions[0]:
        weights = weights.reshape(-1, *[1] * (len(positions) - 1)).expand(positions)
    elif weights.shape != positions:
        shapes = " or ".join(map(str, dict.fromkeys((tuple(positions[:1]), tuple(positions)))))
        raise ValueError(f"sample_weight must have shape {shapes}, got {tuple(weights.shape)}.")
    return weights.reshape(-1, 1)

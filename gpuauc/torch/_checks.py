"""Checking a batch's values with torch's own operations, none of which waits for a GPU.

So an update needs no GPU backend, and runs on the stream that its tensors came from.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED
from gpuauc._inputs.column import Column
from gpuauc._validation.policy import InputSummary, label_key
from gpuauc._validation.zero_one import zero_one_classes
from gpuauc.torch._batch import CPU, Batch, BatchReader, as_column, dtype_of, signed


class TensorSummary(NamedTuple):
    """An `InputSummary` that stays on the batches' device."""

    faults: Tensor
    """Counts of NaN scores, NaN labels, bad weights, and multiclass scores outside [0, 1]."""
    extremes: Tensor
    """The lowest label of a negative row, minus the highest, and -1 if any row is positive; each
    infinite until then. For multiclass, labels that are no class take the negatives' place."""

    @classmethod
    def empty(cls) -> TensorSummary:
        return cls(
            torch.zeros(4, dtype=torch.int64, device=CPU),
            torch.full((3,), math.inf, dtype=torch.float64, device=CPU),
        )

    def merged(self, other: TensorSummary) -> TensorSummary:
        extremes = torch.minimum(self.extremes, other.extremes)
        return TensorSummary(self.faults + other.faults, extremes)

    def on_host(self) -> InputSummary:
        """This waits for the device, as `has_logits` does."""
        low, high, positive = self.extremes.tolist()
        labels = dict.fromkeys((low, -high)) if low <= -high else {}
        negatives = tuple(int(x) if x.is_integer() else x for x in labels)
        nan_scores, nan_labels, bad_weights, _ = self.faults.tolist()
        n_pos, n_neg = int(positive < 0), len(negatives)
        return InputSummary(n_pos, n_neg, nan_scores, nan_labels, bad_weights, negatives)

    def has_logits(self) -> bool:
        return bool(self.faults[3])


def classify(
    reader: BatchReader, batch: Batch, before: TensorSummary
) -> tuple[Tensor, TensorSummary]:
    """The uint8 class of each score, by the steps that `Rows` lists, and the summary after it."""
    scores, labels, weights, _ = batch
    if (classes := _usual_classes(reader, batch, before)) is not None:
        return classes, before
    live = ~_equal(labels, reader.policy.ignore_index)
    faults = [signed(scores).isnan() & live, labels.isnan() & live, live[:0], live[:0]]
    # A NaN in any column omits its whole row, as it does in `roc_auc_score`.
    sound = ~(faults[0].any(1, keepdim=True) | faults[1].any(1, keepdim=True))
    if weights is not None:
        faults[2] = ~((weights >= 0) & (weights < math.inf)) & live.any(1, keepdim=True)
        sound &= ~faults[2]
    live &= sound
    values = labels.double()
    if reader.task == "multiclass":
        is_pos = values == torch.arange(reader.n_columns, device=labels.device)
        watched = live & ((values < 0) | (values >= reader.n_columns) | (values.frac() != 0))
        real = scores if scores.is_floating_point() else scores.float()
        faults[3] = ((real.amin(1, keepdim=True) < 0) | (real.amax(1, keepdim=True) > 1)) & live
    else:
        is_pos = _equal(labels, reader.policy.positive)
        watched = live & ~is_pos
    extremes = [
        values.masked_fill(~watched, math.inf).amin(),
        (-values).masked_fill_(~watched, math.inf).amin(),
        values.new_full((), math.inf).masked_fill_((is_pos & live).any(), -1),
    ]
    found = TensorSummary(torch.stack([fault.sum() for fault in faults]), torch.stack(extremes))
    return is_pos.view(torch.uint8).masked_fill(~live, SKIPPED), before.merged(found)


def check(reader: BatchReader, found: InputSummary) -> None:
    """Raise for what the reader does not allow."""
    if reader.task != "multiclass":
        reader.policy.check(found, "target", "preds")
        return
    reader.policy.check(found._replace(negatives=()), "target", "preds")
    if found.negatives:
        counts_from_1 = found.negatives == (reader.n_columns,)
        raise ValueError(
            f"target has the label {found.negatives[-1]!r}, but the classes are 0 to "
            f"{reader.n_columns - 1}; pass it as ignore_index to leave those rows out"
            f"{', or subtract 1 if the classes count from 1' * counts_from_1}."
        )


def _usual_classes(reader: BatchReader, batch: Batch, before: TensorSummary) -> Tensor | None:
    """The classes of a host batch, in a few passes, if it has nothing new for the summary."""
    scores, labels, weights, _ = batch
    is_usual = (
        scores.is_cpu
        and weights is None
        and reader.task != "multiclass"
        and reader.policy.positive == POSITIVE
        and before.extremes.tolist() == [NEGATIVE, NEGATIVE, -1]
    )
    if not is_usual:
        return None
    classes = zero_one_classes(_host_column(labels), _host_column(scores))
    return None if classes is None else torch.from_numpy(classes)


def _host_column(tensor: Tensor) -> Column:
    """`read_numbers`, more quickly."""
    values = tensor.resolve_neg() if tensor.is_neg() else tensor
    if values.dtype == torch.bfloat16:
        values = values.view(torch.uint16)
    return Column(values.numpy(), dtype_of(tensor))


def _equal(labels: Tensor, label: Any) -> Tensor:
    """Unlike ``==``, which would take -100 for 156 in uint8."""
    if label_key(as_column(labels, "target"), label) is None:
        return torch.zeros_like(labels, dtype=torch.bool)
    is_equal: Tensor = labels == (label if labels.is_floating_point() else int(label))
    return is_equal

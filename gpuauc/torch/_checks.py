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
from gpuauc._metrics.softmax import ROUNDING
from gpuauc._validation.policy import InputSummary, label_key
from gpuauc._validation.zero_one import zero_one_classes
from gpuauc.torch._batch import CPU, Batch, BatchReader, as_column, dtype_of, signed

N_FAULTS = N_EXTREMES = 5
OUTSIDE, UNNORMALIZED = 3, 4


class TensorSummary(NamedTuple):
    """An `InputSummary` that stays on the batches' device."""

    faults: Tensor
    """Counts of NaN scores, NaN labels and bad weights. Then two that matter only if they are not
    0: rows `OUTSIDE` [0, 1], and `UNNORMALIZED` rows, which are missing from `State.normalized`."""
    extremes: Tensor
    """The lowest label of a negative row, minus the highest, and -1 if any row is positive. For
    multiclass, labels that are no class take the negatives' place. Then, for `AUPRO`, the lowest
    value that marks a defect, and minus the highest. Each is infinite until there is one."""

    @classmethod
    def empty(cls, device: torch.device = CPU) -> TensorSummary:
        return cls(
            torch.zeros(N_FAULTS, dtype=torch.int64, device=device),
            torch.full((N_EXTREMES,), math.inf, dtype=torch.float64, device=device),
        )

    def merged(self, other: TensorSummary) -> TensorSummary:
        extremes = torch.minimum(self.extremes, other.extremes)
        return TensorSummary(self.faults + other.faults, extremes)

    def on_host(self) -> InputSummary:
        """This waits for the device, as the next methods do."""
        low, high, positive = self.extremes.tolist()[:3]
        labels = dict.fromkeys((low, -high)) if low <= -high else {}
        negatives = tuple(int(x) if x.is_integer() else x for x in labels)
        nan_scores, nan_labels, bad_weights = self.faults.tolist()[:3]
        n_pos, n_neg = int(positive < 0), len(negatives)
        return InputSummary(n_pos, n_neg, nan_scores, nan_labels, bad_weights, negatives)

    def has_logits(self) -> bool:
        return bool(self.faults[OUTSIDE])

    def defect_marks(self) -> list[float]:
        low, high = self.extremes.tolist()[3:]
        return [low, -high] if low <= -high else []

    def with_defect_marks(self, low: float, high: float) -> TensorSummary:
        marks = self.extremes.new_tensor([math.inf] * 3 + [low, -high])
        return self._replace(extremes=torch.minimum(self.extremes, marks))


def classify(
    reader: BatchReader, batch: Batch, before: TensorSummary
) -> tuple[Tensor, TensorSummary]:
    """The uint8 class of each score, by the steps that `Rows` lists, and the summary after it."""
    if (classes := _usual_classes(reader, batch, before)) is not None:
        return classes, before
    classes, found = classes_and_summary(reader, batch)
    return classes, before.merged(found)


def classes_and_summary(reader: BatchReader, batch: Batch) -> tuple[Tensor, TensorSummary]:
    """`classify`, of one batch alone, in operations that are the same whatever its values."""
    scores, labels, weights, _ = batch
    live = ~_equal(labels, reader.policy.ignore_index)
    faults = [signed(scores).isnan() & live, labels.isnan() & live, *[live[:0]] * 3]
    # A NaN omits one label of a multilabel row, but the whole of a multiclass row.
    sound = ~(_any_for(labels, faults[0]) | faults[1])
    if weights is not None:
        faults[2] = ~((weights >= 0) & (weights < math.inf)) & _any_for(weights, live)
        sound &= ~faults[2]
    live &= sound
    values = labels.double()
    if reader.task == "multiclass":
        is_pos = values == torch.arange(reader.n_columns, device=labels.device)
        watched = live & ((values < 0) | (values >= reader.n_columns) | (values.frac() != 0))
    else:
        is_pos = _equal(labels, reader.policy.positive)
        watched = live & ~is_pos
    if reader.normalization == "auto":
        faults[OUTSIDE] = _any_for(labels, is_outside(scores)) & live
    none = values.new_full((), math.inf)
    extremes = [
        values.masked_fill(~watched, math.inf).amin(),
        (-values).masked_fill_(~watched, math.inf).amin(),
        none.masked_fill((is_pos & live).any(), -1),
        none,
        none,
    ]
    found = TensorSummary(torch.stack([fault.sum() for fault in faults]), torch.stack(extremes))
    return is_pos.view(torch.uint8).masked_fill(~live, SKIPPED), found


def is_outside(scores: Tensor) -> Tensor:
    """Which scores cannot be probabilities."""
    real = scores if scores.is_floating_point() else scores.float()
    return (real < -ROUNDING) | (real > 1 + ROUNDING)


def _any_for(values: Tensor, cells: Tensor) -> Tensor:
    """In the shape of `values`, which has one column or all."""
    return cells if values.shape == cells.shape else cells.any(1, keepdim=True)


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
        and before.extremes.tolist()[:3] == [NEGATIVE, NEGATIVE, -1]
        and (reader.normalization != "auto" or before.has_logits() or not is_outside(scores).any())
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

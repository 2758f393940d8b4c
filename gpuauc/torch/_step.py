"""One batch's binary AUROC or average precision, for a `forward` that does not wait for a GPU.

These are torch's operations, in shapes that depend on no value. The exact metric counts its rows
between thresholds too: its own sorted scores, which give each distinct score a bin.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from gpuauc._backends.records import NEGATIVE, POSITIVE, SKIPPED
from gpuauc.torch._batch import BatchReader
from gpuauc.torch._checks import OUTSIDE, UNNORMALIZED
from gpuauc.torch._state import State
from gpuauc.torch._thresholds import add_in_place

Figure: TypeAlias = Callable[[Tensor, Tensor], Tensor]
"""Of the positives and the negatives in each bin, from the highest bin down."""


def falling_totals(state: State, reader: BatchReader) -> tuple[Tensor, Tensor]:
    """The arguments of a `Figure`, from a flushed state that has bins or one piece of rows."""
    totals = state.totals
    if not totals.numel():
        (scores,), (classes,), (weights,) = state.scores, state.classes, state.weights
        wide = torch.promote_types(scores.dtype, torch.float32)
        scores = scores.to(wide if scores.is_floating_point() else torch.int64)
        scores = scores.masked_fill(classes == SKIPPED, 0)  # A NaN would mislead the search.
        dtype = torch.float64 if weights.numel() else torch.int64
        totals = totals.new_zeros((1, len(scores) + 1, 2), dtype=dtype)
        rows = scores, classes, weights if weights.numel() else None
        add_in_place(totals, scores[:, 0].sort().values, rows)
    elif reader.normalization == "auto":
        are_logits = (state.faults[OUTSIDE] > 0) & (state.faults[UNNORMALIZED] == 0)
        totals = torch.where(are_logits, state.normalized, totals)
    falling = totals[0].flip(0)
    return falling[:, POSITIVE], falling[:, NEGATIVE]


def area(pos: Tensor, neg: Tensor, max_fpr: float | None) -> Tensor:
    """NaN with one class."""
    if max_fpr in (None, 1) and not pos.is_floating_point():
        twice_won = (neg * (2 * _running(pos) - pos)).sum()
        return twice_won.double() / (2 * pos.sum() * neg.sum()).double()
    limit = max_fpr or 1.0
    rise, run = pos.double() / pos.sum(), neg.double() / neg.sum()
    width = torch.minimum((limit - (_running(run) - run)).clamp(min=0), run)
    height = _running(rise) - rise * (1 - width / run.masked_fill(run == 0, 1) / 2)
    chance = limit**2 / 2  # McClish's standardisation, which leaves the whole area as it is.
    return (1 + ((width * height).sum() - chance) / (limit - chance)) / 2


def average_precision(pos: Tensor, neg: Tensor) -> Tensor:
    """0 with no positives."""
    tp = _running(pos).double()
    terms = tp / (tp + _running(neg)) * (pos / tp[-1])
    return terms.masked_fill(pos == 0, 0).sum()


def _least_average_precision(pos: Tensor, neg: Tensor) -> Tensor:
    """If each bin's positives come one by one after its negatives.

    With weights they may come in the finest steps. It is NaN with no positives.
    """
    fp = _running(neg).double()
    before = fp + (_running(pos) - pos)
    # A positive's precision is 1 - fp / (rows predicted), so a bin needs the sum of 1 / those.
    if pos.is_floating_point():
        reciprocals = (pos / before).clamp(max=torch.finfo(pos.dtype).max).log1p()
    else:
        reciprocals = (before + pos + 1).digamma() - (before + 1).digamma()
    least: Tensor = 1 - (fp * reciprocals).masked_fill(fp == 0, 0).sum() / pos.sum()
    return least


def doubt(figure: Figure, pos: Tensor, neg: Tensor) -> Tensor:
    """As `doubt_in` has it."""
    none = torch.zeros_like(pos)

    def halves(higher: Tensor, lower: Tensor) -> Tensor:
        return torch.stack([higher, lower], 1).flatten()

    best = figure(halves(pos, none), halves(none, neg))
    if figure is average_precision:
        return (best - _least_average_precision(pos, neg)).nan_to_num()
    return (best - figure(halves(none, pos), halves(neg, none))).nan_to_num()


def unless_refused(value: Tensor, total: Tensor, state: State, reader: BatchReader) -> Tensor:
    """NaN if `check` would raise for the input so far, or if its rows weigh 0 in `total`."""
    policy, low, high = reader.policy, state.extremes[0], -state.extremes[1]
    first = 0 if policy.nan_policy == "raise" else 2
    is_refused = state.faults[first:3].any() | (low < high)
    if total.is_floating_point():
        is_refused |= (total == 0) & state.extremes[:3].isfinite().any()
    if policy.pos_label is None:
        is_refused |= (low == high) & (low != 0) & (low != -1)
    elif float(policy.pos_label).is_integer():
        is_refused |= (low == high) & (low.frac() != 0)  # A soft label.
    return value.masked_fill(is_refused, math.nan)


def _running(totals: Tensor) -> Tensor:
    """A GPU's `cumsum` of floats varies, or raises in deterministic mode."""
    if not totals.is_floating_point():
        return totals.cumsum(0)
    reach = 1
    while reach < len(totals):
        totals = totals + torch.nn.functional.pad(totals[:-reach], (reach, 0))
        reach *= 2
    return totals

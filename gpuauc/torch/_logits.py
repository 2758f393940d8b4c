"""Scores that are logits. A state keeps them as given, and they are normalized as they are read."""

from __future__ import annotations

import array_api_compat.torch as torch_namespace
import numpy as np
import torch
from torch import Tensor

from gpuauc._metrics.softmax import log_odds
from gpuauc.torch._batch import BatchReader, Normalization, TaskName

# Scores in a block: on the host its work stays in cache, and on a GPU it outlasts the launches.
_HOST_BLOCK, _DEVICE_BLOCK = 2**15, 2**22
_HUGE = 1e300  # Stands for an infinite logit, of which torch's softmax is NaN.


def chosen_normalization(task: TaskName, option: object, listed: Tensor | None) -> Normalization:
    """From the argument, and the thresholds if they were given as a list."""
    own: Normalization = "softmax" if task == "multiclass" else "sigmoid"
    if option not in (None, "none", own):
        raise ValueError(f"normalization must be {own!r} or 'none', got {option!r}.")
    if option is not None:
        return own if option == own else None
    # A sigmoid keeps the order of the scores, so it matters only to thresholds on its own scale.
    are_probabilities = listed is not None and listed[0] >= 0 and listed[-1] <= 1
    return "auto" if task == "multiclass" or are_probabilities else None


def probabilities(reader: BatchReader, logits: Tensor) -> Tensor:
    """In float64. The surest rows tie, so these are for bins and rounding, not for ranking."""
    if reader.task == "multiclass":
        return logits.double().clamp(-_HUGE, _HUGE).softmax(1)
    return logits.double().sigmoid()


def counted_scores(reader: BatchReader, scores: Tensor) -> list[Tensor]:
    """What is counted into `State.totals`, and then perhaps into `State.normalized`."""
    if reader.normalization is None:
        return [scores]
    normalized = probabilities(reader, scores)
    return [scores, normalized] if reader.normalization == "auto" else [normalized]


def log_odds_of(reader: BatchReader, logits: Tensor) -> Tensor:
    """Scores in the order of `probabilities`, which never saturate."""
    if reader.task != "multiclass":
        return logits
    odds = torch.empty(logits.shape, dtype=torch.float64, device=logits.device)
    n_rows = max((_HOST_BLOCK if logits.is_cpu else _DEVICE_BLOCK) // reader.n_columns, 1)
    for block, place in zip(torch.split(logits, n_rows), torch.split(odds, n_rows), strict=True):
        if block.is_cpu:  # NumPy sorts short rows several times faster.
            place.numpy()[:] = log_odds(np, block.double().numpy())
        else:
            place.copy_(log_odds(torch_namespace, block.double()))
    return odds

"""The bins that ``thresholds=`` asks for, and counting rows into them."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gpuauc._backends.records import POSITIVE, SKIPPED
from gpuauc._compute.doubt import TOLERATED
from gpuauc._dispatch import choose
from gpuauc._inputs.dtypes import HostArray
from gpuauc._inputs.read import read_numbers
from gpuauc._process.warnings import warn
from gpuauc._streaming.bins import MAX_BINS
from gpuauc._validation.options import whole_number
from gpuauc.torch._batch import CPU


def read_thresholds(thresholds: Any) -> Tensor:
    """The thresholds of that argument, in their own order, as float64 on the host."""
    if isinstance(thresholds, numbers.Number):
        count = whole_number(thresholds, "thresholds", 2, MAX_BINS // 2)
        return torch.linspace(0, 1, count, dtype=torch.float32, device=CPU).double()
    try:
        dtype = None if hasattr(thresholds, "dtype") else torch.float32  # As torchmetrics rounds.
        given = torch.as_tensor(thresholds, dtype=dtype, device=CPU).detach()
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(
            f"thresholds must be a count, or a list or tensor of numbers, got {thresholds!r}."
        ) from None
    if given.ndim != 1 or not given.numel() or given.isnan().any():
        raise ValueError(f"thresholds must be one or more numbers in a row, got {thresholds!r}.")
    return given.to(torch.float64, copy=True)


def bin_edges(thresholds: Any) -> Tensor:
    """The rising edges of the bins."""
    given = read_thresholds(thresholds)
    if not isinstance(thresholds, numbers.Number):
        distinct: Tensor = torch.unique(given)
        return distinct
    # Probabilities meet only the even edges. Logits, which torchmetrics would squash, meet the
    # logits of those edges as well, and so are resolved as finely.
    logits = given[1:-1].logit()
    return torch.cat([logits[logits < 0], given, logits[logits > 1]])


def add_to_bins(
    totals: Tensor,
    edges: Tensor,
    rows: tuple[Tensor, Tensor, Tensor | None],
    backend: str | None,
) -> Tensor:
    """New totals, with these scores, classes and weights. A score on an edge goes above it."""
    scores, classes, weights = rows
    totals = totals.to(totals.dtype if weights is None else weights.dtype, copy=True)
    if scores.dtype not in (torch.float32, torch.float64):
        scores = scores.double()
    is_by_row = weights is None or weights.shape[1] == 1
    if scores.is_cpu and is_by_row and backend in (None, "auto", "numba", "numpy"):
        anchor = read_numbers(scores, "preds")
        chosen = choose(backend, anchor.size, anchor, work="count_between", host_to_gpu=False)
        if (offered := chosen.short_cuts.count_between).takes(anchor.dtype):
            per_row = None if weights is None else weights.numpy()[:, 0]
            offered.kernel(scores.numpy(), classes.numpy(), per_row, edges.numpy(), totals.numpy())
            return totals
    add_in_place(totals, edges, (scores, classes, weights))
    return totals


def add_in_place(totals: Tensor, edges: Tensor, rows: tuple[Tensor, Tensor, Tensor | None]) -> None:
    """With torch's operations alone. The totals are float64 if there are weights."""
    scores, classes, weights = rows
    n_columns, n_bins, _ = totals.shape
    cells = torch.bucketize(scores.to(edges.dtype), edges, right=True)
    if n_columns > 1:
        cells += torch.arange(0, n_columns * n_bins, n_bins, device=cells.device)
    cells = 2 * cells + (classes == POSITIVE)
    counted = classes != SKIPPED
    if weights is None:
        values = counted.to(totals.dtype)
    else:
        values = weights.expand_as(counted).masked_fill(~counted, 0)
    totals.view(-1).index_add_(0, cells.reshape(-1), values.reshape(-1))


def reported_bins(
    given: Tensor, edges: Tensor, count: int | None, totals: HostArray
) -> tuple[HostArray, HostArray]:
    """For a curve: the lowest bin that each of its thresholds predicts, and those thresholds.

    They are the `given` ones. But where a `count` of them has met scores outside [0, 1], they are
    the edges at or just above their logits, so that the curve covers those scores.
    """
    thresholds, cuts = given.cpu().numpy(), edges.numpy()
    first_bins = cuts.searchsorted(thresholds) + 1
    if count and (totals[:, : first_bins[0]].any() or totals[:, first_bins[-1] + 1 :].any()):
        inner = cuts.searchsorted(given[1:-1].cpu().logit().numpy())
        first_bins = np.concatenate([[0], inner + 1, [cuts.size + 1]])
        thresholds = np.concatenate([[-np.inf], cuts[inner], [np.inf]])
    return first_bins, thresholds


def warn_of_doubt(name: str, doubt: float, is_final: bool) -> None:
    if doubt > TOLERATED:
        # Python shows a warning once if its text is the same at every step.
        amount = f"{doubt:.3f}" if is_final else f"over {TOLERATED} for a batch"
        warn(
            f"{name} is in doubt by {amount}: the order of scores that lie between the same two "
            "thresholds is unknown. Pass more thresholds, ones that fit the scores, or "
            "thresholds=None for the exact value."
        )

"""What a metric keeps of its batches: their rows, or their totals between thresholds.

A `MetricCollection` shares one member's state with the others, and tensors made in inference mode
cannot be written outside it. So nothing here changes a list or a tensor in place.
"""

from __future__ import annotations

import numbers
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gpuauc._backends.records import POSITIVE, SKIPPED
from gpuauc._streaming.bins import MAX_BINS, whole_number

# Every so many pieces, the latest small ones are joined. A piece is small if a tensor's own
# overhead matters beside it, or if copying the lists, as each update does, costs a fair part of
# what the piece did: an item of the three lists costs about as much as two or three scores.
_JOIN_EVERY = 32
_SMALL_PIECE = 2**13
_SMALL_PER_ITEM = 8


class History(NamedTuple):
    """An exact metric has pieces and no totals; a binned one has only totals."""

    scores: list[Tensor]
    classes: list[Tensor]
    """Pieces of shape ``(rows, columns)``."""
    weights: list[Tensor]
    """Pieces of shape ``(rows, 1)``; empty where the rows came with none."""
    totals: Tensor
    """``(columns, bins, 2)``: int64 rows, or float64 once any row has had a weight."""

    def with_rows(self, scores: Tensor, classes: Tensor, weights: Tensor | None) -> History:
        """With copies of the scores and weights."""
        scores = scores.clone(memory_format=torch.contiguous_format)
        weights = classes.new_empty(0) if weights is None else weights.clone()
        return self._extended([scores], [classes], [weights], self.totals)

    def with_binned(
        self, edges: Tensor, scores: Tensor, classes: Tensor, weights: Tensor | None
    ) -> History:
        """A score that equals an edge goes to the bin above it."""
        n_columns, n_bins, _ = self.totals.shape
        cells = torch.bucketize(scores.double().contiguous(), edges, right=True)
        if n_columns > 1:
            cells += torch.arange(0, n_columns * n_bins, n_bins, device=cells.device)
        cells = 2 * cells + (classes == POSITIVE)
        counted = classes != SKIPPED
        if weights is None:
            values = counted.to(self.totals.dtype)
        else:
            values = weights.expand_as(counted).masked_fill(~counted, 0)
        totals = self.totals.to(values.dtype).reshape(-1)
        totals = totals.index_add(0, cells.reshape(-1), values.reshape(-1))
        return self._replace(totals=totals.view(self.totals.shape))

    def merged(self, other: History) -> History:
        return self._extended(*other[:3], self.totals + other.totals)

    def _extended(
        self, scores: list[Tensor], classes: list[Tensor], weights: list[Tensor], totals: Tensor
    ) -> History:
        scores, classes, weights = (
            self.scores + scores,
            self.classes + classes,
            self.weights + weights,
        )
        if scores and len(scores) % _JOIN_EVERY == 0:
            start, small = len(scores), max(_SMALL_PIECE, _SMALL_PER_ITEM * len(scores))
            last = scores[-1].dtype, weights[-1].ndim
            while start and scores[start - 1].numel() < small:
                if (scores[start - 1].dtype, weights[start - 1].ndim) != last:
                    break
                start -= 1
            if start < len(scores) - 1:
                for pieces in (scores, classes, weights):
                    # Without `out`, the host's autocast refuses one 16-bit float type or the other.
                    pieces[start:] = [torch.cat(pieces[start:], out=pieces[-1].new_empty(0))]
        return History(scores, classes, weights, totals)

    @property
    def is_weighted(self) -> bool:
        return self.totals.is_floating_point() or any(piece.numel() for piece in self.weights)

    def joined(self, dtype: torch.dtype, weighted: bool) -> tuple[Tensor, Tensor, Tensor | None]:
        """The scores, the classes and the weights, each as one matrix."""
        sizes = [piece.shape[0] for piece in self.scores]

        def matrix(pieces: list[Any], dtype: torch.dtype) -> Tensor:
            whole = _empty((sum(sizes), len(self.totals)), dtype, self.totals.device)
            if {piece.dtype for piece in pieces} == {dtype} and pieces is not self.weights:
                return torch.cat(pieces, out=whole)
            for place, piece in zip(torch.split(whole, sizes), pieces, strict=False):
                place.copy_(piece) if piece.numel() else place.fill_(1)
            return whole

        weights = matrix(self.weights, torch.float64) if weighted else None
        return matrix(self.scores, dtype), matrix(self.classes, torch.uint8), weights


def _empty(shape: tuple[int, int], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu" or not shape[0]:
        return torch.empty(shape, dtype=dtype, device=device)
    # Unlike torch, NumPy asks for huge pages, and filling new memory is mostly page faults.
    return torch.from_numpy(np.empty(shape, f"i{dtype.itemsize}")).view(dtype)


def threshold_edges(thresholds: Any) -> Tensor:
    """The rising float64 edges of the bins that ``thresholds=`` asks for."""
    if isinstance(thresholds, numbers.Number):
        count = whole_number(thresholds, "thresholds", 2, MAX_BINS // 2)
        even = torch.linspace(0, 1, count, dtype=torch.float32, device="cpu").double()
        # Probabilities meet only the even edges. Logits, which torchmetrics would squash, meet
        # the logits of those edges as well, and so are resolved as finely.
        logits = even[1:-1].logit()
        return torch.cat([logits[logits < 0], even, logits[logits > 1]])
    try:
        dtype = None if hasattr(thresholds, "dtype") else torch.float32  # As torchmetrics rounds.
        edges = torch.as_tensor(thresholds, dtype=dtype, device="cpu").detach().double()
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(
            f"thresholds must be a count, or a list or tensor of numbers, got {thresholds!r}."
        ) from None
    if edges.ndim != 1 or not edges.numel() or edges.isnan().any():
        raise ValueError(f"thresholds must be one or more numbers in a row, got {thresholds!r}.")
    distinct: Tensor = torch.unique(edges)
    return distinct

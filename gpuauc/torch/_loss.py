"""`pairwise_auc_loss`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor

from gpuauc._storage.pickling import public
from gpuauc._validation.options import real
from gpuauc.torch._batch import check_same_shape, check_tensor
from gpuauc.torch._eager import eager
from gpuauc.torch._graphs import is_capturing, refusal

# Pairs in a tile: on the host 1 MiB of float32, which stays in the L2 cache; on a GPU 64 MiB, so
# that each kernel takes longer than its launch.
_HOST_TILE, _DEVICE_TILE = 2**18, 2**24

Surrogate: TypeAlias = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From a tile of shortfalls, which it may overwrite, to their total loss and each one's slope."""


def _squared_hinge(shortfalls: Tensor) -> tuple[Tensor, Tensor]:
    shortfalls.clamp_(min=0)
    return (shortfalls * shortfalls).sum(), shortfalls.mul_(2)


def _logistic(shortfalls: Tensor) -> tuple[Tensor, Tensor]:
    # Past 40, log(1 + exp(x)) is x even in float64.
    return torch.nn.functional.softplus(shortfalls, threshold=40).sum(), shortfalls.sigmoid_()


_SURROGATES: dict[str, Surrogate] = {"squared_hinge": _squared_hinge, "logistic": _logistic}


@public
@eager
def pairwise_auc_loss(
    preds: Tensor,
    target: Tensor,
    *,
    surrogate: Literal["squared_hinge", "logistic"] = "squared_hinge",
    margin: float = 1.0,
) -> Tensor:
    """A differentiable stand-in for 1 - AUC: a mean loss over all positive-negative pairs.

    Time grows with the pairs, but memory only with the batch, in the backward pass too. There is
    no second derivative. Splitting the classes waits for a GPU.

    Parameters
    ----------
    preds : Tensor
        Floating-point scores, such as logits. Several dimensions are pooled.
    target : Tensor
        Labels of the same shape: bool, {0, 1} or {-1, 1}.
    surrogate : {"squared_hinge", "logistic"}
        With ``x = margin - (positive - negative)``, ``max(x, 0)**2`` or ``log(1 + exp(x))``.
    margin : float
        How far a positive should score above a negative.

    Returns
    -------
    Tensor
        A scalar of at least float32. A batch with no pairs gives 0, with a gradient of 0.

    Examples
    --------
    >>> pairwise_auc_loss(torch.tensor([2.0, 0.5, 0.0]), torch.tensor([1, 1, 0]))
    tensor(0.1250)
    """
    if is_capturing():
        raise refusal("pairwise_auc_loss", "the host splits the rows by class")
    if surrogate not in list(_SURROGATES):
        raise ValueError(f"surrogate must be 'squared_hinge' or 'logistic', got {surrogate!r}.")
    if not math.isfinite(real(margin, "margin")):
        raise ValueError(f"margin must be finite, got {margin!r}.")
    check_tensor(preds, "preds")
    check_tensor(target, "target")
    if not preds.is_floating_point():
        raise TypeError(f"preds must be floating-point to have a gradient, got {preds.dtype}.")
    check_same_shape(preds, target)
    scores = preds.reshape(-1).to(torch.promote_types(preds.dtype, torch.float32))
    is_pos = _positives(target.reshape(-1)).to(scores.device)
    loss: Tensor = _MeanOverPairs.apply(  # type: ignore[no-untyped-call]
        scores[is_pos], scores[~is_pos], _SURROGATES[surrogate], float(margin)
    )
    return loss


def _positives(labels: Tensor) -> Tensor:
    is_pos = labels == 1
    others = torch.unique(labels[~is_pos]).tolist()
    if any(map(math.isnan, others)):
        raise ValueError("target has a NaN; pass only rows that have a label.")
    if others not in ([], [0], [-1]):
        shown = next((label for label in others if label not in (0, -1)), -1)
        raise ValueError(f"target has the label {shown!r}; pass bool, {{0, 1}} or {{-1, 1}}.")
    return is_pos


def _spans(size: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, size, step)]


class _MeanOverPairs(torch.autograd.Function):
    """Sums the slopes while each tile is at hand, so that only one number a row is saved."""

    @staticmethod
    def forward(ctx: Any, pos: Tensor, neg: Tensor, surrogate: Surrogate, margin: float) -> Tensor:
        n_pairs = max(len(pos) * len(neg), 1)
        tile = _HOST_TILE if pos.is_cpu else _DEVICE_TILE
        height = max(min(len(pos), max(math.isqrt(tile), tile // max(len(neg), 1))), 1)
        width = tile // height
        pos_slopes, neg_slopes = torch.zeros_like(pos), torch.zeros_like(neg)
        loss = pos.new_zeros(())
        for down in _spans(len(pos), height):
            strip = pos.new_zeros(())  # Summing in two stages keeps float32's rounding small.
            for across in _spans(len(neg), width):
                total, slopes = surrogate((neg[across] - pos[down, None]).add_(margin))
                strip += total
                pos_slopes[down] -= slopes.sum(1)
                neg_slopes[across] += slopes.sum(0)
            loss += strip / n_pairs
        ctx.save_for_backward(pos_slopes / n_pairs, neg_slopes / n_pairs)
        return loss

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, None, None]:
        if torch.is_grad_enabled():  # The slopes would pass for constants, and give a wrong 0.
            raise RuntimeError("pairwise_auc_loss has no second derivative; drop create_graph.")
        pos_slopes, neg_slopes = ctx.saved_tensors
        return upstream * pos_slopes, upstream * neg_slopes, None, None

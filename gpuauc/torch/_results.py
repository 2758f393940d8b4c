"""The dtype of results: float64, unless what receives them cannot take that."""

from __future__ import annotations

import sys
from types import FrameType

import torch
from torchmetrics.wrappers import BootStrapper


def result_dtype(device: torch.device) -> torch.dtype:
    """For a metric whose model is on this device, to which Lightning moves what is logged."""
    if device.type == "mps" or (
        device.type == "xpu" and not torch.xpu.get_device_properties(device).has_fp64
    ):
        return torch.float32
    return _bootstrap_dtype() or torch.float64


def _bootstrap_dtype() -> torch.dtype | None:
    """Within `BootStrapper.compute`, that of its tensor of quantiles, which results must share.

    The wrapper tells its copies of a metric nothing, so it is found among the callers.
    """
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code is not BootStrapper.compute.__code__:
        frame = frame.f_back
    quantile = None if frame is None else frame.f_locals["self"].quantile
    return quantile.dtype if isinstance(quantile, torch.Tensor) else None

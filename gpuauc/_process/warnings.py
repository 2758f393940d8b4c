"""Warnings, attributed to the caller's own line."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType

from gpuauc._storage.pickling import public

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_COMPILER = os.path.join("torch", "_dynamo", "")


@public
class UndefinedMetricWarning(UserWarning):
    """A metric is undefined on this data, as AUC is with only one class."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and _is_inner(frame.f_code.co_filename):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _is_inner(filename: str) -> bool:
    """Whether it is our code, or the wrapper that keeps our code out of `torch.compile`."""
    return filename.startswith(_PACKAGE) or _COMPILER in filename

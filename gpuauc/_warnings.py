"""Warnings, attributed to the caller's own line."""

from __future__ import annotations

import os
import sys
import warnings
from types import FrameType

from gpuauc._pickling import public

_PACKAGE = os.path.dirname(__file__) + os.sep


@public
class UndefinedMetricWarning(UserWarning):
    """A metric is undefined on this data, as AUC is with only one class."""


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

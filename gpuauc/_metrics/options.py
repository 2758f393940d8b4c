"""Checks of the numbers that callers pass as options."""

from __future__ import annotations

import numbers
from typing import Any


def real(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    return float(value)


def real_pair(pair: Any, name: str, form: str) -> tuple[float, float]:
    try:
        first, second = (real(value, name) for value in pair)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be two numbers, {form}, got {pair!r}.") from None
    return first, second

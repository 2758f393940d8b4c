"""Checks of the numbers and choices that callers pass as options."""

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


def check_choice(value: object, name: str, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_max_fpr(value: Any, name: str = "max_fpr") -> float:
    if not 0 < real(value, name) <= 1:
        raise ValueError(f"{name} must be in (0, 1], got {value!r}.")
    return float(value)


def check_confidence_level(level: float, name: str = "confidence_level") -> float:
    if not 0 < 1 - real(level, name) < 1:
        raise ValueError(f"{name} must be in (0, 1), such as 0.95, got {level!r}.")
    return float(level)


def whole_number(value: Any, name: str, lowest: int, highest: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    number = int(value)
    if not lowest <= number <= highest:
        limit = f"at least {lowest}" if number < lowest else f"at most {highest:,}"
        raise ValueError(f"{name} must be {limit}, got {number:,}.")
    return number

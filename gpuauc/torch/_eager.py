"""Keeping code out of `torch.compile`."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def eager(function: Function) -> Function:
    """The compiler would run NumPy calls as torch's, which lack unsigned keys, and unroll tiles."""
    return cast(Function, torch.compiler.disable(function))  # type: ignore[no-untyped-call]

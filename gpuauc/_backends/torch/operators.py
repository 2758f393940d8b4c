"""What no namespace can mend, since the layers above reach it through operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_REVERSED_DIVISIONS = {"__rdiv__", "__rtruediv__"}
_DIVISIONS = {"div", "div_", "__truediv__", "__itruediv__", "__idiv__", *_REVERSED_DIVISIONS}
_MOVES = {"__getitem__", "__setitem__", "concat", "stack", "flip", "where"}
_SIGNED = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


class StandardOperators(TorchFunctionMode):
    """Within it, and for this thread alone, tensors behave as the contract expects of arrays.

    - A division is rounded once. torch multiplies by a reciprocal if the dividend is a Python
      number, and on a GPU if the divisor is, so that 49 / 49 would not be 1.
    - Unsigned integers wider than a byte, which have few kernels, are moved as signed ones.
    - A failed allocation is a `MemoryError`.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        try:
            if name in _MOVES:
                return _move(func, args, kwargs)
            if name in _DIVISIONS and (number := _number_beside(*args)) is not None:
                if name in _REVERSED_DIVISIONS:
                    return torch.div(number, args[0])
                args = args[0], number
            return func(*args, **kwargs)
        except RuntimeError as error:
            # The host's allocator has no exception class of its own.
            if isinstance(error, torch.cuda.OutOfMemoryError) or "CPUAllocator" in str(error):
                raise MemoryError(str(error)) from None
            raise


def _number_beside(tensor: Any, other: Any = None) -> Tensor | None:
    """A Python number that meets a float64 tensor, made on that device so that nothing waits."""
    if not isinstance(other, int | float) or getattr(tensor, "dtype", None) != torch.float64:
        return None
    return torch.full((), float(other), dtype=torch.float64, device=tensor.device)


def _move(func: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    unsigned = None

    def signed(item: Any) -> Any:
        nonlocal unsigned
        if type(item) in (list, tuple):
            return type(item)(map(signed, item))
        if isinstance(item, Tensor) and item.dtype in _SIGNED:
            unsigned = item.dtype
            return item.view(_SIGNED[unsigned])
        return item

    result = func(*signed(args), **kwargs)
    return result if unsigned is None or result is None else result.view(unsigned)

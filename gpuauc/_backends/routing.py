"""A primitive's routes: its several ways to one result, each checked before its first use.

Which route a call takes may depend on its data. So the backend says when it is about to take one,
and only then is that route compiled and checked.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("gpuauc_routes", default=None)


def routed(kernel: Kernel) -> Kernel:
    """Marks a primitive that calls `taking` before any launch. Others are checked whole."""
    vars(kernel)["is_routed"] = True
    return kernel


def is_routed(kernel: Callable[..., Any]) -> bool:
    return hasattr(kernel, "is_routed")


def taking(*routes: str) -> None:
    """Call it before the first launch of these routes. It raises if one is found to be wrong."""
    if (check := _listener.get()) is not None:
        with checked_by(None):  # The check takes routes too.
            for route in routes:
                check(route)


@contextmanager
def checked_by(check: Callable[[str], None] | None) -> Iterator[None]:
    token = _listener.set(check)
    try:
        yield
    finally:
        _listener.reset(token)

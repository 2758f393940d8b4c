"""Settings: process-wide defaults, and overrides local to a thread or task."""

from __future__ import annotations

import enum
import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from gpuauc._settings.backend_table import BACKENDS


class _Keep(enum.Enum):
    KEEP = enum.auto()

    def __repr__(self) -> str:
        return "<unchanged>"


_KEEP = _Keep.KEEP
MAX_THREADS = 4096


class Config(NamedTuple):
    backend: str | None = None
    threads: int | None = None
    memory_limit: int | None = None
    progress: bool | None = None
    max_pairs: int | None = None


_defaults = Config()
_overrides: ContextVar[dict[str, Any] | None] = ContextVar("gpuauc_config", default=None)


def current() -> Config:
    overrides = _overrides.get()
    return _defaults._replace(**overrides) if overrides else _defaults


def thread_count() -> int:
    """The configured threads, or else one for each CPU that this process may use."""
    if threads := current().threads:
        return threads
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def check_backend_name(name: object, source: str) -> None:
    if name != "auto" and name not in list(BACKENDS):
        known = ", ".join(map(repr, ["auto", *BACKENDS]))
        raise ValueError(f"{source} must be one of {known}, got {name!r}.")


def _checked(**settings: Any) -> dict[str, Any]:
    given = {name: value for name, value in settings.items() if value is not _KEEP}
    for name, value in given.items():
        if value is None:
            continue
        if name == "backend":
            check_backend_name(value, "backend")
        elif name == "progress":
            if not isinstance(value, bool):
                raise TypeError(f"progress must be True, False or None, got {value!r}.")
        elif isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be a whole number or None, got {value!r}.")
        elif not (float(value) >= 1 and float(value).is_integer()):
            raise ValueError(f"{name} must be a whole number of at least 1, got {value!r}.")
        elif name == "threads" and float(value) > MAX_THREADS:
            raise ValueError(f"threads must be at most {MAX_THREADS:,}, got {value!r}.")
        else:
            given[name] = value.__floor__()
    return given


def set_config(
    *,
    backend: str | _Keep | None = _KEEP,
    threads: int | _Keep | None = _KEEP,
    memory_limit: int | _Keep | None = _KEEP,
    progress: bool | _Keep | None = _KEEP,
    max_pairs: int | _Keep | None = _KEEP,
) -> None:
    """Change settings for the whole process. None restores a setting's default.

    Parameters
    ----------
    backend : str
        The backend of calls that name none. By default ``GPUAUC_BACKEND``, or else ``"auto"``.
    threads : int
        CPU threads for one call, up to 4,096. By default, one for each CPU of the process.
    memory_limit : int
        The bytes that one call may allocate. By default, what is free.
    progress : bool
        Whether long jobs show progress. By default they do if standard error is a terminal.
    max_pairs : int
        The most pairs that ``method="pairwise"``, `verification` or `retrieval` takes on. By
        default 10**12.
    """
    global _defaults
    given = _checked(
        backend=backend,
        threads=threads,
        memory_limit=memory_limit,
        progress=progress,
        max_pairs=max_pairs,
    )
    _defaults = _defaults._replace(**given)


@contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Apply the settings of `set_config` within a block, for this thread or task alone.

    Examples
    --------
    >>> import gpuauc
    >>> with gpuauc.config_context(backend="numpy", threads=1):
    ...     gpuauc.roc_auc_score([0, 1], [0.2, 0.7])
    1.0
    """
    if unknown := [name for name in settings if name not in Config._fields]:
        raise TypeError(f"{unknown[0]!r} is not a setting; they are {', '.join(Config._fields)}.")
    token = _overrides.set({**(_overrides.get() or {}), **_checked(**settings)})
    try:
        yield
    finally:
        _overrides.reset(token)

"""A fork waits while another thread imports or compiles for us.

That thread holds locks, and the child, which has no such thread, would wait on them for ever. The
locks are Python's, Numba's and LLVM's, and libraries import lazily too. So no lock of ours could
cover them all, and the threads' stacks are looked at instead.
"""

from __future__ import annotations

# These two take locks before a fork, which a thread that loads may need. Hooks run from the last
# registered, so they are imported first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import sys
import threading
import time
from types import FrameType

_LOADERS = {"importlib", "_frozen_importlib", "numba", "llvmlite"}
# The other thread may be waiting for the one that forks. No compilation takes this long.
_PATIENCE_SECONDS = 60


def make_forks_wait() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_wait_for_loading)


def _wait_for_loading() -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while _is_another_thread_loading() and time.monotonic() < deadline:
        time.sleep(0.005)


def _is_another_thread_loading() -> bool:
    stacks = sys._current_frames()
    del stacks[threading.get_ident()]
    return any(
        "gpuauc" in packages and packages & _LOADERS for packages in map(_packages, stacks.values())
    )


def _packages(frame: FrameType | None) -> set[str]:
    """Those whose code is on a thread's stack."""
    found = set()
    while frame is not None:
        found.add(str(frame.f_globals.get("__name__")).partition(".")[0])
        frame = frame.f_back
    return found

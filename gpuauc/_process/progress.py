"""A progress bar on standard error, for jobs that turn out to be long."""

from __future__ import annotations

import functools
import sys
import threading
from typing import Any

from gpuauc._settings import config

QUIET_SECONDS = 2.0
"""A job that ends sooner shows nothing."""
REDRAW_SECONDS = 0.1
_FORMAT = "gpuauc: {desc} [{bar:20}] {percentage:3.0f}%, {remaining} left"


class Progress:
    """One line that is redrawn as the work advances, and erased however the work ends.

    It shows on a terminal, unless the ``progress`` setting says otherwise::

        with Progress("resampling", n_resamples) as progress:
            for batch in batches:
                progress.advance(len(batch))
    """

    def __init__(self, activity: str, total: int) -> None:
        wanted = config.current().progress
        self.enabled = sys.stderr is not None and (
            sys.stderr.isatty() if wanted is None else wanted
        )
        if self.enabled:
            self._bar = _bar_class()(
                desc=activity,
                total=max(total, 1),
                bar_format=_FORMAT,
                ascii=" #",
                leave=False,
                delay=QUIET_SECONDS,
                mininterval=REDRAW_SECONDS,
                miniters=1,
            )

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self.enabled:
            self._bar.close()

    def advance(self, amount: int = 1) -> None:
        if self.enabled:
            self._bar.update(min(amount, self._bar.total - self._bar.n))


@functools.cache
def _bar_class() -> Any:
    """tqdm, imported on first use, and with no effect on the rest of the program.

    By default it starts a thread, and makes a lock that fixes multiprocessing's start method.
    """
    from tqdm import tqdm

    return type("Bar", (tqdm,), {"monitor_interval": 0, "_lock": threading.RLock()})

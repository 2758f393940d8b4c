"""A progress line on standard error, for jobs that turn out to be long."""

from __future__ import annotations

import sys
import time

from gpuauc import _config

QUIET_SECONDS = 2.0
"""A job that ends sooner shows nothing."""
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 20


class Progress:
    """One line that is redrawn as the work advances, and erased however the work ends.

    It shows on a terminal, unless the ``progress`` setting says otherwise::

        with Progress("resampling", n_resamples) as progress:
            for batch in batches:
                progress.advance(len(batch))
    """

    def __init__(self, activity: str, total: int) -> None:
        wanted = _config.current().progress
        self.enabled = sys.stderr is not None and (
            sys.stderr.isatty() if wanted is None else wanted
        )
        self._activity, self._total = activity, max(total, 1)
        self._done = self._width = 0
        self._start = time.monotonic()
        self._next_draw = self._start + QUIET_SECONDS

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            self._draw("", end="\r")

    def advance(self, amount: int = 1) -> None:
        self._done += amount
        if not self.enabled or (now := time.monotonic()) < self._next_draw:
            return
        self._next_draw = now + _REDRAW_SECONDS
        share = min(self._done / self._total, 1.0)
        bar = "#" * int(share * _BAR_WIDTH)
        line = f"gpuauc: {self._activity} [{bar:{_BAR_WIDTH}}] {share:4.0%}"
        if share:
            minutes, seconds = divmod(round((now - self._start) * (1 / share - 1)), 60)
            line += f", {minutes}:{seconds:02} left"
        self._draw(line)

    def _draw(self, line: str, end: str = "") -> None:
        print(f"\r{line:{self._width}}", end=end, file=sys.stderr, flush=True)
        self._width = len(line)

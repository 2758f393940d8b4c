"""The ``gpuauc`` command. Nothing heavy is imported until a subcommand needs it."""

import gc
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gpuauc._report.extra import require


def main() -> None:
    try:
        require("The gpuauc command", "typer", "rich")
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    from gpuauc._cli.app import app

    # Loading libraries makes a million lasting objects. Searching them for garbage, as they come
    # and again at exit, would take a tenth of a run.
    gc.set_threshold(200_000)
    try:
        with _unwinding_on_signals():
            app(prog_name="gpuauc")
    finally:
        gc.freeze()


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Remove temporary files when told to stop, as on Ctrl-C, and only then die of the signal."""
    received: list[int] = []

    def unwind(number: int, _: object) -> None:
        if not received:  # A second signal would cut the cleaning short.
            received.append(number)
            raise KeyboardInterrupt

    for each in signal.Signals:
        # Under nohup, a hangup is ignored.
        if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) == signal.SIG_DFL:
            signal.signal(each, unwind)
    try:
        yield
    finally:
        for number in received:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

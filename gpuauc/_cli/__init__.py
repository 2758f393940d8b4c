"""The ``gpuauc`` command. Nothing heavy is imported until a subcommand needs it."""

import gc
import sys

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
        app(prog_name="gpuauc")
    finally:
        gc.freeze()

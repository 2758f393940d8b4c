"""The ``gpuauc`` command. Nothing heavy is imported until a subcommand needs it."""

import sys

from gpuauc._report.extra import require


def main() -> None:
    try:
        require("The gpuauc command", "typer", "rich")
    except ImportError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    from gpuauc._cli.app import app

    app(prog_name="gpuauc")

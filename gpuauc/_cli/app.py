"""The subcommands and their options."""

# Typer reads these annotations as it runs, so they are not postponed.

import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperCommand, TyperGroup

from gpuauc._cli.options import Options
from gpuauc._report.formats import printable
from gpuauc._report.report import DEFAULT_MAX_FPR
from gpuauc._version import __version__


class _Subcommands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A flag that is unknown, absent or ill-formed gets one line, as any bad input does."""
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            _refuse(" ".join(error.format_message().split()))


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Typer would keep the last value of a repeated option, and drop the others."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                _refuse(f"{option.opts[0]} is given {count} times; it takes one value.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_Subcommands,
    help="Exact ROC-AUC, with intervals and tests, from a file of predictions.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

MAX_FPR = typer.Option(metavar="X", help="The FPR limit of the operating point and partial AUC.")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpuauc {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def _with_options(command: Callable[..., str | None]) -> Callable[..., None]:
    """Offer each of the `Options` as a flag, and turn the outcome into the exit status.

    The command takes them as its first argument, and returns why a gate failed, if one did.
    """
    shared = inspect.signature(Options).parameters
    _, *own = inspect.signature(command).parameters.values()

    def run(**flags: Any) -> None:
        options = Options(**{name: flags.pop(name) for name in shared})
        with _refusals():
            failure = command(options, **flags)
        if failure is not None:
            sys.stdout.flush()  # A log of both streams has the verdict last.
            print(f"failed: {printable(failure)}", file=sys.stderr)
            raise typer.Exit(1)

    files, label, scores, *others = shared.values()
    parameters = [files, label, scores, *own, *others]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run


@app.command(cls=_Command)
@_with_options
def score(options: Options, *, max_fpr: Annotated[float | None, MAX_FPR] = None) -> str | None:
    """Print each model's AUC, interval and paired test."""
    from gpuauc._cli import jobs

    return jobs.score(options, max_fpr)


@app.command(cls=_Command)
@_with_options
def report(
    options: Options,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write; made if need be.")],
    max_fpr: Annotated[float, MAX_FPR] = DEFAULT_MAX_FPR,
) -> str | None:
    """Write report.html, report.json and the plots as PNG."""
    from gpuauc._cli import jobs

    return jobs.report(options, out, max_fpr)


@app.command()
def info() -> None:
    """List the backends and devices, and how to get a missing one."""
    from gpuauc._cli.info import describe_backends

    print("\n".join(describe_backends()))


@app.command()
def warmup(
    backends: Annotated[
        list[str] | None,
        typer.Option("--backend", metavar="NAME", help="Repeat for several. By default, all."),
    ] = None,
) -> None:
    """Compile and check the common kernels, and keep them on disk."""
    import gpuauc

    with _refusals():
        names = backends or gpuauc.available_backends()
        gpuauc.warmup(backends=names)
    print(f"Ready: {', '.join(names)}.")


@contextmanager
def _refusals() -> Iterator[None]:
    """What the user can mend ends in one line and exit status 2."""
    try:
        yield
    except BrokenPipeError:
        raise  # Typer ends quietly, as a pipeline expects.
    except (ValueError, TypeError, OSError, ImportError, RuntimeError, MemoryError) as error:
        message = str(error) or type(error).__name__
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        _refuse(message)


def _refuse(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    raise typer.Exit(2)

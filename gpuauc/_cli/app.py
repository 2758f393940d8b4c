"""The subcommands and their options."""

# Typer reads these annotations as it runs, so they are not postponed.

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from gpuauc._report.formats import printable
from gpuauc._report.report import DEFAULT_MAX_FPR
from gpuauc._version import __version__

app = typer.Typer(
    help="Exact ROC-AUC, with intervals and tests, from a file of predictions.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE",
        help="CSV or TSV (gzipped too), Parquet, JSON Lines, globs of them, or one .npz. "
        "With no FILE, each COL is the path of a .npy file.",
        show_default=False,
    ),
]
LabelColumn = Annotated[str, typer.Option("--label", metavar="COL", help="The true labels.")]
ScoreColumns = Annotated[
    list[str],
    typer.Option(
        "--score",
        metavar="COL",
        help="A model's scores, higher for positives. Repeat it to test others against the first.",
    ),
]
Positive = Annotated[
    str | None,
    typer.Option(
        metavar="VALUE", help="The positive label, unless they are 0/1, -1/1, true/false or yes/no."
    ),
]
Weight = Annotated[
    str | None, typer.Option(metavar="COL", help="Row weights. There are then no intervals.")
]
Group = Annotated[
    str | None,
    typer.Option(
        metavar="COL", help="Each row's user, patient or image: grouped AUC, clustered intervals."
    ),
]
MAX_FPR = typer.Option(metavar="X", help="The FPR limit of the operating point and partial AUC.")
NanPolicy = Annotated[
    Literal["raise", "omit"],
    typer.Option(help="Whether a row with a missing value is an error, or left out and counted."),
]
BackendName = Annotated[
    str | None, typer.Option(metavar="NAME", help="One that `gpuauc info` lists, or auto.")
]
AsJSON = Annotated[bool, typer.Option("--json", help="Print strict JSON instead of a table.")]
DecimalMark = Annotated[Literal[".", ","], typer.Option(help="The decimal mark in text.")]
Skip = Annotated[
    int | None,
    typer.Option(metavar="N", min=0, help="The lines above the header, if it cannot be found."),
]
Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="Of CSV and TSV: utf-8, utf-16 or latin-1.")
]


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


@app.command()
def score(
    files: Files = None,
    *,
    label: LabelColumn,
    scores: ScoreColumns,
    positive: Positive = None,
    weight: Weight = None,
    group: Group = None,
    max_fpr: Annotated[float | None, MAX_FPR] = None,
    nan_policy: NanPolicy = "raise",
    backend: BackendName = None,
    as_json: AsJSON = False,
    decimal: DecimalMark = ".",
    skip: Skip = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Print each model's AUC, interval and paired test."""
    from gpuauc._cli import jobs

    text = jobs.TextOptions(decimal, skip, encoding)
    request = jobs.Request(files or [], label, scores, positive, weight, group, nan_policy, text)
    with _refusals():
        jobs.score(request, max_fpr, backend, as_json)


@app.command()
def report(
    files: Files = None,
    *,
    label: LabelColumn,
    scores: ScoreColumns,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write; made if need be.")],
    positive: Positive = None,
    weight: Weight = None,
    group: Group = None,
    max_fpr: Annotated[float, MAX_FPR] = DEFAULT_MAX_FPR,
    nan_policy: NanPolicy = "raise",
    backend: BackendName = None,
    as_json: AsJSON = False,
    decimal: DecimalMark = ".",
    skip: Skip = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Write report.html, report.json and the plots as PNG."""
    from gpuauc._cli import jobs

    text = jobs.TextOptions(decimal, skip, encoding)
    request = jobs.Request(files or [], label, scores, positive, weight, group, nan_policy, text)
    with _refusals():
        jobs.report(request, out, max_fpr, backend, as_json)


@app.command()
def info() -> None:
    """List the backends and devices, and how to get a missing one."""
    from gpuauc._cli.info import describe_backends

    print("\n".join(describe_backends()))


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
        print(f"error: {printable(message)}", file=sys.stderr)
        raise typer.Exit(2) from error

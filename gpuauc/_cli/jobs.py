"""What ``gpuauc score`` and ``gpuauc report`` do."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuauc._cli.gates import Gates
from gpuauc._cli.memory import share_memory
from gpuauc._cli.options import Options
from gpuauc._cli.readers.predictions import Request, read_predictions
from gpuauc._cli.readers.source import FileOptions
from gpuauc._cli.readers.store import releasing_pages
from gpuauc._compute.budget import TooLargeError
from gpuauc._config import check_backend_name, config_context
from gpuauc._files import atomic_write
from gpuauc._report import strict_json
from gpuauc._report.contents import Contents
from gpuauc._report.extra import require
from gpuauc._report.formats import printable
from gpuauc._report.models import ModelScores
from gpuauc._report.summary import Fields, summarize
from gpuauc._validation.options import check_max_fpr
from gpuauc._validation.policy import InputPolicy

_RECORDED = ("label", "positive", "weight", "group", "join", "on")


def score(options: Options, max_fpr: float | None) -> str | None:
    """Print the figures, and return why a gate failed, if one did."""
    with _loaded(options, max_fpr) as (study, _):
        summary = strict_json.plain(summarize(study, max_fpr))
    _show(summary, options.as_json)
    return _gates(options).failure(summary)


def report(options: Options, out: Path, max_fpr: float) -> str | None:
    """As `score`. The report is written whether or not the gates pass."""
    require("gpuauc report", "jinja2", "matplotlib")
    from gpuauc._report.page import render_page
    from gpuauc._report.plots import PLOTS, plots_of, render

    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {out} is a file; name a directory.")
    with _loaded(options, max_fpr) as (study, source):
        contents = Contents.of(study, max_fpr, source)
    # Everything is made before anything is written, so a failure leaves an older report whole.
    files = {f"{plot.name}.png": render(plot, contents, "png") for plot in plots_of(contents)}
    files["report.json"] = contents.json().encode()
    files["report.html"] = render_page(contents).encode()
    inputs = {Path(path).resolve() for path in source["files"]}
    if clashes := [name for name in files if (out / name).resolve() in inputs]:
        raise ValueError(f"{out / clashes[0]} is one of the inputs; choose another --out.")
    out.mkdir(parents=True, exist_ok=True)
    if (out / "report.json").exists():
        # An older report's plot would pass for this one's.
        for name in {f"{plot.name}.png" for plot in PLOTS} - set(files):
            (out / name).unlink(missing_ok=True)
    for name, content in files.items():
        with atomic_write(out / name) as file:
            file.write(content)
    _show(contents.summary, options.as_json)
    if not options.as_json:
        print(printable(f"Wrote {out / 'report.html'}, with report.json and the plots beside it."))
    return _gates(options).failure(contents.summary)


@contextmanager
def _loaded(options: Options, max_fpr: float | None) -> Iterator[tuple[ModelScores, Fields]]:
    """The rows, and the record of where they came from. Options are checked before any reading."""
    if max_fpr is not None:
        check_max_fpr(max_fpr, "--max-fpr")
    if (backend := options.backend) is not None:
        check_backend_name(backend, "--backend")
    _gates(options).check(len(options.scores))
    memory = share_memory(options.memory_limit)
    limit = {} if memory.computing is None else {"memory_limit": memory.computing}
    with releasing_pages(), config_context(**limit), _advice_on_memory():
        read = read_predictions(_request(options, memory.reading))
        rule = InputPolicy.of(None, "raise")
        study = ModelScores.read(read.labels, read.scores, read.weights, read.groups, rule, backend)
        source = {name: getattr(options, name) for name in _RECORDED}
        study = study._replace(n_omitted=read.n_omitted, doubts=read.doubts)
        yield study, {"files": read.paths, **source}


@contextmanager
def _advice_on_memory() -> Iterator[None]:
    """The library's own advice names arguments that the command does not have."""
    try:
        yield
    except TooLargeError as error:
        raise MemoryError(
            "A report, a paired test and --group each need all the rows in memory, and these do "
            "not fit; raise any --memory-limit, or run gpuauc score with one --score and no "
            "--group, which works within any limit."
        ) from error


def _request(options: Options, memory: int | None) -> Request:
    written = {name: getattr(options, name) for name in FileOptions._fields}
    return Request(
        options.files or (),
        options.label,
        options.scores,
        options.positive,
        options.weight,
        options.group,
        options.nan_policy,
        FileOptions(**written)._replace(missing=options.missing or ()),
        options.join,
        options.on or (),
        memory=memory,
    )


def _gates(options: Options) -> Gates:
    return Gates(options.min_auc, options.no_worse_by)


def _show(summary: Fields, as_json: bool) -> None:
    if as_json:
        print(strict_json.dumps(summary))
    else:
        from gpuauc._cli.terminal import print_summary

        print_summary(summary)

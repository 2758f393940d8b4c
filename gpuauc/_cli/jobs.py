"""What ``gpuauc score`` and ``gpuauc report`` do."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from gpuauc._cli.gates import Gates
from gpuauc._cli.memory import share_memory
from gpuauc._cli.options import Options
from gpuauc._cli.readers.predictions import Request, read_predictions
from gpuauc._cli.readers.source import FileOptions
from gpuauc._cli.readers.store import releasing_pages
from gpuauc._compute.budget import TooLargeError
from gpuauc._config import check_backend_name, config_context
from gpuauc._inputs.host import from_numpy
from gpuauc._metrics.cutoffs import check_threshold
from gpuauc._report import strict_json
from gpuauc._report.contents import Contents
from gpuauc._report.extra import require
from gpuauc._report.formats import printable
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.output import INDEX, checksum, replace_report
from gpuauc._report.summary import Settings, summarize
from gpuauc._validation.options import check_confidence_level, check_max_fpr
from gpuauc._validation.policy import InputPolicy

_RECORDED = ("label", "positive", "weight", "group", "by", "join", "on", "normalization")


def score(options: Options, max_fpr: float | None) -> str | None:
    """Print the figures, and return why a gate failed, if one did."""
    settings = _settings(options, max_fpr)
    with _loaded(options) as (study, _):
        summary = strict_json.plain(summarize(study, settings))
    _show(summary, options.as_json)
    return _gates(options).failure(summary)


def report(options: Options, out: Path, max_fpr: float) -> str | None:
    """As `score`. The report is written whether or not the gates pass."""
    require("gpuauc report", "jinja2", "matplotlib")
    from gpuauc._report.page import render_page
    from gpuauc._report.plots import plots_of, render

    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {out} is a file; name a directory.")
    settings = _settings(options, max_fpr)
    with _loaded(options) as (study, source):
        contents = Contents.of(study, settings, source)
    files = {f"{plot.name}.png": render(plot, contents, "png") for plot in plots_of(contents)}
    files["report.html"] = render_page(contents).encode()
    contents.summary["source"]["outputs"] = {name: checksum(each) for name, each in files.items()}
    replace_report(out, files | {INDEX: contents.json().encode()})
    _show(contents.summary, options.as_json)
    if not options.as_json:
        print(printable(f"Wrote {out / 'report.html'}, with report.json and the plots beside it."))
    return _gates(options).failure(contents.summary)


def _columns(options: Options) -> dict[str, str]:
    """The column of each model, or of each class, by its name."""
    if bool(options.scores) == bool(options.classes):
        raise ValueError(
            "Pass --score COL for two classes, or --class VALUE=COL for each of several"
            f"{', not both' * bool(options.scores)}."
        )
    if not options.classes:
        return {name: name for name in options.scores or ()}
    if options.positive is not None:
        raise ValueError("--positive is for --score; with --class, each in turn is positive.")
    columns: dict[str, str] = {}
    for given in options.classes:
        label, _, column = given.rpartition("=")  # A label such as <=50K has one of its own.
        if not (label.strip() and column):
            raise ValueError(f"--class must be VALUE=COL, such as cat=p_cat, got {given!r}.")
        if label in columns or column in columns.values():
            twice = f"class {label!r}" if label in columns else f"column {column!r}"
            raise ValueError(f"--class names the {twice} twice.")
        columns[label] = column
    if len(columns) < 2:
        raise ValueError("--class is given once; repeat it for every class.")
    return columns


def _settings(options: Options, max_fpr: float | None) -> Settings:
    names = list(_columns(options))
    given = [check_threshold(value, "--threshold") for value in options.thresholds or ()]
    if len(given) not in (0, 1, len(names)):
        raise ValueError(
            f"--threshold is given {len(given)} times; give it once, or once for each "
            f"{'--class' if options.classes else '--score'}."
        )
    return Settings(
        None if max_fpr is None else check_max_fpr(max_fpr, "--max-fpr"),
        check_confidence_level(options.confidence_level, "--confidence-level"),
        dict(zip(names, itertools.cycle(given))),
        options.method,
    )


@contextmanager
def _loaded(options: Options) -> Iterator[tuple[ModelScores, Fields]]:
    """The rows, and the record of where they came from. Options are checked before any reading."""
    if (backend := options.backend) is not None:
        check_backend_name(backend, "--backend")
    if options.weight_type is not None and options.weight is None:
        raise ValueError("--weight-type says what the weights mean; name them with --weight COL.")
    _gates(options).check(len(options.scores or ()))
    columns, memory = _columns(options), share_memory(options.memory_limit)
    limit = {} if memory.computing is None else {"memory_limit": memory.computing}
    with releasing_pages(), config_context(**limit), _advice_on_memory():
        read = read_predictions(_request(options, columns, memory.reading))
        scores = {name: read.scores[column] for name, column in columns.items()}
        by = {
            name: from_numpy(codes, f"--by {name!r}")._replace(categories=np.array(names, object))
            for name, (codes, names) in read.texts.items()
        }
        rule = InputPolicy.of(None, "raise")
        study = ModelScores.read(read.labels, scores, read.weights, read.groups, rule, backend, by)
        source = {name: getattr(options, name) for name in _RECORDED}
        study = study._replace(
            n_omitted=read.n_omitted,
            weight_type=options.weight_type,
            doubts=read.doubts,
            class_columns=list(columns.values()) if options.classes else (),
        )
        yield study, {"files": read.paths, **source}


@contextmanager
def _advice_on_memory() -> Iterator[None]:
    """The library's own advice names arguments that the command does not have."""
    try:
        yield
    except TooLargeError as error:
        raise MemoryError(
            "A report, a paired test, --group, --by and --weight-type each need all the rows in "
            "memory, and these do not fit; raise any --memory-limit, or run gpuauc score with one "
            "--score and none of those, which works within any limit."
        ) from error


def _request(options: Options, columns: dict[str, str], memory: int | None) -> Request:
    written = {name: getattr(options, name) for name in FileOptions._fields}
    return Request(
        options.files or (),
        options.label,
        options.scores or list(columns.values()),
        options.positive,
        options.weight,
        options.group,
        options.nan_policy,
        FileOptions(**written)._replace(missing=options.missing or ()),
        options.join,
        options.on or (),
        classes=list(columns) if options.classes else (),
        texts=options.by or (),
        normalization=options.normalization,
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

"""What ``gpuauc score`` and ``gpuauc report`` do."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gpuauc._cli.gates import Gates, failure
from gpuauc._cli.memory import share_memory
from gpuauc._cli.options import Options
from gpuauc._cli.readers.predictions import Request, read_predictions
from gpuauc._cli.readers.source import FileOptions
from gpuauc._cli.readers.store import releasing_pages
from gpuauc._cli.study import score_columns, study_of
from gpuauc._compute.budget import TooLargeError
from gpuauc._compute.measures import Measure
from gpuauc._metrics.cutoffs import check_threshold
from gpuauc._report import strict_json
from gpuauc._report.classes import Classes
from gpuauc._report.contents import Contents
from gpuauc._report.extra import require
from gpuauc._report.formats import printable
from gpuauc._report.layout import Fields
from gpuauc._report.models import ModelScores
from gpuauc._report.output import INDEX, checksum, replace_report
from gpuauc._report.settings import Settings, check_min_tpr, check_p_target
from gpuauc._report.summary import summarize
from gpuauc._settings.config import check_backend_name, config_context
from gpuauc._validation.options import check_confidence_level, check_max_fpr

_RECORDED = ("positive", "weight", "group", "by", "join", "on", "normalization")
_SPELLING = {"metric": "--metric", "max_fpr": "--max-fpr", "groups": "--group"}


def score(options: Options, max_fpr: float | None) -> str | None:
    """Print the figures, and return why a gate failed, if one did."""
    settings = _settings(options, max_fpr)
    with _loaded(options) as (study, _):
        summary = strict_json.plain(summarize(study, settings))
    summary["gates"] = _gates(options).judge(summary)
    _show(summary, options.as_json)
    return failure(summary)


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
    contents.summary["gates"] = _gates(options).judge(contents.summary)
    files = {f"{plot.name}.png": render(plot, contents, "png") for plot in plots_of(contents)}
    files["report.html"] = render_page(contents).encode()
    contents.summary["source"]["outputs"] = {name: checksum(each) for name, each in files.items()}
    replace_report(out, files | {INDEX: contents.json().encode()})
    _show(contents.summary, options.as_json)
    if not options.as_json:
        print(printable(f"Wrote {out / 'report.html'}, with report.json and the plots beside it."))
    return failure(contents.summary)


def _settings(options: Options, max_fpr: float | None) -> Settings:
    names = list(score_columns(options))
    given = [check_threshold(value, "--threshold") for value in options.thresholds or ()]
    if len(given) not in (0, 1, len(names)):
        raise ValueError(
            f"--threshold is given {len(given)} times; give it once, or once for each "
            f"{'--class' if options.classes else '--score'}."
        )
    metrics, has_groups = options.metrics or [], options.group is not None
    if max_fpr is not None:
        max_fpr = check_max_fpr(max_fpr, "--max-fpr")
    for name in metrics:
        Measure.of(name, max_fpr, has_groups, _SPELLING)
        if metrics.count(name) > 1:
            raise ValueError(f"--metric {name!r} is given twice.")
    return Settings(
        max_fpr,
        check_confidence_level(options.confidence_level, "--confidence-level"),
        dict(zip(names, itertools.cycle(given))),
        options.method,
        metrics,
        check_min_tpr(options.min_tpr, "--min-tpr"),
        check_p_target(options.p_target, "--p-target"),
    )


@contextmanager
def _loaded(options: Options) -> Iterator[tuple[ModelScores | Classes, Fields]]:
    """The rows, and the record of where they came from. Options are checked before any reading."""
    if (backend := options.backend) is not None:
        check_backend_name(backend, "--backend")
    if options.weight_type is not None and options.weight is None:
        raise ValueError("--weight-type says what the weights mean; name them with --weight COL.")
    if options.multilabel and options.normalization == "softmax":
        raise ValueError("--normalization softmax is for classes, which compete; labels do not.")
    _gates(options).check(0 if options.multilabel else len(options.scores or ()))
    columns, memory = score_columns(options), share_memory(options.memory_limit)
    limit = {} if memory.computing is None else {"memory_limit": memory.computing}
    with releasing_pages(), config_context(**limit), _advice_on_memory():
        read = read_predictions(_request(options, columns, memory.reading))
        source = {name: getattr(options, name) for name in _RECORDED}
        label = options.labels if options.multilabel else options.labels[0]
        yield study_of(read, options), {"files": read.paths, "label": label, **source}


@contextmanager
def _advice_on_memory() -> Iterator[None]:
    """The library's own advice names arguments that the command does not have."""
    try:
        yield
    except TooLargeError as error:
        raise MemoryError(
            "A report, a paired test, --group, --by, --metric and --weight-type each need all the "
            "rows in memory, and these do not fit; raise any --memory-limit, or run gpuauc score "
            "with one --score and none of those, which works within any limit."
        ) from error


def _request(options: Options, columns: dict[str, str], memory: int | None) -> Request:
    written = {name: getattr(options, name) for name in FileOptions._fields}
    return Request(
        options.files or (),
        options.labels,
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
    return Gates(
        options.metrics or ["auc"],
        options.min_auc,
        options.no_worse_than or (),
        options.no_worse_by or (),
    )


def _show(summary: Fields, as_json: bool) -> None:
    if as_json:
        print(strict_json.dumps(summary))
    else:
        from gpuauc._cli.terminal import print_summary

        print_summary(summary)

"""What ``gpuauc score`` and ``gpuauc report`` do."""

from __future__ import annotations

import os
from pathlib import Path

from gpuauc._cli.readers.predictions import Request, read_predictions
from gpuauc._cli.readers.source import TextOptions
from gpuauc._config import check_backend_name
from gpuauc._files import atomic_write
from gpuauc._report import strict_json
from gpuauc._report.contents import Contents
from gpuauc._report.extra import require
from gpuauc._report.formats import printable
from gpuauc._report.models import ModelScores
from gpuauc._report.summary import Fields, summarize
from gpuauc._validation.options import check_max_fpr
from gpuauc._validation.policy import InputPolicy

__all__ = ["Request", "TextOptions", "report", "score"]

# One run pays for loading a compiler, which takes as long as NumPy does over this many scores.
_FEW_SCORES = 2_000_000


def score(request: Request, max_fpr: float | None, backend: str | None, as_json: bool) -> None:
    study, _ = _load(request, max_fpr, backend)
    _show(strict_json.plain(summarize(study, max_fpr)), as_json)


def report(request: Request, out: Path, max_fpr: float, backend: str | None, as_json: bool) -> None:
    require("gpuauc report", "jinja2", "matplotlib")
    from gpuauc._report.page import render_page
    from gpuauc._report.plots import PLOTS, plots_of, render

    if out.exists() and not out.is_dir():
        raise ValueError(f"--out {out} is a file; name a directory.")
    study, source = _load(request, max_fpr, backend)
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
    _show(contents.summary, as_json)
    if not as_json:
        print(printable(f"Wrote {out / 'report.html'}, with report.json and the plots beside it."))


def _load(
    request: Request, max_fpr: float | None, backend: str | None
) -> tuple[ModelScores, Fields]:
    """The rows, and the record of where they came from. Options are checked before any reading."""
    if max_fpr is not None:
        check_max_fpr(max_fpr, "--max-fpr")
    if backend is not None:
        check_backend_name(backend, "--backend")
    paths, labels, scores, weights, groups, doubts = read_predictions(request)
    if (
        not (backend or os.environ.get("GPUAUC_BACKEND"))
        and len(labels) * len(scores) <= _FEW_SCORES
    ):
        backend = "numpy"
    study = ModelScores.read(
        labels, scores, weights, groups, InputPolicy.of(None, request.nan_policy), backend
    )
    options = {name: getattr(request, name) for name in ("label", "positive", "weight", "group")}
    return study._replace(doubts=doubts), {"files": paths, **options}


def _show(summary: Fields, as_json: bool) -> None:
    if as_json:
        print(strict_json.dumps(summary))
    else:
        from gpuauc._cli.terminal import print_summary

        print_summary(summary)

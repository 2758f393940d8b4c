"""The three subcommands, and the program as a whole process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpuauc
from gpuauc import _backends
from gpuauc._settings.backend_table import BACKENDS
from tests.cli.samples import CLEAN, COLUMNS, assert_clean, csv_of, save

MODELS = ("--label", "y", "--score", "a", "--score", "b")


@pytest.fixture
def frame(command, rng):
    y, user = rng.integers(0, 2, 300), rng.integers(0, 20, 300)
    a, b = (rng.normal(size=300) + strength * y for strength in (1, 0.5))
    frame = pd.DataFrame({"y": y, "a": a, "b": b, "user": user, "w": rng.random(300)})
    frame.to_csv("p.csv", index=False)
    return frame


def python(*arguments, **environment):
    root = str(Path(gpuauc.__file__).parents[1])
    env = os.environ | {"PYTHONPATH": root} | environment
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, env=env)


def test_score_on_every_backend(command, frame, backend):
    summary = command.score("p.csv", *MODELS, "--backend", backend)
    for name, model in summary["models"].items():
        assert model["auc"] == pytest.approx(metrics.roc_auc_score(frame.y, frame[name]))
        expected = metrics.average_precision_score(frame.y, frame[name])
        assert model["average_precision"] == pytest.approx(expected)
    test = gpuauc.compare_auc(frame.y, frame.b, frame.a)
    assert summary["models"]["b"]["comparison"]["pvalue"] == pytest.approx(test.pvalue)
    assert summary["models"]["a"]["comparison"] is None


def test_a_small_file_loads_no_compiler_unless_told(command, monkeypatch, caplog):
    np.savez("p.npz", label=np.arange(60_000) % 2, score=np.arange(60_000))
    monkeypatch.delenv("GPUAUC_BACKEND", raising=False)
    with caplog.at_level("DEBUG", "gpuauc"):
        command.score("p.npz", *COLUMNS)
    assert "Backend numpy takes 60000 rows" in caplog.text
    monkeypatch.setenv("GPUAUC_BACKEND", "tpu")
    assert "GPUAUC_BACKEND must be one of" in command.refusal("p.npz", *COLUMNS)


def test_the_table_shows_the_same_figures_however_narrow(command, frame, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    flags = ("p.csv", *MODELS, "--max-fpr", "0.2", "--group", "user")
    b = command.score(*flags)["models"]["b"]
    table = command.text("score", *flags)
    assert f"300 rows: {frame.y.sum()} positive" in table
    assert "The method of the intervals is clustered-adjusted." in table
    figures = [b["auc"], b["interval"]["low"], b["average_precision"], b["grouped_auc"]["mean"]]
    figures += [b["comparison"]["high"], b["operating_point"]["tpr"]]
    assert all(f"{figure:.4f}" in table for figure in figures)


def test_group_clusters_the_intervals(command, frame):
    summary = command.score("p.csv", *MODELS, "--group", "user")
    clustered = gpuauc.auc_interval(frame.y, frame.a, clusters=frame.user)
    assert summary["interval_method"] == "clustered-adjusted"
    assert summary["models"]["a"]["interval"]["low"] == pytest.approx(clustered.low)


def test_weight_gives_null_intervals_and_a_note(command, frame):
    summary = command.score("p.csv", *MODELS, "--weight", "w")
    b = summary["models"]["b"]
    assert b["auc"] == pytest.approx(metrics.roc_auc_score(frame.y, frame.b, sample_weight=frame.w))
    assert (b["interval"], b["comparison"]) == (None, None)
    assert "note: Intervals and tests are not" in command.text(
        "score", "p.csv", *MODELS, "--weight=w"
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--max-fpr", "5"), "--max-fpr must be in (0, 1], got 5.0"),
        (("--max-fpr", "nan"), "--max-fpr must be in (0, 1]"),
        (("--backend", "tpu"), "--backend must be one of 'auto'"),
        (("--max-fpr", "low"), "Invalid value for '--max-fpr'"),
        (("--lable", "y"), "No such option: --lable"),
        (("--memory-limit", "lots"), "--memory-limit must be a size"),
        (("--memory-limit", "2"), "--memory-limit must be at least 512MiB"),
        (("--score", "score"), "--score 'score' is given twice"),
    ],
)
def test_bad_options_are_refused(command, flags, message):
    assert message in command.refusal(save(CLEAN), *COLUMNS, *flags)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_names_stay_text(command, suffix):
    name = "[bold]a'); DROP TABLE cells; --\" :smile: \x1b[2J"
    frame, file = pd.DataFrame({"y": [0, 1], name: [1, 2]}), f"p.{suffix}"
    if suffix == "jsonl":
        frame.to_json(file, orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(file)
    assert command.score(file, "--label", "y", "--score", name)["models"][name]["auc"] == 1
    table = command.text("score", file, "--label", "y", "--score", name)
    assert name.replace("\x1b", "\\x1b") in table
    assert "\x1b" not in table + command.refusal(file, "--label", "z", "--score", name)


def test_report_writes_its_files(command, frame):
    Path("out").mkdir()
    save("old", "out/mine.png")
    printed = json.loads(command.text("report", "p.csv", *MODELS, "--out", "out", "--json"))
    plots = ["precision_recall.png", "roc.png", "roc_log.png", "scores.png"]
    assert sorted(os.listdir("out")) == sorted([*plots, "mine.png", "report.html", "report.json"])
    assert all(Path("out", name).read_bytes().startswith(b"\x89PNG") for name in plots)
    stored = json.loads(Path("out/report.json").read_text(), parse_constant=pytest.fail)
    assert stored["source"]["files"] == ["p.csv"]
    assert stored["max_fpr"] == 0.05
    assert (
        stored["models"]
        == gpuauc.evaluate(frame.y, {"a": frame.a, "b": frame.b}).to_dict()["models"]
    )
    assert printed["models"]["a"].items() <= stored["models"]["a"].items()
    assert "<code>p.csv</code>" in Path("out/report.html").read_text()


def test_a_refused_report_changes_nothing(command):
    def refusal(file, out):
        return command.refusal(file, *COLUMNS, "--out", out, subcommand="report")

    assert "not a number" in refusal(csv_of([0, 1], [1, "x"]), "out")
    assert "--out p.csv is a file" in refusal("p.csv", "p.csv")
    record = '{"label": 1, "score": 1}\n'
    assert "did not write" in refusal(save(record, "report.json"), ".")
    assert sorted(os.listdir()) == ["p.csv", "report.json"]
    assert Path("report.json").read_text() == record


def test_info_says_why_a_backend_is_missing_and_how_to_get_it(command, monkeypatch):
    for name in set(BACKENDS) - {"numpy"}:
        monkeypatch.setitem(_backends._loaded, name, f"ImportError: no {name} here")
    text = command.text("info")
    assert f"available  {_backends.probe('numpy').devices()[0]}" in text
    for name in set(BACKENDS) - {"numpy"}:
        assert f"missing    ImportError: no {name} here" in text
        assert BACKENDS[name].install in text
    refusal = command.refusal(save(CLEAN), *COLUMNS, "--backend", "cupy")
    assert BACKENDS["cupy"].install in refusal


def test_python_dash_m(command):
    done = python("-m", "gpuauc", "score", save(CLEAN), *COLUMNS, "--json")
    assert (done.returncode, done.stderr) == (0, "")
    assert_clean(json.loads(done.stdout))


def test_a_terminal_that_has_only_ascii(command):
    np.savez("p.npz", **{"y": [0, 1], "größe": [1, 2]})
    flags = ("p.npz", "--label=y", "--score=größe")
    done = python("-m", "gpuauc", "score", *flags, PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert "gr\\xf6\\xdfe" in done.stdout


def test_help_loads_nothing_heavy():
    done = python("-X", "importtime", "-m", "gpuauc", "--help")
    assert all(word in done.stdout for word in ("score", "report", "info"))
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"duckdb", "matplotlib", "jinja2", "numba", "scipy", "pandas"}


def test_version(command):
    assert command.text("--version") == f"gpuauc {gpuauc.__version__}\n"


def test_without_the_extra_the_install_command_is_given():
    done = python(
        "-c", "import sys; sys.modules['typer'] = None; import gpuauc._cli as c; c.main()"
    )
    assert done.returncode == 2
    assert (
        done.stderr
        == 'error: The gpuauc command needs typer: pip install ".[cli]" in the checkout\n'
    )


@pytest.mark.parametrize("package", ["duckdb", "matplotlib", "jinja2"])
def test_without_part_of_the_extra_too(command, monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    refusal = command.refusal(save(CLEAN), *COLUMNS, "--out", "out", subcommand="report")
    assert refusal.endswith(f'needs {package}: pip install ".[cli]" in the checkout')

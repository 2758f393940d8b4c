"""Files larger than memory: columns on disk, ranked by key range."""

import errno
import io
import json
import os
import tempfile

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpuauc
from gpuauc._cli import jobs
from gpuauc._cli.memory import Shares, share_memory
from gpuauc._cli.readers.predictions import Request, read_predictions
from gpuauc._process import progress
from tests.cli.samples import COLUMNS, csv_of

N_ROWS = 20_000


@pytest.fixture
def frame(command, rng):
    label = rng.integers(0, 2, N_ROWS)
    score = rng.normal(label).round(4).astype(np.float32)
    columns = {"label": label, "score": score, "w": rng.random(N_ROWS), "id": range(N_ROWS)}
    return pd.DataFrame(columns)


@pytest.fixture
def limited(monkeypatch):
    """Takes any ``--memory-limit`` for a size that these few rows exceed."""
    monkeypatch.setattr(jobs, "share_memory", lambda x: Shares(2**17, 2**18) if x else Shares())
    return "--memory-limit=little"


def flat(summary):
    return (
        pd.json_normalize(summary)
        .iloc[0]
        .drop(["warnings", "notes", "interval_method", "task"])
        .dropna()
        .to_dict()
    )


@pytest.mark.parametrize("weighted", [False, True])
def test_a_folder_gives_the_figures_of_a_run_in_memory(command, frame, limited, weighted, caplog):
    frame.loc[15_000:15_009, "score"] = None
    os.mkdir("parts")
    for part, rows in enumerate([frame[:7_000], frame[:0], frame[7_000:]]):
        rows.to_parquet(f"parts/{part}.parquet", row_group_size=3_000)
    flags = ("parts", *COLUMNS, "--max-fpr=0.1", "--nan-policy=omit", *["--weight=w"] * weighted)
    with caplog.at_level("DEBUG", "gpuauc"):
        summary = command.score(*flags, limited)
    assert "key ranges take" in caplog.text
    assert flat(summary) == pytest.approx(flat(command.score(*flags)), rel=1e-12)
    kept, model = frame.dropna(), summary["models"]["score"]
    rows = {
        "y_true": kept.label,
        "y_score": kept.score,
        "sample_weight": kept.w if weighted else None,
    }
    assert model["auc"] == pytest.approx(metrics.roc_auc_score(**rows))
    assert model["average_precision"] == pytest.approx(metrics.average_precision_score(**rows))
    assert "first in row 8,001 of parts/2.parquet" in command.refusal("parts", *COLUMNS, limited)


def test_text_and_joins_too(command, frame, limited):
    frame[["id", "score"]].to_csv("a.csv")
    frame.assign(label=frame.label.map({0: "no", 1: "yes"}))[::-1][["id", "label"]].to_csv("b.csv")
    summary = command.score("a.csv", "--join=b.csv", "--on=id", *COLUMNS, limited)
    expected = metrics.roc_auc_score(frame.label, frame.score)
    assert summary["models"]["score"]["auc"] == pytest.approx(expected)
    close = ["0.10000000000000000001", *frame.score, "0.10000000000000000002"]
    assert "would tie" in command.refusal(csv_of([0, *frame.label, 1], close), *COLUMNS, limited)


def test_a_late_label_is_counted(command, frame, limited):
    frame.loc[N_ROWS - 1, "label"] = 2
    frame.to_parquet("p.parquet")
    refusal = command.refusal("p.parquet", *COLUMNS, limited)
    assert f"'1' ({(frame.label == 1).sum():,} rows)" in refusal
    assert "'2' is in row 20,000" in refusal


def test_columns_on_disk_leave_no_file(command, frame, monkeypatch):
    frame.to_parquet("p.parquet")
    os.mkdir("tmp")
    monkeypatch.setattr(tempfile, "tempdir", os.path.abspath("tmp"))
    read = read_predictions(Request(["p.parquet"], ["label"], ["score"], memory=2**17))
    assert not read.scores["score"].flags.writeable
    np.testing.assert_array_equal(read.scores["score"], frame.score.to_numpy(), strict=True)
    assert os.listdir("tmp") == []


@pytest.mark.parametrize("room", [0, N_ROWS // 2, 4 * N_ROWS - 1])
def test_a_full_disk_is_named_whichever_block_meets_it(command, frame, limited, monkeypatch, room):
    class Cramped(io.BufferedRandom):
        def write(self, data):
            if self.tell() + memoryview(data).nbytes > room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data)

    frame.to_parquet("p.parquet")
    unnamed = tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: Cramped(unnamed(buffering=0)))
    assert "No space left on device; set TMPDIR" in command.refusal("p.parquet", *COLUMNS, limited)


def test_progress_goes_to_standard_error(command, frame, limited, monkeypatch):
    frame.to_parquet("p.parquet")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    with gpuauc.config_context(progress=True):
        result = command.run("score", "p.parquet", *COLUMNS, "--json", limited)
    assert json.loads(result.stdout)["counts"]["n_rows"] == N_ROWS
    assert all(step in result.stderr for step in ("reading 'score'", "counting"))


@pytest.mark.parametrize("job", ["score --score=w", "score --group=id", "report --out=out"])
def test_what_needs_all_the_rows_is_refused_in_the_commands_words(command, frame, limited, job):
    frame.to_parquet("p.parquet")
    subcommand, flag = job.split()
    refusal = command.refusal("p.parquet", *COLUMNS, flag, limited, subcommand=subcommand)
    assert "run gpuauc score with one --score and none of those" in refusal
    assert os.listdir() == ["p.parquet"]


def test_classes_that_do_not_fit_at_once_keep_their_own_figures(command, frame, limited):
    frame.assign(label=frame.id % 3).to_parquet("p.parquet")
    classes = ("--class=0=score", "--class=1=w", "--class=2=id", "--normalization=none")
    found = command.score("p.parquet", "--label=label", *classes, limited)
    one_hot, scores = np.eye(3)[frame.id % 3], frame[["score", "w", "id"]]
    macro = found["averages"]["macro"]
    assert (macro["auc"], macro["interval"]) == (
        pytest.approx(metrics.roc_auc_score(one_hot, scores)),
        None,
    )
    assert "did not fit in memory" in found["notes"][0]


def test_sizes():
    assert share_memory("2GiB") == share_memory("2g") == share_memory("2048 MiB")
    assert share_memory("1.5GB") == share_memory("1500000000")

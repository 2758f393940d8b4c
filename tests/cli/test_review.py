"""--by, --class, --threshold and --weight-type."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import gpuauc
from tests.report.test_drawing import Page

BINARY = ("p.csv", "--label", "y", "--score", "a", "--score", "b")
NAMES = ["<=50K", "[red]it's\x1b", "<script>"]
CLASSES = ("p.csv", "--label", "kind", *(f"--class={x}=p{i}" for i, x in enumerate(NAMES)))


@pytest.fixture
def frame(command, rng):
    y, kind = rng.random(600) < 0.4, rng.integers(0, 3, 600)
    odds = np.exp(rng.normal(np.eye(3)[kind] * [0.5, 1, 2]))
    frame = pd.DataFrame(odds / odds.sum(axis=1, keepdims=True), columns=["p0", "p1", "p2"])
    frame = frame.assign(y=y * 1, a=rng.normal(y), b=rng.normal(y * 1.2), kind=np.take(NAMES, kind))
    frame = frame.assign(w=rng.integers(1, 4, 600), code=kind, day=rng.choice([2, 10], 600))
    frame["city"] = rng.choice(np.array(["x'); DROP--", "[b]\x1b[2J", None]), 600)
    frame.to_csv("p.csv", index=False)
    return frame


def test_the_losses_of_classes_are_the_multiclass_ones(command, frame):
    found = command.score(*CLASSES, "--metric=log_loss", "--metric=brier_score")
    macro, chances = found["averages"]["macro"]["metrics"], frame[["p0", "p1", "p2"]]
    assert macro["log_loss"]["estimate"] == pytest.approx(metrics.log_loss(frame.code, chances))
    brier = metrics.brier_score_loss(frame.code, chances)
    assert macro["brier_score"]["estimate"] == pytest.approx(brier)
    assert any("no mean of theirs" in note for note in found["notes"])

    frame.assign(p1=1 - frame.p0).to_csv("p.csv")
    found = command.score(
        "p.csv", "--label=y", "--class=0=p1", "--class=1=p0", "--metric=brier_score"
    )
    brier = metrics.brier_score_loss(frame.y, frame.p0)
    assert found["averages"]["macro"]["metrics"]["brier_score"]["estimate"] == pytest.approx(brier)


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_slices(command, frame, name):
    frame.to_parquet("p.parquet")
    found = command.score(name, *BINARY[1:], "--by", "city", "--by", "day")["models"]["b"]["slices"]
    for column in ("city", "day"):
        parts = frame.groupby(column, dropna=False)
        expected = {
            None if pd.isna(key) else str(key): metrics.roc_auc_score(part.y, part.b)
            for key, part in parts
        }
        assert {each["name"]: each["auc"] for each in found[column]} == pytest.approx(expected)


def test_slices_in_the_terminal(command, frame):
    text = command.text("score", *BINARY, "--by", "city", "--by", "a", "--threshold", 0.5)
    assert all(name in text for name in ("x'); DROP--", "[b]\\x1b[2J", "(missing)", "too small"))
    assert "\x1b" not in text
    assert "The first 20 of the 600 slices of 'a'" in text
    assert f"{np.mean(frame.y[frame.b < 0.5] == 0):.4f}" in text


@pytest.mark.parametrize("weight", [None, "w"])
def test_classes(command, frame, weight):
    flags = ("--weight", weight, "--weight-type", "sampling") if weight else ()
    found = command.score(*CLASSES, *flags, "--by", "day")
    truth, scores = np.eye(3)[frame.code], frame[["p0", "p1", "p2"]].to_numpy()
    options = {"sample_weight": weight and frame.w}
    assert (found["models"], list(found["classes"])) == ({}, NAMES)
    for key, metric in (
        ("auc", metrics.roc_auc_score),
        ("average_precision", metrics.average_precision_score),
    ):
        each = metric(truth, scores, average=None, **options)
        assert [model[key] for model in found["classes"].values()] == pytest.approx(each)
        for average in ("macro", "weighted", "micro"):
            expected = metric(truth, scores, average=average, **options)
            assert found["averages"][average][key] == pytest.approx(expected)
    for average in ("macro", "weighted", "micro"):
        typed = options | {"weight_type": weight and "sampling", "average": average}
        low = gpuauc.metric_interval(frame.code, scores, metric="auc", **typed).low
        assert found["averages"][average]["interval"]["low"] == pytest.approx(low)
    pairs = None if weight else metrics.roc_auc_score(frame.code, scores, multi_class="ovo")
    assert found["averages"]["ovo"]["auc"] == pytest.approx(pairs)
    last, options = found["classes"][NAMES[2]], options | {"weight_type": weight and "sampling"}
    alone = gpuauc.evaluate(truth[:, 2], frame.p2, by=frame.day, **options).to_dict()["models"]
    assert last["interval"] == pytest.approx(alone["score"]["interval"])
    aucs = [each["auc"] for each in alone["score"]["slices"]["day"]]
    assert [each["auc"] for each in last["slices"]["day"]] == pytest.approx(aucs[::-1])
    assert (last["column"], last["counts"]["n_pos"]) == ("p2", truth[:, 2].sum())


def test_a_report_of_classes_with_one_absent(command, frame):
    flags = ("--class", "none=a", "--by", "city", "--threshold", 0.5, "--min-auc", 0.5)
    done = command.run("report", *CLASSES, *flags, "--normalization=none", "--out", "out")
    assert (done.exit_code, done.stderr) == (
        1,
        "failed: The class 'none' fails --min-auc 0.5: its AUC is undefined.\n",
    )
    assert "[red]it's\\x1b" in done.stdout
    found = json.loads(Path("out/report.json").read_text())
    assert found["averages"]["macro"]["auc"] is None
    page = Page(Path("out/report.html").read_text())
    assert "script" not in page.tags
    assert all(name in page.text for name in ("<script>", "The class 'none' has no rows"))
    assert f"{found['averages']['weighted']['auc']:.4f}" in page.text
    assert len(found["classes"]["<script>"]["gains"]) == 10
    assert Path("out/slices.png").exists()


def test_several_labels_lose_only_the_cells_that_are_missing(command, frame):
    frame = frame.assign(z=np.where(frame.w == 1, np.nan, frame.code == 2), p2=frame.p2 * 9)
    frame.to_csv("p.csv", index=False)
    flags = ("p.csv", "--label=y", "--label=z", "--score=a", "--score=p2", "--multilabel")
    assert "'z' has" in command.refusal(*flags)
    flags = (*flags, "--nan-policy=omit", "--by=day", "--metric=eer", "--threshold=1")
    found, known = command.score(*flags), frame.dropna(subset="z")
    aucs = [metrics.roc_auc_score(frame.y, frame.a), metrics.roc_auc_score(known.z, known.p2)]
    assert [found["classes"][name]["auc"] for name in "yz"] == pytest.approx(aucs)
    assert found["averages"]["macro"]["auc"] == pytest.approx(np.mean(aucs))
    options = {"nan_policy": "omit", "by": frame.day, "metric": "eer", "threshold": 1}
    alike = gpuauc.evaluate(frame[["y", "z"]], frame[["a", "p2"]], **options).to_dict()
    for key in ("task", "counts", "averages", "warnings", "notes"):
        assert found[key] == alike[key]
    done = command.run("report", *flags, "--no-worse-than=0.25", "--out=out")
    assert (done.exit_code, done.stderr.count("The label 'y' fails")) == (1, 1)
    assert "600 rows of 2 labels" in done.stdout
    assert "Multilabel evaluation" in Page(Path("out/report.html").read_text()).text


def test_the_gate_judges_every_class(command, frame):
    done = command.run("score", *CLASSES, "--min-auc", 0.8)
    assert done.exit_code == 1
    assert "'<=50K' fails" in done.stderr
    assert "<script>" not in done.stderr
    command.text("score", *CLASSES, "--min-auc", 0.6)


def test_weights_need_a_type_to_pass_the_paired_gate(command, frame):
    flags = (*BINARY, "--weight", "w", "--no-worse-by", 0.1)
    untyped = command.run("score", *flags)
    assert untyped.exit_code == 1
    assert "--weight-type" in untyped.stderr
    assert "--weight-type" in untyped.stdout
    test = command.score(*flags, "--weight-type", "frequency")["models"]["b"]["comparison"]
    repeated = frame.loc[frame.index.repeat(frame.w)]
    assert test["low"] == pytest.approx(gpuauc.compare_auc(repeated.y, repeated.b, repeated.a).low)


def test_a_threshold_for_each_score_and_a_level(command, frame):
    found = command.score(*BINARY, "--threshold=-1", "--threshold=1", "--confidence-level", 0.9)
    a, b = (model["at_threshold"] for model in found["models"].values())
    assert (a["tp"], b["tp"]) == (frame.y[frame.a >= -1].sum(), frame.y[frame.b >= 1].sum())
    assert found["confidence_level"] == 0.9


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (BINARY[:3], "Pass --score COL for two classes, or --class"),
        ((*CLASSES, "--score", "a"), "not both"),
        (CLASSES[:4], "given once"),
        (CLASSES[:5], "label '<script>' in row"),
        ((*CLASSES, "--class", "dog"), "must be VALUE=COL"),
        ((*CLASSES, "--class", "dog=p0"), "the column 'p0' twice"),
        ((*CLASSES, "--class", "<=50K=a"), "the class '<=50K' twice"),
        ((*CLASSES, "--positive", "1"), "--positive is for --score"),
        ((*CLASSES, "--no-worse-by", 0), "with --class, use --min-auc"),
        ((*CLASSES[:3], "--score", "a"), "--class VALUE=COL"),
        ((*BINARY, "--label", "w"), "except with --multilabel"),
        ((*BINARY, "--multilabel"), "a --score for each"),
        ((*BINARY, "--label", "y", "--multilabel"), "'y' is given twice"),
        ((*BINARY, "--label=w", "--multilabel", "--normalization=softmax"), "labels do not"),
        ((*BINARY, "--label=w", "--multilabel", "--no-worse-by=0"), "compares binary models"),
        ((*BINARY, "--metric", "log_loss"), "Column 'a' has the value"),
        ((*BINARY, "--by", "town"), "no column 'town'"),
        ((*BINARY, "--threshold", "nan"), "--threshold must be a number"),
        ((*BINARY, *["--threshold=1"] * 3), "once for each --score"),
        ((*BINARY, "--weight-type", "sampling"), "name them with --weight"),
        ((*BINARY, "--weight", "p0", "--weight-type", "frequency"), "no whole number"),
        ((*BINARY, "--confidence-level", 95), "--confidence-level must be in (0, 1)"),
    ],
)
def test_refusals(command, frame, arguments, words):
    assert words in command.refusal(*arguments, "--out", "out", subcommand="report")
    assert not Path("out").exists()

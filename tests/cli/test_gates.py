"""The exit status that a CI job reads."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

from tests.cli.samples import COLUMNS, csv_of
from tests.report.test_drawing import Page

MODELS = ("p.csv", "--label", "y", "--score", "old", "--score", "new")


@pytest.fixture
def lowest(command, rng):
    """The lower end of DeLong's 95% interval of new minus old, from every pair of rows."""
    y = np.arange(200) % 2
    old = rng.normal(y * 1.5)
    frame = pd.DataFrame({"y": y, "old": old, "new": old + rng.normal(0, 0.5, 200), "w": 1})
    frame.to_csv("p.csv")
    old_wins, new_wins = (s[y == 1, None] > s[y == 0] for s in frame[["old", "new"]].to_numpy().T)
    gain = new_wins.astype(float) - old_wins
    variance = sum(gain.mean(axis).var(ddof=1) / 100 for axis in (0, 1))
    return gain.mean() - 1.959964 * np.sqrt(variance)


def failure(command, *arguments, subcommand="score"):
    result = command.run(subcommand, *arguments, "--json")
    assert result.exit_code == 1
    assert json.loads(result.stdout)["models"]
    (line,) = result.stderr.splitlines()
    return line


def test_min_auc(command):
    file = csv_of([0, 0, 0, 1], [1, 2, 4, 3])
    command.score(file, *COLUMNS, "--min-auc", 2 / 3)
    expected = "failed: 'score' fails --min-auc 0.7: its AUC is 0.6667."
    assert failure(command, file, *COLUMNS, "--min-auc", 0.7) == expected
    assert f"its AUC is {2 / 3}." in failure(command, file, *COLUMNS, "--min-auc", 0.6667)


def test_no_worse_by_is_judged_by_the_interval(command, lowest):
    command.score(*MODELS, "--method=delong", "--no-worse-by", -lowest + 1e-4)
    line = failure(command, *MODELS, "--method=delong", "--no-worse-by", -lowest - 1e-4)
    assert line.startswith("failed: 'new' fails --no-worse-by")
    assert f"(delong) reaches down to {lowest:.4f}" in line


def test_a_few_rows_that_both_models_separate_prove_nothing(command):
    rows = {"y": [0, 0, 0, 1, 1, 1], "old": range(6), "new": [2, 0, 1, 5, 3, 4]}
    pd.DataFrame(rows).to_csv("p.csv")
    assert "(delong-adjusted) reaches down" in failure(command, *MODELS, "--no-worse-by", 0.05)


def test_every_reason_is_given_and_the_report_is_written(command, lowest):
    flags = ("--min-auc", 0.99, "--no-worse-by", 0, "--out", "out")
    assert failure(command, *MODELS, *flags, subcommand="report").count(" fails ") == 3
    assert Path("out/report.html").exists()


@pytest.fixture
def clicks(command, rng):
    """The new model learns who clicks much, and loses the order within each user."""
    user, quality = np.arange(4000) // 20, rng.normal(size=4000)
    habit = rng.normal(0, 2, 200)[user]
    y = rng.random(4000) < expit(habit + quality)
    frame = pd.DataFrame({"y": y, "user": user, "old": expit(quality / 2)})
    frame["new"] = expit(habit + rng.normal(0, 0.1, 4000))
    frame.to_csv("p.csv")
    return frame


def test_the_gates_judge_each_metric_and_every_output_says_so(command, clicks):
    flags = (*MODELS, "--group", "user", "--no-worse-by", 0.01)
    assert [each["passed"] for each in command.score(*flags)["gates"]] == [True]
    names = ["auc", "grouped_auc", "log_loss"]
    done = command.run("report", *flags, *(f"--metric={name}" for name in names), "--out", "out")
    assert (done.exit_code, done.stderr.count(" fails ")) == (1, 1)
    found = json.loads(Path("out/report.json").read_text())
    gates, new = found["gates"], found["models"]["new"]["metrics"]
    assert [(g["metric"], g["name"], g["passed"]) for g in gates] == [
        (name, "new", name != "grouped_auc") for name in names
    ]
    assert gates[1]["value"] == new["grouped_auc"]["comparison"]["low"] < -0.1
    assert gates[2]["value"] == new["log_loss"]["comparison"]["high"] < 0
    page = Page(Path("out/report.html").read_text()).text
    assert all(gate["reason"] in text for gate in gates for text in (page, done.stdout))
    assert all(words in page for words in ("1 of 3 gates failed", "Lower grouped AUC"))
    assert all(words in done.stdout for words in ("2 of 3 gates passed", "FAILED"))


def test_a_loss_is_judged_from_above(command, clicks):
    backwards = ("p.csv", "--label=y", "--score=new", "--score=old", "--metric=log_loss")
    assert "reaches up to" in failure(command, *backwards, "--no-worse-by", 0.01)
    command.score(*backwards, "--metric=eer", "--no-worse-by", 2, "--no-worse-by", 0.5)
    loss = metrics.log_loss(clicks.y, clicks.old)
    command.score(*backwards, "--no-worse-than", loss + 1e-9)
    line = failure(command, *backwards, "--no-worse-than", loss - 1e-9)
    assert (line.count(" fails "), "'old' fails" in line) == (1, True)
    clicks.assign(old=clicks.old.round()).to_csv("p.csv")
    assert "a loss is infinite" in failure(command, *backwards, "--no-worse-by", 9)
    assert "log loss is inf" in failure(command, *backwards, "--no-worse-than", 9)


def test_min_auc_judges_the_kinds_of_auc(command, clicks):
    flags = ("p.csv", "--label=y", "--score=new", "--group=user", "--min-auc=0.7")
    assert command.score(*flags, "--metric=eer")["gates"][0]["metric"] == "auc"
    assert "its grouped AUC is 0." in failure(command, *flags, "--metric=grouped_auc")


def test_eer_min_dcf_and_a_point_by_recall(command):
    file = csv_of([0, 1, 0, 1, 0, 0, 1, 1], [1, 2, 3, 4, 0, 5, 6, 7])
    flags = (file, *COLUMNS, "--min-tpr", 1, "--p-target", 0.1)
    model = command.score(*flags)["models"]["score"]
    assert (model["eer"], model["min_dcf"], model["at_min_tpr"]["fpr"]) == (0.25, 0.5, 0.5)
    text = command.text("score", *flags)
    assert all(words in text for words in ("EER", "minDCF (0.1)", "at TPR >= 100%"))


def test_an_undefined_figure_fails(command, lowest):
    assert "is undefined" in failure(command, *MODELS, "--weight=w", "--no-worse-by", 0.9)
    for labels in ([0, 0, 0], [0, 0, 1]):
        pd.DataFrame({"y": labels, "old": [1, 2, 3], "new": [1, 2, 3]}).to_csv("p.csv")
        assert "is undefined" in failure(command, *MODELS, "--no-worse-by", 0.9)
    assert "AUC is undefined" in failure(command, csv_of([0, 0], [1, 2]), *COLUMNS, "--min-auc=0")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--min-auc=80", "--min-auc must be in [0, 1]"),
        ("--min-auc=nan", "--min-auc must be in [0, 1]"),
        ("--no-worse-by=-0.01", "must be in [0, 1)"),
        ("--no-worse-by=0.01", "pass a second --score"),
        ("--metric=f1", "--metric must be one of 'auc', 'average_precision'"),
        ("--metric=tpr", "needs --max-fpr. The choices are 'auc'"),
        ("--metric=grouped_auc", "needs --group. The choices are 'auc'"),
        ("--metric=eer --metric=eer", "given twice"),
        ("--metric=eer --metric=auc --no-worse-than=0.1", "once for each --metric: eer, auc"),
        ("--no-worse-by=0.1 --no-worse-by=0.2", "or once for each --metric"),
        ("--no-worse-than=80", "a value that auc can have"),
        ("--min-tpr=95", "--min-tpr must be in [0, 1]"),
        ("--p-target=1", "--p-target must be in (0, 1)"),
    ],
)
def test_a_gate_that_cannot_be_judged_is_bad_input(command, flag, message):
    assert message in command.refusal("absent.csv", *COLUMNS, *flag.split())

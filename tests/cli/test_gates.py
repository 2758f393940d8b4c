"""The exit status that a CI job reads."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.samples import COLUMNS, csv_of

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
    ],
)
def test_a_gate_that_cannot_be_judged_is_bad_input(command, flag, message):
    assert message in command.refusal("absent.csv", *COLUMNS, flag)

"""Predictions and labels in separate files."""

import numpy as np
import pandas as pd
import pytest

from tests.cli.samples import AUC, COLUMNS, LABELS, SCORES, USERS, assert_clean, save

FRAME = pd.DataFrame({"id": range(10), "label": LABELS, "user": USERS, "score": SCORES})
SUBMISSION = FRAME[["id", "score"]].sample(frac=1, random_state=0)
SOLUTION = FRAME[["id", "label", "user"]]
JOIN = ("a.csv", "--join", "b.csv", "--on", "id", *COLUMNS)


def write(frame, name):
    if name.endswith(".npz"):
        np.savez(name, **{column: np.array(frame[column].tolist()) for column in frame})
    else:
        getattr(frame, f"to_{name.split('.')[1].replace('xlsx', 'excel')}")(name, index=False)
    return name


@pytest.mark.parametrize(
    "names",
    [("a.csv", "b.csv"), ("a.parquet", "b.xlsx"), ("a.npz", "b.csv"), ("a.csv", "b.parquet")],
    ids=" ".join,
)
def test_a_join_gives_the_result_of_one_file(command, names):
    files = list(map(write, (SUBMISSION, SOLUTION), names))
    whole = command.score(write(FRAME, "p.csv"), *COLUMNS, "--group", "user")["models"]["score"]
    for first, second in (files, reversed(files)):
        summary = command.score(first, "--join", second, "--on=id", *COLUMNS, "--group", "user")
        assert_clean(summary)
        assert summary["models"]["score"]["interval"] == pytest.approx(whole["interval"])


def test_keys_as_people_save_them(command):
    write(SUBMISSION.astype({"id": float}), "a.csv")
    save("Answers\n\nID;Label\n" + "".join(f" {i} ;{y}\r\n" for i, y in enumerate(LABELS)), "b.csv")
    assert_clean(command.score(*JOIN))


def test_dates_as_keys(command):
    frame = FRAME.assign(id=pd.date_range("2024-03-01", periods=10))
    ours = write(frame[["id", "score"]], "a.parquet")
    assert_clean(command.score(ours, "--join", write(frame[["id", "label"]], "b.csv"), *JOIN[3:]))


def test_either_side_may_be_standard_input(command):
    command.stdin = SOLUTION.to_csv()
    assert_clean(command.score(write(SUBMISSION, "a.csv"), "--join", "-", "--on=id", *COLUMNS))
    assert "not both" in command.refusal("-", "--join", "-", "--on=id", *COLUMNS)


def test_a_key_of_two_columns(command):
    frame = FRAME.assign(visit=FRAME.groupby("user").cumcount())
    write(frame[["user", "visit", "score"]][::-1], "a.csv")
    write(frame[["user", "visit", "label"]], "b.csv")
    flags = ("a.csv", "--join", "b.csv", "--on", "user", *COLUMNS, "--group", "user")
    assert "with another --on" in command.refusal(*flags)
    assert_clean(command.score(*flags, "--on", "visit"))


def test_labels_and_scores_of_one_name(command):
    write(SUBMISSION.rename(columns={"score": "target"}), "a.csv")
    write(SOLUTION.rename(columns={"label": "target"}), "b.csv")
    summary = command.score(*JOIN[:5], "--label", "target", "--score", "target")
    assert summary["models"]["target"]["auc"] == AUC
    assert any("the labels are those of b.csv" in warning for warning in summary["warnings"])
    write(SUBMISSION.assign(target=[None, *SCORES[1:]]), "a.csv")
    assert "row 1 of a.csv" in command.refusal(*JOIN[:5], "--label=target", "--score=target")


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        ("1 2 2 3 3", "1 2 3", "a.csv has 2 repeated keys, such as '2' in row 2 of a.csv"),
        ("1 2", "1 2 1", "b.csv has 1 repeated key, such as '1' in row 1 of b.csv"),
        ("1 007 8", "1 7", "a.csv has 2 keys that b.csv lacks, such as '007' in row 2 of a.csv"),
        ("1 2", "2 1 3", "b.csv has 1 key that a.csv lacks, such as '3' in row 3 of b.csv"),
        ("1 ", "1 2", "a.csv has 1 row with no 'id' to join on, the first in row 2"),
    ],
)
def test_keys_that_do_not_pair_up_are_refused(command, ours, theirs, message):
    save("id,score\n" + "".join(f"{key},0.5\n" for key in ours.split(" ")), "a.csv")
    save("id,label\n" + "".join(f"{key},1\n" for key in theirs.split(" ")), "b.csv")
    assert message in command.refusal(*JOIN, "--nan-policy", "omit")


def test_a_refusal_names_the_row_of_the_file_that_has_the_cell(command):
    write(SUBMISSION, "a.csv")
    write(SOLUTION.assign(label=[*LABELS[:6], None, *LABELS[7:]]), "b.csv")
    assert "the first in row 7 of b.csv" in command.refusal(*JOIN)
    assert command.score(*JOIN, "--nan-policy", "omit")["counts"]["n_omitted"] == 1
    assert "Neither file has the column 'w'" in command.refusal(*JOIN, "--weight", "w")
    assert "a.csv has no column 'user'" in command.refusal(*JOIN, "--on", "user")
    assert "go together" in command.refusal(*JOIN[:3], *COLUMNS)
    assert "go together" in command.refusal("a.csv", "--on", "id", *COLUMNS)


@pytest.mark.parametrize("names", [("a.csv", "b.parquet"), ("a.npz", "b.csv")], ids=" ".join)
def test_keys_of_different_names(command, names):
    """The second file's own `id` is another column, which would match the wrong rows."""
    solution = SOLUTION.rename(columns={"id": "row"}).assign(id=range(9, -1, -1))
    ours, theirs = map(write, (SUBMISSION, solution), names)
    flags = (ours, "--join", theirs, *COLUMNS)
    assert_clean(command.score(*flags, "--on", "id=row"))
    assert "no column 'key'" in command.refusal(*flags, "--on", "id=key")
    for key in ("id=", "id=row=x"):
        assert "KEY or LEFT=RIGHT" in command.refusal(*flags, "--on", key)


def test_a_key_may_have_an_equals_sign_in_its_name(command):
    for frame, name in ((SUBMISSION, "a.csv"), (SOLUTION, "b.csv")):
        write(frame.rename(columns={"id": "k=v"}), name)
    assert_clean(command.score(*JOIN[:4], "k=v", *COLUMNS))

"""What labels, numbers and empty cells mean."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from gpuauc._cli.readers.predictions import Request, read_predictions
from tests.cli.samples import AUC, CLEAN, COLUMNS, LABELS, SCORES, assert_clean, csv_of, save
from tests.oracles import exact_auc


def spelled(negatives, positives):
    return [(positives if y else negatives)[i % len(negatives)] for i, y in enumerate(LABELS)]


@pytest.mark.parametrize(
    ("negatives", "positives"),
    [
        (["0", "0.0", " 0"], ["1", "1.0", "1 "]),
        (["-1", "\N{MINUS SIGN}1"], ["+1", "1"]),
        (["false", "False", "FALSE"], ["true", "True", "TRUE"]),
        (["no", "No", "NO"], ["yes", "Yes", "YES"]),
    ],
)
def test_standard_labels_need_no_flag(command, negatives, positives):
    assert_clean(command.score(csv_of(spelled(negatives, positives), SCORES), *COLUMNS))


@pytest.mark.parametrize(("negative", "positive"), [("Good", "Poor"), ("2", "1"), ("1", "-7")])
def test_other_labels_ask_for_the_positive(command, negative, positive):
    file = csv_of(spelled([negative], [positive]), SCORES)
    refusal = command.refusal(file, *COLUMNS)
    assert f"the labels '{positive}', '{negative}'; name the positive one with --pos" in refusal
    assert_clean(command.score(file, *COLUMNS, "--positive", positive.upper()))
    assert "is not in column 'label'" in command.refusal(file, *COLUMNS, "--positive", "9")


def test_positive_overrides_the_standard(command):
    assert_clean(command.score(csv_of(spelled([1], [0]), SCORES), *COLUMNS, "--positive", "0"))


def test_scores_given_as_labels_are_refused(command):
    refusal = command.refusal(save(CLEAN), "--label", "score", "--score", "label")
    assert "more than two labels: '0.92', '0.75'" in refusal
    assert "--label must name a column of two classes" in refusal


def test_one_class_gives_null_and_a_warning(command):
    summary = command.score(csv_of([0, 0], [1, 2]), *COLUMNS)
    assert summary["models"]["score"]["auc"] is None
    assert "no positive rows" in summary["warnings"][0]
    assert "n/a" in command.text("score", "p.csv", *COLUMNS, "--max-fpr", "0.1")


@pytest.mark.parametrize(
    "rising",
    [
        [2**53, 2**53 + 1],
        [-(2**63), 2**63 - 2, 2**63 - 1],
        [0, 2**64 - 2, 2**64 - 1],
        ["0.1", "0.10000000000000002"],
        ["-inf", "-1e308", "5e-324", "1e308", "Infinity"],
        ["1", "1.4", "1e30"],
    ],
)
def test_numbers_keep_their_order(command, rising):
    labels = [i % 2 for i in range(len(rising))]
    summary = command.score(csv_of([*labels, 1], [*rising, "NA"]), *COLUMNS, "--nan-policy=omit")
    assert summary["models"]["score"]["auc"] == exact_auc(labels, range(len(rising)))
    assert summary["models"]["score"]["tied_pairs"] == 0


def test_no_type_is_guessed_from_the_first_rows(command):
    n = 30_000
    summary = command.score(csv_of([0] * n + [1], [0] * n + [0.25]), *COLUMNS)
    assert summary["models"]["score"]["auc"] == 1


@pytest.mark.parametrize(
    "pair",
    [
        ("0.10000000000000000001", "0.10000000000000000002"),
        (2**70, 2**70 + 1),
        ("1e-500", "1e-400"),
        ("1e400", "1e500"),
    ],
)
def test_numbers_that_would_tie_are_refused(command, pair):
    refusal = command.refusal(csv_of([0, 1], pair), *COLUMNS)
    assert "which differ but would tie" in refusal
    assert all(f"'{number}'" in refusal for number in pair)


@pytest.mark.parametrize(
    "pair", [("0.1", "1.000000000000000056e-01"), ("0.5", "0.500000000000000000"), ("-0.0", "0")]
)
def test_one_number_written_two_ways_is_a_tie(command, pair):
    assert command.score(csv_of([0, 1], pair), *COLUMNS)["models"]["score"]["tied_pairs"] == 1


def test_missing_values_are_refused_or_counted(command):
    file = save(CLEAN + "1,x,\n0,x,NaN\n1,x,#N/A\n,x,0.5\nNA,x,0.5\n")
    refusal = command.refusal(file, *COLUMNS)
    assert "2 NaN or missing values, the first in row 14 of p.csv; pass --nan-policy" in refusal
    summary = command.score(file, *COLUMNS, "--nan-policy", "omit")
    assert summary["models"]["score"]["auc"] == exact_auc(LABELS, SCORES)
    assert summary["counts"]["n_omitted"] == 5
    assert "5 rows with a missing value" in command.text(
        "score", file, *COLUMNS, "--nan-policy=omit"
    )


def test_omitting_every_row_is_refused(command):
    file = csv_of([0, 1], ["", "NA"])
    assert "No row is left" in command.refusal(file, *COLUMNS, "--nan-policy", "omit")


@pytest.mark.parametrize(("cell", "shown"), [("-2", "the weight -2.0"), ("", "no weight")])
def test_bad_weights_are_refused_under_either_policy(command, cell, shown):
    file = save(f"label,score,w\n0,1,1\n1,2,{cell}\n")
    assert f"{shown} in row 2" in command.refusal(file, *COLUMNS, "--weight=w", "--nan-policy=omit")


def test_group_ids_are_text(command):
    rows = "0,x,1\n1, x,2\n0,007,1\n1,7,2\n0,Zoe\u0308,1\n1,ANN,1\n1,NA,1\n"
    flags = (save(CLEAN + rows), *COLUMNS, "--group", "user")
    assert "has the id 'NA'; if those rows have no id, pass --missing=NA" in command.refusal(*flags)
    assert command.score(*flags, "--missing=NA", "--nan-policy=omit")["counts"]["n_omitted"] == 1
    summary = command.score(*flags, "--missing=")
    assert summary["models"]["score"]["grouped_auc"]["n_groups"] == 10
    warnings = " ".join(summary["warnings"])
    assert "ids that look alike, such as 'ANN', 'ann'" in warnings


def test_a_missing_group_is_a_missing_value(command):
    file = save(CLEAN + "1, ,0.5\n")
    assert "'user' has 1 NaN or missing" in command.refusal(file, *COLUMNS, "--group", "user")
    summary = command.score(file, *COLUMNS, "--group", "user", "--nan-policy", "omit")
    assert summary["counts"]["n_omitted"] == 1


def test_spaces_that_cannot_be_seen_make_no_group(command):
    ids = ["North Road", "North\xa0Road", "North\xa0 Road\u202f", "\u200bNorth Road", "North  Road"]
    file = save("label,score,user\n" + "".join(f"{i % 2},{i},{id}\n" for i, id in enumerate(ids)))
    summary = command.score(file, *COLUMNS, "--group", "user")
    assert summary["models"]["score"]["grouped_auc"]["n_groups"] == 2
    assert "look alike, such as 'North  Road', 'North Road'" in " ".join(summary["warnings"])


def test_three_classes_are_listed_with_their_counts(command):
    file = csv_of("aaabbbbccc", SCORES)
    refusal = command.refusal(file, *COLUMNS, "--positive", "c")
    assert "'a' (3 rows), 'b' (4 rows), 'c' (3 rows)" in refusal
    assert "totals" not in refusal


def written(cells):
    return save("label;score\n" + "".join(f"{i % 2};{c}\n" for i, c in enumerate(cells)))


@pytest.mark.parametrize(
    ("cells", "readings"),
    [
        (["1,209", "453"], {"--decimal ,": [1.209, 453], "--thousands ,": [1209, 453]}),
        (["1,209", "0,453"], {"--decimal ,": [1.209, 0.453]}),
        (["1,209", "4,53"], {"--decimal ,": [1.209, 4.53]}),
        (["1,209", "453.5", "-12,34,567"], {"--thousands ,": [1209, 453.5, -1234567]}),
        (["1.209,5", "453"], {"--decimal , --thousands .": [1209.5, 453]}),
        (["1\u202f209,5", "453"], {"--decimal , --thousands ' '": [1209.5, 453]}),
        (["1'209.5", "453"], {shlex.join(["--thousands", "'"]): [1209.5, 453]}),
        (["12,5 %", "9%"], {"--decimal ,": [12.5, 9]}),
        (["1,209", "4,53", "0.5"], {}),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_each_reading_of_the_marks_that_is_advised_is_right(command, cells, readings):
    refusal = command.refusal(written(cells), *COLUMNS)
    advised = dict(re.findall(r"(--.+?) if it means ([\d.]*\d)", refusal))
    assert {flags: float(value) for flags, value in advised.items()} == {
        flags: values[0] for flags, values in readings.items()
    }
    for flags, values in readings.items():
        summary = command.score("p.csv", *COLUMNS, *shlex.split(flags))
        assert summary["models"]["score"]["auc"] == exact_auc(np.arange(len(cells)) % 2, values)


def test_a_point_under_a_decimal_comma_has_two_readings(command):
    refusal = command.refusal(written(["1.209", "453"]), *COLUMNS, "--decimal", ",")
    assert "--decimal . if it means 1.209, or --thousands . if it means 1209" in refusal


def test_thousands_marks_out_of_place_are_refused(command):
    assert "'0,453' in row 2" in command.refusal(written([1, "0,453"]), *COLUMNS, "--thousands=,")


def test_percentages_are_fractions(command):
    file = written(["40.3%", "0", "NA", "-7 %"])
    read = read_predictions(Request([file], ["label"], ["score"], nan_policy="omit"))
    assert read.scores["score"].tolist() == [0.403, 0, -0.07]
    assert "a percent sign, or none" in command.refusal(written(["40%", "41"]), *COLUMNS)


@pytest.mark.parametrize("mark", ["?", "-", "no data"])
def test_the_advice_on_a_missing_mark_settles_it(command, mark):
    file = save(CLEAN + f"1,x,{mark}\n")
    flags = shlex.split(command.refusal(file, *COLUMNS).partition("pass ")[2].rstrip("."))
    summary = command.score(file, *COLUMNS, *flags)
    assert (summary["models"]["score"]["auc"], summary["counts"]["n_omitted"]) == (AUC, 1)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_missing_marks_apply_to_every_column_and_format(command, suffix):
    frame = pd.DataFrame(
        {
            "label": [*LABELS, 9, 1, 1],
            "score": np.array([*SCORES, 0, -99.9, 0], "f8" if suffix == "csv" else "f4"),
            "user": [*"aabbccddee", "a", "a", "?"],
        }
    )
    if suffix == "npz":
        np.savez("p.npz", label=frame.label, score=frame.score, user=list(frame.user))
    else:
        getattr(frame, f"to_{suffix}")(f"p.{suffix}")
    marks = [f"--missing={mark}" for mark in ("9.0", "-99.9", "?", "0.6")]
    summary = command.score(f"p.{suffix}", *COLUMNS, "--group=user", "--nan-policy=omit", *marks)
    assert (summary["models"]["score"]["auc"], summary["counts"]["n_omitted"]) == (AUC, 3)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_classes_and_categories(command, suffix):
    columns = {"y": ["cat", "Dog", "CAT", "eel", None], "p": [0.5] * 5, "day": [30, 4, 30, 4, 4]}
    frame = pd.DataFrame(columns | {"site": ["b", None, "a", "b", "a"]})
    getattr(frame, f"to_{suffix}")(f"p.{suffix}")
    request = Request([f"p.{suffix}"], ["y"], ["p"], nan_policy="omit", texts=["site", "day"])
    read = read_predictions(request._replace(classes=["eel", "cat", "dog"]))
    assert read.labels["y"].tolist() == [1, 2, 1, 0]
    assert {
        name: [None if code is None else names[code] for code in codes.tolist()]
        for name, (codes, names) in read.texts.items()
    } == {"site": ["b", None, "a", "b"], "day": ["30", "4", "30", "4"]}
    with pytest.raises(ValueError, match="the label 'eel' in row 4"):
        read_predictions(request._replace(classes=["cat", "dog"]))

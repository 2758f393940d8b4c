"""What labels, numbers and empty cells mean."""

import pytest

from tests.cli.samples import CLEAN, COLUMNS, LABELS, SCORES, assert_clean, csv_of, save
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
    summary = command.score(save(CLEAN + rows), *COLUMNS, "--group", "user")
    assert summary["models"]["score"]["grouped_auc"]["n_groups"] == 10
    warnings = " ".join(summary["warnings"])
    assert "ids that look alike, such as 'ANN', 'ann'" in warnings
    assert "the id 'NA', which is taken as one group" in warnings


def test_a_missing_group_is_a_missing_value(command):
    file = save(CLEAN + "1, ,0.5\n")
    assert "'user' has 1 NaN or missing" in command.refusal(file, *COLUMNS, "--group", "user")
    summary = command.score(file, *COLUMNS, "--group", "user", "--nan-policy", "omit")
    assert summary["counts"]["n_omitted"] == 1

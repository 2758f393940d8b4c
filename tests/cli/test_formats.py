"""Parquet, JSON Lines, NumPy's files, and several files at once."""

import gzip
import json
import os
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from gpuauc._cli.readers import sql
from gpuauc._cli.readers.predictions import Request, read_predictions
from tests.cli.samples import CLEAN, COLUMNS, LABELS, SCORES, USERS, assert_clean, csv_of, save

WORDS = ["yes" if label else "no" for label in LABELS]


def parquet(name="p.parquet", **columns):
    pq.write_table(pa.table(columns), name)
    return name


def json_lines(labels, scores):
    return "".join(
        json.dumps({"Label": label, "score": score, "more": {"score": 0}}) + "\n"
        for label, score in zip(labels, scores, strict=True)
    )


@pytest.mark.parametrize(
    "labels",
    [
        LABELS,
        np.array(LABELS, bool),
        np.array(LABELS, np.float32),
        WORDS,
        pa.array(WORDS).dictionary_encode(),
    ],
    ids=["int64", "bool", "float32", "text", "categorical"],
)
def test_parquet_labels(command, labels):
    assert_clean(command.score(parquet(Label=labels, score=SCORES), *COLUMNS))


@pytest.mark.parametrize(
    "rising",
    [
        pa.array([2**63 - 2, 2**63 - 1, None]),
        pa.array([2**64 - 2, 2**64 - 1, None], pa.uint64()),
        pa.array([1, np.nextafter(1, 2), np.nan]),
        pa.array([Decimal(2**60), Decimal(2**60 + 1), None], pa.decimal128(30, 0)),
        pa.array([Decimal("0.25"), Decimal("0.26"), None], pa.decimal128(38, 18)),
        pa.array(["9", "10", None]),
    ],
    ids=lambda array: str(array.type),
)
def test_parquet_scores_are_not_narrowed(command, rising):
    summary = command.score(parquet(label=[0, 1, 0], score=rising), *COLUMNS, "--nan-policy=omit")
    assert summary["models"]["score"]["auc"] == 1
    assert summary["counts"]["n_omitted"] == 1


def test_parquet_decimals_that_would_tie_are_refused(command):
    scores = pa.array([Decimal("1." + "0" * 24 + last) for last in "12"], pa.decimal128(38, 25))
    assert "would tie" in command.refusal(parquet(label=[0, 1], score=scores), *COLUMNS)


def test_parquet_numbers_keep_their_dtype_and_order(command, rng):
    scores = rng.random(300_000, np.float32)
    labels = rng.integers(0, 2, scores.size)
    pq.write_table(pa.table({"y": labels, "p": scores}), "p.parquet", row_group_size=10_000)
    read = read_predictions(Request(["p.parquet"], ["y"], ["p"], group="y"))
    np.testing.assert_array_equal(read.scores["p"], scores, strict=True)
    np.testing.assert_array_equal(read.labels["y"], labels == 1)


def test_large_integer_ids_stay_apart(command):
    file = parquet(label=[0, 1, 0, 1], score=[1, 2, 3, 4], user=[2**60, 2**60, 2**60 + 1, 7])
    summary = command.score(file, *COLUMNS, "--group", "user")
    assert summary["models"]["score"]["grouped_auc"]["n_groups"] == 3


def test_fractions_name_groups(command):
    file = parquet(label=[0, 1, 0, 1, 1], score=range(5), user=[0.5, 0.5, 1.5, 1.5, np.nan])
    assert "'user' has 1 NaN" in command.refusal(file, *COLUMNS, "--group", "user")
    summary = command.score(file, *COLUMNS, "--group", "user", "--nan-policy=omit")
    assert summary["models"]["score"]["grouped_auc"] == {"mean": 1, "n_groups": 2, "n_skipped": 0}


@pytest.mark.parametrize("labels", [LABELS, WORDS, list(map(bool, LABELS))])
def test_json_lines(command, labels):
    text = json_lines(labels, SCORES)
    assert_clean(command.score(save(text, "p.jsonl"), *COLUMNS))
    assert_clean(command.score(save(gzip.compress(text.encode()), "p.ndjson.gz"), *COLUMNS))


def test_json_integers_are_not_narrowed(command):
    file = save(json_lines([0, 1], [2**63, 2**63 + 1]), "p.jsonl")
    assert command.score(file, *COLUMNS)["models"]["score"]["auc"] == 1


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (
            json_lines([0, 1], [1, 2]) + '{"Label": 1}\n',
            "p.jsonl",
            "missing value, the first in row 3",
        ),
        (json_lines([0, 1], [1, [2, 3]]), "p.jsonl", "'[2,3]' in row 2"),
        (json_lines([0, 1], [1, 2]) + '{"Label": 1', "p.jsonl", "Malformed JSON"),
        ('{"a": 1, "b": 2}\n', "p.jsonl", "its columns are 'a', 'b'"),
        ('{"label": [0, 1], "score": [1]}\n', "p.json", "save an object for each row"),
        ('{"label": {"0": 1}, "score": {"1": 2}}\n', "p.json", "save an object for each row"),
        ('{"columns": ["label"], "data": [[1]]}', "p.json", "Save an object for each row"),
        (json_lines([0, 1], [1, 2]), "p.txt", "pass --format json"),
        (b"PAR1\x15\x04\x15\xa0\x00", "p.bin", "is a Parquet file that is cut off"),
        (b"ARROW1\0\0\xff\xff", "p.feather", "is an Arrow or Feather file"),
        (b"\x80\x05\x95\0", "p.csv", "is a Python pickle"),
        (b"PK\x03\x04\0\xff", "p.csv.zip", "is a zip archive; unpack it"),
        ("[1, 2]\n", "p.json", "has no column 'label'"),
        ("", "p.jsonl", "p.jsonl is empty"),
        (CLEAN, "p.parquet", "p.parquet cannot be read"),
        (CLEAN, "p.npz", "p.npz cannot be read"),
        (CLEAN, "p.xlsx", "pass --format csv"),
        (CLEAN, "p.npy", "give it as --label or --score"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) or "\n" in value else value,
)
def test_refusals_name_the_cause(command, content, name, message):
    assert message in command.refusal(save(content, name), *COLUMNS)


def test_a_glob_joins_files_by_column_name(command):
    csv_of(LABELS[:3], SCORES[:3], "part-1.csv")
    save(
        "Score;Label\n" + "".join(f"{SCORES[i]};{LABELS[i]}\n" for i in (3, 4)) + ";\n",
        "part-2.txt",
    )
    parquet("part-3.parquet", score=SCORES[5:8], label=LABELS[5:8])
    save(json_lines(LABELS[8:], SCORES[8:]), "part-4.jsonl")
    assert_clean(command.score("part-*", *COLUMNS))
    assert_clean(command.score(*sorted(os.listdir()), "./part-1.csv", *COLUMNS))


def test_parquet_files_of_different_types_are_not_cast_to_the_first(command):
    parquet("1.parquet", label=[1], score=np.array([0.1], np.float32))
    parquet("2.parquet", label=[0, 0], score=[0.1, 0.100000001])
    assert command.score("*.parquet", *COLUMNS)["models"]["score"]["auc"] == 1


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_refusal_names_the_file_and_its_own_row(command, suffix):
    for name, scores in ((f"1.{suffix}", [1.0, 2.0]), (f"2.{suffix}", [1.0, np.nan])):
        if suffix == "csv":
            csv_of([0, 1], scores, name)
        else:
            parquet(name, label=[0, 1], score=scores)
    assert f"row 2 of 2.{suffix}" in command.refusal(f"*.{suffix}", *COLUMNS)


def test_a_path_is_only_a_path(command):
    csv_of([0, 1], [2, 1], "it's 1.csv")
    assert_clean(command.score(save(CLEAN, "it's [1].csv"), *COLUMNS))
    os.mkdir("score=3")
    assert_clean(command.score(parquet("score=3/p.parquet", label=LABELS, score=SCORES), *COLUMNS))


def test_what_is_not_a_file_is_refused(command):
    assert "There is no local file *.csv" in command.refusal("*.csv", *COLUMNS)
    assert "is a directory" in command.refusal(".", *COLUMNS)


def test_duckdb_fetches_no_extension():
    with sql.connect(2**30) as database:
        for setting in ("autoinstall_known_extensions", "autoload_known_extensions"):
            assert sql.one_row(database, f"SELECT current_setting('{setting}')") == (False,)
    with pytest.raises(duckdb.ConnectionException):
        database.execute("SELECT 1")


@pytest.mark.parametrize("labels", [LABELS, WORDS, np.array(WORDS, "S")])
def test_npz(command, labels):
    np.savez_compressed("p.npz", label=labels, score=np.array(SCORES)[:, None], user=USERS)
    assert_clean(command.score("p.npz", *COLUMNS, "--group", "user"))


def test_npy_files_are_memory_mapped(command):
    np.save("y.npy", LABELS)
    np.save("p.npy", np.array(SCORES, ">f4"))
    summary = command.score("--label", "y.npy", "--score", "p.npy")
    assert_clean(summary | {"models": {"score": summary["models"]["p.npy"]}})
    assert isinstance(
        read_predictions(Request([], ["y.npy"], ["p.npy"])).scores["p.npy"], np.memmap
    )


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.zeros(3), "'score' has 3 rows but 'label' has 2"),
        (np.zeros((2, 2)), "has shape (2, 2)"),
        (np.array(["a", "b"]), "save it as real numbers"),
        (np.array([1, None]), "Object arrays cannot be loaded"),
        (np.array([1, np.nan]), "the first in row 2 of p.npz"),
    ],
)
def test_bad_arrays_are_refused(command, scores, message):
    np.savez("p.npz", label=[0, 1], score=scores)
    assert message in command.refusal("p.npz", *COLUMNS)


def test_columns_with_no_file_are_refused(command):
    assert "No FILE is given" in command.refusal(*COLUMNS)
    assert "y.npy: No such file" in command.refusal("--label", "y.npy", "--score", "p.npy")

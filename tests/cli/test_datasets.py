"""Folders of parts, nested columns, workbooks, pipes, and names that do not tell the format."""

import gzip
import json
import os
import re
import threading
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.cli.samples import AUC, CLEAN, COLUMNS, LABELS, SCORES, USERS, assert_clean, csv_of, save

FRAME = pd.DataFrame({"label": LABELS, "user": USERS, "score": SCORES})


def auc_of(command, file, score, *flags):
    return command.score(file, "--label", "label", "--score", score, *flags)["models"][score]["auc"]


@pytest.mark.parametrize("name", ["df.parquet.gzip", "df.parquet.gz", "000000_0", "p.csv"])
def test_parquet_under_any_name(command, name):
    FRAME.to_parquet(name, compression="gzip")
    assert_clean(command.score(name, *COLUMNS))
    assert "a Parquet file; leave out --format" in command.refusal(name, *COLUMNS, "--format=csv")


def test_parquet_within_gzip(command):
    assert_clean(command.score(save(gzip.compress(FRAME.to_parquet()), "p.parquet.gz"), *COLUMNS))


def saved_as(kind):
    if kind == "npz":
        np.savez("saved.npz", label=LABELS, score=SCORES)
    elif kind == "xlsx":
        FRAME.to_excel("saved.xlsx")
    else:
        getattr(FRAME, f"to_{kind}")(f"saved.{kind}")
    return Path(f"saved.{kind}").read_bytes()


@pytest.mark.parametrize("kind", ["csv", "json", "parquet", "xlsx", "npz"])
def test_format_of_a_file_or_of_standard_input(command, kind):
    content = saved_as(kind)
    assert_clean(command.score(f"saved.{kind}", *COLUMNS))
    assert_clean(command.score(save(content, "p.npy"), *COLUMNS, "--format", kind))
    command.stdin = content
    assert_clean(command.score("-", *COLUMNS, "--format", kind))
    if kind in ("csv", "parquet"):
        assert_clean(command.score("-", *COLUMNS))
    else:
        assert "pass --format" in command.refusal("-", *COLUMNS)


def test_standard_input_is_named_and_may_be_packed(command):
    command.stdin = gzip.compress((CLEAN + "1,x,high\n").encode())
    assert "'high' in row 11 of standard input" in command.refusal("-", *COLUMNS)
    command.stdin = b""
    assert "standard input is empty" in command.refusal("-", *COLUMNS)


def test_a_named_pipe(command):
    os.mkfifo("pipe")
    threading.Thread(target=save, args=(CLEAN, "pipe"), daemon=True).start()
    assert_clean(command.score("pipe", *COLUMNS))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_as_windows_saves_it(command, encoding):
    file = save(FRAME.to_json(orient="records").encode(encoding), "p.json")
    assert_clean(command.score(file, *COLUMNS, "--encoding", encoding.removesuffix("-sig")))


def test_json_of_whole_columns(command):
    file = save(json.dumps({"label": LABELS, "score": SCORES}, indent=1), "p.json")
    assert_clean(command.score(file, *COLUMNS))


def test_a_folder_of_parts(command):
    os.makedirs("out/_temporary")
    csv_of(LABELS[:4], SCORES[:4], "out/part-0.csv")
    csv_of(LABELS[4:], SCORES[4:], "out/part-1.csv")
    save("", "out/_SUCCESS")
    assert_clean(command.score("out/part*", "out/_SUCCESS", *COLUMNS))
    save("", "out/part-2.csv")
    save(b"\0", "out/.part-0.csv.crc")
    save(CLEAN, "out/_temporary/part-3.csv")
    assert_clean(command.score("out", *COLUMNS))
    FRAME.to_parquet("out/all.parquet")
    assert "files of different kinds" in command.refusal("out", *COLUMNS)
    os.mkdir("out/_delta_log")
    assert "may hold deleted rows" in command.refusal("out", *COLUMNS)


def test_partition_columns_of_parquet(command):
    frame = FRAME.assign(user=[*USERS[:-1], None])
    frame.to_parquet("out", partition_cols=["label", "user"])
    assert_clean(command.score("out", *COLUMNS))
    assert_clean(command.score("out/**/*.parquet", *COLUMNS))
    frame.to_csv("p.csv")
    flags = (*COLUMNS, "--group", "user", "--nan-policy", "omit")
    ours, flat = (command.score(file, *flags) for file in ("out", "p.csv"))
    assert ours["counts"] == flat["counts"]
    assert ours["models"]["score"]["grouped_auc"] == flat["models"]["score"]["grouped_auc"]


def test_partition_columns_of_hive_text(command):
    for label, part in FRAME.groupby("label"):
        os.makedirs(f"out/label={label}")
        text = part[["user", "score"]].to_csv(sep="\x01", header=False, index=False)
        save(text, f"out/label={label}/000000_0")
    assert auc_of(command, "out", "2", "--no-header") == AUC


def test_a_column_that_hides_one_of_duckdb(command):
    FRAME.assign(file_index=7, file_row_number=7).to_parquet("out", partition_cols=["label"])
    assert_clean(command.score("out", *COLUMNS))


def nested(suffix):
    dense = [{"type": 1, "size": None, "indices": None, "values": [1 - s, s]} for s in SCORES]
    frame = FRAME.assign(
        probs=[[1 - s, s] for s in SCORES],
        one=[[s] for s in SCORES],
        pred=[{"a": s, "more": [{"b": s}]} for s in SCORES],
        vector=dense,
        **{"pred.c": SCORES},
    )
    if suffix == "jsonl":
        frame.to_json("p.jsonl", orient="records", lines=True)
    else:
        getattr(frame, f"to_{suffix}")(f"p.{suffix}")
    return f"p.{suffix}"


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_items_of_lists_and_structs(command, suffix):
    for score in ("pred.more[0].b", "pred.c"):
        assert auc_of(command, nested(suffix), score) == AUC


@pytest.mark.parametrize(
    ("suffix", "column"),
    [
        *((s, c) for s in ("parquet", "jsonl") for c in ("probs", "one", "pred", "vector")),
        ("csv", "probs"),
    ],
)
def test_the_item_that_a_refusal_shows_is_the_score(command, suffix, column):
    refusal = command.refusal(nested(suffix), "--label", "label", "--score", column)
    item = re.search(r"as in '(.+?)'", refusal)[1]
    assert auc_of(command, f"p.{suffix}", item, "--normalization=none") == AUC


@pytest.mark.parametrize(
    ("suffix", "score", "message"),
    [
        ("parquet", "probs[2]", "'probs[2]' has no value in any"),
        ("parquet", "pred.z", "its columns are 'a', 'more'"),
        ("parquet", "score[0]", "type DOUBLE has no item [0]"),
        ("jsonl", "pred.z", "'pred.z' has no value in any"),
        ("csv", "score[0]", "'score' is no list"),
        ("csv", "probs[2]", "lacks the item [2]"),
    ],
)
def test_an_item_that_is_not_there(command, suffix, score, message):
    assert message in command.refusal(nested(suffix), "--label", "label", "--score", score)


def test_a_map(command):
    pairs = pa.array([[("fraud", s)] for s in SCORES], pa.map_(pa.string(), pa.float64()))
    pq.write_table(pa.table({"label": LABELS, "p": pairs}), "p.parquet")
    assert "as in 'p.fraud'" in command.refusal("p.parquet", "--label=label", "--score=p")
    assert auc_of(command, "p.parquet", "p.fraud") == AUC


def test_sparse_vectors_of_spark(command):
    rows = [([0], [1.0]), ([0, 1], [0.5, 0.5]), ([1], [0.25])]
    vectors = [{"type": 0, "size": 2, "indices": i, "values": v} for i, v in rows]
    pd.DataFrame({"label": [0, 0, 1], "p": vectors}).to_parquet("p.parquet")
    assert auc_of(command, "p.parquet", "p[1]") == 0.5


def test_items_of_arrays(command):
    probs = np.column_stack([np.subtract(1, SCORES), np.add(1, SCORES)]) / 2
    np.savez("p.npz", label=LABELS, probs=probs)
    assert "as in 'probs[1]'" in command.refusal("p.npz", "--label=label", "--score=probs")
    assert auc_of(command, "p.npz", "probs[1]") == AUC
    np.save("y.npy", LABELS)
    np.save("p.npy", probs)
    assert command.score("--label=y.npy", "--score=p.npy[1]")["models"]["p.npy[1]"]["auc"] == AUC


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("p.xlsx")
    return "p.xlsx"


SHEET = [["Run 7"], [], [None, *FRAME], *([None, *row] for row in FRAME.itertuples(index=False))]


def test_a_workbook_with_notes_and_a_title(command):
    file = workbook(Notes=[["The label is 1 for fraud."]], Data=SHEET)
    assert_clean(command.score(file, *COLUMNS, "--group", "user"))
    assert_clean(command.score(file, *COLUMNS, "--decimal", ",", "--encoding", "utf-16"))


def test_several_sheets_ask_for_one(command):
    file = workbook(Old=[*SHEET, [None, 1, "x", "high"]], New=SHEET)
    assert "sheets 'Old', 'New'; choose one with --sheet" in command.refusal(file, *COLUMNS)
    assert_clean(command.score(file, *COLUMNS, "--sheet", "new"))
    assert "row 11 of p.xlsx (sheet 'Old')" in command.refusal(file, *COLUMNS, "--sheet", "Old")
    assert "no sheet 'x'; it has" in command.refusal(file, *COLUMNS, "--sheet", "x")

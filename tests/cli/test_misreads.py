"""Files that a library alone would misread give the right figures, or are refused."""

import csv
import gzip
import io
import json
import os
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from gpuauc._cli.readers import delimited, lines, predictions
from gpuauc._cli.readers.predictions import Request, read_predictions
from tests.cli.samples import AUC, CLEAN, COLUMNS, LABELS, SCORES, assert_clean, csv_of, save
from tests.cli.test_commands import python
from tests.cli.test_formats import json_lines, parquet

WRONG = sorted(SCORES)


def with_notes(notes, **dialect):
    """The note is between the columns, and each row's score is its number."""
    with open("p.csv", "w", newline="", encoding="utf-8") as file:
        rows = ((row % 2, note, row) for row, note in enumerate(notes))
        csv.writer(file, **dialect).writerows([("label", "note", "score"), *rows])
    return "p.csv"


def assert_every_row(file, n_rows):
    scores = read_predictions(Request([file], ["label"], ["score"])).scores["score"]
    np.testing.assert_array_equal(scores, np.arange(n_rows))


def slice_sizes(summary):
    (slices,) = summary["models"]["score"]["slices"].values()
    return {each["name"]: each["n_rows"] for each in slices}


def test_quoted_lines_that_look_like_rows_in_a_file_for_several_threads(command):
    assert_every_row(with_notes(["log\n" + f"1,{'x' * 90},5\n" * 30] * 4000), 4000)


@pytest.mark.parametrize("separator", ",\t;")
def test_any_cells_in_blocks_of_any_size(command, rng, monkeypatch, separator):
    parts = ['"', '""', "\n", "\r\n", "\n\n", separator, " ", "é", "# ", f"1{separator}7\n"]
    for size, quoting in [(1, csv.QUOTE_ALL), (23, csv.QUOTE_MINIMAL), (400, csv.QUOTE_MINIMAL)]:
        monkeypatch.setattr(lines, "_BLOCK_CHARACTERS", size)
        monkeypatch.setattr(delimited, "_PIECE_BYTES", 1000)
        notes = ["".join(rng.choice(parts, rng.integers(6))) for _ in range(150)]
        assert_every_row(with_notes(notes, delimiter=separator, quoting=quoting), 150)


def test_inch_marks_beside_quoted_line_breaks(command):
    text = CLEAN.replace("ann", '5" nail').replace("Zoë", '"one\ntwo"')
    found = command.score(save(text), *COLUMNS, "--by", "user")
    assert_clean(found)
    assert slice_sizes(found) == {'5" nail': 2, "bo": 3, "one two": 2, "di": 2, "ed": 1}
    assert "line 14, '1,0.5', has fewer" in command.refusal(save(text + "1,0.5\n"), *COLUMNS)


@pytest.mark.parametrize("n_after", [0, 1, 3000])
def test_an_open_quote_in_the_last_column_loses_no_rows_in_silence(command, n_after):
    text = "label,score,note\n" + "0,1,a\n" * 500 + '1,2,"oops\n' + "1,0,a\n" * n_after
    assert """line 502, '1,2,"oops', has a stray quote""" in command.refusal(save(text), *COLUMNS)


def test_rows_are_checked_against_the_lines(command):
    text = 'label,a,score,b,c\n0,5" nail,1,"one\ntwo",3" tack\n1,x,2,y,z\n'
    assert "3 lines gave 2 rows" in command.refusal(save(text), *COLUMNS)


@pytest.mark.parametrize(("row", "cell"), [(0, "words"), (250, "word "), (299, "a line\n")])
def test_a_document_beside_its_score(command, row, cell):
    notes = [cell * (450_000 if index == row else 1) for index in range(300)]
    assert_every_row(with_notes(notes), 300)


@pytest.mark.parametrize(("row", "cell"), [(1, "x"), (250, "x"), (250, "é"), (250, "x\n")])
def test_a_row_past_the_limit(command, monkeypatch, row, cell):
    for module in (lines, delimited):
        monkeypatch.setattr(module, "MAX_ROW_BYTES", 1000)
    file = with_notes([cell * (1200 // len(cell.encode())) * (i == row) for i in range(300)])
    assert f"line {row + 2} is longer than the" in command.refusal(file, *COLUMNS)


@pytest.mark.parametrize("form", ["{}\n{}", "[{},\n{}]"])
def test_a_long_object_in_json(command, form):
    rows = [{"label": 0, "score": 1}, {"label": 1, "score": 2, "page": "x" * 34_000_000}]
    file = save(form.format(*map(json.dumps, rows)), "p.json")
    assert command.score(file, *COLUMNS)["counts"]["n_rows"] == 2


@pytest.mark.parametrize("name", ["p.jsonl", "p.csv"])
def test_packed_files_are_checked_to_their_end(command, name):
    text = CLEAN + "0,a,1\n" * 20_000 if name == "p.csv" else json_lines(LABELS, SCORES) * 3000
    zstd = pa.Codec("zstd")
    halves = [half.encode() for half in (text[:70_001], text[70_001:])]
    n_rows = text.count("\n") - (name == "p.csv")
    for pack in (gzip.compress, lambda half: bytes(zstd.compress(half))):
        packed = b"".join(map(pack, halves))
        assert command.score(save(packed, name), *COLUMNS)["counts"]["n_rows"] == n_rows
        assert "cannot be read" in command.refusal(save(packed[:-3], name), *COLUMNS)
    packed = bytearray(gzip.compress(text.encode()))
    packed[-6] ^= 1
    assert "CRC check failed" in command.refusal(save(bytes(packed), name), *COLUMNS)


def test_a_json_array_that_is_cut_between_rows(command):
    file = save("[" + json_lines(LABELS, SCORES).replace("\n", ",\n"), "p.json")
    assert "p.json is cut off" in command.refusal(file, *COLUMNS)


def test_parquet_names_that_differ_in_case(command):
    flipped = [1 - label for label in LABELS]
    pred = [{"P": w, "p": s, "l": [{"x": w, "X": s}]} for w, s in zip(WRONG, SCORES, strict=True)]
    file = parquet(LABEL=flipped, label=LABELS, Score=WRONG, score=SCORES, score_1=WRONG, pred=pred)
    for name in ("score", "pred.p", "pred.l[0].X"):
        assert command.score(file, "--label=label", "--score", name)["models"][name]["auc"] == AUC
    assert "could mean ('Score', 'score')" in command.refusal(
        file, "--label=label", "--score=SCORE"
    )
    parquet("q.parquet", label=LABELS, score=SCORES, Score=WRONG)
    assert command.score("*.parquet", *COLUMNS)["models"]["score"]["auc"] == AUC


def test_json_keys_that_differ_in_case(command):
    rows = [{"label": y, "Score": -s, "score": s} for y, s in zip(LABELS, SCORES, strict=True)]
    file = save(json.dumps(rows), "p.json")
    assert_clean(command.score(file, *COLUMNS))
    assert "differ only in case" in command.refusal(file, *COLUMNS, "--score", "Score")


def test_wide_decimals_are_refused_only_where_they_are_used(command):
    wide = pa.array([Decimal(1)] * 10, pa.decimal256(76, 38))
    pred = pa.StructArray.from_arrays([wide, pa.array(SCORES)], ["wide", "p"])
    items = pa.ListArray.from_arrays(range(11), wide)
    file = parquet(label=LABELS, wide=wide, pred=pred, items=items)
    assert command.score(file, "--label=label", "--score=pred.p")["models"]["pred.p"]["auc"] == AUC
    for name in ("wide", "pred.wide", "items[0]"):
        assert "decimals of 76 digits" in command.refusal(file, "--label=label", "--score", name)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such names")
@pytest.mark.parametrize("name", ["a\\*.parquet", "a\\[b].jsonl", "a\\b?.parquet"])
def test_a_backslash_is_part_of_a_name(command, name):
    os.mkdir("a")
    for path, scores in ((name, SCORES), (name.replace("\\", "/"), WRONG)):
        if name.endswith("jsonl"):
            save(json_lines(LABELS, scores), path)
        else:
            parquet(path, label=LABELS, score=scores)
    assert_clean(command.score(name, *COLUMNS))


@pytest.mark.parametrize("log", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_no_way_into_a_table_with_a_log_pools_its_deleted_rows(command, log):
    for folder in ("t/data", f"t/{os.path.dirname(log)}"):
        os.makedirs(folder)
    save("{}", f"t/{log}")
    parts = [parquet(f"t/data/{part}.parquet", label=LABELS, score=SCORES) for part in "ab"]
    for files in (["t"], ["t/data"], ["t/**/*.parquet"], parts):
        assert "may hold deleted rows" in command.refusal(*files, *COLUMNS)
    assert_clean(command.score(parts[0], *COLUMNS))


def test_long_doubles_keep_their_order(command):
    step = np.finfo(np.longdouble).eps
    np.save("y.npy", [0, 1, 0, 1, 1])
    np.save("p.npy", np.array([1, 1 + step, 1 + 2 * step, 1 + 3 * step, np.longdouble("-9.9")]))
    flags = ("--label=y.npy", "--score=p.npy", "--missing=-9.9", "--nan-policy=omit")
    assert command.score(*flags)["models"]["p.npy"]["auc"] == 0.75


def test_the_parent_of_a_linked_folder(command):
    os.makedirs("runs/7")
    os.symlink("runs/7", "latest")
    parquet("runs/p.parquet", label=LABELS, score=SCORES)
    parquet("p.parquet", label=LABELS, score=WRONG)
    assert_clean(command.score("latest/../p.parquet", *COLUMNS))


@pytest.mark.parametrize("cell", ["1_5", "0.2_5", "1e1_0", "+-0.5", "+-inf", "+\N{MINUS SIGN}2"])
def test_what_only_a_parser_takes_for_a_number(command, cell):
    for other in (1, "NA"):
        file = csv_of([0, 1, 1], [other, 2, cell])
        assert f"{cell!r} in row 3" in command.refusal(file, *COLUMNS, "--missing=15")


def test_an_underscore_makes_another_label(command):
    assert "more than two labels" in command.refusal(csv_of([0, 1, "0_1"], [1, 2, 3]), *COLUMNS)


def test_time_stamps_are_named_in_utc_on_any_computer(command):
    days = [datetime(2025, 1, 1 + row % 2, 23, tzinfo=UTC) for row in range(10)]
    flags = (parquet(label=LABELS, score=SCORES, day=days), *COLUMNS, "--by=day", "--json")
    done = python("-m", "gpuauc", "score", *flags, TZ="Asia/Bangkok", LC_ALL="th_TH.UTF-8")
    expected = {"2025-01-01 23:00:00+00": 5, "2025-01-02 23:00:00+00": 5}
    assert slice_sizes(json.loads(done.stdout)) == expected


def sheet_of(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("p.xlsx")
    return book


def test_a_merged_cell_is_in_each_of_its_rows(command):
    rows = [("x", site, *row) for site, *row in zip("aaaabbbbcd", LABELS, SCORES, strict=True)]
    head = [["Run 7"], ["note", "site", "label", "score"]]
    sheet_of([*head, *rows], ["A1:D1", "B3:B6", "B7:B10", "C6:C7", "A11:B11"])
    found = command.score("p.xlsx", *COLUMNS, "--by", "site")
    assert_clean(found)
    assert slice_sizes(found) == {"a": 4, "b": 4, "x": 1, "d": 1}


def test_a_record_that_is_merged_over_two_rows_counts_once(command):
    rows = [
        row
        for each in [("label", "score"), *zip(LABELS, SCORES, strict=True)]
        for row in (each, ())
    ]
    sheet_of(
        rows, [f"{column}{top}:{column}{top + 1}" for column in "AB" for top in range(1, 22, 2)]
    )
    assert_clean(command.score("p.xlsx", *COLUMNS))


def test_merged_cells_of_opendocument(command):
    def cell(text, span=""):
        inside = f'{span} office:value-type="string"><text:p>{text}</text:p>'
        return f"<table:table-cell {inside}</table:table-cell>"

    sites = [
        cell("site"),
        cell("a", 'table:number-rows-spanned="2"'),
        "<table:covered-table-cell/>",
    ]
    rows = "".join(
        f"<table:table-row>{site}{cell(label)}{cell(score)}</table:table-row>"
        for site, label, score in zip(sites, ["label", 0, 1], ["score", 1, 2], strict=True)
    )
    with zipfile.ZipFile("p.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    assert command.score("p.ods", *COLUMNS)["models"]["score"]["auc"] == 1
    assert "has merged cells" in command.refusal("p.ods", *COLUMNS, "--by", "site")


def test_odd_cells_and_damage_in_a_workbook(command):
    rows = [(label, "a|b", score) for label, score in zip(LABELS, SCORES, strict=True)]
    book = sheet_of([("label", "note", "score"), *rows])
    old = zipfile.ZipFile(io.BytesIO(Path("p.xlsx").read_bytes()))
    with zipfile.ZipFile("p.xlsx", "w") as new:  # Not packed, so that a digit can be changed.
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"a|b", b"a_x000D_b"))
    assert_clean(command.score("p.xlsx", *COLUMNS))
    save(Path("p.xlsx").read_bytes().replace(b">0.92<", b">0.02<"), "p.xlsx")
    assert "fails a checksum" in command.refusal("p.xlsx", *COLUMNS)
    for value in (3e15, -3e15):
        book.active["B5"], book.active["B5"].number_format = value, "[mm]:ss"
        book.save("p.xlsx")
        assert "too large for the duration" in command.refusal("p.xlsx", *COLUMNS)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npz"])
def test_too_many_values_are_refused_by_their_count(command, monkeypatch, suffix):
    monkeypatch.setattr(predictions, "MAX_SLICES", 50)
    rows = np.arange(12_000)
    columns = {"label": rows % 2, "score": rows, "id": np.char.add("u", rows.astype(str))}
    if suffix == "npz":
        np.savez("p.npz", **columns)
    else:
        getattr(pd.DataFrame(columns), f"to_{suffix}")(f"p.{suffix}")
    for name in ("id", "score"):
        refusal = command.refusal(f"p.{suffix}", *COLUMNS, "--by", name)
        assert f"--by {name!r} has 12,000 distinct values" in refusal
    assert "labels: 12,000" in command.refusal(f"p.{suffix}", "--label=id", "--score=score")
    classes = ("--class=a=score", "--class=b=label")
    assert "12,000 labels" in command.refusal(f"p.{suffix}", "--label=id", *classes)


@pytest.mark.parametrize("option", ["--label=user", "--min-auc=0.5", "--join=p.csv", "--out=b"])
def test_an_option_of_one_value_is_not_repeated(command, option):
    words = (save(CLEAN), "--score=score", option, "--json", "--json", option)
    refusal = command.refusal(*words, subcommand="report" if "--out" in option else "score")
    assert f"{option.partition('=')[0]} is given 2 times" in refusal

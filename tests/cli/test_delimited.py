"""Delimited text as people save it gives the clean file's result, or names the cause."""

import bz2
import csv
import gzip
import lzma
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from gpuauc._cli.readers import delimited, lines
from tests.cli.samples import AUC, CLEAN, COLUMNS, LABELS, SCORES, USERS, assert_clean, save

HEADER, BODY = CLEAN.split("\n", 1)
ROWS = BODY.splitlines(keepends=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def with_line(line, after=3):
    return "".join([HEADER, "\n", *ROWS[:after], line, "\n", *ROWS[after:]])


SAVED = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "LF then CRLF": HEADER + "\n" + BODY.replace("\n", "\r\n"),
    "CRLF then LF, under a title": "Run 7\r\n\r\n" + HEADER + "\r\n" + BODY,
    "no final newline": CLEAN.rstrip(),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "quotes after a byte-order mark": "\ufeff" + re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "separators within quotes": CLEAN.replace("ann", '"a, ""n""\nn; x"'),
    "a hash within a cell": CLEAN.replace("ann", "#1"),
    "blank lines": "\n\n" + CLEAN.replace("\n", "\n\n"),
    "a line of spaces": with_line("   "),
    "an empty row": with_line(",,") + ",,\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a title": "Predictions of March\n\n" + CLEAN,
    "a padded title": "Predictions,,\nRun,7,\n,,\n" + CLEAN,
    "a title that names the columns": "The label and score of each user\n" + CLEAN,
    "a title of two lines": '"Predictions\nof March",,\n' + CLEAN,
    "Excel's sep line": "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "numpy.savetxt's header": "# " + CLEAN,
    "case and spaces in names": " LABEL ,User,Score \n" + BODY,
    "an unnamed index": "," + HEADER + "\n" + "".join(f"{i},{r}" for i, r in enumerate(ROWS)),
    "a typeset minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "backslash escapes": CLEAN.replace("ann", r'"\"a\", n\\"').replace("bo", r'"5\""'),
    "a backslash that ends a cell": CLEAN.replace("ann", r'"C:\"').replace("bo", r'"a\""b"'),
    "aligned": "".join("{:>6} {:>5} {:>7}\n".format(*r) for r in csv.reader([HEADER, *ROWS])),
    "percent signs": re.sub(r"0\.(\d\d)", r"\1 %", CLEAN),
    "a column named #": "#," + HEADER + "\n" + "".join(f"#{i},{r}" for i, r in enumerate(ROWS)),
    "a comment that repeats the header": "# label user score\n" + CLEAN,
    "a row of quoted blanks": with_line('""," ",""'),
    "exponents": CLEAN.replace("0.92", "9.2E-01"),
}


@pytest.mark.parametrize("form", SAVED)
def test_forms_give_the_clean_result(command, form):
    assert_clean(command.score(save(SAVED[form]), *COLUMNS))


@pytest.mark.parametrize("name", ["p.csv.gz", "p.tsv.gz", "P.CSV.GZ"])
def test_gzip(command, name):
    assert_clean(command.score(save(gzip.compress(SAVED["tabs"].encode()), name), *COLUMNS))


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, pa.Codec("zstd").compress]
)
def test_compression_whatever_the_name(command, pack):
    assert_clean(command.score(save(bytes(pack(CLEAN.encode()))), *COLUMNS))


def test_a_cut_off_gzip_file_is_refused(command):
    packed = gzip.compress((CLEAN + "".join(f"0,u,{i}\n" for i in range(50_000))).encode())
    assert "p.csv.gz cannot be read" in command.refusal(save(packed[:-999], "p.csv.gz"), *COLUMNS)


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (EUROPEAN, "'0,92' in row 1 of p.csv", ("--decimal", ",")),
        (
            CLEAN.replace("0.92", "0.92\xa0").encode("latin-1"),
            "not utf-8",
            ("--encoding", "latin-1"),
        ),
        (CLEAN.encode("utf-16"), "is not utf-8 text", ("--encoding", "utf-16")),
        ("1,x,0.5\n" + CLEAN, "line 1 looks like data", ("--skip", "1")),
        ("x\n" * 300 + CLEAN, "has no column 'label'", ("--skip", "300")),
    ],
    ids=["decimal", "latin-1", "utf-16", "data above the header", "long title"],
)
def test_the_flag_that_a_refusal_names_settles_it(command, content, cause, flags):
    refusal = command.refusal(save(content), *COLUMNS)
    assert cause in refusal
    assert flags[0] in refusal
    assert_clean(command.score("p.csv", *COLUMNS, *flags))


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", (), "p.csv is empty"),
        (HEADER, (), "p.csv has no rows"),
        (CLEAN, ("--skip", "99"), "is empty after --skip 99"),
        (CLEAN, ("--score", "p"), "no column 'p'; its columns are 'label', 'user', 'score'"),
        ("Title\nY;P\n1;2\n", (), "no column 'label'; its columns are 'Y', 'P'"),
        (CLEAN.replace("user", "score"), (), "2 columns that 'score' could mean"),
        ("label,Score,SCORE\n" + BODY, (), "could mean ('Score', 'SCORE')"),
        (with_line("1,0.5"), (), "line 5, '1,0.5', has fewer cells"),
        (with_line("1,x,0,5"), (), "line 5, '1,x,0,5', has more cells"),
        (with_line('1,"x,0.5'), (), "has a stray quote"),
        (with_line("# a remark"), (), "'# a remark', has fewer cells"),
        (with_line("1,x,high"), (), "'high' in row 4 of p.csv, which is not a number"),
        (with_line("1,x,50%"), (), "'50%' in row 4"),
        (with_line(HEADER), (), "'label' is in row 4"),
        (CLEAN + "Total,,5.08\n", (), "'Total' is in row 11 of p.csv; remove any totals row"),
        (CLEAN + "4,Total,5.08\n", ("--positive", "1"), "'4' is in row 11"),
        (with_line(",x,"), (), "'label' has 1 NaN or missing value, the first in row 4"),
        (EUROPEAN + "1;x;1.234\n", ("--decimal", ","), "'1.234' in row 11"),
        (CLEAN, ("--encoding", "klingon"), "'klingon' is not a text encoding"),
        (CLEAN, ("--encoding", "base64"), "'base64' is not a text encoding"),
        ('"Run 7\n' + CLEAN, (), "If a quote in or above the header is not closed"),
        (CLEAN, ("--thousands", "."), "pass --decimal , too"),
        (CLEAN + " " * (len(CLEAN.encode()) % 2), ("--encoding", "utf-16"), "another --encoding"),
        ("# only a remark\n", ("--no-header",), "p.csv is empty"),
        (bz2.compress(CLEAN.encode())[:-12] + b"x" * 12, (), "p.csv cannot be read"),
        (CLEAN, ("--thousands", "x"), "--thousands must be one of"),
        (bytes(range(256)), (), "p.csv"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) and "\n" not in value else "",
)
def test_refusals_name_the_cause(command, content, flags, message):
    assert message in command.refusal(save(content), *COLUMNS, *flags)


def test_a_bad_line_is_never_omitted(command):
    refusal = command.refusal(save(with_line("1,0.5")), *COLUMNS, "--nan-policy", "omit")
    assert "has fewer cells" in refusal


def test_an_exact_name_beats_one_that_differs_in_case(command):
    assert_clean(command.score(save(CLEAN.replace("user", "Score")), *COLUMNS))


def test_underscores_match_spaces(command):
    summary = command.score(save("True Label,p\n0,1\n1,2\n"), "--label=true_label", "--score=p")
    assert summary["models"]["p"]["auc"] == 1


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "gb18030", "utf-32", "cp037"])
def test_any_encoding(command, encoding):
    file = save(CLEAN.replace("user", "usér").encode(encoding))
    flags = (*COLUMNS, "--group", "usér")
    assert "pass the --encoding that it was saved in" in command.refusal(file, *flags)
    summary = command.score(file, *flags, "--encoding", encoding)
    assert_clean(summary)
    assert summary["models"]["score"]["grouped_auc"]["n_groups"] == 5


def test_utf_16_needs_no_byte_order_mark(command):
    assert_clean(command.score(save(CLEAN.encode("utf-16-le")), *COLUMNS, "--encoding=utf-16"))


def test_only_the_columns_in_use_must_be_text(command):
    file = save(CLEAN.encode("latin-1"))
    assert_clean(command.score(file, *COLUMNS))
    assert "line 7, '1,Zo" in command.refusal(file, *COLUMNS, "--group", "user")


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        BODY.replace(",", " "),
        BODY.replace(",", "\t").replace("ann", "a, b"),
        "".join(f"  {row[0]:>3} {row[1]:>5} {row[2]:>6}\n" for row in csv.reader(ROWS)),
        "# made by savetxt\n" + BODY + "# the end\n",
        BODY.replace(",", "\x01").replace("ann", '"ann').replace("bo", "\\N"),
        BODY.replace("ann", r'"a \"n\", n"'),
    ],
    ids=["commas", "spaces", "tabs", "aligned", "comments", "Hive", "Spark"],
)
def test_no_header(command, content):
    summary = command.score(save(content), "--no-header", "--label", "1", "--score", "3")
    assert_clean(summary | {"models": {"score": summary["models"]["3"]}})


@pytest.mark.parametrize("separator", ", ")
@pytest.mark.parametrize("flags", [COLUMNS, ("--label", "1", "--score", "3")])
def test_a_missing_header_is_named(command, flags, separator):
    assert "pass --no-header" in command.refusal(save(BODY.replace(",", separator)), *flags)


def test_no_header_with_a_decimal_comma(command):
    file = save(EUROPEAN.split("\n", 1)[1])
    summary = command.score(file, "--no-header", "--label=1", "--score=3", "--decimal=,")
    assert summary["models"]["3"]["auc"] == AUC


@pytest.mark.parametrize(
    "how",
    [
        {"header": "label score"},
        {"header": "label,score"},
        {"header": "label score", "delimiter": ","},
        {"header": "Run 7\nlabel\tscore", "delimiter": "\t", "footer": "the end"},
        {"header": "label score", "fmt": "%8.3f"},
        {"header": "label score", "comments": ""},
    ],
    ids=str,
)
def test_savetxt(command, how):
    np.savetxt("p.txt", np.column_stack([LABELS, SCORES]), **how)
    assert_clean(command.score("p.txt", *COLUMNS))


@pytest.mark.parametrize("separator", " \t,")
def test_write_table_of_r(command, separator):
    users = [r"say \"no\" twice", *USERS[1:]]
    rows = zip(range(1, 11), LABELS, users, SCORES, strict=True)
    lines = ['"label"|"user"|"score"\n', *('"{}"|{}|"{}"|{}\n'.format(*row) for row in rows)]
    summary = command.score(save("".join(lines).replace("|", separator)), *COLUMNS)
    assert_clean(summary)
    assert not any("one more cell" in warning for warning in summary["warnings"])


def test_row_names_without_quotes_are_pointed_out(command):
    pd.DataFrame({"label": LABELS, "score": SCORES}).to_csv("p.csv", index_label=False)
    summary = command.score("p.csv", *COLUMNS)
    assert_clean(summary)
    assert any("the first was left out" in warning for warning in summary["warnings"])


def test_decimal_commas_are_not_taken_for_row_names(command):
    file = save("id,label,score\n1,0,0,25\n2,1,1,50\n3,1,0,75\n")
    assert "line 2, '1,0,0,25', has more cells" in command.refusal(file, *COLUMNS)


def test_a_file_of_many_pieces(command, monkeypatch):
    monkeypatch.setattr(lines, "_BLOCK_CHARACTERS", 5)
    monkeypatch.setattr(delimited, "_PIECE_BYTES", 1)
    assert_clean(command.score(save(CLEAN.replace("bo", '"one\ntwo, three\nfour"')), *COLUMNS))
    assert "line 10, '1,0.5'" in command.refusal(save(with_line("1,0.5", after=8)), *COLUMNS)

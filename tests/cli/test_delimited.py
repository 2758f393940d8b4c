"""Delimited text as people save it gives the clean file's result, or names the cause."""

import gzip
import re

import pytest

from tests.cli.samples import CLEAN, COLUMNS, assert_clean, save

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
    "exponents": CLEAN.replace("0.92", "9.2E-01"),
}


@pytest.mark.parametrize("form", SAVED)
def test_forms_give_the_clean_result(command, form):
    assert_clean(command.score(save(SAVED[form]), *COLUMNS))


@pytest.mark.parametrize("name", ["p.csv.gz", "p.tsv.gz", "P.CSV.GZ"])
def test_gzip(command, name):
    assert_clean(command.score(save(gzip.compress(SAVED["tabs"].encode()), name), *COLUMNS))


def test_a_cut_off_gzip_file_is_refused(command):
    packed = gzip.compress((CLEAN + "".join(f"0,u,{i}\n" for i in range(50_000))).encode())
    assert "p.csv.gz cannot be read" in command.refusal(save(packed[:-999], "p.csv.gz"), *COLUMNS)


@pytest.mark.parametrize(
    ("content", "cause", "flags"),
    [
        (EUROPEAN, "'0,92' in row 1 of p.csv", ("--decimal", ",")),
        (CLEAN.encode("latin-1"), "is not utf-8 text", ("--encoding", "latin-1")),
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
        (CLEAN, ("--encoding", "klingon"), "--encoding must be utf-8, utf-16 or latin-1"),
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


@pytest.mark.parametrize(
    "content",
    ["label  score\n    0    0.1\n    1   0.25\n", '"label" "score"\n"1" 0 0.1\n"2" 1 0.4\n'],
)
def test_printed_tables_are_refused_with_the_remedy(command, content):
    assert "save the file as CSV" in command.refusal(save(content, "p.txt"), *COLUMNS)

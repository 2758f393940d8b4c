"""The options that ``gpuauc score`` and ``gpuauc report`` share."""

# Typer reads these annotations as it runs, so they are not postponed.

from dataclasses import dataclass
from typing import Annotated, Literal

from typer import Argument, Option

from gpuauc._report.report import DEFAULT_CONFIDENCE_LEVEL

Format = Literal["csv", "tsv", "parquet", "json", "jsonl", "excel", "xlsx", "npz"]


@dataclass(frozen=True, kw_only=True)
class Options:
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE",
            help="CSV or TSV, Parquet, JSON or Excel; folders or globs of them; one .npz; or - for "
            "standard input. With no FILE, each COL is the path of a .npy file.",
            show_default=False,
        ),
    ] = None
    labels: Annotated[list[str], Option("--label", metavar="COL", help="The true labels.")]
    scores: Annotated[
        list[str] | None,
        Option(
            "--score",
            metavar="COL",
            help="A model's scores, higher for positives, or an item such as 'probs[1]' or pred.a. "
            "Repeat it to test others against the first.",
        ),
    ] = None
    classes: Annotated[
        list[str] | None,
        Option(
            "--class",
            metavar="VALUE=COL",
            help="In place of --score, for several classes: one label, and the column of its "
            "probability or logit. Repeat it for every class.",
        ),
    ] = None
    multilabel: Annotated[
        bool,
        Option(
            "--multilabel",
            help="Each row has several labels: repeat --label, with a --score for each in turn.",
        ),
    ] = False
    normalization: Annotated[
        Literal["softmax", "none"] | None,
        Option(
            help="For --class or an item of a list: take the softmax of logits, or rank the scores "
            "as they are. Probabilities need neither."
        ),
    ] = None
    positive: Annotated[
        str | None,
        Option(
            metavar="VALUE",
            help="The positive label, unless they are 0/1, -1/1, true/false or yes/no.",
        ),
    ] = None
    weight: Annotated[
        str | None, Option(metavar="COL", help="Row weights. Intervals then need --weight-type.")
    ] = None
    weight_type: Annotated[
        Literal["frequency", "sampling"] | None,
        Option(help="Whether a weight counts identical rows, or is a survey's or a sample's."),
    ] = None
    by: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give the figures of each subgroup in this column. Repeatable."),
    ] = None
    group: Annotated[
        str | None,
        Option(
            metavar="COL",
            help="Each row's user, patient or image, whose rows are not independent: grouped AUC, "
            "clustered intervals. For figures by subgroup, use --by.",
        ),
    ] = None
    thresholds: Annotated[
        list[float] | None,
        Option(
            "--threshold",
            metavar="X",
            help="Give the counts and rates where scores from X up are predicted positive. Give "
            "it once, or once for each --score.",
        ),
    ] = None
    min_tpr: Annotated[
        float | None,
        Option(metavar="X", help="Give the operating point that has this recall, such as 0.95."),
    ] = None
    p_target: Annotated[
        float | None,
        Option(metavar="P", help="Give minDCF at this prior of a positive, such as 0.01."),
    ] = None
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metric",
            metavar="NAME",
            help="What is tested and what the gates judge: auc (the default), average_precision, "
            "partial_auc or tpr (with --max-fpr), eer, grouped_auc (with --group), log_loss or "
            "brier_score. Repeatable.",
        ),
    ] = None
    confidence_level: Annotated[
        float, Option(metavar="X", help="Of every interval, and so of --no-worse-by.")
    ] = DEFAULT_CONFIDENCE_LEVEL
    method: Annotated[
        Literal["auto", "delong"],
        Option(help="Of intervals and tests. delong is pROC's, which is too narrow on few rows."),
    ] = "auto"
    nan_policy: Annotated[
        Literal["raise", "omit"],
        Option(help="Whether a row with a missing value is an error, or left out and counted."),
    ] = "raise"
    join: Annotated[
        str | None,
        Option(metavar="OTHER", help="A file with more columns of the same rows. Needs --on."),
    ] = None
    on: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            help="The column that names each row in both, or LEFT=RIGHT if its names in FILE and "
            "OTHER differ. Repeatable.",
        ),
    ] = None
    min_auc: Annotated[
        float | None,
        Option(
            metavar="X",
            help="Exit with status 1 if a model's (or class's) AUC is under X. This judges each "
            "--metric that is an AUC, or else the plain one.",
        ),
    ] = None
    no_worse_than: Annotated[
        list[float] | None,
        Option(
            metavar="X",
            help="Exit with status 1 if a model's (or class's) --metric is worse than X. Give it "
            "once for each.",
        ),
    ] = None
    no_worse_by: Annotated[
        list[float] | None,
        Option(
            metavar="MARGIN",
            help="Exit with status 1 unless a paired test shows that each model is at most MARGIN "
            "worse than the first. Give it once, or once for each --metric.",
        ),
    ] = None
    as_json: Annotated[bool, Option("--json", help="Print strict JSON instead of a table.")] = False
    backend: Annotated[
        str | None, Option(metavar="NAME", help="One that `gpuauc info` lists, or auto.")
    ] = None
    memory_limit: Annotated[
        str | None,
        Option(metavar="SIZE", help="The memory to stay within, such as 2GiB; else what is free."),
    ] = None
    format: Annotated[
        Format | None, Option(help="The files' format, if their names do not tell.")
    ] = None
    encoding: Annotated[
        str, Option(metavar="NAME", help="Of text: any that Python knows, such as cp1252.")
    ] = "utf-8"
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Of a workbook, if several have the columns.")
    ] = None
    no_header: Annotated[
        bool, Option("--no-header", help="There is no header: each COL is a number, from 1.")
    ] = False
    skip: Annotated[
        int | None,
        Option(metavar="N", min=0, help="The lines above the header, if it cannot be found."),
    ] = None
    missing: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A cell that means no value, such as ? or -999. Repeatable."),
    ] = None
    decimal: Annotated[Literal[".", ","], Option(help="The decimal mark in text.")] = "."
    thousands: Annotated[
        str | None, Option(metavar="MARK", help="The mark between thousands in text, such as ,")
    ] = None

"""One table of edge cases, through every way of asking for a binary AUC. docs/api.md states it."""

import json
import math
import re
import warnings
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import gpuauc
import gpuauc.dask
import gpuauc.torch
from gpuauc._cli.app import app

NAN, INF = math.nan, math.inf


def function(name, **fixed):
    def call(y, s, w, options):
        return getattr(gpuauc, name)(y, s, sample_weight=w, **fixed, **options)

    return call


def by_key_range(y, s, w, options):
    """Padded with rows that weigh nothing, since few rows are never cut up."""
    if len(y) != len(s) or not len(y) or not np.isfinite(s).any():
        return gpuauc.roc_auc_score(y, s, sample_weight=w, **options)
    row = np.isfinite(s + y).argmax()
    y, s = (np.append(column, np.full(2000, column[row])) for column in (y, s))
    w = np.append(np.ones(len(y) - 2000) if w is None else w, np.zeros(2000))
    with gpuauc.config_context(memory_limit=1):
        return gpuauc.roc_auc_score(y, s, sample_weight=w, **options)


def accumulator(make, dtype):
    def call(y, s, w, options):
        stream = make(**options)
        stream.update(y, s.astype(dtype), w)
        return stream.compute()

    return call


def torch_metric(y, s, w, options):
    metric = gpuauc.torch.BinaryAUROC(**options)
    metric.update(torch.tensor(s), torch.tensor(y), None if w is None else torch.tensor(w))
    return metric.compute().item()


def on_dask(y, s, w, options):
    y, s, w = (None if x is None else da.from_array(x, chunks=3) for x in (y, s, w))
    with dask.config.set(scheduler="synchronous"):
        return gpuauc.dask.roc_auc_score(y, s, sample_weight=w, **options)


def evaluate(y, s, w, options):
    auc = gpuauc.evaluate(y, s, sample_weight=w, **options).to_dict()["models"]["score"]["auc"]
    return NAN if auc is None else auc


def command(y, s, w, options):
    if len(y) != len(s):
        pytest.skip("a file's columns have one length")
    pd.DataFrame({"y": y, "s": s, **({} if w is None else {"w": w})}).to_parquet("rows.parquet")
    flags = {"nan_policy": "--nan-policy", "pos_label": "--positive"}
    arguments = ["score", "rows.parquet", "--label", "y", "--score", "s", "--json"]
    arguments += [text for name, value in options.items() for text in (flags[name], str(value))]
    result = CliRunner().invoke(app, arguments + ["--weight", "w"] * (w is not None))
    if result.exit_code == 2:
        raise ValueError(result.stderr)
    printed = json.loads(result.stdout)
    if (auc := printed["models"]["s"]["auc"]) is None:
        warnings.warn(printed["warnings"][0], gpuauc.UndefinedMetricWarning, stacklevel=1)
    return NAN if auc is None else auc


ENTRY_POINTS = {
    "roc_auc_score": function("roc_auc_score"),
    "by key range": by_key_range,
    "dask": on_dask,
    "partial_auc": function("partial_auc", fpr=(0, 1)),
    "tie_table": lambda *arguments: function("tie_table")(*arguments).auc(),
    "float16 accumulator": accumulator(gpuauc.Accumulator, np.float16),
    "float32 accumulator": accumulator(gpuauc.Accumulator, np.float32),
    "binned accumulator": accumulator(gpuauc.BinnedAccumulator, np.float64),
    "window": accumulator(lambda **options: gpuauc.WindowAccumulator(9, **options), np.float64),
    "torch": torch_metric,
    "evaluate": evaluate,
    "command": command,
}
SCIKIT_LEARNS_NAMES = ("roc_auc_score", "by key range", "dask")


class Refused(NamedTuple):
    """A ValueError that matches."""

    message: str


class Undefined(NamedTuple):
    """NaN, with one warning that matches."""

    message: str


class Case(NamedTuple):
    outcome: Any
    y: Any = (0, 0, 1, 1)
    s: Any = (1, 3, 2, 4)
    w: Any = None
    options: dict = {}  # noqa: RUF012
    exceptions: dict = {}  # noqa: RUF012
    """Each entry point that differs on purpose, and its outcome."""


OMIT = {"nan_policy": "omit"}
NO_WEIGHT = "sample_weight is 0 in every row"
CASES = {
    "0 and 1": Case(0.75),
    "bool": Case(0.75, y=[False, False, True, True]),
    "-1 and 1": Case(0.75, y=[-1, -1, 1, 1]),
    "whole floats": Case(0.75, y=[0.0, 0.0, 1.0, 1.0]),
    "a named positive": Case(0.25, y=[2, 2, 5, 5], options={"pos_label": 2}),
    "two other labels": Case(
        Refused("pos_label|--positive"),
        y=[2, 2, 5, 5],
        exceptions=dict.fromkeys(SCIKIT_LEARNS_NAMES, 0.75),
    ),
    "a positive that is no label": Case(Refused("7"), y=[2, 2, 5, 5], options={"pos_label": 7}),
    "three labels": Case(Refused("more than two|3 (distinct|different)? ?labels"), y=[0, 2, 1, 1]),
    "a soft label": Case(Refused(r"0\.5"), y=[0, 0.5, 1, 1]),
    "no negatives": Case(Undefined("no negative"), y=[1, 1, 1, 1]),
    "no positives": Case(Undefined("no positive"), y=[0, 0, 0, 0]),
    "infinite scores": Case(0.75, s=[-INF, 3, 2, INF]),
    "a NaN score": Case(Refused(" 1 .*(NaN|missing)"), s=[1, NAN, 2, 4]),
    "a NaN label": Case(Refused(" 1 .*(NaN|missing)"), y=[0, NAN, 1, 1]),
    "an omitted score": Case(1.0, s=[1, NAN, 2, 4], options=OMIT),
    "an omitted label": Case(1.0, y=[0, NAN, 1, 1], options=OMIT),
    "every row omitted": Case(
        Refused("[Nn]o row"),
        s=[NAN] * 4,
        options=OMIT,
        exceptions={"torch": Undefined("no row is left")},
    ),
    "no rows": Case(Refused("no rows"), y=np.zeros(0, int), s=[]),
    "unequal lengths": Case(Refused(r"\b3\b.*\b4\b|\b4\b.*\b3\b"), s=[1, 3, 2]),
    "weights": Case(0.625, w=[1, 3, 1, 1]),
    "a zero weight": Case(1.0, w=[1, 0, 1, 1]),
    "a class of zero weight": Case(Undefined("no negative"), w=[0, 0, 1, 1]),
    "every weight zero": Case(Refused(NO_WEIGHT), w=[0, 0, 0, 0]),
    "a negative weight": Case(Refused("finite and at least 0"), w=[1, -1, 1, 1]),
    "an infinite weight": Case(Refused("finite and at least 0"), w=[1, INF, 1, 1]),
    "a NaN weight, though omitting": Case(Refused("weight|'w'"), w=[1, NAN, 1, 1], options=OMIT),
    "weights that overflow": Case(Refused("more than float64 holds"), w=[1e308] * 4),
}


@pytest.mark.parametrize("entry_point", ENTRY_POINTS)
@pytest.mark.parametrize("name", CASES)
def test_edge_case(name, entry_point, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = CASES[name]
    expected = case.exceptions.get(entry_point, case.outcome)
    weights = None if case.w is None else np.array(case.w, float)
    arguments = np.array(case.y), np.array(case.s, float), weights, case.options
    if isinstance(expected, Refused):
        with pytest.raises(ValueError, match=expected.message):
            ENTRY_POINTS[entry_point](*arguments)
    elif isinstance(expected, Undefined):
        with pytest.warns(gpuauc.UndefinedMetricWarning) as caught:
            assert math.isnan(ENTRY_POINTS[entry_point](*arguments))
        (warning,) = caught
        assert re.search(expected.message, str(warning.message))
    else:
        assert ENTRY_POINTS[entry_point](*arguments) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    "name", ["average_precision_score", "roc_curve", "operating_point", "brier_score", "calibrate"]
)
def test_what_has_no_nan_to_give_refuses_weightless_rows_in_the_same_words(name):
    options = {"max_fpr": 0.5} if name == "operating_point" else {}
    with pytest.raises(ValueError, match=NO_WEIGHT):
        getattr(gpuauc, name)([0, 1], [0.2, 0.7], sample_weight=[0, 0], **options)

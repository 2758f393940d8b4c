"""The ``gpuauc`` command, timed as whole processes, beside the scripts that it replaces."""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pyarrow.csv

from bench import data
from bench.harness import Bench

_GPUAUC = ("-m", "gpuauc")
_COLUMNS = ("--label", "label", "--score", "score")

# The first does less than `gpuauc score`, which also gives an interval and average precision.
AUC_ONLY = "pandas + scikit-learn, AUC only"
AUC_AND_AP = "pandas + scikit-learn, AUC and AP"
_SCRIPT = """
import sys
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

path, columns = sys.argv[1], ["label", "score"]
if path.endswith(".csv"):
    frame = pd.read_csv(path, usecols=columns)
else:
    frame = pd.read_parquet(path, columns=columns)
print(roc_auc_score(frame["label"], frame["score"]))
"""
_SCRIPTS = {
    AUC_ONLY: _SCRIPT,
    AUC_AND_AP: _SCRIPT + 'print(average_precision_score(frame["label"], frame["score"]))',
}


def run(bench: Bench) -> None:
    seconds = bench.time(lambda: _python(*_GPUAUC, "--help"))
    bench.figure("gpuauc --help", "seconds", seconds, at_most=0.5)

    n_rows = bench.rows(10**7)
    labels, scores = data.probabilities(n_rows)
    frame = pd.DataFrame({"id": range(n_rows), "label": labels.astype("int64"), "score": scores})
    with tempfile.TemporaryDirectory() as name:
        parquet, csv, out = (Path(name, file) for file in ("p.parquet", "p.csv", "report"))
        frame.to_parquet(parquet)
        _race(bench, f"gpuauc score, {n_rows:,} rows of Parquet", parquet, list(_SCRIPTS), 4)
        pyarrow.csv.write_csv(pyarrow.table(frame), csv)
        _race(bench, f"gpuauc score, {n_rows:,} rows of CSV", csv, [AUC_ONLY], None)

        work = f"gpuauc report, {n_rows:,} rows of Parquet"
        seconds = bench.time(lambda: _python(*_GPUAUC, "report", parquet, *_COLUMNS, "--out", out))
        bench.figure(work, "seconds", seconds)
        bench.figure(work, "MB of HTML", (out / "report.html").stat().st_size / 1e6, at_most=2)


def _race(bench: Bench, work: str, path: Path, peers: list[str], target: float | None) -> None:
    def ours() -> float:
        printed = _python(*_GPUAUC, "score", path, *_COLUMNS, "--json")
        return json.loads(printed)["models"]["score"]["auc"]

    def peer(name: str) -> float:
        return float(_python("-c", _SCRIPTS[name], path).split()[0])

    calls = {name: lambda name=name: peer(name) for name in peers}
    bench.race(work, ours, calls, targets=None if target is None else dict.fromkeys(peers, target))


def _python(*arguments: object) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

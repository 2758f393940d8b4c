"""The ``gpuauc`` command, timed as whole processes, beside the scripts that it replaces."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

import gpuauc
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

PARTS, LIMIT_MIB = 100, 2048
# A child's ru_maxrss would start at its parent's, so it reports its own peak, in KiB.
_WITH_PEAK = r"""
import re
from gpuauc._cli import main

try:
    main()
finally:
    print(re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1])
"""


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
    _slices(bench)
    _larger_than_memory(bench)


def _slices(bench: Bench) -> None:
    """Two models, in float64 as pandas saves them, with and without a column of slices."""
    n_rows, n_slices = bench.rows(10**7), 1000
    labels, scores = data.probabilities(n_rows)
    rng = np.random.default_rng(1)
    models = {"score": scores + rng.normal(0, 0.01, n_rows), "rival": rng.normal(scores, 0.1)}
    shops = rng.integers(0, n_slices, n_rows)
    work = f"{n_slices:,} slices of {n_rows:,} rows, two models"
    measure = "times the pooled run"

    pooled = bench.time(lambda: gpuauc.evaluate(labels, models))
    sliced = bench.time(lambda: gpuauc.evaluate(labels, models, by=shops))
    bench.figure(f"evaluate, {work}", measure, sliced / pooled, at_most=3)
    # Only scores within [0, 1] are also checked for calibration, in every slice.
    chances = {name: expit(each) for name, each in models.items()}
    pooled = bench.time(lambda: gpuauc.evaluate(labels, chances))
    sliced = bench.time(lambda: gpuauc.evaluate(labels, chances, by=shops))
    bench.figure(f"evaluate, {work} of probabilities", measure, sliced / pooled, at_most=3)
    with tempfile.TemporaryDirectory() as name:
        path = Path(name, "p.parquet")
        pd.DataFrame({"label": labels, **models, "shop": shops}).to_parquet(path)
        flags = (*_GPUAUC, "score", path, *_COLUMNS, "--score", "rival", "--json")
        pooled = bench.time(lambda: _python(*flags))
        printed = []
        sliced = bench.time(lambda: printed.append(_python(*flags, "--by", "shop")))
    shop = max(json.loads(printed[0])["models"]["rival"]["slices"]["shop"], key=_smaller_class)
    own = shops == int(shop["name"])
    np.testing.assert_allclose(shop["auc"], roc_auc_score(labels[own], models["rival"][own]))
    bench.figure(f"gpuauc score, {work}", measure, sliced / pooled, at_most=3)


def _smaller_class(counts: dict[str, int]) -> int:
    return min(counts["n_pos"], counts["n_neg"])


def _larger_than_memory(bench: Bench) -> None:
    """A folder of parts within a memory limit, beside a run in memory on a tenth of them."""
    n_rows = bench.rows(10**9) // PARTS
    labels, scores = data.probabilities(n_rows)
    # Repeating every row leaves both figures as they were.
    expected = roc_auc_score(labels, scores), average_precision_score(labels, scores)
    # The system's temporary folder may itself be in memory.
    with tempfile.TemporaryDirectory(prefix="gpuauc-bench-", dir="/var/tmp") as name:
        first = Path(name, "parts", "0.parquet")
        first.parent.mkdir()
        pd.DataFrame({"label": labels.astype("int64"), "score": scores}).to_parquet(first)
        for part in range(1, PARTS):
            shutil.copyfile(first, first.with_stem(str(part)))
        # Ten parts, since starting the process is much of the time for one.
        tenth = first.with_stem("?")
        in_memory = bench.time(lambda: _python(*_GPUAUC, "score", tenth, *_COLUMNS))
        flags = ("score", first.parent, *_COLUMNS, "--json", f"--memory-limit={LIMIT_MIB}MiB")
        start = time.perf_counter()
        *printed, peak = _python("-c", _WITH_PEAK, *flags, TMPDIR=name).splitlines()
        seconds = time.perf_counter() - start
    model = json.loads("".join(printed))["models"]["score"]
    np.testing.assert_allclose([model["auc"], model["average_precision"]], expected, atol=1e-9)
    work = f"gpuauc score, {PARTS * n_rows:,} rows of Parquet within {LIMIT_MIB:,} MiB"
    bench.figure(work, "seconds", seconds)
    bench.figure(work, "MiB resident at most", int(peak) / 1024, at_most=LIMIT_MIB)
    measure = f"of the speed a row of {10 * n_rows:,} rows in memory"
    bench.figure(work, measure, PARTS / 10 * in_memory / seconds, at_least=0.5)


def _race(bench: Bench, work: str, path: Path, peers: list[str], target: float | None) -> None:
    def ours() -> float:
        printed = _python(*_GPUAUC, "score", path, *_COLUMNS, "--json")
        return json.loads(printed)["models"]["score"]["auc"]

    def peer(name: str) -> float:
        return float(_python("-c", _SCRIPTS[name], path).split()[0])

    calls = {name: lambda name=name: peer(name) for name in peers}
    bench.race(work, ours, calls, targets=None if target is None else dict.fromkeys(peers, target))


def _python(*arguments: object, **variables: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | variables
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout

"""Binary AUC from a thousand rows up, in each dtype, with the backend left to ``"auto"``."""

from __future__ import annotations

import functools

import numpy as np

import gpuauc
from bench import data, peers
from bench.harness import FASTEST, Bench, Race
from bench.peers import SKLEARN

DTYPES = ["float16", "float32", "float64", "int32", "int64"]
CROSSOVER_ROWS = [10_000, 20_000, 50_000, 100_000, 200_000]


def run(bench: Bench) -> None:
    _race(bench, _sample(1_000, "float32"), targets={SKLEARN: 25, "scors": 1})
    for dtype in DTYPES:
        races = [_race(bench, _sample(bench.rows(n), dtype)) for n in (10**4, 10**5, 10**6)]
        for n_rows in (10**7, 10**8):  # Only the fastest peer goes on: these take long.
            fastest = min(races[-1].peers, key=lambda name: races[-1].peers[name].seconds)
            races.append(_race(bench, _sample(bench.rows(n_rows), dtype), [fastest]))
        worst = min(race.ratio(FASTEST) for race in races)
        work = f"{dtype}, at its worst size"
        bench.figure(work, f"times faster than {FASTEST}", worst, at_least=1)

    for n_rows in CROSSOVER_ROWS:
        call = functools.partial(gpuauc.roc_auc_score, *_sample(n_rows, "float32"))
        numpy, numba = (bench.time(functools.partial(call, backend=b)) for b in ("numpy", "numba"))
        bench.figure(f"numba, {n_rows:,} rows", "times the numpy backend's speed", numpy / numba)


def _sample(n_rows: int, dtype: str) -> data.Sample:
    if dtype.startswith("float"):
        return data.probabilities(n_rows, dtype=np.dtype(dtype).type)
    labels, scores = data.logits(n_rows, dtype=np.float64)
    return labels, (scores * 1e8).astype(dtype)


def _race(
    bench: Bench,
    sample: data.Sample,
    names: list[str] | None = None,
    targets: dict[str, int] | None = None,
) -> Race:
    labels, scores = sample
    return bench.race(
        f"{scores.dtype}, {labels.size:,} rows",
        lambda: gpuauc.roc_auc_score(labels, scores),
        peers.binary_auc(labels, scores, names),
        expected=gpuauc.roc_auc_score(labels, scores, backend="numpy") if names else None,
        targets=targets,
        same_as=f"{scores.dtype}, {labels.size}" if labels.size >= 10**7 else None,
    )

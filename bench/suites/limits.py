"""The pairwise method, start-up, and more rows than 32 bits count."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from fractions import Fraction
from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench


def run(bench: Bench) -> None:
    _pairwise(bench)
    _start_up(bench)
    _past_32_bits(bench)


def _pairwise(bench: Bench) -> None:
    side = bench.rows(10**5)
    labels, scores = np.arange(2 * side) % 2, data.probabilities(2 * side)[1]
    work = f"pairwise, {side:,} by {side:,}"
    race = bench.race(
        work,
        lambda: gpuauc.roc_auc_score(labels, scores, method="pairwise", backend="numba"),
        {"tiled NumPy": lambda: _tiled_numpy(scores[1::2].copy(), scores[::2].copy())},
        targets={"tiled NumPy": 5},
    )
    if race.ours.extra_bytes is not None:
        bench.figure(work, "extra MiB", race.ours.extra_bytes / 2**20, at_most=64)


def _tiled_numpy(pos: Any, neg: Any) -> float:
    twice_u = 0
    for i in range(0, pos.size, 512):
        for j in range(0, neg.size, 4096):
            down, across = pos[i : i + 512, None], neg[j : j + 4096]
            twice_u += np.count_nonzero(down > across) + np.count_nonzero(down >= across)
    return twice_u / (2 * pos.size * neg.size)


def _python(script: str, **environment: str) -> str:
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def _start_up(bench: Bench) -> None:
    script = "import time; t = time.perf_counter(); {}; print(time.perf_counter() - t)"
    imports = ["import numpy", "import gpuauc", "from gpuauc import roc_auc_score"]
    with tempfile.TemporaryDirectory() as cache:  # With bytecode at hand, as after an install.
        cached = {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        rounds = [
            [float(_python(script.format(line), **cached)) for line in imports]
            for _ in range(1 if bench.quick else 9)
        ]
    numpy, *ours = np.median(rounds, axis=0)
    for line, seconds in zip(imports[1:], ours, strict=True):
        bench.figure(line, "times import numpy", seconds / numpy, at_most=2)


def _past_32_bits(bench: Bench) -> None:
    """Copies of a block of rows have the block's AUC, and counts that follow from the block's.

    The rows take 8 GiB.
    """
    labels, scores = data.logits(bench.rows(2**20))
    scores = (scores * 20).astype(np.int8)
    copies = 3 if bench.quick else 2**12 + 1
    pos, neg = (np.bincount(scores[labels == c] + np.int64(128), minlength=256) for c in (1, 0))
    wins, ties = int(pos @ (neg.cumsum() - neg)) * copies**2, int(pos @ neg) * copies**2
    n_pos, n_neg = int(pos.sum()) * copies, int(neg.sum()) * copies
    labels, scores = np.tile(labels, copies), np.tile(scores, copies)
    if gpuauc.pair_counts(labels, scores) != gpuauc.PairCounts(n_pos, n_neg, wins, ties):
        raise AssertionError("The counts past 32 bits are wrong.")
    bench.race(
        f"int8, {labels.size:,} rows, exact",
        lambda: gpuauc.roc_auc_score(labels, scores, backend="numba"),
        {},
        expected=float(Fraction(2 * wins + ties, 2 * n_pos * n_neg)),
        tolerance=0,
    )

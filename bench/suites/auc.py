"""The main job, binary AUC, on ten and a hundred million rows, beside every peer."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpuauc
from bench import data, peers
from bench.harness import FASTEST, Bench, Race
from bench.peers import SKLEARN

FLOAT32 = {SKLEARN: 100, FASTEST: 15}
TUNED, MOST_READS = 250, 5
_ALSO_IN_SIZES = ("float32 probabilities", "float64", "float16")


def run(bench: Bench) -> None:
    import torch

    n_rows = bench.rows(10**7)
    labels, scores = data.probabilities(n_rows)
    usual = _race(bench, "float32 probabilities", labels, scores, FLOAT32 | {SKLEARN: 200})
    _stretch(bench, usual)
    work = f"the numpy backend, {n_rows:,} rows"
    on_numpy = bench.race(
        work,
        lambda: gpuauc.roc_auc_score(labels, scores, backend="numpy"),
        {},
        expected=gpuauc.roc_auc_score(labels, scores, backend="numba"),
        tolerance=0,
    )
    ratio = usual.peers[SKLEARN].seconds / on_numpy.ours.seconds
    bench.figure(work, f"times faster than {SKLEARN}", ratio, at_least=10)

    _race(bench, "float32, 3% positives", *data.probabilities(n_rows, 0.03), FLOAT32)
    _race(bench, "float32 logits", *data.logits(n_rows), FLOAT32)
    _race(bench, "float32 in a narrow band", *data.narrow_band(n_rows), FLOAT32)
    _race(bench, "float32 to two decimals", labels, scores.round(2), {FASTEST: 8})
    wide = data.probabilities(n_rows, dtype=np.float64)
    _race(bench, "float64", *wide, {SKLEARN: 35, FASTEST: 8})
    _race(bench, "float16", labels, scores.astype(np.float16), {SKLEARN: 400})
    bfloat16 = torch.from_numpy(scores).bfloat16()
    _race(bench, "bfloat16", labels, bfloat16.float().numpy(), {SKLEARN: 400}, ours=bfloat16)

    labels, scores = data.probabilities(bench.rows(10**8))
    large = _race(bench, "float32 probabilities", labels, scores, {}, names=[SKLEARN, "scors"])
    _stretch(bench, large)
    growth = large.ours.seconds / labels.size / (usual.ours.seconds / n_rows)
    bench.figure(large.work, "times the time a row at a tenth the size", growth, at_most=1.3)
    if large.ours.extra_bytes is not None:
        extra = large.ours.extra_bytes / labels.size
        bench.figure(large.work, "extra bytes a row", extra, at_most=4)


def _race(
    bench: Bench,
    kind: str,
    labels: Any,
    scores: Any,
    targets: dict[str, int],
    ours: Any = None,
    names: list[str] | None = None,
) -> Race:
    """`ours` holds the same scores in a dtype that the peers cannot read."""
    ours = scores if ours is None else ours
    return bench.race(
        f"{kind}, {labels.size:,} rows",
        lambda: gpuauc.roc_auc_score(labels, ours, backend="numba"),
        peers.binary_auc(labels, scores, names),
        targets=targets,
        read=(lambda: data.read(labels, scores)) if ours is scores else None,
        same_as=f"{scores.dtype}, {labels.size}" if kind in _ALSO_IN_SIZES else None,
    )


def _stretch(bench: Bench, race: Race) -> None:
    assert race.read_seconds
    work = f"{race.work}, tuning target"
    bench.figure(work, f"times faster than {SKLEARN}", race.ratio(SKLEARN), at_least=TUNED)
    reads = race.ours.seconds / race.read_seconds
    bench.figure(work, "times the time to read the inputs", reads, at_most=MOST_READS)

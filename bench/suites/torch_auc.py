"""The torch backend beside torchmetrics, on the same tensors."""

from __future__ import annotations

from typing import Any

import gpuauc
from bench import data
from bench.harness import Bench

_PEER = "torchmetrics"


def run(bench: Bench) -> None:
    _race(bench, bench.rows(10**7), "cpu")


def run_gpu(bench: Bench) -> None:
    for n_rows in (10**7, 10**8):
        _race(bench, bench.rows(n_rows), "cuda")


def _race(bench: Bench, n_rows: int, device: str) -> None:
    import torch
    from torchmetrics.functional.classification import binary_auroc, binary_average_precision

    def compare(name: str, ours: Any, theirs: Any) -> None:
        work = f"torch backend, {name} of {n_rows:,} float32"
        race = bench.race(
            work,
            lambda: ours(labels, scores, backend="torch"),
            {_PEER: lambda: float(theirs(scores, labels, validate_args=False))},
            expected=ours(*on_host, backend="numpy"),
            tolerance=1e-12,
            targets={_PEER: 1},
        )
        if race.ours.extra_bytes is not None and (peak := race.peers[_PEER].extra_bytes):
            bench.figure(work, f"of the memory of {_PEER}", race.ours.extra_bytes / peak, at_most=1)

    # Probabilities, because torchmetrics would put anything else through a sigmoid.
    on_host = data.probabilities(n_rows)
    labels, scores = (torch.from_numpy(column).to(device) for column in on_host)
    labels = labels.long()
    compare("AUC", gpuauc.roc_auc_score, binary_auroc)
    compare("average precision", gpuauc.average_precision_score, binary_average_precision)

"""The Numba CUDA backend beside the CuPy backend and torchmetrics. It needs a GPU."""

from __future__ import annotations

import functools

import gpuauc
from bench import data
from bench.harness import Bench
from gpuauc._backends import probe

_CUPY = "the CuPy backend"


def run_gpu(bench: Bench) -> None:
    if isinstance(reason := probe("numba-cuda"), str):
        print(f"The Numba CUDA backend is not timed, as it cannot load: {reason}")
        return
    for n_rows in (10**6, 10**8):
        _race(bench, bench.rows(n_rows), has_targets=n_rows == 10**8)


def _race(bench: Bench, n_rows: int, *, has_targets: bool) -> None:
    import torch
    from numba import cuda
    from torchmetrics.functional.classification import binary_auroc

    # Probabilities, because torchmetrics would put anything else through a sigmoid.
    on_host = data.probabilities(n_rows)
    expected = gpuauc.roc_auc_score(*on_host, backend="numpy")
    labels, scores = tensors = [torch.from_numpy(column).cuda() for column in on_host]
    peers = {
        _CUPY: lambda: gpuauc.roc_auc_score(labels, scores, backend="cupy"),
        "torchmetrics": lambda: float(binary_auroc(scores, labels, validate_args=False)),
    }
    # Tensors bring torch's caching allocator; Numba's arrays pay the driver for each buffer.
    inputs = {"torch tensors": tensors, "Numba arrays": [cuda.to_device(x) for x in on_host]}
    for kind, columns in inputs.items():
        work = f"numba-cuda, AUC of {n_rows:,} float32 in {kind}"
        ours = functools.partial(gpuauc.roc_auc_score, *columns, backend="numba-cuda")
        targets = {"torchmetrics": 1} if has_targets else None
        race = bench.race(work, ours, peers, expected=expected, tolerance=0, targets=targets)
        slowdown, limit = 1 / race.ratio(_CUPY), 4 if has_targets else None
        bench.figure(work, f"times the time of {_CUPY}", slowdown, at_most=limit)

"""Six metrics in a `MetricCollection`, over 1,000 batches of 10,000 rows."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torchmetrics

import gpuauc.torch
from bench import data
from bench.harness import Bench

PEER = "torchmetrics"
N_BATCHES = 1000
_RUNS = 7


def run(bench: Bench) -> None:
    _collection(bench, "cpu")


def run_gpu(bench: Bench) -> None:
    _collection(bench, "cuda")


def six(module: Any, **options: Any) -> torchmetrics.MetricCollection:
    """torchmetrics' `PrecisionAtFixedRecall` is left out: it loops over the rows in Python."""
    return torchmetrics.MetricCollection(
        [
            module.BinaryAUROC(**options),
            module.BinaryAveragePrecision(**options),
            module.BinaryEER(**options),
            module.BinaryLogAUC(**options),
            module.BinarySensitivityAtSpecificity(0.95, **options),
            module.BinaryRecallAtFixedPrecision(0.8, **options),
        ]
    )


def _collection(bench: Bench, device: str) -> None:
    # Probabilities, since torchmetrics would squash logits.
    labels, scores = data.probabilities(bench.rows(N_BATCHES * 10_000))
    preds, target = torch.from_numpy(scores).to(device), torch.from_numpy(labels).long().to(device)
    n_batches = 10 if bench.quick else N_BATCHES
    batches = list(zip(preds.chunk(n_batches), target.chunk(n_batches), strict=True))
    work = f"Six metrics, {n_batches:,} batches of {len(batches[0][0]):,}"

    def fed(metric: Any) -> Any:
        metric.to(device)
        for batch in batches:
            metric.update(*batch)
        return metric

    def epoch(module: Any, **options: Any) -> Any:
        values = fed(six(module, **options)).compute().values()
        return np.array(
            [float(value[0] if isinstance(value, tuple) else value) for value in values]
        )

    def parts(make: Callable[[], Any], finish: Callable[[Any], Any]) -> tuple[float, float]:
        """The seconds of an epoch, and of its last step."""
        start = time.perf_counter()
        metric = fed(make())
        bench.synchronize()
        middle = time.perf_counter()
        finish(metric)
        bench.synchronize()
        end = time.perf_counter()
        return end - start, end - middle

    epoch(gpuauc.torch)  # Loading compiled code would count as the epoch's memory.
    bench.race(
        work,
        lambda: epoch(gpuauc.torch),
        {PEER: lambda: epoch(torchmetrics.classification, validate_args=False)},
        tolerance=0.01 if bench.quick else 1e-5,  # It has float32, and another EER by half a step.
        targets={PEER: 20},
    )
    # In turn, so that a slow spell of the machine falls on both.
    runs = [
        (
            parts(lambda: six(gpuauc.torch), lambda metrics: metrics.compute()),
            parts(gpuauc.torch.BinaryAUROC, lambda metric: metric.table()),
        )
        for _ in range(1 if bench.quick else _RUNS)
    ]
    for i, measure in enumerate(("epoch that ends in table()", "table(), for compute alone")):
        ours, table = (statistics.median(run[side][i] for run in runs) for side in (0, 1))
        bench.figure(work, f"times one metric's {measure}", ours / table, at_most=1.5)

"""An epoch of validation: 1,000 batches of 10,000 rows, every update and then `compute`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torchmetrics.classification import BinaryAUROC as TheirAUROC

import gpuauc
from bench import data
from bench.harness import Bench, Call, Race
from gpuauc.torch import BinaryAUROC

EXACT, BINNED = "torchmetrics", "torchmetrics, 200 thresholds"
BATCH_ROWS = 10_000

Batches = list[tuple[torch.Tensor, torch.Tensor]]


def run(bench: Bench) -> None:
    _epochs(bench, "cpu")
    _window(bench)


def run_gpu(bench: Bench) -> None:
    _epochs(bench, "cuda")


def _epochs(bench: Bench, device: str) -> None:
    # Probabilities, since torchmetrics would squash logits.
    labels, scores = data.probabilities(bench.rows(1000 * BATCH_ROWS))
    preds, target = torch.from_numpy(scores).to(device), torch.from_numpy(labels).long().to(device)
    size = 200 if bench.quick else BATCH_ROWS
    batches = list(zip(preds.split(size), target.split(size), strict=True))
    work = f"{len(batches):,} batches of {size:,}"
    expected = _auc_by_sorting(labels, scores)

    def metric(make: Callable[..., Any], **options: Any) -> Call:
        return lambda: _epoch(make(**options).to(device), batches)

    def accumulator(make: Callable[[], Any]) -> Call:
        swapped = [batch[::-1] for batch in batches]
        return lambda: _epoch(make(), swapped)

    theirs = metric(TheirAUROC, validate_args=False)
    for name, ours in (
        ("Accumulator", accumulator(gpuauc.Accumulator)),
        ("BinaryAUROC", metric(BinaryAUROC)),
    ):
        ours()  # Loading compiled code would count as the epoch's memory.
        race = bench.race(
            f"{name}, {work}",
            ours,
            {EXACT: theirs},
            expected=expected,
            tolerance=0,
            targets={EXACT: 15},
        )
        share = _gpu_peak(ours) / _gpu_peak(theirs) if bench.on_gpu else _share_of_memory(race)
        if share is not None:
            bench.figure(race.work, f"of the peak memory of {EXACT}", share, at_most=1 / 3)

    exact = race.ours.seconds

    binned = bench.race(
        f"BinnedAccumulator, {work}",
        accumulator(gpuauc.BinnedAccumulator),
        {BINNED: metric(TheirAUROC, thresholds=200, validate_args=False)},
        expected=expected,
        tolerance=1e-3,
        targets={BINNED: 20},
    )
    # The peer's epoch takes many seconds, so its one timing serves both rows.
    race = bench.race(
        f"BinaryAUROC(thresholds=200), {work}",
        metric(BinaryAUROC, thresholds=200),
        {},
        expected=expected,
        tolerance=1e-3,
    )
    bench.figure(
        race.work, f"times faster than {BINNED}", binned.peers[BINNED].seconds / race.ours.seconds
    )
    bench.figure(race.work, "of the exact metric's time", race.ours.seconds / exact, at_most=1)


def _window(bench: Bench) -> None:
    """An update should cost the same, however long the window."""
    labels, scores = data.logits(bench.rows(10**7))
    size = min(BATCH_ROWS, len(labels) // 10)
    seconds = []
    for window in (10 * size, len(labels)):
        accumulator = gpuauc.WindowAccumulator(window)
        accumulator.update(labels, scores)
        low, high = accumulator.bounds()
        if not low <= _auc_by_sorting(labels[-window:], scores[-window:]) <= high:
            raise AssertionError(f"The bounds over a window of {window:,} miss its AUC.")
        seconds.append(bench.time(partial(accumulator.update, labels[:size], scores[:size])))
    work = f"WindowAccumulator, an update of {size:,} rows"
    bench.figure(work, f"µs with a window of {10 * size:,}", seconds[0] * 1e6)
    bench.figure(work, f"µs with a window of {len(labels):,}", seconds[1] * 1e6)


def _epoch(metric: Any, batches: Batches) -> float:
    for batch in batches:
        metric.update(*batch)
    return float(metric.compute())


def _auc_by_sorting(labels: Any, scores: Any) -> float:
    """The reference, in NumPy alone: a GPU host may have no scikit-learn."""
    pos, neg = np.sort(scores[labels == 1]), np.sort(scores[labels == 0])
    doubled = sum(int(neg.searchsorted(pos, side).sum()) for side in ("left", "right"))
    return doubled / (2 * len(pos) * len(neg))


def _share_of_memory(race: Race) -> float | None:
    ours, theirs = race.ours.extra_bytes, race.peers[EXACT].extra_bytes
    return ours / theirs if ours is not None and theirs else None


def _gpu_peak(call: Call) -> int:
    """Given torch's tensors, our kernels allocate from torch's pool too."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before

"""What the CuPy backend asks of a GPU's memory. These are counts from the emulator, not times.

The kernels run in full, on an H100's grid and shared memory. tests/emulator/traffic.h says what is
counted, and tests/emulator/usage.py has the models of CuPy's sort and fill.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench
from bench.suites.shapes import awkward
from gpuauc import _backends
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES

_SECTOR = 32


class Counted(NamedTuple):
    """For each row, but for the syncs."""

    n_bytes: float
    sector_bytes: float
    atomics: float
    extra_bytes: float
    syncs: int


def run(bench: Bench) -> None:
    import pytest

    from tests import emulator, mock_device, targets
    from tests.mock_device.requirements import why_not

    if reason := why_not():
        print(f"Nothing is counted, as the emulator cannot run: {reason}")
        return
    with pytest.MonkeyPatch.context() as patch:
        targets.set_up("cupy-emulated", patch)
        mock_device.plug_in(patch, "small" if bench.quick else "h100")

        def use(**limits: int) -> None:
            limits = {"search_keys": 2**17, "timed_rows": 0, "partition_rows": 0, **limits}
            patch.setitem(_backends._loaded, "cupy", emulator.backend(**limits))

        _count_all(bench, use)


def _count_all(bench: Bench, use: Callable[..., None]) -> None:
    n_rows = bench.rows(10**7)
    labels, scores = data.probabilities(n_rows)
    auc, precision = gpuauc.roc_auc_score, gpuauc.average_precision_score

    def record(work: str, counted: Counted, *most: float | None) -> None:
        n_bytes, extra_bytes, syncs = most or (None, None, None)
        bench.figure(work, "bytes moved a row", counted.n_bytes, at_most=n_bytes)
        bench.figure(work, "bytes of whole sectors a row", counted.sector_bytes)
        bench.figure(work, "global atomics a row", counted.atomics)
        bench.figure(work, "extra bytes a row", counted.extra_bytes, at_most=extra_bytes)
        bench.figure(work, "host syncs", counted.syncs, at_most=syncs)

    use(partition_rows=2**62)
    record("float32 AUC, by the sort", _count(auc, labels, scores))
    record("float32 average precision, by the sort", _count(precision, labels, scores), 70, 9, 3)
    use()
    usual = _count(auc, labels, scores)
    record("float32 AUC", usual, 16, 2.5, 2)
    record("float32 AUC of logits", _count(auc, *data.logits(n_rows)), 16, 2.5, 2)
    record("float32 average precision", _count(precision, labels, scores), 70, 9, 3)
    halves = Column((scores.view(np.uint32) >> 16).astype(np.uint16), DTYPES["bfloat16"], "y_score")
    record("bfloat16 AUC", _count(auc, labels, halves), 3.5, None, 1)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    record("weighted float32 AUC", _count(auc, labels, scores, sample_weight=weights), 200, 32, 3)

    for shape, *columns in awkward(n_rows):
        counted = _count(auc, *columns)
        bench.figure(shape, "times the usual bytes", counted.n_bytes / usual.n_bytes, at_most=3)
        ratio = counted.sector_bytes / usual.sector_bytes
        bench.figure(shape, "times the usual sectors", ratio, at_most=3)
        bench.figure(shape, "times the usual atomics", counted.atomics / usual.atomics, at_most=3)


def _count(metric: Callable[..., float], labels: Any, scores: Any, **weights: Any) -> Counted:
    """One call on data that is on the device. Its answer is checked, and its launches printed."""
    from tests import emulator
    from tests.emulator.usage import Traffic

    size, place, library = labels.size, emulator.place, []
    if isinstance(scores, Column):
        placed = scores._replace(values=place(scores.values), on_gpu=True)
    elif scores.flags.c_contiguous:
        placed = place(scores)
    else:
        # CuPy's own kernel library the column, reading whole rows of the matrix.
        placed = place(scores.base)[:, 1]
        sectors = (scores.base.nbytes + scores.nbytes) // _SECTOR
        library = [Traffic("library copy (model)", 2 * scores.nbytes, sectors, 0)]
    if weights:
        # CuPy's own kernels compare the first weights with zero, and reduce the result.
        looked_at = min(size, 2**16)
        library = [Traffic.streamed("library check (model)", n * looked_at) for n in (9, 1)]
    on_device = {name: place(column) for name, column in weights.items()}
    call = functools.partial(metric, place(labels), placed, backend="cupy", **on_device)
    with emulator.watch(traffic=True) as usage:
        answer = call()
    expected = metric(labels, scores, backend="numpy", **weights)
    if abs(answer - expected) > 1e-12 * bool(weights):
        raise AssertionError(f"We give {answer}, and the reference {expected}.")
    if len(usage.launches) != len(library):
        raise AssertionError(f"These kernels of CuPy's own are not counted: {usage.launches}")

    steps = [*library, *usage.traffic]
    print(f"{'counts for each row, not times':40}{'bytes':>10}{'sectors':>10}{'atomics':>10}")
    for name, *counts in steps:
        print(f"{name:40}" + "".join(f"{count / size:10.3f}" for count in counts))
    n_bytes, sectors, atomics = (sum(step[i] for step in steps) / size for i in (1, 2, 3))
    return Counted(n_bytes, _SECTOR * sectors, atomics, usage.peak_bytes / size, usage.syncs)

"""What the CuPy backend asks of a GPU's memory. These are counts from the emulator, not times.

The kernels run in full, on an H100's grid and shared memory. tests/emulator/traffic.h says what is
counted, and tests/emulator/usage.py has the models of CuPy's sort and fill.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

import gpuauc
from bench import data
from bench.harness import Bench
from bench.suites.shapes import hard_shapes
from gpuauc import _backends
from gpuauc._backends.cupy.tuning import Limits
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES

_SECTOR = 32
_LIBRARY_BYTES = 24  # What a thread of CuPy's is taken to move: two 64-bit items in, and one out.

_one_vs_rest_auc = functools.partial(gpuauc.roc_auc_score, multi_class="ovr")
_OF_PART_OF_THE_CURVE: dict[str, Callable[..., float]] = {
    "TPR at an FPR of 1%": lambda *a, **k: gpuauc.operating_point(*a, max_fpr=0.01, **k).tpr,
    "equal error rate": lambda *a, **k: gpuauc.operating_point(*a, equal_error=True, **k).fpr,
    "partial AUC up to an FPR of 10%": functools.partial(gpuauc.partial_auc, fpr=(0, 0.1)),
    "auc_interval": lambda *a, **k: gpuauc.auc_interval(*a, **k).low,
}


class Counted(NamedTuple):
    """For each row, except the last two."""

    n_bytes: float
    sector_bytes: float
    atomics: float
    extra_bytes: float
    syncs: int
    launches: int
    """Fills and sorts count as one each."""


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
            limits = {**Limits()._asdict(), "timed_rows": 0, "partition_rows": 0, **limits}
            if bench.quick:
                limits["focused_rows"] = 0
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

    def traffic(metric: Callable[..., float], **options: Any) -> Counted:
        return _count(functools.partial(metric, **options), labels, scores)

    # What each job costs with no kernel of its own: a sort, or the whole tie table.
    use(partition_rows=2**62, focused_rows=2**62)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    record("float32 AUC, by the sort", traffic(auc))
    record("weighted AUC, by the sort", _count(auc, labels, scores, sample_weight=weights))
    record("the whole tie table", traffic(_table_total))
    use()
    record("float32 AUC", usual := traffic(auc), 12, 2.5, 1)
    record("float32 AUC of logits", _count(auc, *data.logits(n_rows)), 12, 2.5, 1)
    record("float32 average precision", traffic(precision), 12, 2.5, 1)
    halves = Column((scores.view(np.uint32) >> 16).astype(np.uint16), DTYPES["bfloat16"], "y_score")
    record("bfloat16 AUC", _count(auc, labels, halves), 3.5, None, 1)
    widened = halves.dtype.decode(halves.values)
    record("AUC of bfloat16 values held as float32", _count(auc, labels, widened), 6.5, None, 1)
    for name, metric in {"AUC": auc, "average precision": precision}.items():
        record(f"weighted {name}", _count(metric, labels, scores, sample_weight=weights), 45, 16, 2)
    narrow = _count(auc, labels, scores, sample_weight=weights.astype(np.float32))
    record("weighted AUC, float32 weights", narrow, 45, 16, 2)
    for work, metric in _OF_PART_OF_THE_CURVE.items():
        record(work, traffic(metric), 20, None, None)

    n_classes = 40 if bench.quick else 1000
    classes, matrix = _softmax(50 * n_classes, n_classes)
    for name, metric in {"AUC": _one_vs_rest_auc, "average precision": precision}.items():
        work = f"one-vs-rest {name}, for each cell of {classes.size:,} x {n_classes:,}"
        record(work, _count(metric, classes, matrix), 6, 0.5, None)

    use(partition_rows=2**23)
    batch = _count(auc, *data.probabilities(2**14))
    bench.figure("AUC of 16,384 rows", "launches", batch.launches, at_most=2)
    bench.figure("AUC of 16,384 rows", "host sync", batch.syncs, at_most=1)

    use()
    for shape, *columns in hard_shapes(n_rows):
        counted = _count(auc, *columns)
        bench.figure(shape, "times the usual bytes", counted.n_bytes / usual.n_bytes, at_most=3)
        ratio = counted.sector_bytes / usual.sector_bytes
        bench.figure(shape, "times the usual sectors", ratio, at_most=3)
        bench.figure(shape, "times the usual atomics", counted.atomics / usual.atomics, at_most=3)


def _table_total(*rows: Any, backend: str) -> float:
    return gpuauc.tie_table(*rows, backend=backend).scores.size


def _softmax(n_rows: int, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    classes = rng.permutation(n_rows) % n_classes
    logits = rng.standard_normal((n_rows, n_classes), np.float32)
    logits[np.arange(n_rows), classes] += 2
    return classes, softmax(logits, axis=1)


def _count(metric: Callable[..., float], labels: Any, scores: Any, **weights: Any) -> Counted:
    """One call on data that is on the device. Its answer is checked, and its launches printed."""
    from tests import emulator
    from tests.emulator.usage import Traffic

    size, place, library = scores.size, emulator.place, []
    if isinstance(scores, Column):
        placed = scores._replace(values=place(scores.values), on_gpu=True)
    elif scores.flags.c_contiguous:
        placed = place(scores)
    else:
        # CuPy's own kernel copies the column, reading whole rows of the matrix.
        placed = place(scores.base)[:, 1]
        sectors = (scores.base.nbytes + scores.nbytes) // _SECTOR
        library = [Traffic("library copy (model)", 2 * scores.nbytes, sectors, 0)]
    on_device = {name: place(column) for name, column in weights.items()}
    call = functools.partial(metric, place(labels), placed, backend="cupy", **on_device)
    with emulator.watch(traffic=True) as usage:
        answer = call()
    expected = metric(labels, scores, backend="numpy", **weights)
    is_exact = not weights and len(scores.shape) == 1
    if abs(answer - expected) > (0 if is_exact else 1e-12):
        raise AssertionError(f"We give {answer}, and the reference {expected}.")
    # The rest of CuPy's own kernels work on labels, on a small table or on the first weights.
    if threads := sum(each.blocks * each.threads for each in usage.launches[len(library) :]):
        library.append(Traffic.streamed("library kernels (model)", _LIBRARY_BYTES * threads))

    steps = [*library, *usage.traffic]
    print(f"{'counts for each row, not times':40}{'bytes':>10}{'sectors':>10}{'atomics':>10}")
    for name, *counts in steps:
        print(f"{name:40}" + "".join(f"{count / size:10.3f}" for count in counts))
    n_bytes, sectors, atomics = (sum(step[i] for step in steps) / size for i in (1, 2, 3))
    return Counted(
        n_bytes,
        _SECTOR * sectors,
        atomics,
        usage.peak_bytes / size,
        usage.syncs,
        len(usage.traffic) + len(usage.launches),
    )

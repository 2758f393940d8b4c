"""AUC and average precision on a GPU, beside the peers, a bare sort and a copy."""

from __future__ import annotations

import functools
import importlib.util
from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench, Call, Race
from bench.suites.shapes import hard_shapes
from gpuauc._backends import probe
from gpuauc._backends.cupy.merging import by_sorting
from gpuauc._backends.cupy.metric import PAIRS
from gpuauc._backends.cupy.partition import by_partition
from gpuauc._backends.records import Rows
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES
from gpuauc._inputs.read import read_numbers

_REPEATS = 10


def run_gpu(bench: Bench, torch_device: str = "cuda") -> None:
    backend: Any = probe("cupy")
    if isinstance(backend, str):
        raise RuntimeError(f"The CuPy backend cannot load: {backend}")
    xp = backend.xp
    reference = functools.partial(gpuauc.roc_auc_score, backend="numpy")

    def race(work: str, expected: float, columns: Any, peers: Any = None, **options: Any) -> Race:
        ours = functools.partial(gpuauc.roc_auc_score, *columns, backend="cupy")
        return bench.race(work, ours, peers or {}, expected=expected, tolerance=0, **options)

    def milliseconds(done: Race, at_most: float | None = None) -> None:
        bench.figure(done.work, "ms", done.ours.seconds * 1e3, at_most=at_most)

    # Probabilities, because torchmetrics would put anything else through a sigmoid.
    for n_rows in (10**3, 10**4, 10**5, 10**6, 10**7, 10**8):
        on_host = data.probabilities(bench.rows(n_rows))
        on_gpu = [xp.asarray(column) for column in on_host]
        work = f"AUC of {on_host[0].size:,} float32"
        targets = {"torchmetrics": 5}
        auc = reference(*on_host)
        done = race(work, auc, on_gpu, _peers(on_host, on_gpu, torch_device), targets=targets)
        if n_rows == 10**5:
            milliseconds(done, 0.3)
    milliseconds(race(f"{work}, from host memory", auc, on_host))

    # Repeating every row leaves the AUC as it is, so the reference needs only a tenth of them.
    labels, scores = on_gpu = [xp.tile(column, (_REPEATS,)) for column in on_gpu]
    work = f"AUC of {scores.size:,} float32"
    done = race(work, auc, on_gpu, read=lambda: (labels.copy(), scores.copy()))
    milliseconds(done, 6)
    extra = peak_bytes(backend.gpu.cupy, lambda: gpuauc.roc_auc_score(labels, scores))
    bench.figure(work, "extra bytes a row", extra / scores.size, at_most=2.5)
    sorting = bench.time(lambda: xp.sort(scores))
    bench.figure(
        work, "times the time of a bare cupy.sort", done.ours.seconds / sorting, at_most=1 / 3
    )
    bench.figure(work, "times the time of a device copy", done.ours.seconds / done.read_seconds)

    # Both routes, to show whether the backend's own timing has chosen well.
    rows = Rows(*(backend.load(read_numbers(column, "x")) for column in on_gpu))
    for count in (by_partition, by_sorting):
        seconds = bench.time(functools.partial(count, backend.gpu, rows, PAIRS))
        bench.figure(f"{work}, {count.__name__.replace('_', ' ')}", "ms", seconds * 1e3)

    ours = functools.partial(gpuauc.average_precision_score, labels, scores, backend="cupy")
    expected = gpuauc.average_precision_score(*on_host, backend="numpy")
    work = f"average precision of {scores.size:,} float32"
    milliseconds(bench.race(work, ours, {}, expected=expected, tolerance=0), 8)

    weights = np.random.default_rng(0).uniform(0.5, 2, on_host[0].size)
    tiled_weights = xp.tile(xp.asarray(weights), (_REPEATS,))
    ours = functools.partial(
        gpuauc.roc_auc_score, labels, scores, sample_weight=tiled_weights, backend="cupy"
    )
    work = f"weighted AUC of {scores.size:,} float32"
    expected = reference(*on_host, sample_weight=weights)
    milliseconds(bench.race(work, ours, {}, expected=expected), 25)
    del ours, tiled_weights

    # Ties make shared atomics queue, which no count of traffic shows.
    for shape, *columns in hard_shapes(bench.rows(10**7)):
        tiled = [xp.tile(xp.asarray(column), (_REPEATS,)) for column in columns]
        milliseconds(race(f"AUC of {tiled[0].size:,}: {shape}", reference(*columns), tiled))

    # bfloat16 is the top half of float32. Equal scores would make plain atomics queue.
    halves = (on_host[1].view(np.uint32) >> 16).astype(np.uint16)
    for kind, bits in {"": halves, " equal": np.full_like(halves, halves[0])}.items():
        narrow = Column(bits, DTYPES["bfloat16"], "y_score")
        tiled = narrow._replace(values=xp.tile(xp.asarray(bits), (_REPEATS,)), on_gpu=True)
        work = f"AUC of {labels.size:,}{kind} bfloat16"
        milliseconds(race(work, reference(on_host[0], narrow), (labels, tiled)), 1.5)

    # Either side of the size up to which a class is searched, to show if that size is right.
    for n_pos in (10**5, 2 * 10**5):
        n_rows = on_host[0].size
        rare = np.zeros(n_rows, np.uint8)
        rare[:: max(2, n_rows // n_pos)] = 1
        work = f"AUC of {n_rows:,} float32 with {np.count_nonzero(rare):,} positives"
        milliseconds(race(work, reference(rare, on_host[1]), (xp.asarray(rare), scores[:n_rows])))


def peak_bytes(cupy: Any, call: Call) -> int:
    """What a pool of its own has had to take from the driver by the end of the call."""
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        call()
    return pool.total_bytes()


def _peers(on_host: Any, on_gpu: Any, torch_device: str) -> dict[str, Call]:
    """Those that are installed."""
    peers: dict[str, Call] = {}
    if importlib.util.find_spec("torch"):
        import torch

        target, preds = (torch.from_numpy(column).to(torch_device) for column in on_host)
    if importlib.util.find_spec("torchmetrics"):
        from torchmetrics.functional.classification import binary_auroc

        peers["torchmetrics"] = lambda: float(binary_auroc(preds, target, validate_args=False))
    if importlib.util.find_spec("torcheval"):
        from torcheval.metrics import functional

        peers["torcheval"] = lambda: float(functional.binary_auroc(preds, target))
    if importlib.util.find_spec("cuml"):
        from cuml.metrics import roc_auc_score

        labels = on_gpu[0].astype(np.int32)
        peers["cuML"] = lambda: float(roc_auc_score(labels, on_gpu[1]))
    return peers

"""More rows than the memory limit, from memory maps, and rows spread over Dask workers."""

from __future__ import annotations

import multiprocessing
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

import gpuauc
from bench import data
from bench.harness import Bench

MIB = 2**20
COPIES = 10
"""The mapped files repeat the in-memory rows, which leaves the AUC exactly as it was."""
DASK_CHUNKS = 8
ROW_BYTES = 5
"""A float32 score and its class, as they are exchanged."""


def run(bench: Bench) -> None:
    from sklearn.metrics import roc_auc_score

    labels, scores = data.probabilities(bench.rows(10**8))
    # scikit-learn takes minutes on all the rows. It is faster for each row on a tenth of them.
    tenth = labels.size // 10
    peer_seconds = 10 * bench.time(lambda: roc_auc_score(labels[:tenth], scores[:tenth]))
    expected = _by_sorting(labels, scores)
    _check(gpuauc.roc_auc_score(labels, scores), expected)
    in_memory = bench.time(lambda: gpuauc.roc_auc_score(labels, scores))

    # The system's temporary folder may itself be in memory.
    with tempfile.TemporaryDirectory(prefix="gpuauc-bench-", dir="/var/tmp") as name:
        folder = Path(name)
        for file, column in (("labels", labels), ("scores", scores)):
            with (folder / file).open("wb") as out:
                for _ in range(COPIES):
                    column.tofile(out)
        _memory_maps(bench, folder, labels.size, expected, in_memory)
        _dask(bench, folder, labels.size, expected, peer_seconds)


def _by_sorting(labels: Any, scores: Any) -> float:
    pos, neg = np.sort(scores.compress(labels == 1)), np.sort(scores.compress(labels == 0))
    doubled = sum(int(neg.searchsorted(pos, side).sum()) for side in ("left", "right"))
    return doubled / (2 * pos.size * neg.size)


def _mapped(folder: Path) -> tuple[Any, Any]:
    return np.memmap(folder / "labels", np.uint8, "r"), np.memmap(folder / "scores", "f4", "r")


def _memory_maps(bench: Bench, folder: Path, n_rows: int, expected: float, baseline: float) -> None:
    limit = MIB // 4 if bench.quick else 1024 * MIB
    # A process of its own, whose anonymous memory holds nothing else.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        job = pool.submit(_score_maps, folder, limit)
        status = Path(f"/proc/{multiprocessing.active_children()[-1].pid}/status")
        peak = 0
        while wait([job], 0.01).not_done:
            peak = max(peak, 1024 * int(re.findall(r"RssAnon:\s*(\d+)", status.read_text())[0]))
        auc, seconds, refusal_seconds = job.result()
    _check(auc, expected)
    work = f"AUC of {COPIES * n_rows:,} float32 rows in memory maps, limit {limit / MIB:,g} MiB"
    bench.figure(work, "seconds, with the files in the page cache", seconds)
    bench.figure(work, "MiB of anonymous memory at most", peak / MIB, at_most=limit / MIB + 300)
    ratio = seconds / COPIES / baseline
    bench.figure(work, f"times a row's time in memory at {n_rows:,}", ratio, at_most=4)
    bench.figure(work, "seconds to refuse their ROC curve", refusal_seconds)


def _score_maps(folder: Path, limit: int) -> tuple[float, float, float]:
    """The AUC, the better time of two, and the time until the curve is refused."""
    gpuauc.set_config(memory_limit=limit)
    labels, scores = _mapped(folder)
    times = []
    for _ in range(2):
        start = time.perf_counter()
        auc = gpuauc.roc_auc_score(labels, scores)
        times.append(time.perf_counter() - start)
    gpuauc.set_config(memory_limit=limit // 4)
    start = time.perf_counter()
    try:
        gpuauc.roc_curve(labels, scores)
    except MemoryError:
        return auc, min(times), time.perf_counter() - start
    raise AssertionError("The curve was not refused.")


def _dask(bench: Bench, folder: Path, n_rows: int, expected: float, peer_seconds: float) -> None:
    import dask
    import dask.array as da
    import distributed

    import gpuauc.dask

    size = n_rows // DASK_CHUNKS
    blocks = [dask.delayed(_block, nout=2)(folder, i * size, size) for i in range(DASK_CHUNKS)]
    columns = [
        da.concatenate([da.from_delayed(block[i], (size,), dtype) for block in blocks])
        for i, dtype in enumerate((np.uint8, np.float32))
    ]
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            local_directory=folder,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        labels, scores = client.persist(columns)
        distributed.wait([labels, scores])
        _check(gpuauc.dask.roc_auc_score(labels, scores), expected)
        sent = sum(client.run(_bytes_sent).values())
        seconds = bench.time(lambda: gpuauc.dask.roc_auc_score(labels, scores))
    work = f"AUC of {n_rows:,} float32 rows on two one-thread Dask workers"
    bench.figure(work, "seconds", seconds)
    rate = f"times the rows a second of scikit-learn on {n_rows // 10:,}"
    bench.figure(work, rate, peer_seconds / seconds, at_least=15)
    bench.figure(work, "bytes a row sent between workers", sent / n_rows)
    # A row stays where it is once in as many times as there are workers.
    bench.figure(
        "100,000,000,000 float32 rows on 64 Dask workers",
        f"GB sent (an estimate, not measured: {ROW_BYTES} bytes for 63 rows in 64)",
        ROW_BYTES * 10**11 * 63 / 64 / 10**9,
    )


def _block(folder: Path, start: int, size: int) -> list[Any]:
    return [np.array(column[start : start + size]) for column in _mapped(folder)]


def _bytes_sent(dask_worker: Any) -> int:
    return int(dask_worker.transfer_outgoing_bytes_total)


def _check(auc: float, expected: float) -> None:
    if auc != expected:
        raise AssertionError(f"We give {auc}, and the reference {expected}.")

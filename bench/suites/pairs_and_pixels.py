"""`verification` beside the matrix products that it needs, and `aupro`."""

from __future__ import annotations

from typing import Any

import numpy as np

import gpuauc
from bench.harness import Bench
from gpuauc._backends.cupy.tiled import has_cublas

PRODUCTS, SKLEARN, SORTING = "the products alone", "scikit-learn", "a sort in NumPy"
WIDTH, PER_IDENTITY = 128, 10
# The noise about an identity's centre, which gives an equal error rate near 1%, and near 13%.
GOOD, POOR = 1.25, 2.0


def run(bench: Bench) -> None:
    from sklearn import metrics

    def ours(x: Any, ids: Any) -> Any:
        found = gpuauc.verification(x, ids, backend="numba")
        tar = found.operating_point(max_fpr=1e-4).tpr
        return np.array([found.auc(), tar, found.eer(), found.min_dcf()])

    def theirs(x: Any, ids: Any) -> Any:
        unit, upper = x / np.linalg.norm(x, axis=1, keepdims=True), np.triu_indices(len(x), 1)
        fpr, tpr, _ = metrics.roc_curve(np.equal.outer(ids, ids)[upper], (unit @ unit.T)[upper])
        eer, cost = np.interp(1, fpr + tpr, fpr), np.min(1 - tpr + 99 * fpr)
        return np.array([metrics.auc(fpr, tpr), tpr[fpr <= 1e-4].max(), eer, cost])

    small = embeddings(400 if bench.quick else 10_000, GOOD)
    bench.race(
        f"AUC, TAR, EER and minDCF of {len(small[0]):,} embeddings",
        lambda: ours(*small),
        {SKLEARN: lambda: theirs(*small)},
        tolerance=1e-6 if not bench.quick else 1e-4,  # Two ways of rounding to float32.
        targets={SKLEARN: 50},
    )

    n_rows = 1000 if bench.quick else 50_000
    large = embeddings(n_rows, GOOD)
    products = min(bench.time(lambda s=side: upper_products(large[0], s)) for side in (512, 2048))
    work = f"the same of {n_rows:,} embeddings, {n_rows * (n_rows - 1) // 2:,} pairs"
    race = bench.race(work, lambda: ours(*large), {}, expected=ours(*large))
    bench.figure(work, f"times {PRODUCTS}", race.ours.seconds / products, at_most=2)
    if race.ours.extra_bytes is not None:
        bench.figure(work, "MiB of extra memory", race.ours.extra_bytes / 2**20, at_most=256)
    tenth = embeddings(round(n_rows / 10**0.5), GOOD)
    growth = race.ours.seconds / bench.time(lambda: ours(*tenth))
    bench.figure(work, "times the time of a tenth of the pairs", growth, at_most=11)
    with_threshold = bench.time(
        lambda: gpuauc.verification(*large, backend="numba").operating_point(equal_error=True)
    )
    bench.figure("with the EER's threshold", f"times {PRODUCTS}", with_threshold / products)

    x, ids = embeddings(300 if bench.quick else 3000, POOR, 32)

    def with_two_ids(limit: int | None) -> float:
        with gpuauc.config_context(memory_limit=limit):
            return gpuauc.verification(x, ids % 2, backend="numba").auc()

    limited, free = (bench.time(lambda n=limit: with_two_ids(n)) for limit in (2**24, None))
    work = f"AUC of {len(x):,} embeddings of two identities, in 16 MiB"
    bench.figure(work, "times the time with no limit", limited / free, at_most=10)

    masks, maps = anomaly_maps(4 if bench.quick else 200, 256)
    bench.race(
        f"aupro, {len(maps)} maps of 256 by 256",
        lambda: gpuauc.aupro(masks, maps, backend="numba"),
        {SORTING: lambda: aupro_by_sorting(masks, maps)},
        targets={SORTING: 20},
    )


def run_gpu(bench: Bench) -> None:
    """Arrays on the device. The CPU gives the reference answers."""
    import cupy

    masks, maps = anomaly_maps(4 if bench.quick else 200, 256)
    on_device = cupy.asarray(masks), cupy.asarray(maps)
    bench.race(
        f"aupro, {len(maps)} maps of 256 by 256",
        lambda: gpuauc.aupro(*on_device, backend="cupy"),
        {},
        expected=aupro_by_sorting(masks, maps),
    )

    try:  # torch brings the cuBLAS that CuPy may lack.
        import torch

        xp = torch if torch.cuda.is_available() else cupy
    except ImportError:
        xp = cupy
    if xp is cupy and not has_cublas(cupy):
        print("verification is not timed: there is neither torch nor cuBLAS for this GPU.")
        return
    place = cupy.asarray if xp is cupy else lambda array: torch.from_numpy(array).cuda()
    # The aim is for 10**6 rows, which only a card of the H100's speed gets through in time.
    is_fast = cupy.cuda.Device().attributes["MultiProcessorCount"] >= 132
    n_rows, width = 1000 if bench.quick else 10**6 if is_fast else 200_000, 512
    x, ids = embeddings(n_rows, 2 * GOOD, width)
    few = slice(0, 5000)
    expected = gpuauc.verification(x[few], ids[few] % 500, backend="numpy").auc()
    x = place(x)
    bench.race(
        "AUC of 5,000 embeddings of 512",
        lambda: gpuauc.verification(x[few], ids[few] % 500, backend="cupy").auc(),
        {},
        expected=expected,
        tolerance=1e-6,
    )
    products, seconds = (
        bench.time(call)
        for call in (
            lambda: upper_products(x, 8192, xp),
            lambda: gpuauc.verification(x, ids, backend="cupy").auc(),
        )
    )
    work = f"AUC of {n_rows:,} embeddings of 512"
    bench.figure(work, "seconds", seconds)
    bench.figure(work, f"times {PRODUCTS}", seconds / products, at_most=1.5)


def embeddings(n_rows: int, noise: float, width: int = WIDTH) -> tuple[Any, Any]:
    """float32 vectors about the centres of their identities, which are in no order."""
    rng, n_ids = np.random.default_rng(0), n_rows // PER_IDENTITY
    ids = rng.integers(0, n_ids, n_rows)
    x = rng.standard_normal((n_rows, width), np.float32)
    x *= noise
    x += rng.standard_normal((n_ids, width), np.float32)[ids]
    return x, ids


def anomaly_maps(n_images: int, side: int) -> tuple[Any, Any]:
    """Three in four images have up to three round defects, which cover 3% of all the pixels."""
    rng, (rows, columns) = np.random.default_rng(0), np.ogrid[:side, :side]
    masks = np.zeros((n_images, side, side), bool)
    maps = rng.standard_normal(masks.shape, np.float32)
    for i in range(n_images):
        for row, column, size, lift in rng.random((i % 4, 4)):
            radius = side * (0.02 + 0.12 * size)
            defect = (rows - side * row) ** 2 + (columns - side * column) ** 2 < radius**2
            masks[i] |= defect
            maps[i][defect] += 2 + 2 * lift
    return masks, maps


def aupro_by_sorting(masks: Any, maps: Any, max_fpr: float = 0.3) -> float:
    """Sort every pixel, and sum what each adds to the FPR and to the overlap."""
    from scipy import ndimage

    overlap = np.zeros(masks.shape)
    for mask, own in zip(masks, overlap, strict=True):
        labels, _ = ndimage.label(mask, np.ones((3, 3)))
        own[mask] = 1 / np.bincount(labels.ravel())[labels[mask]]
    order = np.argsort(-maps, axis=None)
    is_last = np.append(np.diff(maps.ravel()[order]) != 0, True)
    fpr, pro = (np.append(0, np.cumsum(step.ravel()[order])[is_last]) for step in (~masks, overlap))
    fpr, pro = fpr / fpr[-1], pro / pro[-1]
    within = fpr < max_fpr
    pro = np.append(pro[within], np.interp(max_fpr, fpr, pro))
    return float(np.trapezoid(pro, np.append(fpr[within], max_fpr)) / max_fpr)


def upper_products(x: Any, side: int, xp: Any = np) -> None:
    """The tiles on and above the diagonal, into one buffer, on the library's own threads."""
    buffer = xp.empty_like(x[:1, :1].reshape(1).repeat(min(side, len(x)) ** 2))
    for i in range(0, len(x), side):
        left = x[i : i + side] + 0
        for j in range(i, len(x), side):
            right = x[j : j + side]
            xp.matmul(left, right.T, out=buffer[: len(left) * len(right)].reshape(len(left), -1))

"""At the real size of tiles, a GPU gives what the CPU gives."""

import numpy as np
import pytest

import gpuauc
from bench.suites.pairs_and_pixels import anomaly_maps, aupro_by_sorting
from gpuauc._inputs.transfer import to_numpy


def answers(found):
    points = found.operating_point(equal_error=True), found.operating_point(max_fpr=1e-3)
    return found.auc(), found.min_dcf(), *(point.fp for point in points)


def quarters(rng, n_rows, n_ids):
    """In float32, with products that are exact there. TF32 has too few bits for the numbers."""
    ids = rng.integers(0, n_ids, n_rows)
    x = rng.integers(-2, 3, (n_ids, 8))[ids] + rng.integers(-3, 4, (n_rows, 8))
    x[:, 0] = rng.integers(2049, 4000, n_rows)
    return (x / 4).astype("f4"), ids


@pytest.mark.parametrize(("similarity", "scale"), [("dot", 1), ("cosine", 4), ("euclidean", 4)])
def test_verification(target, rng, similarity, scale):
    if target.backend.on_gpu and not target.backend.multiplies_on_gpu():
        pytest.skip("cuBLAS is not installed")
    x, ids = quarters(rng, 10_000 if target.max_rows > 10**6 else 300, 100)
    found, expected = (
        gpuauc.verification(place(x * scale), ids, similarity=similarity, backend=name)
        for place, name in ((target.place, target.name), (np.asarray, "numpy"))
    )
    assert answers(found) == answers(expected)


@pytest.mark.parametrize("n_ids", [3, 2000])
def test_retrieval(target, rng, n_ids):
    if target.backend.on_gpu and not target.backend.multiplies_on_gpu():
        pytest.skip("cuBLAS is not installed")
    x, ids = quarters(rng, 10_000 if target.max_rows > 10**6 else 300, n_ids)
    found, expected = (
        gpuauc.retrieval(place(x), ids, similarity="dot", backend=name)
        for place, name in ((target.place, target.name), (np.asarray, "numpy"))
    )
    np.testing.assert_array_equal(to_numpy(found.first_rank), expected.first_rank)
    np.testing.assert_allclose(to_numpy(found.average_precision), expected.average_precision)


def test_aupro(target):
    masks, maps = anomaly_maps(*(40, 256) if target.max_rows > 10**6 else (4, 32))
    given, expected = (target.place(masks), target.place(maps)), aupro_by_sorting(masks, maps)
    assert gpuauc.aupro(*given, backend=target.name) == pytest.approx(expected, abs=1e-10)
    curve = list(map(to_numpy, gpuauc.pro_curve(*given, backend=target.name)))
    np.testing.assert_allclose(curve, gpuauc.pro_curve(masks, maps, backend="numpy"), atol=1e-10)


@pytest.mark.parametrize("backend", ["cupy", "torch"])
def test_tensors_under_tf32_and_autocast(rng, backend):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    from gpuauc.torch import AUPRO

    x, ids = quarters(rng, 10_000, 100)
    masks, maps = anomaly_maps(8, 256)
    metric = AUPRO(backend=backend)
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cuda"), torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.from_numpy(x).cuda()
            found = answers(gpuauc.verification(tensor, ids, similarity="dot", backend=backend))
            metric.update(torch.from_numpy(maps).cuda(), torch.from_numpy(masks).cuda())
            area = float(metric.compute())
    finally:
        torch.set_float32_matmul_precision("highest")
    assert found == answers(gpuauc.verification(x, ids, similarity="dot", backend="numpy"))
    assert area == pytest.approx(aupro_by_sorting(masks, maps), abs=1e-10)

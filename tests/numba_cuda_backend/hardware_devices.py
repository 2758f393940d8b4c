"""What only a GPU shows: real tensors and streams, a full device, and more than 2**32 rows."""

import numpy as np
import pytest

import gpuauc
from tests.numba_cuda_backend.target import skip_if_unavailable
from tests.oracles import exact_auc

LABELS = np.random.default_rng(0).random(5_000) < 0.5
SCORES = np.random.default_rng(1).integers(0, 99, 5_000).astype(np.float32) + 9 * LABELS
AUC = exact_auc(LABELS, SCORES)


@pytest.fixture(autouse=True)
def _available():
    skip_if_unavailable()


def auc(labels, scores):
    return gpuauc.roc_auc_score(labels, scores, backend="numba-cuda")


def test_each_librarys_strided_arrays():
    import cupy
    import torch
    from numba import cuda

    matrix = np.stack([SCORES, -SCORES], axis=1)
    assert auc(cuda.to_device(LABELS), cuda.to_device(matrix)[:, 0]) == AUC
    assert auc(cupy.asarray(LABELS)[::-1], cupy.asarray(matrix)[::-1, 0]) == AUC
    for dtype in (torch.float16, torch.bfloat16, torch.float64):
        tensor = torch.tensor(matrix, dtype=dtype, device="cuda", requires_grad=True)
        assert auc(torch.tensor(LABELS, device="cuda"), tensor[:, 0]) == AUC


def test_stream_order():
    import torch
    from numba import cuda

    source = torch.tensor(SCORES, device="cuda")
    assert auc(LABELS, source) == AUC  # Compiles now, or that would outlast the delay below.
    with torch.cuda.stream(torch.cuda.Stream()):
        for labels in (LABELS, cuda.to_device(LABELS)):
            scores = torch.zeros_like(source)
            torch.cuda._sleep(10**9)
            assert auc(labels, scores.copy_(source)) == AUC


def test_a_full_gpu_is_a_memory_error():
    from gpuauc._backends.numba_cuda import device
    from gpuauc._inputs.read import read_numbers

    with device.scope(read_numbers(SCORES, "x")), pytest.raises(MemoryError, match="no room"):
        device.empty(2**42, np.int8)
    assert auc(LABELS, SCORES) == AUC


def test_more_than_2_to_the_32_rows_of_one_class():
    import cupy

    repeats = 2**32 // 200 + 1
    if cupy.cuda.Device().mem_info[0] < 7 * 250 * repeats:
        pytest.skip("needs 38 GB of GPU memory")
    labels, scores = np.arange(250) % 5 == 0, (np.arange(250) * 7 % 101).astype(np.int8)
    once = gpuauc.pair_counts(labels, scores, backend="numpy")
    many = [cupy.broadcast_to(cupy.asarray(x), (repeats, 250)) for x in (labels, scores)]
    counts = gpuauc.pair_counts(*many, backend="numba-cuda")
    assert counts.n_neg == 200 * repeats > 2**32
    assert (counts.wins, counts.ties) == (once.wins * repeats**2, once.ties * repeats**2)

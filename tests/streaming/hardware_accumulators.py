"""The accumulators on a real GPU, fed by CuPy and by torch."""

import cupy
import numpy as np
import pytest
import torch

import gpuauc
from tests.oracles import midrank_counts
from tests.streaming.data import KINDS, batches, sample
from tests.torch_adapter.streams import busy_side_stream


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_cuda_tensors_give_the_one_shot_auc(rng, dtype):
    labels, scores = sample(rng, 1_000_000)
    scores = torch.tensor(scores).to(dtype)
    accumulator = gpuauc.Accumulator()
    for part in zip(torch.tensor(labels).split(9999), scores.split(9999), strict=True):
        accumulator.update(part[0].cuda(), part[1].cuda().requires_grad_())
    n_pos, n_neg, wins, ties = midrank_counts(labels, scores.double().numpy())
    assert accumulator.compute() == (2 * wins + ties) / (2 * n_pos * n_neg)
    assert accumulator.table().pos.is_cuda


@pytest.mark.parametrize("kind", KINDS)
def test_cupy_arrays_give_what_the_host_gives(rng, kind):
    on_gpu, on_host = KINDS[kind](), KINDS[kind](backend="numpy")
    for part in batches(rng, 20, *sample(rng, 100_000)):
        on_gpu.update(*map(cupy.asarray, part))
        on_host.update(*part)
    assert on_gpu.compute() == on_host.compute()


@pytest.mark.parametrize("kind", KINDS)
def test_update_is_queued_on_a_side_stream_and_does_not_wait(kind):
    labels = (torch.arange(1000) % 2).cuda()

    def stream(accumulator):
        scores = torch.full((1000,), np.nan, device="cuda")
        yield
        for _ in range(3):
            accumulator.update(labels, scores.copy_(labels))
            scores.fill_(np.nan)

    assert busy_side_stream(KINDS[kind], stream) == 1.0

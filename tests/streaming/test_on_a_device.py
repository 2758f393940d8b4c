"""The accumulators on the mock device, which counts host syncs and device memory."""

from types import SimpleNamespace

import numpy as np
import pytest

import gpuauc
from tests.oracles import exact_auc
from tests.streaming.data import KINDS, batches, fed, sample

MAKERS = KINDS | {
    "default bins": gpuauc.BinnedAccumulator,
    "short window": lambda **options: gpuauc.WindowAccumulator(150, **options),
    "decimals": lambda **options: gpuauc.Accumulator(decimals=1, **options),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_update_never_waits_for_the_device(mock_gpu, rng, kind):
    labels, scores = sample(rng, 200)
    parts = [
        (labels, scores),
        (labels, scores),
        (labels.astype(bool), scores.astype(np.float16)),
        (labels, scores.astype(np.float64), rng.random(200).astype(np.float32)),
        (labels * 2, np.full(200, np.nan, np.float32), np.full(200, -1.0)),
    ]
    placed = [[mock_gpu.place(column) for column in part] for part in parts]
    placed.append([labels, placed[0][1]])  # Labels on the host.
    accumulator = MAKERS[kind](ignore_index=-100)
    with mock_gpu.watch() as updating:
        for part in placed:
            accumulator.update(*part)
    with mock_gpu.watch() as computing, pytest.raises(ValueError, match="y_score has 200 NaN"):
        accumulator.compute()
    assert updating.launches
    assert not updating.syncs
    assert computing.syncs


@pytest.mark.parametrize("kind", KINDS)
def test_the_state_moves_to_the_first_gpu_that_it_meets_and_stays(mock_gpu, rng, kind):
    parts = batches(rng, 4, *sample(rng, 2000))
    accumulator, on_host = KINDS[kind](), KINDS[kind]()
    accumulator.update(*parts[0])
    with mock_gpu.device("second"):
        second = [mock_gpu.place(column) for column in parts[1]]
    fourth = [mock_gpu.place(column) for column in parts[3]]
    with mock_gpu.watch() as usage:
        for part in (second, parts[2], fourth):
            accumulator.update(*part)
    for part in parts:
        on_host.update(*part)
    assert usage.launches
    assert accumulator.compute() == on_host.compute()


def test_a_small_batch_is_binned_in_its_own_update(mock_gpu, rng):
    """Otherwise a later update would have to check the kernel, and wait."""
    batch = [mock_gpu.place(column) for column in sample(rng, 200)]
    with mock_gpu.watch() as usage:
        gpuauc.BinnedAccumulator().update(*batch)
    assert any("histogram" in launch.name for launch in usage.launches)


def test_a_float32_row_takes_at_most_six_bytes_of_the_device(mock_gpu, rng):
    batch = [mock_gpu.place(column) for column in sample(rng, 1000)]
    accumulator = gpuauc.Accumulator()
    with mock_gpu.watch() as usage:
        for _ in range(60):
            accumulator.update(*batch)
    assert 5 * 60_000 <= usage.peak_bytes <= 6 * 60_000


def test_a_state_that_does_not_fit_stays_on_the_host(mock_gpu, rng):
    labels, scores = sample(rng, 20_000)
    accumulator = gpuauc.Accumulator()
    accumulator.update(labels, scores)
    before, batch = accumulator.compute(), [mock_gpu.place(c[:10]) for c in (labels, scores)]
    with mock_gpu.memory_cap(50_000), pytest.raises(MemoryError):
        accumulator.update(*batch)
    assert accumulator.compute() == before


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_batch_that_does_not_fit_changes_nothing(mocked, mock_gpu, rng, dtype):
    labels, scores = sample(rng, 20_100)
    accumulator = fed(gpuauc.Accumulator(), mocked, [(labels[:100], scores[:100])])
    batch = [mock_gpu.place(column[100:]) for column in (labels, scores.astype(dtype))]
    with mock_gpu.memory_cap(50_000), pytest.raises(MemoryError):
        accumulator.update(*batch)
    assert accumulator.compute() == exact_auc(labels[:100], scores[:100])


@pytest.mark.parametrize("kind", KINDS)
def test_a_graph_that_is_being_captured_is_refused(mocked, monkeypatch, kind):
    import cupy

    accumulator = fed(KINDS[kind](backend="cupy"), mocked, [([0, 1], [0.2, 0.7])])
    batch = mocked.place(np.array([0, 1])), mocked.place(np.array([0.9, 0.1]))
    with monkeypatch.context() as patch:
        capturing = SimpleNamespace(is_capturing=lambda: True)
        patch.setattr(cupy.cuda, "get_current_stream", lambda: capturing)
        for call in (lambda: accumulator.update(*batch), accumulator.reset, accumulator.compute):
            with pytest.raises(RuntimeError, match="cannot be captured in a CUDA graph"):
                call()
    assert accumulator.compute() == 1

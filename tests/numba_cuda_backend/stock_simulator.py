"""The counts under ``NUMBA_ENABLE_CUDASIM=1``, with no part of the simulator replaced."""

import sys

import numpy as np
import pytest

import gpuauc
from tests.numba_cuda_backend import tiles
from tests.oracles import brute_force_counts


@pytest.mark.parametrize("method", ["rank", "pairwise", "trapezoid"])
def test_counts(monkeypatch, rng, method):
    assert "numba-cuda" in gpuauc.available_backends()
    tiles.resize(monkeypatch, digit_bits=2, lanes=2, items=3, blocks=(1, 2))
    sys.setswitchinterval(1e-5)  # The simulator polls its threads, holding the GIL.
    labels, scores = rng.random(30) < 0.5, rng.integers(0, 8, 30).astype(np.int32)
    counts = gpuauc.pair_counts(labels, scores, method=method, backend="numba-cuda")
    expected = brute_force_counts(labels, scores)
    assert (counts.n_pos, counts.n_neg, counts.wins, counts.ties) == expected

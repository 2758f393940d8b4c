"""The counts under ``NUMBA_ENABLE_CUDASIM=1``, on the simulator's own threads and barriers."""

import sys
import threading

import numpy as np
import pytest

import gpuauc
from tests import targets
from tests.numba_cuda_backend import tiles
from tests.oracles import brute_force_counts


class Allocations(dict):
    """Locked from a failed lookup until the store that follows it."""

    def __init__(self):
        self.lock = threading.Lock()

    def get(self, line):
        self.lock.acquire()
        if (found := super().get(line)) is not None:
            self.lock.release()
        return found

    def __setitem__(self, line, array):
        super().__setitem__(line, array)
        self.lock.release()


@pytest.fixture(autouse=True)
def shared_arrays_are_shared(monkeypatch):
    """The simulator makes them with no lock, so two threads may each get an array of their own."""
    from numba.cuda.simulator.kernelapi import FakeCUDAShared

    original = FakeCUDAShared.__init__

    def locked(self, *arguments):
        original(self, *arguments)
        self._allocations = Allocations()

    monkeypatch.setattr(FakeCUDAShared, "__init__", locked)


@pytest.mark.parametrize("method", ["rank", "pairwise", "trapezoid"])
def test_counts(monkeypatch, rng, method):
    assert "numba-cuda" in gpuauc.available_backends()
    targets.skip_self_checks(monkeypatch)
    tiles.resize(monkeypatch, digit_bits=2, lanes=2, items=3, blocks=(1, 2))
    sys.setswitchinterval(1e-5)  # The simulator polls its threads, holding the GIL.
    labels, scores = rng.random(30) < 0.5, rng.integers(0, 8, 30).astype(np.int32)
    counts = gpuauc.pair_counts(labels, scores, method=method, backend="numba-cuda")
    expected = brute_force_counts(labels, scores)
    assert (counts.n_pos, counts.n_neg, counts.wins, counts.ties) == expected

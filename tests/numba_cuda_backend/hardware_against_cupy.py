"""The two GPU backends share no kernel, so each checks the other on millions of rows.

CI also runs this file on few rows, with the simulator against the emulator.
"""

import numpy as np
import pytest

from gpuauc._backends.records import N_COUNTERS, Bins
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, UINT8
from tests import targets
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.numba_cuda_backend.target import is_simulated, skip_if_unavailable

MANY_ROWS = 7_000_003  # More tiles than the largest grid has blocks.


@pytest.fixture
def both(monkeypatch):
    skip_if_unavailable()
    names = ["numba-cuda", "cupy-emulated" if is_simulated() else "cupy"]
    return [targets.set_up(name, monkeypatch) for name in names]


@pytest.fixture(
    params=[
        ("bfloat16", "spread"),
        ("float32", "spread"),
        ("float32", "one huge tie"),
        ("float64", "whole range"),
        ("uint64", "narrow"),
    ],
    ids="-".join,
)
def case(request, both, rng):
    size = both[0].max_rows // 3 if is_simulated() else MANY_ROWS
    return spoiled(rng, draw_case(rng, size, *request.param))


def check_agreement(both, case, work):
    """`work` is a primitive's name, or a function of a backend and rows."""
    results = []
    for target in both:
        backend = target.backend
        with backend.scope(Column(np.zeros(0, np.uint8), UINT8)):
            rows = case.rows(target)
            fields = getattr(backend, work)(rows) if isinstance(work, str) else work(backend, rows)
            results.append([backend.to_host(x) if hasattr(x, "shape") else x for x in fields])
    for ours, theirs in zip(*results, strict=True):
        if not isinstance(ours, np.ndarray):
            assert ours == theirs
        elif case.weights is not None and ours.dtype == float and np.isfinite(ours).all():
            np.testing.assert_allclose(ours, theirs, rtol=1e-9, strict=True)  # The order of sums.
        else:
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("primitive", ["rank_count", "tie_table", "placements"])
def test_plain_rows(both, case, primitive):
    check_agreement(both, case, primitive)


def test_pairwise_counts(both, case):
    fewer = case._replace(labels=case.labels[:200_003], scores=case.scores[:200_003])
    check_agreement(both, fewer, "pairwise_count")


def test_segments(both, case, rng):
    check_agreement(both, segmented(rng, case, len(case.labels) // 20, "groups"), "segment_count")
    check_agreement(both, segmented(rng, weighted(rng, case, "float64"), 7, "columns"), "tie_table")


def test_histograms(both, case, rng):
    def histogram(backend, rows):
        xp, bins = backend.xp, Bins(0, DTYPES[case.score_type].width - 16, 2**16)
        out = xp.zeros((1, bins.n_bins, 2), dtype=xp.float64 if rows.weights else xp.int64)
        backend.histogram(rows, bins, out, counters := xp.zeros(N_COUNTERS, dtype=xp.int64))
        return out, counters

    check_agreement(both, case, histogram)
    check_agreement(both, weighted(rng, case, "bad"), histogram)

"""What the primitives allocate, and that those which promise not to wait read no value."""

import functools
import itertools

import numpy as np
import pytest
import torch

import gpuauc
from gpuauc._backends.records import N_COUNTERS, Bins
from gpuauc._backends.torch.backend import TorchBackend
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, FLOAT64
from tests import targets
from tests.contract.cases import draw_case, segmented, spoiled, weighted

pytestmark = pytest.mark.skipif("torch" not in targets.DECLARED, reason="torch is not declared")

ON_HOST = Column(np.zeros(0), FLOAT64)


def peak_bytes(call):
    """The call's result, and the most that it held of torch's allocator at once."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        torch.autograd._enable_record_function(False)  # Recording each operation is slow.
        try:
            result = call()
        finally:
            torch.autograd._enable_record_function(True)
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return result, max(itertools.accumulate(changes))


@pytest.mark.parametrize("score_type", ["int8", "bfloat16", "float32", "float64"])
def test_bytes_per_row_bounds_the_primitives(monkeypatch, rng, score_type):
    target, size = targets.set_up("torch", monkeypatch), 20_000
    backend, dtype = target.backend, DTYPES[score_type]
    case = draw_case(rng, size, score_type, positives=0.99)
    case = case._replace(label_type="float64", ignored=5)
    case.labels[0] = 5
    in_columns = segmented(rng, case, 10, "columns")
    table = backend.bytes_per_row("table", dtype, False)
    precision = backend.short_cuts.precision_sum
    work = [
        (backend.rank_count, case, backend.bytes_per_row("rank", dtype, False)),
        (lambda rows: precision.kernel(rows, 0, 0), case, precision.bytes_a_row(dtype)),
        (backend.placements, case, table),
        (backend.tie_table, in_columns, table),
        (backend.segment_count, in_columns, table),
        (
            backend.tie_table,
            in_columns._replace(weights=rng.random(size)),
            backend.bytes_per_row("table", dtype, True),
        ),
    ]
    with backend.scope(ON_HOST):
        for primitive, case, stated in work:
            rows = case.rows(target)
            _, peak = peak_bytes(lambda: primitive(rows))  # noqa: B023
            assert stated / 3 < peak / size <= stated, primitive.__name__


@pytest.mark.parametrize(
    ("metric", "size", "has_weights"),
    [
        ("roc_auc_score", 500_000, False),
        ("roc_auc_score", 250_000, True),
        ("average_precision_score", 500_000, False),
    ],
)
def test_allocations_stay_within_the_limit(rng, metric, size, has_weights):
    limit, histograms = 10 * 2**20, 2 * 2**20
    s = torch.tensor(rng.standard_normal(size))
    y = (s > torch.tensor(rng.normal(-2, 1, size))).long()
    score = functools.partial(getattr(gpuauc, metric), y, s, backend="torch")
    score = functools.partial(score, sample_weight=s.abs() if has_weights else None)
    with gpuauc.config_context(memory_limit=limit):
        found, peak = peak_bytes(score)
    assert found == pytest.approx(score(backend="numpy"), abs=1e-12)
    assert peak < limit + histograms < peak_bytes(score)[1]


@pytest.fixture
def meta(monkeypatch):
    """The backend on tensors that have no values, so that any wait for one raises."""
    backend = TorchBackend(torch.device("meta"))
    with backend.scope(ON_HOST):
        yield targets.Target("torch", backend, None)


@pytest.mark.parametrize("score_type", DTYPES)
def test_passes_over_rows_never_wait(meta, rng, score_type):
    backend, case = meta.backend, spoiled(rng, draw_case(rng, 99, score_type))
    counters = torch.zeros(N_COUNTERS, dtype=torch.int64, device="meta")
    bins = Bins(1, DTYPES[score_type].width - 4, 9)
    for each in (case, segmented(rng, weighted(rng, case, "bad"), 3, "columns")):
        rows, total = each.rows(meta), torch.int64 if each.weights is None else torch.float64
        out = torch.zeros(rows.n_segments, 9, 2, dtype=total, device="meta")
        assert backend.classify(rows, counters).shape == (99,)
        backend.histogram(rows, bins, out, counters)
        assert backend.to_float64(rows.scores, 2).values.is_meta
    with pytest.raises((RuntimeError, NotImplementedError), match="meta"):
        backend.rank_count(case.rows(meta))


@pytest.mark.parametrize("dtype", [torch.int64, torch.float64])
def test_sums_never_wait(meta, dtype):
    values, index = (torch.ones(99, dtype=each, device="meta") for each in (dtype, torch.int64))
    meta.backend.scatter_add(values.clone(), index, values)
    for n_offsets in (2, 5):
        assert meta.backend.segmented_cumsum(values, index[:n_offsets]).shape == (99,)

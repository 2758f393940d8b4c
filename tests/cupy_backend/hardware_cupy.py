"""What only a GPU shows: real tensors, streams and allocators, and more than 2**32 rows."""

import cupy
import numpy as np
import pytest
import torch

import gpuauc
from bench import data
from bench.suites.cupy_auc import peak_bytes
from gpuauc._backends.records import N_COUNTERS, Bins, Rows
from gpuauc._inputs.read import read_numbers
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_tie_table import check_table
from tests.cupy_backend.test_scope import foreign
from tests.oracles import midrank_counts

LABELS, SCORES = data.probabilities(200_000)
BUSY_CYCLES = 10**9  # About half a second.


def exact_auc(labels, scores):
    n_pos, n_neg, wins, ties = midrank_counts(labels, scores)
    return (2 * wins + ties) / (2 * n_pos * n_neg)


@pytest.fixture(autouse=True)
def _empty_pools():
    yield
    cupy.get_default_memory_pool().free_all_blocks()
    torch.cuda.empty_cache()


@pytest.mark.parametrize("shape", ["spread", "whole range", "one huge tie"])
@pytest.mark.parametrize("score_type", ["bfloat16", "float32", "float64"])
def test_enough_rows_to_fill_the_device_with_blocks(target, rng, score_type, shape):
    case = spoiled(rng, draw_case(rng, 2_500_000, score_type, shape))
    check_counts(target, case, oracle=midrank_counts)
    if shape == "one huge tie":
        check_table(target, case)
        check_table(target, segmented(rng, weighted(rng, case, "float64"), 3, "groups"))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
def test_strided_tensors_that_require_grad(dtype):
    scores = torch.from_numpy(SCORES).to(dtype)
    matrix = torch.stack([scores, -scores], dim=1).cuda().requires_grad_()
    expected = exact_auc(LABELS, scores.double().numpy())
    for labels in (LABELS, torch.from_numpy(LABELS).bool().cuda(), cupy.asarray(LABELS)):
        assert gpuauc.roc_auc_score(labels, matrix[:, 0]) == expected
    assert gpuauc.tie_table(LABELS, matrix[:, 0]).pos.device == matrix.device


def test_an_object_with_only_the_cuda_array_interface_on_the_last_device():
    with cupy.cuda.Device(torch.cuda.device_count() - 1) as device:
        scores = foreign(cupy.asarray(SCORES))
    assert gpuauc.roc_auc_score(LABELS, scores) == exact_auc(LABELS, SCORES)
    assert gpuauc.tie_table(LABELS, scores).pos.device == device


def test_float32_subnormals_stay_distinct():
    labels, scores = [0, 1, 0, 0, 1, 1, 0, 1], np.arange(1, 9, dtype=np.uint32).view(np.float32)
    for method in ("rank", "pairwise", "trapezoid"):
        assert gpuauc.roc_auc_score(labels, cupy.asarray(scores), method=method) == 0.6875
    np.testing.assert_array_equal(
        gpuauc.tie_table(labels, cupy.asarray(scores)).scores.get(), scores[::-1]
    )


def test_work_follows_torchs_current_stream_and_takes_torchs_memory():
    labels, source = torch.from_numpy(LABELS).cuda(), torch.from_numpy(SCORES).cuda()
    gpuauc.roc_auc_score(labels, source)  # A compile would give the stream time to drain.
    pool, scores = cupy.get_default_memory_pool(), torch.zeros_like(source)
    pool.free_all_blocks()
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = pool.total_bytes(), torch.cuda.memory_allocated()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        scores.copy_(source)
        assert gpuauc.roc_auc_score(labels, scores) == exact_auc(LABELS, SCORES)
    assert (pool.total_bytes(), torch.cuda.memory_allocated()) == before
    assert torch.cuda.max_memory_allocated() >= before[1] + SCORES.nbytes


def test_classify_and_histogram_return_while_the_device_is_busy(target):
    backend, xp = target.backend, target.backend.xp
    scores = read_numbers(torch.from_numpy(SCORES).cuda(), "scores")

    def work():
        with backend.scope(scores):
            rows = Rows(backend.load(read_numbers(LABELS, "labels")), backend.load(scores))
            counters = xp.zeros(N_COUNTERS, dtype=xp.int64)
            backend.classify(rows, counters)
            backend.histogram(rows, Bins(0, 24, 256), xp.zeros(512, dtype=xp.int64), counters)

    work()
    torch.cuda.synchronize()
    torch.cuda._sleep(BUSY_CYCLES)
    busy = torch.cuda.current_stream().record_event()
    work()
    assert not busy.query()


def test_a_sort_that_finds_no_memory_raises(limited):
    target, n_rows = limited(partition_rows=2**62), 10**8
    torch.cuda.empty_cache()
    columns = [
        torch.empty(n_rows, dtype=kind, device="cuda") for kind in (torch.uint8, torch.int32)
    ]
    columns = columns[0].random_(2), columns[1].random_()
    labels, scores = (read_numbers(column, "x") for column in columns)
    room = torch.cuda.memory_reserved() + 5 * n_rows  # For the keys, but not the second buffer.
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with target.backend.scope(scores), pytest.raises(MemoryError):
            target.backend.rank_count(Rows(*map(target.backend.load, (labels, scores))))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("shape", ["spread", "whole range", "narrow", "constant", "sorted"])
def test_the_partition_with_its_real_limits(limited, rng, shape):
    target, case = limited(timed_rows=0), draw_case(rng, 2**23 + 4321, "float32", shape)
    rows = case.rows(target)
    assert target.backend.rank_count(rows)[:2] == midrank_counts(case.labels, case.scores)[2:]
    assert target.backend.short_cuts.precision_sum.kernel(rows, 0, 0) == limited(
        partition_rows=2**62
    ).backend.short_cuts.precision_sum.kernel(rows, 0, 0)


def test_two_and_a_half_bytes_a_row_by_partition(limited):
    backend = limited(timed_rows=0).backend
    rows = Rows(*(backend.load(read_numbers(x, "x")) for x in data.probabilities(10**7)))
    assert peak_bytes(cupy, lambda: backend.rank_count(rows)) <= 2.5 * rows.size


def test_eight_and_a_half_bytes_a_row():
    labels, scores = (cupy.tile(cupy.asarray(x), 100) for x in data.probabilities(10**6, 0.01))
    assert peak_bytes(cupy, lambda: gpuauc.roc_auc_score(labels, scores)) <= 8.5 * scores.size


@pytest.mark.parametrize(("dtype", "more"), [(np.float16, 100), (np.float32, 100), (np.float32, 0)])
def test_about_two_to_the_32_rows(limited, dtype, more):
    """Just under, the partition's 32-bit positions are at their end. Over, the rows are sorted."""
    target, labels, scores = limited(timed_rows=0), LABELS, SCORES.astype(dtype)
    repeats = 2**32 // labels.size + more
    if target.backend.free_memory() < 11 * repeats * labels.size:
        pytest.skip("the device has too little memory")
    columns = []
    for column in (labels, scores):
        columns.append(cupy.empty((repeats, column.size), column.dtype))
        for start in range(0, repeats, 1000):
            columns[-1][start : start + 1000] = cupy.asarray(column)
    rows = Rows(*(target.backend.load(read_numbers(column, "x")) for column in columns))
    wins, ties, row_counts = target.backend.rank_count(rows)
    n_pos, n_neg, *pairs = midrank_counts(labels, scores)
    assert (row_counts.n_pos, row_counts.n_neg) == (n_pos * repeats, n_neg * repeats)
    assert [wins, ties] == [count * repeats**2 for count in pairs]


def test_chunks_arrive_intact_behind_a_busy_device(target):
    chunks = ((read_numbers(np.full(10**7, i, np.int64), "x"),) for i in range(8))
    totals = []
    for (column,) in target.backend.load_ahead(chunks):
        torch.cuda._sleep(BUSY_CYCLES // 20)
        totals.append(column.values.sum())
    assert [int(total) for total in totals] == [i * 10**7 for i in range(8)]


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_second_device(library):
    if torch.cuda.device_count() < 2:
        pytest.skip("there is one GPU")
    with cupy.cuda.Device(1):
        scores = cupy.asarray(SCORES) if library == "cupy" else torch.from_numpy(SCORES).cuda(1)
    assert gpuauc.roc_auc_score(cupy.asarray(LABELS), scores) == exact_auc(LABELS, SCORES)
    assert gpuauc.tie_table(LABELS, scores).pos.device == scores.device
    assert cupy.cuda.Device().id == 0

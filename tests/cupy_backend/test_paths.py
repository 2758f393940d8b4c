"""The paths that the contract suite has too few rows to reach. These also run on a real GPU."""

import numpy as np
import pytest

from gpuauc._backends.cupy import sorting, tables
from gpuauc._backends.cupy.metric import PAIRS, PLACEMENTS, DeviceSums
from gpuauc._backends.records import N_COUNTERS, Bins, RowCounts
from gpuauc._inputs.read import read_numbers
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_tie_table import check_table
from tests.oracles import midrank_counts

# Sorts go by pieces, every block gets one tile, and scans have many chunks.
TINY = {"batch_rows": 0, "sort_items": 700, "search_keys": 0, "block_rows": 2048, "chunk_items": 32}


@pytest.mark.parametrize("shape", ["whole range", "few values", "constant"])
@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_more_rows_than_one_sort_takes(limited, rng, score_type, shape):
    target = limited(**TINY)
    case = spoiled(rng, draw_case(rng, 4000, score_type, shape))
    check_counts(target, case)
    check_table(target, case)
    check_table(target, weighted(rng, case, "float64"))
    check_table(target, segmented(rng, case, 5, "groups"))
    placed = target.backend.placements(case.rows(target))
    doubled, classes = map(target.backend.to_host, placed[:2])
    _, _, wins, ties = midrank_counts(*case.kept()[:2])
    assert doubled[classes == 1].sum() == 2 * wins + ties


def test_a_merge_finds_the_start_of_a_run_of_any_length(limited, rng):
    """The runs end on each side of every step by which the kernel looks back."""
    lengths = [n + more for n in (2, 16, 128, 1024, 8192) for more in (-1, 0, 1)]
    scores = np.tile(np.arange(len(lengths), dtype=np.float32).repeat(lengths), 2)
    case = draw_case(rng, scores.size, "float32")._replace(
        labels=np.arange(scores.size) // sum(lengths), scores=scores
    )
    check_counts(limited(search_keys=0), case, oracle=midrank_counts)


@pytest.mark.parametrize("size", [699, 700, 701, 1400, 2345])
def test_sorting_by_pieces_is_stable(limited, rng, size):
    target = limited(**TINY)
    keys = rng.integers(0, 40, size, dtype=np.uint32)
    order = sorting.argsort(target.backend.gpu, target.place(keys))
    np.testing.assert_array_equal(order.get(), np.argsort(keys, kind="stable"))
    ordered = sorting.sort(target.backend.gpu, target.place(keys))
    np.testing.assert_array_equal(ordered.get(), np.sort(keys))


@pytest.mark.parametrize("positives", [0.35, 0.65])
@pytest.mark.parametrize("shape", ["spread", "narrow"])
@pytest.mark.parametrize("score_type", ["float32", "float64"])
def test_searching_more_keys_than_shared_memory_holds(limited, rng, score_type, shape, positives):
    case = draw_case(rng, 50_000, score_type, shape, positives)
    check_counts(limited(), case, oracle=midrank_counts)


def test_a_block_compares_several_tiles(target, rng):
    check_counts(target, draw_case(rng, 14_000, "float32", "narrow"), "pairwise_count")


@pytest.mark.parametrize("shape", ["spread", "whole range", "constant", "sorted"])
@pytest.mark.parametrize("score_type", ["float16", "bfloat16"])
def test_sixteen_bits_by_histogram(target, rng, score_type, shape):
    case = spoiled(rng, draw_case(rng, 2**16 + 77, score_type, shape))
    check_counts(target, case, oracle=midrank_counts)
    check_table(target, case)


@pytest.mark.parametrize("kind", ["float64", "int64"])
def test_weighted_segments_by_histogram(target, rng, kind):
    case = weighted(rng, spoiled(rng, draw_case(rng, 2**17 + 2, "bfloat16")), kind)
    check_table(target, segmented(rng, case, 2, "columns"))


@pytest.mark.parametrize(("score_type", "n_segments"), [("int8", 2**23), ("float16", 2**15)])
@pytest.mark.parametrize("more", [0, 1])
def test_segments_that_just_fit_a_packed_word_or_do_not(target, score_type, n_segments, more):
    last = n_segments + more - 1
    case = draw_case(np.random.default_rng(0), 4, score_type)._replace(
        labels=np.array([1, 0, 1, 0]),
        scores=np.array([2, 1, 1, 2], score_type),
        segments=np.array([last, last, 0, 0]),
        n_segments=last + 1,
    )
    ordered, _ = tables._in_order(target.backend.gpu, case.rows(target))
    assert ordered.segments.tolist() == [0, 0, last, last]
    assert ordered.classes.tolist() == [0, 1, 1, 0]


def test_more_than_two_to_the_64_pairs(target):
    totals = np.zeros((2**16, 2), np.int64)
    totals[[3, 9000, 65535]] = [(2**40 + 1, 5), (2**41 + 3, 2**42 + 7), (11, 2**43 + 9)]
    sums = DeviceSums(target.backend.gpu)
    arguments = (target.place(totals), 2**16, PAIRS.above(), sums.counters, sums.out)
    target.backend.gpu.launch("count_by_histogram<PAIRS>", 1, *arguments, threads=1024)
    wins = (2**42 + 7) * (2**40 + 1) + (2**43 + 9) * (2**40 + 2**41 + 4)
    ties = (2**40 + 1) * 5 + (2**41 + 3) * (2**42 + 7) + 11 * (2**43 + 9)
    assert sums.read().as_counts()[:2] == (wins, ties)


def test_squared_placements_of_two_to_the_41_rows(target):
    totals = np.zeros((2**16, 2), np.int64)
    totals[[3, 65535]] = (low_neg, low_pos), (neg, pos) = (2**39 + 1, 2**38), (2**40 + 3, 2**38 + 7)
    sums = DeviceSums(target.backend.gpu)
    target.place(totals).sum(axis=0, out=sums.counters[1::-1])
    arguments = (target.place(totals), 2**16, PLACEMENTS.above(), sums.counters, sums.out)
    target.backend.gpu.launch("count_by_histogram<PLACEMENTS>", 1, *arguments, threads=1024)
    assert sums.read().as_placement_sums()[:3] == (
        neg * pos + low_neg * (2 * pos + low_pos),
        pos * neg**2 + low_pos * (2 * neg + low_neg) ** 2,
        neg * pos**2 + low_neg * (2 * pos + low_pos) ** 2,
    )


@pytest.mark.parametrize(
    ("score_type", "bins", "counted"),
    [
        ("uint64", Bins(0, 64, 1), True),
        ("uint32", Bins(0, 32, 2), True),
        ("uint8", Bins(0, 40, 1), True),
        ("uint8", Bins(256, 0, 4), False),
    ],
)
def test_bins_wider_than_the_keys_or_beyond_them(target, rng, score_type, bins, counted):
    case = draw_case(rng, 100, score_type, "whole range")
    out = target.place(np.zeros((1, bins.n_bins, 2), np.int64))
    counters = target.place(np.zeros(N_COUNTERS, np.int64))
    target.backend.histogram(case.rows(target), bins, out, counters)
    row_counts = case.row_counts()
    assert out[0, 0].tolist() == [row_counts.n_neg * counted, row_counts.n_pos * counted]
    assert RowCounts.from_counters(counters.tolist()) == row_counts


@pytest.mark.parametrize(
    ("positive", "ignored"), [(1, None), (0.0, None), (1, 1), (None, 0), (2, -1)]
)
@pytest.mark.parametrize("label_type", ["float16", "int8", "float32", "float64"])
def test_labels_that_a_thread_has_met_before(target, rng, label_type, positive, ignored):
    """Only after its first tile does a thread know a negative label, and take the short way."""
    case = draw_case(rng, 40_000, "float32")
    choices = [0.0, -0.0, 1, 2, -1, *[np.nan] * ("float" in label_type)]
    labels = rng.choice(choices, 40_000, p=rng.dirichlet(np.ones(len(choices))))
    case.scores[::97] = np.nan
    case = case._replace(labels=labels, label_type=label_type, positive=positive, ignored=ignored)
    counters = target.place(np.zeros(N_COUNTERS, np.int64))
    classes = target.backend.classify(case.rows(target), counters)
    np.testing.assert_array_equal(classes.get(), case.classes())
    assert RowCounts.from_counters(counters.tolist()) == case.row_counts()


def test_float_sums_never_fall_and_repeat_exactly(limited, rng):
    target = limited(chunk_items=64)
    values = rng.exponential(size=30_000) * 10.0 ** rng.integers(-12, 3, 30_000)
    values[rng.random(values.size) < 0.5] = 0
    sums, again = (target.backend.xp.cumulative_sum(target.place(values)).get() for _ in range(2))
    np.testing.assert_array_equal(sums, again)
    np.testing.assert_allclose(sums, values.cumsum(), rtol=1e-12)
    steps = np.diff(sums)
    assert steps.min() == 0
    assert not steps[values[1:] == 0].any()


def test_a_weighted_table_repeats_exactly(target, rng):
    rows = weighted(rng, draw_case(rng, 9000, "float32", "few values"), "float64").rows(target)
    first, second = (target.backend.tie_table(rows).pos.get() for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("initial", [False, True])
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((0,), np.int64, {}),
        ((1500,), np.int64, {"axis": 0}),
        ((1500,), np.uint8, {"dtype": np.int64}),
        ((40,), np.int32, {}),
        ((5, 8), np.float64, {"axis": 1}),
    ],
)
def test_cumulative_sum_is_the_standards(target, rng, shape, dtype, options, initial):
    values = rng.integers(0, 200, shape).astype(dtype)
    options = {**options, "include_initial": initial}
    sums = target.backend.xp.cumulative_sum(target.place(values)[::-1], **options)
    expected = np.cumulative_sum(values[::-1], **options)
    np.testing.assert_array_equal(sums.get(), expected, strict=True)


@pytest.mark.parametrize("bounds", [{}, {"min": 0}, {"max": 0.5}, {"min": -1, "max": 1}])
def test_clip_is_the_standards(target, bounds):
    values = np.array([-np.inf, -2, 0.25, 3, np.nan])
    placed = target.place(values)
    clipped = target.backend.xp.clip(placed, **bounds)
    assert clipped is not placed
    np.testing.assert_array_equal(clipped.get(), np.clip(values, **bounds), strict=True)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x,
        lambda x: x.T,
        lambda x: x.ravel()[::-3],
        lambda x: x.reshape(2, 6, 100)[:, ::2],
        lambda x: x.astype(">f4"),
    ],
)
def test_uploads_larger_than_a_pinned_buffer(limited, view):
    backend = limited(staging_bytes=256, staging_buffers=2).backend
    values = view(np.arange(1200, dtype=np.float32).reshape(12, 100))
    np.testing.assert_array_equal(backend.asarray(read_numbers(values, "x")).get(), values)
    chunks = [(read_numbers(values[::step], "x"),) for step in (2, 1, -1, 3)]
    for (loaded,), (chunk,) in zip(backend.load_ahead(chunks), chunks, strict=True):
        np.testing.assert_array_equal(loaded.values.get(), chunk.values.ravel())

"""The count with no sort, and the timing that chooses it. These also run on a real GPU."""

import itertools

import numpy as np
import pytest

from gpuauc._backends.cupy import timing
from gpuauc._backends.cupy.merging import by_sorting
from gpuauc._backends.cupy.metric import PAIRS
from gpuauc._backends.cupy.partition import by_partition
from gpuauc._backends.cupy.tuning import SMALL_BUCKET_ROWS
from tests.contract.cases import SHAPES, Case, draw_case, spoiled
from tests.contract.test_counts import check_counts
from tests.contract.test_curve_short_cuts import check_placement_sums
from tests.contract.test_short_cuts import check_precision_sum
from tests.oracles import midrank_counts

PARTITION = {"partition_rows": 0, "timed_rows": 0, "weighted_shared_bytes": 0}
SAMPLED = {**PARTITION, "missed_share": 1, "spilled_share": 4}
WAYS = {
    "sized by a sample": SAMPLED,
    "counted again": {**PARTITION, "missed_share": 1, "spilled_share": 1e-4},
    "grouped, with large buckets": {**PARTITION, "missed_share": -1, "large_bucket_rows": 1001},
}


def check(target, case):
    check_counts(target, case, oracle=midrank_counts)
    check_precision_sum(target, case, 2**33 + 1, 5)
    check_placement_sums(target, case)


def of_keys(rng, keys):
    labels = (rng.random(len(keys)) < 0.4).astype(np.uint8)
    return Case(labels, rng.permutation(keys).astype(np.uint32), "uint32")


@pytest.mark.parametrize(
    ("shape", "way"),
    [*itertools.product(SHAPES, list(WAYS)[::2]), ("spread", "counted again")],
)
def test_every_shape_with_bad_rows(limited, rng, shape, way):
    check(limited(**WAYS[way]), spoiled(rng, draw_case(rng, 20_011, "float32", shape)))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("n_rows", "positives"), [(1, 1), (2, 0.5), (9000, 0), (9000, 1)])
def test_few_rows_and_one_class(limited, rng, n_rows, positives, way):
    check(limited(**WAYS[way]), draw_case(rng, n_rows, "int32", "narrow", positives))


def test_every_row_skipped(limited, rng):
    case = draw_case(rng, 5000, "float32")._replace(scores=np.full(5000, np.nan, np.float32))
    for way in WAYS.values():
        check(limited(**way), case)


def test_buckets_of_every_size_with_rows_at_both_ends(limited, rng):
    """Sizes on each side of small, medium and large; the first bucket and the last."""
    sizes = [1, 31, 32, 33, SMALL_BUCKET_ROWS, SMALL_BUCKET_ROWS + 1, 999, 1000, 1001, 2503]
    keys = []
    for size, bucket in zip(sizes * 2, [0, *range(70, 88), 2**17 - 1], strict=True):
        low_bits = rng.choice([0, 2**15 - 1, *rng.integers(0, 2**15, size // 3)], size)
        keys.extend(bucket * 2**15 + low_bits)
    for limits in (SAMPLED, WAYS["counted again"]):
        check(limited(**limits, large_bucket_rows=1000), of_keys(rng, keys))


@pytest.mark.parametrize("n_strays", [0, 1, 3000])
@pytest.mark.parametrize("shape", ["spread", "whole range"])
def test_bfloat16_held_as_float32(limited, rng, shape, n_strays):
    """A single score with low bits is seldom in the sample."""
    case = spoiled(rng, draw_case(rng, 20_011, "bfloat16", shape))._replace(score_type="float32")
    case.scores[:n_strays], case.labels[:n_strays] = 1 + 2**-20, 1
    case.scores[-50:] = 1
    check(limited(**SAMPLED, striding_blocks=2), case)


def test_more_buckets_than_their_list_has_places_are_counted_again(limited, rng):
    keys = (2**31 + 2**15 * np.arange(40) + 1).repeat(256)  # In order, so no room is too small.
    case = of_keys(rng, keys)._replace(scores=keys.astype(np.uint32))
    check(limited(**PARTITION, spilled_share=1 / 100), case)


def test_every_key_of_a_bucket(limited, rng):
    """So the edges of the windows have rows, whatever the card's shared memory."""
    case = of_keys(rng, np.arange(2**15 - 3, 2**16 + 3).repeat(2))
    check(limited(**PARTITION), case)
    check(limited(**PARTITION, large_bucket_rows=40_000), case)


@pytest.mark.parametrize("label", [0, 1])
def test_a_key_whose_packed_counter_overflows(limited, rng, label):
    case = of_keys(rng, rng.integers(0, 9, 2**16 + 400))
    case.scores[: 2**16], case.labels[: 2**16] = 4, label
    check(limited(**PARTITION), case)


def test_a_block_takes_several_batches(limited, rng):
    keys = 2**31 + rng.integers(0, 2**20, 90_001)
    check_counts(limited(**PARTITION, striding_blocks=2), of_keys(rng, keys), oracle=midrank_counts)


@pytest.mark.parametrize("label_type", ["uint8", "int16", "int64"])
@pytest.mark.parametrize(("label_start", "score_start"), [(0, 0), (1, 0), (0, 3)])
def test_views_that_start_at_any_address(limited, rng, label_type, label_start, score_start):
    target, size = limited(**PARTITION), 17_000
    case = draw_case(rng, size + 3, "float32", "narrow")._replace(label_type=label_type)
    rows = case.rows(target)
    labels, scores = slice(label_start, label_start + size), slice(score_start, score_start + size)
    rows = rows._replace(
        labels=rows.labels._replace(values=rows.labels.values[labels]),
        scores=rows.scores._replace(values=rows.scores.values[scores]),
    )
    expected = midrank_counts(case.labels[labels], case.scores[scores])[2:]
    assert target.backend.rank_count(rows)[:2] == expected


class TestTiming:
    @pytest.fixture
    def gpu(self, limited, rows_of):
        """One that has had its first call, which takes the partition and compiles nothing else."""
        gpu = limited(partition_rows=0, timed_rows=400).backend.gpu
        assert timing.faster_route(gpu, rows_of(500), PAIRS) is by_partition
        assert not gpu._kernels
        return gpu

    @pytest.fixture
    def rows_of(self, target, rng):
        return lambda n_rows: draw_case(rng, n_rows, "float32", "narrow").rows(target)

    def test_each_size_gets_the_route_that_the_clock_favours(self, gpu, rows_of, monkeypatch):
        # For 400 and 100 rows: the partition costs 50 + n / 100, and the sort n / 10.
        spans = [(0, seconds) for seconds in (54, 51, 40, 10) for _ in range(3)]
        monkeypatch.setattr(timing, "perf_counter", itertools.chain(*spans).__next__)
        chosen = [timing.faster_route(gpu, rows_of(n), PAIRS) for n in (500, 550, 560, 5000)]
        assert chosen == [by_sorting, by_sorting, by_partition, by_partition]

    def test_routes_that_disagree_raise(self, gpu, rows_of, monkeypatch):
        def wrong(*arguments):
            return by_sorting(*arguments)._replace(first=0)

        monkeypatch.setattr(timing, "by_partition", wrong)
        with pytest.raises(RuntimeError, match="disagree"):
            timing.faster_route(gpu, rows_of(500), PAIRS)

    @pytest.mark.parametrize("spoiled_run", [0, 4])
    def test_one_wrong_run_raises(self, gpu, rows_of, monkeypatch, spoiled_run):
        runs = itertools.count()

        def flaky(*arguments):
            sums = by_sorting(*arguments)
            return sums._replace(first=sums.first + (next(runs) == spoiled_run))

        monkeypatch.setattr(timing, "by_partition", flaky)
        with pytest.raises(RuntimeError, match="disagree"):
            timing.faster_route(gpu, rows_of(500), PAIRS)

    @pytest.mark.parametrize("step", [1, -1])
    def test_rows_in_order_of_label_decide_nothing(self, gpu, target, rng, step):
        case = draw_case(rng, 2000, "float32", "narrow")
        rows = case._replace(labels=np.sort(case.labels)[::step].copy()).rows(target)
        assert timing.faster_route(gpu, rows, PAIRS) is by_partition
        assert not any(gpu.route_costs.values())

    def test_with_no_memory_for_the_sort_nothing_is_decided(self, gpu, rows_of, monkeypatch):
        def full(*arguments):
            raise MemoryError

        monkeypatch.setattr(timing, "by_sorting", full)
        assert timing.faster_route(gpu, rows_of(500), PAIRS) is by_partition
        assert not any(gpu.route_costs.values())

"""What the contract suite does not reach: the sort itself, the real tiles, and huge counts."""

import numpy as np
import pytest
from numba import cuda

from gpuauc._backends.numba_cuda import device
from gpuauc._backends.numba_cuda import tiles as real
from gpuauc._backends.numba_cuda.kernels import pairs, sort
from gpuauc._backends.numba_cuda.kernels.copy import zeros
from gpuauc._backends.numba_cuda.toolkit import Int64s
from gpuauc._inputs.column import Column
from gpuauc._inputs.dtypes import DTYPES, UINT8
from tests import mock_device
from tests.contract.cases import draw_case, segmented, spoiled, weighted
from tests.contract.test_counts import check_counts
from tests.contract.test_tie_table import check_table
from tests.numba_cuda_backend import simulator, tiles
from tests.oracles import midrank_counts


@pytest.fixture(autouse=True)
def _in_scope(target):
    with target.backend.scope(Column(np.zeros(0, np.uint8), UINT8)):
        yield


def sorted_on_device(keys, falling=False):
    arrays = sort.sort_rows(
        device.upload(keys), device.upload(np.arange(len(keys))), falling=falling
    )
    return [device.download(array) for array in arrays]


@pytest.mark.parametrize("falling", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64])
def test_the_sort_is_stable(rng, dtype, falling):
    limits = np.iinfo(dtype)
    distinct = np.array([*rng.integers(limits.min, limits.max, 20), limits.min, limits.max], dtype)
    keys = rng.choice(distinct, 130)
    order = np.argsort(~keys if falling else keys, kind="stable")
    got_keys, got_rows = sorted_on_device(keys, falling)
    np.testing.assert_array_equal(got_rows, order)
    np.testing.assert_array_equal(got_keys, keys[order], strict=True)


@pytest.mark.parametrize(
    ("varying", "passes"), [(0, 0), (0b111 << 20, 1), (1 | 1 << 40, 2), (-(2**63) | 2, 2)]
)
def test_digits_that_all_keys_share_take_no_pass(rng, varying, passes):
    keys = (rng.integers(-(2**63), 2**63, 60) & varying) ^ 0x0123_4567_89AB_CDEF
    simulator.launches.clear()
    np.testing.assert_array_equal(sorted_on_device(keys)[0], np.sort(keys))
    assert simulator.launches["_scatter"] == passes


def test_the_real_tile_sizes(target, monkeypatch, rng):
    sizes = {"digit_bits": real.DIGIT_BITS, "lanes": real.LANES, "items": real.ITEMS}
    tiles.resize(monkeypatch, **sizes, blocks=(1, 2), cached_cells=real.CACHED_CELLS)
    # A pass takes seconds at these sizes, so there is only one.
    keys = rng.integers(-128, 128, 2 * real.TILE + 99).astype(np.int8)
    keys[real.TILE : 2 * real.TILE] = 5  # One digit fills a tile.
    np.testing.assert_array_equal(sorted_on_device(keys)[1], np.argsort(keys, kind="stable"))
    case = spoiled(rng, draw_case(rng, 2 * real.TILE + 99, "float32", "constant", positives=0.6))
    check_counts(target, case, oracle=midrank_counts)
    check_table(target, weighted(rng, case, "float64"))


def test_blocks_with_no_rows(target, monkeypatch, rng):
    tiles.resize(monkeypatch, digit_bits=3, lanes=4, items=3, blocks=(11, 11))
    case = draw_case(rng, 100, "int8", "one huge tie")
    check_counts(target, case)
    check_table(target, segmented(rng, weighted(rng, case, "float64"), 3, "groups"))


def test_searching_more_than_2_to_the_32_keys():
    size = 2**33 + 5
    keys = device.empty(size, np.int8)  # So large a block is zeros, and takes no memory.
    queries = device.upload(np.repeat(np.int8([-1, 0, 1]), [2, 30, 50]))
    assert pairs.compare_sorted(queries, keys) == (50 * size, 30 * size)
    doubled = zeros(82, np.int64)
    pairs.place_sorted(queries, device.upload(np.arange(82)), keys, doubled)
    assert device.download(doubled).tolist() == [0] * 2 + [size] * 30 + [2 * size] * 50


def test_counts_pass_2_to_the_64():
    add_in_halves = pairs._add_in_halves

    @cuda.jit
    def count(halves: "Int64s"):
        add_in_halves(halves, 2**63 - 1, 2**62 + 1)

    device.launch(count, 1, halves := zeros(4, np.int64))
    n_threads = device.blocks_for(1) * device.THREADS
    assert pairs._whole_counts(halves) == (n_threads * (2**63 - 1), n_threads * (2**62 + 1))


@pytest.mark.parametrize(
    ("work", "score_type"), [("rank", "int8"), ("rank", "int64"), ("table", "int64")]
)
def test_bytes_per_row_bounds_what_is_allocated(target, monkeypatch, rng, work, score_type):
    monkeypatch.setattr(cuda.config, "CUDA_DEALLOCS_COUNT", 0)
    size = 2_000
    case = draw_case(rng, size, score_type, positives=0)._replace(scores=np.arange(size) % 2)
    if work == "table":
        case = case._replace(scores=np.arange(size), weights=np.ones(size))
        case = segmented(rng, case, 3, "groups")
    rows = case.rows(target)
    cuda.current_context().memory_manager.deallocations.clear()
    with mock_device.watch() as usage:
        (target.backend.rank_count if work == "rank" else target.backend.tie_table)(rows)
    stated = size * target.backend.bytes_per_row(work, DTYPES[score_type], work == "table")
    assert 0.95 * stated < usage.peak_bytes <= stated + 512  # The counts of the few blocks.


def racing(out: "Int64s"):
    shared = cuda.shared.array(1, np.int64)
    if cuda.threadIdx.x == 0:
        shared[0] = 7
    out[cuda.grid(1)] = shared[0]


def diverging(out: "Int64s"):
    if cuda.threadIdx.x:
        cuda.syncthreads()


def wrapping(out: "Int64s"):
    out[-1] = 0


def test_the_simulator_shows_a_missing_barrier(monkeypatch):
    monkeypatch.setattr(device, "MIN_BLOCKS", 8)
    device.launch(cuda.jit(racing), 1, out := zeros(8 * device.THREADS, np.int64))
    assert 0 < np.count_nonzero(device.download(out) == 7) < out.size


@pytest.mark.parametrize(
    ("function", "dtype", "fault"),
    [
        (diverging, np.int64, "different barriers"),
        (wrapping, np.int64, "negative index"),
        (wrapping, np.int32, "not compiled for"),
    ],
)
def test_the_simulator_refuses(function, dtype, fault):
    with pytest.raises(AssertionError, match=fault):
        device.launch(cuda.jit(function), 1, zeros(3, dtype))
